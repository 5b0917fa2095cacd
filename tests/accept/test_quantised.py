"""Float8, integer and block-scaled models: find the quantiser that hurts, undo it, and quantise better."""

import logging

import numpy as np
import onnx
import pytest
from harness import SEED, applied, arrays, each, error, findings, mantissa, normal, report, run, save
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun
from onnxruntime.quantization import QuantFormat, quantize_static
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

logging.disable(logging.WARNING)
F = np.float32


def int8(path, inputs, out):
    """As ONNX Runtime's own quantiser makes it."""

    class Reader:
        samples = iter([dict(np.load(inputs))])

        def get_next(self):
            return next(self.samples, None)

    quantize_static(path, out, Reader(), quant_format=QuantFormat.QDQ)
    return out


def int4(path, out):
    quantiser = MatMulNBitsQuantizer(onnx.load(path), block_size=32, is_symmetric=True)
    quantiser.process()
    onnx.save(quantiser.model.model, out)
    return out


class DequantizeLinear(OpRun):
    """For block-scaled floats, which neither ONNX Runtime's CPU nor onnx's evaluator dequantises."""

    op_domain = ""

    def _run(self, x, scale, zero=None, axis=1, block_size=0, output_dtype=0):
        scale = scale.astype(F)
        return (x.astype(F) * (np.repeat(scale, block_size, axis) if block_size else scale),)


def convolutions(folder):
    path = save(
        folder / "m.onnx",
        """g (float[1,4,8,8] x) => (float[1,4,8,8] y) {
        [first] c = Conv(x, w, b) [relu] r = Relu(c) [second] y = Conv(r, v)}""",
        17,
        w=normal(4, 4, 1, 1),
        b=np.full(4, -1, F),
        v=normal(4, 4, 1, 1, key=1),
    )
    inputs = arrays(folder / "in.npz", x=normal(1, 4, 8, 8))
    return path, inputs, int8(path, inputs, folder / "q.onnx")


def layers(folder):
    """Eight residual layers. One has a huge weight in each block, on a channel that is always zero."""
    frail, text, weights = 2 + SEED % 4, "", dict(alive=F(np.arange(64) % 32 > 0))
    for n in range(8):
        text += f"a{n} = Mul(h{n}, alive) [layer{n}] m{n} = MatMul(a{n}, w{n}) h{n + 1} = Add(h{n}, m{n}) "
        weights[f"w{n}"] = normal(64, 64, key=n) / 30
    weights[f"w{frail}"][::32] = 2
    path = save(folder / "m.onnx", f"g (float[32,64] h0) => (float[32,64] h8) {{{text}}}", **weights)
    return path, arrays(folder / "in.npz", h0=normal(32, 64)), f"layer{frail}"


def test_a_folded_relu_is_understood(tmp_path):
    path, inputs, quantised = convolutions(tmp_path)
    assert report("measure", quantised, "--against", path, "--inputs", inputs)["first_bad"] is None
    restored = applied(quantised, tmp_path, "restore", "r_QuantizeLinear", "--from", path)
    assert error(run(restored, inputs), run(path, inputs)) < 0.05
    whole = applied(quantised, tmp_path, "restore", "op:QuantizeLinear,op:DequantizeLinear", "--from", path)
    assert error(run(whole, inputs), run(path, inputs)) < 1e-6


def test_clipping_is_found_without_the_original(tmp_path):
    path, inputs, quantised = convolutions(tmp_path)
    model = onnx.load(quantised)
    scale = next(t for t in model.graph.initializer if t.name == "x_scale")
    scale.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(scale) / F(20), scale.name))
    onnx.save(model, quantised)
    cause = report("measure", quantised, "--inputs", inputs)["causes"][0]
    assert (cause["rule"], cause["node"]) == ("quant-clipped", "x_QuantizeLinear")


def test_the_frail_layer_is_ranked_first_and_restored(tmp_path):
    path, inputs, frail = layers(tmp_path)
    quantised = int4(path, tmp_path / "q.onnx")
    result = report("measure", quantised, "--against", path, "--inputs", inputs, "--rank")
    assert result["ranking"][0]["node"].startswith(frail) and len(result["ranking"]) == 8
    mantissa("script", quantised, "-", "-o", tmp_path / "fixed.onnx", stdin=result["fix"] + "\n")
    assert error(run(tmp_path / "fixed.onnx", inputs), run(path, inputs)) < 0.5 * error(
        run(quantised, inputs), run(path, inputs)
    )
    assert len([w for w in report("diff", path, quantised)["weights"] if w.get("error")]) == 8


@pytest.mark.parametrize(
    "to, most", [("e4m3fn", 0.04), ("i8", 0.1), ("i4", 0.35), ("mxfp8", 0.04), ("mxfp4", 0.35), ("nvfp4", 0.35)]
)
def test_formats(to, most, tmp_path):
    path, inputs, _ = layers(tmp_path)
    quantised = applied(path, tmp_path, "quantize", "--to", to)
    feeds = dict(np.load(inputs))
    got = (
        run(quantised, feeds)
        if to in ("e4m3fn", "i8", "i4")
        else ReferenceEvaluator(str(quantised), new_ops=[DequantizeLinear]).run(None, feeds)
    )
    truth = error(got, run(path, feeds))
    assert 0 < truth < most and quantised.stat().st_size < 0.35 * path.stat().st_size
    assert report("measure", quantised, "--against", path, "--inputs", inputs)["error"] == pytest.approx(truth, rel=0.1)
    assert not findings(quantised, severity=["error"])


@each("convert/existing_cast")
def test_calibrated_float8_loads_as_it_is(path, tmp_path):
    quantised = applied(
        path / "model.onnx", tmp_path, "quantize", "--to", "e4m3fn", "--activations", "--inputs", path / "inputs.npz"
    )
    truth = error(run(quantised, path / "inputs.npz"), run(path / "model.onnx", path / "inputs.npz"))
    said = report("measure", quantised, "--against", path / "model.onnx", "--inputs", path / "inputs.npz")["error"]
    assert said == pytest.approx(truth, rel=0.3, abs=0.003)
