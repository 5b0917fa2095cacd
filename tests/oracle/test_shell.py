"""The program as a pipeline and a shell meet it."""

import json
import os
import shutil
import subprocess

import pytest
from harness import CASES, PROGRAM, mantissa, report
from terminal import Terminal

SOUND, FAULTY = CASES / "float8/ok-qdq.onnx", CASES / "float8/fp8-nan.onnx"
MATH = CASES / "autocast/math.onnx"


def test_check_takes_many_files():
    got = report("check", SOUND, FAULTY, expect=[1])
    assert [(f["file"], f["rule"]) for f in got["findings"] if f["severity"] == "error"] == [(str(FAULTY), "fp8-nan")]
    mantissa("check", "--ignore", "fp8-nan", SOUND, FAULTY)


def test_an_unreadable_file_does_not_stop_the_others(tmp_path):
    got = report("check", tmp_path / "absent.onnx", FAULTY, expect=[2])
    assert (got["errors"], len(got["unreadable"])) == (1, 1)


def test_sarif(tmp_path):
    path = shutil.copy(FAULTY, tmp_path / "a model.onnx")
    log = json.loads(mantissa("check", path, "--sarif", expect=[1]).stdout)
    [run] = log["runs"]
    result = run["results"][0]
    assert (log["version"], result["ruleId"], result["level"]) == ("2.1.0", "fp8-nan", "error")
    assert result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"].endswith("/a%20model.onnx")
    assert "fp8-nan" in [rule["id"] for rule in run["tool"]["driver"]["rules"]]
    assert run["invocations"][0]["executionSuccessful"]


def test_sarif_tells_findings_apart_and_names_files_as_a_repository_does():
    done = subprocess.run(
        [PROGRAM, "check", "./math.onnx", "--sarif"], cwd=MATH.parent, capture_output=True, check=True
    )
    results = json.loads(done.stdout)["runs"][0]["results"]
    assert len({result["partialFingerprints"]["primaryLocationLineHash"] for result in results}) == len(results) > 3
    assert results[0]["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] == "math.onnx"
    assert results[0]["message"]["text"].endswith(results[0]["properties"]["fix"])


def test_sarif_is_written_for_an_unreadable_file_too(tmp_path):
    [run] = json.loads(mantissa("check", tmp_path / "absent.onnx", "--sarif", expect=[2]).stdout)["runs"]
    assert not run["invocations"][0]["executionSuccessful"]


def test_a_script_exports_only_if_it_reaches_its_end(tmp_path):
    out, direct = tmp_path / "out.onnx", tmp_path / "direct.onnx"
    mantissa("script", FAULTY, "-", "-o", out, stdin="check\n", expect=[1])
    assert not out.exists()
    mantissa("script", MATH, "-", "-o", out, stdin="apply autocast\n")
    mantissa("apply", MATH, "autocast", "-o", direct)
    assert out.read_bytes() == direct.read_bytes()


def test_many_findings_of_one_rule_fold():
    rule = "narrow-sensitive-op"
    count = len(report("check", MATH, "--only", rule)["findings"])
    assert mantissa("check", MATH).stdout.count(f"{rule} ({count} times") == 1
    assert mantissa("check", MATH, "--only", rule).stdout.count(f"{rule}:") == count > 3


def test_json_is_one_object_for_every_command(tmp_path):
    out = tmp_path / "out.onnx"
    assert report("apply", MATH, "autocast", "-o", out)["export"]["bytes"] == out.stat().st_size
    done = mantissa("script", MATH, "-", "--json", stdin="# a comment\napply autocast\nhistory\n")
    assert [step["line"] for step in json.loads(done.stdout)["steps"]] == ["apply autocast", "history"]
    for command in (["passes"], ["rules"], ["help"], ["info", MATH], ["weights", MATH], ["diff", MATH, out]):
        assert report(*command)


@pytest.mark.parametrize(
    ("args", "advice"),
    [
        ([MATH], "needs a terminal"),
        (["apply", MATH, "autocast"], "-o OUT"),
        (["chekc", MATH], "did you mean 'check'"),
        (["convert"], "mantissa: 'convert' is a pass"),
        ([MATH, "check"], "the command comes first"),
        (["apply", "autocast", MATH], "apply MODEL PASS"),
        (["info"], "needs MODEL"),
        (["absent.onnx"], "No such file"),
    ],
    ids=lambda v: v if isinstance(v, str) else "",
)
def test_misuse_gets_advice(args, advice):
    done = mantissa(*args, expect=[2])
    assert done.stderr.startswith("mantissa: ")
    assert advice in done.stderr
    assert not done.stdout


@pytest.mark.parametrize(
    ("line", "candidate"),
    [
        ("che", "check"),
        ("apply m.onnx conv", "convert"),
        ("apply m.onnx convert --ke", "--keep"),
        ("apply m.onnx convert --to b", "bf16"),
        ("apply m.onnx convert --to = b", "bf16"),  # bash splits --to=b so
        ("check --ignore dead", "dead-node"),
        ("check --ignore cycle,dead", "cycle,dead-node"),
        ("info ma", "math.onnx"),
        ("apply -o out.onnx ma", "math.onnx"),
    ],
)
def test_bash_completes(line, candidate):
    script = (
        f'source <("$0" manual bash); COMP_WORDS=(mantissa {line}); COMP_CWORD={len(line.split())};'
        '_mantissa; echo "${COMPREPLY[@]}"'
    )
    done = subprocess.run(["bash", "-c", script, PROGRAM], cwd=MATH.parent, capture_output=True, text=True, check=True)
    assert (done.stdout.split(), done.stderr) == ([candidate], "")


@pytest.mark.parametrize("shell", ["bash", "zsh"])
def test_completion_in_a_real_shell(shell, tmp_path):
    if not shutil.which(shell):
        pytest.skip(f"needs {shell}")
    (tmp_path / "convert").mkdir()
    (tmp_path / "my model.onnx").touch()
    (tmp_path / "_mantissa").write_text(mantissa("manual", shell).stdout)
    start, load = {
        "bash": ("bash --norc", "source ./_mantissa"),
        "zsh": ("zsh -f", "fpath=($PWD $fpath); autoload compinit; compinit -u -D"),
    }[shell]
    with Terminal(tmp_path, "--version") as screen:
        screen.tmux("new-window", "-c", tmp_path, f"HISTFILE={os.devnull} {start}")
        screen.enter(f"{load}; echo loaded$?")
        screen.see("loaded0")
        screen.tmux("send-keys", "-l", "mantissa app\tmy\tconve\t--to=b\t")
        screen.see(r"mantissa apply my\ model.onnx convert --to=bf16")


@pytest.mark.skipif(not shutil.which("groff"), reason="needs groff")
def test_the_man_page_fits_and_its_examples_can_be_pasted():
    page = mantissa("manual", "man").stdout
    groff = ["groff", "-man", "-Tutf8", "-ww", "-P-cbou"]
    done = subprocess.run(groff, input=page, capture_output=True, encoding="utf-8", check=True)
    assert not done.stderr
    assert max(map(len, done.stdout.splitlines())) <= 80
    assert done.stdout.isascii()
    assert "--keep 'op:Softmax" in " ".join(done.stdout.split())


def test_a_model_that_runs_only_once_repaired_can_be_measured():
    ported = CASES.parents[1] / "examples/ported-block.onnx"
    done = mantissa("script", ported, "-", stdin="apply bf16-io\napply fp8-repair\napply autocast\nmeasure\n")
    assert "against step 2 (the first that can run)" in done.stdout
