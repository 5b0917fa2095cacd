"""Judges a converted model with onnx and ONNX Runtime alone, and prints the verdict as JSON.

usage: trial_judge.py CONVERTED REFERENCE INPUTS
"""

import json
import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from harness import computing_in, error, graphs, nodes, session
from onnx import TensorProto
from onnxruntime import OrtValue
from true_rounding import run_true

FLOATS = (TensorProto.FLOAT, TensorProto.BFLOAT16, TensorProto.FLOAT16)


def passes_full_check(path: str) -> bool:
    onnx.checker.check_model(path, full_check=True)
    return True


def share_in_f16(model: onnx.ModelProto) -> float:
    tensors = [tensor for graph in graphs(model.graph) for tensor in graph.initializer]
    tensors += [node.attribute[0].t for node in nodes(model) if node.op_type == "Constant"]
    counts = {kind: sum(math.prod(t.dims) for t in tensors if t.data_type == kind) for kind in FLOATS}
    return float(counts[TensorProto.FLOAT16] / (sum(counts.values()) or 1))


def true_error(model: onnx.ModelProto, reference: str, inputs: str) -> float:
    feeds = dict(np.load(inputs))
    return float(error(run_true(model, feeds), session(reference, "ORT_DISABLE_ALL").run(None, feeds)))


def main(converted: str, reference: str, inputs: str) -> None:
    model = onnx.load(converted)
    verdict: dict[str, Any] = {"complaints": []}

    def runs(optimisation: str) -> bool:
        """Through OrtValues, as a bf16 output cannot become an array."""
        feeds = {name: OrtValue.ortvalue_from_numpy(array) for name, array in np.load(inputs).items()}
        return bool(session(converted, optimisation).run_with_ort_values(None, feeds))

    questions: dict[str, Callable[[], Any]] = {
        "valid": lambda: passes_full_check(converted),
        "runs": lambda: runs("ORT_ENABLE_ALL"),
        "runs_unfused": lambda: "runs" in verdict or runs("ORT_ENABLE_BASIC"),
        "error": lambda: true_error(model, reference, inputs),
        "narrowed": lambda: share_in_f16(model),
        "wide_nodes": lambda: sum(len(computing_in(model, kind)) for kind in FLOATS[:2]),
    }
    for question, answer in questions.items():
        try:
            verdict[question] = answer()
        except Exception as refusal:  # the oracles have no common class for theirs
            verdict["complaints"].append(f"{question}: {refusal}"[:600])
    print(json.dumps(verdict))


if __name__ == "__main__":
    main(*sys.argv[1:])
