"""Whom `measure` blames, and whether the fix that it offers does what it says."""

import json
import shlex

import numpy as np
import onnx
import pytest
from harness import applied, arrays, error, findings, mantissa, normal, report, run, save
from true_rounding import run_true

F = np.float32


def case(folder, text, feeds, **weights):
    return save(folder / "m.onnx", text, **weights), arrays(folder / "in.npz", **feeds), feeds


def close_scores(count):
    """Rising, but f16 cannot tell neighbours apart once they are halved."""
    return F(2 + np.arange(count) * 1e-5)


def length(folder):
    text = """g (float[3] d) => (float[t] y, float[3] c) {[stretch] e = Mul(d, k) [frames] c = Ceil(e) s = ReduceSum(c)
        n = Cast<to=7>(s) z = ConstantOfShape(n) y = Exp(z)}"""
    return case(folder, text, {"d": F([1.5002, 25.25, 30.25])}, k=F(2))


def alignment(folder):
    """As a speech model spreads its phonemes over frames."""
    text = """g (float[3] d, float[3,4] h) => (float[t,4] y) {[stretch] e = Mul(d, k) [frames] c = Ceil(e)
        s = ReduceSum<keepdims=0>(c) m = Max(s, k) n = Cast<to=7>(m) r = Range(zero, n, one) f = Cast<to=1>(r)
        u = Unsqueeze(f, last) ends = CumSum(c, zero) b = Less(u, ends) p = Cast<to=1>(b) z = MatMul(p, h)
        y = Tanh(z)}"""
    feeds = {"d": F([1.5002, 25.25, 30.25]), "h": normal(3, 4)}
    return case(folder, text, feeds, k=F(2), zero=np.int64(0), one=np.int64(1), last=np.int64([1]))


def top_k(folder):
    text = """g (float[32] x, float[32,4] rows) => (float[3,4] y) {[score] e = Mul(x, k) [pick] v, i = TopK(e, n)
        [gather] g = Gather(rows, i) y = Tanh(g)}"""
    return case(folder, text, {"x": close_scores(32), "rows": normal(32, 4)}, k=F(0.5), n=np.int64([3]))


def arg_max(folder):
    text = "g (float[32] x) => (int64[1] y, float[32] z) {[score] e = Mul(x, k) [pick] y = ArgMax(e) z = Exp(x)}"
    return case(folder, text, {"x": close_scores(32)}, k=F(0.5))


def suppression(folder):
    text = """g (float[1,1,3] x, float[1,3,4] boxes) => (int64[n,3] y, float[1,1,3] z) {[score] e = Mul(x, k) z = Exp(x)
        [pick] y = NonMaxSuppression(boxes, e, most, overlap, least)}"""
    feeds = {"x": F([[[1.0002, 1.5, 1.75]]]), "boxes": F([[[0, 0, 1, 1], [2, 2, 3, 3], [4, 4, 5, 5]]])}
    return case(folder, text, feeds, k=F(0.5), most=np.int64([3]), overlap=F([0.5]), least=F([0.5]))


def cancellation(folder):
    """The rounding that matters is too far before the Sub for the first fix that is tried."""
    steps = " ".join(f"a{i + 1} = Mul(a{i}, k)" for i in range(8))
    text = f"g (float[64] x) => (float[64] y) {{a0 = Add(x, big) {steps} [sub] d = Sub(a8, big) y = Tanh(d)}}"
    return case(folder, text, {"x": normal(64)}, big=F(1500), k=F(1.00001))


def detour(folder):
    """On its way, the number passes nodes that only move it, two of them in an If."""
    text = """g (float[64] x) => (float[64] y) {a = Add(x, big) r = Reshape(a, square) t = Transpose(r)
        most = ReduceMax<keepdims=0>(x)
        c = Greater(most, zero) i = If(c) <then_branch = one () => (float[8,8] p) {p = Transpose(t)},
        else_branch = other () => (float[8,8] q) {q = Identity(t)}> f = Reshape(i, flat) [sub] d = Sub(f, big)
        e = Tanh(d) y = Exp(e)}"""
    return case(folder, text, {"x": normal(64)}, big=F(1500), zero=F(0), square=np.int64([8, 8]), flat=np.int64([64]))


def forms(path, folder):
    """A what-if, and the conversion that it stands for."""
    yield path, ("--as", "f16")
    yield applied(path, folder, "convert", "--to", "f16", "--all"), ("--against", path)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (length, ["Ceil 'frames'", "'z' has 115 elements where the reference has 116"]),
        (alignment, ["Ceil 'frames'", "has 115 elements where the reference has 116"]),
        (top_k, ["TopK 'pick'", "'g' is off"]),
        (arg_max, ["ArgMax 'pick'"]),
        (suppression, ["NonMaxSuppression 'pick'", "'y' has 6 elements where the reference has 9"]),
    ],
)
def test_a_decision_is_followed_to_what_tipped_it(make, words, tmp_path):
    path, inputs, _ = make(tmp_path)
    for model, options in forms(path, tmp_path):
        result = report("measure", model, "--inputs", inputs, *options)
        [cause] = result["causes"]
        assert cause["rule"] == "drift" and cause["node"] == result["culprits"][0]["node"] in ("stretch", "score")
        assert all(word in cause["message"] for word in words), cause["message"]
        assert result["fix_effect"]["after"] < 0.01


