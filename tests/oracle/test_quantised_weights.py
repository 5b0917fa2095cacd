"""The numbers that `weights` and `diff` give for quantised weights, against ONNX Runtime's quantisers and runs."""

import logging
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from harness import applied, error, findings, mantissa, normal, report, run, session
from onnx import TensorProto as T
from onnx import helper, numpy_helper
from onnxruntime.quantization import QuantFormat, quantize_dynamic, quantize_static
from onnxruntime.quantization.matmul_nbits_quantizer import DefaultWeightOnlyQuantConfig, MatMulNBitsQuantizer

logging.disable(logging.WARNING)
F = np.float32
EXAMPLES = Path(__file__).parents[2] / "examples"


def save(path, text, opset=21, **weights):
    imports = f'"" : {opset}' + "".join(f', "{d}" : 1' for d in ("com.microsoft", "trt", "ai.graphcore") if d in text)
    model = onnx.parser.parse_model(f"<ir_version: {10 if opset < 23 else 12}, opset_import: [{imports}]>\n{text}")
    model.graph.initializer.extend(numpy_helper.from_array(np.asarray(array), name) for name, array in weights.items())
    onnx.save(model, path)
    return path


def numbers(path, name):
    (weight,) = report("weights", path, name, "--top", 1 << 16)["quantised"]
    return F(weight["values"]).reshape(weight["shape"]), weight


def errors(original, quantised):
    return {w["name"]: w for w in report("diff", original, quantised)["weights"] if "error" in w}


def static(path, feeds, **options):
    class Reader:
        samples = iter([feeds])

        def get_next(self):
            return next(self.samples, None)

    quantize_static(path, out := path.with_name("q.onnx"), Reader(), **options)
    return out


def in_blocks(path, **options):
    quantiser = MatMulNBitsQuantizer(onnx.load(path), algo_config=DefaultWeightOnlyQuantConfig(**options))
    quantiser.process()
    onnx.save(quantiser.model.model, out := path.with_name("q.onnx"))
    return out


@pytest.mark.parametrize("rows, columns", [(72, 10), (48, 48)], ids=["padded", "square"])
@pytest.mark.parametrize(
    "options",
    [
        dict(is_symmetric=True),
        dict(is_symmetric=False),
        dict(is_symmetric=False, bits=8),
        dict(is_symmetric=False, quant_format=QuantFormat.QDQ),
    ],
    ids=["symmetric", "zero-points", "8-bit", "qdq"],
)
def test_blocks_are_what_the_runtime_multiplies_by(rows, columns, options, tmp_path):
    w = normal(rows, columns)
    path = save(tmp_path / "m.onnx", f"g (float[N,{rows}] x) => (float[N,{columns}] y) {{[m] y = MatMul(x, w)}}", w=w)
    quantised = in_blocks(path, block_size=16, **options)
    (truth,) = session(quantised, "ORT_DISABLE_ALL").run(None, dict(x=np.eye(rows, dtype=F)))
    (listed,) = report("weights", quantised)["quantised"]
    got, weight = numbers(quantised, listed["name"])
    np.testing.assert_allclose(got if "quant_format" in options else got.T, truth, atol=1e-6)
    assert weight["block"] == 16 and (listed["min"], listed["max"]) == pytest.approx((truth.min(), truth.max()))
    assert listed["estimated_error"] == pytest.approx(error([truth], [w]), rel=0.2)
    assert errors(path, quantised)[listed["name"]]["error"] == pytest.approx(error([truth], [w]), rel=1e-3)
    assert not findings(quantised, severity=["error", "warning"])


@pytest.mark.parametrize("symmetric", [True, False])
def test_an_embedding_in_blocks(symmetric, tmp_path):
    w = normal(20, 64)
    path = save(tmp_path / "m.onnx", "g (int64[N] i) => (float[N,64] y) {[e] y = Gather(w, i)}", w=w)
    quantised = in_blocks(path, block_size=16, is_symmetric=symmetric, op_types_to_quantize=("Gather",))
    (truth,) = run(quantised, dict(i=np.arange(20)))
    np.testing.assert_allclose(numbers(quantised, "w_Q4")[0], truth, atol=1e-6)
    assert errors(path, quantised)["w_Q4"]["error"] == pytest.approx(error([truth], [w]), rel=1e-3)


