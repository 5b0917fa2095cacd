"""Runs every command that the manual shows, page by page, in a folder that has the examples.

- In a `console` block, `$ ` begins a shell command and `> ` continues it. The lines after it must appear in its output,
  where `...` stands for anything, and `(exit N)` gives its exit code if that is not 0.
- A `shellsession` block is the same for a published model, which a test cannot fetch. Its options must exist.
- Any other `mantissa ...` in code is run too, wherever it stands. It must succeed, and a pass must find work.
- A synopsis, which has a placeholder such as MODEL, cannot be run. Its command, pass and options must exist.
"""

import functools
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
from harness import PROGRAM, mantissa, report
from terminal import Terminal

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples"
PAGES = [ROOT / "README.md", EXAMPLES / "README.md", *sorted(ROOT.glob("docs/*.md"))]

CODE = re.compile(r"^```(\w*)\n((?s:.*?))^```|<!--.*?-->|^ {4}(.*)|`([^`]+)`", re.MULTILINE)
CALL = re.compile(r"(?<![\w/.-])mantissa (?=\S)")
PLACEHOLDER = re.compile(r"(?<!\S)\[?[A-Z]+(?:\.\.\.)?\]?(?!\S)")


class Command(NamedTuple):
    line: str
    output: tuple[str, ...] = ()
    codes: tuple[int, ...] = (0,)
    in_console: bool = False


def session_commands(block):
    for part in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
        line, *output = part.replace("\n> ", "\0").splitlines()
        code = int(output.pop()[6:-1]) if output and output[-1].startswith("(exit ") else 0
        yield Command(line.replace("\0", "\n"), tuple(output), (code,), in_console=True)


def commands(text):
    for kind, block, indented, span in CODE.findall(text):
        if kind == "console":
            yield from session_commands(block)
            continue
        if kind == "shellsession":
            for command in session_commands(block):
                assert not (CALL.match(command.line) and unknown_options(command.line)), command.line
            continue
        for line in (block or indented or squeezed(span)).splitlines():
            if CALL.search(line):
                may_say_no = re.search(r"mantissa (check|diff) ", line)
                yield Command(line.strip().removeprefix("- run: "), codes=(0, 1) if may_say_no else (0,))


def squeezed(text):
    return " ".join(text.split())


@functools.cache
def names(kind):
    return {entry["name"] for entry in report({"commands": "help"}.get(kind, kind))[kind]}


@functools.cache
def options(topic):
    return set(re.findall(r"^  (--?[\w-]+)", mantissa("help", topic).stdout, re.MULTILINE))


def unknown_options(line):
    topics = set(line.split()) & (names("commands") | names("passes"))
    return set(re.findall(r"(?<![\w-])--[a-z][\w-]*", line)).difference(*map(options, topics))


def is_synopsis(line):
    """A command's bare name counts as one: "`mantissa check` reads the file"."""
    words = line.split()
    return PLACEHOLDER.search(line) or (len(words) == 2 and words[1] in names("commands"))


def run(command, folder):
    line = command.line
    if not command.in_console and is_synopsis(line):
        assert PLACEHOLDER.fullmatch(line.split()[1]) or line.split()[1] in names("commands"), line
        assert not unknown_options(line), line
        assert ".onnx" not in line, f"neither a synopsis nor a command that can be run: {line}"
    elif re.fullmatch(r"mantissa \S+\.onnx", line):
        with Terminal(folder, line.split()[1]) as screen:
            screen.see(Path(line.split()[1]).name, "Graph")
    else:
        env = {**os.environ, "PATH": f"{Path(PROGRAM).parent}:{Path(sys.executable).parent}:{os.environ['PATH']}"}
        done = subprocess.run(["bash", "-c", line], cwd=folder, env=env, capture_output=True, text=True, check=False)
        assert done.returncode in command.codes, f"{line}\n{done.stderr}"
        assert command.in_console or "nothing to do" not in done.stdout, line
        for piece in (piece for shown in command.output for piece in shown.split("...")):
            assert squeezed(piece) in squeezed(done.stdout + done.stderr), f"{line}\n{done.stdout}"


def page_name(page):
    return str(page.relative_to(ROOT))


