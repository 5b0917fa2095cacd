"""`measure --rank` beside the truth: a run in ONNX Runtime for each Q/DQ pair or quantised weight, alone.

usage: bench_ranking.py ORIGINAL INPUTS.npz FOLDER

The int8 model, which ONNX Runtime's quantiser makes, and the truth are kept in FOLDER. Times are of one core.
"""

import json
import logging
import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
from onnx import TensorProto, helper
from onnxruntime.quantization import QuantFormat, quantize_static

Feeds = dict[str, Any]


def session(model: bytes, optimise: bool) -> Any:
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    if not optimise:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    return ort.InferenceSession(model, options, ["CPUExecutionProvider"])


def quantise(original: Path, feeds: Feeds, out: Path) -> None:
    class Reader:
        samples = iter([feeds])

        def get_next(self) -> Feeds | None:
            return next(self.samples, None)

    logging.disable(logging.WARNING)
    quantize_static(original, out, Reader(), quant_format=QuantFormat.QDQ)


def branch(nodes: list[Any]) -> Any:
    result = helper.make_tensor_value_info(nodes[-1].output[0], TensorProto.FLOAT, None)
    return helper.make_graph(nodes, result.name, [], [result])


def with_switches(original: Any, model: Any) -> list[str]:
    """Puts each quantiser in an If, beside what the original has there. It goes by the names that the tool gives."""
    made = {name: node for node in original.graph.node for name in node.output}
    weights = {tensor.name: tensor for tensor in original.graph.initializer}
    own = {name: node for node in model.graph.node for name in node.output}
    nodes, sites = [], []
    for node in model.graph.node:
        if node.op_type != "DequantizeLinear":
            nodes += [] if node.op_type == "QuantizeLinear" else [node]
            continue
        encoder, name = own.get(node.input[0]), node.output[0]
        was = node.input[0].removesuffix("_quantized").removesuffix("_QuantizeLinear_Output")
        if not encoder:
            wide = [helper.make_node("Constant", [], [name + ":wide"], value=weights[was])]
        elif (
            was in made and made[was].op_type in ("Relu", "Clip") and own[encoder.input[0]].op_type != made[was].op_type
        ):
            bounds = [
                helper.make_node(
                    "Constant", [], [f"{name}:{n}"], value=weights[n] if n in weights else made[n].attribute[0].t
                )
                for n in made[was].input[1:]
            ]
            inputs = [encoder.input[0], *(bound.output[0] for bound in bounds)]
            wide = [*bounds, helper.make_node(made[was].op_type, inputs, [name + ":wide"])]
        else:
            wide = [helper.make_node("Identity", encoder.input[:1], [name + ":wide"])]
        sites.append((encoder or node).name)
        node.output[0] += ":narrow"
        narrow = [encoder, node] if encoder else [node]
        nodes.append(helper.make_node("If", [sites[-1]], [name], then_branch=branch(narrow), else_branch=branch(wide)))
    model.graph.CopyFrom(
        helper.make_graph(
            nodes,
            "switched",
            [*model.graph.input, *(helper.make_tensor_value_info(s, TensorProto.BOOL, []) for s in sites)],
            model.graph.output,
            model.graph.initializer,
        )
    )
    return sites


def find_truth(original: Path, quantised: Path, feeds: Feeds) -> dict[str, float]:
    model = onnx.load(quantised)
    sites = with_switches(onnx.load(original), model)
    switched = session(model.SerializeToString(), False)
    want = session(original.read_bytes(), False).run(None, feeds)

    def error(narrow: str) -> float:
        got = switched.run(None, feeds | {site: np.array(site == narrow) for site in sites})
        return max(float(np.linalg.norm(g - w) / np.linalg.norm(w)) for g, w in zip(got, want, strict=True))

    assert error("") < 1e-4, "with every quantiser off, the model is not the original"
    return {site: error(site) for site in sites}


def measured(*args: object) -> tuple[Any, float]:
    before = os.times()
    command = [os.environ["MANTISSA"], "measure", *map(str, args), "--trials", "0", "--json"]
    reply = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    return reply, sum(os.times()[2:4]) - sum(before[2:4])


def main() -> None:
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    original, inputs, folder = map(Path, sys.argv[1:])
    feeds, quantised, kept = dict(np.load(inputs)), folder / "int8.onnx", folder / "truth.json"
    if not kept.exists():
        quantise(original, feeds, quantised)
        kept.write_text(json.dumps(find_truth(original, quantised, feeds)))
    truth = json.loads(kept.read_text())

    plain, times = session(quantised.read_bytes(), True), []
    seconds = []
    for options in ([], ["--rank"], None):  # plain runs on either side, since a shared machine's speed drifts
        for _ in range(8):
            start = time.process_time()
            plain.run(None, feeds)
            times.append(time.process_time() - start)
        if options is not None:
            reply, taken = measured(quantised, "--against", original, "--inputs", inputs, *options)
            seconds.append(taken)
    without, ranked = seconds
    ours = [entry["node"] for entry in reply["ranking"]]
    top = sorted(truth, key=truth.get, reverse=True)[:10]
    gap = max(abs(entry["error"] / truth[entry["node"]] - 1) for entry in reply["ranking"][:10])
    print(f"{len(ours)} ranked of {len(truth)}; the true top ten are our {[ours.index(site) + 1 for site in top]}")
    print(f"our first ten errors are within {gap:.1%} of the true ones")
    print(
        f"--rank adds {(ranked - without) / median(times):.0f} plain runs to the {without / median(times):.0f} "
        f"of `measure` ({reply['ranking_runs']:.0f} by the count of stages)"
    )


if __name__ == "__main__":
    main()
