"""Runs a model on the unseen samples of an export, with onnx and ONNX Runtime alone.

usage: trial_judge.py reference EXPORT ANSWERS          saves the original's outputs
       trial_judge.py WAY EXPORT ANSWERS MODEL          prints how far MODEL is from them, as JSON
"""

import json
import pickle
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
from harness import error, kl, session
from true_rounding import true_runner

Runner = Callable[[dict[str, Any]], list[Any]]


def on_cpu(optimisation: str, path: Path) -> Runner:
    return partial(session(path, optimisation).run, None)


def on_webgpu(path: Path) -> Runner:
    loaded = ort.InferenceSession(path, providers=["WebGpuExecutionProvider"])
    if loaded.get_providers()[0] != "WebGpuExecutionProvider":
        sys.exit("WebGPU has no adapter")  # no fault of the model's, so no verdict
    loaded.disable_fallback()
    return partial(loaded.run, None)


WAYS: dict[str, Callable[[Path], Runner]] = {
    "default": partial(on_cpu, "ORT_ENABLE_ALL"),
    "unfused": partial(on_cpu, "ORT_DISABLE_ALL"),
    "rounded": lambda path: true_runner(onnx.load(path)),
    "webgpu": on_webgpu,
}


def outputs_of(run: Runner, export: Path) -> list[list[Any]]:
    return [run(dict(np.load(path))) for path in sorted(export.glob("unseen/*.npz"))]


def verdict(way: str, export: Path, answers: Path, model: Path) -> dict[str, Any]:
    try:
        got = outputs_of(WAYS[way](model), export)
    except Exception as refusal:  # the oracles have no common class for theirs
        return dict(failure=str(refusal)[:600])
    pairs = list(zip(got, pickle.loads(answers.read_bytes()), strict=True))
    if any(g[0].shape != w[0].shape for g, w in pairs):
        return dict(reshaped=True)
    return dict(error=max(error(g, w) for g, w in pairs), kl=float(np.mean([kl(g[0], w[0]) for g, w in pairs])))


if __name__ == "__main__":
    way, (export, answers, *models) = sys.argv[1], map(Path, sys.argv[2:])
    if way == "reference":
        answers.write_bytes(pickle.dumps(outputs_of(WAYS["unfused"](export / "model.onnx"), export)))
    else:
        print(json.dumps(verdict(way, export, answers, *models)))