@pytest.mark.parametrize("zero_point", ["", ", z"])
def test_an_embedding_packed_in_bytes(zero_point, tmp_path):
    codes = np.random.default_rng(0).integers(0, 256, (5, 16), np.uint8)
    text = f"""g (int64[N] i) => (float[N,32] y) {{
        y = com.microsoft.GatherBlockQuantized<block_size=16, bits=4>(q, i, s{zero_point})}}"""
    path = save(tmp_path / "m.onnx", text, q=codes, s=normal(5, 2), z=codes[:, :1].copy())
    np.testing.assert_allclose(numbers(path, "q")[0], run(path, dict(i=np.arange(5)))[0], atol=1e-6)


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("kind", ["QDQ", "QOperator", "dynamic"])
def test_eight_bits_in_every_spelling(kind, per_channel, tmp_path):
    wide = dict(w=normal(4, 3, 2, 2), b=normal(4), v=normal(16, 16), u=normal(16, 16, key=1), c=normal(16))
    text = """g (float[1,3,3,3] x) => (float[1,16] y) {[conv] a = Conv(x, w, b) [flat] f = Flatten(a)
        [product] m = MatMul(f, v) [gemm] y = Gemm<transB=1>(m, u, c)}"""
    path, quantised = save(tmp_path / "m.onnx", text, 17, **wide), tmp_path / "q.onnx"
    if kind == "dynamic":
        quantize_dynamic(path, quantised, per_channel=per_channel)
    else:
        static(path, dict(x=normal(1, 3, 3, 3)), quant_format=QuantFormat[kind], per_channel=per_channel)
    stored = {t.name: numpy_helper.to_array(t) for t in onnx.load(quantised).graph.initializer}
    listed = {w["name"]: w for w in report("weights", quantised)["quantised"]}
    changed = errors(path, quantised)
    assert set(listed) == set(changed) == {f"{name}_quantized" for name in ("wvu" if kind == "dynamic" else wide)}
    for name, weight in listed.items():
        original = wide[name[0]].T if kind == "dynamic" and name[0] == "u" else wide[name[0]]
        truth = error([numbers(quantised, name)[0]], [original])
        assert 0 < truth < 0.015 and changed[name]["error"] == pytest.approx(truth, rel=0.01)
        if stored[name].dtype != np.int32:
            assert weight["levels"] == changed[name]["levels"] == len(np.unique(stored[name]))
    assert not findings(quantised, severity=["error", "warning"])


E2M1 = F([0.5, -1, 1.5, 6, -4, 0, 3, 2] * 16).reshape(2, 64)
POWERS = F([[0.25, 2], [1, 8]])
BLOCK_FORMATS = {
    "mxfp4": (
        "y = DequantizeLinear<axis=1, block_size=32, output_dtype=1>(q, s)",
        dict(q=E2M1.astype(ml_dtypes.float4_e2m1fn), s=POWERS.astype(ml_dtypes.float8_e8m0fnu)),
        E2M1 * POWERS.repeat(32, 1),
    ),
    "mxfp8": (
        "y = trt.TRT_MXFP8DequantizeLinear<axis=-1, block_size=32, output_dtype=1>(q, s)",
        dict(q=E2M1.astype(ml_dtypes.float8_e4m3fn), s=np.uint8(127 + np.log2(POWERS))),
        E2M1 * POWERS.repeat(32, 1),
    ),
    "nvfp4": (
        "t = DequantizeLinear(s, g) y = DequantizeLinear<axis=-1, block_size=16>(q, t)",
        dict(q=E2M1.astype(ml_dtypes.float4_e2m1fn), s=POWERS.repeat(2, 1).astype(ml_dtypes.float8_e4m3fn), g=F(3)),
        E2M1 * POWERS.repeat(32, 1) * 3,
    ),
    "e4m3fn": (
        "y = trt.TRT_FP8DequantizeLinear(q, s)",
        dict(q=E2M1.astype(ml_dtypes.float8_e4m3fn).view(np.uint8), s=F(3)),
        E2M1 * 3,
    ),
    "e4m3fnuz": (
        "h = ai.graphcore.CastThenPow2Scale<to=10>(q, s) y = Cast<to=1>(h)",
        dict(q=E2M1.astype(ml_dtypes.float8_e4m3fnuz), s=np.int32(-2)),
        E2M1 / 4,
    ),
}


@pytest.mark.parametrize("name", BLOCK_FORMATS)
def test_formats_that_the_runtime_cannot_run(name, tmp_path):
    text, weights, want = BLOCK_FORMATS[name]
    path = save(tmp_path / "m.onnx", f"g () => (float[2,64] y) {{{text}}}", 24, **weights)
    got, weight = numbers(path, "q")
    assert (got == want).all() and (weight["format"], weight["levels"]) == (name, 8)
    assert len(report("weights", path)["quantised"]) == 1 and not findings(path, severity=["error"])


