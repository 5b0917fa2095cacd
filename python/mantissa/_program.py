"""Starting the program that the package carries."""

import importlib.util
import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

PROGRAM = str(Path(__file__).with_name("bin") / "mantissa")

# A wheel's ncurses looks only where the system that built it keeps them. The empty entry stands for those places.
TERMINAL_DESCRIPTIONS = ["/etc/terminfo", "/lib/terminfo", "/usr/share/terminfo", "/usr/lib/terminfo", ""]


def environment() -> dict[str, str]:
    """This process's, with the ONNX Runtime that this Python would import, unless the user has named one."""
    variables = dict(os.environ)
    package = importlib.util.find_spec("onnxruntime")
    if package and package.origin and not variables.get("MANTISSA_ORT"):
        folder = Path(package.origin).with_name("capi")
        if any(folder.glob("libonnxruntime.*")):
            variables["MANTISSA_ORT"] = str(folder)
    chosen = [variables["TERMINFO_DIRS"]] if variables.get("TERMINFO_DIRS") else []
    variables["TERMINFO_DIRS"] = ":".join([*chosen, f"{sys.base_prefix}/share/terminfo", *TERMINAL_DESCRIPTIONS])
    return variables


def main() -> NoReturn:
    """The `mantissa` command. The program takes this process's place."""
    for ignored_by_python in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execve(PROGRAM, ["mantissa", *sys.argv[1:]], environment())
