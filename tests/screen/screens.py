"""What the screen tests share: a terminal that knows the selected row, and models made for the screen."""

import os
import shutil
import time
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from terminal import Terminal

EXAMPLES = Path(__file__).parents[2] / "examples"


class Screen(Terminal):
    def __init__(self, folder, *args, size=(140, 40), env="LC_ALL=C.UTF-8 TERM=tmux-256color NO_COLOR="):
        super().__init__(folder, *args, size=size, env=env)

    def press(self, *keys):
        for key in keys:
            self.tmux("send-keys", "\\;" if key == ";" else key)
            if key == "Escape":
                time.sleep(0.15)  # or it would be read as the start of the next key

    def type(self, text):
        self.tmux("send-keys", "-l", "--", text)

    def selected(self):
        return next((line for line in self.text().splitlines() if line.startswith("›")), "")

    def on(self, *words):
        self.until(lambda: all(word in self.selected() for word in words), f"{words} to be selected")

    def gone(self, word):
        self.until(lambda: word not in self.text(), f"{word!r} to go")

    def pid(self):
        shell = self.tmux("display-message", "-p", "#{pane_pid}").strip()
        return int(os.popen(f"pgrep -P {shell}").read().split()[0])


def example(folder, name):
    return Path(shutil.copy(EXAMPLES / name, folder))


def save(path, nodes, weights, inputs, output):
    ports = [helper.make_tensor_value_info(name, TensorProto.FLOAT, ["N", 4]) for name in (*inputs, output)]
    tensors = [numpy_helper.from_array(np.asarray(values, np.float32), name) for name, values in weights.items()]
    graph = helper.make_graph(nodes, "test", ports[:-1], ports[-1:], tensors)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path)
    return path


def layers(folder, count=3):
    """Residual layers that all read one mask. The second has a weight that overflows f16."""
    nodes, weights, x = [], {}, "x"
    for i in range(count):
        weights[f"w{i}"] = np.eye(4) / 2
        steps = [
            ("MatMul", "mlp/proj", [x, f"w{i}"], f"p{i}"),
            ("Shape", "mlp/size", [f"p{i}"], f"s{i}"),
            ("Reshape", "mlp/view", [f"p{i}", f"s{i}"], f"v{i}"),
            ("Mul", "masked", [f"v{i}", "mask"], f"m{i}"),
            ("Add", "residual", [x, f"m{i}"], f"h{i}"),
        ]
        nodes += [helper.make_node(op, inputs, [out], f"/net/layer.{i}/{name}") for op, name, inputs, out in steps]
        x = f"h{i}"
    weights["w1"][0, 0] = 1e6
    return save(folder / "layers.onnx", nodes, weights, ["x", "mask"], x)
