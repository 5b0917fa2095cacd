"""Takes published models through mantissa and its peers, and prints Markdown. Start it with tests/trials/run."""

import argparse
import fnmatch
import hashlib
import json
import os
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import meter
import trial_models
from bench_screen import Screen
from meter import markdown_head, markdown_row, size_text, time_text

PROGRAM = os.environ["MANTISSA"]
HERE = Path(__file__).parent
PATIENCE = 900
TOLERANCE = 0.01

Result = dict[str, Any]


@dataclass
class Trial:
    folder: Path
    out: Path

    @property
    def model(self) -> Path:
        return self.folder / "model.onnx"

    @property
    def inputs(self) -> Path:
        return self.folder / "inputs.npz"

    def judge(self, result: Result) -> Result:
        if "failure" in result:
            return result
        reference = self.folder.with_name(trial_models.reference_of(self.folder.name)) / "model.onnx"
        done = meter.run([sys.executable, HERE / "trial_judge.py", self.out, reference, self.inputs])
        return result | (json.loads(done.out) if done.status == 0 else failure(done))

    def ours(self, command: str, *words: str | Path) -> Result:
        done = meter.run([PROGRAM, command, self.model, *words, "--json"], watch=True, timeout=PATIENCE)
        if done.status not in (0, 1):
            return failure(done)
        return dict(seconds=done.cpu_seconds, heap=done.heap, report=json.loads(done.out))

    def peer(self, name: str) -> Result:
        command: meter.Command = [sys.executable, HERE / "trial_peers.py", name, self.model, self.inputs, self.out]
        done = meter.run(command, watch=True, timeout=PATIENCE)
        if done.status != 0 or not self.out.exists():
            return failure(done)
        seconds, heap = map(float, done.out.rpartition("\nimports")[2].split()[:2])
        return dict(seconds=done.cpu_seconds - seconds, heap=max(0, done.heap - heap))


def failure(done: meter.Run) -> Result:
    last_line = done.err.strip().rpartition("\n")[2]
    return dict(failure=f"ended with {done.status}: {last_line[:300]}")


def browse(t: Trial) -> Result:
    result = t.ours("info")
    with Screen(PROGRAM, t.model) as screen:
        for keys in ("j" * 20, "\x1b[6~", "/MatMul\r", "n", "e", "o", "q", "w", "q", "?"):
            screen.press(keys)
        if b"redo" not in screen.drawn.lower():
            return dict(failure="the screen stopped answering")
    return result | dict(opening=screen.opening)


def convert(t: Trial) -> Result:
    return t.judge(t.ours("apply", "convert", "--to", "f16", "-o", t.out))


def tune(t: Trial, tolerance: float = TOLERANCE) -> Result:
    result = t.ours("tune", "--to", "f16", "--inputs", t.inputs, "--tolerance", str(tolerance), "-o", t.out)
    if "report" in result and not t.out.exists():
        return dict(failure=f"cannot meet the tolerance; came to {result['report']['error']}")
    return t.judge(result) | dict(tolerance=tolerance)


def peer_convert(name: str, t: Trial) -> Result:
    return t.judge(t.peer(name))


def lint(t: Trial) -> Result:
    result = t.peer("Polygraphy lint")
    return result if "failure" in result else result | dict(report=json.loads(t.out.read_text()))


CONVERTERS: dict[str, Callable[[Trial], Result]] = {
    "mantissa convert": convert,
    "mantissa tune": tune,
    **{name: partial(peer_convert, name) for name in ("onnxconverter-common", "ORT converter", "ModelOpt AutoCast")},
}
STEPS = CONVERTERS | {
    "mantissa browse": browse,
    "mantissa check": lambda t: t.ours("check", "--target", "f16"),
    "mantissa measure": lambda t: t.ours("measure", "--as", "f16", "--inputs", t.inputs),
    "Polygraphy lint": lint,
}


def error_to_match(steps: dict[str, Result]) -> float | None:
    """The least error of a peer's valid model, where that is clearly less than `tune` left."""
    errors = [
        float(r["error"]) for step, r in steps.items() if r.get("valid") and "error" in r and "mantissa" not in step
    ]
    beaten = errors and 1.25 * min(errors) < steps.get("mantissa tune", {}).get("error", 0)
    return float(f"{min(errors):.2g}") if beaten else None


def result_of(step: str, job: Callable[[Trial], Result], folder: Path, cache: Path) -> Result:
    """A peer's result is kept for good, and ours until the program changes."""
    build = hashlib.sha256(Path(PROGRAM).read_bytes()).hexdigest() if step.startswith("mantissa") else ""
    path = cache / folder.name / f"{step.replace(' ', '-')}.json"
    if path.exists() and (kept := dict(json.loads(path.read_text())))["build"] == build:
        return kept
    print(f"{folder.name}: {step}", file=sys.stderr)
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache) as work:
        result = job(Trial(folder, Path(work) / "out.onnx")) | dict(build=build)
    path.write_text(json.dumps(result))
    return result


