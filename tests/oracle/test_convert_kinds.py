"""The ways in which a conversion goes wrong, one small model each, judged with true rounding."""

import subprocess
import sys

import numpy as np
import onnx
import onnx.inliner
import pytest
from harness import T, applied, computing_in, error, interface, mantissa, nodes, report, sample, save, session
from onnx import helper, numpy_helper
from true_rounding import run_true

IO = "(float[2,4] x) => (float[2,4] y)"
FUNCTION = '<domain: "local", opset_import: ["" : 18, "local" : 1]>'
NORM = """mean = ReduceMean<axes=[-1]>(x) d = Sub(x, mean) p = Pow(d, two) v = ReduceMean<axes=[-1]>(p)
    a = Add(v, eps) s = Sqrt(a) n = Div(d, s) g = Mul(n, row) o = Add(g, row) y = MatMul(o, w)"""
WEIGHTS = {
    "w": np.float32(np.random.default_rng(0).normal(size=(4, 4)) / 2),
    "row": np.float32([0.5, 1.5, -0.7, 1.1]),
    "two": np.float32(2),
    "eps": np.float32(1e-12),
    "huge": np.float32(3e7),
    "lowest": np.float32(-3.4e38),
    "trips": np.int64(2),
    "yes": np.bool_(True),
    "scale": np.float32(0.125),
    "fine": np.float32(2e-7),
    "zero8": np.int8(0),
    "w8": np.full((4, 4), 127, np.int8),
    "step": np.float32(1e-3),
    "faint": np.float32(np.random.default_rng(1).normal(size=(4, 4)) * 1e-8),
    "nought": np.zeros(4, np.float32),
}

