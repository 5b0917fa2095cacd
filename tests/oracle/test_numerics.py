"""`weights` against numpy, and the Numerics rules on trained models."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from harness import T, applied, each_trained, findings, graphs, mantissa, nodes, report, save
from onnx import numpy_helper

NUMERICS = (
    "weight-overflow weight-underflow weight-nonfinite weight-clamped epsilon-lost mask-overflow square-overflow "
    "index-precision"
).split()
FORMATS = dict(f16=np.float16, bf16=ml_dtypes.bfloat16, e4m3fn=ml_dtypes.float8_e4m3fn, e5m2=ml_dtypes.float8_e5m2)


@pytest.fixture
def model(tmp_path):
    w = (np.random.default_rng(0).standard_normal(5000) * 1e-4).astype(np.float32)
    weights = dict(w=w, big=np.float32([1, 1e6]), broken=np.float16([np.nan]), axes=np.int64([2**62 + 1]))
    return save(tmp_path / "m.onnx", "g () => (float[5000] y) {y = Neg(w)}", **weights), w


def test_one_weight_in_every_format(model):
    path, w = model
    [got] = report("weights", path, "w")["weights"]
    formats = {row["format"]: row for row in got["formats"]}

    def error(kind, log2_scale):
        rounded = np.ldexp(np.ldexp(w, log2_scale).astype(kind).astype(float), -log2_scale)
        return np.linalg.norm(rounded - w) / np.linalg.norm(w.astype(float))

    for name, kind in FORMATS.items():
        row = formats[name]
        assert row["underflow"] == (w.astype(kind) == 0).sum()
        assert row["error"] == pytest.approx(error(kind, 0))
        assert row["scaled_error"] == pytest.approx(error(kind, row["log2_scale"]))
    assert 224 < abs(w).max() * 2.0 ** formats["e4m3fn"]["log2_scale"] <= 464
    assert formats["bf16"]["log2_scale"] == 0

    exponents, counts = np.unique(np.ceil(np.log2(abs(w).astype(float))), return_counts=True)
    assert [(row["log2_up_to"], row["count"]) for row in got["histogram"]] == list(zip(exponents, counts, strict=True))
    assert np.float32(got["values"]).tolist() == w[: len(got["values"])].tolist()


def test_the_table_sorts_and_follows_the_sessions_target(model):
    path, _ = model
    rows = report("weights", path, "--target", "f16", "--sort", "damage")["weights"]
    assert [row["name"] for row in rows] == ["broken", "big", "w"]
    assert [row["name"] for row in report("weights", path, "--sort", "size", "--top", 1)["weights"]] == ["w"]
    assert "In f16: 1 with overflow" in mantissa("script", path, "-", stdin="target f16\nweights\n").stdout


def test_values_are_shown_exactly(model):
    path, w = model
    assert str(2**62 + 1) in mantissa("weights", path, "axes").stdout
    last_line = mantissa("weights", path, "w", "--from", 4999).stdout.splitlines()[-1]
    assert np.float32(last_line.split()[1]) == w[-1]


@pytest.mark.parametrize(
    ("words", "cause"),
    [("y", "not a weight"), ("bigg", "'big'"), ("w --from 5000", "past the end"), ("--target i8", "float type")],
)
def test_bad_requests_name_their_cause(model, words, cause):
    assert cause in mantissa("weights", model[0], *words.split(), expect=[2]).stderr


def numerics(path, *args, **filters):
    return [finding for finding in findings(path, *args, **filters) if finding["rule"] in NUMERICS]


@each_trained()
def test_trained_models_are_quiet_as_they_are_and_once_converted(path, tmp_path):
    assert not numerics(path / "model.onnx")
    converted = applied(path / "model.onnx", tmp_path, "convert", "--to", "f16")
    assert not numerics(converted, "--target", "f16", severity=["error", "warning"])


@each_trained()
@pytest.mark.parametrize("ceiling", [1e4, 65504])
def test_clamped_weights_are_recognised(path, ceiling, tmp_path):
    """Only the weights are narrowed here, which is all that the rule looks at."""
    model = onnx.load(path / "model.onnx")
    weights = [(node.output[0], node.attribute[0].t) for node in nodes(model) if node.op_type == "Constant"]
    weights += [(tensor.name, tensor) for graph in graphs(model.graph) for tensor in graph.initializer]
    clamped = set()
    for name, tensor in weights:
        if tensor.data_type == T.FLOAT:
            values = numpy_helper.to_array(tensor)
            if (abs(values) > ceiling).any():
                clamped.add(name)
            tensor.CopyFrom(numpy_helper.from_array(np.clip(values, -ceiling, ceiling).astype(np.float16), tensor.name))
    onnx.save(model, tmp_path / "m.onnx")
    assert {f["value"] for f in findings(tmp_path / "m.onnx") if f["rule"] == "weight-clamped"} == clamped
