"""Oracle: ONNX Runtime's WebGPU provider, whose f16 kernels really compute in f16.

`tests/run device` sets it up in build/device, with Mesa's software Vulkan. Where it does not work, a test that asks
for it skips; if MANTISSA_DEVICE names the folder, as in CI, that test fails instead.
"""

import functools
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
from harness import SANITIZED, save

REQUIRED = os.environ.get("MANTISSA_DEVICE")
FOLDER = Path(REQUIRED or Path(__file__).parents[2] / "build/device").resolve()
RUNNER = """
import sys, numpy as np, onnxruntime as ort
ort.set_default_logger_severity(4)
session = ort.InferenceSession(sys.argv[1], providers=["WebGpuExecutionProvider"])
assert session.get_providers()[0] == "WebGpuExecutionProvider", "no WebGPU adapter"
session.disable_fallback()
np.savez(sys.argv[3], *session.run(None, dict(np.load(sys.argv[2]))))
"""


def environment() -> dict[str, str]:
    env = dict(
        PYTHONPATH=str(FOLDER / "python"),
        MANTISSA_ORT=str(FOLDER / "python/onnxruntime/capi"),
        XDG_RUNTIME_DIR=os.environ.get("XDG_RUNTIME_DIR", tempfile.gettempdir()),
    )
    for driver in FOLDER.glob("mesa/share/vulkan/icd.d/lvp*.json"):  # without it, the system's own driver serves
        env.update(VK_DRIVER_FILES=str(driver), LD_LIBRARY_PATH=str(FOLDER / "loader"))
    return env


def attempt(model, inputs):
    """(outputs, None), or (None, the end of what the runtime said)."""
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch) / "out.npz"
        command = [sys.executable, "-c", RUNNER, model, inputs, out]
        done = subprocess.run(command, text=True, capture_output=True, env={**os.environ, **environment()}, timeout=900)
        return (None, done.stderr[-400:] or "it crashed") if done.returncode else (list(np.load(out).values()), None)


@functools.cache
def obstacle():
    if not (FOLDER / "python/onnxruntime").is_dir():
        return f"ONNX Runtime's WebGPU provider is not in {FOLDER}; `tests/run device` sets it up"
    with tempfile.TemporaryDirectory() as scratch:
        model = save(Path(scratch) / "m.onnx", "g (float16[4] x) => (float16[4] y) {y = Neg(x)}")
        np.savez(Path(scratch) / "in.npz", x=np.ones(4, np.float16))
        _, complaint = attempt(model, Path(scratch) / "in.npz")
    return complaint and f"there is no Vulkan driver with f16 for WebGPU: {complaint}"


def device_env():
    """What the program, or `sys.executable`, needs in its environment to find the provider and its driver."""
    if SANITIZED:
        pytest.skip("the Vulkan driver is not built for sanitizers")
    if obstacle():
        (pytest.fail if REQUIRED else pytest.skip)(obstacle())
    return environment()


def run_on_device(model, inputs):
    """The outputs of a model file for an .npz file of inputs."""
    device_env()
    outputs, complaint = attempt(model, inputs)
    assert not complaint, f"it does not run on WebGPU: {complaint}"
    return outputs