# name: (opset, graph). The weights above are added where a graph names them.
SOUND = {
    "scan": (
        16,
        """(float[2,4] x) => (float[4] last, float[2,4] y) {
        last, y = Scan<num_scan_inputs=1, body=b (float[4] s, float[4] e) => (float[4] t, float[4] u) {
            m = Mul(s, e) t = Tanh(m) u = MatMul(t, w)}>(row, x)}""",
    ),
    "nested_loops": (
        16,
        IO
        + """{y = Loop(trips, yes, x) <body=outer (int64 i, bool c, float[2,4] s) => (bool c2, float[2,4] s2) {
        c2 = Identity(c)
        s2 = Loop(trips, yes, s) <body=inner (int64 j, bool d, float[2,4] t) => (bool d2, float[2,4] t2) {
            d2 = Identity(d) m = MatMul(t, w) a = Add(m, x) t2 = Tanh(a)}>}>}""",
    ),
    "loop_with_sequence": (
        16,
        """(float[2,4] x) => (float[4,4] y) {none = SequenceEmpty()
        all = Loop(trips, yes, none) <body=b (int64 i, bool c, seq(float) s) => (bool c2, seq(float) s2) {
            c2 = Identity(c) m = MatMul(x, w) s2 = SequenceInsert(s, m)}>
        j = ConcatFromSequence<axis=0>(all) y = Tanh(j)}""",
    ),
    "sequence_map": (
        17,
        IO
        + """{h = Tanh(x) s = SplitToSequence(h)
        m = SequenceMap<body=b (float[1,4] e, float[4] r) => (float[1,4] o) {o = Mul(e, r)}>(s, row)
        y = ConcatFromSequence<axis=0>(m)}""",
    ),
    "optional": (18, IO + "{h = Tanh(x) o = Optional(h) e = OptionalGetElement(o) y = Neg(e)}"),
    "branch_of_a_constant": (
        16,
        IO
        + """{h = Tanh(x) p = If(yes) <then_branch=t () => (float[4] a) {a = Constant<value_floats=[1.,2.,3.,4.]>()},
        else_branch=e () => (float[4] b) {b = Cast<to=1>(row)}> y = Mul(h, p)}""",
    ),
    "function_with_two_types": (
        18,
        IO
        + "{n = local.Twice(trips) f = Cast<to=1>(n) h = local.Twice(x) y = Mul(h, f)}"
        + FUNCTION
        + "Twice (a) => (b) {b = Add(a, a)}",
    ),
    "function_in_a_branch": (
        18,
        IO
        + """{y = If(yes) <then_branch=t () => (float[2,4] a) {a = local.Outer<k=0.5>(x)},
        else_branch=e () => (float[2,4] b) {b = local.Outer<k=3.0>(x)}>}"""
        + FUNCTION
        + "Outer <k> (a) => (b) {c = local.Inner<k: float = @k>(a) b = Tanh(c)}"
        + FUNCTION
        + "Inner <k> (a) => (b) {k = Constant<value_float: float = @k>() c = CastLike(k, a) b = Mul(a, c)}",
    ),
    "function_given_its_type": (
        18,
        IO
        + "{h = local.As<to=1>(x) y = MatMul(h, w)}"
        + FUNCTION
        + "As <to> (a) => (b) {t = Tanh(a) b = Cast<to: int = @to>(t)}",
    ),
    "cast_like": (18, IO + "{h = Tanh(x) n = CastLike(trips, h) t = CastLike(two, h) a = Add(h, n) y = Div(a, t)}"),
    "layer_norm_statistics": (
        17,
        "(float[2,4] x) => (float[2,4] y, float[2,1] m, float[2,1] r) {y, m, r = LayerNormalization(x, row, row)}",
    ),
    "types_in_attributes": (
        17,
        """(float[4,4] x) => (float[4,4] y) {h = Tanh(x) e = EyeLike(h) four = Constant<value_int=4>()
        hann = HannWindow(four) s = Shape(h) one = ConstantOfShape<value=float[1] {1}>(s) b = Bernoulli(one)
        u = RandomUniform<low=1.0, high=1.00001, shape=[4]>() y = Sum(h, e, hann, b, u)}""",
    ),
    "scatter_add": (
        18,
        IO
        + """{h = Tanh(x) p = Greater(x, h) i = Cast<to=7>(p) u = Neg(h)
        t = ScatterElements<reduction='add'>(h, i, u) y = Exp(t)}""",
    ),
    "machine_learning_operator": (
        17,
        IO + "{h = Tanh(x) n = ai.onnx.ml.Normalizer<norm='L2'>(h) y = MatMul(n, w)}",
    ),
    "contributed_operator": (17, IO + "<float[2,4] e> {h = MatMul(x, w) e = com.microsoft.Gelu(h) y = MatMul(e, w)}"),
    "f64": (
        17,
        "(double[2,4] x) => (double[2,4] y) {h = Tanh(x) f = Cast<to=1>(h) m = MatMul(f, w) y = Cast<to=11>(m)}",
    ),
    "already_mixed": (
        17,
        IO + "{h = Cast<to=10>(x) t = Tanh(h) f = Cast<to=1>(t) m = MatMul(f, w) y = Softmax(m)}",
    ),
    "output_listed_twice": (17, "(float[2,4] x) => (float[2,4] y, float[2,4] y, float[4] row) {y = Mul(x, row)}"),
    "spelt_out_norm_of_an_input": (17, IO + "{" + NORM + "}"),
    "mask_into_a_branch": (
        16,
        IO
        + """{z = Sub(x, x) m = Mul(z, lowest) h = MatMul(x, w)
        p = If(yes) <then_branch=t () => (float[2,4] a) {a = Add(h, m)},
            else_branch=e () => (float[2,4] b) {b = Neg(h)}>
        y = Softmax(p)}""",
    ),
    "huge_weight_into_a_function": (
        18,
        IO
        + "{h = MatMul(x, w) a = local.Scale(h, huge) s = Div(a, huge) y = Tanh(s)}"
        + FUNCTION
        + "Scale (a, k) => (b) {b = Mul(a, k)}",
    ),
    "epsilon_as_a_call_attribute": (
        18,
        IO
        + "{h = MatMul(x, w) z = Sub(h, h) q = local.Share<e=1e-12>(z) y = Add(q, h)}"
        + FUNCTION
        + "Share <e> (a) => (b) {e = Constant<value_float: float = @e>() s = Add(a, e) b = Div(a, s)}",
    ),
    "reciprocal_root_of_an_epsilon": (
        17,
        IO
        + "{h = MatMul(x, w) z = Sub(h, h) a = Add(z, eps) s = Sqrt(a) r = Reciprocal(s) n = Mul(z, r) y = Add(n, h)}",
    ),
    "mean_variance_normalisation": (18, IO + "{h = MatMul(x, w) y = MeanVarianceNormalization<axes=[1]>(h)}"),
    "noise_shaped_like_integers": (
        17,
        "(float[2,4] x, int64[4] i) => (float[2,4] y) {n = RandomUniformLike<dtype=1, high=1e-5>(i) y = Add(x, n)}",
    ),
    "reciprocal_root_with_a_gain": (
        17,
        IO
        + """{z = Sub(x, x) a = Add(z, eps) s = Sqrt(a) r = Reciprocal(s) g = Mul(r, row) n = Mul(z, g)
        y = Add(n, x)}""",
    ),
    "product_of_two_guarded_norms": (
        17,
        IO + "{z = Sub(x, x) a = Add(z, eps) s = Sqrt(a) p = Mul(s, s) n = Div(z, p) y = Add(n, x)}",
    ),
    "epsilon_in_a_clip_attribute": (9, IO + "{z = Sub(x, x) c = Clip<min=1e-12>(z) n = Div(z, c) y = Add(n, x)}"),
    "mask_in_a_pad_attribute": (
        9,
        IO
        + """{h = Tanh(x) p = Pad<pads=[0,0,0,1], value=-1e30>(h) z = Sub(p, p) a = Add(p, z) s = Softmax(a)
        y = Slice<starts=[0], ends=[4], axes=[1]>(s)}""",
    ),
    "huge_weight_in_an_einsum": (17, IO + "{h = Einsum<equation='ij,->ij'>(x, huge) d = Div(h, huge) y = Neg(d)}"),
    "unbiased_variance": (
        17,
        IO
        + """{k = Constant<value_float=500.0>() o = Mul(x, k) p = Mul(o, o) v = ReduceMean<axes=[1]>(p)
        s = Shape<start=1>(x) n = Cast<to=1>(s) t = Mul(v, n) m = Sub(n, two) u = Div(t, m)
        r = Sqrt(u) y = Div(o, r)}""",
    ),
    "variance_from_two_moments": (
        17,
        IO
        + """{k = Constant<value_float=900.0>() e = Abs(x) o = Mul(e, k) p = Mul(o, o) v = ReduceMean(p)
        m = ReduceMean(o) q = Mul(m, m) u = Sub(v, q) r = Sqrt(u) y = Div(o, r)}""",
    ),
    "count_of_elements": (
        17,
        IO
        + """{k = Constant<value_int=50000>() s = Size(x) t = Mul(s, k) n = Cast<to=1>(t) r = Sqrt(n) y = Div(x, r)}""",
    ),
    "vanishing_weight_through_gemm_and_relu": (
        17,
        IO + "{h = Gemm(x, faint, nought) r = Relu(h) g = Gemm(r, w) s = Mul(g, huge) t = Tanh(s) y = Neg(t)}",
    ),
    "running_phase": (
        17,
        IO
        + """{k = Constant<value_float=1000.1>() axis = Constant<value_int=1>() sign = Sign(x) step_ = Mul(sign, two)
        sum = CumSum(step_, axis) p = Mul(sum, k) s = Sin(p) c = Cos(p) a = Add(s, c) y = MatMul(a, w)}""",
    ),
    "angle_of_a_quiet_spectrum": (
        17,
        IO
        + """{a = Mul(x, step) b = Mul(a, step) z = Mul(b, step) re, im = Split<axis=1>(z) q = Div(im, re)
        t = Atan(q) j = Concat<axis=1>(t, t) y = MatMul(j, w)}""",
    ),
    "norm_in_a_function": (
        17,
        IO
        + "{h = local.Norm(x, scale, row, w) y = Tanh(h)}"
        + FUNCTION.replace("18", "17")
        + "Norm (x, eps, row, w) => (y) {two = Constant<value=float {2}>() "
        + NORM
        + "}",
    ),
    "square_whose_exponent_a_call_gives": (
        18,
        IO
        + "{k = Constant<value_float=300.0>() b = Mul(x, k) h = local.Rms(b, two, row) y = Mul(h, two)}"
        + FUNCTION
        + """Rms (a, power, gain) => (b) {p = Pow(a, power) v = ReduceMean(p) s = Sqrt(v) n = Div(a, s)
        b = Mul(n, gain)}""",
    ),
    "sum_of_clamped_durations": (
        17,
        IO
        + """{k = Constant<value_float=1025.0>() axis = Constant<value_int=1>() a = Abs(x) s = Sign(a) d = Mul(s, k)
        r = Round(d) c = Clip(r, two) t = CumSum(c, axis) i = Cast<to=7>(t) m = Mod(i, trips) f = Cast<to=1>(m)
        y = MatMul(f, w)}""",
    ),
    "fine_quantisation_scale": (
        19,
        IO + "{q = Cast<to=6>(x) d = DequantizeLinear(q, fine) b = Mul(d, huge) t = Tanh(b) y = MatMul(t, w)}",
    ),
    "codes_that_all_stand_for_subnormals": (
        19,
        IO
        + """{q = Cast<to=3>(x) d = DequantizeLinear(q, fine) a = Div(d, step) b = Div(a, step) t = Tanh(b)
        y = MatMul(t, w)}""",
    ),
    "dynamic_quantisation": (
        17,
        IO
        + """{q, s, z = DynamicQuantizeLinear(x) i = MatMulInteger(q, w8, z) f = Cast<to=1>(i)
        k = Mul(s, step) m = Mul(f, k) y = Add(m, row)}""",
    ),
    **{
        f"quantised_at_opset_{opset}": (
            opset,
            IO
            + """{q = QuantizeLinear(x, scale, zero8) d = DequantizeLinear(q, scale, zero8) c = Concat<axis=0>(d)
            r = QuantizeLinear(c, scale, zero8) e = DequantizeLinear(r, scale, zero8) y = MatMul(e, w)}""",
        )
        for opset in (10, 13, 19, 21, 23)
    },
}


