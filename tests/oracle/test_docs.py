"""Runs what the manual shows.

In a `console` block, `$ ` begins a shell command. The lines after it must appear in its output, and `(exit N)` gives
its exit code if that is not 0. The blocks of one page share a folder that has the examples.
"""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import PROGRAM

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def commands(page):
    for block in re.findall(r"^```console\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL):
        for part in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
            command, *shown = part.splitlines()
            code = int(shown.pop()[6:-1]) if shown and shown[-1].startswith("(exit ") else 0
            yield command, shown, code


def squeezed(text):
    return " ".join(text.split())


@pytest.mark.parametrize("page", [page for page in PAGES if any(commands(page))], ids=lambda page: page.name)
def test_commands_do_what_the_page_shows(page, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    env = {**os.environ, "PATH": f"{Path(PROGRAM).parent}:{os.environ['PATH']}"}
    for command, shown, code in commands(page):
        done = subprocess.run(["sh", "-c", command], cwd=tmp_path, env=env, capture_output=True, text=True, check=False)
        assert done.returncode == code, f"{command}\n{done.stderr}"
        for piece in (piece for line in shown for piece in line.split("...")):
            assert squeezed(piece) in squeezed(done.stdout + done.stderr), f"{command}\n{done.stdout}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^)#:]+)(?:#[^)]*)?\)", page.read_text())
    assert not [target for target in targets if not (page.parent / target).exists()]
