"""tune's verdict holds on inputs that it did not see, judged by the Cast-pair oracle."""

import numpy as np
import onnx
import pytest
from harness import T, arrays, computing_in, error, findings, interface, mantissa, normal, report, run, save
from true_rounding import run_true

F = np.float32
NORM = """g (float[s,16] x) => (float[s,16] y) <int64[1] last = {-1}> {
    p = Mul(x, x) m = ReduceMean(p, last) r = Sqrt(m) n = Div(x, r) y = Add(n, x)}"""
MAGNITUDE = "g (float[256] x) => (float[256] y) {p = Mul(x, x) r = Sqrt(p) y = Neg(r)}"


def tuned(path, inputs, *args):
    out = path.with_name("tuned.onnx")
    return report("tune", path, "--to", "f16", "--inputs", inputs, *args, "-o", out, "--force", expect=[0]), out


def true_error(narrow, wide, inputs):
    return error(run_true(onnx.load(narrow), dict(np.load(inputs))), run(wide, inputs))


def test_angles_stay_wide_though_the_inputs_never_stress_them(tmp_path):
    text = """g (int64[s,1] at, float[s,32] x) => (float[s,32] y) {
        p = Cast<to=1>(at) a = Mul(p, rates) c = Cos(a) y = Mul(x, c)}"""
    path = save(tmp_path / "m.onnx", text, rates=F(1e5 ** (-np.arange(32) / 32)))
    early, late = (arrays(tmp_path / f"{n}.npz", at=n + np.arange(16)[:, None], x=normal(16, 32)) for n in (0, 6000))
    assert true_error(tuned(path, early)[1], path, late) < 0.01


@pytest.mark.parametrize("peak", [80, 240, 30000], ids=["its square is near", "near", "beyond"])
def test_headroom_is_left(peak, tmp_path):
    path, seen, unseen = save(tmp_path / "m.onnx", NORM), normal(32, 16), normal(32, 16, key=1)
    seen[0, 0], unseen[:, 0] = peak, 270
    narrow = tuned(path, arrays(tmp_path / "seen.npz", x=seen))[1]
    got, want = run_true(onnx.load(narrow), {"x": unseen})[0], run(path, {"x": unseen})[0]
    assert error([got[:, 1:]], [want[:, 1:]]) < 0.005


def test_reopened_warnings_are_those_of_check(tmp_path):
    path, inputs = save(tmp_path / "m.onnx", NORM), arrays(tmp_path / "in.npz", x=normal(32, 16))
    result, narrow = tuned(path, inputs)
    assert result["reopened"] == [{"rule": "square-overflow", "count": 1}]
    assert [finding["rule"] for finding in findings(narrow, severity=["warning"])] == ["square-overflow"]
    result, narrow = tuned(path, inputs, "--keep", "value:p,value:m,value:r")
    assert not result["reopened"] and len(computing_in(onnx.load(narrow), T.FLOAT)) == 3


@pytest.mark.parametrize("size", [150, 25], ids=["beyond", "near"])
def test_scores_inside_attention_get_headroom(size, tmp_path):
    text = """g (float[1,1,4,64] q, float[1,1,4,64] k, float[1,1,4,64] v) => (float[1,1,4,64] y) {
        [attend] a = Attention(q, k, v) y = Tanh(a)}"""
    path = save(tmp_path / "m.onnx", text, 23)
    named = {n: np.abs(normal(1, 1, 4, 64, key=ord(n))) * s for n, s in zip("qkv", (size, size, 1), strict=True)}
    [kept] = tuned(path, arrays(tmp_path / "in.npz", **named), "--tolerance", 0.5)[0]["reasons"]
    assert kept["node"] == "attend" and "score inside" in kept["reason"]


