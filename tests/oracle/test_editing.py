"""Clean-ups, edits by hand and diff, judged by onnx's full check, ONNX Runtime and numpy."""

import numpy as np
import onnx
import pytest
from harness import applied, error, interface, mantissa, nodes, report, save, session
from onnx import TensorProto as T
from onnx import helper, numpy_helper

W = np.random.default_rng(0).normal(size=(3, 3)).astype(np.float32)
CHAIN = """g (float[N,3] x) => (float[N,3] y) {
    h = MatMul(x, w) r = LeakyRelu<alpha=0.5>(h) s = Mul(k, r) y = Neg(s) }"""
FUNCTIONS = """<ir_version: 10, opset_import: ["" : 21, "local" : 1]>
    g (float[N,3] x, bool c) => (float[N,3] y, float[N,3] z, float[N,3] same) {
        a, same = local.Outer<gain=0.25>(x, c)
        y = If(c) <then_branch = t () => (float[N,3] p) { p = local.Inner(a) },
                   else_branch = e () => (float[N,3] q) { q = Neg(a) }>
        top = Constant<value_float=0.5>()
        z = local.Inner<slope=3.0>(x, top) }
    <domain: "local", opset_import: ["" : 21, "local" : 1]>
    Outer <gain> (u, c) => (v, u) {
        v = If(c) <then_branch = t () => (float[?,?] p) { p = local.Inner<slope: float = @gain>(u) },
                   else_branch = e () => (float[?,?] q) { q = Abs(u) }> }
    <domain: "local", opset_import: ["" : 21]>
    Inner <slope: float = 2.0> (u, limit) => (v) { a = LeakyRelu<alpha: float = @slope>(u) v = Clip(a, "", limit) }"""


def leaky(values, slope):
    return np.where(values < 0, slope * values, values)


@pytest.fixture
def chain(tmp_path):
    return save(tmp_path / "m.onnx", CHAIN, w=W, k=np.float32(2))


def run(path, **feeds):
    return session(path, "ORT_DISABLE_ALL").run(None, feeds)


X = np.array([[1.0003, -2, 0.5], [-1, 0.25, 3]], np.float32)
H = X @ W


@pytest.mark.parametrize(
    ("edit", "want"),
    [
        ("rename r relu", [-2 * leaky(H, 0.5)]),
        ("set-attr op:LeakyRelu alpha -0.25", [-2 * leaky(H, -0.25)]),
        ("set-attr op:LeakyRelu alpha --remove", [-2 * leaky(H, 0.01)]),
        ("set-value k -3", [3 * leaky(H, 0.5)]),
        ("set-value k 1 2 3 --shape 3", [-leaky(H, 0.5) * [1, 2, 3]]),
        ("insert-cast x --to f16", [-2 * leaky(X.astype(np.float16).astype(np.float32) @ W, 0.5)]),
        ("bypass op:Mul", [-leaky(H, 0.5)]),
        ("bypass op:Neg,op:LeakyRelu", [2 * H]),
        ("add-output h,r", [-2 * leaky(H, 0.5), H, leaky(H, 0.5)]),
        ("extract --to r", [leaky(H, 0.5)]),
    ],
)
def test_edit_computes_what_was_asked(chain, tmp_path, edit, want):
    assert error(run(applied(chain, tmp_path, *edit.split()), x=X), want) < 1e-6


def test_set_io_type_changes_only_the_edges(chain, tmp_path):
    out = applied(chain, tmp_path, "set-io-type", "x,y", "--to", "f64")
    assert interface(onnx.load(out)) == [[("x", T.DOUBLE)], [("y", T.DOUBLE)]]
    assert error(run(out, x=X.astype(np.float64)), run(chain, x=X)) == 0
    mantissa("diff", applied(out, tmp_path, "set-io-type", "x,y", "--to", "f32"), chain)


def test_extract_keeps_only_the_part(chain, tmp_path):
    out = applied(chain, tmp_path, "extract", "--from", "h", "--to", "s")
    assert [t.name for t in onnx.load(out).graph.initializer] == ["k"]
    assert error(run(out, h=X), [2 * leaky(X, 0.5)]) == 0


def test_inlining_resolves_attributes_operands_and_subgraphs(tmp_path):
    path = tmp_path / "m.onnx"
    onnx.save(onnx.parser.parse_model(FUNCTIONS), path)
    out = applied(path, tmp_path, "inline-functions")
    model = onnx.load(out)
    assert not model.functions
    assert not any(node.domain for node in nodes(model))
    z = np.minimum(leaky(X, 3), 0.5)
    assert error(run(out, x=X, c=np.array(True)), [leaky(X, 0.5), z, X]) == 0
    assert error(run(out, x=X, c=np.array(False)), [-abs(X), z, X]) == 0


