"""Runs mantissa and its peers side by side, and prints a Markdown table. Start it with tests/bench/run."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from statistics import median, quantiles

import bench_models
import meter
import numpy as np
from bench_screen import Screen
from meter import Command, size_text, time_text

PROGRAM = os.environ["MANTISSA"]
MB = 1_000_000
CONVERT = ["convert", "--to", "f16"]
LARGE = ("gpt-500m", "llama-4g")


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
    goal: str = ""
    met: bool | None = None


def peer_command(job: str, *files: Path) -> Command:
    """It prints the seconds that the job took, and the heap before it."""
    return [sys.executable, Path(__file__).with_name("bench_peers.py"), job, *files]


@dataclass
class Bench:
    models: Path
    out: Path  # emptied before every run
    repeats: int
    small: bool

    def model(self, name: str) -> Path:
        return bench_models.ensure(self.models, name, self.small)

    def files(self, name: str) -> list[Path]:
        return sorted(self.models.glob(f"{self.model(name).name}*"))

    def clear(self) -> None:
        shutil.rmtree(self.out)
        self.out.mkdir()
        os.sync()

    def once(self, command: Command, watch: bool = False, data_limit: int | None = None) -> meter.Run:
        self.clear()
        done = meter.run(command, watch, data_limit)
        if done.status not in ((0, 1) if command[0] == PROGRAM else (0,)):
            raise RuntimeError(f"{' '.join(map(str, command))} ended with {done.status}: {done.err[-400:]}")
        return done

    def timed(self, *command: str | Path) -> Cost:
        return Cost(median(self.once(command).seconds for _ in range(self.repeats)))

    def ours(self, *words: str | Path) -> Cost:
        self.clear()
        heap = meter.peak_heap([PROGRAM, *words])  # this run warms the cache too
        return Cost(self.timed(PROGRAM, *words).seconds, heap)

    def peer(self, job: str, *files: Path) -> Cost:
        """A peer that takes over ten seconds runs once."""
        command = peer_command(job, *files)
        first = self.once(command, watch=True)
        seconds, heap_before = map(float, first.out.split()[-2:])
        if seconds < 10:
            seconds = median(float(self.once(command).out.split()[-2]) for _ in range(self.repeats))
        return Cost(seconds, max(0, first.heap - int(heap_before)))

    def in_turns(self, words: Command, job: str, *files: Path) -> tuple[Cost, Cost]:
        """Ours and a peer, by turns, so that a machine whose speed drifts slows both alike."""
        self.clear()
        heap = meter.peak_heap([PROGRAM, *words])
        command = peer_command(job, *files)
        first = self.once(command, watch=True)
        ours, theirs = [], []
        for _ in range(self.repeats):
            ours.append(self.once([PROGRAM, *words]).seconds)
            theirs.append(float(self.once(command).out.split()[-2]))
        return Cost(median(ours), heap), Cost(median(theirs), max(0, first.heap - int(float(first.out.split()[-1]))))

    def growth(self, small: Command, large: Command) -> tuple[Cost, Cost]:
        """Two of our commands, by turns."""
        commands: list[Command] = [[PROGRAM, *small], [PROGRAM, *large]]
        self.clear()
        heaps = [meter.peak_heap(command) for command in commands]
        rounds = [[self.once(command).seconds for command in commands] for _ in range(self.repeats)]
        first, second = (
            Cost(median(column), heap) for column, heap in zip(zip(*rounds, strict=True), heaps, strict=True)
        )
        return first, second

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
        met = gpt.seconds * 50 <= loads[0].seconds and gpt.heap < 32 * MB
        yield Row(work, LARGE[0], gpt, beside[0], faster(gpt, loads[0]), "50 times faster, under 32 MB", met)
        met = llama.seconds <= 2 * gpt.seconds
        yield Row(work, LARGE[1], llama, beside[1], times(llama, gpt, LARGE[0]), "at most 2 times", met)


def inference(b: Bench) -> Iterator[Row]:
    job, model = "onnx.load, infer_shapes", b.model("deep-200k")
    ours, peer = b.in_turns(["info", model], job, model)
    met = ours.seconds * 5 <= peer.seconds and ours.heap * 2 <= peer.heap
    goal = "5 times faster, half the memory"
    yield Row("`info`, all types and shapes", model.stem, ours, f"{job}: {peer}", faster(ours, peer), goal, met)


def scanning(b: Bench) -> Iterator[Row]:
    for name in LARGE:
        ours = b.ours("check", b.model(name), "--target", "f16")
        cat = b.timed("sh", "-c", 'cat "$@" >/dev/null', "sh", *b.files(name))
        beside, met = f"`cat`: {cat}; numpy: {b.peer('numpy', b.model(name))}", ours.seconds <= 2 * cat.seconds
        yield Row("`check --target f16`", name, ours, beside, times(ours, cat, "`cat`"), "at most 2 times", met)
        bounds = b.ours("values", b.model(name), "--bounds")
        beside, met = f"`check --target f16`: {ours}", bounds.seconds <= 4 * ours.seconds
        yield Row("`values --bounds`", name, bounds, beside, times(bounds, ours, "`check`"), "at most 4 times", met)


def converting(b: Bench) -> Iterator[Row]:
    work, job, out = "`convert --to f16`, export", "onnxconverter-common", b.out / "out.onnx"
    for name in LARGE:
        ours, peer = b.ours("apply", b.model(name), *CONVERT, "-o", out), b.peer(job, b.model(name), out)
        copy = b.timed("sh", "-c", 'cp --reflink=never "$@" "$0" && sync "$0"/*', b.out, *b.files(name))
        met = ours.seconds <= 1.25 * copy.seconds and ours.heap < 64 * MB
        beside, goal = f"`cp`, `sync`: {copy}; {job}: {peer}", "at most 1.25 times, under 64 MB"
        yield Row(work, name, ours, beside, times(ours, copy, "`cp`"), goal, met)
    model = b.model("deep-200k")
    ours, peer = b.in_turns(["apply", model, *CONVERT, "-o", out], job, model, out)
    met = ours.seconds * 10 <= peer.seconds
    yield Row(work, model.stem, ours, f"{job}: {peer}", faster(ours, peer), "10 times faster", met)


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
            yield Row(work, "deep-200k", Cost(median(delays)), "", outcome, "within 16 ms", tail <= 0.016)


def editing(b: Bench) -> Iterator[Row]:
    def one_edit(screen: Screen, blocks: range) -> Cost:
        screen.settle(quiet=1)
        return Cost(median(screen.command(edit(block), until=b"Applied")[1] for block in blocks))

    def with_a_hazard(screen: Screen, first: int) -> Cost:
        screen.command("target f16", until=b"f16")
        screen.command("apply set-value block.0.bias 1e6", until=b"Applied")
        return one_edit(screen, range(first, first + 3))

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
    work, met = "one edit, all findings updated", large.seconds <= 3 * small.seconds
    yield Row(work, "deep-200k", large, f"deep-20k: {small}", times(large, small, "deep-20k"), "at most 3 times", met)
    yield Row(
        "the same, with a weight that overflows the target", "deep-200k", large_foreseen, f"deep-20k: {small_foreseen}"
    )
    beside, outcome = f"before: {size_text(before)}", f"{after / before - 1:.1%} more"
    yield Row("1,000 edits", "deep-200k", size_text(after), beside, outcome, "under 10% more", after < 1.1 * before)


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
    runs = ["measure --as f16", "tune --to f16 --runs 4 -o OUT"]
    for line in [*lines, *(f"apply {name} -o OUT" for name in passes), *runs]:
        command, *rest = line.split()
        small, large = b.growth(
            *(
                [command, model, *({"OUT": b.out / "out.onnx", "MODEL": model}.get(word, word) for word in rest)]
                for model in (b.model("deep-20k"), b.model("deep-200k"))
            )
        )
        growth = large.seconds / small.seconds, large.heap / small.heap
        outcome, met = f"{growth[0]:.1f} times the time, {growth[1]:.1f} the memory", max(growth) <= 13
        yield Row(f"`{line}`", "deep-200k", large, f"deep-20k: {small}", outcome, "at most 13 times", met)


def beyond_memory(b: Bench) -> Iterator[Row]:
    model, limit, goal = b.model("sparse-40g"), 256 * MB, "works under a 256 MB data limit"
    for command, *rest in (["info"], ["preview", *CONVERT]):
        done = b.once([PROGRAM, command, model, *rest], watch=True, data_limit=limit)
        yield Row(f"`{' '.join([command, *rest])}`", model.stem, Cost(done.seconds, done.heap), goal=goal, met=True)
    with Screen(PROGRAM, model, data_limit=limit) as screen:
        yield Row("first screen", model.stem, Cost(screen.opening, screen.heap()), goal=goal, met=True)
        screen.settle()
        delays = [delay for delay in map(screen.press, "j" * 50) if delay is not None]
        yield Row("key to redraw: move", model.stem, Cost(median(delays), screen.heap()), goal=goal, met=True)
        cost = Cost(screen.command(f"preview {' '.join(CONVERT)}", until=b"Casts")[0], screen.heap())
        yield Row("preview on the screen", model.stem, cost, goal=goal, met=True)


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
        ours = b.ours("measure", b.model(name), "--as", "f16", "--inputs", inputs)
        plain = b.peer("ONNX Runtime", b.model(name), inputs)
        beside, met = f"ONNX Runtime's load and run: {plain}", ours.seconds <= 5 * plain.seconds
        yield Row("`measure --as f16`", name, ours, beside, times(ours, plain, "that"), "at most 5 times", met)
        predicted = b.ours(
            "measure", b.model(name), "--as", "f16", "--inputs", inputs, "--for", "webgpu", "--trials", "0"
        )
        outcome, met = times(predicted, ours, "that"), predicted.seconds <= 5 * ours.seconds
        yield Row(
            "`measure --for webgpu`", name, predicted, f"without `--for`: {ours}", outcome, "at most 5 times", met
        )


def quantizing(b: Bench) -> Iterator[Row]:
    job, out = "MatMulNBitsQuantizer", b.out / "out.onnx"
    words: list[str | Path] = ["quantize", "--to", "i4", "-o", out]
    for name in LARGE:
        ours, peer = b.in_turns(["apply", b.model(name), *words], job, b.model(name), out)
        goal, met = "3 times faster, under 64 MB", ours.seconds * 3 <= peer.seconds and ours.heap < 64 * MB
        yield Row("`quantize --to i4`, export", name, ours, f"{job}: {peer}", faster(ours, peer), goal, met)

    model, samples = b.model(LARGE[0]), b.models / "2048-tokens"
    samples.mkdir(exist_ok=True)
    for index, ids in enumerate(np.random.default_rng(0).integers(0, 3000, (8, 1, 256))):
        np.savez(samples / f"{index}.npz", input_ids=ids, attention_mask=np.ones_like(ids))
    plain = b.peer("plain runs", model, samples)
    beside = f"ONNX Runtime's run of them: {time_text(plain.seconds)}"
    ours = b.ours("apply", model, *words, "--inputs", samples, "--gptq-memory", "0")
    work, met = "the same with 2,048 tokens, without GPTQ", ours.seconds <= 20 * plain.seconds
    yield Row(work, model.stem, ours, beside, times(ours, plain, "that"), "at most 20 times", met)
    ours = b.ours("apply", model, *words, "--inputs", samples)
    yield Row("the same with GPTQ", model.stem, ours, beside, times(ours, plain, "that"))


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


def print_group(name: str, bench: Bench) -> bool:
    """False if the group could not be run; a missed goal is a result."""
    try:
        for row in GROUPS[name](bench):
            met = {True: "yes", False: "**no**", None: ""}[row.met]
            cells = row.work, row.model, row.ours, row.beside, row.outcome, row.goal, met
            print(meter.markdown_row(*cells), flush=True)
    except (RuntimeError, OSError) as failure:
        print(f"{name} failed: {failure}", file=sys.stderr)
        return False
    return True


def main() -> int:
    parser = argparse.ArgumentParser("tests/bench/run", description="Times mantissa beside its peers.")
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"of {', '.join(GROUPS)}; default: all")
    parser.add_argument("--repeats", type=int, default=5, help="runs for each median (default: 5)")
    parser.add_argument("--small", action="store_true", help="miniature models, to test the benchmark itself")
    parser.add_argument("--models", type=Path, help="where to keep the models, 5 GB (default: build/bench)")
    args = parser.parse_args()
    if unknown := set(args.groups) - set(GROUPS):
        parser.error(f"there is no group {', '.join(unknown)}")
    default = Path(__file__).parents[2] / "build" / ("bench-small" if args.small else "bench")
    models = (args.models or default).resolve()
    models.mkdir(parents=True, exist_ok=True)

    program = subprocess.check_output([PROGRAM, "--version"], text=True).strip()
    peers = ", ".join(f"{name} {version(name)}" for name in ("onnx", "onnxruntime", "onnxconverter-common"))
    print(f"{meter.machine_text()}; {program}, {peers}. Medians of {args.repeats} runs, and peak heap.\n")
    print(meter.markdown_head("Work", "Model", "mantissa", "Beside", "Outcome", "Goal", "Met"))
    with tempfile.TemporaryDirectory(dir=models) as out:
        bench = Bench(models, Path(out), args.repeats, args.small)
        finished = [print_group(name, bench) for name in args.groups or GROUPS]
    return 0 if all(finished) else 1


if __name__ == "__main__":
    sys.exit(main())
