"""`measure --for` against two oracles: the CPU for what each operator adds up, and WebGPU for how it rounds."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnx.inliner
import pytest
from device import device_env, run_on_device
from harness import T, applied, arrays, computing_in, error, findings, mantissa, normal, report, run, save
from terminal import Terminal

ROOT = Path(__file__).parents[2]

# (a node that reads x, and perhaps w and b; their shapes). WebGPU's result is predicted to the last bit.
EXACT = [
    ("MatMul(x, w)", (9, 300), (300, 70)),
    ("MatMul(x, w)", (2, 1, 70, 96), (3, 96, 5)),
    ("MatMul(x, w)", (1, 512), (512, 128)),
    ("Gemm(x, w, b)", (5, 200), (200, 12), (12,)),
    ("Gemm<transB=1>(x, w)", (5, 201), (13, 201)),
    ("Conv<pads=[1,0,2,1], strides=[2,1]>(x, w, b)", (2, 16, 9, 8), (12, 16, 3, 3), (12,)),
    ("Conv(x, w)", (1, 96, 9, 9), (132, 96, 1, 1)),
    ("Conv<group=8, pads=[2,2,2,2]>(x, w)", (1, 8, 9, 9), (8, 1, 5, 5)),
    ("ReduceMean<axes=[-1]>(x)", (3, 1000)),
    ("ReduceMean(x)", (5, 1000)),
    ("ReduceSumSquare<axes=[0,2]>(x)", (30, 6, 11)),
    ("ReduceL1<axes=[1]>(x)", (4, 50, 5)),
    ("ReduceL2<axes=[1]>(x)", (20, 700)),
    ("GlobalAveragePool(x)", (1, 20, 30, 30)),
    ("GlobalAveragePool(x)", (1, 130, 20, 20)),
    ("AveragePool<kernel_shape=[5,5], pads=[1,1,1,1]>(x)", (1, 4, 12, 12)),
]
# Its exponentials and its order differ a little, so only the size of the error is predicted.
ALIKE = [
    ("Gemm<transB=1>(x, w, b)", (5, 200), (12, 200), (12,)),
    ("Softmax(x)", (6, 1500)),
    ("ReduceLogSumExp<axes=[1]>(x)", (200, 300)),
    ("ConvTranspose<strides=[2,2]>(x, w)", (1, 64, 5, 5), (64, 8, 3, 3)),
    ("Gemm<transA=1, alpha=0.3, beta=2.0>(x, w, b)", (200, 5), (200, 12), (5, 1)),
]
# Whole numbers this small add up exactly in f16, so any misplaced term shows.
LAYOUTS = [
    ("MatMul(x, w)", (7,), (2, 7, 3)),
    ("MatMul(x, w)", (2, 130, 7), (7,)),
    ("MatMul(x, w)", (3, 4, 5), (2, 1, 5, 70)),
    ("Gemm<transA=1, transB=1, alpha=2.0, beta=-1.0>(x, w, b)", (6, 70), (3, 6), (70, 1)),
    ('Conv<auto_pad="SAME_LOWER", strides=[2], group=2>(x, w, b)', (2, 4, 150), (6, 2, 4), (6,)),
    ('Conv<auto_pad="SAME_UPPER">(x, w)', (1, 2, 3, 4, 5), (130, 2, 2, 2, 2)),
    ("Conv<dilations=[2,3], pads=[0,1,2,3]>(x, w)", (1, 2, 8, 9), (3, 2, 2, 3)),
    ("ConvTranspose<strides=[2,3], pads=[1,0,0,1], output_padding=[1,2], group=2>(x, w, b)",
     (2, 4, 3, 4), (4, 3, 3, 3), (6,)),
    ("ConvTranspose<strides=[2], output_shape=[8]>(x, w)", (1, 2, 4), (2, 3, 3)),
    ('ConvTranspose<strides=[2], auto_pad="SAME_UPPER">(x, w)', (1, 2, 4), (2, 3, 3)),
    ("AveragePool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,0,0], count_include_pad=1>(x)", (1, 2, 6, 7)),
    ("AveragePool<kernel_shape=[3], strides=[2], ceil_mode=1>(x)", (1, 2, 6)),
    ("LpPool<kernel_shape=[2,2], p=1>(x)", (1, 2, 4, 5)),
    ("GlobalLpPool(x)", (1, 2, 4, 5)),
    ("ReduceSum<keepdims=0>(x, axes)", (3, 4, 5)),
    ("ReduceSum<noop_with_empty_axes=1>(x)", (3, 4)),
    ("CumSum<reverse=1, exclusive=1>(x, axis)", (3, 4, 5)),
    ("Softmax<axis=1>(x)", (2, 3, 4)),
    ("LogSoftmax<axis=0>(x)", (3, 4)),
]  # fmt: skip


def side_by_side(folder, cases, make, name="float16"):
    """One model that has each case's node on inputs of its own."""
    feeds, body = {}, []
    for i, (node, *shapes) in enumerate(cases):
        op, operands = node.rsplit("(", 1)
        named = [f"{o}{i}" if len(o) == 1 else o for o in operands[:-1].split(", ")]
        feeds.update({n: make(shape) for n, shape in zip(named, shapes, strict=False)})
        body.append(f"y{i} = {op}({', '.join(named)})")
    inputs = ", ".join(f"{name}{list(v.shape)} {k}" for k, v in feeds.items())
    outputs = ", ".join(f"{name}[] y{i}" for i in range(len(cases)))
    path = folder / "m.onnx"
    text = f"g ({inputs}) => ({outputs}) <int64[2] axes = {{0, -1}}, int32 axis = {{-2}}> {{{' '.join(body)}}}"
    onnx.save(onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> {text}'), path)
    return path, arrays(folder / "in.npz", **feeds)


def predicted(path, inputs, backend):
    """Each output, and the reference's."""
    mantissa("measure", path, "--inputs", inputs, "--for", backend, "--dump", path.parent / "dump", expect=(0, 1))
    sides = [np.load(path.parent / f"dump/{side}.npz") for side in ("model", "reference")]
    return [[side[f"y{i}"].astype(np.float64) for side in sides] for i in range(len(sides[0]))]


def test_webgpu_is_predicted(tmp_path):
    path, inputs = side_by_side(tmp_path, EXACT + ALIKE, lambda shape: (0.5 + normal(*shape)).astype(np.float16))
    real = run_on_device(path, inputs)
    wrong = []
    for case, (ours, exact), theirs in zip(EXACT + ALIKE, predicted(path, inputs, "webgpu"), real, strict=True):
        ratio, same = np.linalg.norm(ours - exact) / np.linalg.norm(theirs - exact), np.mean(ours == theirs)
        if not (same == 1 if case in EXACT else 0.7 < ratio < 1.4):
            wrong.append((case, ratio, same))
    assert not wrong


def test_the_row_is_what_the_probe_finds():
    env = {**os.environ, **device_env()}
    probed = subprocess.run([sys.executable, ROOT / "tools/probe_webgpu.py"], env=env, capture_output=True, text=True)
    assert probed.stdout == (ROOT / "core/backend/webgpu_probed.inc").read_text(), probed.stderr[-400:]


def test_each_sum_has_the_right_terms(tmp_path):
    random = np.random.default_rng(0)
    path, inputs = side_by_side(tmp_path, LAYOUTS, lambda shape: random.integers(-3, 4, shape).astype(np.float16))
    for case, (ours, exact) in zip(LAYOUTS, predicted(path, inputs, "strict"), strict=True):
        assert np.allclose(ours, exact, rtol=2e-3, atol=1e-3), case


@pytest.mark.parametrize(("backend", "dtype", "total"), [
    ("cpu", "f16", 4096), ("cuda", "f16", 4096), ("webgpu", "f16", 2048), ("strict", "f16", 2048),
    ("cuda", "bf16", 4096), ("strict", "bf16", 256),
])  # fmt: skip
def test_a_sum_of_ones_stops_growing(backend, dtype, total, tmp_path):
    ones = np.ones((4096, 1), np.float32)
    path = save(tmp_path / "m.onnx", "g (float[1,4096] x) => (float[1,1] y) {y = MatMul(x, w)}", w=ones)
    result = report("measure", path, "--as", dtype, "--inputs", arrays(tmp_path / "in.npz", x=ones.T), "--for", backend)
    assert result["outputs"][0]["max"] == total


@pytest.mark.parametrize("size", [1, 200])
@pytest.mark.parametrize("where", ["weight", "result"])
def test_strict_flushes_subnormals(where, size, tmp_path):
    x, w = (1000, 2e-5) if where == "weight" else (0.01, 0.002)
    text = f"g (float[{size}] x) => (float[{size}] y) {{y = Mul(x, w)}}"
    path = save(tmp_path / "m.onnx", text, w=np.full(size, w, np.float32))
    asked = ["measure", path, "--as", "f16", "--inputs", arrays(tmp_path / "in.npz", x=np.full(size, x, np.float32))]
    assert report(*asked, "--for", "webgpu")["error"] < 0.01
    flushed = report(*asked, "--for", "strict")
    assert (flushed["error"], flushed["causes"][0]["rule"]) == (1, "underflow")


@pytest.mark.parametrize("node", ["MatMul(x, w)", "Conv(x, w)"])
def test_a_partial_sum_that_cancels_is_seen_with_no_back_end(node, tmp_path):
    w = np.repeat(np.float32([100, -100]), 32).reshape((64, 1) if "MatMul" in node else (1, 1, 64))
    path = save(tmp_path / "m.onnx", f"g (float[1,1,64] x) => (float[1,1,1] y) {{[sum] y = {node}}}", w=w)
    inputs = arrays(tmp_path / "in.npz", x=np.linspace(30, 31, 64, dtype=np.float32).reshape(1, 1, 64))
    asked = ["measure", path, "--as", "f16", "--inputs", inputs]
    plain, narrow = report(*asked, expect=[0]), report(*asked, "--for", "webgpu")
    assert plain["error"] < 0.02 and float(narrow["error"]) == np.inf
    assert [(c["node"], c["rule"]) for c in plain["causes"] + narrow["causes"]] == [("sum", "sum-overflow")] * 2
    assert not report(*asked, "--for", "cuda")["causes"]


def test_a_type_that_the_back_end_lacks_is_no_success(tmp_path):
    path = save(tmp_path / "m.onnx", "g (float[4,4] x) => (float[4,4] y) {[product] y = MatMul(x, x)}")
    result = report("measure", path, "--as", "bf16", "--for", "webgpu", "--tolerance", 0.5, expect=[1])
    assert "MatMul 'product' fails" in result["failure"]


def test_a_sum_that_is_not_predicted_is_named(tmp_path):
    path = save(tmp_path / "m.onnx", 'g (float[4,4] x) => (float[4,4] y) {[e] y = Einsum<equation="ij,jk->ik">(x, x)}')
    assert "Einsum 'e' are not predicted" in " ".join(
        report("measure", path, "--as", "f16", "--for", "webgpu")["notes"]
    )


# ---- What the file alone shows, and tuning


def long_product(folder):
    text = """g (float[8,4096] x) => (float[8,16] y) {
        [long] a = MatMul(x, w) [relu] b = Relu(a) [short] c = MatMul(b, v) [softmax] y = Softmax(c)}"""
    path = save(folder / "m.onnx", text, w=(1 + normal(4096, 16) / 10) / 4096, v=normal(16, 16))
    return path, arrays(folder / "in.npz", x=1 + normal(8, 4096) / 10)


def wide_nodes(path):
    return {node.name for node in computing_in(onnx.load(path), T.FLOAT)}


@pytest.mark.parametrize("command", ["convert", "tune"])
def test_a_long_product_computes_wide_from_a_narrow_weight(command, tmp_path):
    path, inputs = long_product(tmp_path)
    out = tmp_path / "half.onnx"
    how = ["apply", path, "convert"] if command == "convert" else ["tune", path, "--inputs", inputs]
    mantissa(*how, "--to", "f16", "--for", "webgpu", "-o", out)
    assert wide_nodes(out) == {"long"}
    assert out.stat().st_size < 0.52 * path.stat().st_size
    assert error(run_on_device(out, inputs), run(path, inputs)) < 0.01


@pytest.mark.parametrize(("op", "size", "mean"), [
    ("ReduceMean", 64, 100), ("GlobalAveragePool", 64, 100), ("ReduceL2", 64, 20), ("ReduceLogSumExp", 64, 9),
    ("GlobalAveragePool", 300, 0.01),  # its count does not fit
])  # fmt: skip
def test_tune_guards_a_sum_with_no_back_end(op, size, mean, tmp_path):
    text = f"g (float[1,1,{size},{size}] x) => (float[1,1,1,1] y) {{[sum] s = {op}(x) [root] y = Sqrt(s)}}"
    path, out = save(tmp_path / "m.onnx", text), tmp_path / "half.onnx"
    inputs = arrays(tmp_path / "in.npz", x=mean * (1 + normal(1, 1, size, size) / 10))
    [reason] = report("tune", path, "--to", "f16", "--inputs", inputs, "-o", out, expect=[0])["reasons"]
    assert reason["node"] == "sum" and wide_nodes(out) == {"sum"}
    half = applied(path, tmp_path, "convert", "--to", "f16", "--all")
    result = report("measure", half, "--against", path, "--inputs", inputs, "--for", "webgpu")
    assert float(result["error"]) >= 1
    assert (result["causes"][0]["node"], result["causes"][0]["rule"]) == ("sum", "sum-overflow")


def test_a_kept_node_or_a_large_element_keeps_its_weight_wide(tmp_path):
    path, _ = long_product(tmp_path)
    kept = applied(path, tmp_path, "convert", "--to", "f16", "--for", "webgpu", "--keep", "long")
    assert kept.stat().st_size > 0.99 * path.stat().st_size
    text = "g (float[1,2048] x) => (float[1,1] y) {[long] y = MatMul(x, w)}"
    path = save(tmp_path / "large.onnx", text, w=1e5 * normal(2048, 1))
    out = applied(path, tmp_path, "convert", "--to", "f16", "--all", "--compute-wide", "long")
    assert onnx.load(out).graph.initializer[0].data_type == T.FLOAT


def test_the_verdict_names_its_arithmetic(tmp_path):
    path, inputs = long_product(tmp_path)
    asked = ["tune", path, "--to", "f16", "--inputs", inputs, "-o", tmp_path / "half.onnx"]
    assert "That holds for sums in f32" in mantissa(*asked).stdout
    assert "not run" in report(*asked, "--for", "cuda")["arithmetic"]


def test_check_reads_the_shapes(tmp_path):
    text = """g (float[1,4,H,W] x, float[1,4,8,8] s, float[2,3000] t) => (float[] a, float[] b, float[] c, float[] d) {
        [open] a = GlobalAveragePool(x) [small] b = GlobalAveragePool(s) [soft] c = Softmax(t) [sign] d = Sign(s)}"""
    path = tmp_path / "m.onnx"
    onnx.save(onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> {text}'), path)

    def found(*args):
        rules = ("--only", "long-sum,cpu-fallback")
        return {(f["rule"], f["node"]) for f in findings(path, "--target", "f16", *rules, *args)}

    assert found() == found("--for", "cuda") == set()
    assert found("--for", "webgpu") == {("long-sum", "open"), ("cpu-fallback", "sign")}
    assert found("--for", "strict") == {("long-sum", "open"), ("long-sum", "soft")}


def test_a_window_that_the_caller_sizes_may_be_long(tmp_path):
    text = """<ir_version: 8, opset_import: ["": 17, "local": 1]>
        g (float[1,1,64,64] x) => (float[1,1,1,1] y) {y = local.Pool<k=[64, 64]>(x)}
        <domain: "local", opset_import: ["": 17]>
        Pool<k>(a) => (b) {[pool] b = AveragePool<kernel_shape: ints = @k>(a)}"""
    path = tmp_path / "m.onnx"
    onnx.save(onnx.parser.parse_model(text), path)
    assert [f["node"] for f in findings(path, "--target", "f16", "--for", "webgpu", "--only", "long-sum")] == ["pool"]
    converted = onnx.load(applied(path, tmp_path, "convert", "--to", "f16", "--for", "webgpu"))
    inlined = onnx.shape_inference.infer_shapes(onnx.inliner.inline_local_functions(converted))
    assert [node.op_type for node in computing_in(inlined, T.FLOAT)] == ["AveragePool"]


def test_a_kernel_that_fails_is_reported_predicted_and_avoided(tmp_path):
    text = """g (float[1,1,4,4] x) => (float[1,1,8,8] y) <float[4] scales = {1, 1, 2, 2}> {
        [abs] a = Abs(x) [cubic] r = Resize<mode="cubic">(a, "", scales) [neg] y = Neg(r)}"""
    path, inputs = save(tmp_path / "m.onnx", text), arrays(tmp_path / "in.npz", x=normal(1, 1, 4, 4))
    plain = applied(path, tmp_path, "convert", "--to", "f16")
    [finding] = findings(plain, "--for", "webgpu", severity=["error"])
    assert (finding["rule"], finding["node"]) == ("will-not-load", "cubic")
    result = report("measure", plain, "--against", path, "--inputs", inputs, "--for", "webgpu")
    assert (float(result["error"]), result["causes"][0]["node"]) == (np.inf, "cubic")
    mantissa("script", plain, "-", "-o", tmp_path / "fixed.onnx", stdin=result["fix"] + "\n")
    assert wide_nodes(tmp_path / "fixed.onnx") == {"cubic"}
    out = applied(path, tmp_path, "convert", "--to", "f16", "--for", "webgpu")
    assert wide_nodes(out) == {"cubic"} and error(run_on_device(out, inputs), run(path, inputs)) < 0.01


@pytest.mark.parametrize("sizes", ["n", "h,w"])
@pytest.mark.parametrize("length", [2048, 2100])
def test_a_long_transposed_convolution_is_wrong_in_f16_and_never_gets_a_yes(sizes, length, tmp_path):
    rest = [1] * sizes.count(",")
    text = f"""g (float[1,4,{sizes}] x) => (float[1,4,{sizes}] y) {{
        [abs] a = Abs(x) [up] r = ConvTranspose(a, k) [neg] y = Neg(r)}}"""
    path = save(tmp_path / "m.onnx", text, k=normal(4, 4, 1, *rest))
    inputs = arrays(tmp_path / "in.npz", x=normal(1, 4, length, *rest))
    plain, tuned = applied(path, tmp_path, "convert", "--to", "f16"), tmp_path / "tuned.onnx"
    assert bool(findings(plain, "--for", "webgpu", severity=["error"])) == (sizes == "n")
    both = tmp_path / "both"
    both.mkdir()
    for name, size in ("a", 8), ("b", length):
        arrays(both / f"{name}.npz", x=normal(1, 4, size, *rest))
    for model in [plain, "--against", path], [path, "--as", "f16"]:
        predicted = report("measure", *model, "--inputs", both, "--for", "webgpu")
        assert (float(predicted["error"]) > 0.01) == (length > 2048)
    mantissa("tune", path, "--to", "f16", "--inputs", inputs, "--for", "webgpu", "-o", tuned)
    assert (error(run_on_device(plain, inputs), run(path, inputs)) > 0.01) == (length > 2048)
    assert error(run_on_device(tuned, inputs), run(path, inputs)) < 0.01


def test_the_screen_changes_the_back_end_and_shows_both_errors(tmp_path):
    path, inputs = long_product(tmp_path)
    half = applied(path, tmp_path, "convert", "--to", "f16")
    with Terminal(
        tmp_path, half, env="LC_ALL=C.UTF-8 " + " ".join(f"{k}={v}" for k, v in device_env().items())
    ) as screen:
        screen.see("no problems")
        screen.press("B")
        screen.see("for webgpu", "1 warning")
        screen.press("m")
        screen.see(":measure --for webgpu")
        screen.enter(f" --inputs {inputs} --on webgpu --trials 0")
        screen.see("Output error")
        screen.press("M")
        screen.see("first bad", "predicted")
        real, predicted = map(float, re.search(r"output +(\S+) +(\S+) +y", screen.text()).groups())
    assert real > 0.01 and predicted == pytest.approx(real, rel=0.1)
