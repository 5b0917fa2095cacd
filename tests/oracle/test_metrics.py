"""The user's own measure: metrics, samples, the gate, dumps and saved references, against numpy."""

import json

import numpy as np
import onnx
import pytest
from harness import T, applied, arrays, error, kl, mantissa, normal, report, run, save
from true_rounding import run_true

F = np.float32
CHAIN = "g (float[n,8] x) => (float[n,8] y) {[first] a = Tanh(x) [second] b = Mul(a, k) [third] y = Neg(b)}"


def scaler(folder, name, factor):
    return save(folder / name, "g (float[n,10] x) => (float[n,10] y) {y = Mul(x, k)}", k=F(factor))


def versus(folder, got, want, *args, **options):
    """Measures a model that gives `got` against saved results that hold `want`."""
    kind = onnx.TensorProto.DataType.Name(onnx.helper.np_dtype_to_tensor_dtype(got.dtype)).lower()
    shape = ",".join(map(str, got.shape))
    path = save(folder / "m.onnx", f"g ({kind}[{shape}] x) => ({kind}[{shape}] y) {{y = Identity(x)}}")
    inputs, saved = arrays(folder / "in.npz", x=got), arrays(folder / "out.npz", y=want)
    return report("measure", path, "--inputs", inputs, "--against", saved, *args, **options)


def test_metrics_and_dump(tmp_path):
    x, k = 2 * normal(200, 10), 1 + normal(10) / 4
    inputs, got = arrays(tmp_path / "in.npz", x=x), x * k
    models = scaler(tmp_path, "b.onnx", k), "--against", scaler(tmp_path, "a.onnx", 1)
    [y] = report("measure", *models, "--inputs", inputs, "--dump", tmp_path / "dump")["outputs"]
    want = {
        "max_error": np.abs(got - x).max(),
        "kl": kl(got, x),
        "top1": (got.argmax(1) == x.argmax(1)).mean(),
        "sqnr": -20 * np.log10(error([got], [x])),
        "cosine": np.vdot(got, x) / np.linalg.norm(got) / np.linalg.norm(x),
    }
    assert {key: y[key] for key in want} == pytest.approx(want, rel=1e-5) and y["shape"] == [200, 10]
    assert np.array_equal(np.load(tmp_path / "dump/model.npz")["y"], got)
    assert np.array_equal(np.load(tmp_path / "dump/reference.npz")["y"], x)
    for metric, score in {"max": want["max_error"], "kl": want["kl"], "top1": 1 - want["top1"]}.items():
        for factor, code in (1.01, 0), (0.99, 1):
            gate = "--metric", metric, "--tolerance", score * factor
            mantissa("measure", *models, "--inputs", inputs, *gate, expect=[code])


def test_the_worst_sample_counts_and_is_dumped(tmp_path):
    path = save(tmp_path / "m.onnx", "g (float[256] x) => (float[256] y) {p = Mul(x, x) r = Sqrt(p) y = Neg(r)}")
    for name in "a", "z":
        arrays(tmp_path / f"clips/{name}.npz", x=normal(256, key=ord(name)))
    quiet = arrays(tmp_path / "clips/quiet.npz", x=1e-4 * normal(256))
    gate = "--inputs", quiet.parent, "--tolerance", 0.01
    result = report("measure", path, "p", "--as", "f16", *gate, "--dump", tmp_path / "dump", expect=[1])
    assert result["error"] < 0.01 and result["worst_sample"] == str(quiet)
    assert [sample["error"] > 0.3 for sample in result["by_sample"]] == [False, True, False]
    x = np.load(quiet)["x"]
    assert np.array_equal(np.load(tmp_path / "dump/model.npz")["p"], x.astype("f2") ** 2)
    assert np.array_equal(np.load(tmp_path / "dump/reference.npz")["p"], x * x)
    mantissa("tune", path, "--to", "f16", *gate, "-o", tmp_path / "tuned.onnx")
    assert error(run_true(onnx.load(tmp_path / "tuned.onnx"), {"x": x}), run(path, quiet)) < 0.011


def test_a_dump_does_not_replace_what_is_read(tmp_path):
    saved = arrays(tmp_path / "reference.npz", y=normal(2, 10))
    before, inputs = saved.read_bytes(), arrays(tmp_path / "in.npz", x=normal(2, 10))
    line = "measure", scaler(tmp_path, "m.onnx", 2), "--inputs", inputs, "--against", saved, "--dump"
    assert "--force" in mantissa(*line, tmp_path, expect=[2]).stderr and saved.read_bytes() == before
    assert "cannot write" in mantissa(*line, tmp_path / "no/such", expect=[2]).stderr


