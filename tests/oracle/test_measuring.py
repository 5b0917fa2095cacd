"""measure, tune and the Measured rules, judged by the Cast-pair oracle."""

import json
import os
import resource

import numpy as np
import onnx
import pytest
from harness import CASES, T, applied, computing_in, each_row, error, mantissa, report, save, session
from true_rounding import run_true

RNG = np.random.default_rng(0)


def script(model, *lines):
    """The JSON object of the last line."""
    out = mantissa("script", model, "-", stdin="\n".join(lines) + " --json\n", expect=(0, 1)).stdout
    return json.loads(next(line for line in out.splitlines() if line.startswith("{")))


def by_name(result):
    return {value["name"]: value for value in result["values"]}


def measured(tmp_path, model, *args, **feeds):
    np.savez(tmp_path / "in.npz", **feeds)
    return report("measure", model, "--inputs", tmp_path / "in.npz", *args)


@each_row("structural")
@pytest.mark.parametrize("dtype", ["f16", "bf16"])
def test_a_conversion_measures_as_the_oracle_does(row, dtype, tmp_path):
    folder = CASES / "convert" / row["kind"]
    out = tmp_path / "out.onnx"
    here = script(
        folder / "model.onnx",
        f"apply convert --to {dtype} --all",
        "apply sort",
        f"export {out}",
        f"measure --inputs {folder / 'inputs.npz'}",
    )
    there = report("measure", out, "--against", folder / "model.onnx", "--inputs", folder / "inputs.npz")
    feeds = dict(np.load(folder / "inputs.npz"))
    true_error = error(run_true(onnx.load(out), feeds), session(folder / "model.onnx").run(None, feeds))
    for result in (here, there):
        assert result["error"] == pytest.approx(true_error, rel=0.02)
        assert [v["name"] for v in result["values"] if v["error"] is None and v["rounded_to"] == dtype] == []


@each_row("numeric")
@pytest.mark.parametrize("start", ["what-if", "converted"])
def test_the_fixes_work(row, start):
    folder = CASES / "convert" / row["kind"]
    measure = f"measure --inputs {folder / 'inputs.npz'}"
    steps = [measure + " --as f16"] if start == "what-if" else ["apply convert --to f16 --all", measure]
    findings = script(folder / "model.onnx", *steps, "check")["findings"]
    found = [f for f in findings if f["rule"] in ("overflow", "underflow", "drift")]
    expected = {"tiny_epsilon": "underflow", "large_positions": "drift"}.get(row["kind"], "overflow")
    assert {f["rule"] for f in found} == {expected} and row["first_bad"] in [f["value"] for f in found]
    assert all(f["fix"] for f in found)
    fix = script(folder / "model.onnx", *steps)["fix"]
    assert script(folder / "model.onnx", *steps[:-1], fix, measure)["error"] < 0.01


@each_row("structural")
def test_the_rules_are_quiet_on_a_sound_model(row):
    folder = CASES / "convert" / row["kind"]
    result = script(folder / "model.onnx", f"measure --as f16 --inputs {folder / 'inputs.npz'}", "check")
    assert not {f["rule"] for f in result["findings"]} & {"overflow", "underflow", "drift"}


def test_figures_of_one_value(tmp_path):
    model = save(tmp_path / "m.onnx", "g (float[5] x) => (float[5] y) {s = Mul(x, x) y = Sub(s, s)}")
    result = measured(tmp_path, model, "--as", "f16", x=np.float32([300, 2, 3, 1e-5, 0]))
    square = by_name(result)["s"]
    figures = {key: square[key] for key in ("count", "min", "max", "inf", "nan", "overflow", "underflow", "error")}
    assert figures == dict(count=5, min=0, max=9, inf=1, nan=0, overflow=1, underflow=1, error="inf")
    assert sum(entry["count"] for entry in square["histogram"]) == 4
    assert (result["first_bad"], result["first_nan"]) == ("s", "y")
    assert [c["value"] for c in result["culprits"]] == ["s"]


