"""Unexported steps outlast every ending, and a script that never comes holds nothing up."""

import os
import shutil
import signal
from contextlib import contextmanager

import pytest
from harness import CASES, applied, mantissa
from onnx import helper
from screens import Screen, save

MATH = CASES / "autocast/math.onnx"

# As mantissa 0.1.0 wrote it, for MATH with this time of change.
CHANGED_AT = 1700000000
VERSION_1 = """\
# mantissa journal 1 cab1632e3b1480aa
# A mantissa recipe, made on model.onnx.
# To replay it: mantissa script MODEL FILE -o OUT

# 5 sites, +8 nodes, +8 Casts
apply autocast
"""


def version_1_name(path):
    """What 0.1.0 called the journal of a model with that real path."""
    text = os.fsencode(path)
    whole = len(text) // 8 * 8
    words = [int.from_bytes(text[at : at + 8], "little") for at in range(0, whole, 8)]
    digest = len(text)
    for word in (*words, int.from_bytes(text[whole:], "big"), 0):
        digest = (digest ^ word) * 0x9E3779B97F4A7C15 % 2**64
        digest ^= digest >> 32
    return f"{digest:016x}"


@pytest.fixture
def model(tmp_path):
    shutil.copy(MATH, tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


@contextmanager
def killed_after(model, *opening):
    with Screen(model.parent, model) as screen:
        screen.see(*opening or ["? help"])
        yield screen
        screen.press("o")  # a key is read only once the journal is written
        screen.see("Values by type")
        os.kill(screen.pid(), signal.SIGKILL)
        screen.see("ended with")


def apply(screen, step):
    screen.enter(f":apply {step}")
    screen.see(f"Applied {step}")


def test_a_journal_of_version_1_is_recovered(model, tmp_path):
    os.utime(model, (CHANGED_AT, CHANGED_AT))
    record = tmp_path / "mantissa/unexported" / version_1_name(model.resolve())
    record.parent.mkdir(parents=True)
    record.write_text(VERSION_1)
    with Screen(tmp_path, model) as screen:
        screen.see("1 unexported step")
        screen.press("y")
        assert screen.export(tmp_path / "a.onnx").read_bytes() == applied(MATH, tmp_path, "autocast").read_bytes()
    assert not record.exists()


def test_each_of_two_screens_keeps_its_own_steps(model):
    with killed_after(model) as first:
        apply(first, "autocast")
        with killed_after(model) as second:
            assert "Recover?" not in second.text()
            apply(second, "convert --to f32")
            second.export(model.parent / "other.onnx")
            apply(second, "convert --to bf16")
    with killed_after(model, "2 unexported steps") as screen:
        screen.press("n")
        screen.see("1 unexported step, ending in: apply autocast")
        screen.press("y")
        screen.see("Recovered 1 step.")


def test_a_postponed_offer_outlasts_other_work_and_quitting(model, tmp_path):
    with killed_after(model) as screen:
        apply(screen, "autocast")
    with Screen(tmp_path, model) as screen:
        screen.see("Recover?")
        screen.press("Escape")
        apply(screen, "convert --to f32")
        screen.press("u", "C-r", "q", "y")
        screen.see("ended with 0")
    with Screen(tmp_path, model) as screen:
        screen.see("1 unexported step, ending in: apply autocast")


@pytest.mark.parametrize("is_link", [False, True])
def test_steps_after_an_export_over_the_model_start_from_that_export(model, tmp_path, is_link):
    if is_link:
        model.symlink_to(model.rename(tmp_path / "blob"))
    with killed_after(model) as screen:
        apply(screen, "autocast")
        screen.enter(":export model.onnx --force")
        screen.see("wrote")
        screen.press("u")
        screen.see("model.onnx*", "would not survive")
        screen.enter(":redo")
        apply(screen, "convert --to f32")
    with Screen(tmp_path, model) as screen:
        screen.see("1 unexported step, ending in: apply convert")
        screen.press("y")
        expected = applied(model, tmp_path, "convert", "--to", "f32")
        assert screen.export(tmp_path / "a.onnx").read_bytes() == expected.read_bytes()


@pytest.mark.parametrize("line", ["tune --to f16 -o out.onnx", "script steps.txt"])
def test_what_is_exported_after_tune_is_the_tuned_model(tmp_path, line):
    path = save(tmp_path / "m.onnx", [helper.make_node("Mul", ["x", "k"], ["y"])], {"k": 3}, ["x"], "y")
    (tmp_path / "steps.txt").write_text("tune --to f16\nexport out.onnx\n")
    mantissa("tune", path, "--to", "f16", "-o", tmp_path / "shell.onnx")
    with Screen(tmp_path, path) as screen:
        screen.see("? help")
        screen.enter(f":{line}")
        screen.until((tmp_path / "out.onnx").exists, "the export")
    assert (tmp_path / "out.onnx").read_bytes() == (tmp_path / "shell.onnx").read_bytes() != path.read_bytes()


def test_a_cancelled_preview_of_tune_is_not_lost(tmp_path):
    nodes = [
        helper.make_node("Mul", ["x", "k"], ["large"], "grow"),
        helper.make_node("Tanh", ["large"], ["t"], "squash"),
        helper.make_node("Neg", ["t"], ["y"]),
    ]
    path = save(tmp_path / "m.onnx", nodes, {"k": 1e6}, ["x"], "y")
    mantissa("tune", path, "--to", "f16", "-o", tmp_path / "shell.onnx")
    with Screen(tmp_path, path) as screen:
        screen.see("? help")
        screen.enter(":tune --to f16")
        screen.see("Kept wide: Mul and Tanh", "2 kept", "›kept    grow")
        screen.press("Escape")
        screen.see("Ctrl-R still applies it")
        screen.press("C-r")
        assert screen.export(tmp_path / "out.onnx").read_bytes() == (tmp_path / "shell.onnx").read_bytes()


def test_a_script_from_a_pipe_can_be_cancelled_or_awaited(model, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with Screen(tmp_path, model) as screen:
        screen.see("? help")
        screen.enter(":script pipe")
        screen.see("Waiting for the script")
        screen.press("Escape")
        screen.see("Cancelled")
        screen.enter(":script pipe")
        (tmp_path / "pipe").write_text("apply autocast\n")
        screen.see("model.onnx*")
        screen.enter(":script pipe")
        screen.see("Waiting for the script")
        os.kill(screen.pid(), signal.SIGHUP)
        screen.see("ended with 129")
