"""`report`, as a real browser reads the page."""

import shutil
import subprocess
from html.parser import HTMLParser

import numpy as np
import onnx
import pytest
from harness import arrays, mantissa, report, save
from screens import EXAMPLES, Screen

NAME = """<script>alert(1)</script><img src=x onerror="alert('2')">&amp;</title></svg>\x1b[2J"""
TAGS = """html head meta title style body h1 h2 div p strong b span code pre br details summary ul ol li
    figure figcaption svg path rect text""".split()


class Document(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.elements, self.text = [], ""
        self.feed(source)

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def squares(tmp_path):
    path = save(tmp_path / "m.onnx", "g (float16[4] x) => (float16[4] y) {s = Mul(x, x) y = Sqrt(s)}")
    model = onnx.load(path)
    model.graph.node[0].name = model.graph.node[0].output[0] = model.graph.node[1].input[0] = NAME
    onnx.save(model, path)
    return path, arrays(tmp_path / "in.npz", x=np.float32([300, 1, 2, 3]))


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not installed")
def test_names_stay_text_in_a_browser(squares, tmp_path):
    path, inputs = squares
    page = tmp_path / "r.html"
    lines = f"apply rename y <b>y\nmeasure --inputs {inputs}\nreport {page}\n"
    mantissa("script", path, "-", stdin=lines)
    offline = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    browser = ["chromium", "--headless", "--no-sandbox", f"--user-data-dir={tmp_path}/profile", *offline]
    shown = subprocess.run([*browser, "--dump-dom", page.as_uri()], capture_output=True, text=True, timeout=120)
    document = Document(shown.stdout)
    assert {tag for tag, _ in document.elements} <= set(TAGS)
    assert not [key for _, attrs in document.elements for key in attrs if key in ("src", "href") or key[:2] == "on"]
    assert NAME.replace("\x1b", "\\x1b") in document.text and "rename y <b>y" in document.text.replace('"', "")
    bars = [attrs["class"] for tag, attrs in document.elements if tag == "rect"]
    assert bars == ["bad", "bad", "bad", "narrow"]  # both are far off, and the square alone overflows


@pytest.mark.parametrize(
    ("lines", "verdict"),
    [
        ("", "Not measured."),
        ("measure --inputs {}", "Measured without a tolerance"),
        ("measure --inputs {0}\nfix\nmeasure --inputs {0} --tolerance 0.01", "Passed"),
        ("measure --inputs {0}\nfix\nmeasure --inputs {0} --tolerance 0.01\nundo", "Not measured since"),
    ],
)
def test_only_a_met_tolerance_of_this_snapshot_passes(lines, verdict, squares, tmp_path):
    path, inputs = squares
    lines = lines.format(inputs) + f"\nreport {tmp_path}/r.html\n"
    assert report("script", path, "-", stdin=lines, expect=[0])["steps"][-1]["verdict"].startswith(verdict)


def test_the_page_has_what_tune_said(tmp_path):
    lines = f"tune --to f16 --inputs {EXAMPLES}/attention-inputs.npz\nreport {tmp_path}/r.html\n"
    said = mantissa("script", EXAMPLES / "attention.onnx", "-", stdin=lines).stdout.splitlines()[0]
    text = Document((tmp_path / "r.html").read_text()).text
    assert said in text and "Passed, at a tolerance of 0.01" in text and "That holds for sums in f32" in text


def test_a_missed_tolerance_fails(squares, tmp_path):
    path, inputs = squares
    with Screen(tmp_path, path) as screen:
        screen.see("f16")
        screen.enter(f":measure --inputs {inputs} --tolerance 0.01")
        screen.see("off by")
        screen.enter(":report r.html")
        screen.see("wrote r.html")
    assert "FAILED, at a tolerance of 0.01" in (tmp_path / "r.html").read_text()


def test_a_report_does_not_replace_the_model(squares):
    path, _ = squares
    before = path.read_bytes()
    mantissa("report", path, path, expect=[2])
    assert path.read_bytes() == before