def write(folder, opset, graph, ir=10):
    domains = "".join(
        f', "{name}" : 1' for name in ("local", "ai.onnx.ml", "com.microsoft", "mine") if name + "." in graph
    )
    text = f'<ir_version: {ir}, opset_import: ["" : {opset}{domains}]> g {graph}'
    model = onnx.parser.parse_model(text.replace("'", '"'))
    named = {name for node in nodes(model) for name in node.input}
    model.graph.initializer.extend(numpy_helper.from_array(WEIGHTS[n], n) for n in WEIGHTS if n in named)
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


def converted(path, folder, *options):
    """The result, which is valid, and which a second conversion leaves alone."""
    out = applied(path, folder, "convert", *options)
    assert applied(out, folder, "convert", *options).read_bytes() == out.read_bytes()
    return out


def loads_without_a_crash(path):
    load = "import onnxruntime, sys; onnxruntime.InferenceSession(sys.argv[1])"
    return subprocess.run([sys.executable, "-c", load, path], check=False).returncode == 0


def inlined(path):
    return onnx.inliner.inline_local_functions(onnx.load(path))


@pytest.mark.parametrize("io", [[], ["--convert-io"]], ids=["keep-io", "convert-io"])
@pytest.mark.parametrize("target", ["f16", "bf16"])
@pytest.mark.parametrize("kind", SOUND)
def test_result_is_valid_narrow_and_accurate(kind, target, io, tmp_path):
    path = write(tmp_path, *SOUND[kind])
    before = onnx.load(path)
    feeds = sample(before)
    out = converted(path, tmp_path, "--to", target, *io)
    after = onnx.load(out)
    if target == "f16":
        runner = session(out, "ORT_ENABLE_ALL")
        if not io:
            runner.run(None, feeds)
    if not io:
        assert interface(after) == interface(before)
    assert computing_in(inlined(out), T.FLOAT16 if target == "f16" else T.BFLOAT16)
    assert error(run_true(after, feeds), session(path).run(None, feeds)) < (1e-2 if target == "f16" else 6e-2)


