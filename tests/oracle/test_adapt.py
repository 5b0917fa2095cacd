"""The adapting passes on variants of the cases, judged by onnx and ONNX Runtime."""

import numpy as np
import onnx
import pytest
from harness import T, applied, error, findings, interface, narrow_types, nodes, sample, save, session, typed_nodes
from onnx.reference import ReferenceEvaluator
from true_rounding import run_true

UNARY = "Sin Cos Sinh Cosh Asin Acos Atan Asinh Acosh Atanh Exp Log Sqrt Erf Tanh Sigmoid Softmax Gelu"


def write(folder, imports, text, ir=10):
    onnx.save(onnx.parser.parse_model(f"<ir_version: {ir}, opset_import: [{imports}]>\n{text}"), folder / "m.onnx")
    return folder / "m.onnx"


def half_readers(model):
    return {node.op_type for node, inputs, _ in typed_nodes(model) if narrow_types(inputs)} - {"Cast"}


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_autocast_widens_the_whole_list_and_nothing_else(dtype, tmp_path):
    calls = [f"{op}(x)" for op in [*UNARY.split(), "Tan", "Reciprocal", "LogSoftmax"]]
    calls += ["Pow(x, x)", "Mod<fmod=1>(x, x)", "Sum(x, x, x)", "ReduceSum(x)", "ReduceProd(x)", "ReduceMean(x)"]
    outputs = ", ".join(f"{dtype}[?] y{i}" for i in range(len(calls)))
    body = "\n".join(f"y{i} = {call}" for i, call in enumerate(calls))
    path = save(tmp_path / "m.onnx", f"g ({dtype}[4] x) => ({outputs}) {{{body}}}", opset=22)
    after = onnx.load(applied(path, tmp_path, "autocast"))
    assert half_readers(after) == {"Tan", "Reciprocal", "LogSoftmax", "ReduceMean"}
    assert interface(after) == interface(onnx.load(path))


@pytest.mark.parametrize(
    ("opset", "scale", "mean"),
    [(14, "float16", "float"), (15, "float", "float"), (15, "float16", "double"), (15, "float", "float16")],
)
def test_autocast_of_training_batch_norm(opset, scale, mean, tmp_path):
    text = f"""g (float16[4,2] x, {scale}[2] s, {mean}[2] m) => (float16[4,2] y, {mean}[2] rm, {mean}[2] rv) {{
        y, rm, rv = BatchNormalization<training_mode=1>(x, s, s, m, m)}}"""
    before = onnx.load(path := save(tmp_path / "m.onnx", text, opset))
    after = onnx.load(applied(path, tmp_path, "autocast"))
    [inputs] = [types for node, types, _ in typed_nodes(after) if node.op_type == "BatchNormalization"]
    assert inputs == [T.FLOAT] * 3 + [T.DOUBLE if mean == "double" else T.FLOAT] * 2
    assert interface(after) == interface(before)


@pytest.mark.parametrize(("call", "opset"), [("DequantizeLinear(q, s)", 23), ("RandomUniformLike(x)", 17)])
def test_autocast_of_an_output_that_takes_after_an_input(call, opset, tmp_path):
    path = save(tmp_path / "m.onnx", f"g (int8[4] q, float16 s, float16[4] x) => (float16[4] y) {{y = {call}}}", opset)
    after = onnx.load(applied(path, tmp_path, "autocast", "--ops", call.partition("(")[0]))
    assert not half_readers(after)
    assert interface(after) == interface(onnx.load(path))


def test_autocast_of_microsoft_gelus(tmp_path):
    text = """g (float16[2,4] x, float16[4] b) => (float16[2,4] y) {
        p = com.microsoft.Gelu(x) q = com.microsoft.FastGelu(p, b) r = com.microsoft.BiasGelu(q, b)
        y = com.microsoft.QuickGelu(r)}"""
    path = write(tmp_path, '"" : 17, "com.microsoft" : 1', text)
    after = onnx.load(out := applied(path, tmp_path, "autocast"))
    assert not half_readers(after) and [n.op_type for n in nodes(after)].count("Cast") == 3
    assert error(session(out).run(None, sample(after)), session(path).run(None, sample(after))) < 5e-3


def test_autocast_in_a_function_called_with_two_types(tmp_path):
    text = """g (float16[4] h, float[4] f) => (float16[1] y, float[1] z) {y = local.F(h) z = local.F(f)}
        <domain: "local", opset_import: ["" : 18]> F (a) => (d) {b = Exp(a) c = ReduceSum(b) d = Log(c)}"""
    after = onnx.load(applied(write(tmp_path, '"" : 18, "local" : 1', text), tmp_path, "autocast"))
    feeds = dict(h=np.full(4, 12, np.float16), f=np.full(4, 12, np.float32))
    assert error(run_true(after, feeds), [[12 + np.log(4)]] * 2) < 1e-3


def test_bf16_io_minds_a_shadowed_name(tmp_path):
    text = """g (bfloat16[2] x, int64 n) => (bfloat16[2] y) {
        start = Neg(x)
        y = Loop(n, , start) <body = b (int64 i, bool c, bfloat16[2] x_bf16) => (bool d, bfloat16[2] s) {
            d = Identity(c) s = Add(x_bf16, x)}>}"""
    before = onnx.load(path := save(tmp_path / "m.onnx", text))
    after = onnx.load(applied(path, tmp_path, "bf16-io"))
    assert error(run_true(after, sample(before)), run_true(before, sample(before))) == 0


