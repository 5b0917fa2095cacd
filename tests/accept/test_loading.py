"""Results load in ONNX Runtime with its default options, and the program says so when a model does not."""

import subprocess
import sys

import numpy as np
import onnx
import onnx.reference
import pytest
from harness import CASES, T, applied, arrays, error, findings, interface, mantissa, normal, report, run, save, session

F, H = np.float32, np.float16
MIXED_NORM = """g (float16[2,8] h) => (float[2,8] y) {x = Cast<to=1>(h) m = ReduceMean<axes=[-1]>(x) d = Sub(x, m)
    p = Pow(d, two) v = ReduceMean<axes=[-1]>(p) a = Add(v, eps) s = Sqrt(a) n = Div(d, s) g = Mul(n, row)
    y = Add(g, row)}"""


def mixed_norm(folder, opset=17):
    return save(folder / "norm.onnx", MIXED_NORM, opset, two=F(2), eps=F(1e-3), row=normal(8))


def refusals(path):
    return [finding for finding in findings(path) if finding["rule"] == "will-not-load"]


def loads(path):
    load = [sys.executable, "-c", "import onnxruntime, sys; onnxruntime.InferenceSession(sys.argv[1])", path]
    return subprocess.run(load, capture_output=True, timeout=60, check=False).returncode == 0


@pytest.mark.parametrize(
    ("case", "script"),
    [
        ("norm_then_opset", "apply convert --to f16 --keep /norm/*\napply raise-opset --to 17"),
        ("norm_then_opset", "apply convert --to f16 --keep /norm/*\napply fp8-quantize"),
        ("norm_across_function", "apply convert --to f16 --all"),
        ("function_in_and_around_if", "apply set-precision /inner/* --to f16"),
        ("norm_with_fed_exponent", "apply convert --to f16 --all"),
        ("bert_attention_fusion", "apply convert --to f16"),
    ],
)
def test_the_optimiser_is_worked_around(case, script, tmp_path):
    folder, out = CASES / "loading" / case, tmp_path / "out.onnx"
    mantissa("script", folder / "model.onnx", "-", "--verify", "-o", out, stdin=script)
    feeds = dict(np.load(folder / "inputs.npz"))
    assert error(run(out, feeds), run(folder / "model.onnx", feeds)) < (0.1 if "fp8" in script else 0.01)


def test_beam_search_keeps_the_names_of_its_ports(tmp_path):
    folder = CASES / "loading/search_op_subgraph"
    path, feeds = folder / "model.onnx", dict(np.load(folder / "inputs.npz"))
    [got], [want] = run(applied(path, tmp_path, "convert", "--to", "f16"), feeds), run(path, feeds)
    assert (got[..., :4] == want[..., :4]).all()
    assert report("measure", path, "--as", "f16", "--inputs", folder / "inputs.npz")["outputs"]


def test_a_transpose_is_not_moved_past_a_cubic_resize(tmp_path):
    text = """g (float[1,4,4,3] x, int64[4] s) => (float[a,b,c,d] y) {
        t = Transpose<perm=[0,3,1,2]>(x) r = Resize<mode="cubic">(t, "", "", s) y = Transpose<perm=[0,2,3,1]>(r)}"""
    path, feeds = save(tmp_path / "m.onnx", text, 18), {"x": normal(1, 4, 4, 3), "s": np.int64([1, 3, 8, 8])}
    out = applied(path, tmp_path, "convert", "--to", "f16")
    assert "Flatten" in [node.op_type for node in onnx.load(out).graph.node]
    assert error(run(out, feeds), onnx.reference.ReferenceEvaluator(str(path)).run(None, feeds)) < 0.01


@pytest.mark.parametrize(("bits", "scale"), [(2, 0.01), (4, 0.01), (8, 0.01), (4, 3e-8)])
def test_block_quantised_products_stay_right(bits, scale, tmp_path):
    text = f"""g (float[4,32] x) => (float[4,16] y) {{
        y = com.microsoft.MatMulNBits<K=32, N=16, bits={bits}, block_size=32>(x, b, s)}}"""
    path = save(tmp_path / "m.onnx", text, b=np.uint8(np.abs(normal(16, 1, 4 * bits)) * 60), s=np.full(16, scale, F))
    feeds = {"x": normal(4, 32)}
    assert error(run(applied(path, tmp_path, "convert", "--to", "f16"), feeds), run(path, feeds)) < 0.005


def test_check_names_a_bad_fusion_and_its_fix_loads(tmp_path):
    path = mixed_norm(tmp_path)
    [finding] = refusals(path)
    assert (finding["severity"], finding["fix"], loads(path)) == ("warning", "apply work-around", False)
    out = applied(path, tmp_path, "work-around")
    assert loads(out) and not refusals(out)
    assert not refusals(mixed_norm(tmp_path, 16)) and loads(path)


