#!/usr/bin/env python3
"""Writes the example models, with seeded weights, into the given folder or beside this script."""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from ml_dtypes import bfloat16, float8_e4m3fn, float8_e4m3fnuz
from numpy.typing import NDArray
from onnx import numpy_helper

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


def encoder() -> Builder:
    """Sound in f32. The file shows three f16 hazards (mask, epsilon, squares); only a run shows the fourth."""
    b = Builder("encoder", 14)
    ids, attention_mask = (b.input(name, ["batch", "tokens"], np.int64) for name in ("input_ids", "attention_mask"))
    with b.scope("embeddings"):
        x = b.op("Gather", b.weight("weight", b.normal(VOCABULARY, WIDTH)), ids)
    mask = b.padding_mask(attention_mask)
    with b.scope("encoder"):
        for layer in range(2):
            x = b.block(f"layer.{layer}", x, WIDTH, HEADS, mask, epsilon=1e-12)
        x = b.layer_norm("norm", x, WIDTH, epsilon=1e-12)
    b.linear("classifier", x, WIDTH, 9)
    b.output("logits", ["batch", "tokens", 9])

    # As in T5: each weight of the last MLP fits f16, but a few channels of its result do not.
    amplify(b, "encoder.layer.1.mlp.up.weight", ..., 60)
    amplify(b, "encoder.layer.1.mlp.down.weight", ..., 150)
    amplify(b, "encoder.layer.1.mlp.down.weight", np.s_[:, [5, 19]], 12)
    return b


def encoder_inputs() -> dict[str, Any]:
    present = np.arange(16) < np.array([[16], [11], [7], [13]])
    ids = np.random.default_rng(1).integers(1, VOCABULARY, present.shape)
    return dict(input_ids=ids * present, attention_mask=present.astype(np.int64))


def kernel(b: Builder, channels_in: int, channels_out: int) -> NDArray[np.float32]:
    return b.normal(channels_out, channels_in, 3, 3, std=(4.5 * channels_in) ** -0.5)


def classifier_float8() -> Builder:
    """A Q/DQ network. Each stage but the first has one fault of a careless quantiser."""
    b = Builder("classifier", 19)

    def stored(values: NDArray[np.float32], largest_at: float = 448, nan_at: int | None = None) -> str:
        scale = abs(values).max() / largest_at
        codes = np.clip(values / scale, -448, 448)
        if nan_at is not None:
            codes.flat[nan_at] = np.nan
        return b.op("DequantizeLinear", b.weight("weight", codes, float8_e4m3fn), b.weight("weight_scale", scale))

    def stage(name: str, x: str, channels: tuple[int, int], zero_point: float = 0, **faults: Any) -> str:
        with b.scope(name):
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


def main() -> None:
    folder = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent
    examples = {
        "ported-block": transformer_block(PortedBuilder("ported-block", 19, bfloat16)),
        "block-bf16": transformer_block(Builder("block", 17, bfloat16)),
        "classifier-fp8": classifier_float8(),
        "cnn-opset8": cnn_opset8(),
        "encoder": encoder(),
    }
    for name, builder in examples.items():
        onnx.save(builder.model, folder / f"{name}.onnx")
    np.savez(folder / "encoder-inputs.npz", **encoder_inputs())


if __name__ == "__main__":
    main()