def test_an_overflow_behind_a_nan_is_found_too(tmp_path):
    text = "g (float[2] x) => (float[2] y) {s = Mul(x, x) d = Sub(s, s) h = Add(d, x) t = Mul(h, h) y = Sqrt(t)}"
    result = measured(tmp_path, save(tmp_path / "m.onnx", text), "--as", "f16", x=[300.0, 1])
    assert result["keep"] == ["value:s", "value:d", "value:t", "value:y"]


def test_outputs_are_exact_and_large_inner_values_sampled(tmp_path):
    model = save(tmp_path / "m.onnx", "g (float[N] x) => (float[N] y) {h = Exp(x) y = Identity(h)}")
    x = RNG.normal(size=300_000).astype(np.float32)
    values = by_name(measured(tmp_path, model, "--as", "f16", x=x))
    want = error([np.exp(x.astype(np.float16).astype(np.float32)).astype(np.float16)], [np.exp(x)])
    assert values["y"]["exact"] and values["y"]["error"] == pytest.approx(want, rel=1e-3)
    assert not values["h"]["exact"] and values["h"]["error"] == pytest.approx(want, rel=0.3)


def test_one_overflow_among_many_elements_is_not_missed(tmp_path):
    model = save(tmp_path / "m.onnx", "g (float16[N] x) => (float16[N] y) {s = Mul(x, x) y = Tanh(s)}")
    x = np.ones(1_000_000, np.float16)
    x[123_457] = 300
    result = measured(tmp_path, model, x=x)
    assert result["first_bad"] == "s" and result["error"] < 1e-3 and result["fix"] is None


@pytest.mark.parametrize("fill", [-np.inf, -3e38])
def test_a_mask_is_no_error(fill, tmp_path):
    text = "g (float[4] x, bool[4] m) => (float[4] y) {s = Where(m, x, fill) y = Softmax(s)}"
    model = save(tmp_path / "m.onnx", text, fill=np.float32(fill))
    np.savez(tmp_path / "in.npz", x=[1.0, 2, 3, 4], m=[True, False, True, True])
    steps = ["apply clamp-constants --to f16", "apply convert --to f16 --all", f"measure --inputs {tmp_path}/in.npz"]
    assert script(model, *steps)["first_bad"] is None


def test_inside_loops_scans_and_functions(tmp_path):
    text = """<ir_version: 10, opset_import: ["" : 21, "local" : 1]>
        g (float16[2] x, float16[3,2] rows, int64 n) => (float16[2] y, float16[?,2] trail, float16[3,2] z) {
            y, trail = Loop(n, "", x) <
                body = b (int64 i, bool go, float16[2] a) => (bool on, float16[2] c, float16[2] d) {
                on = Identity(go) c = local.Double(a) d = Neg(a) }>
            r = Neg(rows)
            z = Scan(r) <num_scan_inputs = 1, body = s (float16[2] row) => (float16[2] e) { e = Abs(row) }> }
        <domain: "local", opset_import: ["" : 21]> Double (u) => (v) { sum = Add(u, u) v = Identity(sum) }"""
    model, feeds = tmp_path / "m.onnx", dict(x=[1.0, 0.5], rows=np.ones((3, 2)))
    onnx.save(onnx.parser.parse_model(text), model)
    result = measured(tmp_path, model, n=20, **feeds)
    assert result["first_bad"] == "sum" and result["culprits"][0]["value"] == "sum"
    assert by_name(result)["sum"]["count"] == 40 and by_name(result)["e"]["count"] == 6
    assert measured(tmp_path, model, n=0, **feeds)["error"] == 0


def test_random_operators_draw_the_same_in_both_runs(tmp_path):
    model = save(tmp_path / "m.onnx", "g (float[64] x) => (float[64] y) {y = RandomNormalLike(x)}", opset=22)
    assert 0 < report("measure", model, "--as", "f16")["error"] < 1e-3


