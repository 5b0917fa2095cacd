"""The program on a pseudo-terminal, timed from a key to the last byte of the redraw."""

import fcntl
import os
import pty
import select
import signal
import struct
import tempfile
import termios
import time
from pathlib import Path

from meter import anonymous_bytes, limit_data

QUIET = 0.04  # longer than the gap between two redraws of a progress bar
BURST = 0.002  # longer than the gap between two writes of one redraw
PATIENCE = 120


class Screen:
    """`opening` is the time to the first screen that shows a type."""

    def __init__(self, program: str, model: Path, data_limit: int | None = None) -> None:
        self.home = tempfile.TemporaryDirectory()
        homes = {f"XDG_{kind}_HOME": self.home.name for kind in ("CONFIG", "STATE")}
        self.pid, self.terminal = pty.fork()
        if self.pid == 0:
            fcntl.ioctl(0, termios.TIOCSWINSZ, struct.pack("4H", 40, 140, 0, 0))
            limit_data(data_limit)
            os.execve(program, [program, str(model)], {"TERM": "xterm-256color", "LC_ALL": "C.UTF-8", **homes})
        self.drawn = b""
        self.opening = self.send("", until=b"f32")

    def __enter__(self) -> "Screen":
        return self

    def __exit__(self, *_: object) -> None:
        os.kill(self.pid, signal.SIGKILL)
        os.waitpid(self.pid, 0)
        os.close(self.terminal)
        self.home.cleanup()

    def read(self, timeout: float) -> bool:
        if not select.select([self.terminal], [], [], timeout)[0]:
            return False
        self.drawn += os.read(self.terminal, 1 << 16)
        return True

    def is_busy(self) -> bool:
        tasks = Path(f"/proc/{self.pid}/task").glob("*/stat")
        try:
            return any(task.read_text().rpartition(") ")[2][0] in "RD" for task in tasks)
        except OSError:  # a thread has just ended
            return True

    def settle(self, quiet: float = QUIET) -> float | None:
        """Waits until the program sleeps. Returns when it last drew, if it did."""
        last = None
        while True:
            if self.read(quiet):
                last = time.perf_counter()
            elif not self.is_busy() and not select.select([self.terminal], [], [], 0)[0]:
                return last

    def send(self, keys: str, until: bytes) -> float:
        """The time until those words were drawn."""
        self.drawn, started = b"", time.perf_counter()
        os.write(self.terminal, keys.encode())
        while until not in self.drawn:
            if not self.read(PATIENCE):
                raise TimeoutError(f"the screen never showed {until!r}")
        return time.perf_counter() - started

    def press(self, keys: str) -> float | None:
        """The time to the end of the first redraw, or None if there was none. Work in the background may follow."""
        self.drawn, started = b"", time.perf_counter()
        os.write(self.terminal, keys.encode())
        while not self.read(QUIET):
            if not self.is_busy():
                return None
        ended = time.perf_counter()
        while self.read(BURST):
            ended = time.perf_counter()
        self.settle()
        return ended - started

    def command(self, line: str, until: bytes) -> tuple[float, float]:
        """The times from Enter until those words were drawn, and until the last redraw of any work that followed."""
        self.press(f":{line}")
        started = time.perf_counter()
        answered = self.send("\r", until)
        last = self.settle()
        return answered, last - started if last else answered

    def heap(self) -> int:
        return anonymous_bytes(self.pid)
