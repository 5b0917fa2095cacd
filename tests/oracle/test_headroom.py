"""The rule low-headroom."""

import json

import numpy as np
from harness import mantissa, save

TEXT = "g (float16[4] x) => (float16[4] y) {p = Mul(x, x) t = Identity(p) q = Div(t, big) y = Sqrt(q)}"


def near(tmp_path, peak, *options, before=""):
    model = save(tmp_path / "m.onnx", TEXT, big=np.float16(60000))
    np.savez(tmp_path / "in.npz", x=np.float32([1, 2, 3, peak]))
    lines = f"{before}\nmeasure --inputs {tmp_path / 'in.npz'} {' '.join(options)}\ncheck\n"
    steps = json.loads(mantissa("script", model, "-", "--json", stdin=lines, expect=[0, 1]).stdout)["steps"]
    return [f for f in steps[-1]["findings"] if f["rule"] == "low-headroom"]


def test_what_is_near_is_listed_and_fixed(tmp_path):
    [finding] = near(tmp_path, 200)
    assert finding["value"] == "p" and "40000" in finding["message"]
    assert not near(tmp_path, 200, before=finding["fix"])


def test_the_factor_is_an_option(tmp_path):
    assert not near(tmp_path, 100) and near(tmp_path, 100, "--headroom", "8")
    assert not near(tmp_path, 200, "--headroom", "1")
