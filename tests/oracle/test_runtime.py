"""Finding ONNX Runtime, and reading inputs."""

import shutil
import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
from harness import ONNX_DATA, PROGRAM, mantissa, report, save

ROOT = Path(__file__).parents[2]
LIBRARY = next((Path(onnxruntime.__file__).parent / "capi").glob("libonnxruntime.*[0-9]*"))
SUM = "g (float[N,2] a, int64[2] b) => (float[N,2] y) {f = Cast<to=1>(b) y = Add(a, f)}"


@pytest.mark.parametrize("place", ["VIRTUAL_ENV", "CONDA_PREFIX", "PATH", "program", "nowhere"])
def test_the_library_is_found(place, tmp_path):
    model = save(tmp_path / "m.onnx", SUM)
    prefix, program = tmp_path / "env [1]", shutil.copy(PROGRAM, tmp_path)
    folder = tmp_path / "onnxruntime" if place == "program" else prefix / "lib/python3.9/site-packages/onnxruntime/capi"
    folder.mkdir(parents=True)
    (folder / LIBRARY.name).symlink_to(LIBRARY)
    (prefix / "bin").mkdir(parents=True)
    (prefix / "bin/python3").touch(0o755)
    env = {place: str(prefix / "bin" if place == "PATH" else prefix)}
    done = subprocess.run([program, "measure", model], env=env, capture_output=True, text=True, check=False)
    if place == "nowhere" and done.returncode == 0:
        pytest.skip("the system has its own ONNX Runtime")
    assert done.returncode == (2 if place == "nowhere" else 0), done.stderr
    assert ("pip install onnxruntime" in done.stderr) == (place == "nowhere")


@pytest.mark.parametrize("version", ["versions/3.12.1", "installs/python/3.12.1"])
def test_the_library_is_found_behind_a_shim(version, tmp_path):
    folder = tmp_path / version / "lib/python3.12/site-packages/onnxruntime/capi"
    folder.mkdir(parents=True)
    (folder / LIBRARY.name).symlink_to(LIBRARY)
    (tmp_path / "shims").mkdir()
    (tmp_path / "shims/python3").touch(0o755)
    command = [shutil.copy(PROGRAM, tmp_path), "measure", save(tmp_path / "m.onnx", SUM)]
    subprocess.run(command, env={"PATH": str(tmp_path / "shims")}, capture_output=True, check=True)


def output_range(model, inputs):
    result = report("measure", model, "--inputs", inputs)
    return result["samples"], result["outputs"][0]["min"], result["outputs"][0]["max"]


def test_each_layout_of_samples(tmp_path):
    model, b = save(tmp_path / "m.onnx", SUM), np.int32([10, 20])
    for folder in ("several", "named", "nested/first", "nested/second"):
        (tmp_path / folder).mkdir(parents=True)
    np.savez(tmp_path / "positional.npz", np.ones((1, 2)), b)
    for rows in (1, 2, 3):
        np.savez_compressed(tmp_path / f"several/{rows}.npz", a=np.full((rows, 2), rows), b=b, label=np.zeros(1))
    for folder, value in (("named", 4), ("nested/first", 5), ("nested/second", 6)):
        np.save(tmp_path / folder / "a.npy", np.full((1, 2), value, ml_dtypes.bfloat16))
        np.save(tmp_path / folder / "b.npy", b.astype(">f8"))
    assert output_range(model, tmp_path / "positional.npz") == (1, 11, 21)
    assert output_range(model, tmp_path / "several") == (3, 11, 23)
    assert output_range(model, tmp_path / "named") == (1, 14, 24)
    assert output_range(model, tmp_path / "nested") == (2, 15, 26)


@pytest.mark.parametrize("inputs", [".", "test_data_set_0"])
def test_onnx_test_data(inputs):
    case = ONNX_DATA / "node/test_gemm_all_attributes"
    want = onnx.numpy_helper.to_array(onnx.load_tensor(case / "test_data_set_0/output_0.pb"))
    assert output_range(case / "model.onnx", case / inputs) == pytest.approx((1, want.min(), want.max()))


def test_a_default_is_replaced_only_when_it_is_fed(tmp_path):
    model = save(tmp_path / "m.onnx", "g (float[1] x, float[1] w) => (float[1] y) {y = Mul(x, w)}", w=np.float32([2]))
    np.savez(tmp_path / "x.npz", x=[3.0])
    np.savez(tmp_path / "both.npz", x=[3.0], w=[5.0])
    assert output_range(model, tmp_path / "x.npz") == (1, 6, 6)
    assert output_range(model, tmp_path / "both.npz") == (1, 15, 15)


@pytest.mark.parametrize(
    "arrays, words",
    [
        ({"a": np.zeros((1, 3)), "b": [1, 2]}, ["'a'", "f32[N,2]", "f64[1,3]"]),
        ({"a": np.zeros((1, 2)), "b": [1.5, 2]}, ["'b'", "i64[2]", "1.5"]),
        ({"a": np.zeros((1, 2)), "B": [1, 2]}, ["'b'", "i64[2]", "'B'"]),
        ({"a": np.array(["text"]), "b": [1, 2]}, ["'a'", "strings"]),
    ],
)
def test_a_mismatch_is_explained(arrays, words, tmp_path):
    np.savez(tmp_path / "in.npz", **arrays)
    said = mantissa("measure", save(tmp_path / "m.onnx", SUM), "--inputs", tmp_path / "in.npz", expect=[2]).stderr
    assert all(word in said for word in words), said


@pytest.mark.parametrize("damage", ["cut", "flipped"])
def test_a_damaged_archive_is_refused(damage, tmp_path):
    np.savez(tmp_path / "in.npz", a=np.ones((100, 2)), b=[1, 2])
    data = bytearray((tmp_path / "in.npz").read_bytes())
    data[1000] ^= 1
    (tmp_path / "in.npz").write_bytes(data[:1500] if damage == "cut" else data)
    said = mantissa("measure", save(tmp_path / "m.onnx", SUM), "--inputs", tmp_path / "in.npz", expect=[2]).stderr
    assert "damaged" in said
