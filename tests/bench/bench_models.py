"""The benchmark's models, all seeded. `small` makes each a miniature, for testing the benchmark itself."""

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import onnx
from model_builder import Builder
from onnx import helper

ROW: list[int | str] = ["batch", 8]


def transformer(b: Builder, layers: int, width: int, heads: int, vocabulary: int) -> None:
    """GPT-2's shape, with spelt-out layer norms and a head tied to the embeddings."""
    ids, attention_mask = (b.input(name, ["batch", "tokens"], np.int64) for name in ("input_ids", "attention_mask"))
    with b.scope("embeddings"):
        table = b.weight("tokens", b.normal(vocabulary, width, std=0.02))
        zero, one = b.constant(0, np.int64), b.constant(1, np.int64)
        position = b.op("Range", zero, b.op("Gather", b.op("Shape", ids), one), one)
        places = b.op("Gather", b.weight("positions", b.normal(1024, width, std=0.02)), position)
        x = b.op("Add", b.op("Gather", table, ids), places)
    causal = b.op("LessOrEqual", position, b.op("Unsqueeze", position, b.ints(1)))
    mask = b.op("Where", causal, b.padding_mask(attention_mask), b.constant(np.finfo(np.float32).min))
    for layer in range(layers):
        x = b.block(f"h.{layer}", x, width, heads, mask)
    b.op("MatMul", b.layer_norm("norm", x, width), b.op("Transpose", table, perm=[1, 0]))
    b.output("logits", ["batch", "tokens", vocabulary])


def deep(b: Builder, nodes: int) -> None:
    x = b.input("x", ROW)
    for block in range(nodes // 4):
        with b.scope(f"block.{block}"):
            product = b.op("MatMul", x, b.weight("weight", b.normal(8, 8, std=0.02)))
            x = b.op("Add", x, b.op("Tanh", b.op("Add", product, b.weight("bias", b.normal(8, std=0.02)))))
    b.output("y", ROW)


def many_readers(b: Builder, count: int) -> None:
    x = shared = b.op("Tanh", b.input("x", ROW))
    for _ in range(count):
        x = b.op("Max", x, shared)
    b.output("y", ROW)


def many_initializers(b: Builder, count: int) -> None:
    x = b.input("x", ROW)
    for index in range(count):
        x = b.op("Add", x, b.weight(f"bias.{index}", b.normal(8, std=0.02)))
    b.output("y", ROW)


def many_subgraphs(b: Builder, count: int) -> None:
    def branch(kind: str, x: str) -> onnx.GraphProto:
        name = f"{kind}_{len(b.graph.node)}"
        return helper.make_graph([helper.make_node(kind, [x], [name], name)], name, [], [b.describe(name, ROW)])

    x, condition = b.input("x", ROW), b.input("condition", [], np.bool_)
    for _ in range(count // 2):
        x = b.op("If", condition, then_branch=branch("Tanh", x), else_branch=branch("Neg", x))
    b.output("y", ROW)


def varint_weights(b: Builder, width: int) -> None:
    """f16 weights in int32_data, where each takes up to three bytes and none can be found without decoding."""
    x = b.cast(b.input("x", ["batch", width]), np.float16)
    for index in range(6):
        bits = b.normal(width * width, std=0.02).astype(np.float16).view(np.uint16)
        weight = b.graph.initializer.add(name=f"w{index}", data_type=onnx.TensorProto.FLOAT16, dims=[width, width])
        weight.int32_data.extend(bits.tolist())
        x = b.op("MatMul", x, weight.name)
    b.output("y", ["batch", width], np.float16)


def sparse_file(b: Builder, width: int) -> None:
    """Its weights are a hole in their file, which takes no disk space and reads as zeros."""
    assert b.data
    x, end = b.input("x", ["batch", width]), 0
    for layer in range(150):
        with b.scope(f"layer.{layer}"):
            end += b.refer(f"layer.{layer}.weight", [width, width], np.float32, Path(b.data.name).name, end)
            x = b.op("Relu", b.op("MatMul", x, f"layer.{layer}.weight"))
    b.output("y", ["batch", width])
    b.data.truncate(end)


# Given the builder, and what to divide the sizes by.
RECIPES: dict[str, Callable[[Builder, int], None]] = {
    "gpt-500m": lambda b, n: transformer(b, 12, 768 // n, 12, 50257 // n),
    "llama-4g": lambda b, n: transformer(b, 18, 2048 // n, 16, 50257 // n),
    "deep-20k": lambda b, n: deep(b, 20_000 // n),
    "deep-200k": lambda b, n: deep(b, 200_000 // n),
    "readers-100k": lambda b, n: many_readers(b, 100_000 // n),
    "initializers-100k": lambda b, n: many_initializers(b, 100_000 // n),
    "subgraphs-10k": lambda b, n: many_subgraphs(b, 10_000 // n),
    "varints-60m": lambda b, n: varint_weights(b, 2048 // n),
    "sparse-40g": lambda b, n: sparse_file(b, 8192 // n),
}
EXTERNAL = ("llama-4g", "sparse-40g")


def ensure(folder: Path, name: str, small: bool) -> Path:
    """The model's path; it is made if it is not there."""
    path = folder / f"{name}.onnx"
    if not path.exists():
        with ExitStack() as stack:
            data = stack.enter_context(open(f"{path}.data", "wb")) if name in EXTERNAL else None
            builder = Builder(name, 14, data=data)
            RECIPES[name](builder, 16 if small else 1)
        unfinished = path.with_suffix(".part")
        unfinished.write_bytes(builder.model.SerializeToString())
        unfinished.rename(path)
    return path
