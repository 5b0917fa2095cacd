"""ONNX's own test models, converted: each result is valid, and in f16 it runs wherever the original does."""

import onnx
import onnxruntime as ort
import pytest
from harness import ONNX_DATA, T, interface, mantissa, typed_nodes
from onnx import numpy_helper

INVALID = (onnx.checker.ValidationError, onnx.shape_inference.InferenceError)
MODELS = sorted(ONNX_DATA.glob("*/*/model.onnx")) + sorted(ONNX_DATA.glob("light/*.onnx"))
every_model = pytest.mark.parametrize("path", MODELS, ids=lambda p: p.parent.name if p.stem == "model" else p.stem)


def with_floats(path):
    try:
        onnx.checker.check_model(path, full_check=True)
    except INVALID:
        pytest.skip("onnx rejects this model")
    model = onnx.load(path)
    if not any(T.FLOAT in inputs + outputs for _, inputs, outputs in typed_nodes(model)):
        pytest.skip("no f32 value")
    return model


def conversions(path, folder, target):
    """The careful and the complete conversion, valid and unchanged by a second run; or none, and the refusal."""
    script = ""
    for name, options in ("careful", ""), ("complete", "--all --convert-io"):
        step = f"apply convert --to {target} {options}\nexport '{folder}/{name}"
        script += f"{step}.onnx'\n{step}-again.onnx'\n"
    done = mantissa("script", path, "-", stdin=script, expect=(0, 2))
    if done.returncode:
        return [], done.stderr
    results = [folder / "careful.onnx", folder / "complete.onnx"]
    for result in results:
        onnx.checker.check_model(result, full_check=True)
        assert result.read_bytes() == result.with_stem(result.stem + "-again").read_bytes()
    return results, None


def load(path):
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    return ort.InferenceSession(path, options, ["CPUExecutionProvider"])


def given_inputs(path, runner):
    """The test's own inputs, or None unless there is a plain tensor for each."""
    feeds = {}
    for index, info in enumerate(runner.get_inputs()):
        file = path.parent / f"test_data_set_0/input_{index}.pb"
        if not (info.type.startswith("tensor") and file.exists()):
            return None
        feeds[info.name] = numpy_helper.to_array(onnx.load_tensor(file))
    return feeds


def original_run(path):
    """Whether ONNX Runtime loads the model, and the inputs if it also runs on them."""
    try:
        runner = load(path)
    except Exception:  # ONNX Runtime's errors have no other common base
        return False, None
    try:
        feeds = given_inputs(path, runner)
        if feeds is not None:
            runner.run(None, feeds)
    except Exception:
        return True, None
    return True, feeds


@every_model
def test_f16(path, tmp_path):
    model = with_floats(path)
    (careful, complete), _ = conversions(path, tmp_path, "f16")
    assert interface(onnx.load(careful)) == interface(model)
    if path.parent.name == "light":
        return  # loading these builds hundreds of megabytes of weights
    loads, feeds = original_run(path)
    if loads:
        load(complete)
        runner = load(careful)
        if feeds is not None:
            runner.run(None, feeds)


@every_model
def test_bf16(path, tmp_path):
    with_floats(path)
    _, refusal = conversions(path, tmp_path, "bf16")
    if refusal:  # the only true reason: the opset that bf16 needs cannot be reached
        assert "bf16 needs opset " in refusal
        opset = refusal.partition("bf16 needs opset ")[2].split()[0]
        mantissa("preview", path, "raise-opset", "--to", opset, expect=[2])
