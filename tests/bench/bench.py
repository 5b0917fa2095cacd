"""Runs mantissa and its peers side by side, and prints a Markdown table. Start it with tests/bench/run."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from statistics import median, quantiles

import bench_models
import meter
import numpy as np
from bench_screen import Screen
from meter import Command, size_text, time_text

PROGRAM = os.environ["MANTISSA"]
BUILD = Path(__file__).parents[2] / "build"
MB = 1_000_000
CONVERT = ["convert", "--to", "f16"]
MEASURE = ["--as", "f16", "--trials", "0"]
LARGE = ("gpt-500m", "llama-4g")
SLOW = 5  # seconds: what takes longer runs once


@dataclass
class Cost:
    seconds: float
    heap: int = 0

    def __str__(self) -> str:
        return time_text(self.seconds) + (f", {size_text(self.heap)}" if self.heap else "")


@dataclass
class Row:
    work: str
    model: str
    ours: object
    beside: str = ""
    outcome: str = ""


@dataclass
class Bench:
    models: Path
    out: Path  # emptied before every run
    repeats: int
    small: bool
    published: list[Path]
    earlier: Path | None
    cached: set[str] = field(default_factory=lambda: {"sparse-40g"})

    def model(self, name: str) -> Path:
        path = bench_models.ensure(self.models, name, self.small)
        if name not in self.cached:
            subprocess.run(["cat", *self.models.glob(f"{path.name}*")], stdout=subprocess.DEVNULL, check=True)
            self.cached.add(name)
        return path

    def files(self, name: str) -> list[Path]:
        return sorted(self.models.glob(f"{self.model(name).name}*"))

    def clear(self) -> None:
        shutil.rmtree(self.out)
        self.out.mkdir()
        os.sync()

    def once(self, command: Command, watch: bool = False, data_limit: int | None = None) -> meter.Run:
        self.clear()
        done = meter.run(command, watch, data_limit)
        if done.status not in ((0, 1) if command[0] in (PROGRAM, self.earlier) else (0,)):
            raise RuntimeError(f"{' '.join(map(str, command))} ended with {done.status}: {done.err[-400:]}")
        return done

    def timed(self, *command: str | Path) -> Cost:
        first = self.once(command).seconds
        rest = [self.once(command).seconds for _ in range(self.repeats - 1) if first < SLOW]
        return Cost(median([first, *rest]))

    def ours(self, *words: str | Path, program: str | Path = PROGRAM) -> Cost:
        first = self.once([program, *words], watch=True)
        if first.seconds >= SLOW:
            return Cost(first.seconds, first.heap)
        self.clear()
        heap = first.heap if first.seconds > 1 else meter.peak_heap([program, *words])
        return Cost(self.timed(program, *words).seconds, heap)

    def peer(self, job: str, *files: Path) -> Cost:
        """It prints the seconds that the job took, and the heap before it."""
        command: Command = [sys.executable, Path(__file__).with_name("bench_peers.py"), job, *files]
        first = self.once(command, watch=True)
        seconds, heap_before = map(float, first.out.split()[-2:])
        if first.seconds < SLOW:
            seconds = median(float(self.once(command).out.split()[-2]) for _ in range(self.repeats))
        return Cost(seconds, max(0, first.heap - int(heap_before)))

    def first_screen(self, name: str) -> Cost:
        costs = []
        for _ in range(self.repeats):
            with Screen(PROGRAM, self.model(name)) as screen:
                costs.append(Cost(screen.opening, screen.heap()))
        return Cost(median(cost.seconds for cost in costs), max(cost.heap for cost in costs))


def faster(ours: Cost, theirs: Cost) -> str:
    return f"{theirs.seconds / ours.seconds:.1f} times faster"


def times(ours: Cost, theirs: Cost, what: str) -> str:
    return f"{ours.seconds / theirs.seconds:.2f} times {what}"


def opening(b: Bench) -> Iterator[Row]:
    loads = [b.peer("onnx.load", b.model(name)) for name in LARGE]
    beside = [f"onnx.load: {cost}" for cost in loads]
    for work, (gpt, llama) in {
        "`info`": [b.ours("info", b.model(name)) for name in LARGE],
        "first screen": [b.first_screen(name) for name in LARGE],
    }.items():
        yield Row(work, LARGE[0], gpt, beside[0], faster(gpt, loads[0]))
        yield Row(work, LARGE[1], llama, beside[1], times(llama, gpt, LARGE[0]))


def inference(b: Bench) -> Iterator[Row]:
    job, model = "onnx.load, infer_shapes", b.model("deep-200k")
    ours, peer = b.ours("info", model), b.peer(job, model)
    yield Row("`info`, all types and shapes", model.stem, ours, f"{job}: {peer}", faster(ours, peer))


def scanning(b: Bench) -> Iterator[Row]:
    for name in LARGE:
        ours = b.ours("check", b.model(name), "--target", "f16")
        cat = b.timed("sh", "-c", 'cat "$@" >/dev/null', "sh", *b.files(name))
        beside = f"`cat`: {cat}; numpy: {b.peer('numpy', b.model(name))}"
        yield Row("`check --target f16`", name, ours, beside, times(ours, cat, "`cat`"))
        bounds = b.ours("values", b.model(name), "--bounds")
        beside = f"`check --target f16`: {ours}"
        yield Row("`values --bounds`", name, bounds, beside, times(bounds, ours, "`check`"))


def converting(b: Bench) -> Iterator[Row]:
    work, job, out = "`convert --to f16`, export", "onnxconverter-common", b.out / "out.onnx"
    for name in LARGE:
        ours = b.ours("apply", b.model(name), *CONVERT, "-o", out)
        copy = b.timed("sh", "-c", 'cp --reflink=never "$@" "$0" && sync "$0"/*', b.out, *b.files(name))
        peer = f"; {job}: {b.peer(job, b.model(name), out)}" if name == LARGE[0] else ""
        yield Row(work, name, ours, f"`cp`, `sync`: {copy}{peer}", times(ours, copy, "`cp`"))
    model = b.model("deep-200k")
    ours, theirs = b.ours("apply", model, *CONVERT, "-o", out), b.peer(job, model, out)
    yield Row(work, model.stem, ours, f"{job}: {theirs}", faster(ours, theirs))


def edit(block: int) -> str:
    return f"apply set-precision /block.{block}/Tanh --to f16"


def keys(b: Bench) -> Iterator[Row]:
    page_down, page_up, redo = "\x1b[6~", "\x1b[5~", "\x12"
    blocks = np.random.default_rng(0).integers(0, 50_000 // (16 if b.small else 1), 7)
    sequences = {
        "move": ["j"] * 50 + ["k"] * 50,
        "page": [page_down] * 50 + [page_up] * 50,
        "search": [key for block in blocks for key in f"/block.{block}/Tanh\r"],
        "fold": ["h", "l"] * 50,
        "undo, redo": (["u"] * 10 + [redo] * 10) * 5,
    }
    with Screen(PROGRAM, b.model("deep-200k")) as screen:
        screen.settle(quiet=1)
        for block in range(10):
            screen.command(edit(block), until=b"Applied")
        for kind, sequence in sequences.items():
            delays = [delay for delay in map(screen.press, sequence) if delay is not None]
            if len(delays) < len(sequence) / 2:
                raise RuntimeError(f"most of the keys for {kind} drew nothing")
            tail = quantiles(delays, n=100, method="inclusive")[98]
            work, outcome = f"key to redraw: {kind}", f"99% within {time_text(tail)}"
            yield Row(work, "deep-200k", Cost(median(delays)), "", outcome)


def editing(b: Bench) -> Iterator[Row]:
    def one_edit(screen: Screen, blocks: range) -> Cost:
        screen.settle(quiet=1)
        return Cost(median(screen.command(edit(block), until=b"Applied")[1] for block in blocks))

    def with_a_hazard(screen: Screen, first: int) -> Cost:
        screen.command("target f16", until=b"f16")
        screen.command("apply set-value block.0.bias 1e6", until=b"Applied")
        return one_edit(screen, range(first, first + 11))

    with Screen(PROGRAM, b.model("deep-20k")) as screen:
        small, small_foreseen = one_edit(screen, range(21)), with_a_hazard(screen, 21)
    with Screen(PROGRAM, b.model("deep-200k")) as screen:
        large, before = one_edit(screen, range(21)), screen.heap()
        for block in range(21, 1021):
            screen.send(f":{edit(block)}\r", until=b"Applied")
        screen.settle(quiet=1)
        after = screen.heap()
        screen.press(f":recipe {b.out}/steps\r")
        large_foreseen = with_a_hazard(screen, 1021)
    if (b.out / "steps").read_text().count("apply ") != 1021:
        raise RuntimeError("some edits were not made")
    work = "one edit, all findings updated"
    yield Row(work, "deep-200k", large, f"deep-20k: {small}", times(large, small, "deep-20k"))
    yield Row(
        "the same, with a weight that overflows the target", "deep-200k", large_foreseen, f"deep-20k: {small_foreseen}"
    )
    beside, outcome = f"before: {size_text(before)}", f"{after / before - 1:.1%} more"
    yield Row("1,000 edits", "deep-200k", size_text(after), beside, outcome)


def scaling(b: Bench) -> Iterator[Row]:
    lines = [
        "info",
        "values",
        "values --bounds",
        "weights",
        "check --target f16",
        "export OUT",
        "diff MODEL",
        "preview convert --to f16",
    ]
    passes = ["convert --to bf16", "fp8-quantize", "raise-opset --to 21", "fold-casts", "prune", "sort"]
    runs = [f"measure {' '.join(MEASURE)}", "tune --to f16 --runs 4 -o OUT"]
    for line in [*lines, *(f"apply {name} -o OUT" for name in passes), *runs]:
        command, *rest = line.split()
        small, large = (
            b.ours(command, model, *(str({"OUT": b.out / "out.onnx", "MODEL": model}.get(word, word)) for word in rest))
            for model in (b.model("deep-20k"), b.model("deep-200k"))
        )
        growth = large.seconds / small.seconds, large.heap / small.heap
        outcome = f"{growth[0]:.1f} times the time, {growth[1]:.1f} the memory"
        yield Row(f"`{line}`", "deep-200k", large, f"deep-20k: {small}", outcome)


def beyond_memory(b: Bench) -> Iterator[Row]:
    model, limit, outcome = b.model("sparse-40g"), 256 * MB, "works under a 256 MB data limit"
    for command, *rest in (["info"], ["preview", *CONVERT]):
        done = b.once([PROGRAM, command, model, *rest], watch=True, data_limit=limit)
        yield Row(f"`{' '.join([command, *rest])}`", model.stem, Cost(done.seconds, done.heap), outcome=outcome)
    with Screen(PROGRAM, model, data_limit=limit) as screen:
        yield Row("first screen", model.stem, Cost(screen.opening, screen.heap()), outcome=outcome)
        screen.settle()
        delays = [delay for delay in map(screen.press, "j" * 50) if delay is not None]
        yield Row("key to redraw: move", model.stem, Cost(median(delays), screen.heap()), outcome=outcome)
        cost = Cost(screen.command(f"preview {' '.join(CONVERT)}", until=b"Casts")[0], screen.heap())
        yield Row("preview on the screen", model.stem, cost, outcome=outcome)


def awkward(b: Bench) -> Iterator[Row]:
    for name in ("readers-100k", "initializers-100k", "subgraphs-10k", "varints-60m"):
        model, job, target = b.model(name), "onnx.load, infer_shapes", "bf16" if "varints" in name else "f16"
        ours, peer = b.ours("info", model), b.peer(job, model)
        yield Row("`info`", name, ours, f"{job}: {peer}", faster(ours, peer))
        yield Row("first screen", name, b.first_screen(name))
        yield Row(f"`check --target {target}`", name, b.ours("check", model, "--target", target))
        ours = b.ours("apply", model, "convert", "--to", target, "-o", b.out / "out.onnx")
        yield Row(f"`convert --to {target}`, export", name, ours)


def measuring(b: Bench) -> Iterator[Row]:
    rng = np.random.default_rng(0)
    tokens, rows = b.models / "tokens.npz", b.models / "rows.npz"
    np.savez(tokens, input_ids=rng.integers(0, 3000, (1, 128)), attention_mask=np.ones((1, 128), np.int64))
    np.savez(rows, x=rng.standard_normal((4, 8), np.float32))
    for name, inputs in (("gpt-500m", tokens), ("deep-20k", rows)):
        ours = b.ours("measure", b.model(name), *MEASURE, "--inputs", inputs)
        plain = b.peer("ONNX Runtime", b.model(name), inputs)
        beside = f"ONNX Runtime's load and run: {plain}"
        yield Row("`measure --as f16`", name, ours, beside, times(ours, plain, "that"))
        predicted = b.ours("measure", b.model(name), *MEASURE, "--inputs", inputs, "--for", "webgpu")
        outcome = times(predicted, ours, "that")
        yield Row("`measure --for webgpu`", name, predicted, f"without `--for`: {ours}", outcome)


def quantizing(b: Bench) -> Iterator[Row]:
    job, out = "MatMulNBitsQuantizer", b.out / "out.onnx"
    words: list[str | Path] = ["quantize", "--to", "i4", "-o", out]
    work, peer = "`quantize --to i4`, export", b.peer(job, b.model(LARGE[0]), out)
    gpt, llama = (b.ours("apply", b.model(name), *words) for name in LARGE)
    yield Row(work, LARGE[0], gpt, f"{job}: {peer}", faster(gpt, peer))
    yield Row(work, LARGE[1], llama, outcome=times(llama, gpt, LARGE[0]))

    model, samples = b.model(LARGE[0]), b.models / "2048-tokens"
    samples.mkdir(exist_ok=True)
    for index, ids in enumerate(np.random.default_rng(0).integers(0, 3000, (8, 1, 256))):
        np.savez(samples / f"{index}.npz", input_ids=ids, attention_mask=np.ones_like(ids))
    plain = b.peer("plain runs", model, samples)
    beside = f"ONNX Runtime's run of them: {time_text(plain.seconds)}"
    ours = b.ours("apply", model, *words, "--inputs", samples, "--gptq-memory", "0")
    work = "the same with 2,048 tokens, without GPTQ"
    yield Row(work, model.stem, ours, beside, times(ours, plain, "that"))
    ours = b.ours("apply", model, *words, "--inputs", samples)
    yield Row("the same with GPTQ", model.stem, ours, beside, times(ours, plain, "that"))


def samples_of(b: Bench, folder: Path, count: int) -> Path:
    """So many of the model's samples, over again if it has fewer."""
    found, copies = [folder / "tuning.npz", *sorted(folder.glob("unseen/*.npz"))], b.models / f"{count}-samples"
    copies.mkdir(exist_ok=True)
    for index in range(count):
        shutil.copyfile(found[index % len(found)], copies / f"{index:02}.npz")
    return copies


