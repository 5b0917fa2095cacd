"""Models that are long, quantised or masked stay readable."""

import re

import numpy as np
import onnx
import onnx.parser
from onnx import helper, numpy_helper
from screens import Screen

F = np.float32


def write(path, nodes, weights, inputs, outputs):
    def ports(names):
        return [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [4, 4]) for name in names]

    tensors = [numpy_helper.from_array(np.asarray(values), name) for name, values in weights.items()]
    graph = helper.make_graph(nodes, "test", ports(inputs), ports(outputs), tensors)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10), path)
    return path


def decoder(folder):
    """14 masked layers with a cache. The down projection of layer 11 leaves f16's range."""
    nodes, x = [], "x"
    weights = {"mask": np.triu(np.full((4, 4), -np.inf, F), 1)}
    for i in range(14):
        weights[f"up{i}"] = np.eye(4, dtype=F) * (1000 if i == 11 else 1)
        weights[f"down{i}"] = np.eye(4, dtype=F) * (2000 if i == 11 else 1)
        steps = [
            ("Add", "attention/Add", [f"past.{i}.key", "mask"], f"s{i}"),
            ("Softmax", "attention/Softmax", [f"s{i}"], f"present.{i}.key"),
            ("MatMul", "mlp/up_proj/MatMul", [f"present.{i}.key", f"up{i}"], f"u{i}"),
            ("MatMul", "mlp/down_proj/MatMul", [f"u{i}", f"down{i}"], f"d{i}"),
            ("Add", "Add", [x, f"d{i}"], f"h{i}"),
        ]
        nodes += [helper.make_node(op, ins, [out], f"/model/layers.{i}/{name}") for op, name, ins, out in steps]
        x = f"h{i}"
    caches = [[f"{side}.{i}.key" for i in range(14)] for side in ("past", "present")]
    return write(folder / "decoder.onnx", nodes, weights, ["x", *caches[0]], [x, *caches[1]])


def test_a_small_screen_opens_on_the_layers_and_names_the_views(tmp_path):
    with Screen(tmp_path, decoder(tmp_path), size=(80, 24)) as screen:
        screen.see("past.*", "14 inputs", "/model/layers.10/", "2 Findings", "8 Layers")
        screen.press("j", "l")
        screen.see("past.7.key")
        screen.press("j", "h")
        screen.on("past.*")
        screen.press("G")
        screen.on("present.*", "14 outputs")
        screen.press("w")
        screen.on("down11")
        screen.press("G")
        screen.on("mask")


def test_the_layers_show_where_the_trouble_starts(tmp_path):
    with Screen(tmp_path, decoder(tmp_path), size=(80, 24)) as screen:
        screen.press("L")
        screen.see("by format: 14 of /model/layers.*", "up_proj", "down_proj")
        screen.press(":")
        screen.type("measure --as f16")
        screen.press("Enter")
        screen.see("off by")
        screen.press("L")
        screen.see("first over 5%: inf at /model/layers.11/mlp/down_proj/MatMul")
        screen.on(" 11 ", "inf")
        screen.press("c")
        screen.see("by peak", "2.0e6 at /model/layers.11/mlp/down_proj/MatMul")
        assert "inf" not in re.search(r"^ +3 .*", screen.text(), re.M)[0]  # its scores hold the mask
        screen.press("c")
        screen.see("by headroom", "times in f16")
        screen.press("k", "h", "Enter")
        screen.on("layers.10/", "up_proj")


def test_quantisers_are_marks_and_formats(tmp_path):
    nodes = [
        helper.make_node("DequantizeLinear", ["w", "scales"], ["wide"], axis=1),
        helper.make_node("QuantizeLinear", ["x", "scale", "zero"], ["codes"]),
        helper.make_node("DequantizeLinear", ["codes", "scale", "zero"], ["rounded"]),
        helper.make_node("MatMul", ["rounded", "wide"], ["y"], "product"),
    ]
    weights = dict(w=np.int8(np.eye(4) * 127), scales=np.full(4, 0.01, F), scale=F(0.1), zero=np.int8(0))
    with Screen(tmp_path, write(tmp_path / "q.onnx", nodes, weights, ["x"], ["y"])) as screen:
        screen.on("x", "f32≈i8")
        screen.press("]")
        screen.on("product", "i8 per channel")
        assert "DequantizeLinear" not in screen.text()
        screen.press(".")
        screen.see("QuantizeLinear", "DequantizeLinear")


def test_a_weight_in_blocks_shows_its_format(tmp_path):
    nodes = [
        helper.make_node(
            "MatMul", [f"x{i}", f"w{i}"], [f"x{i + 1}"], f"/layers.{i // 2}/{('up', 'down')[i % 2]}/MatMul"
        )
        for i in range(4)
    ]
    weights = {f"w{i}": np.ones((64, 4) if i % 2 else (4, 64), F) for i in range(4)}
    with Screen(tmp_path, write(tmp_path / "m.onnx", nodes, weights, ["x0"], ["x4"]), size=(80, 24)) as screen:
        screen.press(":")
        screen.type("apply quantize --to i4")
        screen.press("Enter")
        screen.see("Applied", "u4/32")
        screen.press("L")
        screen.see("by format", "u4/32")


def test_notes_about_opset_8_wait_to_be_asked_for(tmp_path):
    text = "g (float[4] x) => (float[2,2] y) {s = Constant<value=int64[2] {2,2}>() y = Reshape(x, s)}"
    onnx.save(onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> {text}'), tmp_path / "m.onnx")
    with Screen(tmp_path, tmp_path / "m.onnx") as screen:
        screen.see("no problems")
        screen.press("e")
        screen.see("No findings")
        screen.press("F")
        screen.see("shows 1 note")
        screen.press(".")
        screen.see("constant-not-float")


def test_a_fold_counts_errors_and_warnings_apart(tmp_path):
    nodes = [
        helper.make_node("MatMul", ["x", "huge"], ["a"], "/block/first"),
        helper.make_node("Mul", ["a", "a"], ["square"], "/block/square"),
        helper.make_node("ReduceMean", ["square"], ["mean"], "/block/mean"),
        helper.make_node("Sqrt", ["mean"], ["root"], "/block/root"),
        helper.make_node("Div", ["a", "root"], ["y"], "/block/divide"),
    ]
    with Screen(
        tmp_path, write(tmp_path / "m.onnx", nodes, dict(huge=np.eye(4, dtype=F) * 1e6), ["x"], ["y"])
    ) as screen:
        screen.press("t", "j", "h")
        screen.on("/block/", "✗1 ▲1")


def test_a_report_wraps(tmp_path):
    def words():
        return " ".join(line[1:] for line in screen.text().splitlines()[2:-2]).split()

    with Screen(tmp_path, decoder(tmp_path), size=(50, 50)) as screen:
        screen.press(":")
        screen.type("rules cast-redundant")
        screen.press("Enter")
        screen.see("fold-casts")
        assert "such a Cast for every conversion in the source code, needed or not." in " ".join(words())
        assert "…" not in " ".join(words())
