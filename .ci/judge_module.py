"""Tries the installed Python module. It runs with no environment, so only the module can lead to ONNX Runtime.

usage: judge_module.py EXAMPLES
"""

import subprocess
import sys
from pathlib import Path

import mantissa
import numpy as np

examples = Path(sys.argv[1])
model, feeds = examples / "attention.onnx", dict(np.load(examples / "attention-inputs.npz"))
quiet = {name: array / 100 for name, array in feeds.items()}
assert Path(mantissa.__file__).with_name("py.typed").exists()
assert 0 < mantissa.run("measure", model, "--as", "f16", inputs=quiet)["error"] < 0.01
both = mantissa.run("measure", model, "--as", "f16", inputs=iter([quiet, feeds]))
assert (both["samples"], both["error"]) == (2, "inf")
mantissa.run("apply", model, "fp8-quantize", "-o", "fp8.onnx", inputs=examples / "attention-inputs.npz")
assert Path("fp8.onnx").exists()

assert mantissa.run("check", examples / "ported-block.onnx")["findings"]
for path, status, cause in (examples / "ported-block.onnx", 1, "answered no"), (Path("absent.onnx"), 2, "absent.onnx"):
    try:
        mantissa.run("check", path, check=True)
    except mantissa.Error as error:
        assert error.status == status and cause in str(error) and bool(error.reply) == (status == 1)
    else:
        raise AssertionError(f"check of {path} raised nothing")

subprocess.run([Path(sys.executable).with_name("mantissa"), "measure", model], check=True, stdout=subprocess.DEVNULL)