def test_outputs_that_are_not_float_tensors(tmp_path):
    text = (
        "g (float[3] x) => (int64 best, seq(float[1]) parts) {best = ArgMax<keepdims=0>(x) parts = SplitToSequence(x)}"
    )
    outputs = measured(tmp_path, save(tmp_path / "m.onnx", text), "--as", "bf16", x=[0, 1, 1.001])["outputs"]
    assert [o["error"] for o in outputs] == pytest.approx([0.5, 0.001 / 2**0.5], rel=0.01)


@pytest.mark.parametrize("saturate, nan, top", [(1, 0, 448), (0, 1, 448)])
def test_a_float8_cast_rounds_by_the_specification(saturate, nan, top, tmp_path):
    text = f"g (float[2] x) => (float[2] y) {{q = Cast<to=17, saturate={saturate}>(x) y = Cast<to=1>(q)}}"
    values = by_name(measured(tmp_path, save(tmp_path / "m.onnx", text), x=[464.0, 480.0]))
    assert (values["q"]["overflow"], values["y"]["nan"], values["y"]["max"]) == (1, nan, top)


def test_quantised_and_f64_values_are_measured(tmp_path):
    text = """g (double[2] x) => (float[2] y) <float s = {2}> { d = Neg(x) f = Cast<to=1>(d)
        q = QuantizeLinear<output_dtype=17>(f, s) y = DequantizeLinear(q, s) }"""
    values = by_name(measured(tmp_path, save(tmp_path / "m.onnx", text), x=[-4.0, -1e4]))
    assert [(values[name]["min"], values[name]["max"]) for name in "dq"] == [(4, 1e4), (2, 448)]


def test_popart_float8_runs_and_its_scale_is_checked(tmp_path):
    text = """<ir_version: 10, opset_import: ["" : 19, "ai.graphcore" : 1]>
        g (float16[2,2] x, int32 scale) => (float16[2,2] y) <int32 zero = {0}> {
            q = ai.graphcore.Pow2ScaleThenCast<to="FLOAT8_143">(x, zero) y = MatMul(q, q, scale) }"""
    model, x = tmp_path / "m.onnx", np.full((2, 2), 64.0)
    onnx.save(onnx.parser.parse_model(text), model)
    assert measured(tmp_path, model, x=x, scale=1)["outputs"][0]["max"] == 16384
    assert measured(tmp_path, model, x=x, scale=5)["first_bad"] == "y"
    np.savez(tmp_path / "in.npz", x=x, scale=32)
    assert "scale" in mantissa("measure", model, "--inputs", tmp_path / "in.npz", expect=[2]).stderr


def test_a_run_that_rounding_breaks_still_names_the_cause(tmp_path):
    text = """g (float[1] x) => (float[1] y) {
        s = Mul(x, x) r = Div(s, s) i = Cast<to=7>(r) y = Gather(table, i) }"""
    result = measured(tmp_path, save(tmp_path / "m.onnx", text, table=np.float32([1, 2])), "--as", "f16", x=[300.0])
    if result["failure"] is None:
        pytest.skip("this processor casts NaN to a valid index")
    assert "Gather" in result["failure"] and result["first_bad"] == "s" and result["error"] == "inf"


@pytest.mark.parametrize(("x", "compared"), [([4.0], True), ([-4.0], False), ([], False)])
def test_no_bad_value_is_claimed_only_of_outputs_that_were_compared(x, compared, tmp_path):
    path = save(tmp_path / "m.onnx", "g (float[N] x) => (float[N] y) {y = Sqrt(x)}")
    np.savez(tmp_path / "in.npz", x=np.float32(x))
    text = mantissa("measure", path, "--as", "f16", "--inputs", tmp_path / "in.npz").stdout
    assert ("No value is over 5% off" in text, "may have gone unseen" in text) == (compared, not compared)