def further_samples(b: Bench) -> Iterator[Row]:
    few, many = 4, 20
    for folder in b.published:
        model = folder / "model.onnx"
        costs = [b.ours("measure", model, *MEASURE, "--inputs", samples_of(b, folder, n)) for n in (few, many)]
        ours = Cost((costs[1].seconds - costs[0].seconds) / (many - few), costs[1].heap)
        plain = Cost(b.peer("plain runs", model, samples_of(b, folder, many)).seconds / many)
        beside = f"one run in ONNX Runtime: {plain}"
        yield Row("each further sample of `measure`", folder.name, ours, beside, times(ours, plain, "that"))


def tuning(b: Bench) -> Iterator[Row]:
    for folder in (folder for folder in b.published if folder.name == "smollm2"):
        model, samples = folder / "model.onnx", samples_of(b, folder, 16)
        words: list[str | Path] = ["tune", model, "--to", "f16", "--inputs", samples, "-o", b.out / "out.onnx"]
        work, ours, plain = "`tune --to f16` on 16 samples", b.ours(*words), b.peer("plain runs", model, samples)
        beside = f"ONNX Runtime's run of them: {time_text(plain.seconds)}"
        yield Row(work, folder.name, ours, beside, times(ours, plain, "that"))
        if b.earlier:
            yield beside_earlier(b.earlier, work, folder.name, ours, b.ours(*words, program=b.earlier))


