"""Exports that race, files that change under us, and broken files that must get a message."""

import fcntl
import json
import os
import resource
import subprocess

import numpy as np
import onnx
import pytest
from harness import PROGRAM, T, applied, findings, mantissa, normal, save
from onnx import helper, numpy_helper

MUL = "g (float[4096] x) => (float[4096] y) {y = Mul(x, w)}"


def test_a_pair_is_replaced_by_one_export_at_a_time(tmp_path):
    path, out = save(tmp_path / "m.onnx", MUL, w=normal(4096)), tmp_path / "out.onnx"
    halves = [applied(path, tmp_path, "convert", "--to", "f16").rename(tmp_path / "half.onnx"), path]
    folder = os.open(tmp_path, os.O_RDONLY)
    fcntl.flock(folder, fcntl.LOCK_EX)  # as an export holds it
    exports = [subprocess.Popen([PROGRAM, "export", model, out, "--external-data"]) for model in halves]
    with pytest.raises(subprocess.TimeoutExpired):
        exports[0].wait(0.5)
    assert not out.exists()
    os.close(folder)
    assert [export.wait(60) for export in exports] == [0, 0]
    assert sorted(mantissa("diff", model, out, expect=[0, 1]).returncode for model in halves) == [0, 1]


@pytest.mark.parametrize("then", ["rename", "unlink", "replace"])
def test_a_rewrite_is_noticed_when_the_name_has_gone(then, tmp_path):
    path = save(tmp_path / "m.onnx", MUL, w=normal(4096))
    os.utime(path, (1, 1))
    os.mkfifo(script := tmp_path / "script")
    with subprocess.Popen([PROGRAM, "script", path, script], stderr=subprocess.PIPE, text=True) as process:
        with open(script, "w") as lines:  # opens once the program has the model, and wants its script
            with open(path, "r+b") as file:
                file.seek(8192)
                file.write(bytes(256))
            path.rename(tmp_path / "moved") if then == "rename" else path.unlink()
            if then == "replace":
                path.touch()
            lines.write(f"export {tmp_path}/out.onnx")
        assert "changed by another program" in process.communicate()[1]
    assert not (tmp_path / "out.onnx").exists()


def test_more_data_files_than_may_be_open(tmp_path):
    weights = {f"w{n}": normal(2048, key=n) for n in range(80)}
    text = f"g (float[2048] x) => (float[2048] y) {{y = Sum(x, {', '.join(weights)})}}"
    model = onnx.load(path := save(tmp_path / "m.onnx", text, **weights))
    onnx.save(model, path, save_as_external_data=True, all_tensors_to_one_file=False)
    mantissa("export", path, tmp_path / "out.onnx", limits={resource.RLIMIT_NOFILE: 32})
    assert onnx.load(tmp_path / "out.onnx").graph.initializer[79].raw_data == weights["w79"].tobytes()


def test_external_data_in_training_info_goes_along(tmp_path):
    model = onnx.load(path := save(tmp_path / "m.onnx", MUL, w=normal(4096)))
    states = [normal(500, key=1), normal(3, key=2)]
    tensors = [T(name=f"s{n}", data_type=T.FLOAT, dims=s.shape, data_location=T.EXTERNAL) for n, s in enumerate(states)]
    for tensor, state in zip(tensors, states, strict=True):
        tensor.external_data.add(key="location", value=tensor.name)
        (tmp_path / tensor.name).write_bytes(state.tobytes())
    training = model.training_info.add()
    training.algorithm.initializer.extend([numpy_helper.from_array(normal(2), "inline"), tensors[0]])
    training.initialization.node.append(helper.make_node("Constant", [], ["c"], value=tensors[1]))
    path.write_bytes(model.SerializeToString())
    (out := tmp_path / "out").mkdir()
    mantissa("script", path, "-", stdin=f"export {out}/a.onnx\napply convert --to f16\nexport {out}/b.onnx")
    for name in "a.onnx", "b.onnx":
        [got] = onnx.load(out / name, load_external_data=False).training_info
        assert got.algorithm.initializer[0] == training.algorithm.initializer[0]
        carried = [got.algorithm.initializer[1], got.initialization.node[0].attribute[0].t]
        for tensor, state in zip(carried, states, strict=True):
            assert np.array_equal(numpy_helper.to_array(tensor, str(out)), state)
    (tmp_path / "s1").unlink()
    assert "'s1' is missing" in mantissa("export", path, out / "c.onnx", expect=[2]).stderr


def test_a_sparse_weight_with_too_many_values_is_a_finding(tmp_path):
    model = onnx.load(path := save(tmp_path / "m.onnx", MUL))
    values, indices = numpy_helper.from_array(normal(7), "w"), numpy_helper.from_array(np.arange(7))
    model.graph.sparse_initializer.add(values=values, indices=indices, dims=[1])
    onnx.save(model, path)
    assert "more values than" in findings(path, "--target", "f16", severity=["error"])[0]["message"]


def test_bypass_of_an_if_that_returns_itself(tmp_path):
    text = """g (float[2] x, bool c) => (float[2] y) {
        y = Neg(x) [self] t = If(c) <then_branch = a () => (t) {}, else_branch = b () => (t) {}>}"""
    onnx.save(onnx.parser.parse_model('<ir_version: 10, opset_import: ["": 15]>' + text), path := tmp_path / "m.onnx")
    assert [node.op_type for node in onnx.load(applied(path, tmp_path, "bypass", "self")).graph.node] == ["Neg"]


def broken_model(path, dead, undefined):
    model = onnx.load(save(path, "g (float[2] x) => (float[2] y) {y = Neg(x)}"))
    for n in range(dead):
        model.graph.node.add(op_type="Abs", input=["x"], output=[f"dead{n}"])
    if undefined:
        model.graph.node[0].input[0] = undefined
    onnx.save(model, path)
    return path


def test_sarif_describes_rules_and_escapes_braces(tmp_path):
    path = broken_model(tmp_path / "m.onnx", 0, "a{0}")
    [run] = json.loads(mantissa("check", path, "--sarif", expect=[1]).stdout)["runs"]
    assert all(0 < len(rule["fullDescription"]["text"]) <= 1024 for rule in run["tool"]["driver"]["rules"])
    assert "'a{{0}}'" in run["results"][0]["message"]["text"]


def test_a_full_sarif_log_keeps_the_errors(tmp_path):
    many, last = broken_model(tmp_path / "many.onnx", 25010, None), broken_model(tmp_path / "last.onnx", 0, "a")
    [run] = json.loads(mantissa("check", many, last, "--sarif", expect=[1]).stdout)["runs"]
    assert len(run["results"]) == 25000
    assert run["results"][-1]["level"] == "error"
    [cut] = run["invocations"][0]["toolExecutionNotifications"]
    assert "leaves out 1" in cut["message"]["text"]