def test_a_wide_weight_behind_a_pair_has_its_true_error(tmp_path):
    text = "g () => (float[8,8] y) {q = QuantizeLinear<axis=0>(w, s, z) y = DequantizeLinear<axis=0>(q, s, z)}"
    w = normal(8, 8)
    path = save(tmp_path / "m.onnx", text, w=w, s=abs(normal(8)) / 50, z=np.arange(100, 108, dtype=np.uint8))
    got, weight = numbers(path, "w")
    assert (got == run(path, {})[0]).all() and weight["error"] == pytest.approx(error([got], [w]))


@pytest.mark.parametrize("domain", ["", "com.microsoft."])
def test_a_quantiser_is_one_in_any_domain(domain, tmp_path):
    text = (
        f"g (float[8] x) => (float[8] y) {{q = {domain}QuantizeLinear(x, s, z) y = {domain}DequantizeLinear(q, s, z)}}"
    )
    assert [f["rule"] for f in findings(save(tmp_path / "m.onnx", text, s=F(0), z=np.int16(0)))] == ["quant-scale"]


@pytest.mark.parametrize(
    "attributes, shape",
    [
        ("axis=0, block_size=16", (2, 8)),
        ("axis=-1, block_size=3", (32, 3)),
        ("axis=1", (8,)),
        ("axis=5", ()),
        ("axis=0, block_size=16", (3, 8)),
        ("axis=1, block_size=16", (2, 8)),
        ("axis=0, block_size=16", (16,)),
        ("axis=0", (2, 8)),
        ("axis=0", (8,)),
        ("axis=5", (8,)),
    ],
)
def test_a_dequantiser_is_reported_if_and_only_if_it_cannot_run(attributes, shape, tmp_path):
    text = f"g (float[32,8] x) => (float[32,8] y) {{w = DequantizeLinear<{attributes}>(q, s) y = Add(x, w)}}"
    path = save(tmp_path / "m.onnx", text, q=np.ones((32, 8), np.int8), s=np.ones(shape, F))
    if findings(path, severity=["error", "warning"]):
        with pytest.raises(Exception, match="ONNXRuntimeError"):
            run(path, dict(x=normal(32, 8)))
        assert report("weights", path)["quantised"][0]["problem"]
    else:
        run(path, dict(x=normal(32, 8)))


@pytest.mark.parametrize("kind", ["QDQ", "QOperator"])
def test_a_bias_at_its_limit(kind, tmp_path):
    text = "g (float[1,4,2,2] x) => (float[1,4,2,2] y) {[conv] y = Conv(x, w, b)}"
    path = save(tmp_path / "m.onnx", text, 17, w=normal(4, 4, 1, 1), b=np.ones(4, F))
    quantised = static(path, dict(x=normal(1, 4, 2, 2)), quant_format=QuantFormat[kind], per_channel=True)
    assert not findings(quantised, "--only", "quant-clipped")
    model = onnx.load(quantised)
    bias = next(t for t in model.graph.initializer if t.name == "b_quantized")
    bias.CopyFrom(numpy_helper.from_array(np.int32([1, 2, 2**31 - 1, 3]), bias.name))
    onnx.save(model, quantised)
    (found,) = findings(quantised, "--only", "quant-clipped")
    assert "'b_quantized'" in found["message"] and "1 of 4" in found["message"] and "index 2" in found["message"]


@pytest.mark.parametrize("activation", ["Relu(c)", "Clip(c, low, high)", "Sigmoid(c)"])
def test_bypassing_quantisers_keeps_the_activation_that_they_absorbed(activation, tmp_path):
    text = f"""g (float[1,4,8,8] x) => (float[1,4,8,8] y) {{
        [first] c = Conv(x, w) [act] r = {activation} [second] y = Conv(r, v)}}"""
    path = save(tmp_path / "m.onnx", text, 17, w=3 * normal(4, 4, 1, 1), v=normal(4, 4, 1, 1), low=F(0), high=F(6))
    quantised = static(path, dict(x=normal(1, 4, 8, 8)), quant_format=QuantFormat.QDQ)
    out = applied(quantised, tmp_path, "bypass", "r_QuantizeLinear,r_DequantizeLinear")
    feeds = dict(x=normal(1, 4, 8, 8))
    assert error(run(out, feeds), run(path, feeds)) < 0.05
    assert ("Relu" in {n.op_type for n in onnx.load(out).graph.node}) == (activation != "Sigmoid(c)")


