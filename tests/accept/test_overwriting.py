"""No command replaces, unasked, a file that the work depends on."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import PROGRAM, arrays, mantissa, normal, save

TUNE = "tune model.onnx --to f16 --inputs"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save("model.onnx", "g (float[4, 300] x) => (float[4, 4] y) { y = MatMul(x, w) }", w=normal(300, 4))
    for name in "inputs.npz", "samples/a.npz", "elsewhere.npz":
        arrays(Path(name), x=normal(4, 300))
    os.symlink("../elsewhere.npz", "samples/b.npz")
    os.symlink("inputs.npz", "soft")
    os.link("inputs.npz", "hard")
    shutil.copy("model.onnx", "other.onnx")
    shutil.copy("model.onnx", "no-suffix")
    Path("steps.txt").write_text("apply convert --to f16\n")
    Path("own.txt").write_text("recipe own.txt\n")


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("line", "script"),
    [
        (f"{TUNE} inputs.npz -o inputs.npz", ""),
        (f"{TUNE} soft -o inputs.npz", ""),
        (f"{TUNE} inputs.npz -o hard", ""),
        (f"{TUNE} samples -o samples/a.npz", ""),
        (f"{TUNE} samples -o elsewhere.npz", ""),
        ("apply model.onnx fp8-quantize --inputs inputs.npz -o inputs.npz", ""),
        ("script model.onnx steps.txt -o ./steps.txt", ""),
        ("script model.onnx own.txt", ""),
        ("script model.onnx - -o inputs.npz", "measure --inputs inputs.npz"),
        ("script model.onnx -", "measure --against other.onnx\nexport other.onnx"),
        ("script model.onnx -", "recipe model.onnx"),
        ("script model.onnx -", "recipe other.onnx"),
        ("script model.onnx -", "recipe no-suffix"),
    ],
)
def test_an_output_does_not_replace_an_input_or_a_model(line, script):
    before = contents()
    assert "add --force" in mantissa(*line.split(), stdin=script, expect=[2]).stderr
    assert contents() == before


@pytest.mark.parametrize(
    "line", ["apply half.onnx set-precision * --to f32 --from original.onnx", f"{TUNE} hard --against original.onnx"]
)
def test_the_weights_of_an_original_are_guarded_too(line):
    mantissa("apply", "model.onnx", "convert", "--to", "f16", "-o", "half.onnx")
    mantissa("export", "model.onnx", "out.onnx", "--external-data")
    os.rename("out.onnx", "original.onnx")
    before = contents()
    assert "add --force" in mantissa(*line.split(), "-o", "out.onnx", "--external-data", expect=[2]).stderr
    assert contents() == before


def test_a_script_on_standard_input_is_guarded_too():
    with open("steps.txt") as script:
        done = subprocess.run([PROGRAM, "script", "model.onnx", "-", "-o", "steps.txt"], stdin=script)
    assert (done.returncode, Path("steps.txt").read_text()) == (2, "apply convert --to f16\n")


def test_force_replaces():
    mantissa("script", "model.onnx", "steps.txt", "-o", "steps.txt", "--force")
    mantissa("check", "steps.txt")
    mantissa("script", "model.onnx", "-", stdin="recipe other.onnx --force")
    assert Path("other.onnx").read_text().startswith("# A mantissa recipe")


def test_earlier_results_are_replaced_as_ever():
    for _ in range(2):
        mantissa(*f"{TUNE} samples -o samples/half.onnx".split())
    lines = "export a.onnx", "measure --against a.onnx", "script steps.txt", "export a.onnx", "recipe steps.txt"
    mantissa("script", "model.onnx", "-", stdin="\n".join(lines))
    assert Path("a.onnx").stat().st_size < Path("model.onnx").stat().st_size
    assert Path("steps.txt").read_text().startswith("# A mantissa recipe")
