"""Many fixes at once, the menu, present values at the prompt, and the list of differences."""

import numpy as np
import onnx
from harness import applied, mantissa, normal, save
from screens import Screen, example, layers


def norms(folder, count=6):
    """Each layer squares in f16, which is a finding with a fix."""
    text = " ".join(
        f"[square{n}] p{n} = Mul(h{n}, h{n}) m{n} = ReduceMean(p{n}) r{n} = Sqrt(m{n}) d{n} = Div(h{n}, r{n}) "
        f"h{n + 1} = Add(d{n}, h{n})"
        for n in range(count)
    )
    return save(folder / "m.onnx", f"g (float16[8] h0) => (float16[8] h{count}) {{{text}}}")


def choose(screen, label):
    screen.press(",")
    screen.see("Enter choose")
    screen.enter(f"/{label}")
    screen.see("│›")
    screen.press("Enter")


def test_a_rule_is_fixed_in_one_preview_and_one_step(tmp_path):
    with Screen(tmp_path, norms(tmp_path)) as screen:
        screen.see("6 warnings")
        screen.press("F", "A")
        screen.see("Preview fix", "warnings 6 → 0")
        screen.press("Enter")
        screen.see("no problems")
        screen.press("u")
        screen.see("6 warnings")
        screen.press("!")
        screen.see("Preview fix", "warnings 6 → 0")


def test_a_fix_with_a_site_left_replays_from_its_recipe(tmp_path):
    path = example(tmp_path, "ported-block.onnx")
    with Screen(tmp_path, path) as screen:
        screen.see("fp8-scale-rank")
        screen.press("!")
        screen.see("Preview fix")
        screen.press("Tab", "n")
        screen.see("(decompose-scalar), 1 left")
        screen.press("Enter")
        screen.see("Applied 3 passes (fp8-repair, bf16-io, d")
        screen.enter(":recipe steps.txt")
        exported = screen.export(tmp_path / "a.onnx")
    assert "--leave" in (tmp_path / "steps.txt").read_text()
    mantissa("script", path, tmp_path / "steps.txt", "-o", tmp_path / "b.onnx")
    assert exported.read_bytes() == (tmp_path / "b.onnx").read_bytes()


def test_the_next_finding_is_the_one_after_that_which_was_fixed(tmp_path):
    with Screen(tmp_path, norms(tmp_path)) as screen:
        screen.see("6 warnings")
        screen.press("e", "e", "e")
        screen.on("square2")
        screen.press("f")
        screen.see("Preview")
        screen.press("Enter")
        screen.see("5 warnings")
        screen.press("e")
        screen.on("square3")


def test_the_menu_offers_what_applies_to_the_row(tmp_path):
    with Screen(tmp_path, layers(tmp_path)) as screen:
        screen.on("x")
        screen.press(",")
        screen.see("Set the shape", "Measure on a real provider", "Write an HTML report")
        assert not any(label in screen.text() for label in ("Bypass", "Restore", "Fix", "Show what has changed"))
        screen.press("Escape")
        choose(screen, "Set the shape")
        screen.see(":preview set-shape x", "Now N,4")
        screen.enter("2,4")
        screen.see("Preview set-shape")
        screen.press("Enter")
        screen.see("Applied set-shape")

        screen.enter("/layer.0/mlp/proj")
        choose(screen, "Quantise the weights")
        screen.enter("i8")
        screen.see("Preview quantize", "site 1 of 1")
        screen.press("Enter")
        screen.see("Applied quantize")
        screen.press(",")
        screen.see("Restore from the original", "Show what has changed")
        assert "Quantise the weights" not in screen.text()
        screen.press("r")
        screen.see(":apply rename /net/layer.0/mlp/proj")


def test_the_menu_of_a_finding_and_of_a_weight(tmp_path):
    with Screen(tmp_path, norms(tmp_path), size=(80, 24)) as screen:
        screen.see("6 warnings")
        screen.press("F")
        choose(screen, "all of its rule")
        screen.see("Preview fix")
    with Screen(tmp_path, layers(tmp_path), size=(80, 24)) as screen:
        screen.see("MatMul")
        screen.press("w")
        screen.on("w1")
        screen.press(",")
        screen.see("See the numbers")
        screen.press(",")
        screen.gone("See the numbers")
        choose(screen, "from a file")
        screen.see(":preview set-value w1 --from")


def test_the_prompt_knows_attributes_and_their_values(tmp_path):
    path = save(tmp_path / "m.onnx", "g (float[2,3] x) => (float[2,3] y) {[act] y = HardSigmoid<alpha=0.25>(x)}")
    with Screen(tmp_path, path) as screen:
        screen.see("HardSigmoid")
        screen.press("j", "a")
        screen.see("alpha=0.25  beta")
        screen.press("a", "Tab")
        screen.see(":apply set-attr act alpha", "Now 0.25")
        screen.press("Tab", "5", "Enter")
        screen.see("Applied set-attr act alpha 0.255")
        assert onnx.load(screen.export(tmp_path / "out.onnx")).graph.node[0].attribute[0].f == np.float32(0.255)


def test_differences_are_stepped_through(tmp_path):
    text = " ".join(f"[mix{n}] h{n + 1} = MatMul(h{n}, w{n})" for n in range(14))
    weights = {f"w{n}": normal(8, 8, key=n) for n in range(14)}
    path = save(tmp_path / "m.onnx", f"g (float[2,8] h0) => (float[2,8] h14) {{{text}}}", **weights)
    small = applied(applied(path, tmp_path, "quantize", "--to", "i8"), tmp_path, "set-io-type", "h0", "--to", "f16")
    report = mantissa("diff", path, small, expect=[1]).stdout
    assert "14 with other numbers (error up to" in report and "14 DequantizeLinear" in report.split("\n\n")[0]
    assert report.index("~ input") < report.index("~ weight") < report.index("+ DequantizeLinear")
    assert report.count("+ DequantizeLinear") == 2
    with Screen(tmp_path, path, size=(80, 24)) as screen:
        screen.see("MatMul")
        screen.enter(f":diff {small}")
        screen.on("Interface", "h0", "f32 -> f16")
        screen.press("j", "Enter", "j", "Enter")
        screen.see(" Graph ", "~ weight")
        first = screen.selected()
        assert "MatMul" in first
        screen.press("}")
        screen.until(lambda: "MatMul" in screen.selected() != first, "another reader")
        screen.press("{")
        screen.until(lambda: screen.selected() == first, "the first again")
        screen.press("R")
        screen.on("e-3", "i8[8,8]")
