"""The prompt, settings, recovery, signals and small or plain terminals."""

import os
import signal

import pytest
from harness import CASES, applied
from screens import Screen, layers

MATH = CASES / "autocast/math.onnx"


def test_the_prompt_completes_edits_and_shows_usage(tmp_path):
    with Screen(tmp_path, layers(tmp_path)) as screen:
        screen.see("f32")
        screen.type(":preview set-pre\t")
        screen.see("set-precision NODES --to")
        screen.type("/net/layer.1/m\t")
        screen.see("4 completions")
        screen.press("Tab")
        screen.see(":preview set-precision /net/layer.1/masked")
        screen.press("C-u")
        screen.type("arget")
        screen.press("Home", "t", "End", "Space", "x", "C-w")
        screen.enter("e5m2")
        screen.see("target e5m2")
        screen.press("t", ":", "C-r", "5", "Enter")
        screen.see("target e5m2 ")


def test_two_screens_keep_each_others_lines(tmp_path):
    lines = tmp_path / "mantissa/commands"
    with Screen(tmp_path, MATH) as slow, Screen(tmp_path, MATH) as quick:
        slow.see("f16")
        slow.type(":target bf16")
        slow.see(":target bf16")
        quick.see("f16")
        quick.enter(":target e5m2")
        quick.until(lambda: lines.exists() and "e5m2" in lines.read_text(), "the first line to be saved")
        slow.press("Enter")
        slow.until(lambda: "bf16" in lines.read_text(), "the second line to be saved")
        quick.press(":", "Up", "Up")
        quick.see(":target e5m2")


def test_settings_rebind_keys_and_name_a_bad_line(tmp_path):
    (tmp_path / "mantissa").mkdir()
    lines = ["target bf16", "bind q help", "bind z overview", 'bind F5 ":apply autocast"', "glyphs ascii", "theme none"]
    (tmp_path / "mantissa/settings").write_text("\n".join(lines))
    with Screen(tmp_path, MATH) as screen:
        screen.see("target bf16", "settings:2: q always means")
        assert screen.text().isascii() and "38;5" not in screen.text("-e")
        screen.press("F5", "z")
        screen.see("math.onnx*", "Values by type")
        screen.press("?")
        screen.see("z o 7")


@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGTERM, signal.SIGKILL])
def test_steps_survive_the_end_of_the_program(number, tmp_path):
    with Screen(tmp_path, MATH) as screen:
        screen.see("f16")
        screen.enter(":apply autocast")
        screen.press("o")
        screen.see("Values by type")
        os.kill(screen.pid(), number)
        screen.see(f"ended with {128 + number}")
    with Screen(tmp_path, MATH) as screen:
        screen.see("1 unexported step", "apply autocast")
        screen.press("y")
        assert screen.export(tmp_path / "a.onnx").read_bytes() == applied(MATH, tmp_path, "autocast").read_bytes()
        screen.enter(":apply convert --to f32")
        screen.press("q", "y")
        screen.see("ended with 0")
    with Screen(tmp_path, MATH) as screen:
        screen.see("? help")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGABRT])
def test_a_signal_gives_the_terminal_back(number, tmp_path):
    with Screen(tmp_path, MATH) as screen:
        screen.see("f16")
        os.kill(screen.pid(), number)
        screen.see("ended with")
        assert screen.tmux("display-message", "-p", "#{alternate_on} #{cursor_flag}") == "0 1\n"
        screen.type("echoed")
        screen.see("echoed")


def test_ctrl_z_suspends_to_the_shell(tmp_path):
    with Screen(tmp_path, MATH) as screen:
        screen.see("f16")
        screen.tmux(
            "respawn-pane", "-k", "env", f"XDG_STATE_HOME={tmp_path}", f"XDG_CONFIG_HOME={tmp_path}", "sh", "-i"
        )
        screen.enter(f"{os.environ['MANTISSA']} {MATH}")
        screen.see("? help")
        screen.press(":", "a", "C-z")
        screen.gone("Graph")
        screen.enter("fg")
        screen.see("Graph", ":a")


def test_the_mouse_is_off_until_asked_for(tmp_path):
    def click(column, line):
        screen.type(f"\x1b[<0;{column};{line}M\x1b[<0;{column};{line}m")

    with Screen(tmp_path, layers(tmp_path), env="LC_ALL=C.UTF-8 TERM=xterm-256color") as screen:
        screen.see("f32")
        assert screen.tmux("display-message", "-p", "#{mouse_any_flag}") == "0\n"
        screen.enter(":mouse on")
        screen.until(lambda: screen.tmux("display-message", "-p", "#{mouse_any_flag}") == "1\n", "the mouse")
        click(20, 6)
        screen.on("layer.0/mlp/proj")
        click(28, 2)
        screen.see("by damage")


@pytest.mark.parametrize("size", [(1, 1), (7, 4), (30, 9), (111, 6)])
def test_every_view_survives_a_tiny_terminal(size, tmp_path):
    with Screen(tmp_path, layers(tmp_path), size=size) as screen:
        screen.until(lambda: screen.tmux("display-message", "-p", "#{alternate_on}") == "1\n", "the screen")
        screen.type("tejd?q234567Je1f\tnL")
        screen.type("q\r:preview \t\t\x15")
        screen.enter("export alive.onnx")
        screen.until((tmp_path / "alive.onnx").exists, "the export")


def test_ascii_has_a_stand_in_for_every_sign(tmp_path):
    with Screen(tmp_path, layers(tmp_path), size=(80, 24), env="LC_ALL=C TERM=vt100") as screen:
        screen.see("f32")
        for keys, word in [("te", "overflow"), ("f", "Preview"), ("\rH", "@1"), ("w", "peak"), ("o", "Values")]:
            screen.type(keys)
            screen.see(word)
            text = screen.text()
            assert text.isascii() and text.count("?") == 1  # "? help"
