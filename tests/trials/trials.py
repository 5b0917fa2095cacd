"""Takes published models through mantissa and its peers, and prints Markdown. Start it with tests/trials/run."""

import argparse
import fnmatch
import hashlib
import json
import os
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import device
import meter
from meter import markdown_head, markdown_row, time_text
from trial_models import MODELS

HERE = Path(__file__).parent
PROGRAM, PEERS_PYTHON = os.environ["MANTISSA"], os.environ["TRIALS_PYTHON"]
BUILD = hashlib.sha256(Path(PROGRAM).read_bytes()).hexdigest()[:12]
TOLERANCE = 0.01  # tune's default

Result = dict[str, Any]

# For each format, the tools by the names that the tables show. Ours are the words of a command, in which F stands for
# the samples; a peer's are a job of trial_peers.py and its options.
TOOLS = {
    "f16": {
        "mantissa convert": "apply convert --to f16",
        "mantissa tune": "tune --to f16 --inputs F",
        "mantissa tune, for WebGPU": "tune --to f16 --inputs F --for webgpu",
        "onnxconverter-common": "converter_common",
        "ORT converter": "runtime_converter",
        "ModelOpt AutoCast": "autocast",
    },
    "float8": {
        "mantissa, weights": "apply quantize --to e4m3fn",
        "mantissa, weights, fitted": "apply quantize --to e4m3fn --inputs F",
        "NNCF, weights": "nncf_weights fp8_e4m3",
        "mantissa, activations too": "apply quantize --to e4m3fn --activations --inputs F",
        "ORT static": "runtime_float8",
        "ModelOpt": "modelopt fp8",
    },
    "int8": {
        "mantissa, weights": "apply quantize --to i8",
        "mantissa, weights, fitted": "apply quantize --to i8 --inputs F",
        "NNCF, weights": "nncf_weights int8_asym",
        "mantissa, activations too": "apply quantize --to i8 --activations --inputs F",
        "ORT static": "runtime_int8",
        "ORT dynamic": "runtime_dynamic",
        "NNCF static": "nncf_int8",
        "ModelOpt": "modelopt int8",
    },
    "int4": {
        "mantissa": "apply quantize --to i4",
        "mantissa, fitted": "apply quantize --to i4 --inputs F",
        "mantissa, fitted, zero points": "apply quantize --to i4 --inputs F --zero-points",
        "ORT symmetric": "runtime_int4 symmetric",
        "ORT asymmetric": "runtime_int4 asymmetric",
        "ORT k_quant": "runtime_int4 k_quant",
        "ORT HQQ": "runtime_int4 hqq",
        "ORT GPTQ": "runtime_int4 gptq",
        "NNCF, fitted": "nncf_weights int4_asym awq scale_estimation",
    },
}
# The ways of trial_judge.py, by their columns' titles.
HALF_WAYS = {"True rounding": "rounded", "WebGPU": "webgpu"}
QUANTISED_WAYS = {"As written": "unfused", "Optimised": "default"}


def last_words(done: meter.Run) -> str:
    return f"ended with {done.status}: {(done.err or done.out).strip()[-400:]}"


def kept(path: Path, find: Callable[[], Result]) -> Result:
    if not path.exists():
        path.write_text(json.dumps(find()))
    return dict(json.loads(path.read_text()))


@dataclass
class Trial:
    export: Path
    results: Path
    format: str
    tool: str

    @property
    def is_ours(self) -> bool:
        return self.tool.startswith("mantissa")

    @property
    def name(self) -> str:
        return f"{self.export.name}/{self.format}/{self.tool}"

    @property
    def folder(self) -> Path:
        """A peer's results are kept for good, and ours until the program changes."""
        return self.results / self.name / (BUILD if self.is_ours else "")

    @property
    def out(self) -> Path:
        return self.folder / "model.onnx"

    @property
    def ways(self) -> dict[str, str]:
        return HALF_WAYS if self.format == "f16" else QUANTISED_WAYS

    def make(self) -> Result:
        model, inputs = self.export / "model.onnx", self.export / "calibration"
        if self.format == "f16" or not inputs.exists():
            inputs = self.export / "tuning.npz"
        verb, *words = (inputs if word == "F" else word for word in TOOLS[self.format][self.tool].split())
        if self.is_ours:
            done = meter.run([PROGRAM, verb, model, *words, "-o", self.out])
        else:
            copy = shutil.copy(model, self.folder / "original.onnx")  # some peers write to it, or beside it
            done = meter.run([PEERS_PYTHON, HERE / "trial_peers.py", copy, inputs, self.out, verb, *words])
            os.remove(copy)
        if done.status != 0:
            return dict(failure=last_words(done), refused=self.is_ours and done.status == 1)
        imports = 0 if self.is_ours else float(done.out.rpartition("\nimports")[2].split()[0])
        return dict(seconds=done.cpu_seconds - imports, bytes=self.out.stat().st_size)

    def judge(self, way: str) -> Result:
        script, answers = HERE / "trial_judge.py", self.results / self.export.name / "answers.pickle"
        if not answers.exists():
            checked([sys.executable, script, "reference", self.export, answers])
        env = device.environment() if way == "webgpu" else {}
        if env:
            env["PYTHONPATH"] += os.pathsep + os.environ["PYTHONPATH"]
        settings = [f"{name}={value}" for name, value in env.items()]
        done = meter.run(["env", *settings, sys.executable, script, way, self.export, answers, self.out])
        if done.status > 0:
            sys.exit(f"the judge {last_words(done)}")
        return dict(json.loads(done.out)) if done.status == 0 else dict(failure=last_words(done))  # the runtime crashed

    def result(self) -> Result:
        self.folder.mkdir(parents=True, exist_ok=True)
        made = kept(self.folder / "made.json", self.make)
        if "failure" not in made:
            for way in self.ways.values():
                made[way] = kept(self.folder / f"{way}.json", partial(self.judge, way))
        return made

    def is_done(self) -> bool:
        made = self.folder / "made.json"
        judged = all((self.folder / f"{way}.json").exists() for way in self.ways.values())
        return made.exists() and (judged or "failure" in json.loads(made.read_text()))