@pytest.mark.parametrize("size", [1e-200, 1e60, 1e200])
def test_f64_is_compared_as_f64(size, tmp_path):
    want = size * np.float64([[1, -2, 3]])
    assert versus(tmp_path, want * (1 + 1e-10), want)["error"] == pytest.approx(1e-10, rel=1e-4)


def test_an_inner_f64_is_not_narrowed(tmp_path):
    path = save(tmp_path / "m.onnx", "g (double[2] x) => (double[2] y) {e = Exp(x) y = Log(e)}")
    inputs = arrays(tmp_path / "in.npz", x=np.float64([1, 200]))
    single = applied(path, tmp_path, "convert", "--to", "f32")
    result = report("measure", single, "--against", path, "--inputs", inputs)
    assert (result["error"], result["first_bad"]) == ("inf", "e")


def test_i64_is_compared_exactly(tmp_path):
    want = np.int64([2**62, -(2**62), 5, 7])
    [y] = versus(tmp_path, want + [1, -3, 0, 0], want, "--metric", "max", "--tolerance", 0, expect=[1])["outputs"]
    assert (y["max_error"], y["top1"], y["kl"]) == (3, 0.5, None)


@pytest.mark.parametrize(
    "got, want, metric",
    [
        ([[1, 2]], [[np.nan, np.nan]], "l2"),
        ([[1], [2]], [[9], [-9]], "top1"),
        ([[1], [2]], [[9], [-9]], "kl"),
        ([[-2e9, -3e9]], [[-1e9, -1e9]], "l2"),
        ([[1, np.nan]], [[1, -np.inf]], "l2"),
        ([[1, 2, 3], [4, 5, 6]], [[1, 2], [3, 4], [5, 6]], "max"),
    ],
)
def test_no_yes_without_a_comparison(got, want, metric, tmp_path):
    assert not versus(tmp_path, F(got), F(want), "--metric", metric, "--tolerance", 0.5, expect=[1])["met"]


def test_masked_logits_have_a_divergence(tmp_path):
    got, want = F([[1, 2.5, -65504]]), F([[1, 2, -np.inf]])
    assert versus(tmp_path, got, want)["outputs"][0]["kl"] == pytest.approx(kl(got[:, :2], want[:, :2]))


def test_tune_says_no_to_a_reference_of_nan(tmp_path):
    path = save(tmp_path / "m.onnx", "g (float[2] x) => (float[2] y) {y = Sqrt(x)}")
    line = "--to", "f16", "--inputs", arrays(tmp_path / "in.npz", x=F([-1, -2])), "-o", tmp_path / "out.onnx"
    assert "could be compared" in mantissa("tune", path, *line, expect=[2]).stderr


def test_outputs_are_chosen_and_none_is_passed_over(tmp_path):
    both = "g (float[4] x) => (float[4] good, float[4] other) {{good = Abs(x) other = {}(x)}}"
    reference, wrong = (save(tmp_path / f"{op}.onnx", both.format(op)) for op in ("Exp", "Neg"))
    fewer = save(tmp_path / "fewer.onnx", "g (float[4] x) => (float[4] good) {good = Abs(x)}")
    gate = "--against", reference, "--tolerance", 0.01
    assert report("measure", fewer, *gate, expect=[1])["missing_outputs"] == ["other"]
    mantissa("measure", wrong, *gate, expect=[1])
    for path in fewer, wrong:
        result = report("measure", path, *gate, "--output", "go*", expect=[0])
        assert result["error"] == 0 and not any(cause["harmful"] for cause in result["causes"])
    assert "did you mean 'good'" in mantissa("measure", wrong, "--output", "goood", expect=[2]).stderr


def test_an_added_output_is_judged_by_the_inner_value(tmp_path):
    path = save(tmp_path / "m.onnx", "g (float[2] x) => (float[2] y) {p = Mul(x, x) y = Tanh(p)}")
    inputs = arrays(tmp_path / "in.npz", x=F([1, 300]))
    script = f"apply add-output p\nmeasure --as f16 --inputs {inputs} --tolerance 0.01\n"
    assert "NOT met: the error is inf" in mantissa("script", path, "-", stdin=script, expect=[1]).stdout


