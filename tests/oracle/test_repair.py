"""repair, judged by onnx's full check and by ONNX Runtime's numbers."""

import os

import numpy as np
import onnx
import pytest
from harness import SEED, applied, error, findings, graphs, mantissa, nodes, normal, report, run, sample, save
from onnx import TensorProto as T
from onnx import numpy_helper

F, H = np.float32, np.float16
OTHER = {T.FLOAT: T.FLOAT16, T.FLOAT16: T.FLOAT}
TRIALS = int(os.environ.get("MANTISSA_TRIALS", 12))

SOUND = {
    "chain": """g (float[N,4] x, int64[N,1] n) => (float[N,4] y, float16[N,8] z) {
        h = Cast<to=10>(x) a = MatMul(h, w16) p = Cast<to=10>(n) b = Mul(a, p) t = Tanh(b) u = Cast<to=1>(t)
        k = Constant<value = float {0.5}>() v = Pow(u, k2) r = Add(v, k) s = Sqrt(r) m = MatMul(s, w32) y = Sub(m, x)
        size = Shape(x) ones = ConstantOfShape<value = float[1] {1}>(size) o = Cast<to=10>(ones) e = Max(o, t, h)
        z = Concat<axis=1>(e, a)}""",
    "nested": """g (float[3,4] x, bool c) => (float[3,4] y, float[3,4] z) {
        h = Cast<to=10>(x)
        l = Loop(trips, c, h) <body = b (int64 i, bool go, float16[3,4] s) => (bool on, float16[3,4] next) {
            on = Identity(go) p = MatMul(s, w16)
            next = If(go) <then_branch = t () => (float16[3,4] yes) {
                    up = Cast<to=1>(p) q = Tanh(up) yes = Cast<to=10>(q)},
                else_branch = f () => (float16[3,4] no) {no = Neg(p)}>}>
        y = Cast<to=1>(l)
        last, z = Scan<num_scan_inputs=1, body = sb (float[4] sum, float[4] row) => (float[4] more, float[4] out) {
            more = Add(sum, row) out = MatMul(more, w32)}>(start, y)}""",
    "function": """g (float[3,4] x) => (float[3,4] y) {
        h = Cast<to=10>(x) a = local.F(h, w16) b = MatMul(a, w32) y = Add(b, x)}
        <domain: "local", opset_import: ["" : 17]>
        F (v, w) => (o) {m = MatMul(v, w) k = Constant<value = float {0.5}>() up = Cast<to=1>(m) o = Mul(up, k)}""",
}


def sound(path, kind):
    weights = dict(w16=H(normal(4, 4) / 2), w32=normal(4, 4, key=1), k2=F(2), trips=np.int64(2), start=normal(4))
    model = onnx.load(save(path, SOUND[kind], 17, **{k: v for k, v in weights.items() if k in SOUND[kind]}))
    model.opset_import.add(domain="local", version=1)
    onnx.save(model, path)
    return model


def corrupt(model, random):
    """One of the slips that converters and scripts make."""
    scopes = list(graphs(model.graph))
    every = nodes(model) + [node for function in model.functions for node in function.node]
    casts = [node for node in every if node.op_type == "Cast"]
    held = [a.t for node in every for a in node.attribute if a.name == "value"]
    tensors = [t for t in (*model.graph.initializer, *held) if t.data_type in OTHER]
    declared = [v.type.tensor_type for g in scopes for v in (*g.input, *g.value_info, *g.output)]
    inner = [v.type.tensor_type for v in (*model.graph.value_info, *model.graph.output)]

    def pick(items):
        return items[random.integers(len(items))]

    match random.integers(5):
        case 0 if casts:
            to = pick(casts).attribute[0]
            to.i = OTHER[to.i]
        case 1 if casts:
            cast = pick(casts)
            cast.op_type = "Identity"
            del cast.attribute[:]
        case 2:
            tensor = pick(tensors)
            array = numpy_helper.to_array(tensor)
            tensor.CopyFrom(numpy_helper.from_array(array.astype(H if array.dtype == F else F), tensor.name))
        case 3:
            said = pick([t for t in declared if t.elem_type in OTHER])
            said.elem_type = OTHER[said.elem_type]
        case _:
            pick(inner).shape.dim.add(dim_value=5)