@pytest.mark.parametrize("make", [top_k, cancellation, detour])
def test_a_fix_does_what_was_promised(make, tmp_path):
    path, inputs, feeds = make(tmp_path)
    for model, options in forms(path, tmp_path):
        result = report("measure", model, "--inputs", inputs, *options)
        mantissa("apply", model, *shlex.split(result["fix"])[1:], "-o", tmp_path / "fixed.onnx")
        after = error(run_true(onnx.load(tmp_path / "fixed.onnx"), feeds), run(path, feeds))
        assert after < result["error"] / 2
        assert result["fix_effect"]["after"] == pytest.approx(after, rel=0.05, abs=1e-6)


def test_no_fix_is_offered_that_does_not_help(tmp_path):
    """The digits went when the weight was stored, so widening brings nothing back, and nor do saved results."""
    text = (
        """g (float[8] x) => (float[8] y) {{h = Cast<to={}>(x) [sub] d = Sub(w, k) e = Mul(d, h) y = Cast<to=1>(e)}}"""
    )
    w = F(1000 + np.arange(8) * 0.1)
    path = save(tmp_path / "m.onnx", text.format(1), w=w, k=F(1000))
    half = save(tmp_path / "half.onnx", text.format(10), w=np.float16(w), k=np.float16(1000))
    inputs = arrays(tmp_path / "in.npz", x=np.ones(8, F))
    saved = arrays(tmp_path / "out.npz", y=run(path, inputs)[0])
    lines = f"measure --inputs {inputs} --against {saved}\ncheck\n"
    measured, checked = json.loads(mantissa("script", half, "-", "--json", stdin=lines, expect=[0, 1]).stdout)["steps"]
    assert measured["error"] > 0.05 and measured["trials"] and not measured["fix"] and not measured["keep"]
    [drift] = [f for f in checked["findings"] if f["rule"] == "drift"]
    assert not drift["fix"] and "no fix that was tried helps" in drift["message"]


def test_trials_are_bounded(tmp_path):
    path, inputs, _ = cancellation(tmp_path)
    for most in 0, 1:
        result = report("measure", path, "--as", "f16", "--inputs", inputs, "--trials", most)
        assert result["trials"] == most and result["causes"] and not result["fix"]


def test_what_reaches_an_output_comes_first(tmp_path):
    text = """g (float[64] x) => (float[64] y) {a = Add(x, huge) [muted] b = Sub(a, huge) c = Mul(b, faint)
        d = Add(x, big) [heard] e = Sub(d, big) y = Add(c, e)}"""
    path, inputs, _ = case(tmp_path, text, {"x": normal(64)}, huge=F(16000), big=F(600), faint=F(1e-3))
    result = report("measure", path, "--as", "f16", "--inputs", inputs)
    added = {culprit["node"]: culprit["added_error"] for culprit in result["culprits"]}
    assert added["muted"] > added["heard"]
    assert result["culprits"][0]["node"] == result["causes"][0]["node"] == "heard"


def test_a_missed_tolerance_gets_a_cause_and_a_fix(tmp_path):
    text = "g (float[64] x) => (float[64] y) {d = Add(x, big) [sub] e = Sub(d, big) y = Relu(e)}"
    path, inputs, _ = case(tmp_path, text, {"x": normal(64)}, big=F(50))
    assert not report("measure", path, "--as", "f16", "--inputs", inputs)["causes"]
    result = report("measure", path, "--as", "f16", "--inputs", inputs, "--tolerance", 0.002, expect=[1])
    assert result["causes"][0]["node"] == "sub" and result["fix_effect"]["after"] < 0.002


def test_an_exact_cast_is_never_blamed(tmp_path):
    """Its input is only sampled, and the sample misses the few elements that are off."""
    x = np.full((320, 320), 990, F)
    x.flat[::97], x.flat[1234:1734:50] = 1010, 1000.24
    text = "g (float[320,320] x) => (float[320,320] y) {d = Sub(x, k) e = Mul(d, gain) s = Sigmoid(e) y = Identity(s)}"
    path, inputs, _ = case(tmp_path, text, {"x": x}, k=F(1000), gain=F(50))
    half = applied(path, tmp_path, "convert", "--to", "f16")
    result = report("measure", half, "--against", path, "--inputs", inputs)
    assert result["error"] > 0.01 and "y" not in [culprit["value"] for culprit in result["culprits"]]


def test_widening_does_not_hide_a_clamped_weight(tmp_path):
    text = "g ({0}[1,24,2,2] x) => ({0}[1,24,2,2] y) {{[bn] y = BatchNormalization(x, scale, shift, shift, variance)}}"

    def model(name, dtype):
        scale = normal(24).astype(dtype)
        return save(tmp_path / "m.onnx", text.format(name), scale=scale, shift=scale, variance=np.full(24, 1e4, dtype))

    def is_clamped(path):
        return "weight-clamped" in [f["rule"] for f in findings(path)]

    assert not is_clamped(model("float", F))
    half = model("float16", np.float16)
    assert is_clamped(half) and is_clamped(applied(half, tmp_path, "set-precision", "bn", "--to", "f32"))
    assert is_clamped(applied(half, tmp_path, "convert", "--to", "f32", "--convert-io"))
