"""The float8 passes, judged by onnx, ml_dtypes and ONNX Runtime with every optimisation on."""

import json

import ml_dtypes
import numpy as np
import onnx
import pytest
from graphcore import run_graphcore
from harness import applied, each_trained, error, findings, mantissa, nodes, report, sample, save, session
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument

FORMATS = {name: getattr(ml_dtypes, f"float8_{name}") for name in ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz")}
F8 = FORMATS["e4m3fnuz"]


def normal(*shape):
    return np.random.default_rng(len(shape)).standard_normal(shape).astype(np.float32)


def vendor_model(folder, text, domain="ai.graphcore", opset=19, **weights):
    model = onnx.load(path := save(folder / "m.onnx", text, opset, **weights))
    model.opset_import.append(onnx.helper.make_opsetid(domain, 1))
    onnx.save(model, path)
    return path


def run(path, feeds, level="ORT_ENABLE_ALL"):
    return session(path, level).run(None, feeds)


def audit(path):
    return [f["message"] for f in findings(path) if f["rule"].startswith(("fp8-", "quant-"))]


@pytest.mark.parametrize("scale", ["s", "k"], ids=["run-time", "constant"])
@pytest.mark.parametrize("dtype", ["float", "float16"])
@pytest.mark.parametrize("op", ["MatMul", "Conv", "ConvTranspose"])
def test_lowered_network_matches_popart(op, dtype, scale, tmp_path):
    text = f"""g ({dtype}[1,3,3,3] x, int32 s) => (float16[?,?,?,?] y, float16[1,3,3,3] back) {{
        q = ai.graphcore.Pow2ScaleThenCast<to="FLOAT8_152">(x, {scale})
        back = ai.graphcore.CastThenPow2Scale<to=10>(q, minus)
        p = {op}(q, w, {scale})
        r = ai.graphcore.Pow2ScaleThenCast<to="FLOAT8_143">(p, zero)
        y = ai.graphcore.CastThenPow2Scale<to=10>(r, zero)}}"""
    scales = dict(k=np.int32(-2), minus=np.int32(2), zero=np.int32(0))
    path = vendor_model(tmp_path, text, w=normal(3, 3, 3, 3).astype(F8), **scales)
    feeds = dict(x=normal(1, 3, 3, 3).astype(np.float16 if dtype == "float16" else np.float32), s=np.array(1, np.int32))
    assert error(run(applied(path, tmp_path, "fp8-lower"), feeds), run_graphcore(onnx.load(path), feeds)) < 1e-6


@pytest.mark.parametrize(("options", "want"), [([], np.nan), (["--saturate"], 240)])
def test_lowered_overflow(options, want, tmp_path):
    text = """g (float[1] x) => (float[1] y) {
        q = ai.graphcore.Pow2ScaleThenCast<to="FLOAT8_143">(x, s) y = Cast<to=1>(q)}"""
    out = applied(vendor_model(tmp_path, text, s=np.int32(4)), tmp_path, "fp8-lower", *options)
    np.testing.assert_array_equal(run(out, dict(x=np.float32([100]))), [[want]])


@pytest.mark.parametrize("scale", [np.float32(0.01), np.float32([0.01, 0.02, 0.04])], ids=["tensor", "axis"])
def test_lowered_tensorrt_pair(scale, tmp_path):
    text = """g (float[2,3] x) => (float[2,3] y) <uint8[2,3] q> {
        q = trt.TRT_FP8QuantizeLinear<axis=1>(x, s) y = trt.TRT_FP8DequantizeLinear<axis=1>(q, s)}"""
    out, x = applied(vendor_model(tmp_path, text, "trt", 17, s=scale), tmp_path, "fp8-lower"), normal(2, 3)
    assert error(run(out, dict(x=x)), [(x / scale).astype(FORMATS["e4m3fn"]).astype(np.float32) * scale]) == 0


@pytest.mark.parametrize("beta", [0, 2])
def test_lowered_gemm_float8(beta, tmp_path):
    a, b, c = normal(2, 4).astype(FORMATS["e4m3fn"]), normal(3, 4).astype(FORMATS["e5m2"]), np.ones((2, 3), np.float16)
    attrs = "transB=1, dtype=10, alpha=0.5" + (f", beta={beta}.0" if beta else "")
    text = f"g () => (float16[2,3] y) {{y = com.microsoft.GemmFloat8<{attrs}>(a, b, c, sa, sb)}}"
    path = vendor_model(tmp_path, text, "com.microsoft", a=a, b=b, c=c, sa=np.float32(3), sb=np.float32(4))
    want = 6 * a.astype(float) @ b.astype(float).T + beta
    assert error(run(applied(path, tmp_path, "fp8-lower"), {}), [want]) < 1e-3


def test_guard_in_a_branch_fails_only_there(tmp_path):
    text = """g (bool c, int32 s) => (float16[2,2] y) {y = If(c) <
        then_branch = t () => (float16[2,2] a) {a = MatMul(w, w, s)},
        else_branch = e () => (float16[2,2] b) {b = Cast<to=10>(w)}>}"""
    path = save(tmp_path / "m.onnx", text, 19, w=np.eye(2).astype(F8))
    report("apply", path, "fp8-guard", "-o", tmp_path / "guarded.onnx", expect=[0])
    out = applied(tmp_path / "guarded.onnx", tmp_path, "fp8-lower")
    assert error(run(out, dict(c=np.array(False), s=np.array(99, np.int32))), [np.eye(2)]) == 0
    with pytest.raises(InvalidArgument, match="s_log2_scale_out_of_range"):
        run(out, dict(c=np.array(True), s=np.array(99, np.int32)))


@pytest.mark.parametrize(
    ("call", "weights", "factor", "bias"),
    [
        ("Conv(x, w)", {}, 1, 0),
        ("Conv(x, w, s)", dict(s=np.float32(0.25)), 0.25, 0),
        ("Conv(x, w, s)", dict(s=np.int64([2])), 4, 0),
        ("Conv(x, w, s)", dict(s=np.float16([1, 2])), 1, [[1], [2]]),
        ("Conv(x, half)", {}, 1, 0),
        ("Conv(x, half, s)", dict(s=np.int32(3)), 8, 0),
    ],
)
def test_repair_keeps_the_meaning(call, weights, factor, bias, tmp_path):
    x, w = normal(1, 2, 3).astype(F8), normal(2, 2, 1).astype(F8)
    text = f"g () => (float[1,2,3] y) {{y = {call}}}"
    path = save(tmp_path / "m.onnx", text, 19, x=x, w=w, half=w.astype(np.float16), **weights)
    report("apply", path, "fp8-repair", "-o", tmp_path / "repaired.onnx", expect=[0])
    want = w[:, :, 0].astype(float) @ x.astype(float) * factor + bias
    assert error(run(applied(tmp_path / "repaired.onnx", tmp_path, "fp8-lower"), {}), [want]) < 1e-3


@pytest.mark.parametrize("scale", ["0", "-3", "s"])
@pytest.mark.parametrize("name", FORMATS)
def test_every_reader_of_reinterpreted_bits_sees_numbers(name, scale, tmp_path):
    text = """g (int32 t, int64[2] i) => (float[4,28] a, float16[4,28] b, float[4,28] c, float[2,28] d, int32 s) {
        a = Cast<to=1>(w) b = Cast<to=10>(w) c = DequantizeLinear(w, two, zero)
        rows = Gather(w, i) d = Cast<to=1>(rows) s = Neg(t)}"""
    codes = np.arange(112, dtype=np.uint8).reshape(4, 28)
    path = save(tmp_path / "m.onnx", text, 13, w=codes, two=np.float32(2), zero=np.uint8(0))
    out = applied(path, tmp_path, "fp8-reinterpret", "w", "--format", name, "--log2-scale", scale)
    want = codes.view(FORMATS[name]).astype(float) / (1 if scale == "0" else 8)
    got = run(out, dict(t=np.array(3, np.int32), i=np.int64([0, 1])))
    assert error(got, [want, want.astype(np.float16), 2 * want, want[:2], -3]) == 0


PRODUCTS = {
    "MatMul(x, w)": ((4, 32), (32, 16), 1),
    "MatMul(w, x)": ((32, 4), (16, 32), 0),
    "Gemm(x, w)": ((4, 32), (32, 16), 1),
    "Gemm<transB=1>(x, w)": ((4, 32), (16, 32), 0),
    "Gemm<transA=1>(w, x)": ((32, 4), (32, 16), 1),
    "Transpose(w) y = MatMul(x, t)": ((4, 32), (16, 32), 0),
    "Conv(x, w)": ((1, 4, 5, 5), (16, 4, 3, 3), 0),
}


def product_model(folder, call, dtype, w):
    shape = PRODUCTS[call][0]
    body = f"t = {call}" if "y =" in call else f"y = {call}"
    text = f"g ({dtype}{list(shape)} x) => ({dtype}[{','.join('?' * len(shape))}] y) {{{body}}}"
    return save(folder / "m.onnx", text, 13, w=w.astype(np.float16 if dtype == "float16" else np.float32))


@pytest.mark.parametrize("dtype", ["float", "float16"])
@pytest.mark.parametrize("call", PRODUCTS)
def test_quantized_products_scale_their_output_channels(call, dtype, tmp_path):
    _, shape, axis = PRODUCTS[call]
    path = product_model(tmp_path, call, dtype, normal(*shape))
    model = onnx.load(out := applied(path, tmp_path, "fp8-quantize", "--per-channel"))
    [dequantize] = [n for n in nodes(model) if n.op_type == "DequantizeLinear"]
    assert dequantize.attribute[0].i == axis and not audit(out)
    assert error(run(out, sample(model)), run(path, sample(model))) < 4e-2


@pytest.mark.parametrize("options", [[], ["--per-channel"]], ids=str)
@pytest.mark.parametrize("rows", ["Relu(x)", "Gather(w, i)"])
def test_transposed_and_tied_weights_survive_the_optimiser(rows, options, tmp_path):
    text = f"g (float[3,16] x, int64[3] i) => (float[3,50] y) {{e = {rows} t = Transpose(w) y = MatMul(e, t)}}"
    path = save(tmp_path / "m.onnx", text, 17, w=normal(50, 16))
    out, feeds = applied(path, tmp_path, "fp8-quantize", *options), sample(onnx.load(path))
    assert 0 < error(run(out, feeds), run(path, feeds)) < 5e-2


def test_reinterpreted_weights_survive_the_optimiser(tmp_path):
    text = "g (float[4,8] x) => (float[4,8] y) {d = DequantizeLinear(w, s) t = Transpose(d) y = MatMul(x, t)}"
    w = normal(8, 8).astype(FORMATS["e4m3fn"])
    path = save(tmp_path / "m.onnx", text, 13, w=w.view(np.uint8), s=np.float32(1))
    out, feeds = applied(path, tmp_path, "fp8-reinterpret", "w", "--format", "e4m3fn"), sample(onnx.load(path))
    assert error(run(out, feeds), [feeds["x"] @ w.astype(np.float32).T]) < 1e-6


@pytest.mark.parametrize("product", ["y = MatMul(b, d)", "t = Transpose(d) y = MatMul(x, t)", "y = Gemm(b, d)"])
def test_lowered_tensorrt_products_survive_the_optimiser(product, tmp_path):
    text = f"""g (float[4,8] x) => (float[4,8] y) {{
        a = trt.TRT_FP8QuantizeLinear(x, s) b = trt.TRT_FP8DequantizeLinear(a, s)
        c = trt.TRT_FP8QuantizeLinear(w, s) d = trt.TRT_FP8DequantizeLinear(c, s) {product}}}"""
    w = normal(8, 8) + normal(8, 8).T
    path = vendor_model(tmp_path, text, "trt", 13, w=w, s=np.float32(0.02))
    feeds = sample(onnx.load(path))
    assert error(run(applied(path, tmp_path, "fp8-lower"), feeds), [feeds["x"] @ w]) < 6e-2


@pytest.mark.parametrize("activation", ["Relu(x)", "Clip(x, zero)"])
def test_lowering_keeps_the_activation_before_a_tensorrt_pair(activation, tmp_path):
    text = f"""g (float[4,8] x) => (float[4,8] y) {{
        r = {activation} q = trt.TRT_FP8QuantizeLinear(r, s) y = trt.TRT_FP8DequantizeLinear(q, s)}}"""
    path = vendor_model(tmp_path, text, "trt", 13, s=np.float32(0.125), zero=np.float32(0))
    feeds = sample(onnx.load(path))
    assert error(run(applied(path, tmp_path, "fp8-lower"), feeds), [np.maximum(feeds["x"], 0)]) == 0


def test_rescaling_a_log2_scale_keeps_the_product(tmp_path):
    text = """g (float16[4,8] x) => (float16[4,8] y) {
        p = ai.graphcore.Pow2ScaleThenCast<to="FLOAT8_143">(a, s)
        q = ai.graphcore.Pow2ScaleThenCast<to="FLOAT8_143">(b, s) y = MatMul(p, q, s)}"""
    a, b = (normal(4, 8) * 500).astype(np.float16), (normal(8, 8) / 500).astype(np.float16)
    path = vendor_model(tmp_path, text, a=a, b=b, s=np.int32(0))
    mantissa("apply", path, "fp8-rescale", "-o", out := tmp_path / "out.onnx")
    model = onnx.load(out)
    assert not findings(out, severity=["error", "warning"])
    assert error(run_graphcore(model, sample(model)), [a.astype(float) @ b.astype(float)]) < 6e-2


@pytest.mark.parametrize("options", [[], ["--per-channel"], ["--pow2"]], ids=str)
@pytest.mark.parametrize("dtype", ["float", "float16"])
@pytest.mark.parametrize("name", FORMATS)
def test_quantized_codes_and_error_are_exact(name, dtype, options, tmp_path):
    uniform = np.random.default_rng(0).uniform(-0.002, 0.002, (32, 16))
    path = product_model(tmp_path, "MatMul(x, w)", dtype, uniform)
    w = onnx.numpy_helper.to_array(onnx.load(path).graph.initializer[0]).astype(np.float32)
    out = applied(path, tmp_path, "fp8-quantize", "--format", name, *options)
    stored = {t.name: onnx.numpy_helper.to_array(t) for t in onnx.load(out).graph.initializer}
    scale = stored["w_scale"].astype(np.float32)
    assert stored[f"w_{name}"].tobytes() == (w / scale).astype(FORMATS[name]).tobytes() and not audit(out)
    assert "--pow2" not in options or np.log2(scale) % 1 == 0
    [site] = report("preview", path, "fp8-quantize", "--format", name, *options)["sites"]
    assert f"error {100 * error([stored[f'w_{name}'].astype(float) * scale], [w]):.1f}%" in json.dumps(site)


def test_quantize_reaches_branches_and_functions(tmp_path):
    model = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["" : 15, "local" : 1]>
        g (bool c, float[2,2] x) => (float[2,2] y) <float[2,2] w = {1, 2, 3, 5}> {y = If(c) <
            then_branch = t () => (float[2,2] a) {p = MatMul(x, w) a = local.F(p)},
            else_branch = e () => (float[2,2] b) {b = MatMul(x, w)}>}
        <domain: "local", opset_import: ["" : 15]> F (i) => (o) {
            k = Constant<value = float[2,2] {7, 1, 2, 3}>() o = MatMul(i, k)}""")
    onnx.save(model, path := tmp_path / "m.onnx")
    assert len(report("preview", path, "fp8-quantize")["sites"]) == 2
    assert error(run(applied(path, tmp_path, "fp8-quantize"), sample(model)), run(path, sample(model))) < 4e-2


@pytest.mark.parametrize("call", ["MatMul(x, w)", "Gemm<transB=1>(x, w)", "Conv(x, w)"])
def test_given_peaks_replay_a_calibration(call, tmp_path):
    x = 3000 * normal(*PRODUCTS[call][0])
    np.savez(tmp_path / "in.npz", x=x)
    path = product_model(tmp_path, call, "float", normal(*PRODUCTS[call][1]))
    out = applied(path, tmp_path, "fp8-quantize", "--inputs", tmp_path / "in.npz")
    assert error(run(out, dict(x=x), "ORT_ENABLE_ALL"), run(path, dict(x=x))) < 6e-2 and not audit(out)
    assert applied(path, tmp_path, "fp8-quantize", "--peaks", f"x={abs(x).max():.9g}").read_bytes() == out.read_bytes()


@pytest.mark.parametrize("name", FORMATS)
def test_clipping_shows_in_stored_codes(name, tmp_path):
    top = float(ml_dtypes.finfo(FORMATS[name]).max)
    w = np.clip(normal(1000, 1000) * top / 2, -top, top).astype(FORMATS[name])
    path = save(tmp_path / "m.onnx", "g () => (float[?,?] y) {y = DequantizeLinear(w, s)}", w=w, s=np.float32(1))
    assert [f["rule"] for f in findings(path)] == ["fp8-saturated"]


@pytest.mark.parametrize("options", [[], ["--per-channel"]], ids=str)
@each_trained()
def test_trained_models_quantize_load_and_pass_the_audit(path, options, tmp_path):
    out = applied(path / "model.onnx", tmp_path, "fp8-quantize", *options)
    assert out.stat().st_size < (path / "model.onnx").stat().st_size and not audit(out)
    assert all(np.isfinite(y).all() for y in run(out, dict(np.load(path / "inputs.npz"))))