@pytest.mark.parametrize("kind", SOUND)
def test_bf16_converted_back_runs_on_a_cpu(kind, tmp_path):
    path = write(tmp_path, *SOUND[kind])
    feeds = sample(onnx.load(path))
    back = onnx.load(converted(applied(path, tmp_path, "convert", "--to", "bf16"), tmp_path, "--to", "f32"))
    assert not computing_in(back, T.BFLOAT16)
    assert error(run_true(back, feeds), session(path).run(None, feeds)) < 2e-2


@pytest.mark.parametrize("kind", SOUND)
def test_bf16_converted_to_f16_leaves_no_bf16(kind, tmp_path):
    path = write(tmp_path, *SOUND[kind])
    feeds = sample(onnx.load(path))
    out = converted(applied(path, tmp_path, "convert", "--to", "bf16"), tmp_path, "--to", "f16")
    assert not computing_in(inlined(out), T.BFLOAT16)
    assert error(run_true(onnx.load(out), feeds), session(path).run(None, feeds)) < 6e-2


@pytest.mark.parametrize("kind", SOUND)
def test_any_one_site_can_be_left(kind, tmp_path):
    path = write(tmp_path, *SOUND[kind])
    for number in range(report("info", path)["nodes"]):
        session(applied(path, tmp_path, "convert", "--to", "f16", "--leave", f"#{number}"), "ORT_ENABLE_ALL")


