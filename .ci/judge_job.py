"""Judges what check-package's job left in the current folder, and has the installed program fix a model on screen.

usage: judge_job.py EXAMPLES
"""

import sys
from pathlib import Path

import numpy as np
import onnx
from harness import computing_in, error, interface, session
from terminal import Terminal
from true_rounding import run_true

examples = Path(sys.argv[1])
for name in ("fixed.onnx", "tuned.onnx"):
    onnx.checker.check_model(name, full_check=True)
assert interface(onnx.load("fixed.onnx"))[0] == [("hidden_states", onnx.TensorProto.FLOAT16)]

feeds, tuned = dict(np.load(examples / "encoder-inputs.npz")), onnx.load("tuned.onnx")
assert computing_in(tuned, onnx.TensorProto.FLOAT16)
assert error(run_true(tuned, feeds), session(examples / "encoder.onnx").run(None, feeds)) < 0.011

with Terminal(Path.cwd(), examples / "block-bf16.onnx") as screen:
    screen.see("bf16-io")
    screen.press("e", "f", "Enter")
    on_screen = screen.export(Path.cwd() / "on-screen.onnx")
onnx.checker.check_model(on_screen, full_check=True)
assert on_screen.read_bytes() != (examples / "block-bf16.onnx").read_bytes()
