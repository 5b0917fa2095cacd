"""diff on trained models and on quantised weights, judged by what was done to them and by onnx's reference."""

import numpy as np
import onnx
import pytest
from harness import each_trained, error, graphs, mantissa, report, save
from onnx.reference import ReferenceEvaluator


def renamed(model):
    """The model with a new name for every node and inner value, drawn from the old ones to mislead."""
    ends = {info.name for info in (*model.graph.input, *model.graph.output)}
    everything = list(graphs(model.graph))
    made = {name for graph in everything for node in graph.node for name in node.output}
    names = sorted((made | {tensor.name for graph in everything for tensor in graph.initializer}) - ends - {""})
    new = dict(zip(names, np.random.default_rng(0).permutation(names).tolist(), strict=True))
    for graph in everything:
        for thing in (*graph.initializer, *graph.value_info, *graph.input, *graph.output):
            thing.name = new.get(thing.name, thing.name)
        for index, node in enumerate(graph.node):
            node.name = f"renamed{index}"
            for operands in (node.input, node.output):
                operands[:] = [new.get(name, name) for name in operands]
    return model


@each_trained()
def test_a_renamed_copy_differs_in_names_only(path, tmp_path):
    onnx.save(renamed(onnx.load(path / "model.onnx")), tmp_path / "copy.onnx")
    found = report("diff", path / "model.onnx", tmp_path / "copy.onnx", expect=[1])
    assert [found[key][:3] for key in ("model", "interface", "nodes", "types", "weights")] == [[]] * 5
    assert "in inner names only" in mantissa("diff", path / "model.onnx", tmp_path / "copy.onnx", expect=[1]).stdout


@pytest.mark.parametrize(
    ("axis", "block", "scale_shape"),
    [(1, 0, ()), (0, 0, (50,)), (1, 0, (7,)), (-1, 0, (11,)), (1, 4, (50, 2, 11)), (2, 4, (50, 7, 3))],
)
def test_a_quantised_weight_is_measured_as_onnx_dequantises_it(axis, block, scale_shape, tmp_path):
    random = np.random.default_rng(0)
    wide = random.normal(size=(50, 7, 11)).astype(np.float32)
    weights = {
        "q": random.integers(-100, 100, wide.shape).astype(np.int8),
        "s": np.asarray(random.uniform(0.01, 0.03, scale_shape), np.float32),
        "z": np.asarray(random.integers(-5, 5, scale_shape), np.int8),
    }
    text = "g () => (float[50,7,11] y) {{ {} y = Neg(w) }}"
    first = save(tmp_path / "a.onnx", text.format(""), w=wide)
    dequantize = f"w = DequantizeLinear<axis={axis}, block_size={block}>(q, s, z)"
    second = save(tmp_path / "b.onnx", text.format(dequantize), **weights)
    (read,) = ReferenceEvaluator(str(second)).run(["w"], {})
    weight = report("diff", first, second, expect=[1])["weights"][0]
    assert weight["error"] == pytest.approx(error([read], [wide]), rel=1e-9)


def test_one_change_shows_among_many_removals(tmp_path):
    dead = " ".join(f"d{index} = Abs(x)" for index in range(50))
    text = "g (float[2] x) => (float[2] y) {{ {} y = Elu<alpha={}>(x) }}"
    first, second = save(tmp_path / "a.onnx", text.format(dead, 0.5)), save(tmp_path / "b.onnx", text.format("", 2.0))
    shown = mantissa("diff", first, second, expect=[1]).stdout
    assert "alpha: 0.5 -> 2" in shown
    assert "- 50 Abs" in shown