@pytest.mark.parametrize("kind", SOUND)
def test_any_one_node_can_be_set_alone_and_set_back(kind, tmp_path):
    path = write(tmp_path, *SOUND[kind])
    for number in range(report("info", path)["nodes"]):
        narrow = applied(path, tmp_path, "set-precision", f"#{number}", "--to", "f16")
        session(narrow, "ORT_ENABLE_ALL")
        assert not computing_in(inlined(applied(narrow, tmp_path, "convert", "--to", "f32")), T.FLOAT16)


@pytest.mark.parametrize("keep", [[], ["--keep", "op:ReduceMean"], ["--keep", "op:Mul"]], ids=" ".join)
@pytest.mark.parametrize("opset", [11, 13, 17])
def test_a_narrow_norm_loads_fully_optimised(opset, keep, tmp_path):
    second = """p2 = Pow(y, two) v2 = ReduceMean<axes=[-1]>(p2) a2 = Add(v2, scale) s2 = Sqrt(a2) n2 = Div(y, s2)
        g2 = Mul(n2, row) z = Tanh(g2)"""
    graph = "(float[1,2,4] x) => (float[1,2,4] z) {" + NORM + " " + second + "}"
    path = write(tmp_path, opset, graph)
    feeds = sample(onnx.load(path))
    runner = session(converted(path, tmp_path, "--to", "f16", "--all", *keep), "ORT_ENABLE_ALL")
    assert error(runner.run(None, feeds), session(path).run(None, feeds)) < 1e-2


@pytest.mark.parametrize("removed", ["Identity", "Dropout"])
def test_so_does_one_with_a_node_that_the_runtime_removes(removed, tmp_path):
    graph = IO + "{" + NORM.replace("g = Mul(n,", f"same = {removed}(n) g = Mul(same,") + "}"
    session(converted(write(tmp_path, 17, graph), tmp_path, "--to", "f16", "--all"), "ORT_ENABLE_ALL")


@pytest.mark.parametrize("wrapper, taker", [("seq", "SequenceAt(s, trips)"), ("optional", "OptionalGetElement(s)")])
def test_wrapped_inputs_change_only_with_convert_io(wrapper, taker, tmp_path):
    path = write(tmp_path, 18, f"({wrapper}(float[2,4]) s) => (float[2,4] y) {{e = {taker} y = MatMul(e, w)}}")
    for io, dtype in ([], "float"), (["--convert-io"], "float16"):
        out = converted(path, tmp_path, "--to", "f16", *io)
        assert f"(tensor({dtype}))" in session(out).get_inputs()[0].type
        assert "MatMul" in [node.op_type for node in computing_in(onnx.load(out), T.FLOAT16)]


