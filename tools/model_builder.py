"""Builds ONNX models with seeded weights, named as PyTorch's exporter would name them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike, NDArray
from onnx import TensorProto, helper, numpy_helper

Shape = Sequence[int | str]


class Builder:
    """Appends to one model. Floats are stored as `dtype`, and weights go to the file `data` if there is one."""

    def __init__(self, name: str, opset: int, dtype: DTypeLike = np.float32, data: BinaryIO | None = None) -> None:
        opsets = [helper.make_opsetid("", opset)]
        self.model = helper.make_model(
            helper.make_graph([], name, [], []),
            opset_imports=opsets,
            ir_version=max(4, helper.find_min_ir_version_for(opsets)),
            producer_name="mantissa",
        )
        self.graph, self.opset, self.data = self.model.graph, opset, data
        self.dtype = np.dtype(dtype)
        self.rng = np.random.default_rng(0)
        self.path: list[str] = []
        self.uses: Counter[str] = Counter()

    @contextmanager
    def scope(self, name: str) -> Iterator[None]:
        self.path.append(name)
        yield
        self.path.pop()

    def describe(self, name: str, shape: Shape, dtype: DTypeLike | None = None) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(name, type_number(dtype or self.dtype), shape)

    def input(self, name: str, shape: Shape, dtype: DTypeLike | None = None) -> str:
        self.graph.input.append(self.describe(name, shape, dtype))
        return name

    def output(self, name: str, shape: Shape, dtype: DTypeLike | None = None) -> None:
        """Makes the last node's result an output."""
        self.graph.node[-1].output[0] = name
        self.graph.output.append(self.describe(name, shape, dtype))

    def op(self, kind: str, *inputs: str, domain: str | None = None, **attributes: Any) -> str:
        stem = "/".join(["", *self.path, kind])
        name = f"{stem}_{self.uses[stem]}" if self.uses[stem] else stem
        self.uses[stem] += 1
        if domain and all(opset.domain != domain for opset in self.model.opset_import):
            self.model.opset_import.append(helper.make_opsetid(domain, 1))
        self.graph.node.append(helper.make_node(kind, inputs, [f"{name}_output_0"], name, domain=domain, **attributes))
        return f"{name}_output_0"

    def cast(self, x: str, dtype: DTypeLike) -> str:
        return self.op("Cast", x, to=type_number(dtype))

    def constant(self, value: ArrayLike, dtype: DTypeLike | None = None) -> str:
        return self.op("Constant", value=numpy_helper.from_array(np.asarray(value, dtype or self.dtype)))

    def ints(self, *values: int) -> str:
        return self.constant(values, np.int64)

    def normal(self, *shape: int, mean: float = 0, std: float = 1) -> NDArray[np.float32]:
        values = self.rng.standard_normal(shape, np.float32)
        values *= std
        values += mean
        return values

    def weight(self, name: str, value: ArrayLike, dtype: DTypeLike | None = None) -> str:
        name, values = ".".join([*self.path, name]), np.asarray(value, dtype or self.dtype)
        if self.data is None or values.size < 1024:
            self.graph.initializer.append(numpy_helper.from_array(values, name))
        else:
            self.refer(name, values.shape, values.dtype, Path(self.data.name).name, self.data.tell())
            self.data.write(values.data)
        return name

    def refer(self, name: str, shape: Sequence[int], dtype: DTypeLike, file: str, offset: int) -> int:
        """Adds an initializer whose data lies in another file. Returns its size in bytes."""
        size = int(np.prod(shape)) * np.dtype(dtype).itemsize
        tensor = self.graph.initializer.add(
            name=name, data_type=type_number(dtype), dims=shape, data_location=TensorProto.EXTERNAL
        )
        for key, text in dict(location=file, offset=offset, length=size).items():
            tensor.external_data.add(key=key, value=str(text))
        return size

    def linear(self, name: str, x: str, width_in: int, width_out: int) -> str:
        with self.scope(name):
            y = self.op("MatMul", x, self.weight("weight", self.normal(width_in, width_out, std=width_in**-0.5)))
            return self.op("Add", y, self.weight("bias", self.normal(width_out, std=0.02)))

    def layer_norm(self, name: str, x: str, width: int, epsilon: float = 1e-5) -> str:
        """Spelt out below opset 17, as exporters do."""
        with self.scope(name):
            gain = self.weight("weight", self.normal(width, mean=1, std=0.05))
            bias = self.weight("bias", self.normal(width, std=0.02))
            if self.opset >= 17:
                return self.op("LayerNormalization", x, gain, bias, axis=-1, epsilon=epsilon)
            centred = self.op("Sub", x, self.op("ReduceMean", x, axes=[-1]))
            variance = self.op("ReduceMean", self.op("Pow", centred, self.constant(2)), axes=[-1])
            deviation = self.op("Sqrt", self.op("Add", variance, self.constant(epsilon)))
            return self.op("Add", self.op("Mul", self.op("Div", centred, deviation), gain), bias)

    def gelu(self, x: str) -> str:
        with self.scope("act"):
            gate = self.op("Add", self.op("Erf", self.op("Div", x, self.constant(2**0.5))), self.constant(1))
            return self.op("Mul", self.op("Mul", x, gate), self.constant(0.5))

    def attention(self, x: str, width: int, heads: int, mask: str | None = None) -> str:
        def split(name: str, order: list[int]) -> str:
            per_head = self.op("Reshape", self.linear(name, x, width, width), self.ints(0, 0, heads, width // heads))
            return self.op("Transpose", per_head, perm=order)

        with self.scope("attention"):
            query, key, value = split("query", [0, 2, 1, 3]), split("key", [0, 2, 3, 1]), split("value", [0, 2, 1, 3])
            scores = self.scale(self.op("MatMul", query, key), (width // heads) ** -0.5)
            if mask:
                scores = self.op("Add", scores, mask)
            context = self.op("MatMul", self.op("Softmax", scores, axis=-1), value)
            merged = self.op("Reshape", self.op("Transpose", context, perm=[0, 2, 1, 3]), self.ints(0, 0, width))
            return self.linear("output", merged, width, width)

    def scale(self, x: str, factor: float) -> str:
        return self.op("Mul", x, self.constant(factor))

    def mlp(self, x: str, width: int) -> str:
        with self.scope("mlp"):
            return self.linear("down", self.gelu(self.linear("up", x, width, 4 * width)), 4 * width, width)

    def padding_mask(self, attention_mask: str) -> str:
        """Zero for a token and float32's lowest value for padding, to add to attention scores."""
        present = self.cast(self.op("Unsqueeze", attention_mask, self.ints(1, 2)), self.dtype)
        return self.op("Mul", self.op("Sub", self.constant(1), present), self.constant(np.finfo(np.float32).min))

    def block(self, name: str, x: str, width: int, heads: int, mask: str | None = None, epsilon: float = 1e-5) -> str:
        """A pre-norm transformer block."""
        with self.scope(name):
            x = self.op("Add", x, self.attention(self.layer_norm("norm1", x, width, epsilon), width, heads, mask))
            return self.op("Add", x, self.mlp(self.layer_norm("norm2", x, width, epsilon), width))


def type_number(dtype: DTypeLike) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
