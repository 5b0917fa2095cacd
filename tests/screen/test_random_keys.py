"""Keys at random, on sound and broken models: whatever they do, the program goes on."""

import random
import time

import onnx
import pytest
from harness import CASES
from onnx import helper
from screens import EXAMPLES, Screen, save

# All but those that quit, suspend, write a file or run the model.
KEYS = [*"jjjkkeeEffpuynNYLlllhhgGJK1234567FwHMoR?tb[];-+.d *scD", "\t", "\x12", "\x06", "\x7f", "\r", "\r", "\r"]
LINES = ["/a\r", "/Add\r", "&op:Cast,Add,If\r", ":filter\r", ":apply prune\r", ":preview convert --to bf16\r", "O\r"]
LINES += ["A", "!", ",jj,", ",Gu", ":diff @0\r", "}", "}", "{"]


def broken(folder):
    nodes = [
        helper.make_node("Add", ["x", "later"], ["cycle"], "/a/b/"),
        helper.make_node("Relu", ["cycle"], ["later"], "//"),
        helper.make_node("Mystery", ["", "undefined", "empty"], ["", "later"], "/a/" + "long/" * 500),
        helper.make_node("Sink", ["nan"], []),
        helper.make_node("If", ["x"], ["z"], then_branch=helper.make_graph([], "", [], [onnx.ValueInfoProto()])),
    ]
    return save(folder / "broken.onnx", nodes, {"empty": [], "nan": [float("nan"), 1e-45, 3e38]}, ["x", "x"], "y")


MODELS = {
    "broken": broken,
    "empty": lambda folder: save(folder / "empty.onnx", [], {}, [], "y"),
    "bodies": lambda _: CASES / "scalar/scalar-if.onnx",
    "encoder": lambda _: EXAMPLES / "encoder.onnx",
    "ported": lambda _: EXAMPLES / "ported-block.onnx",
}


def press_at_random(screen, seed, count):
    chance = random.Random(seed)
    for _ in range(count // 50):
        keys = chance.choices(KEYS + LINES, k=50)
        screen.type("".join(key + ("f16\r" if key in "sc" else "") for key in keys) + " ")


@pytest.mark.parametrize("name", MODELS)
def test_random_keys(name, tmp_path):
    with Screen(tmp_path, MODELS[name](tmp_path), size=(112, 28)) as screen:
        screen.see("? help")
        press_at_random(screen, name, 600)
        screen.type("\r:jump 0\r:quit --force\r")
        deadline = time.monotonic() + 60  # the keys are still being worked through
        while "ended with" not in screen.text() and time.monotonic() < deadline:
            time.sleep(0.2)
        screen.see("ended with 0")