@pytest.mark.parametrize("axis", [1, 2])
def test_swamped_channels_are_named(axis, tmp_path):
    want = np.abs(normal(1, 50, 7)) * F([300] * 4 + [0.5] * 3)
    got = want * F([1] * 4 + [0] * 3)
    result = versus(tmp_path, *(np.moveaxis(each, 2, axis).copy() for each in (got, want)))
    assert result["error"] < 0.01 and "4-6" in result["notes"][0]
    assert result["outputs"][0]["off_channels"] == {"axis": axis, "error": 1, "indices": [4, 5, 6]}
    assert not versus(tmp_path, F(want.astype("f2")), want)["notes"]


def test_saved_inner_values_place_the_blame(tmp_path):
    path = save(tmp_path / "m.onnx", CHAIN, k=F(3))
    for n in range(2):
        x = normal(n + 1, 8)
        arrays(tmp_path / f"in/{n}.npz", x=x)
        arrays(tmp_path / f"out/{n}.npz", a=np.tanh(x), b=2 * np.tanh(x), y=-2 * np.tanh(x), typo=x)
    result = report("measure", path, "--inputs", tmp_path / "in", "--against", tmp_path / "out")
    assert result["error"] == pytest.approx(0.5) and "typo" in json.dumps(result["notes"])
    assert (result["first_bad"], result["culprits"][0]["node"]) == ("b", "second")
    said = mantissa("measure", path, "--inputs", tmp_path / "in/0.npz", "--against", tmp_path / "out", expect=[2])
    assert "2 samples" in said.stderr
    assert "--inputs" in mantissa("measure", path, "--against", tmp_path / "out", expect=[2]).stderr


def test_a_closer_look_keeps_the_options_that_it_leaves_out(tmp_path):
    inputs, saved = arrays(tmp_path / "in.npz", x=normal(2, 10)), arrays(tmp_path / "out.npz", y=normal(2, 10))
    script = f"measure --inputs {inputs} --against {saved} --metric kl\nmeasure y --metric max --tolerance 0\n"
    said = mantissa("script", scaler(tmp_path, "m.onnx", 2), "-", stdin=script, expect=[1]).stdout
    assert f"NOT met: the largest error is {np.abs(normal(2, 10)).max():.2g}" in said


def test_values_have_their_shapes_from_the_run(tmp_path):
    values = report("measure", save(tmp_path / "m.onnx", CHAIN, k=F(3)), "--shape", "n=5")["values"]
    assert {value["name"]: value["shape"] for value in values} == {"k": [], **dict.fromkeys("xaby", [5, 8])}


@pytest.mark.parametrize("kind, number, ends", [("uint2", T.UINT2, (0, 3)), ("int2", T.INT2, (-2, 1))])
def test_two_bit_types_cross_the_runtimes_edge(kind, number, ends, tmp_path):
    text = f"""g (float[256] x, {kind}[256] q) => ({kind}[256] y, float[256] z) {{
        y = QuantizeLinear<output_dtype={number}>(x, s) z = DequantizeLinear(q, s)}}"""
    inputs = arrays(tmp_path / "in.npz", x=5 * normal(256), q=np.int8(ends * 128))
    outputs = report("measure", save(tmp_path / "m.onnx", text, 25, s=F(1)), "--inputs", inputs)["outputs"]
    assert [(output["min"], output["max"]) for output in outputs] == [ends, ends]


