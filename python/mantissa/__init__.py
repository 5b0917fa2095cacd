"""The precision debugger for ONNX models. `run` starts the `mantissa` program and returns its JSON reply."""

from __future__ import annotations

import json
import os
import subprocess
import tempfile
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mantissa._program import PROGRAM, environment

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

__all__ = ["Error", "run"]


class Error(Exception):
    """The command could not be done (`status` 2), was killed (negative), or under `check` answered no (1)."""

    def __init__(self, message: str, status: int = 2, reply: dict[str, Any] | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.reply = reply


def run(
    command: str,
    *args: str | float | os.PathLike[str],
    inputs: Mapping[str, ArrayLike] | Iterable[Mapping[str, ArrayLike]] | str | os.PathLike[str] | None = None,
    check: bool = False,
) -> dict[str, Any]:
    """Runs `mantissa COMMAND ARGS --json`.

    `inputs` becomes --inputs: one sample as arrays by input name, any number of those, or a path. An answer of
    no, such as a finding or a missed tolerance, is returned like any other unless `check` is set.
    """
    if command == "record":
        raise ValueError("record has no reply; run it from a shell")
    words = [os.fspath(arg) if isinstance(arg, os.PathLike) else str(arg) for arg in args]
    with tempfile.TemporaryDirectory(prefix="mantissa-") as folder:
        if inputs is not None:
            path = inputs if isinstance(inputs, (str, os.PathLike)) else _save(inputs, Path(folder))
            words.insert(0, f"--inputs={os.fspath(path)}")
        line = [PROGRAM, command, "--json", *words]
        done = subprocess.run(line, env=environment(), stdin=subprocess.DEVNULL, capture_output=True, check=False)

    status = done.returncode
    reply: dict[str, Any] = json.loads(done.stdout) if status >= 0 and done.stdout.startswith(b"{") else {}
    if status == 0 or (status == 1 and not check):
        return reply
    said = done.stderr.decode(errors="replace").strip().removeprefix("mantissa: ")
    ending = "answered no" if status == 1 else f"ended with {status}"
    raise Error(said or f"{command} {ending}", status, reply or None)


def _save(inputs: Mapping[str, ArrayLike] | Iterable[Mapping[str, ArrayLike]], folder: Path) -> Path:
    import numpy

    for index, sample in enumerate([inputs] if isinstance(inputs, Mapping) else inputs):
        if not isinstance(sample, Mapping):
            raise TypeError(f"a sample maps input names to arrays, but this is of type {type(sample).__name__}")
        with zipfile.ZipFile(folder / f"{index}.npz", "w") as archive:  # numpy.savez cannot take one named "file"
            for name, array in sample.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    numpy.save(member, array)
    if not any(folder.iterdir()):
        raise ValueError("inputs holds no sample")
    return folder
