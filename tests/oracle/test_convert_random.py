"""Random models of mixed types, with Casts, subgraphs and shared weights, through the passes that retype."""

import random

import numpy as np
import onnx
import pytest
from harness import T, error, interface, mantissa, nodes, sample, session
from onnx import helper, numpy_helper
from true_rounding import run_true

FLOATS = [T.FLOAT, T.FLOAT, T.FLOAT16, T.DOUBLE]
UNARY = ["Tanh", "Neg", "Identity", "Transpose", "Transpose"]


class Builder:
    """Every value has the shape [size, size], so that any operand fits."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.size = self.random.choice([2, 40])  # weights that are copied, or weights that are cast
        self.names = (f"v{number}" for number in range(10**6))
        self.weights = [numpy_helper.from_array(np.array(2), "trips")]

    def info(self, name, dtype):
        return helper.make_tensor_value_info(name, dtype, [self.size] * 2)

    def add(self, graph, op, inputs, dtype, **attributes):
        name = next(self.names)
        graph["nodes"].append(helper.make_node(op, inputs, [name], name, **attributes))
        graph["values"].append((name, dtype))
        return name

    def operand(self, graph, dtype):
        name, own = self.random.choice(graph["values"][-8:])
        return name if own == dtype else self.add(graph, "Cast", [name], dtype, to=dtype)

    def constant(self, graph, dtype):
        array = np.full([self.size] * 2, self.random.uniform(0.5, 1), helper.tensor_dtype_to_np_dtype(dtype))
        if self.random.random() < 0.5:
            return self.add(graph, "Constant", [], dtype, value=numpy_helper.from_array(array))
        self.weights.append(numpy_helper.from_array(array, next(self.names)))
        graph["values"].append((self.weights[-1].name, dtype))
        return self.weights[-1].name

    def body(self, outer, dtype, depth, loops):
        state = next(self.names)
        graph = {"nodes": [], "values": outer["values"] + [(state, dtype)] * loops}
        self.grow(graph, 3, depth + 1)
        source = self.operand(graph, dtype)
        op, attributes = self.random.choice([("Cast", {"to": dtype}), ("Tanh", {}), ("Identity", {})])
        inputs, outputs = [], [self.info(self.add(graph, op, [source], dtype, **attributes), dtype)]
        if loops:
            count, go, again = (next(self.names) for _ in range(3))
            graph["nodes"].append(helper.make_node("Identity", [go], [again]))
            scalar = helper.make_tensor_value_info
            inputs = [scalar(count, T.INT64, []), scalar(go, T.BOOL, []), self.info(state, dtype)]
            outputs.insert(0, scalar(again, T.BOOL, []))
        return helper.make_graph(graph["nodes"], state, inputs, outputs)

    def grow(self, graph, count, depth):
        for _ in range(count):
            name, dtype = self.random.choice(graph["values"][-4:])
            other = self.random.choice(FLOATS)
            kind = self.random.choice(["unary", "binary"] * 3 + ["cast", "like", "weight"] + ["If", "Loop"][depth:])
            if kind == "unary":
                self.add(graph, self.random.choice(UNARY), [name], dtype)
            elif kind == "binary":
                self.add(graph, self.random.choice(["Max", "Min"]), [name, self.operand(graph, dtype)], dtype)
            elif kind == "cast":
                self.add(graph, "Cast", [name], other, to=other)
            elif kind == "like":
                self.add(graph, "CastLike", [name, self.operand(graph, other)], other)
            elif kind == "weight":
                self.add(graph, "Mul", [name, self.constant(graph, dtype)], dtype)
            elif kind == "If":
                first, second = (self.body(graph, dtype, depth, False) for _ in range(2))
                self.add(graph, "If", ["yes"], dtype, then_branch=first, else_branch=second)
            else:
                self.add(graph, "Loop", ["trips", "yes", name], dtype, body=self.body(graph, dtype, depth, True))

    def model(self):
        inputs = [("x", T.FLOAT), ("z", self.random.choice(FLOATS))]
        graph = {"nodes": [], "values": list(inputs)}
        self.grow(graph, 12, 0)
        outputs = [graph["values"][-1], *self.random.sample(graph["values"][:-1], 3)]
        taken, given = ([self.info(*value) for value in values] for values in (inputs, outputs))
        main = helper.make_graph(graph["nodes"], "g", taken, given, self.weights)
        main.input.append(helper.make_tensor_value_info("yes", T.BOOL, []))
        return helper.make_model(main, ir_version=9, opset_imports=[helper.make_opsetid("", 19)])


def run_twice(path, step):
    """The result of a step, which is valid, and which the same step leaves alone."""
    first, second = path.with_name("first.onnx"), path.with_name("second.onnx")
    mantissa("script", path, "-", stdin="".join(f"apply {step}\nexport '{out}' --force\n" for out in (first, second)))
    onnx.checker.check_model(first, full_check=True)
    assert first.read_bytes() == second.read_bytes(), step
    return onnx.load(first)


@pytest.mark.parametrize("seed", range(40))
def test_every_step_keeps_the_model_valid_and_its_results(seed, tmp_path):
    builder, path = Builder(seed), tmp_path / "model.onnx"
    model = builder.model()
    onnx.save(model, path)
    feeds = sample(model)
    want = run_true(model, feeds)
    assert error(run_true(run_twice(path, "fold-casts"), feeds), want) == 0

    lasting = [n.name for n in nodes(model) if n.name and n.op_type not in ("Cast", "CastLike", "Constant")]
    some = ",".join(builder.random.sample(lasting, min(3, len(lasting))))
    for step in (
        "convert --to f16",
        "convert --to f32",
        f"convert --to f16 --keep {some}",
        f"convert --to f16 --all --convert-io --leave {some}",
        f"convert --to bf16 --only {some}",
        f"set-precision {some} --to f16",
        f"set-precision {some} --to f32",
    ):
        result = run_twice(path, step)
        assert "--convert-io" in step or interface(result) == interface(model)
        assert error(run_true(result, feeds), want) < 3e-2, step
        if "bf16" not in step:
            session(tmp_path / "first.onnx", "ORT_ENABLE_ALL")
