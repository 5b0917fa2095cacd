"""Scripts: what one command leaves for the next, and causes that cannot be seen in the text."""

import json

import pytest
from harness import arrays, mantissa, normal, save


def test_measuring_one_value_keeps_the_last_inputs_and_reference(tmp_path):
    text = "g (float[64] x) => (float[64] y) { y = Mul(x, k) }"
    double, triple = (save(tmp_path / f"{k}.onnx", text, k=normal(64) * 0 + k) for k in (2, 3))
    inputs = arrays(tmp_path / "inputs.npz", x=normal(64))
    script = f"measure --inputs {inputs} --against {double} --as f16\nmeasure y\nmeasure y --seed 1\nmeasure"
    first, value, seeded, plain = json.loads(mantissa("script", triple, "-", "--json", stdin=script).stdout)["steps"]
    assert first["error"] == pytest.approx(0.5, abs=0.01)
    assert (value["error"], value["as"], value["made_up_inputs"]) == (first["error"], "f16", False)
    assert (seeded["error"], seeded["made_up_inputs"]) == (pytest.approx(0.5, abs=0.01), True)
    assert (plain["error"], plain["as"], plain["made_up_inputs"]) == (0, None, True)


def test_an_empty_script_and_a_no_break_space_are_named(tmp_path):
    path = save(tmp_path / "m.onnx", "g (float[2] x) => (float[2] y) { y = Relu(x) }")
    assert "is empty" in mantissa("script", path, "-", "-o", tmp_path / "out.onnx").stdout
    pasted = "apply convert --to\N{NO-BREAK SPACE}f16"
    assert "line 1: its no-break spaces" in mantissa("script", path, "-", stdin=pasted, expect=[2]).stderr
    mantissa("script", path, "-", stdin="apply rename y a\N{NO-BREAK SPACE}b")