def test_float_constants_of_every_kind(tmp_path):
    arrays: list = [
        np.uint16([65535]),
        np.uint32([2**32 - 1]),
        np.uint64([2**63]),
        np.int64([-(2**63), 2**53]),
        np.float32([np.inf, -3]).astype(onnx.helper.tensor_dtype_to_np_dtype(T.FLOAT8E5M2)),
        np.float32([1e30]).astype(onnx.helper.tensor_dtype_to_np_dtype(T.BFLOAT16)),
    ]
    model = onnx.load(save(tmp_path / "m.onnx", "g () => (int64 i) {i = Constant<value_int=7>()}"))
    for index, array in enumerate(arrays):
        tensor = onnx.numpy_helper.from_array(array)
        model.graph.node.append(onnx.helper.make_node("Constant", [], [f"k{index}"], value=tensor))
        model.graph.output.append(onnx.helper.make_tensor_value_info(f"k{index}", tensor.data_type, array.shape))
    onnx.save(model, tmp_path / "m.onnx")
    after = onnx.load(applied(tmp_path / "m.onnx", tmp_path, "float-constants"))
    assert {out[0] for n, _, out in typed_nodes(after) if n.op_type == "Constant"} == {T.FLOAT, T.DOUBLE}
    got = ReferenceEvaluator(after).run(None, {})
    assert [np.asarray(a).tobytes() for a in got] == [a.tobytes() for a in [np.int64(7), *arrays]]


@pytest.mark.parametrize("ir", [3, 7])
def test_decompose_withdrawn_operators(ir, tmp_path):
    text = """g (float[1,3,2,2] x) => (float[1,3,2,2] y) {
        a = Scale<scale=0.5>(x) b = Affine<alpha=3.0, beta=-1.0>(a)
        y = ImageScaler<scale=2.0, bias=[1.0, 2.0, 3.0]>(b)}"""
    path = write(tmp_path, '"" : 8', text, ir)
    after = onnx.load(out := applied(path, tmp_path, "decompose-scalar"))
    assert {n.op_type for n in nodes(after)} <= {"Mul", "Add", "Constant"}
    assert error(session(out).run(None, sample(after)), session(path).run(None, sample(after))) < 1e-6


def test_decompose_in_a_function_with_an_attribute_and_two_types(tmp_path):
    text = """g (float16[2] h, float[2] f) => (float16[2] y, float[2] z) {
            y = local.F<k=2.0>(h) z = local.F<k=5.0>(f)}
        <domain: "local", opset_import: ["ai.graphcore" : 1]> F <k> (a) => (c) {
            b = ai.graphcore.BinaryConstScalar<op="Sub", value: float = @k, scalar_in_index=0>(a)
            c = ai.graphcore.Scale<scale=3.0>(b)}"""
    path = write(tmp_path, '"" : 18, "local" : 1, "ai.graphcore" : 1', text)
    feeds = dict(h=np.float16([1, 4]), f=np.float32([1, 4]))
    got = session(applied(path, tmp_path, "decompose-scalar")).run(None, feeds)
    assert error(got, [[3, -6], [12, 3]]) == 0


def test_autocast_of_batch_norm_9_keeps_the_formula(tmp_path):
    """onnx's reference evaluator is no judge here: at opset 9 it mixes the batch's own statistics in."""
    text = "g (float16[4,2] x, float16[2] s) => (float16[4,2] y) {y = BatchNormalization(x, s, s, s, s)}"
    after = onnx.load(applied(save(tmp_path / "m.onnx", text, 9), tmp_path, "autocast"))
    feeds = {name: abs(array) for name, array in sample(after).items()}
    x, s = feeds["x"].astype(float), feeds["s"].astype(float)
    assert error(run_true(after, feeds), [(x - s) / np.sqrt(s + 1e-5) * s + s]) < 1e-3


@pytest.mark.parametrize(
    ("calls", "body", "rule"),
    [
        ("y = l.F(q, q, s) z = l.F(r, q, s)", "MatMul(a, b, c)", None),
        ("y = l.F(q, q, s) z = l.F(h, q, s)", "MatMul(a, b, c)", "fp8-mixed-operands"),
        ("y = l.F(h, h, s) z = l.F(q, r, s)", "MatMul(a, b)", "fp8-scale-missing"),
        ("y = l.F(q, q, s) z = l.F(h, h, s)", "MatMul(a, b, c)", "fp8-scale-unexpected"),
        ("y = l.F(q, q, s) z = l.F(q, q, h)", "MatMul(a, b, c)", "fp8-scale-type"),
        ("t = Neg(s) y = l.F(q, q, s) z = l.F(q, q, t)", "MatMul(a, b, c)", "fp8-scale-range"),
        ("t = Neg(s) y = l.F(q, q, s) z = MatMul(q, q, t)", "MatMul(a, b, c)", "fp8-scale-range"),
    ],
)
def test_float8_errors_follow_calls_and_computed_scales(calls, body, rule, tmp_path):
    text = f"""g (float8e4m3fnuz[2,2] q, float8e5m2fnuz[2,2] r, float16[2,2] h) => (float16[2,2] y, float16[2,2] z)
        <int32 s = {{-32}}> {{{calls}}}
        <domain: "l", opset_import: ["" : 21]> F (a, b, c) => (d) {{d = {body}}}"""
    errors = findings(write(tmp_path, '"" : 21, "l" : 1', text), severity=["error"])
    assert [finding["rule"] for finding in errors] == ([rule] if rule else [])
