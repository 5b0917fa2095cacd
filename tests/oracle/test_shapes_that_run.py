"""Models that ONNX Runtime runs get no error for their shapes, and still run after an edit."""

import numpy as np
import pytest
from harness import applied, error, findings, normal, run, save

LOOP = """Loop(trips, go, {start}) <body = b (int64 i, bool c, float[{rows},6] s) => (bool on, float[{rows},6] next) {{
    on = Identity(c) next = Tanh(s)}}>"""
COUNTS = dict(trips=np.int64(2), go=np.bool_(True))


@pytest.mark.parametrize(
    "text, shapes",
    [
        (
            """g (float[past,9] a, float[N,7] b) => (float[R,C] y) {
                s = Shape(b) hidden = Reshape(b, s) y = Concat<axis=0>(a, hidden)}""",
            [(0, 9), (2, 7)],
        ),
        ("g (float[5,9] a, float[1] b) => (int64[2] y) {r = Reshape(a, k) n = Neg(r) y = Shape(n)}", [(5, 9), (1,)]),
        (
            """g (float[N,1,12] a, float[1,1,10] b) => (float[N,1,L] y) {
                s = Shape(a) hidden = Reshape(a, s)
                p = MaxPool<auto_pad="SAME_LOWER", dilations=[2], kernel_shape=[3]>(hidden) y = Add(p, b)}""",
            [(1, 1, 12), (1, 1, 10)],
        ),
    ],
    ids=["empty part", "only the shape is read", "dilated pool"],
)
def test_a_model_that_runs_has_no_error(text, shapes, tmp_path):
    path = save(tmp_path / "m.onnx", text, 13, k=np.int64([6, 9]))
    run(path, {name: normal(*shape) for name, shape in zip("ab", shapes, strict=True)})
    assert not findings(path, severity=["error"])


def test_parts_that_are_empty_only_together_are_an_error(tmp_path):
    path = save(tmp_path / "m.onnx", "g (float[N,9] a, float[N,7] b) => (float[R,C] y) {y = Concat<axis=0>(a, b)}")
    assert [f["rule"] for f in findings(path, severity=["error"])] == ["shape-mismatch"]


@pytest.mark.parametrize("rows", ["rows", 2])
def test_a_loop_runs_after_convert(rows, tmp_path):
    loop = LOOP.format(start="t", rows=rows)
    text = f"g (float[N,6] x) => (float[2,6] t, float[R,6] y) {{t = Tanh(x) y = {loop}}}"
    path, feeds = save(tmp_path / "m.onnx", text, 13, **COUNTS), dict(x=normal(2, 6))
    assert error(run(applied(path, tmp_path, "convert", "--to", "f16"), feeds), run(path, feeds)) < 0.01


@pytest.mark.parametrize("rows", ["rows", 3])
def test_a_loop_runs_after_its_start_is_resized(rows, tmp_path):
    text = f"g () => (float[{rows},6] y) {{y = {LOOP.format(start='w', rows=rows)}}}"
    path = save(tmp_path / "m.onnx", text, 13, w=normal(3, 6), **COUNTS)
    [y] = run(applied(path, tmp_path, "set-value", "w", "0.5", "--shape", "4,6"), {})
    assert error([y], [np.full((4, 6), np.tanh(np.tanh(0.5)))]) < 1e-6