@pytest.mark.parametrize("depth", [0, 60], ids=["clamped", "kept"])
def test_a_fully_masked_row_stays_finite(depth, tmp_path):
    rest = " ".join(f"h{i + 1} = Tanh(h{i})" for i in range(depth))
    text = f"g (float[2,8] x, bool[2,8] m) => (float[2,8] h{depth}) {{s = Where(m, x, fill) h0 = Softmax(s) {rest}}}"
    path, x = save(tmp_path / "m.onnx", text, fill=F(-3e38)), normal(2, 8)
    result, narrow = tuned(path, arrays(tmp_path / "in.npz", x=x, m=np.ones((2, 8), bool)), "--tolerance", 0.05)
    assert np.isfinite(run_true(onnx.load(narrow), {"x": x, "m": np.zeros((2, 8), bool)})[0]).all()
    assert ("clamp-constants" in result["command"]) == (not depth)


@pytest.mark.parametrize("quiet", [0, 4], ids=["searched", "held back"])
def test_every_sample_meets_the_tolerance(quiet, tmp_path):
    path = save(tmp_path / "m.onnx", MAGNITUDE)
    clips = [arrays(tmp_path / f"clips/{n}.npz", x=normal(256, key=n) * F(1e-4 if n == quiet else 1)) for n in range(5)]
    result, narrow = tuned(path, clips[0].parent)
    assert max(true_error(narrow, path, clip) for clip in clips) < 0.01 and result["samples"] == 5
    assert result["held_back_missed"] == bool(quiet)
    assert [sample["name"] for sample in result["held_back"]] == ([] if quiet else [str(clips[4])])


def test_the_report_opens_with_the_verdict(tmp_path):
    said = mantissa("tune", save(tmp_path / "m.onnx", MAGNITUDE), "--to", "f16", "-o", tmp_path / "out.onnx").stdout
    assert said.startswith("The tolerance of 0.01 is met") and "With one sample" in said


def test_a_cheap_margin_is_kept(tmp_path):
    """One Add and its Sub cause most of an error that would only just pass."""
    rest = " ".join(f"h{i + 1} = Neg(h{i})" for i in range(100))
    text = f"g (float[512] x) => (float[512] h100) {{a = Add(x, big) h0 = Sub(a, big) {rest}}}"
    path, inputs = save(tmp_path / "m.onnx", text, big=F(48)), arrays(tmp_path / "in.npz", x=normal(512))
    result, narrow = tuned(path, inputs)
    assert 0.005 < result["narrow_error"] < 0.01 and len(result["kept"]) == 2
    assert true_error(narrow, path, arrays(tmp_path / "other.npz", x=normal(512, key=1) / 2)) < 0.01


def test_a_narrow_cache_has_no_casts(tmp_path):
    text = """g (float[1,8] x, float[3,8] past) => (float[4,8] logits, float[4,8] present) {
        k = MatMul(x, w) present = Concat<axis=0>(past, k) logits = MatMul(present, w)}"""
    path = save(tmp_path / "m.onnx", text, w=normal(8, 8))
    inputs = arrays(tmp_path / "in.npz", x=normal(1, 8), past=normal(3, 8))
    model = onnx.load(tuned(path, inputs, "--convert-io-of", "past,pre*")[1])
    assert interface(model) == [[("x", T.FLOAT), ("past", T.FLOAT16)], [("logits", T.FLOAT), ("present", T.FLOAT16)]]
    assert not [n for n in model.graph.node if n.op_type == "Cast" and {"past", "present"} & {*n.input, *n.output}]
    assert {dtype for side in interface(onnx.load(tuned(path, inputs, "--convert-io")[1])) for _, dtype in side} == {
        T.FLOAT16
    }


