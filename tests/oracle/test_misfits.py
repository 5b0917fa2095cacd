"""shape-mismatch on random single operators: it reports nothing that runs, and misses little that does not."""

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from harness import findings
from onnx import TensorProto, helper, numpy_helper

TRIALS = 150


class Trial:
    """One node with small random shapes. Names begin with `prefix`, so that many fit in one model."""

    def __init__(self, random, prefix):
        self.random, self.prefix, self.feeds, self.constants = random, prefix, {}, []

    def ints(self, low, high, count=None):
        return self.random.integers(low, high + 1, count).tolist()

    def data(self, least, most=None):
        name = f"{self.prefix}x{len(self.feeds)}"
        self.feeds[name] = np.ones(self.ints(1, 3, self.ints(least, most or least)), np.float32)
        return name

    def list(self, values):
        self.constants.append(numpy_helper.from_array(np.array(values, np.int64), f"{self.prefix}list"))
        return self.constants[-1].name


def repeated(trial, count):
    return [trial.data(1)] * count


CASES = {
    "Add": lambda t: ([t.data(0, 3), t.data(0, 3)], {}),
    "Sum": lambda t: ([t.data(0, 2), t.data(0, 2), t.data(0, 2)], {}),
    "MatMul": lambda t: ([t.data(1, 4), t.data(1, 4)], {}),
    "Gemm": lambda t: ([t.data(2), t.data(2), t.data(0, 2)], {"transA": t.ints(0, 1), "transB": t.ints(0, 1)}),
    "Concat": lambda t: ([t.data(1, 2), t.data(1, 2)], {"axis": t.ints(-2, 2)}),
    "Split": lambda t: ([t.data(1, 2), t.list(t.ints(1, 2, 2))], {"axis": t.ints(-2, 2)}),
    "Reshape": lambda t: ([t.data(2), t.list([t.ints(-1, 3), t.ints(0, 3)])], {}),
    "Expand": lambda t: ([t.data(0, 3), t.list(t.ints(1, 3, t.ints(1, 3)))], {}),
    "Squeeze": lambda t: ([t.data(1, 3), t.list(t.ints(-3, 3, 1))], {}),
    "Unsqueeze": lambda t: ([t.data(0, 2), t.list(t.ints(-4, 4, 1))], {}),
    "ReduceSum": lambda t: ([t.data(1, 3), t.list(t.ints(-3, 3, 1))], {}),
    "Softmax": lambda t: ([t.data(1, 3)], {"axis": t.ints(-4, 3)}),
    "Flatten": lambda t: ([t.data(1, 3)], {"axis": t.ints(-4, 4)}),
    "Transpose": lambda t: ([t.data(2, 3)], {"perm": t.ints(0, 2, t.ints(2, 3))}),
    "Conv": lambda t: ([t.data(3), t.data(3), t.data(1)], {"pads": [1, 1]}),
    "ConvTranspose": lambda t: ([t.data(3), t.data(3), t.data(1)], {}),
    "BatchNormalization": lambda t: ([t.data(2, 3), *repeated(t, 4)], {}),
    "InstanceNormalization": lambda t: ([t.data(3), *repeated(t, 2)], {}),
    "LayerNormalization": lambda t: ([t.data(1, 3), t.data(1)], {}),
}
# The axis of the weights that a bias must match. ONNX Runtime is not relied on to check that before it reads it.
HAS_BIAS = {"Conv": 0, "ConvTranspose": 1}


def model_of(trials):
    feeds = {name: array for trial in trials for name, array in trial.feeds.items()}
    inputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, array.shape) for name, array in feeds.items()]
    outputs = [onnx.ValueInfoProto(name=name) for trial in trials for name in trial.node.output]
    constants = [constant for trial in trials for constant in trial.constants]
    graph = helper.make_graph([trial.node for trial in trials], "trials", inputs, outputs, constants)
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)])


def runs(trial):
    if trial.node.op_type in HAS_BIAS:
        _, weights, bias = trial.feeds.values()
        if bias.size < weights.shape[HAS_BIAS[trial.node.op_type]]:
            return False
    options = ort.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    try:
        ort.InferenceSession(model_of([trial]).SerializeToString(), options).run(None, trial.feeds)
    except Exception:  # ONNX Runtime's errors have no common class
        return False
    return True


@pytest.mark.parametrize("op", CASES)
def test_the_rule_agrees_with_onnx_runtime(op, tmp_path):
    random = np.random.default_rng(0)
    trials = [Trial(random, f"t{index}") for index in range(TRIALS)]
    for trial in trials:
        inputs, attributes = CASES[op](trial)
        outputs = [f"{trial.prefix}y{slot}" for slot in range(2 if op == "Split" else 1)]
        trial.node = helper.make_node(op, inputs, outputs, trial.prefix, **attributes)
    onnx.save(model_of(trials), tmp_path / "trials.onnx")
    reported = {f["node"] for f in findings(tmp_path / "trials.onnx") if f["rule"] == "shape-mismatch"}
    failing = {trial.prefix for trial in trials if not runs(trial)}
    assert 0 < len(failing) < TRIALS
    assert reported <= failing
    assert len(reported) >= 0.9 * len(failing)