def beside_earlier(program: Path, work: str, model: str, ours: Cost, theirs: Cost) -> Row:
    name = subprocess.check_output([program, "--version"], text=True).strip()
    outcome = f"{ours.seconds / theirs.seconds:.2f} times the time, {ours.heap / theirs.heap:.2f} the memory"
    return Row(work, model, ours, f"{name}: {theirs}", outcome)


def against_earlier(b: Bench) -> Iterator[Row]:
    model = b.model("deep-200k")
    if b.earlier:
        ours, theirs = b.ours("measure", model, *MEASURE), b.ours("measure", model, "--as", "f16", program=b.earlier)
        yield beside_earlier(b.earlier, "`measure --as f16`", model.stem, ours, theirs)


GROUPS: dict[str, Callable[[Bench], Iterator[Row]]] = {
    "open": opening,
    "infer": inference,
    "check": scanning,
    "convert": converting,
    "quantize": quantizing,
    "keys": keys,
    "edit": editing,
    "scaling": scaling,
    "sparse": beyond_memory,
    "awkward": awkward,
    "measure": measuring,
}
EXTRA_GROUPS: dict[str, Callable[[Bench], Iterator[Row]]] = {
    "samples": further_samples,
    "tune": tuning,
    "earlier": against_earlier,
}