def ends(model):
    return [(v.name, v.type.tensor_type.elem_type) for v in (*model.graph.input, *model.graph.output)]


@pytest.mark.parametrize("kind", SOUND)
def test_a_sound_model_is_left_alone(kind, tmp_path):
    model = sound(tmp_path / "m.onnx", kind)
    assert onnx.load(applied(tmp_path / "m.onnx", tmp_path, "repair")) == model


@pytest.mark.parametrize("seed", range(TRIALS))
@pytest.mark.parametrize("kind", SOUND)
def test_random_slips_are_mended(kind, seed, tmp_path):
    random = np.random.default_rng([SEED, seed])
    model = sound(tmp_path / "sound.onnx", kind)
    want = run(tmp_path / "sound.onnx", sample(model))
    if seed % 2:
        model = onnx.shape_inference.infer_shapes(model)
    for _ in range(1 + seed % 4):
        corrupt(model, random)
    onnx.save(model, broken := tmp_path / "broken.onnx")
    assert all(f["fix"] == "apply repair" for f in findings(broken) if f["rule"] == "type-mismatch")

    mended = applied(broken, tmp_path, "repair")
    assert error(run(mended, sample(model)), want) < 0.01
    assert ends(onnx.load(mended)) == ends(model)
    assert not report("preview", mended, "repair")["sites"]
    if not any(f["rule"] == "stale-shape" for f in findings(broken)):
        assert error(run(applied(broken, tmp_path, "convert", "--to", "f32"), sample(model)), want) < 0.01


def mended_ops(tmp_path, text, **weights):
    model = onnx.load(applied(save(tmp_path / "m.onnx", text, **weights), tmp_path, "repair"))
    return [node.op_type for node in model.graph.node], {t.name: t.data_type for t in model.graph.initializer}


def test_a_stale_cast_changes_and_no_node_is_added(tmp_path):
    text = "g (int64[4] n) => (float16[4] y) <float16[4] p> {p = Cast<to=1>(n) r = Relu(p) y = Mul(r, w)}"
    assert mended_ops(tmp_path, text, w=H([1, 2, 3, 4])) == (["Cast", "Relu", "Mul"], {"w": T.FLOAT16})


def test_stale_declarations_narrow_nothing(tmp_path):
    text = "g (float[4] x) => (float[4] y) <float16[4] a, float16[4] b> {a = Relu(x) b = Exp(a) y = Mul(b, w)}"
    assert mended_ops(tmp_path, text, w=normal(4)) == (["Relu", "Exp", "Mul"], {"w": T.FLOAT})


def test_one_wide_operand_does_not_widen_all_that_follows(tmp_path):
    text = "g (float16[4] h, float[4] x) => (float16[4] y) {a = Add(h, x) b = Mul(a, v) y = Mul(b, w)}"
    kinds, weights = mended_ops(tmp_path, text, v=H(normal(4)), w=H(normal(4)))
    assert kinds == ["Cast", "Add", "Mul", "Mul"] and set(weights.values()) == {T.FLOAT16}


@pytest.mark.parametrize("number", [1e-12, 1e9])
def test_a_constant_that_would_be_lost_stays_wide(number, tmp_path):
    text = "g (float16[4] h) => (float16[4] y) {y = Mul(h, k)}"
    assert mended_ops(tmp_path, text, k=F(number)) == (["Cast", "Mul", "Cast"], {"k": T.FLOAT})


def test_an_operand_with_one_allowed_type_gets_it(tmp_path):
    text = "g (float16[1,1,2,2] x) => (float16[1,1,4,4] y) {y = Resize(x, , scales)}"
    assert mended_ops(tmp_path, text, scales=H([1, 1, 2, 2])) == (["Resize"], {"scales": T.FLOAT})


