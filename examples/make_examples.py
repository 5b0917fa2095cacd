#!/usr/bin/env python3
"""Writes the example models, with seeded weights, into the given folder or beside this script."""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from ml_dtypes import bfloat16, float8_e4m3fn, float8_e4m3fnuz
from numpy.typing import NDArray
from onnx import helper, numpy_helper

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tools"))
from model_builder import Builder

WIDTH, HEADS, VOCABULARY = 32, 4, 128
GRAPHCORE = "ai.graphcore"


class PortedBuilder(Builder):
    """Writes scalar products and the MLP as PopART does."""

    def scale(self, x: str, factor: float) -> str:
        return self.op("BinaryConstScalar", x, domain=GRAPHCORE, op="Mul", value=factor, scalar_in_index=1)

    def float8_linear(self, name: str, x: str, width_in: int, width_out: int, log2_scale: Any) -> str:
        """Activations are stored times 2^3 and weights times 2^7, so the product wants 2^-10."""
        with self.scope(name):
            x_scale = self.weight("input_log2_scale", 3, np.int32)
            x = self.op("Pow2ScaleThenCast", x, x_scale, domain=GRAPHCORE, to="FLOAT8_143")
            weight = self.weight("weight", self.normal(width_in, width_out, std=128 * width_in**-0.5), float8_e4m3fnuz)
            return self.op("MatMul", x, weight, self.weight("log2_scale", log2_scale, np.int32))

    def mlp(self, x: str, width: int) -> str:
        outer, self.dtype = self.dtype, np.dtype(np.float16)  # what float8 products give
        with self.scope("mlp"):
            hidden = self.float8_linear("up", self.cast(x, self.dtype), width, 4 * width, -10)
            # The fault: a scale must be a scalar, and this one has shape [1].
            result = self.float8_linear("down", self.gelu(hidden), 4 * width, width, [-10])
            self.dtype = outer
            return self.cast(result, outer)


def transformer_block(b: Builder) -> Builder:
    shape: list[int | str] = ["batch", "tokens", WIDTH]
    b.block("block", b.input("hidden_states", shape), WIDTH, HEADS)
    b.output("output", shape)
    return b


def amplify(b: Builder, name: str, index: Any, factor: float) -> None:
    tensor = next(tensor for tensor in b.graph.initializer if tensor.name == name)
    values = numpy_helper.to_array(tensor).copy()
    values[index] *= factor
    tensor.CopyFrom(numpy_helper.from_array(values, name))


def encoder(depth: int = 2, faulty: int = 1) -> Builder:
    """Sound in f32. The file shows three f16 hazards (mask, epsilon, squares); only a run shows the fourth."""
    b = Builder("encoder", 14)
    ids, attention_mask = (b.input(name, ["batch", "tokens"], np.int64) for name in ("input_ids", "attention_mask"))
    with b.scope("embeddings"):
        x = b.op("Gather", b.weight("weight", b.normal(VOCABULARY, WIDTH)), ids)
    mask = b.padding_mask(attention_mask)
    with b.scope("encoder"):
        for layer in range(depth):
            x = b.block(f"layer.{layer}", x, WIDTH, HEADS, mask, epsilon=1e-12)
        x = b.layer_norm("norm", x, WIDTH, epsilon=1e-12)
    b.linear("classifier", x, WIDTH, 9)
    b.output("logits", ["batch", "tokens", 9])

    # As in T5: each weight of this MLP fits f16, but a few channels of its result do not.
    amplify(b, f"encoder.layer.{faulty}.mlp.up.weight", ..., 60)
    amplify(b, f"encoder.layer.{faulty}.mlp.down.weight", ..., 150)
    amplify(b, f"encoder.layer.{faulty}.mlp.down.weight", np.s_[:, [5, 19]], 12)
    return b


def encoder_inputs() -> dict[str, Any]:
    present = np.arange(16) < np.array([[16], [11], [7], [13]])
    ids = np.random.default_rng(1).integers(1, VOCABULARY, present.shape)
    return dict(input_ids=ids * present, attention_mask=present.astype(np.int64))


def kernel(b: Builder, channels_in: int, channels_out: int) -> NDArray[np.float32]:
    return b.normal(channels_out, channels_in, 3, 3, std=(4.5 * channels_in) ** -0.5)