def print_group(name: str, bench: Bench) -> bool:
    """False if the group could not be run."""
    started = time.perf_counter()
    try:
        for row in (GROUPS | EXTRA_GROUPS)[name](bench):
            print(meter.markdown_row(row.work, row.model, row.ours, row.beside, row.outcome), flush=True)
    except (RuntimeError, OSError) as failure:
        print(f"{name} failed: {failure}", file=sys.stderr)
        return False
    print(f"{name} took {time_text(time.perf_counter() - started)}", file=sys.stderr)
    return True


def arguments() -> argparse.Namespace:
    description = "Times mantissa beside its peers. The default groups take about 15 minutes on two cores."
    parser = argparse.ArgumentParser("tests/bench/run", description=description)
    groups = f"of {', '.join(GROUPS)} (the default), and {', '.join(EXTRA_GROUPS)}"
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=groups)
    parser.add_argument("--repeats", type=int, default=3, help="runs for each median (default: 3)")
    parser.add_argument("--small", action="store_true", help="miniature models, to test the benchmark itself")
    parser.add_argument("--models", type=Path, help="where to keep the models, 5 GB (default: build/bench)")
    published = "for samples and tune: a folder of models as tests/trials/run makes them (default: build/trials/models)"
    parser.add_argument("--published", type=Path, default=BUILD / "trials" / "models", help=published)
    parser.add_argument("--earlier", type=Path, help="for earlier and tune: another mantissa to compare with")
    args = parser.parse_args()
    if unknown := set(args.groups) - set(GROUPS | EXTRA_GROUPS):
        parser.error(f"there is no group {', '.join(unknown)}")
    if "earlier" in args.groups and not args.earlier:
        parser.error("the group earlier needs --earlier")
    for group, name in (("samples", "*"), ("tune", "smollm2")):
        if group in args.groups and not any(args.published.glob(f"{name}/tuning.npz")):
            parser.error(f"the group {group} needs {args.published / name}; tests/trials/run fetches it")
    return args


def main() -> int:
    args, started = arguments(), time.perf_counter()
    models = (args.models or BUILD / ("bench-small" if args.small else "bench")).resolve()
    models.mkdir(parents=True, exist_ok=True)
    published = sorted(sample.parent for sample in args.published.glob("*/tuning.npz"))

    program = subprocess.check_output([PROGRAM, "--version"], text=True).strip()
    peers = ", ".join(f"{name} {version(name)}" for name in ("onnx", "onnxruntime", "onnxconverter-common"))
    method = f"Medians of {args.repeats} runs, or one run of what takes over {SLOW} s, and peak heap"
    print(f"{meter.machine_text()}; {program}, {peers}. {method}.\n")
    print(meter.markdown_head("Work", "Model", "mantissa", "Beside", "Outcome"), flush=True)
    with tempfile.TemporaryDirectory(dir=models) as out:
        bench = Bench(models, Path(out), args.repeats, args.small, published, args.earlier)
        finished = [print_group(name, bench) for name in args.groups or GROUPS]
    print(f"In all: {(time.perf_counter() - started) / 60:.1f} minutes", file=sys.stderr)
    return 0 if all(finished) else 1


if __name__ == "__main__":
    sys.exit(main())