def test_memory_follows_the_live_values(tmp_path):
    """400 MB of weights once widened, behind Transposes at the top of the graph, under a cap of 300 MB."""
    count, weight = 100, (np.eye(1024) / 1.001).astype(np.float16)
    top = " ".join(f"t{i} = Transpose(w{i})" for i in range(count))
    layers = " ".join(f"h{i + 1} = MatMul(h{i}, t{i})" for i in range(count))
    text = f"g (float16[1,1024] h0) => (float16[1,1024] h{count}) {{ {top} {layers} }}"
    model = save(tmp_path / "m.onnx", text, **{f"w{i}": weight for i in range(count)})
    mantissa("measure", model, limits={resource.RLIMIT_DATA: (300 + 16 * (os.cpu_count() or 1)) << 20})


def test_tune_goes_into_a_recipe_that_needs_no_runtime(tmp_path):
    folder = CASES / "convert/product_overflow"
    tune = f"tune --to f16 --inputs {folder / 'inputs.npz'}"
    mantissa("script", folder / "model.onnx", "-", stdin=f"{tune}\nrecipe {tmp_path}/r\nexport {tmp_path}/a.onnx\n")
    steps = (tmp_path / "r").read_text() + f"export {tmp_path}/b.onnx\n"
    mantissa("script", folder / "model.onnx", "-", stdin=steps, env={"MANTISSA_ORT": str(tmp_path / "absent")})
    assert (tmp_path / "a.onnx").read_bytes() == (tmp_path / "b.onnx").read_bytes()
    reasons = script(folder / "model.onnx", f"{tune} --no-rescale")["reasons"]
    assert [r["node"] for r in reasons] == ["n_raw", "n_scores"] and all(
        "'raw' reaches" in r["reason"] for r in reasons
    )


def test_tune_says_how_close_it_came(tmp_path):
    model = save(tmp_path / "m.onnx", "g (float[64] x) => (float[64] y) {h = Exp(x) y = Sin(h)}")
    result = report("tune", model, "--to", "f16", "--tolerance", "1e-7", "-o", tmp_path / "out.onnx", expect=[1])
    assert not result["met"] and 1e-7 < result["error"] <= result["narrow_error"]


def test_narrowing_only_what_rounds_nothing_meets_no_tolerance(tmp_path):
    waves = " ".join(f"h{i + 1} = Sin(h{i})" for i in range(12))
    text = f"g (float[64] h0, bool[64] on) => (float[64] y) {{{waves} f = Cast<to=1>(on) m = Neg(f) y = Mul(h12, m)}}"
    model = save(tmp_path / "m.onnx", text)
    assert not report("tune", model, "--to", "f16", "--tolerance", "1e-9", "-o", tmp_path / "o.onnx", expect=[1])["met"]


def test_tune_finds_a_few_nodes_in_a_deep_model(tmp_path):
    """Two of 120 blocks subtract close numbers, which no range or hazard gives away."""
    blocks = [
        f"a{i} = Add(h{i}, big) b{i} = Tanh(h{i}) c{i} = Sub(a{i}, big) h{i + 1} = Mean(b{i}, c{i}, x)"
        if i in (111, 118)
        else f"b{i} = Tanh(h{i}) h{i + 1} = Mean(b{i}, h{i})"
        for i in range(120)
    ]
    text = f"g (float[256] x) => (float[256] h120) {{ h0 = Neg(x) {' '.join(blocks)} }}"
    model, out = save(tmp_path / "m.onnx", text, big=np.float32(2000)), tmp_path / "out.onnx"
    result = report("tune", model, "--to", "f16", "-o", out, expect=[0])
    assert result["runs"] <= 30 and len(computing_in(onnx.load(out), T.FLOAT)) == 4


def test_tune_keeps_the_hazards_of_a_branch_that_did_not_run(tmp_path):
    text = """g (float[4] x, bool c) => (float[4] y) {
        y = If(c) <then_branch = t () => (float[4] p) { p = Neg(x) },
                   else_branch = e () => (float[4] q) { big = Mul(x, huge) q = Tanh(big) }> }"""
    model = save(tmp_path / "m.onnx", text, huge=np.float32(1e6))
    result = report("tune", model, "--to", "f16", "-o", tmp_path / "out.onnx", expect=[0])
    assert "not run" in {r["node"]: r["reason"] for r in result["reasons"]}["value:big"]