def test_an_unfilled_output_is_named_and_the_rest_is_judged(tmp_path):
    path = tmp_path / "m.onnx"
    model = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["": 17, "com.microsoft": 1]>
        g (float[1,6,16] x, float[16] gain) => (float[1,6,16] y, float[1,6,1] mean) {
        y, mean = com.microsoft.SkipLayerNormalization(x, x, gain)}""")
    onnx.save(model, path)
    result = report("measure", path, "--as", "f16")
    y, mean = result["outputs"]
    assert 0 < y["error"] < 0.01
    assert mean["error"] is not None or "'mean'" in result["notes"][0]


def test_an_endless_loop_meets_the_time_limit(tmp_path):
    text = """g (float x) => (float y) <bool go = {1}, float one = {1}, float end = {3000}> {
        y = Loop<body = b (int64 i, bool c, float n) => (bool more, float m) {
            m = Add(n, one) more = Less(m, end)}>("", go, x)}"""
    line = "measure", save(tmp_path / "m.onnx", text), "--time-limit", 1, "--inputs"
    assert "time limit" in mantissa(*line, arrays(tmp_path / "far.npz", x=F(-1e9)), expect=[2]).stderr


BRANCHES = """g (float[4] x, bool c) => (float[4] y) {
    [choice] y = If(c) <then_branch = t () => (float[4] a) {a = Tanh(x)},
                        else_branch = e () => (float[4] b) {b = Exp(x)}>}"""


@pytest.mark.parametrize("command", ["measure", "tune"])
def test_a_yes_names_the_branch_that_did_not_run(command, tmp_path):
    path = save(tmp_path / "m.onnx", BRANCHES)
    narrow = ("--as", "f16") if command == "measure" else ("--to", "f16", "-o", tmp_path / "out.onnx", "--force")
    line = command, path, *narrow, "--inputs", tmp_path / "in", "--tolerance", 0.01
    arrays(tmp_path / "in/a.npz", x=normal(4), c=np.array(True))
    [caveat] = report(*line, expect=[0])["caveats"]
    assert "choice.else_branch" in caveat
    arrays(tmp_path / "in/b.npz", x=normal(4), c=np.array(False))
    assert report(*line, expect=[0])["caveats"] == []


def test_a_yes_names_labels_that_changed(tmp_path):
    [caveat] = versus(tmp_path, np.int64([998, 5]), np.int64([999, 5]), "--tolerance", 0.01, expect=[0])["caveats"]
    assert "top1" in caveat and "'y'" in caveat


def test_an_output_without_rows_is_named_and_may_not_be_nan(tmp_path):
    text = "g (float[1,4] x) => (float[1,4] y, float[1,1] z) {y = Tanh(x) p = Mul(x, x) z = ReduceMax(p)}"
    line = "measure", save(tmp_path / "m.onnx", text), "--as", "f16", "--metric", "top1", "--tolerance", 0, "--inputs"
    [caveat] = report(*line, arrays(tmp_path / "a.npz", x=F([[3, 0, 0, 0]])), expect=[0])["caveats"]
    assert "'z'" in caveat
    assert not report(*line, arrays(tmp_path / "b.npz", x=F([[300, 0, 0, 0]])), expect=[1])["met"]


def test_empty_outputs_meet_no_tolerance(tmp_path):
    text = "g (float[4] x) => (float[n] y) {found = Greater(x, k) y = Compress(x, found)}"
    path = save(tmp_path / "m.onnx", text, k=F(9))
    gate = "--inputs", tmp_path / "in", "--tolerance", 0.01
    for name in "a", "b":
        arrays(tmp_path / f"in/{name}.npz", x=F([1, 2, 3, 4]))
    assert not report("measure", path, "--as", "f16", *gate, expect=[1])["met"]
    mantissa("tune", path, "--to", "f16", *gate, "-o", tmp_path / "out.onnx", expect=[2])
    arrays(tmp_path / "in/c.npz", x=F([1, 2, 3, 40]))
    mantissa("measure", path, "--as", "f16", *gate, expect=[0])
    mantissa("tune", path, "--to", "f16", *gate, "-o", tmp_path / "out.onnx", expect=[0])


def test_a_fix_takes_narrow_weights_back_from_the_original(tmp_path):
    text = "g (float[64] x) => (float[64] y) {angle = Mul(x, w) y = Sin(angle)}"
    wide, half = save(tmp_path / "m.onnx", text, w=100 + normal(64)), tmp_path / "half.onnx"
    mantissa("apply", wide, "convert", "--to", "bf16", "--all", "-o", half)
    inputs = arrays(tmp_path / "in.npz", x=np.ones(64, F))
    fix = report("measure", half, "--against", wide, "--inputs", inputs)["fix"]
    (tmp_path / "fix").write_text(f"{fix}\nexport {tmp_path / 'fixed.onnx'}\n")
    mantissa("script", half, tmp_path / "fix")
    assert error(run_true(onnx.load(tmp_path / "fixed.onnx"), dict(np.load(inputs))), run(wide, inputs)) < 0.01


def test_a_size_is_no_tolerance_in_a_report(tmp_path):
    path = save(tmp_path / "m.onnx", "g (float[8,128] x) => (float[8,128] y) {y = MatMul(x, w)}", w=normal(128, 128))
    (tmp_path / "steps").write_text(f"tune --to i4 --size 20%\nreport {tmp_path / 'page.html'}\n")
    mantissa("script", path, tmp_path / "steps")
    assert "Measured without a tolerance" in (tmp_path / "page.html").read_text()