@pytest.mark.parametrize(
    "turn",
    [
        "t = Transpose<perm=[1,0,2]>(h)",
        "t = Transpose<perm=[1,2,0]>(h)",
        "u = Transpose<perm=[1,0,2]>(h) t = Dropout(u)",
        "u = Transpose<perm=[0,2,1]>(h) t = Transpose<perm=[2,0,1]>(u)",
    ],
)
@pytest.mark.parametrize("options", [[], ["--all", "--convert-io"], ["--keep", "op:MatMul"]], ids=" ".join)
def test_a_batch_that_is_turned_for_a_linear_layer_does_not_crash_the_runtime(turn, options, tmp_path):
    graph = f"""(float[N,N,4] x) => (float[A,B,4] y) {{g = Tanh(x) s = Shape(x) h = Reshape(g, s) {turn}
        m = MatMul(t, w) y = Add(m, row)}}"""
    out = converted(write(tmp_path, 17, graph), tmp_path, "--to", "f16", *options)
    assert loads_without_a_crash(out)


@pytest.mark.parametrize(
    "rest, function, kept",
    [
        ("t = Transpose<perm=[1,0,2]>(h) s = Mul(t, scale) y = MatMul(s, w)", "", "op:Tanh,op:Mul"),
        ("t = Transpose<perm=[1,0,2]>(h) y = local.F(t, w)", "F (a, b) => (c) {c = MatMul(a, b)}", "op:Tanh"),
        ("t = local.F(h) y = MatMul(t, w)", "F (a) => (b) {b = Transpose<perm=[1,0,2]>(a)}", "op:Tanh"),
        (
            """t = If(yes) <then_branch=a () => (float[3,2,4] u) {u = Transpose<perm=[1,0,2]>(h)},
            else_branch=b () => (float[3,2,4] v) {v = Transpose<perm=[1,0,2]>(x)}> y = MatMul(t, w)""",
            "",
            "op:Tanh,op:MatMul",
        ),
    ],
)
def test_nor_does_one_that_is_scaled_or_crosses_into_another_scope(rest, function, kept, tmp_path):
    graph = f"(float[2,3,4] x) => (float[3,2,4] y) {{h = Tanh(x) {rest}}}" + (function and FUNCTION + function)
    assert loads_without_a_crash(
        converted(write(tmp_path, 18, graph), tmp_path, "--to", "f16", "--all", "--keep", kept)
    )


@pytest.mark.parametrize("target", ["f32", "f16"])
def test_leaving_bf16_leaves_an_opset_that_the_runtime_lacks_kernels_for(target, tmp_path):
    graph = IO + "{h = local.Unit(x) y = Sin(h)}" + FUNCTION + "Unit (a) => (b) {b = LpNormalization(a)}"
    path = write(tmp_path, 18, graph)
    feeds = sample(onnx.load(path))
    back = converted(applied(path, tmp_path, "convert", "--to", "bf16"), tmp_path, "--to", target)
    assert error(session(back).run(None, feeds), session(path).run(None, feeds)) < 1e-2


def test_an_unknown_operator_keeps_its_types(tmp_path):
    path = write(tmp_path, 17, IO + "{h = Tanh(x) u = mine.Op(h) y = Add(u, h)}")
    after = onnx.load(converted(path, tmp_path, "--to", "f16"))
    made = {node.output[0]: node for node in after.graph.node}
    assert helper.get_node_attr_value(made[made["u"].input[0]], "to") == T.FLOAT
    assert [node.op_type for node in computing_in(after, T.FLOAT16)] == ["Tanh", "Add"]


def test_a_weight_that_callers_may_override_still_takes_f32(tmp_path):
    path = write(tmp_path, 17, "(float[2,4] x, float[4,4] w) => (float[2,4] y) {y = MatMul(x, w)}")
    feeds = {"x": np.ones((2, 4), np.float32), "w": np.eye(4, dtype=np.float32)}
    assert error(session(converted(path, tmp_path, "--to", "f16")).run(None, feeds), [feeds["x"]]) == 0
    narrow = session(converted(path, tmp_path, "--to", "f16", "--convert-io"), "ORT_ENABLE_ALL")
    assert error(narrow.run(None, {**feeds, "x": np.float16(feeds["x"])}), [feeds["x"]]) == 0