def checked(command: meter.Command) -> None:
    if (done := meter.run(command)).status != 0:
        sys.exit(f"{command[1]} {last_words(done)}")


def verdict_text(verdict: Result, metric: str) -> str:
    if "failure" in verdict:
        return "does not run"
    if "reshaped" in verdict:
        return "other length"
    return "NaN or inf" if verdict["error"] == float("inf") else f"{verdict[metric]:#.2g}"


def print_table(results: list[tuple[Trial, Result]]) -> None:
    first = results[0][0]
    print(f"\n## {first.format}\n\n" + markdown_head("Model", "Tool", "MB", *first.ways, "CPU"))
    shown = None
    for trial, result in results:
        name = trial.export.name
        metric = "kl" if MODELS[name].gives_tokens and trial.format != "f16" else "error"
        title = "" if name == shown else name + " (KL)" * (metric == "kl")
        if "failure" in result:
            cells = ["", "says it cannot" if result["refused"] else "no model", "", ""]
        else:
            verdicts = (verdict_text(result[way], metric) for way in trial.ways.values())
            cells = [f"{result['bytes'] / 1e6:.1f}", *verdicts, time_text(result["seconds"])]
        print(markdown_row(title, trial.tool, *cells))
        shown = name


def complaints(trial: Trial, result: Result) -> list[str]:
    """Failures, and where `tune` said yes to a model that misses its tolerance by half as much again."""
    parts = dict(making=result) | {way: result.get(way, {}) for way in trial.ways.values()}
    found = [f"{part}: {verdict['failure']}" for part, verdict in parts.items() if "failure" in verdict]
    promised = {"mantissa tune": "rounded", "mantissa tune, for WebGPU": "webgpu"}.get(trial.tool, "")
    if (error := result.get(promised, {}).get("error", 0)) > 1.5 * TOLERANCE:
        found.append(f"{promised}: the tolerance was said to be met, but the error is {error:.2g}")
    return found


def main() -> int:
    parser = argparse.ArgumentParser("tests/trials/run", description="Tries mantissa and its peers on real models.")
    parser.add_argument("globs", nargs="*", metavar="GLOB", help="over MODEL/FORMAT/TOOL, such as 'minilm/f16/*'")
    parser.add_argument("--kept", action="store_true", help="run nothing, and show the trials that were run")
    args = parser.parse_args()
    exports, results = (Path(os.environ[name]).resolve() for name in ("TRIALS_MODELS", "TRIALS_RESULTS"))

    every = [Trial(exports / m, results, f, tool) for f, tools in TOOLS.items() for m in MODELS for tool in tools]
    chosen = [t for t in every if any(fnmatch.fnmatch(t.name, glob) for glob in args.globs or ["*"])]
    if not chosen:
        parser.error(f"no trial matches; the models are {', '.join(MODELS)}, and the formats {', '.join(TOOLS)}")
    if obstacle := not args.kept and any(t.format == "f16" for t in chosen) and device.obstacle():
        sys.exit(obstacle)
    tables: dict[str, list[tuple[Trial, Result]]] = {}
    for trial in filter(Trial.is_done if args.kept else None, chosen):
        print(trial.name, file=sys.stderr)
        if not (trial.export / "tuning.npz").exists():
            checked([PEERS_PYTHON, HERE / "trial_models.py", trial.export.name, trial.export])
        result = trial.result()
        for complaint in complaints(trial, result):
            print(f"    {complaint}", file=sys.stderr)
        tables.setdefault(trial.format, []).append((trial, result))
    print(meter.machine_text())
    for table in tables.values():
        print_table(table)
    return any(t.is_ours and complaints(t, r) and not r.get("refused") for table in tables.values() for t, r in table)


if __name__ == "__main__":
    sys.exit(main())