@pytest.mark.parametrize("page", PAGES, ids=page_name)
def test_commands_do_what_the_page_shows(page, tmp_path):
    text = page.read_text()
    from_help = "<!-- Written by" in text  # such examples name files without their folder
    shutil.copytree(EXAMPLES, tmp_path if from_help else tmp_path / "examples", dirs_exist_ok=True)
    for command in commands(text):
        run(command, tmp_path)


def test_the_examples_that_only_the_man_page_has(tmp_path):
    shutil.copytree(EXAMPLES, tmp_path, dirs_exist_ok=True)
    section = mantissa("manual", "man").stdout.split(".SH EXAMPLES")[1].split(".SH")[0]
    shown = list(commands(section.replace("\\&mantissa", "    mantissa").replace("\\-", "-")))
    assert shown
    for command in shown:
        run(command, tmp_path)


def commands_in_prose(text):
    return re.findall(r"mantissa \S+ \S*(?:\.onnx|--)\S*|^\s*\$ .*", CODE.sub("", text), re.MULTILINE)


@pytest.mark.parametrize("page", PAGES, ids=page_name)
def test_no_command_hides_in_prose(page):
    assert not commands_in_prose(page.read_text())


@pytest.mark.parametrize(
    "text",
    [
        "| Run | `mantissa check absent.onnx` |",
        "See `mantissa info\nabsent.onnx`.",
        "    mantissa info absent.onnx",
        "    $ mantissa help passes",
        "```sh\nmantissa info absent.onnx\n```",
        "```yaml\n- run: mantissa check absent.onnx\n```",
        "```console\n$ mantissa help\nwhat it does not say\n```",
        "`mantissa check MODEL --strictly`",
        "`mantissa lint MODEL`",
        "`mantissa apply model.onnx convert --to T`",
    ],
)
def test_a_wrong_command_fails_wherever_it_stands(text, tmp_path):
    [command] = commands(text)
    with pytest.raises(AssertionError):
        run(command, tmp_path)


def test_prose_is_searched():
    assert commands_in_prose("Example: mantissa apply model.onnx sort")


@pytest.mark.parametrize("page", PAGES, ids=page_name)
def test_lines_for_the_prompt_have_real_options(page):
    known = names("commands") | names("passes")
    lines = [span.removeprefix(":") for *_, span in CODE.findall(page.read_text()) if span.strip(": ")]
    assert not [line for line in lines if line.split()[0] in known and unknown_options(line)]


@pytest.mark.parametrize("model", sorted(path.name for path in EXAMPLES.glob("*.onnx")))
def test_what_to_try_on_an_example_works(model):
    [row] = re.findall(rf"^\| `{re.escape(model)}`.*", (EXAMPLES / "README.md").read_text(), re.MULTILINE)
    for line in re.findall(r"`:([^`]+)`", row):
        codes = (1,) if line.startswith(("check", "diff")) else (0,)
        run(Command(f"echo {shlex.quote(line)} | mantissa script {model} -", codes=codes), EXAMPLES)


# What the screen shows after each row of the tour's table.
TOUR = [
    "attention_mask",
    "1 error",
    "Weight /Constant_2_output_0",
    "Preview clamp-constants",
    "Applied clamp-constants",
    "Undid clamp-constants",
    "Preview convert",
    "Preview convert",
    "Applied convert",
    "reaches 274",
    "The tolerance is met",
    "Applied 2 passes (rescale, convert)",
    "wrote half.onnx",
    "ended with 0",
]


def test_the_keys_of_the_tour(tmp_path):
    shutil.copytree(EXAMPLES, tmp_path / "examples")
    rows = re.findall(r"^\| (`.*?) \|", (ROOT / "docs/tour.md").read_text(), re.MULTILINE)
    with Terminal(tmp_path, "examples/encoder.onnx") as screen:
        screen.see("no problems")
        for row, shown in zip(rows, TOUR, strict=True):
            for keys in re.findall(r"`([^`]+)`", row):
                (screen.enter if keys.startswith(":") else screen.press)(keys)
            screen.see(shown)
    assert report("diff", EXAMPLES / "encoder.onnx", tmp_path / "half.onnx", expect=[1])["weights"]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=page_name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)