@pytest.mark.parametrize("io", [[], ["--convert-io"]], ids=["keep-io", "convert-io"])
def test_large_weights_listed_as_inputs_are_halved_once_frozen(io, tmp_path):
    model = onnx.load(write(tmp_path, 11, "(float[2,64] x, float[64,64] big) => (float[2,64] y) {y = MatMul(x, big)}"))
    model.graph.initializer.append(numpy_helper.from_array(np.eye(64, dtype=np.float32), "big"))
    path = tmp_path / "listed.onnx"
    onnx.save(model, path)
    assert [info.name for info in onnx.load(converted(path, tmp_path, "--to", "f16", *io)).graph.input] == ["x", "big"]
    assert "freeze-weights" in mantissa("preview", path, "convert", "--to", "f16", *io).stdout
    mantissa("apply", path, "freeze-weights", "-o", path, "--force")
    out = converted(path, tmp_path, "--to", "f16", *io)
    assert out.stat().st_size < 0.55 * path.stat().st_size
    assert [info.name for info in onnx.load(out).graph.input] == ["x"]
    session(out, "ORT_ENABLE_ALL")
    kept = converted(path, tmp_path, "--to", "f16", "--keep", "op:MatMul", *io)
    assert onnx.load(kept).graph.initializer[0].data_type == T.FLOAT


def test_convert_io_narrows_an_output_that_is_a_sum_of_squares(tmp_path):
    path = write(tmp_path, 17, IO + "{p = Mul(x, x) y = Add(p, x)}")
    after = onnx.load(converted(path, tmp_path, "--to", "f16", "--convert-io"))
    assert interface(after)[1] == [("y", T.FLOAT16)]


def test_a_sparse_weight_stays_sparse(tmp_path):
    model = onnx.load(write(tmp_path, 17, IO + "{y = Add(x, sparse)}"))
    values, indices = numpy_helper.from_array(np.float32([1.5, 2.5]), "sparse"), np.int64([1, 6])
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, numpy_helper.from_array(indices), [2, 4]))
    onnx.save(model, tmp_path / "model.onnx")
    out, feeds = tmp_path / "out.onnx", sample(model)
    mantissa("apply", tmp_path / "model.onnx", "convert", "--to", "f16", "-o", out)
    assert onnx.load(out).graph.sparse_initializer[0].values.data_type == T.FLOAT16
    assert error(session(out).run(None, feeds), session(tmp_path / "model.onnx").run(None, feeds)) == 0


def test_clamped_constants_need_no_wide_node(tmp_path):
    graph = (
        "{z = Sub(x, x) m = Mul(z, lowest) a = Add(x, m) p = Softmax(a) s = Add(z, eps) q = Div(z, s) y = Add(p, q)}"
    )
    path = write(tmp_path, 17, IO + graph)
    feeds = sample(onnx.load(path))
    want = session(path).run(None, feeds)
    broken = applied(path, tmp_path, "convert", "--to", "f16", "--all")
    assert error(run_true(onnx.load(broken), feeds), want) == np.inf
    clamped = applied(path, tmp_path, "clamp-constants", "--to", "f16")
    for out in (
        applied(clamped, tmp_path, "convert", "--to", "f16"),
        applied(broken, tmp_path, "clamp-constants", "--to", "f16"),
    ):
        assert not computing_in(onnx.load(out), T.FLOAT)
        assert error(run_true(onnx.load(out), feeds), want) < 1e-2


def test_a_kept_bf16_node_becomes_f32_so_that_the_result_loads(tmp_path):
    path = save(tmp_path / "m.onnx", "g (bfloat16[2] x) => (bfloat16[2] y) {s = Mul(x, x) r = Sqrt(s) y = Neg(r)}")
    out = applied(path, tmp_path, "convert", "--to", "f16", "--all", "--convert-io", "--keep", "op:Mul,op:Sqrt")
    assert [node.op_type for node in computing_in(onnx.load(out), T.FLOAT)] == ["Mul", "Sqrt"]
    assert session(out).run(None, dict(x=np.float16([300, -2])))[0].tolist() == [-300, -2]
