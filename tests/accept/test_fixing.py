"""`fix`: many findings, one step."""

import json

import numpy as np
import onnx
from harness import arrays, error, findings, mantissa, normal, report, run, save

PROBLEMS = ["error", "warning"]


def norms(folder, count=12, extra=""):
    layer = (
        "p{n} = Mul(h{n}, h{n}) m{n} = ReduceMean(p{n}) r{n} = Sqrt(m{n}) d{n} = Div(h{n}, r{n}) h{m} = Add(d{n}, h{n})"
    )
    text = " ".join(layer.format(n=n, m=n + 1) for n in range(count))
    return save(folder / "m.onnx", f"g (float16[8] h0) => (float16[8] h{count}) {{{text} {extra}}}")


def test_the_findings_of_a_rule_become_one_run_of_their_pass(tmp_path):
    path, out = norms(tmp_path, extra="unused = Neg(h0)"), tmp_path / "fixed.onnx"
    reply = report("fix", path, "--only", "square-overflow", "-o", out, expect=[0])
    assert (reply["found"], reply["remaining"], len(reply["commands"])) == (12, [], 1)
    onnx.checker.check_model(out, full_check=True)
    assert not findings(out, "--only", "square-overflow")
    assert "Neg" in [node.op_type for node in onnx.load(out).graph.node]
    feeds = dict(h0=np.float16(normal(8)))
    assert error(run(out, feeds), run(path, feeds)) < 0.005


def test_several_passes_are_one_step_and_replay_to_the_same_bytes(tmp_path):
    path = norms(tmp_path, 2)
    model = onnx.load(path)
    model.graph.node.reverse()
    onnx.save(model, path)
    lines = f"fix\nhistory\nexport {tmp_path}/a.onnx\nrecipe {tmp_path}/r.txt\nundo\ndiff @0\n"
    fixed, history, *_ = json.loads(mantissa("script", path, "-", "--json", stdin=lines).stdout)["steps"]
    assert len(fixed["commands"]) == 2 and len(history["steps"]) == 2
    assert not findings(tmp_path / "a.onnx", severity=PROBLEMS)
    mantissa("script", path, tmp_path / "r.txt", "-o", tmp_path / "b.onnx")
    assert (tmp_path / "a.onnx").read_bytes() == (tmp_path / "b.onnx").read_bytes()


def test_what_has_no_fix_is_listed(tmp_path):
    path = save(tmp_path / "m.onnx", "g (float[2] x) => (float[2] y) {y = Add(x, w)}", w=np.float32([1, np.nan]))
    reply = report("fix", path, "-o", tmp_path / "out.onnx", expect=[0])
    assert not reply["changed"] and [left["value"] for left in reply["remaining"]] == ["w"]


def test_a_measured_finding_is_fixed(tmp_path):
    text = "g (float16[2] x, float16[2] z) => (float16[2] y) {p = Mul(x, z) y = Mul(p, w)}"
    path = save(tmp_path / "m.onnx", text, w=np.float16([0.001, 0.002]))
    inputs = arrays(tmp_path / "in.npz", x=np.float32([400, 1]), z=np.float32([500, 2]))
    mantissa("measure", path, "--inputs", inputs, "--tolerance", 0.01, expect=[1])
    mantissa("script", path, "-", stdin=f"measure --inputs {inputs}\nfix\nmeasure --inputs {inputs} --tolerance 0.01\n")
