"""Each view beside the graph, and the whole job."""

import harness
import numpy as np
import onnx
from harness import CASES, applied, mantissa
from onnx import helper
from screens import Screen, example, layers, save

MATH = CASES / "autocast/math.onnx"


def test_the_whole_job(tmp_path):
    path = example(tmp_path, "ported-block.onnx")
    with Screen(tmp_path) as screen:
        screen.on("ported-block.onnx")
        screen.press("Enter")
        screen.see("bf16", "fp8-scale-rank")
        for _ in range(20):
            screen.gone("scanning")
            if "no problems" in screen.text():
                break
            screen.press("e", "f")
            screen.see("Preview")
            screen.press("Enter")
            screen.see("Applied")
        screen.see("no problems", "ported-block.onnx*")
        screen.press("u")
        screen.gone("no problems")
        screen.press("C-r", "q")
        screen.see("unexported changes")
        screen.enter("xfixed.onnx")
        screen.gone("ported-block.onnx*")
        screen.press("q")
        screen.see("ended with 0")
    mantissa("check", path, "--fail-on", "warning", expect=[1])
    mantissa("check", tmp_path / "fixed.onnx", "--fail-on", "warning")


def test_a_preview_steps_through_its_sites(tmp_path):
    with Screen(tmp_path, MATH) as screen:
        screen.see("f16")
        screen.enter(":preview autocast")
        screen.see("site 1 of", "f16→f32", "+ ", "Casts 0 → ")
        screen.press("N")
        screen.gone("f16→f32")
        screen.press("Tab", "y")
        screen.see("site 3 of", "Casts 0 → 2")
        screen.press("L")
        screen.see("left ", "taken ")
        screen.press("q", "Enter")
        model = onnx.load(screen.export(tmp_path / "one.onnx"))
    assert [node.op_type for node in model.graph.node].count("Cast") == 2


def test_findings_are_gathered_by_rule(tmp_path):
    with Screen(tmp_path, MATH) as screen:
        screen.see("narrow-sensitive-op")
        screen.press("F")
        screen.on("narrow-sensitive-op", " times")
        screen.see("Why it matters")
        screen.press("Enter", "j", "j", "Enter")
        screen.see("─ Graph", "Findings 2 of")


def test_weights_are_ranked_against_the_target(tmp_path):
    with Screen(tmp_path, layers(tmp_path)) as screen:
        screen.see("f32")
        screen.press("t", "w")
        screen.on("w1", "1.0e6")
        screen.see("1 (6.2%) overflow f16", "65504", "█")
        screen.press("t")
        screen.see("in bf16")
        screen.gone("overflow f16")
        screen.press("s", "s", "s")
        screen.on("w0")
        screen.press("c")
        screen.see("e4m3fn", "e5m2")
        screen.press("q", "Enter")
        screen.on("layer.0/mlp/proj")


def test_passes_show_their_sites(tmp_path):
    with Screen(tmp_path, MATH) as screen:
        screen.see("f16")
        screen.press("p")
        screen.on("convert", "none")
        screen.enter("/autocast")
        screen.on("autocast", " sites")
        screen.see("--each")
        screen.press("Enter", "Enter")
        assert screen.export(tmp_path / "a.onnx").read_bytes() == applied(MATH, tmp_path, "autocast").read_bytes()


def test_history_keeps_branches_jumps_and_compares(tmp_path):
    with Screen(tmp_path, MATH) as screen:
        screen.see("f16")
        screen.enter(":apply autocast --each")
        screen.press("u")
        screen.enter(":apply convert --to f32")
        screen.press("H")
        screen.on("@2", "convert", "current")
        screen.press("Space", "k")
        screen.on("├─", "@1 autocast --each")
        screen.press("c")
        screen.see("differences from @2 to @1", "Cast")
        screen.press("q", "Enter")
        screen.on("@1", "current")


def test_weights_are_ranked_as_the_command_ranks_them(tmp_path):
    weights = {"faint": [1e-9] * 4, "huge": [1e9] * 4, "broken": [float("nan"), 1, 1, 1]}
    path = save(tmp_path / "m.onnx", [helper.make_node("Sum", ["x", *weights], ["y"])], weights, ["x"], "y")
    worst_first = ["broken", "huge", "faint"]
    assert (
        sorted(weights, key=mantissa("weights", path, "--target", "f16", "--sort", "damage").stdout.index)
        == worst_first
    )
    with Screen(tmp_path, path) as screen:
        screen.see("f32")
        screen.press("t", "w")
        screen.see("by damage")
        for name in worst_first:
            screen.on(name)
            screen.press("j")