def test_a_mended_norm_loads(tmp_path):
    """ONNX Runtime's optimiser trips over an f16 square whose exponent has a twin."""
    norm = """{0}up = Cast<to=1>({1}) {0}sq = Pow({0}up, {0}two) {0}m = ReduceMean<axes=[-1]>({0}sq)
        {0}e = Add({0}m, eps) {0}r = Sqrt({0}e) {0}d = Div({0}up, {0}r) {0} = Mul({0}d, gain) """
    text = f"g (float16[2,4] x) => (float16[2,4] y) <float16[2,4] aup, float16[2,4] yup> {{{norm.format('a', 'x')}"
    weights = dict(atwo=H(2), ytwo=H(2), eps=H(1e-3), gain=np.ones(4, H))
    path = save(tmp_path / "m.onnx", text + norm.format("y", "a") + "}", 14, **weights)
    x = normal(2, 4)
    want = x / np.sqrt((x * x).mean(-1, keepdims=True))
    assert error(run(applied(path, tmp_path, "repair"), dict(x=H(x))), [want]) < 0.01


def test_a_function_that_fits_only_one_call_is_inlined(tmp_path):
    text = """g (float[2] x, float16[2] h) => (float[2] y, float16[2] z) {y = local.F(x) z = local.F(h)}
        <domain: "local", opset_import: ["" : 21]> F (a) => (b) {k = Constant<value = float {2}>() b = Mul(a, k)}"""
    model = onnx.load(path := save(tmp_path / "m.onnx", text))
    model.opset_import.add(domain="local", version=1)
    onnx.save(model, path)
    assert [f["fix"] for f in findings(path, severity=["error"])] == ["apply repair"]
    assert error(run(applied(path, tmp_path, "repair"), dict(x=F([1, 2]), h=H([3, 4]))), [[2, 4], [6, 8]]) == 0


def test_a_narrow_output_does_not_round_what_others_read(tmp_path):
    path = save(tmp_path / "m.onnx", "g (float[4] x) => (float16[4] y, float[4] z) {y = Neg(x) z = Add(y, x)}")
    assert not run(applied(path, tmp_path, "repair"), dict(x=normal(4)))[1].any()


def test_codes_are_not_cast(tmp_path):
    path = save(tmp_path / "m.onnx", "g (float[4] x) => (float[4] y) {y = Mul(x, q)}", q=np.int8([1, 2, 3, 4]))
    assert [f["fix"] for f in findings(path, severity=["error"])] == [None]
    plan = report("preview", path, "repair")
    assert not plan["sites"] and "scale" in plan["skipped"][0]["reason"]


def test_a_site_can_be_left(tmp_path):
    text = "g (float[4] x, float16[4] h) => (float[4] y, float[4] z) {[one] y = Add(x, h) [two] z = Mul(x, h)}"
    mantissa("apply", save(tmp_path / "m.onnx", text), "repair", "--leave", "one", "-o", tmp_path / "out.onnx")
    [left] = findings(tmp_path / "out.onnx", severity=["error"])
    assert "'one'" in left["message"]


def test_a_stale_shape_is_a_warning_with_a_fix(tmp_path):
    text = "g (float[6,16] x) => (float y) <float[1,16] a, float[1,16] b> {a = Neg(x) b = Abs(a) y = Softmax(b)}"
    found = findings(save(tmp_path / "m.onnx", text))
    assert [(f["rule"], f["severity"], f["fix"]) for f in found] == [("stale-shape", "warning", "apply repair")] * 2
    assert not findings(applied(tmp_path / "m.onnx", tmp_path, "repair"))


def test_an_input_is_held_to_the_shape_of_its_default(tmp_path):
    path = save(tmp_path / "m.onnx", "g (float[2] x, float[3] w) => (float[2] y) {y = Add(x, w)}", w=F([1, 2]))
    assert "stale-shape" in [f["rule"] for f in findings(path)]
    assert error(run(applied(path, tmp_path, "repair"), dict(x=F([1, 1]))), [[2, 3]]) == 0