def test_the_damaged_classifier_is_mended(tmp_path):
    path, original, out = EXAMPLES / "classifier-fp8.onnx", EXAMPLES / "classifier.onnx", tmp_path / "out.onnx"
    found = findings(path)
    steps = [f["fix"] for f in found if f["fix"]]
    assert len(steps) == 1 and sum("fp8-requantize" in f["message"] for f in found) == 3
    mantissa("script", path, "-", "-o", out, stdin=f"{steps[0]}\napply fp8-requantize --from {original}\n")
    feeds = dict(pixels=normal(2, 3, 32, 32))
    assert not findings(out) and error(session(out, "ORT_DISABLE_ALL").run(None, feeds), run(original, feeds)) < 0.1
    assert len([w for w in report("diff", path, out)["weights"] if w["name"].endswith(".weight")]) == 3


def test_codes_are_not_taken_from_another_model(tmp_path):
    model = onnx.load(EXAMPLES / "classifier.onnx")
    for tensor in model.graph.initializer:
        tensor.CopyFrom(numpy_helper.from_array(normal(*tensor.dims), tensor.name))
    onnx.save(model, tmp_path / "other.onnx")
    plan = report("preview", EXAMPLES / "classifier-fp8.onnx", "fp8-requantize", "--from", tmp_path / "other.onnx")
    assert not plan["sites"] and sum("was not made from" in skip["reason"] for skip in plan["skipped"]) == 3


def test_bf16_bits_are_reinterpreted(tmp_path):
    w = normal(4).astype(ml_dtypes.bfloat16)
    text = "g (float[4] x) => (float[4] y) {c = Cast<to=1>(w) y = Add(x, c)}"
    path = save(tmp_path / "m.onnx", text, 11, w=w.view(np.uint16))
    out = applied(path, tmp_path, "reinterpret", "w", "--format", "bf16")
    assert (run(out, dict(x=np.zeros(4, F)))[0] == F(w)).all()
    assert "16 bits" in mantissa("preview", out, "reinterpret", "x", "--format", "bf16", expect=[2]).stderr


def test_signed_codes_are_reinterpreted_with_their_zero_point(tmp_path):
    q = np.int8([-100, 5])
    text = "g () => (float[2] y) {y = DequantizeLinear(q, s, z)}"
    path = save(tmp_path / "m.onnx", text, q=q.view(np.uint8), s=F(2), z=np.uint8(255))
    assert run(applied(path, tmp_path, "reinterpret", "q,z", "--format", "i8"), {})[0].tolist() == [-198, 12]
    mantissa("preview", path, "reinterpret", "q", "--format", "i8", expect=[2])


@pytest.mark.parametrize("second", ["Reciprocal(s)", "Div(one, s)"])
def test_autocast_covers_a_whole_rsqrt(second, tmp_path):
    text = f"g (float16[4] x) => (float16[4] y) {{s = Sqrt(x) y = {second}}}"
    out = applied(save(tmp_path / "m.onnx", text, one=np.float16(1)), tmp_path, "autocast")
    casts = [helper.get_node_attr_value(n, "to") for n in onnx.load(out).graph.node if n.op_type == "Cast"]
    assert casts.count(T.FLOAT16) == 1 and onnx.load(out).graph.node[-1].op_type == "Cast"


def test_a_cast_that_asks_for_f32_is_told_that_it_gets_f16(tmp_path):
    text = "g (float8e4m3fnuz[2] x) => (float16[2] y) {y = ai.graphcore.CastThenPow2Scale<to=1>(x, s)}"
    notes = report("preview", save(tmp_path / "m.onnx", text, s=np.int32(3)), "fp8-lower")["notes"]
    assert any("asks for f32, but gives f16" in note for note in notes)


@pytest.mark.parametrize("weight", ["w = Constant<value=float[2,2] {1, 2, 3, 4}>()", "w = Transpose(t)"])
def test_a_product_that_is_left_is_left(weight, tmp_path):
    text = f"g (float[2,2] x) => (float[2,2] y) {{{weight} [first] a = MatMul(x, w) y = MatMul(a, v)}}"
    path = save(tmp_path / "m.onnx", text, t=normal(2, 2), v=normal(2, 2))
    plan = report("preview", path, "fp8-quantize", "--leave", "first")
    assert (len(plan["sites"]), len(plan["left"])) == (1, 1) and "'v'" in plan["sites"][0]["reason"]
    (site,) = report("preview", path, "fp8-quantize", "--only", "first")["sites"]
    assert "'v'" not in site["reason"]


def test_a_lone_legacy_operator_is_measured(tmp_path):
    text = "g (float[1,2,2,2] x) => (float[1,2,2,2] y) {y = ImageScaler<scale=2.0, bias=[1.0, 1.0]>(x)}"
    np.savez(tmp_path / "in.npz", x=np.ones((1, 2, 2, 2), F))
    (y,) = report("measure", save(tmp_path / "m.onnx", text, 13), "--inputs", tmp_path / "in.npz")["outputs"]
    assert y["min"] == y["max"] == 3