def test_overview(tmp_path):
    with Screen(tmp_path, layers(tmp_path)) as screen:
        screen.see("f32")
        screen.press("t", "o")
        screen.see("first to last", "▇▇▇", "·✗·", "Values by type", "192 B", "Reshape", "mask [N,4]")


def test_measurement_colours_the_graph_and_prices_a_preview(tmp_path):
    path = example(tmp_path, "encoder.onnx")
    with Screen(tmp_path, path) as screen:
        screen.see("f32")
        screen.press("t", "m")
        screen.see(":measure --as f16")
        screen.press("Enter")
        screen.see("main cause is here", "error", "peak")
        screen.on("inf")
        first = screen.selected()
        screen.press("g", "M")
        screen.see("Measured, as f16", "adds", "made-up")
        screen.press("b")
        screen.on(first[:60].split()[-3])
        screen.press("T", "Enter")
        screen.see("Preview", "tolerance is met", "output error inf (as f16) → ")
        screen.press("Enter", "M")
        screen.see("─ Measured ─", "e-4   logits")
        screen.press("R")
        screen.see("─ tune --to f16")


def test_a_preview_is_measured_against_the_last_reference(tmp_path):
    for name, factor in (("double", 2), ("triple", 3)):
        scale = helper.make_node("Mul", ["x", "k"], ["y"], "scale")
        save(tmp_path / f"{name}.onnx", [scale], {"k": factor}, ["x"], "y")
    with Screen(tmp_path, tmp_path / "triple.onnx") as screen:
        screen.see("f32")
        screen.enter(f":measure --against {tmp_path}/double.onnx")
        screen.see("Output error 0.5")
        screen.enter(":preview set-value k 2.5")
        screen.see("Preview")
        screen.press("m")
        screen.see("output error 0.5 → 0.25")
        screen.press("Enter", "m")
        screen.see(":measure --against")


def test_a_preview_counts_the_findings_and_starts_on_a_site(tmp_path):
    with Screen(tmp_path, example(tmp_path, "encoder.onnx"), size=(80, 24)) as screen:
        screen.see("f32")
        screen.press("t")
        screen.see("1 error")
        screen.press("e")
        screen.on("/Mul")
        screen.see("= -3.4e38")
        screen.press("f")
        screen.see("errors 1 → 0")
        screen.press("n")
        screen.see("1 left", "errors 1  ")
        screen.press("Escape")
        screen.enter(":preview convert --to f16")
        screen.see("site 1 of", "errors 1 → 0", "warnings 9 → 0")
        screen.press("Enter")
        screen.see("Applied", "Findings 1 of")


def test_a_report_scrolls_and_takes_commands(tmp_path):
    with Screen(tmp_path, layers(tmp_path, 30)) as screen:
        screen.see("f32")
        screen.enter(":values")
        screen.see("line 1 of")
        screen.enter("/v29")
        screen.on("v29")
        screen.enter(":nonsense")
        screen.see("'nonsense'")


def test_a_fix_stays_on_its_finding_and_ascii_arrows_are_no_comparison(tmp_path):
    with Screen(tmp_path, layers(tmp_path), env="LC_ALL=C TERM=xterm") as screen:
        screen.see("f32")
        screen.press("t")
        screen.see("1 error")
        screen.press("f")
        screen.see("errors 1 -> 0", ">skipped /net/layer.1/mlp/proj")


def test_a_numbered_operator_leaves_the_name_before_its_scope_does(tmp_path):
    with Screen(tmp_path, example(tmp_path, "classifier-fp8.onnx"), size=(120, 36)) as screen:
        screen.see("/layer2/conv1/…_1")


def test_a_failing_measurement_leads_to_its_cause_and_a_fix_that_helps(tmp_path):
    path = harness.save(
        tmp_path / "m.onnx",
        """g (float[n] x) => (float[n] y) {a = Add(x, huge) [muted] b = Sub(a, huge) c = Mul(b, faint)
        d = Add(x, big) [heard] e = Sub(d, big) y = Add(c, e)}""",
        huge=np.float32(16000),
        big=np.float32(600),
        faint=np.float32(1e-3),
    )
    with Screen(tmp_path, path) as screen:
        screen.see("no problems", "[n]")
        screen.enter(":measure --as f16 --shape n=77")
        screen.see("off by", "[77]", "the fix takes the error from")
        screen.on("heard")
        screen.press("f")
        screen.see("Preview", "(as f16) → ")
        screen.press("Enter")
        screen.gone("off by")
        screen.enter(":measure --shape n=77 --tolerance 1e-6")
        screen.see("off by", "Cause:")
        screen.enter(":measure c")
        screen.see("─ measure c")
        assert "off by" in screen.text().splitlines()[0]