def test_a_pass_that_changes_no_type_leaves_an_old_pattern(tmp_path):
    out = applied(mixed_norm(tmp_path), tmp_path, "rename", "g", "gained")
    assert onnx.load(out).graph.node[-1].op_type == "Add"


@pytest.mark.parametrize(
    ("dtype", "node", "opset", "severity"),
    [
        ("double", "Conv(x, x)", 21, "warning"),
        ("bfloat16", "MatMul(x, x)", 21, "note"),
        ("float", "GlobalLpPool(x)", 22, "warning"),
        ("float", "GlobalLpPool(x)", 21, None),
        ("float16", "Conv(x, x)", 21, None),
    ],
)
def test_missing_kernels_are_those_of_the_runtime(dtype, node, opset, severity, tmp_path):
    path = save(tmp_path / "m.onnx", f"g ({dtype}[1,1,1] x) => ({dtype}[1,1,1] y) {{y = {node}}}", opset)
    assert [finding["severity"] for finding in refusals(path)] == [severity] * bool(severity)
    assert report("export", path, tmp_path / "out.onnx", "--verify")["loads"] == (not severity)


def test_verify_writes_nothing_that_is_refused(tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    out = tmp_path / "out.onnx"
    done = mantissa("export", mixed_norm(tmp_path), out, "--verify", expect=[1], env={"TMPDIR": str(scratch)})
    assert "LayerNormalization" in done.stdout
    assert not out.exists() and not list(scratch.iterdir())
    mantissa("export", mixed_norm(tmp_path, 16), out, "--verify", expect=[2], env={"MANTISSA_ORT": "/nowhere.so"})
    assert not out.exists()


def test_tune_loads_its_result(tmp_path):
    path = save(tmp_path / "m.onnx", "g (float[4,8] x) => (float[4,8] y) {y = MatMul(x, w)}", w=normal(8, 8))
    options = "--inputs", arrays(tmp_path / "in.npz", x=normal(4, 8)), "--tolerance", 0.1, "-o", tmp_path / "out.onnx"
    assert report("tune", path, "--to", "f16", *options)["loads"] is True
    assert report("tune", path, "--to", "bf16", *options)["loads"] is None


def test_only_the_named_inputs_and_outputs_change(tmp_path):
    text = """g (float[1,8] x, float[3,8] past) => (float[4,8] logits, float[4,8] present) {
        k = MatMul(x, w) present = Concat<axis=0>(past, k) logits = MatMul(present, w)}"""
    path = save(tmp_path / "m.onnx", text, w=normal(8, 8))
    after = onnx.load(applied(path, tmp_path, "convert", "--to", "f16", "--convert-io-of", "pa*,present"))
    assert interface(after) == [[("x", T.FLOAT), ("past", T.FLOAT16)], [("logits", T.FLOAT), ("present", T.FLOAT16)]]
    assert [node.op_type for node in after.graph.node].count("Cast") == 2
    assert (
        "'cache*'"
        in mantissa("preview", path, "convert", "--to", "f16", "--convert-io-of", "cache*", expect=[2]).stderr
    )


def test_an_f16_weight_that_callers_may_override_loads_when_widened(tmp_path):
    text = "g (float16[2,8] x, float16[8,8] w) => (float16[2,8] y) {y = MatMul(x, w)}"
    path = save(tmp_path / "m.onnx", text, w=H(normal(8, 8)))
    assert refusals(path) and not loads(path)
    assert loads(applied(path, tmp_path, "convert", "--to", "f32"))


def test_attention_with_an_integer_mask_loads(tmp_path):
    text = "g (float[1,1,2,4] q, int32[2,2] mask) => (float[1,1,2,4] y) {y = Attention(q, q, q, mask)}"
    assert loads(applied(save(tmp_path / "m.onnx", text, opset=23), tmp_path, "convert", "--to", "f16"))


@pytest.mark.parametrize(
    "node",
    [
        "AveragePool<count_include_pad=1, kernel_shape=[3,3], pads=[1,1,2,2]>(x)",
        "AveragePool<count_include_pad=1, kernel_shape=[3,3], pads=[2,1,2,1]>(x)",
        'AveragePool<count_include_pad=1, kernel_shape=[4,4], auto_pad="SAME_UPPER">(x)',
        'AveragePool<count_include_pad=1, kernel_shape=[3,3], strides=[2,2], auto_pad="SAME_UPPER">(x)',
    ],
)
def test_a_higher_opset_gives_the_same_in_the_runtime(node, tmp_path):
    path = save(tmp_path / "m.onnx", f"g (float[1,4,6,6] x) => (float[1,4,h,v] y) {{y = {node}}}", 18)
    out, feeds = tmp_path / "out.onnx", {"x": normal(1, 4, 6, 6)}
    mantissa("apply", path, "raise-opset", "--to", 21, "-o", out)
    assert error(run(out, feeds), run(path, feeds)) < 1e-6


def test_a_group_norm_that_has_a_scale_for_each_channel_keeps_it(tmp_path):
    text = "g (float[1,4,6] x) => (float[1,4,6] y) {y = GroupNormalization<num_groups=2>(x, w, w)}"
    old, new = (save(tmp_path / f"{opset}.onnx", text, opset, w=normal(4)) for opset in (18, 21))
    feeds = {"x": normal(1, 4, 6)}
    assert error(run(applied(old, tmp_path, "raise-opset", "--to", 21), feeds), run(new, feeds)) == 0


@pytest.mark.parametrize(
    ("node", "opset", "good", "bad"),
    [
        ("GRU<hidden_size=1, clip={}>(w, w, w)", 21, "1.0", "0.0"),
        ('GridSample<mode="{}">(x, x)', 16, "bilinear", "linear"),
        ('GridSample<mode="{}">(x, x)', 20, "cubic", "bicubic"),
        ("LpNormalization<p={}>(x)", 21, 1, 3),
        ("MaxPool<kernel_shape=[2,2], pads=[0,0,0,{}]>(x)", 21, 1, 2),
    ],
)
def test_attributes_that_a_kernel_refuses(node, opset, good, bad, tmp_path):
    for value in (good, bad):
        text = f"g (float[1,2,2,2] x, float[1,3,1] w) => (float[a,b,c,d] y) {{y = {node.format(value)}}}"
        path = save(tmp_path / "m.onnx", text, opset)
        assert loads(path) == (value == good)
        assert [found["fix"] for found in refusals(path)] == [None] * (value == bad)


def load_error(path):
    try:
        session(path, "ORT_ENABLE_ALL")
    except Exception as refusal:  # its errors have no common base
        return str(refusal)
    return None


ONE_HOT = "g ({}[2] i, {} d, {}[2] v) => ({}[2,n] y) {{y = OneHot(i, d, v)}}"
QUANTISED = """g ({0}[1,1,1] x, {1}[1,1,1] w, float s, {0} a, {1} b) => ({0}[1,1,1] y) {{
    y = QLinearConv(x, s, a, w, s, b, s, a)}}"""
UNARY = "g ({0}[1,2,2,2] x, {0}[2] w) => ({0}[a,b,c,d] y) {{y = {1}}}"
RECURRENT = "g (float[1,1,1] x, float[a,b,c] w) => (float[d,e,f,g] y) {{y = {}(x, w, w)}}"


@pytest.mark.parametrize(
    ("text", "opset", "severity", "words"),
    [
        (ONE_HOT.format("int64", "int64", "float", "float"), 21, None, ""),
        (ONE_HOT.format("int32", "int64", "float", "float"), 21, "warning", "'indices' in i32 and 'depth' in i64"),
        (QUANTISED.format("uint8", "int8"), 21, None, ""),
        (QUANTISED.format("int8", "uint8"), 21, "warning", "'x' in i8 and 'w' in u8"),
        (UNARY.format("double", "Selu(x)"), 17, "warning", "no f64 kernel for Selu"),
        (UNARY.format("double", "Selu(x)"), 18, None, ""),
        (UNARY.format("float", "Swish(x)"), 24, None, ""),
        (UNARY.format("float", "Swish(x)"), 25, "warning", "Swish only up to opset 24"),
        (UNARY.format("bfloat16", "LayerNormalization(x, w)"), 21, "note", "no bf16 kernel"),
        (UNARY.format("float", "Upsample(x, w)"), 10, "warning", "Upsample only up to opset 9"),
        (UNARY.format("float", "ImageScaler(x)"), 10, "warning", "ImageScaler only up to opset 9"),
        (UNARY.format("float", "Gelu(x)"), 19, "note", "has no Gelu"),
        (UNARY.format("float", "com.microsoft.Gelu(x)"), 19, None, ""),
        (UNARY.format("float", "com.microsoft.Magic(x)"), 19, "note", "custom operators"),
        (UNARY.format("float", "DFT<inverse=1>(x)"), 19, None, ""),
        (UNARY.format("float", "DFT<inverse=1, onesided=1>(x)"), 19, "warning", "'onesided'"),
        ("g (float[2] x) => (float[2] y) {c = Cast<to=23>(x) y = Cast<to=1>(c)}", 23, "note", "no f4e2m1 kernel"),
        (UNARY.format("float", "Neg(x)"), 25, None, ""),
        (UNARY.format("float", "Neg(x)"), 26, "note", "only up to 25"),
        (RECURRENT.format('RNN<hidden_size=1, activations=["Relu", "Relu"]>'), 21, None, ""),
        (RECURRENT.format('RNN<hidden_size=1, activations=["relu"]>'), 21, "warning", "'activations'"),
        (RECURRENT.format('GRU<hidden_size=1, activations=["relu", "tanh"]>'), 21, None, ""),
        (RECURRENT.format('GRU<hidden_size=1, activations=["Relu", "Gelu"]>'), 21, "warning", "'activations'"),
        (RECURRENT.format('LSTM<hidden_size=1, activations=["Relu", "Tanh"]>'), 21, "warning", "'activations'"),
        (RECURRENT.format("LSTM<hidden_size=1, layout=1>"), 21, "warning", "'layout'"),
        (RECURRENT.format("GRU"), 21, "warning", "'hidden_size'"),
    ],
)
def test_check_and_the_runtime_agree(text, opset, severity, words, tmp_path):
    path = save(tmp_path / "m.onnx", text, opset)
    assert bool(load_error(path)) == bool(severity), load_error(path)
    said = [(finding["severity"], words in finding["message"]) for finding in refusals(path)]
    assert said == [(severity, True)] * bool(severity)


def test_a_newer_ir_version_is_named(tmp_path):
    model = onnx.load(path := save(tmp_path / "m.onnx", UNARY.format("float", "Neg(x)")))
    model.ir_version = 14
    onnx.save(model, path)
    [finding] = refusals(path)
    assert "IR version" in load_error(path) and "IR versions only up to 13" in finding["message"]


@pytest.mark.parametrize("opset", [25, 26])
def test_raising_beyond_the_runtime_is_noted(opset, tmp_path):
    path, out = save(tmp_path / "m.onnx", UNARY.format("float", "Neg(x)")), tmp_path / "out.onnx"
    said = mantissa("apply", path, "raise-opset", "--to", opset, "-o", out).stdout
    assert ("will not load" in said) == bool(load_error(out)) == (opset == 26)


def test_a_group_norm_that_has_one_scale_for_all_keeps_it(tmp_path):
    text = "g (float[1,4,6] x) => (float[1,4,6] y) {y = GroupNormalization<num_groups=2>(x, w, b)}"
    path, feeds = save(tmp_path / "m.onnx", text, 18, w=normal(1), b=normal(2)), {"x": normal(1, 4, 6)}
    assert error(run(applied(path, tmp_path, "raise-opset", "--to", 21), feeds), run(path, feeds)) < 1e-6


@pytest.mark.parametrize(("data", "scale"), [(H, F), (F, H)])
def test_the_runtimes_own_layer_norm_of_two_types_is_raised(data, scale, tmp_path):
    names = {H: "float16", F: "float"}
    text = f"g ({names[data]}[2,8] x) => ({names[scale]}[2,8] y) {{y = LayerNormalization(x, w, w)}}"
    path, feeds = save(tmp_path / "m.onnx", text, 12, w=scale(normal(8))), {"x": data(normal(2, 8))}
    assert error(run(applied(path, tmp_path, "raise-opset", "--to", 17), feeds), run(path, feeds)) < 1e-3


@pytest.mark.parametrize(
    ("node", "opset", "shape", "words"),
    [
        ("BatchNormalization(x, w, w, w, w)", 9, [5], "channels that do not match"),
        ("BatchNormalization(x, w, w, w, w)", 9, [3, 1], "not vectors"),
        ("GroupNormalization<num_groups=2>(x, w, w)", 18, [2], "does not divide"),
    ],
)
def test_a_misfit_is_not_raised_to_where_it_no_longer_loads(node, opset, shape, words, tmp_path):
    path = save(tmp_path / "m.onnx", f"g (float[1,3,4] x) => (float[1,3,4] y) {{y = {node}}}", opset, w=normal(*shape))
    assert not load_error(path)
    assert words in mantissa("preview", path, "raise-opset", "--to", 21, expect=[2]).stderr


def test_a_dropout_mask_that_changes_is_noted(tmp_path):
    path = save(tmp_path / "m.onnx", "g (float[2] x) => (float[2] y, bool[2] m) {y, m = Dropout(x)}", 10)
    out, feeds = tmp_path / "out.onnx", {"x": normal(2)}
    assert "mask" in mantissa("apply", path, "raise-opset", "--to", 12, "-o", out).stdout
    assert not run(path, feeds)[1].any() and run(out, feeds)[1].all()