def test_tune_keeps_all_that_convert_would_in_a_branch_that_did_not_run(tmp_path):
    text = """g (float[4] x, bool c) => (float[4] y) {
        y = If(c) <then_branch = t () => (float[4] p) { p = Neg(x) },
                   else_branch = e () => (float[4] q) { phase = CumSum(x, axis) q = Sin(phase) }> }"""
    model = save(tmp_path / "m.onnx", text, axis=np.int64(0))
    result = report("tune", model, "--to", "f16", "-o", tmp_path / "out.onnx", expect=[0])
    assert {"value:phase", "value:q"} <= set(result["kept"])


def test_quantised_weights_are_compared_with_their_originals(tmp_path):
    weight = RNG.normal(size=(64, 64)).astype(np.float32)
    model = save(tmp_path / "m.onnx", "g (float[8,64] x) => (float[8,64] y) {y = MatMul(x, w)}", w=weight)
    out, x = applied(model, tmp_path, "fp8-quantize"), RNG.normal(size=(8, 64)).astype(np.float32)
    want = error(session(out, "ORT_DISABLE_ALL").run(None, {"x": x}), session(model).run(None, {"x": x}))
    assert measured(tmp_path, out, "--against", model, x=x)["error"] == pytest.approx(want, rel=1e-3)


SIZED = {
    "shared step": "r = Range(zero, one, tenth) h = Mul(x, tenth) y = Add(h, r)",
    "computed step": "s = Reciprocal(ten) r = Range(zero, one, s) h = Mul(x, s) y = Add(h, r)",
    "joined scales": 's = Div(sixteen, tens) k = Concat<axis = 0>(ones, s) y = Resize(x, "", k)',
    "cast to a size": """s = Shape<start = 1>(x) f = Cast<to = 1>(s) m = Div(f, third) n = Cast<to = 7>(m)
        start = Sub(s, s) axis = Div(s, s) y = Slice(x, start, n, axis)""",
    "shared scales": 'm = ReduceMax(scales) h = Mul(x, m) y = Resize(h, "", scales)',
}


@pytest.mark.parametrize("body", SIZED.values(), ids=SIZED)
def test_a_what_if_changes_no_size(body, tmp_path):
    """In f16, 0.1 and 1.6 round down: the Range would grow and the Resize shrink. The Slice would grow too."""
    weights = dict(zero=0, one=1, tenth=0.1, ten=10, third=3.3334, sixteen=[16], tens=[10], ones=[1], scales=[1, 1.6])
    weights = {name: np.array(value, np.float32) for name, value in weights.items()}
    model = save(tmp_path / "m.onnx", f"g (float[2,10] x) => (float[2,?] y) {{{body}}}", **weights)
    result = report("measure", model, "--as", "f16")
    assert result["first_bad"] is None and 0 < result["error"] < 1e-3


def test_a_missed_tolerance_says_what_was_written(tmp_path):
    model = save(tmp_path / "m.onnx", "g (float[64] x) => (float[64] y) {y = Tanh(x)}")
    said = mantissa("tune", model, "--to", "f16", "--tolerance", 1e-9, "-o", tmp_path / "out.onnx", expect=[1]).stdout
    assert "NOT met" in said and "best left as it is" in said and "-o still writes" in said
    assert computing_in(onnx.load(tmp_path / "out.onnx"), T.FLOAT16)


def test_tune_tells_a_narrow_model_to_widen_first(tmp_path):
    text = "g (float16[64] x) => (float16[64] y) {a = Exp(x) b = Sin(a) c = Cos(b) d = Cast<to=1>(c) e = Tanh(d) "
    model = save(tmp_path / "m.onnx", text + "f = Cast<to=10>(e) y = Exp(f)}")
    said = mantissa("tune", model, "--to", "f16", "--tolerance", 1e-6, "-o", tmp_path / "out.onnx", expect=[1]).stdout
    assert "in 3 runs" in said and "`apply convert --to f32` first" in said


