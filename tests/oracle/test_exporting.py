"""No failure, signal or other program damages a file."""

import os
import resource
import signal
import subprocess
import time

import numpy as np
import onnx
import pytest
from harness import PROGRAM, T, mantissa, report, save
from onnx import helper
from test_reading import field, varint

MUL = "g (float[{0}] x) => (float[{0}] y) {{y = Mul(x, w)}}"


def hollow_model(folder, count):
    """A model with `count` zeros as external data, in a sparse file."""
    path = save(folder / "m.onnx", MUL.format(count))
    model = onnx.load(path)
    weight = model.graph.initializer.add(name="w", data_type=T.FLOAT, dims=[count], data_location=T.EXTERNAL)
    weight.external_data.add(key="location", value="weights")
    path.write_bytes(model.SerializeToString())
    with open(folder / "weights", "wb") as data:
        data.truncate(count * 4)
    return path


def until(holds):
    deadline = time.monotonic() + 60
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def bytes_written(process):
    with open(f"/proc/{process.pid}/io") as counters:
        return int(dict(line.split(": ") for line in counters)["wchar"])


@pytest.mark.skipif(not os.path.exists("/proc/self/io"), reason="needs /proc to see that the export has begun")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL], ids=lambda s: s.name)
def test_a_signal_leaves_the_earlier_pair(number, tmp_path):
    (folder := tmp_path / "out").mkdir()
    small = save(tmp_path / "small.onnx", MUL.format(1024), w=np.ones(1024, np.float32))
    mantissa("export", small, folder / "out.onnx", "--external-data")
    before = {file.name: file.read_bytes() for file in folder.iterdir()}
    command = [PROGRAM, "export", hollow_model(tmp_path, 1 << 31), folder / "out.onnx"]
    with subprocess.Popen(command, preexec_fn=lambda: [signal.signal(n, signal.SIG_DFL) for n in (1, 2)]) as process:
        until(lambda: bytes_written(process) > 1 << 20)
        process.send_signal(number)
    assert process.returncode == -number
    assert {file.name: file.read_bytes() for file in folder.iterdir()} == before


def test_a_size_limit_leaves_the_earlier_pair(tmp_path):
    (folder := tmp_path / "out").mkdir()
    path = save(tmp_path / "m.onnx", MUL.format(1 << 18), w=np.ones(1 << 18, np.float32))
    mantissa("apply", path, "convert", "--to", "f16", "-o", folder / "out.onnx", "--external-data")
    before = {file.name: file.read_bytes() for file in folder.iterdir()}
    limits = {resource.RLIMIT_FSIZE: 1 << 16}
    done = mantissa("export", path, folder / "out.onnx", "--external-data", expect=[2], limits=limits)
    assert "out.onnx.data: File too large" in done.stderr
    assert {file.name: file.read_bytes() for file in folder.iterdir()} == before


def test_forcing_over_an_opened_pair_keeps_undo(tmp_path):
    w = np.linspace(1, 2, 4096, dtype=np.float32)
    path = tmp_path / "pair.onnx"
    mantissa("export", save(tmp_path / "m.onnx", MUL.format(4096), w=w), path, "--external-data")
    assert "--force" in mantissa("export", path, f"{path}.data", expect=[2]).stderr
    steps = f"apply convert --to f16\nexport {path} --force\nundo\nexport {tmp_path}/back.onnx"
    mantissa("script", path, "-", stdin=steps)
    assert onnx.load(path).graph.initializer[0].raw_data == w.astype(np.float16).tobytes()
    assert onnx.load(tmp_path / "back.onnx").graph.initializer[0].raw_data == w.tobytes()
    assert not list(tmp_path.glob(".*"))


@pytest.mark.parametrize("command", ["export {}/out.onnx", "check --target f16", "apply convert --to f16", "weights"])
def test_weights_cut_short_by_another_program_give_a_message(command, tmp_path):
    path = hollow_model(tmp_path, 1 << 20)
    os.mkfifo(script := tmp_path / "script")
    with subprocess.Popen([PROGRAM, "script", path, script], stderr=subprocess.PIPE, text=True) as process:
        with open(script, "w") as lines:  # opens once the program has the model, and wants its script
            os.truncate(tmp_path / "weights", 100)
            lines.write(command.format(tmp_path))
        assert "truncated by another program" in process.communicate()[1]
    assert process.returncode == 2
    assert not (tmp_path / "out.onnx").exists()


def test_from_2_gib_the_weights_go_beside_the_model(tmp_path):
    size = 1 << 31
    model = onnx.load(save(tmp_path / "m.onnx", MUL.format(size // 4)))
    model.graph.initializer.append(helper.make_tensor("first", T.FLOAT, [300], np.ones(300, np.float32)))
    tensor = T(name="w", data_type=T.FLOAT, dims=[size // 4]).SerializeToString() + b"\x4a" + varint(size)
    graph = model.graph.SerializeToString() + b"\x2a" + varint(len(tensor) + size) + tensor
    model.ClearField("graph")
    with open(tmp_path / "m.onnx", "wb") as file:
        file.write(model.SerializeToString() + field(7, b"")[:1] + varint(len(graph) + size) + graph)
        file.truncate(file.tell() + size)
    out = tmp_path / "out.onnx"
    done = mantissa("export", tmp_path / "m.onnx", out, limits={resource.RLIMIT_DATA: 128 << 20}, seconds=600)
    assert "2 GiB" in done.stdout
    onnx.checker.check_model(out, full_check=True)
    offsets = [t.external_data[1].value for t in onnx.load(out, load_external_data=False).graph.initializer]
    assert offsets == ["0", "4096"]
    assert report("info", out)["weight_bytes"] == size + 1200
    (tmp_path / "out.onnx.data").unlink()
