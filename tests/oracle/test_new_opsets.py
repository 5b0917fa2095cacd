"""Opsets 27 to 29: a new meaning is never run as the old, and an old one survives raise-opset.

The `newest` stage of .ci/run runs this file with the newest onnx and ONNX Runtime, which know these opsets.
"""

import json

import numpy as np
import onnx
import pytest
from harness import arrays, error, findings, mantissa, normal, report, run, save
from onnx.reference import ReferenceEvaluator

F = np.float32
X = F([-7, -2, 3, 8])
needs_newest = pytest.mark.skipif(onnx.defs.onnx_opset_version() < 29, reason="this onnx does not know opset 29")
WEIGHTS = dict(
    k=F(5),
    n=np.int64(4),
    i=np.int64([0, 0]),
    nd=np.int64([[0], [0]]),
    u=F([10, 40]),
    w=F([[1, 2], [3, 4]]),
    square=np.int64([2, 2]),
    cube=np.int64([2, 1, 2]),
    image=np.int64([1, 1, 2, 2]),
    far=np.uint32(33),
    near=np.uint32(2),
)
SHIFT = 'a = Abs(x) b = Cast<to=12>(a) c = BitShift<direction="LEFT">(b, {}) r = Cast<to=1>(c)'

# Each computes r from x, at opset 29: what is new, and what it gives by the standard.
NEW = {
    "mean of elements": ('r = ScatterElements<reduction="mean">(x, i, u)', [43 / 3, -2, 3, 8]),
    "mean of slices": ('r = ScatterND<reduction="mean">(x, nd, u)', [43 / 3, -2, 3, 8]),
    "floored remainder": ("r = Mod(x, k)", X % 5),
    "window": ("r = HammingWindow(n)", 0.54 - 0.46 * np.cos(np.arange(4) * np.pi / 2)),
    "epsilon": ("r = MeanVarianceNormalization<axes=[0], epsilon=1.0>(x)", (X - X.mean()) / (X.std() + 1)),
    "rank": ("a = Reshape(x, cube) r = Gemm(a, w)", X.reshape(2, 2) @ WEIGHTS["w"]),
    "long shift": (SHIFT.format("far"), np.zeros(4)),
}
# These mean the same from opset 18 on, but for the window's defaults.
OLD = {
    "sum": 'r = ScatterElements<reduction="add">(x, i, u)',
    "remainder": "r = Mod<fmod=1>(x, k)",
    "window": "r = HammingWindow(n)",
    "normalisation": "r = MeanVarianceNormalization<axes=[0]>(x)",
    "matrix": "a = Reshape(x, square) r = Gemm<transA=1>(a, w)",
    "shift": SHIFT.format("near"),
    "blocks": "a = Reshape(x, image) r = SpaceToDepth<blocksize=2>(a)",
}


def model_of(tmp_path, body, opset):
    text = f"g (float[4] x) => (float[4] y) {{{body} y = Reshape(r, flat)}}"
    return save(tmp_path / "m.onnx", text, opset, flat=np.int64([-1]), **WEIGHTS)


def raised(path, opset):
    mantissa("apply", path, "raise-opset", "--to", opset, "-o", out := path.with_name("raised.onnx"))
    return out


def measure(path, expect):
    return mantissa("measure", path, "--inputs", arrays(path.with_name("in.npz"), x=X), "--json", expect=expect)


def assert_ends(done, want):
    [y] = json.loads(done.stdout)["outputs"]
    assert [y["min"], y["max"]] == pytest.approx([np.min(want), np.max(want)], rel=1e-4)


@pytest.mark.parametrize("kind", NEW)
def test_a_new_meaning_is_run_right_or_refused(kind, tmp_path):
    body, want = NEW[kind]
    path = model_of(tmp_path, body, 29)
    assert not findings(path, severity=["error"])
    done = measure(path, [0, 2])
    if done.returncode:
        assert "opset" in (done.stdout + done.stderr).lower()
    else:
        assert_ends(done, want)


@needs_newest
@pytest.mark.parametrize("kind", NEW)
def test_the_standard_agrees_on_the_new_meanings(kind, tmp_path):
    body, want = NEW[kind]
    got = ReferenceEvaluator(str(model_of(tmp_path, body, 29))).run(None, dict(x=X))
    assert error(got, [np.ravel(want)]) < 1e-5


@needs_newest
@pytest.mark.parametrize("kind", ["floored remainder", "long shift"])
def test_a_runtime_that_knows_opset_28_measures_it(kind, tmp_path):
    body, want = NEW[kind]
    assert_ends(measure(model_of(tmp_path, body, 29), [0]), want)


@pytest.mark.parametrize("kind", OLD)
def test_an_old_meaning_is_measured_at_opset_29(kind, tmp_path):
    path = model_of(tmp_path, OLD[kind], 18)
    assert_ends(measure(raised(path, 29), [0]), run(path, dict(x=X)))


@needs_newest
@pytest.mark.parametrize("opset", [27, 28, 29])
@pytest.mark.parametrize("kind", OLD)
def test_raising_keeps_the_numbers(kind, opset, tmp_path):
    path = model_of(tmp_path, OLD[kind], 18)
    want, out = run(path, dict(x=X)), raised(path, opset)
    onnx.checker.check_model(out, full_check=True)
    assert onnx.load(out).ir_version == onnx.helper.find_min_ir_version_for(onnx.load(out).opset_import)
    got = run(out, dict(x=X)) if opset < 29 else ReferenceEvaluator(str(out)).run(None, dict(x=X))
    assert error(got, want) < 1e-5


def test_opset_28_came_with_ir_14(tmp_path):
    path = model_of(tmp_path, OLD["sum"], 18)
    assert [onnx.load(raised(path, opset)).ir_version for opset in (27, 28)] == [13, 14]


@pytest.mark.parametrize(
    "a, flags, bias, shape",
    [
        ("2,3,5", "", (3, 7), [2, 3, 7]),
        ("2,5,3", "<transA=1>", (2, 1, 7), [2, 3, 7]),
        ("5", "<transA=1>", (7,), [7]),
        ("2,3,4", "", (7,), None),
        ("2,3,5", "", (4, 1, 7), None),
    ],
)
def test_gemm_takes_any_rank(a, flags, bias, shape, tmp_path):
    text = f"g (float[{a}] a) => (float[?] y) {{r = Gemm{flags}(a, b, c) y = Reshape(r, flat)}}"
    path = save(tmp_path / "m.onnx", text, 29, b=normal(5, 7), c=normal(*bias), flat=np.int64([-1]))
    assert [f["rule"] for f in findings(path, severity=["error"])] == ([] if shape else ["shape-mismatch"])
    if shape:
        assert [v["shape"] for v in report("values", path)["values"] if v["name"] == "r"] == [shape]