def tuned(tmp_path, text, tolerance, x, *more, **weights):
    """The report and the model, which the oracle must find within the tolerance too."""
    model, out = save(tmp_path / "m.onnx", text, **weights), tmp_path / "out.onnx"
    np.savez(tmp_path / "in.npz", x=x)
    options = ["--inputs", tmp_path / "in.npz", "--tolerance", tolerance, *more, "-o", out]
    result = report("tune", model, "--to", "f16", *options, expect=[0])
    want = session(model, "ORT_DISABLE_ALL").run(None, {"x": x})
    assert error(run_true(onnx.load(out), {"x": x}), want) <= 1.05 * tolerance
    return result, onnx.load(out)


def test_tune_narrows_what_follows_the_last_quantiser(tmp_path):
    rng = np.random.default_rng(1)
    layers = " ".join(
        f"q{i}, s{i}, z{i} = DynamicQuantizeLinear(h{i}) p{i} = MatMulInteger(q{i}, w, z{i}) f{i} = Cast<to=1>(p{i}) "
        f"k{i} = Mul(s{i}, step) m{i} = Mul(f{i}, k{i}) t{i} = Sin(m{i}) h{i + 1} = Add(t{i}, h{i})"
        for i in range(40)
    )
    text = f"g (float[32,64] x) => (float[32,64] y) {{ h0 = Tanh(x) {layers} a = Softsign(h40) y = Exp(a) }}"
    weights = dict(w=rng.integers(-127, 128, (64, 64), np.int8), step=np.float32(0.002))
    result, model = tuned(tmp_path, text, 0.001, rng.normal(size=(32, 64)).astype(np.float32), **weights)
    assert {"Softsign", "Exp"} <= {node.op_type for node in computing_in(model, T.FLOAT16)}


def test_tune_spends_a_tight_tolerance_on_the_weights(tmp_path):
    """Most of the error comes from rounding the running sum, which has no weights."""
    rng = np.random.default_rng(2)
    blocks = " ".join(f"p{i} = MatMul(x, w{i}) t{i} = Tanh(p{i}) h{i + 1} = Add(h{i}, t{i})" for i in range(60))
    text = f"g (float[64,64] x) => (float[64,64] h60) {{ h0 = Exp(x) {blocks} }}"
    weights = {f"w{i}": rng.normal(0, 0.005, (64, 64)).astype(np.float32) for i in range(60)}
    result, _ = tuned(tmp_path, text, 0.0003, rng.normal(size=(64, 64)).astype(np.float32), **weights)
    assert result["narrow_error"] > 0.001 and result["narrow_weight_share"] == 1 and len(result["kept"]) <= 61


def test_tune_gives_up_soon_on_overflows_that_all_matter(tmp_path):
    blocks = " ".join(f"s{i} = Mul(h{i}, h{i}) r{i} = Sqrt(s{i}) h{i + 1} = Neg(r{i})" for i in range(40))
    text = f"g (float[2] x) => (float[2] h40) {{ h0 = Neg(x) {blocks} }}"
    result, _ = tuned(tmp_path, text, 0.01, np.float32([300, 400]), "--no-rescale")
    assert len(result["kept"]) == 80 and result["runs"] <= 10


def test_a_mask_is_not_blamed_for_another_overflow(tmp_path):
    text = """g (float[4] x, bool[4] m) => (float[4] y) { s = Mul(x, x) r = Reciprocal(s) a = Mul(r, x) b = Mul(a, k)
        masked = Where(m, b, fill) y = Softmax(masked) }"""
    model = save(tmp_path / "m.onnx", text, fill=np.float32(-3e38), k=np.float32(1000))
    result = measured(tmp_path, model, "--as", "f16", x=[300.0, 400, 500, 600], m=[True, False, True, True])
    assert {cause["value"]: cause["harmful"] for cause in result["causes"]} == {"s": True, "fill": False}