def error_text(error: float | str | None) -> str:
    return "?" if error is None else f"{float(error):.2g}"


def cost_text(result: Result) -> str:
    return time_text(result["seconds"])


def conversion_row(name: str, step: str, r: Result) -> str:
    if "failure" in r:
        return markdown_row(name, step, "**no model**", *[""] * 6)
    valid = "yes" if r.get("valid") else "**no**"
    runs = "yes" if r.get("runs") else "unfused" if r.get("runs_unfused") else "**no**"
    missed = " (exit 1)" if r.get("report", {}).get("met") is False else ""
    figures = error_text(r.get("error")) + missed, f"{r['narrowed']:.1%}", r.get("wide_nodes", "?")
    return markdown_row(name, step, valid, runs, *figures, cost_text(r), size_text(r["heap"]))


def tally(entries: list[Result], key: str) -> str:
    levels = [entry[key] for entry in entries]
    counts = {level: levels.count(level) for level in ("error", "exception", "warning")}
    return ", ".join(f"{count} {level}{'s' * (count > 1)}" for level, count in counts.items() if count) or "clean"


def measurement_text(report: Result) -> str:
    worst = max(float(output["error"]) for output in report["outputs"])
    return f"error {error_text(worst)}" + (f", from `{report['first_bad']}`" if report["first_bad"] else "")


INSPECTIONS: dict[str, Callable[[Result], str]] = {
    "mantissa browse": lambda r: f"{r['report']['nodes']:,} nodes; first screen in {time_text(r['opening'])}",
    "mantissa check": lambda r: f"{tally(r['report']['findings'], 'severity')} ({cost_text(r)})",
    "Polygraphy lint": lambda r: f"{tally(r['report']['lint_entries'], 'level')} ({cost_text(r)})",
    "mantissa measure": lambda r: f"{measurement_text(r['report'])} ({cost_text(r)})",
}


def print_tables(results: dict[str, dict[str, Result]]) -> None:
    packages = ("onnx", "onnxruntime", "onnxconverter-common", "nvidia-modelopt", "polygraphy", "torch", "transformers")
    print(f"{meter.machine_text()}; {', '.join(f'{name} {version(name)}' for name in packages)}.\n")
    print(markdown_head("Model", "Tool", "Valid", "Runs", "True error", "Weights in f16", "Wide nodes", "CPU", "Heap"))
    for name, steps in results.items():
        for index, step in enumerate(step for step in steps if step not in INSPECTIONS):
            print(conversion_row("" if index else name, step, steps[step]))
    print("\n" + markdown_head("Model", "Open", "`check --target f16`", "Polygraphy lint", "`measure --as f16`"))
    for name, steps in results.items():
        cells = (
            "" if step not in steps else "**failed**" if "failure" in steps[step] else describe(steps[step])
            for step, describe in INSPECTIONS.items()
        )
        print(markdown_row(name, *cells))


def faults_of(step: str, result: Result) -> list[str]:
    faults = [result["failure"]] if "failure" in result else list(result.get("complaints", []))
    if "tolerance" in result and "error" in result:
        claimed = float(result["report"]["error"])
        faults += [f"claims an error of {claimed:.2g}, but it is {result['error']:.2g}"] * (
            result["error"] > 1.25 * max(claimed, result["tolerance"])
        )
    return faults


def main() -> int:
    parser = argparse.ArgumentParser("tests/trials/run", description="Tries mantissa and its peers on real models.")
    parser.add_argument("names", nargs="*", metavar="MODEL", help="names or globs, such as 't5-*'; default: all")
    parser.add_argument("--steps", default="*", metavar="GLOB", help=f"of {', '.join(STEPS)}")
    parser.add_argument("--models", type=Path, default=HERE.parents[1] / "build/trials/models", metavar="FOLDER")
    parser.add_argument("--results", type=Path, default=HERE.parents[1] / "build/trials/results", metavar="FOLDER")
    args = parser.parse_args()

    makers = trial_models.catalogue()
    names = [name for name in makers if any(fnmatch.fnmatch(name, glob) for glob in args.names or ["*"])]
    if not names:
        parser.error(f"the models are {', '.join(makers)}")
    results = {}
    for name in names:
        for needed in (trial_models.reference_of(name), name):
            trial_models.ensure(args.models / needed, makers[needed])
        steps = fnmatch.filter(STEPS, args.steps)
        folder = args.models / name
        results[name] = {step: result_of(step, STEPS[step], folder, args.results) for step in steps}
        if tolerance := error_to_match(results[name]):
            step = f"mantissa tune to {tolerance}"
            results[name][step] = result_of(step, partial(tune, tolerance=tolerance), folder, args.results)
    print_tables(results)

    faults = [
        (name, step, fault) for name in names for step, r in results[name].items() for fault in faults_of(step, r)
    ]
    for name, step, fault in faults:
        print(f"{name}, {step}: {fault}", file=sys.stderr)
    return int(any(step.startswith("mantissa") for _, step, _ in faults))


if __name__ == "__main__":
    sys.exit(main())