def classifier(float8: bool) -> Builder:
    """A network, or its Q/DQ form. There each stage but the first has one fault of a careless quantiser."""
    b = Builder("classifier", 19)

    def stored(values: NDArray[np.float32], largest_at: float = 448, nan_at: int | None = None) -> str:
        if not float8:
            return b.weight("weight", values)
        scale = abs(values).max() / largest_at
        codes = np.clip(values / scale, -448, 448)
        if nan_at is not None:
            codes.flat[nan_at] = np.nan
        return b.op("DequantizeLinear", b.weight("weight", codes, float8_e4m3fn), b.weight("weight_scale", scale))

    def stage(name: str, x: str, channels: tuple[int, int], zero_point: float = 0, **faults: Any) -> str:
        with b.scope(name):
            if float8:
                pair = b.weight("input_scale", 1 / 32), b.weight("input_zero_point", zero_point, float8_e4m3fn)
                x = b.op("DequantizeLinear", b.op("QuantizeLinear", x, *pair), *pair)
            weight, bias = stored(kernel(b, *channels), **faults), b.weight("bias", b.normal(channels[1], std=0.05))
            return b.op("Relu", b.op("Conv", x, weight, bias, kernel_shape=[3, 3], pads=[1] * 4))

    x = stage("stem", b.input("pixels", ["batch", 3, 32, 32]), (3, 16))
    with b.scope("layer1"):
        branch = stage("conv1", x, (16, 16), zero_point=8)
        x = b.op("Add", x, stage("conv2", branch, (16, 16), nan_at=77))
        x = b.op("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2])
    with b.scope("layer2"):
        branch = stage("conv1", x, (16, 32), largest_at=2500)
        x = b.op("Add", x, stage("conv2", branch, (32, 16), largest_at=3))
    with b.scope("head"):
        pooled = b.op("Flatten", b.op("GlobalAveragePool", x))
        b.op("Gemm", pooled, stored(b.normal(10, 16, std=0.25)), b.weight("bias", b.normal(10, std=0.05)), transB=1)
    b.output("logits", ["batch", 10])
    return b


def cnn_opset8() -> Builder:
    """An old export in f16, with integer Constant nodes that its opset does not allow."""
    b = Builder("cnn", 8, np.float16)
    x = b.cast(b.input("image", [1, 3, 32, 32], np.uint8), np.float16)
    x = b.op("Div", x, b.constant(255))
    for index, channels in enumerate([(3, 8), (8, 16), (16, 16)]):
        with b.scope(f"features.{index}"):
            x = b.op("Conv", x, b.weight("conv.weight", kernel(b, *channels)), kernel_shape=[3, 3], pads=[1] * 4)
            means = dict(weight=1, bias=0, running_mean=0, running_var=1)
            norm = [b.weight(f"bn.{name}", b.normal(channels[1], mean=mean, std=0.1)) for name, mean in means.items()]
            x = b.op("Relu", b.op("BatchNormalization", x, *norm))
            x = b.op("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2])
    batch = b.op("Unsqueeze", b.op("Gather", b.op("Shape", x), b.constant(0, np.int64)), axes=[0])
    x = b.op("Reshape", x, b.op("Concat", batch, b.ints(-1), axis=0))
    b.op("Softmax", b.linear("classifier", x, 256, 10))
    b.output("probabilities", [1, 10])
    return b


def attention() -> Builder:
    """One head, whose scores are scaled only after the product that overflows f16."""
    b = Builder("attention", 17)
    q, k, v = b.input("q", [4, 32]), b.input("k", [6, 32]), b.input("v", [6, 8])
    scores = b.scale(b.op("MatMul", q, b.op("Transpose", k)), 2**-16)
    b.op("MatMul", b.op("Softmax", scores), v)
    b.output("y", [4, 8])
    return b


def attention_inputs() -> dict[str, Any]:
    b = Builder("inputs", 17)
    return dict(q=b.normal(4, 32, std=100), k=b.normal(6, 32, std=100), v=b.normal(6, 8))


def popart_u8() -> Builder:
    """Float8 from a tool without the type: one weight's bits in u8, a run-time scale, and a scale that clips."""
    b = Builder("popart-u8", 19, np.float16)

    def narrow(x: str, log2_scale: str) -> str:
        return b.op("Pow2ScaleThenCast", x, log2_scale, domain=GRAPHCORE, to="FLOAT8_143")

    def widen(x: str, log2_scale: str) -> str:
        return b.op("CastThenPow2Scale", x, log2_scale, domain=GRAPHCORE)

    x, log2_scale = b.input("x", [4, WIDTH]), b.input("log2_scale", [], np.int32)
    x = widen(narrow(x, log2_scale), b.op("Neg", log2_scale))
    bits = b.normal(WIDTH, WIDTH, std=32).astype(float8_e4m3fnuz).view(np.uint8)
    x = b.op("MatMul", x, widen(b.weight("w", bits, np.uint8), b.weight("w_log2_scale", -7, np.int32)))
    with b.scope("head"):
        weight = narrow(b.weight("weight", b.normal(WIDTH, 8, std=0.2)), b.weight("log2_scale", 11, np.int32))
        b.op("MatMul", x, widen(weight, b.weight("inverse_log2_scale", -11, np.int32)))
    b.output("y", [4, 8])
    return b


def untidy() -> Builder:
    """What scripts leave behind: a function, a Dropout, idle Casts, a dead branch and a node out of order."""
    b = Builder("untidy", 17)
    body = [helper.make_node("Sigmoid", ["x"], ["gate"]), helper.make_node("Mul", ["x", "gate"], ["y"])]
    b.model.functions.append(helper.make_function("local", "Silu", ["x"], ["y"], body, b.model.opset_import))
    x = b.layer_norm("norm", b.input("input.1", ["batch", WIDTH]), WIDTH)
    x = b.op("Dropout", b.op("Silu", b.linear("hidden", x, WIDTH, WIDTH), domain="local"))
    b.linear("unused", x, WIDTH, 2)
    b.linear("head", b.cast(b.cast(x, np.float64), np.float32), WIDTH, 4)
    b.output("logits", ["batch", 4])
    b.graph.node.append(b.graph.node.pop(0))
    return b


def main() -> None:
    folder = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent
    examples = {
        "ported-block": transformer_block(PortedBuilder("ported-block", 19, bfloat16)),
        "block-bf16": transformer_block(Builder("block", 17, bfloat16)),
        "classifier": classifier(float8=False),
        "classifier-fp8": classifier(float8=True),
        "cnn-opset8": cnn_opset8(),
        "encoder": encoder(),
        "attention": attention(),
        "popart-u8": popart_u8(),
        "untidy": untidy(),
    }
    for name, builder in examples.items():
        onnx.save(builder.model, folder / f"{name}.onnx")
    np.savez(folder / "encoder-inputs.npz", **encoder_inputs())
    np.savez(folder / "attention-inputs.npz", **attention_inputs())


if __name__ == "__main__":
    main()