STAGED = {
    "skip connections": """g (float[4] x, float[4] unused) => (float[4] y, float[4] a, float[4] x, float[300] w) {
        a = Tanh(x) b = Mul(a, k) dead = Neg(b) c = Add(b, x) s = Shape(c) d = Reshape(c, s) y = Sum(d, a, k) }""",
    "subgraphs": """g (float[4] x) => (float[4] y) {
        n = Constant<value = int64 {3}>() a = Tanh(x) b = Neg(a) m = ReduceMax<keepdims = 0>(x) c = Greater(m, k)
        l = Loop(n, "", b) <body = t (int64 i, bool go, float[4] p) => (bool on, float[4] q) {
            on = Identity(go) q = Add(p, a) }>
        y = If(c) <then_branch = u () => (float[4] r) { r = Mul(l, b) },
                   else_branch = v () => (float[4] s) { top = ReduceMax(w) s = Sub(top, a) }> }""",
    "sequences": """g (float[4] x) => (float[8] y, seq(float[4]) more) {
        a = Tanh(x) one = SequenceConstruct(a) b = Mul(a, k) more = SequenceInsert(one, b)
        y = ConcatFromSequence<axis = 0>(more) }""",
    "optionals": """g (float[4] x) => (float[4] y) {
        none = Optional<type = float[4]>() a = Tanh(x) some = Optional(a) has = OptionalHasElement(none)
        b = OptionalGetElement(some) y = Where(has, x, b) }""",
    "random operators": """g (float[4] x) => (float[4] y) {
        r = RandomNormalLike(x) a = Mul(r, x) u = RandomUniform<shape = [4]>() y = Add(a, u) }""",
    "unknown types": """g (float[4] x) => (float[4] y) {
        a = com.microsoft.QuickGelu(x) b = Neg(x) c = Tanh(b) y = Add(a, c) }""",
    "casts": """g (float[4] x) => (float[4] y) {
        h = Cast<to = 10>(x) f = Cast<to = 1>(h) i = Cast<to = 7>(f) j = Cast<to = 1>(i) y = Add(j, f) }""",
}


@pytest.mark.parametrize("text", STAGED.values(), ids=STAGED)
def test_stages_give_the_same_as_one_piece(text, tmp_path):
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : 19, "com.microsoft" : 1]> {text}')
    weights = dict(k=np.float32(0.7), w=RNG.normal(size=300).astype(np.float32))
    model.graph.initializer.extend(onnx.numpy_helper.from_array(array, name) for name, array in weights.items())
    onnx.save(model, tmp_path / "m.onnx")
    (tmp_path / "samples").mkdir()
    for shift in (-5, 0, 5):
        np.savez(tmp_path / f"samples/{shift}.npz", x=RNG.normal(shift, size=4), unused=np.ones(4))
    command = ["measure", tmp_path / "m.onnx", "--as", "f16", "--inputs", tmp_path / "samples", "--json"]
    whole, *staged = (json.loads(mantissa(*command, env={"MANTISSA_STAGE_NODES": n}).stdout) for n in ("999", *"1235"))
    assert whole["samples"] == 3 and 0 < whole["error"] < 0.01
    assert all(result == whole for result in staged)


@pytest.mark.parametrize("nodes", ["1", "999"])
def test_a_stage_that_does_not_load_is_not_blamed_on_an_overflow(nodes, tmp_path):
    for name, op in dict(sound="Neg", custom="vendor.Op").items():
        text = f"g (float[1] x) => (float[1] y) {{ big = Mul(x, x) n = Neg(big) y = {op}(n) }}"
        model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : 19, "vendor" : 1]> {text}')
        onnx.save(model, tmp_path / f"{name}.onnx")
    np.save(tmp_path / "x.npy", np.float32([300]))
    options = ["--against", tmp_path / "sound.onnx", "--as", "f16", "--inputs", tmp_path / "x.npy"]
    run = mantissa("measure", tmp_path / "custom.onnx", *options, env={"MANTISSA_STAGE_NODES": nodes}, expect=[2])
    assert "could not load" in run.stderr and not run.stdout


