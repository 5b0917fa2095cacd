"""Plays the program in tmux and photographs it. Start it with screenshots/make."""

import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import onnx
from make_examples import encoder
from PIL import Image
from render import render
from terminal import Terminal

HERE = Path(__file__).parent
COLUMNS = 132


class Stage:
    """The program with one example open. Each step waits for the words that show that it worked."""

    def __init__(self, terminal: Terminal, rows: int) -> None:
        self.terminal, self.rows = terminal, rows
        self.frames: list[tuple[Image.Image, float]] = []

    def press(self, *keys: str, see: str = "") -> None:
        self.terminal.press(*keys)
        self.terminal.see(see)

    def enter(self, line: str, see: str = "") -> None:
        self.terminal.enter(line)
        self.terminal.see(see)

    def photograph(self, title: str) -> Image.Image:
        """Waits for work in the background to end."""
        before, now = None, ""
        while before != now:
            time.sleep(0.3)
            before, now = now, self.terminal.text("-e", "-N")
        return render(now, (COLUMNS, self.rows), title)

    def film(self, title: str, seconds: float = 2.5) -> None:
        self.frames.append((self.photograph(title), seconds))


@contextmanager
def opened(example: str, rows: int = 36) -> Iterator[Stage]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        shutil.copytree(HERE.parent / "examples", folder, dirs_exist_ok=True)
        onnx.save(encoder(depth=16, faulty=11).model, folder / "deep-encoder.onnx")
        (folder / "mantissa").mkdir()
        (folder / "mantissa/settings").write_text("theme dark\n")
        env = "LC_ALL=C.UTF-8 TERM=tmux-256color NO_COLOR="
        with Terminal(folder, example, size=(COLUMNS, rows), env=env) as terminal:
            terminal.see("nodes")
            yield Stage(terminal, rows)


def with_palette(image: Image.Image, colours: int = 256) -> Image.Image:
    return image.quantize(colours, method=Image.Quantize.FASTOCTREE, dither=Image.Dither.NONE)


def save(image: Image.Image, name: str) -> None:
    with_palette(image).save(HERE / f"{name}.png", optimize=True)


MEASURE = ":measure --inputs encoder-inputs.npz"


def measure_in_f16(stage: Stage) -> None:
    stage.enter(":apply convert --to f16", see="onnx*")
    stage.enter(MEASURE, see="first bad")


def graph() -> None:
    with opened("ported-block.onnx") as stage:
        stage.enter("/Softmax", see="axis")
        save(stage.photograph("The type of every value"), "graph")


def float8() -> None:
    with opened("classifier-fp8.onnx") as stage:
        stage.terminal.see("fp8-saturated")
        stage.press("e", "e", "e", see="clipped")
        save(stage.photograph("Float8 findings"), "float8")


def preview() -> None:
    with opened("block-bf16.onnx") as stage:
        stage.enter(":preview autocast", see="Cast")
        save(stage.photograph("A pass, previewed site by site"), "preview")


def weights() -> None:
    with opened("encoder.onnx") as stage:
        stage.enter(":target e4m3fnuz", see="weight-overflow")
        stage.press("w", see="by damage")
        stage.enter("/layer.1.mlp.down.weight", see="[128,32]")
        save(stage.photograph("A weight's exponents against the target's range"), "weights")


def measurement() -> None:
    with opened("encoder.onnx") as stage:
        measure_in_f16(stage)
        save(stage.photograph("Measured with true f16 rounding"), "measurement")


def history() -> None:
    with opened("ported-block.onnx", rows=20) as stage:
        for step in ("fp8-repair", "decompose-scalar", "bf16-io", "autocast", "float-constants"):
            stage.enter(f":apply {step}")
        stage.press("u", "u", "u")
        for step in ("fp8-lower", "convert --to f16 --convert-io"):
            stage.enter(f":apply {step}")
        stage.press("H", see="--convert-io")
        save(stage.photograph("The history keeps every branch"), "history")


def layers() -> None:
    with opened("deep-encoder.onnx", rows=24) as stage:
        measure_in_f16(stage)
        stage.press("L", see="first over 5%")
        save(stage.photograph("The trouble starts in layer 11's down projection"), "layers")


def tensor() -> None:
    with opened("encoder.onnx", rows=38) as stage:
        measure_in_f16(stage)
        stage.press("V", see="Element")
        stage.press("v", "v", "Enter", "v", see="inf, NaN")
        save(stage.photograph("The channels that overflow, and one element's bits"), "tensor")


def ranking() -> None:
    with opened("encoder.onnx", rows=24) as stage:
        stage.enter(":apply quantize --to i8 --activations --inputs encoder-inputs.npz", see="onnx*")
        stage.enter(f"{MEASURE} --rank", see="alone is narrow")
        stage.press("q", "M", "h", "h", see="ranking")
        save(stage.photograph("A measurement's lists: quantisers by their harm"), "ranking")


def menu() -> None:
    with opened("classifier-fp8.onnx") as stage:
        stage.enter("/layer2/conv1/Conv", see="kernel_shape")
        stage.press(",", see="Restore")
        save(stage.photograph("What can be done to the selected row"), "menu")


def differences() -> None:
    with opened("classifier.onnx", rows=18) as stage:
        stage.enter(":diff classifier-fp8.onnx", see="worst")
        stage.press("l", "j")
        save(stage.photograph("A model against its float8 form"), "differences")


def demo() -> None:
    with opened("deep-encoder.onnx", rows=30) as stage:
        stage.film("mantissa deep-encoder.onnx")
        stage.press("t", see="mask-overflow")
        stage.film("t: what would break in f16?")
        stage.press("e", "e", see="f apply convert")
        stage.film("e: go to a finding")
        stage.press("f", see="not applied")
        stage.film("f: preview its fix")
        stage.press("Enter", see="onnx*")
        stage.film("Enter: apply it")
        stage.enter(MEASURE, see="first bad")
        stage.film(":measure finds an overflow that the file does not show", 4)
        stage.press("L", see="first over 5%")
        stage.film("L: the layers as a table")
        stage.press("V", see="Element")
        stage.press("v", see="inf, NaN")
        stage.film("V, v: the value as a heat map", 3)
        stage.press("1", ",", see="Fix it")
        stage.film(",: what can be done here")
        stage.press("Escape")
        stage.press("f", see="not applied")
        stage.film("f: rescale it into range")
        stage.press("Enter", see="Applied")
        stage.press("m", "Enter", see="Output error")
        stage.film("Enter, m: measure again", 3)
        stage.enter(":export encoder-f16.onnx", see="wrote")
        stage.film(":export", 4)
    frames = [with_palette(frame, colours=64) for frame, _ in stage.frames]
    durations = [round(seconds * 1000) for _, seconds in stage.frames]
    frames[0].save(HERE / "demo.gif", save_all=True, append_images=frames[1:], duration=durations, loop=0)


SCENES: dict[str, Callable[[], None]] = {
    scene.__name__: scene
    for scene in (
        graph,
        float8,
        preview,
        weights,
        measurement,
        history,
        layers,
        tensor,
        ranking,
        menu,
        differences,
        demo,
    )
}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(SCENES):
        sys.exit(f"there is no scene {', '.join(unknown)}; there are {', '.join(SCENES)}")
    for chosen in sys.argv[1:] or SCENES:
        print(chosen, flush=True)
        SCENES[chosen]()