def test_layers_are_kept_alike_and_summed_up_and_globs_are_exact(tmp_path):
    """Only layers 2 to 12 square a large number, and all of /dp/ is large."""
    layers = " ".join(
        f"g{i} = Mul(h{i}, {'big' if i > 1 else 'one'}) s{i} = Mul(g{i}, g{i}) r{i} = Sqrt(s{i}) h{i + 1} = Tanh(r{i})"
        for i in range(13)
    )
    text = f"g (float[2] h0) => (float[2] y) {{{layers} a = Mul(h13, huge) b = Abs(a) c = Log(b) y = Neg(c)}}"
    path = save(tmp_path / "m.onnx", text, one=F(1), big=F(400), huge=F(1e6))
    model = onnx.load(path)
    names = [f"/layers.{i}/{name}" for i in range(13) for name in ("Gain", "Square", "Root", "Tanh")]
    for node, name in zip(model.graph.node, [*names, "/dp/Mul", "/dp/Abs", "/dp/Log", "/Neg"], strict=True):
        node.name = name
    onnx.save(model, path)
    result, narrow = tuned(path, arrays(tmp_path / "in.npz", h0=F([1, 2])), "--no-rescale")
    assert result["summary"] == ["Mul and Sqrt in /layers.{0-12}/", "all of /dp/"]
    assert len(result["kept"]) == 29 and result["command"].count(",") == 2 and "/dp/*" in result["command"]
    mantissa("script", path, "-", "-o", tmp_path / "again.onnx", stdin=result["command"])
    assert (tmp_path / "again.onnx").read_bytes() == narrow.read_bytes()


@pytest.mark.parametrize("backend", [(), ("--for", "cuda")])
def test_a_node_that_webgpu_cannot_run_stays_wide(backend, tmp_path):
    text = """g (float[1,1,4,4] x) => (float[1,1,8,8] y) <float[4] by = {1, 1, 2, 2}> {
        a = Tanh(x) [grow] b = Resize<mode = "cubic">(a, "", by) y = Tanh(b)}"""
    inputs = arrays(tmp_path / "in.npz", x=normal(1, 1, 4, 4))
    assert tuned(save(tmp_path / "m.onnx", text), inputs, *backend)[0]["kept"] == ([] if backend else ["grow"])


def test_inner_numbers_of_a_module_are_summed_up_too(tmp_path):
    layers = " ".join(f"h{i + 1} = Tanh(h{i})" for i in range(6))
    path = save(tmp_path / "m.onnx", f"g (float[2] h0) => (float[2] y) {{{layers} y = Sin(h6)}}")
    model = onnx.load(path)
    names = [f"/flows.{flow}/norms.{norm}/Tanh" for flow in (3, 5) for norm in range(3)]
    for node, name in zip(model.graph.node, [*names, "/flows.3/Sin"], strict=True):
        node.name = name
    onnx.save(model, path)
    result, _ = tuned(path, arrays(tmp_path / "in.npz", h0=F([1, 2])), "--keep", "op:Tanh")
    assert result["summary"] == ["all of /flows.3/norms.{0-2}/", "all of /flows.5/"]


@pytest.mark.parametrize("to, tolerance, count", [("f16", 0.01, 1), ("f16", 0.01, 5), ("i4", 0.03, 5)])
def test_trials_begin_at_their_first_change_and_find_what_whole_runs_find(to, tolerance, count, tmp_path):
    """Of 24 residual layers, three late ones lose digits and have large weights."""
    frail, text, weights = (14, 18, 22), "", {}
    for n in range(24):
        text += f"m{n} = MatMul(h{n}, w{n}) a{n} = Add(m{n}, b{n}) s{n} = Sub(a{n}, b{n}) h{n + 1} = Add(h{n}, s{n}) "
        weights[f"w{n}"] = normal(32, 32, key=n) / F(15 if n in frail else 200)
        weights[f"b{n}"] = F(20 * n if n in frail else 0.1)
    path = save(tmp_path / "m.onnx", f"g (float[n,32] h0) => (float[n,32] h24) {{{text}}}", **weights)
    inputs = [arrays(tmp_path / f"in/{n}.npz", h0=normal(8 + n, 32, key=50 + n)) for n in range(count)][0].parent

    def search(**env):
        out = tmp_path / "out.onnx"
        words = ["--to", to, "--tolerance", tolerance, "--inputs", inputs, "-o", out, "--force"]
        result = report("tune", path, *words, env={"MANTISSA_STAGE_NODES": "8", **env}, expect=[0])
        return result.pop("stages_run"), result.pop("stages_reused"), (result, out.read_bytes())

    whole, none, wanted = search(MANTISSA_CHECKPOINT_BYTES="0")
    stages, reused, found = search()
    assert found == wanted and not none
    assert stages + reused == whole and stages < 0.8 * whole
