"""`record` saves what a program feeds ONNX Runtime, and leaves the program as it is."""

import os
import pty
import signal
import subprocess
import sys

import numpy as np
import pytest
from harness import PROGRAM, mantissa, report, save

NEGATE = "g (float[n] x) => (float[n] y) {y = Neg(x)}"
START = """import numpy as np, onnxruntime as ort, subprocess, sys
def x(value): return np.full(2, value, "f4")
session = ort.InferenceSession("m.onnx")
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    save(tmp_path / "m.onnx", NEGATE)
    yield tmp_path
    assert not list((tmp_path / "tmp").glob("mantissa*"))


def record(source, *options, **more):
    return mantissa("record", "-o", "new/out", *options, "--", sys.executable, "-c", source, **more)


def firsts(folder, name="x"):
    return [np.load(path)[name].flat[0] for path in sorted(folder.iterdir())]


def test_each_way_to_run_a_session(folder):
    record(f"""{START}
session.run(None, input_feed={{"x": [1.0]}})
session.run_with_ort_values(["y"], {{"x": ort.OrtValue.ortvalue_from_numpy(x(2))}})
binding, shared = session.io_binding(), x(0)
binding.bind_output("y")
binding.bind_cpu_input("x", x(3)); session.run_with_iobinding(binding)
binding.bind_ortvalue_input("x", ort.OrtValue.ortvalue_from_numpy(x(4))); session.run_with_iobinding(binding)
binding.bind_input("x", "cpu", 0, np.float32, [2], shared.ctypes.data)
binding.bind_output("y", "cpu", 0, np.float32, [2], shared.ctypes.data)
for shared[:] in 5, 6:
    session.run_with_iobinding(binding)
assert shared[0] == -6
try: session.run(None, {{"x": np.zeros((2, 2))}})
except Exception: pass
subprocess.run([sys.executable, "-c", {START!r} + "session.run(None, dict(x=x(7)))"], check=True)""")
    assert firsts(folder / "new/out/m") == [1, 2, 3, 4, 5, 6, 7]
    assert os.listdir("new/out") == ["m"]
    assert report("measure", "m.onnx", "--inputs", "new/out/m")["samples"] == 7


def test_models_are_kept_apart_and_odd_inputs_are_handled(folder):
    (folder / "other").mkdir()
    text = "g (bfloat16[1] file, string[1] s) => (float[1] y, string[1] t) {y = Cast<to=1>(file) t = Identity(s)}"
    save(folder / "other/m.onnx", text)
    record(f"""{START}
session.run(None, dict(x=x(1)))
ort.InferenceSession(open("m.onnx", "rb").read()).run(None, dict(x=x(2)))
bits = np.uint16([0x4040])
half = ort.OrtValue.ortvalue_from_numpy_with_onnx_type(bits, 16)
assert ort.InferenceSession("other/m.onnx").run(None, dict(file=half, s=["text"]))[0] == 3""")
    out = folder / "new/out"
    [from_bytes] = out.glob("model-*")
    assert (firsts(out / "m"), firsts(from_bytes), firsts(out / "other-m", "file")) == ([1], [2], [0x4040])
    assert "input 's': it is not a tensor of numbers" in (out / "problems.txt").read_text()


def test_calls_are_spread_under_the_cap_and_earlier_ones_stay(folder):
    (out := folder / "new/out/m").mkdir(parents=True)
    np.savez(out / "000001.npz", x=[-1])
    source = """from concurrent.futures import ThreadPoolExecutor
session.run(None, dict(x=x(0)))
list(ThreadPoolExecutor(3).map(lambda i: session.run(None, dict(x=x(i))), range(1, 400)))"""
    record(START + source, "--calls", 16)
    earlier, first, *others = firsts(out)
    assert (earlier, first, len(others)) == (-1, 0, 15) and {value // 134 for value in others} == {0, 1, 2}


def test_the_program_behaves_as_it_does_alone(folder):
    (folder / "site").mkdir()
    (folder / "site/sitecustomize.py").write_text("mine = 'my own'")
    source = f"""import random, sitecustomize
random.seed(1)
{START}
print(session.run(None, dict(x=x(1))), input(), sitecustomize.mine, random.random(), sys.path, sys.argv)
session.run(None, dict(wrong=x(1)))"""
    line, env = [sys.executable, "-c", source, "--help", "-o", "--json"], {**os.environ, "PYTHONPATH": "site"}
    alone, recorded = (
        subprocess.run([*lead, *line], input="typed", env=env, capture_output=True, text=True, check=False)
        for lead in ([], [PROGRAM, "record", "-o", "out", "--"])
    )
    assert "typed my own" in alone.stdout and alone.returncode == 1
    assert (recorded.stdout, recorded.returncode) == (alone.stdout, 1)
    assert recorded.stderr == alone.stderr or sys.version_info < (3, 11)  # whose tracebacks cannot drop a frame
    assert firsts(folder / "out/m") == [1]


def test_a_folder_that_cannot_be_written_does_not_stop_the_program(folder):
    (folder / "new/out").mkdir(parents=True)
    (folder / "new/out/m").touch()
    assert record(START + "print(session.run(None, dict(x=x(1)))[0][0]); sys.exit(7)", expect=[7]).stdout == "-1.0\n"
    assert "File exists" in (folder / "new/out/problems.txt").read_text()


def test_signals_pass_both_ways():
    line = [PROGRAM, "record", "-o", "out", "--", sys.executable, "-uc", "print(); input()"]
    with subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.terminate()
        assert process.wait(10) == -signal.SIGTERM and process.stdout.read() == b""


@pytest.mark.parametrize("source, said", [("", "nothing was"), (START + "session.run(None, dict(x=x(1)))", "1 of 1")])
def test_a_terminal_gets_a_summary(source, said):
    near, far = pty.openpty()
    subprocess.run([PROGRAM, "record", "-o", "out", "--", sys.executable, "-c", source], stderr=far, check=True)
    assert said in os.read(near, 4096).decode()
    os.close(near)
    os.close(far)


@pytest.mark.parametrize(
    "words, cause",
    [
        (["-o", "out", "--", "app.py"], "put `python` before it"),
        (["-o", "m.onnx", "--", "true"], "Not a directory"),
        (["-o", "out", "--calls", "0", "--", "true"], "1 or more"),
        (["-o", "out"], "COMMAND"),
    ],
)
def test_refusals(words, cause):
    assert cause in mantissa("record", *words, expect=[2]).stderr


def test_a_script_cannot_start_a_program(folder):
    assert "only from a shell" in mantissa("script", "m.onnx", "-", stdin="record -o o touch ran", expect=[2]).stderr
    assert not (folder / "ran").exists()