def repeated_layers(path, width, faulty=None):
    """Alike but for their weights. The faulty one picks an element that is not there."""
    text, weights = "", {"four": np.float32(4)}
    for n in range(12):
        text += f"""m{n} = Mul(h{n}, w{n}) t{n} = Tanh(m{n}) i{n} = Cast<to = 7>(at{n})
            [pick{n}] p{n} = Gather(t{n}, i{n}) h{n + 1} = Mul(p{n}, four) """
        weights[f"w{n}"] = RNG.normal(0, 0.2, width).astype(np.float32)
        weights[f"at{n}"] = np.float32(RNG.permutation(width) + (n == faulty))
    return save(path, f"g (float[{width}] h0) => (float[{width}] h12) {{ {text} }}", **weights)


@pytest.mark.parametrize("width", [8, 200], ids=["small weights", "loaded weights"])
def test_repeated_stages_keep_their_own_weights_figures_and_names(width, tmp_path):
    command = ["measure", repeated_layers(tmp_path / "m.onnx", width), "--as", "f16", "--trials", 0, "--all"]
    whole, *staged = (report(*command, env={"MANTISSA_STAGE_NODES": n}) for n in ("999", *"137"))
    assert all(result == whole for result in staged) and len({value["error"] for value in whole["values"]}) > 30
    faulty = repeated_layers(tmp_path / "faulty.onnx", width, faulty=7)
    assert "'pick7'" in mantissa("measure", faulty, env={"MANTISSA_STAGE_NODES": "1"}, expect=[2]).stderr


def test_stages_let_go_of_what_they_hand_on(tmp_path):
    """A hundred values of 8 MB, each made in one stage and read in the next, under a cap of 300 MB."""
    chain = " ".join(f"h{i + 1} = Neg(h{i})" for i in range(100))
    model = save(tmp_path / "m.onnx", f"g (float[2000000] h0) => (float[2000000] h100) {{ {chain} }}")
    limits = {resource.RLIMIT_DATA: (300 + 16 * (os.cpu_count() or 1)) << 20}
    mantissa("measure", model, limits=limits, env={"MANTISSA_STAGE_NODES": "1"})


def test_samples_too_large_to_go_abreast_give_what_each_gives_alone(tmp_path):
    """Each holds 48 MB between two stages, so the fourth waits until the first three have ended."""
    text = """g (float[1,200] x) => (float[1,200] y) {
        rows = Constant<value = int64[2] {60000, 200}>() axes = Constant<value = int64[1] {0}>()
        a = Mul(x, w) wide = Expand(a, rows) b = ReduceMax(wide, axes) y = Add(b, w) }"""
    model = save(tmp_path / "m.onnx", text, w=RNG.normal(size=200).astype(np.float32))
    (tmp_path / "samples").mkdir()
    for index in range(4):
        np.savez(tmp_path / f"samples/{index}.npz", x=RNG.normal(size=(1, 200)).astype(np.float32))

    def errors(inputs):
        result = report("measure", model, "--as", "f16", "--inputs", inputs, env={"MANTISSA_STAGE_NODES": "1"})
        return [sample["error"] for sample in result["by_sample"]]

    together = errors(tmp_path / "samples")
    assert len(set(together)) == 4
    assert together[2:] == errors(tmp_path / "samples/2.npz") + errors(tmp_path / "samples/3.npz")


def test_a_drift_says_when_its_node_only_magnifies(tmp_path):
    """In f16, 1.0004 is 1. Less 0.99 that is 4% off, and its square 8%."""
    text = """g (float[1] x) => (float[1] y) {
        k = Constant<value = float {0.990234375}>() d = Sub(x, k) y = Mul(d, d) }"""
    result = measured(tmp_path, save(tmp_path / "m.onnx", text), "--as", "f16", x=np.float32([1.0004]))
    said = {cause["value"]: cause["message"] for cause in result["causes"]}
    assert said["y"] == "is off by 0.077: its node magnifies the 0.039 that has built up before it"