def test_inlining_copies_a_graph_passed_as_an_attribute(tmp_path):
    text = """<ir_version: 10, opset_import: ["" : 21, "local" : 1]>
        g (float[N,3] x, bool c) => (float[N,3] y) {
            y = local.Twice<work = w () => (float[?,?] r) { a = Abs(x) r = Neg(a) }>(c) }
        <domain: "local", opset_import: ["" : 21]>
        Twice <work> (c) => (v) { v = If<then_branch: graph = @work, else_branch: graph = @work>(c) }"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "m.onnx")
    out = applied(tmp_path / "m.onnx", tmp_path, "inline-functions")
    assert error(run(out, x=X, c=np.array(False)), [-abs(X)]) == 0


def test_inlining_reconciles_opsets(tmp_path):
    text = """<ir_version: 10, opset_import: ["" : 21, "local" : 1]>
        g (float[N,3] x) => (float[N,1] y) { y = local.Mean(x) }
        <domain: "local", opset_import: ["" : 13]>
        Mean (u) => (v) { v = ReduceMean<axes=[1]>(u) }"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "m.onnx")
    out = applied(tmp_path / "m.onnx", tmp_path, "inline-functions")
    assert error(run(out, x=X), [X.mean(1, keepdims=True)]) < 1e-6


def test_sort_and_prune_mend_a_jumbled_model(chain, tmp_path):
    model = onnx.load(chain)
    jumbled = [helper.make_node("Add", ["h", "spare"], ["dead"]), *reversed(model.graph.node)]
    model.graph.ClearField("node")
    model.graph.node.extend(jumbled)
    model.graph.initializer.append(numpy_helper.from_array(W[0], "spare"))
    onnx.save(model, tmp_path / "jumbled.onnx")
    out = applied(applied(tmp_path / "jumbled.onnx", tmp_path, "sort"), tmp_path, "prune")
    assert out.read_bytes() == chain.read_bytes()


def test_diff_measures_weights_as_numpy_does(tmp_path):
    big = np.random.default_rng(1).normal(size=700_001).astype(np.float32)
    text = "g () => ({}[?] y) {{ y = Neg(w) }}"
    first = save(tmp_path / "a.onnx", text.format("float"), w=big)
    second = save(tmp_path / "b.onnx", text.format("float16"), w=big.astype(np.float16))
    (weight,) = report("diff", first, second, expect=[1])["weights"]
    gaps = abs(big.astype(np.float16).astype(np.float64) - big)
    assert weight["error"] == pytest.approx(error([big.astype(np.float16)], [big]), rel=1e-9)
    assert weight["max_difference"] == pytest.approx(gaps.max(), rel=1e-9)
    assert weight["differing"] == np.count_nonzero(gaps)


def test_diff_ignores_how_weights_are_stored(chain, tmp_path):
    onnx.save(onnx.load(chain), tmp_path / "b.onnx", save_as_external_data=True, size_threshold=0)
    assert report("diff", chain, tmp_path / "b.onnx", expect=[0])["differences"] == 0


def test_diff_sees_strings_and_the_last_digit_of_an_integer(tmp_path):
    def write(name, word, number):
        text = "g () => (string[1] a, int64[1] b) { a = Identity(s) b = Identity(n) }"
        return save(tmp_path / name, text, s=np.array([word], object), n=np.array([number]))

    first = write("a.onnx", "cat", 2**62)
    mantissa("diff", first, write("b.onnx", "cat", 2**62))
    weights = report("diff", first, write("c.onnx", "car", 2**62 + 1), expect=[1])["weights"]
    assert [(w["name"], w.get("max_difference")) for w in weights] == [("n", 1), ("s", None)]


def test_diff_between_steps(chain):
    script = "apply set-attr op:LeakyRelu alpha 0.25\napply bypass op:Mul\ndiff @1 @2\n"
    text = mantissa("script", chain, "-", stdin=script, expect=[0, 1]).stdout.split("from @1 to @2")[1]
    assert "- Mul" in text
    assert "alpha" not in text
    assert "no step @1" in mantissa("diff", chain, "@1", expect=[2]).stderr


def test_each_edit_is_undone_redone_and_replayed(tmp_path):
    path = save(
        tmp_path / "m.onnx",
        """g (float[batch,4] x, int64[4] i) => (float[batch,4] y, float[batch,4] a) {
        j = Add(i, one) g = Gather(w, j) f = Cast<to=1>(bits) k = Mul(g, f)
        [first] a = Mul(x, k) b = Relu(a) [last] y = Add(b, a)}""",
        w=np.float32([1, 2, 3, 4]),
        one=np.int64(1),
        bits=np.uint16([0x3F80] * 4),
    )
    np.save(tmp_path / "w.npy", np.float32([4, 3, 2, 1]))
    edits = ["set-shape x 2,4", f"set-value w --from {tmp_path}/w.npy", "rewire last 1 x", "insert-node b Tanh"]
    edits += ["remove-output a", "reinterpret bits --format bf16", "narrow-integers", "set-io-type '*' --to f16"]
    lines = [f"export {tmp_path}/0.onnx"]
    for n, edit in enumerate(edits):
        lines += [
            f"apply {edit}",
            "undo",
            f"export {tmp_path}/undone{n}.onnx",
            "redo",
            f"export {tmp_path}/{n + 1}.onnx",
        ]
    mantissa("script", path, "-", stdin="\n".join([*lines, f"recipe {tmp_path}/steps.txt\n"]))
    mantissa("script", path, tmp_path / "steps.txt", "-o", tmp_path / "replayed.onnx")
    for n in range(len(edits)):
        before, undone, after = ((tmp_path / f"{name}.onnx").read_bytes() for name in (n, f"undone{n}", n + 1))
        assert before == undone != after
        onnx.checker.check_model(after, full_check=True)
    assert (tmp_path / "replayed.onnx").read_bytes() == after
