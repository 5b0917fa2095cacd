"""Plays the program in tmux and photographs it. Start it with screenshots/make."""

import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from PIL import Image
from render import render
from terminal import Terminal

HERE = Path(__file__).parent
SIZE = (132, 36)


class Stage:
    """The program with one example open. Each step waits for the words that show that it worked."""

    def __init__(self, terminal: Terminal) -> None:
        self.terminal = terminal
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
        return render(now, SIZE, title)

    def film(self, title: str, seconds: float = 2.5) -> None:
        self.frames.append((self.photograph(title), seconds))


@contextmanager
def opened(example: str) -> Iterator[Stage]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        shutil.copytree(HERE.parent / "examples", folder, dirs_exist_ok=True)
        (folder / "mantissa").mkdir()
        (folder / "mantissa/settings").write_text("theme dark\n")
        with Terminal(folder, example, size=SIZE, env="LC_ALL=C.UTF-8 TERM=tmux-256color NO_COLOR=") as terminal:
            terminal.see("nodes")
            yield Stage(terminal)


def save(image: Image.Image, name: str) -> None:
    image.save(HERE / f"{name}.png", optimize=True)


MEASURE = ":measure --as f16 --inputs encoder-inputs.npz"
TUNE = ":tune --to f16 --inputs encoder-inputs.npz"


def graph() -> None:
    with opened("ported-block.onnx") as stage:
        stage.enter("/Softmax", see="axis")
        save(stage.photograph("The type of every value"), "graph")


def float8() -> None:
    with opened("classifier-fp8.onnx") as stage:
        stage.press("e", see="fp8-saturated")
        save(stage.photograph("Float8 findings"), "float8")


def preview() -> None:
    with opened("block-bf16.onnx") as stage:
        stage.enter(":preview autocast", see="Cast")
        save(stage.photograph("A pass, previewed site by site"), "preview")


def weights() -> None:
    with opened("encoder.onnx") as stage:
        stage.enter(":target e4m3fn", see="e4m3fn")
        stage.press("w", see="Weights")
        save(stage.photograph("A weight's exponents against the target's range"), "weights")


def measurement() -> None:
    with opened("encoder.onnx") as stage:
        stage.enter(MEASURE, see="inf")
        save(stage.photograph("Measured with true f16 rounding"), "measurement")


def history() -> None:
    with opened("block-bf16.onnx") as stage:
        for line in ("apply bf16-io", "apply autocast --each", "undo", "apply autocast", "apply fold-casts"):
            stage.enter(f":{line}")
        stage.press("H", see="--each")
        save(stage.photograph("The history keeps every branch"), "history")


def demo() -> None:
    with opened("encoder.onnx") as stage:
        stage.film("mantissa encoder.onnx")
        stage.enter(":target f16", see="mask-overflow")
        stage.film(":target f16")
        stage.press("e")
        stage.film("e: the next finding")
        stage.press("f")
        stage.film("f: preview its fix")
        stage.press("Enter")
        stage.film("Enter: apply")
        stage.press("u")
        stage.enter(MEASURE, see="inf")
        stage.film(":measure finds the first bad value", 3.5)
        stage.enter(TUNE, see="Cast")
        stage.film(":tune finds the least that must stay wide", 3.5)
        stage.press("Enter")
        stage.enter(":export encoder-f16.onnx", see="encoder-f16.onnx")
        stage.film(":export", 3.5)
    frames = [frame.quantize(dither=Image.Dither.NONE) for frame, _ in stage.frames]
    durations = [round(seconds * 1000) for _, seconds in stage.frames]
    frames[0].save(HERE / "demo.gif", save_all=True, append_images=frames[1:], duration=durations, loop=0)


SCENES: dict[str, Callable[[], None]] = {
    scene.__name__: scene for scene in (graph, float8, preview, weights, measurement, history, demo)
}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(SCENES):
        sys.exit(f"there is no scene {', '.join(unknown)}; there are {', '.join(SCENES)}")
    for chosen in sys.argv[1:] or SCENES:
        print(chosen, flush=True)
        SCENES[chosen]()
