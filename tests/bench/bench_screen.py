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
PATIENCE = 300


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
        started, self.drawn = time.perf_counter(), b""
        while b"f32" not in self.drawn:
            if not self.read(PATIENCE):
                raise TimeoutError(f"no first screen for {model}")
        self.opening = time.perf_counter() - started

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

    def press(self, keys: str, quiet: float = QUIET) -> float | None:
        """The time until all was drawn, or None if the keys drew nothing."""
        self.drawn, started = b"", time.perf_counter()
        os.write(self.terminal, keys.encode())
        last = self.settle(quiet)
        return last and last - started

    def command(self, line: str, quiet: float = QUIET) -> float:
        """The time from Enter."""
        self.press(f":{line}", quiet)
        seconds = self.press("\r", quiet)
        if seconds is None:
            raise RuntimeError(f"`{line}` drew nothing")
        return seconds

    def heap(self) -> int:
        return anonymous_bytes(self.pid)
