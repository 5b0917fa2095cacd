"""`tune --to FORMAT` and `tune --against`, judged by ONNX Runtime with default options on other inputs."""

import logging

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from harness import applied, arrays, error, mantissa, nodes, normal, report, save
from onnxruntime.quantization import QuantFormat, quantize_static
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers.float16 import convert_float_to_float16

logging.disable(logging.WARNING)
F = np.float32
UNSEEN = {"h0": normal(32, 64, key=99)}


def off(path, original):
    return error(*(ort.InferenceSession(str(model)).run(None, UNSEEN) for model in (path, original)))


def samples(folder, count=4, rows=32):
    (folder / "in").mkdir()
    for n in range(count):
        arrays(folder / "in" / f"{n + 8}.npz", h0=normal(rows, 64, key=20 + n))
    return folder / "in"


def layers(folder, frail=8.0):
    """Six residual layers, of which the third counts most."""
    text = "".join(f"[layer{n}] m{n} = MatMul(h{n}, w{n}) h{n + 1} = Add(h{n}, m{n}) " for n in range(6))
    weights = {f"w{n}": normal(64, 64, key=n) / 60 * F(frail if n == 2 else 1) for n in range(6)}
    return save(folder / "m.onnx", f"g (float[n,64] h0) => (float[n,64] h6) {{{text}}}", 17, **weights)


def tuned(path, *args, expect=0):
    out = path.with_name("tuned.onnx")
    return report("tune", path, *args, "-o", out, "--force", expect=[expect]), out


def raised(result):
    return {entry["node"]: entry["to"] for entry in result["raised"]}


@pytest.mark.parametrize("to, tolerance, becomes", [("i4", 0.035, "i8"), ("e4m3fn", 0.012, "f32")])
def test_the_frail_layer_gets_more_bits(to, tolerance, becomes, tmp_path):
    path = layers(tmp_path)
    result, out = tuned(path, "--to", to, "--inputs", samples(tmp_path), "--tolerance", tolerance)
    assert raised(result)["layer2"] == becomes and len(raised(result)) <= 2
    assert result["loads"] and off(out, path) <= tolerance < result["narrow_error"]
    curve = sorted(result["curve"], key=lambda point: point["bytes"])
    assert [point["bytes"] for point in curve if point["chosen"]] == [out.stat().st_size] == [result["bytes"]]
    assert curve[0]["score"] == result["narrow_error"] > 2 * curve[-1]["score"]


@pytest.mark.parametrize("to, becomes", [("mxfp4", "mxfp8"), ("nvfp4", "mxfp8"), ("mxfp8", "f32")])
def test_block_formats_are_mixed_and_not_loaded(to, becomes, tmp_path):
    tolerance = 0.012 if to == "mxfp8" else 0.06
    result, _ = tuned(layers(tmp_path), "--to", to, "--inputs", samples(tmp_path), "--tolerance", tolerance)
    assert raised(result)["layer2"] == becomes and result["loads"] is None


def test_a_size_is_kept_and_used(tmp_path):
    path, inputs = layers(tmp_path), samples(tmp_path)
    errors = []
    for size in ("20000", "30kB"):
        result, out = tuned(path, "--to", "i4", "--inputs", inputs, "--size", size)
        assert result["met"] and out.stat().st_size <= int(size.replace("kB", "000"))
        errors.append(off(out, path))
    assert errors[1] < errors[0] / 2 < result["narrow_error"] / 4
    said = mantissa("tune", path, "--to", "i4", "--inputs", inputs, "--size", "5%", "-o", out, "--force", expect=[1])
    assert "NOT met: at the smallest" in said.stdout


def test_samples_that_judge_are_not_fitted(tmp_path):
    """With so few rows, GPTQ hides nearly all the error on the samples that it sees."""
    path, inputs = layers(tmp_path, 1), samples(tmp_path, rows=8)
    result, out = tuned(path, "--to", "i4", "--inputs", inputs, "--tolerance", 0.013)
    assert "--samples 8.npz,10.npz" in result["command"] and off(out, path) <= 0.013
    fit = "quantize", "--to", "i4", "--inputs", inputs, "--samples", "8.npz,10.npz"
    before = applied(path, tmp_path, *fit).read_bytes()
    arrays(inputs / "11.npz", h0=normal(8, 64, key=51))
    assert applied(path, tmp_path, *fit).read_bytes() == before


def test_a_mix_has_zero_points_unless_it_is_symmetric(tmp_path):
    path, inputs = layers(tmp_path), samples(tmp_path)
    for options, count in ([], 6), (["--symmetric"], 0):
        result, out = tuned(path, "--to", "i4", "--inputs", inputs, "--tolerance", 0.035, *options)
        zeros = [t for t in onnx.load(out).graph.initializer if t.name.endswith("zero_point") and any(t.raw_data)]
        assert raised(result)["layer2"] == "i8" and len(zeros) == count


def test_a_mix_replays_without_a_runtime(tmp_path):
    path, recipe, first, again = layers(tmp_path), tmp_path / "r", tmp_path / "a.onnx", tmp_path / "b.onnx"
    line = f"tune --to i4 --inputs {samples(tmp_path)} --tolerance 0.035 --keep layer0"
    mantissa("script", path, "-", "-o", first, stdin=f"{line}\nrecipe {recipe}\n")
    mantissa("script", path, recipe, "-o", again, env={"MANTISSA_ORT": "/missing"})
    assert first.read_bytes() == again.read_bytes() and recipe.read_text().count("--fitted") == 2
    assert "w0" in {t.name for t in onnx.load(first).graph.initializer}


def test_activations_are_mixed_too(tmp_path):
    path = layers(tmp_path)
    result, out = tuned(path, "--to", "e4m3fn", "--activations", "--inputs", samples(tmp_path), "--tolerance", 0.02)
    assert "layer2" in raised(result) and off(out, path) <= 0.02
    assert any(node.op_type == "QuantizeLinear" for node in nodes(onnx.load(out)))


def test_what_only_the_wide_model_meets_is_not_met(tmp_path):
    result, _ = tuned(layers(tmp_path), "--to", "i8", "--inputs", samples(tmp_path), "--tolerance", 1e-6, expect=1)
    assert not result["met"] and len(raised(result)) == 5


def test_four_bits_are_repaired_with_eight(tmp_path):
    path, theirs, inputs = layers(tmp_path), tmp_path / "q.onnx", samples(tmp_path)
    quantiser = MatMulNBitsQuantizer(onnx.load(path), block_size=32, is_symmetric=True)
    quantiser.process()
    onnx.save(quantiser.model.model, theirs)
    result, out = tuned(theirs, "--against", path, "--inputs", inputs, "--tolerance", 0.035)
    assert list(raised(result).items()) == [("layer2_Q4", "requantised in 8 bits")] and off(out, path) <= 0.035
    assert tuned(theirs, "--against", path, "--inputs", inputs, "--tolerance", 0.5)[0]["command"] == ""


@pytest.mark.parametrize("form", [QuantFormat.QDQ, QuantFormat.QOperator], ids=str)
def test_an_int8_model_that_clips_is_repaired(form, tmp_path):
    class Reader:
        feeds = iter([{"h0": normal(256, 64, key=7)}])

        def get_next(self):
            return next(self.feeds, None)

    path, theirs, again = layers(tmp_path, 1), tmp_path / "q.onnx", tmp_path / "again.onnx"
    quantize_static(path, theirs, Reader(), quant_format=form, reduce_range=True)
    model = onnx.load(theirs)
    scale = next(t for t in model.graph.initializer if t.name == "h3_scale")
    scale.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(scale) / F(4), scale.name))
    onnx.save(model, theirs)
    result, out = tuned(theirs, "--against", path, "--inputs", samples(tmp_path), "--tolerance", 0.05)
    assert off(out, path) <= 0.05 < off(theirs, path) / 4 and len(raised(result)) <= 4
    if form == QuantFormat.QDQ:
        assert raised(result) == {"h3_QuantizeLinear": "a longer range"}
    mantissa("script", theirs, "-", "-o", again, stdin=result["command"], env={"MANTISSA_ORT": "/missing"})
    assert again.read_bytes() == out.read_bytes()


@pytest.mark.parametrize("bias", [3.0, 3e4])
def test_a_repair_holds_once_the_runtime_has_fused_it(bias, tmp_path):
    """ONNX Runtime quantises a wide weight or bias between two pairs as it loads, whatever that clips."""
    pair = "{0}q = QuantizeLinear({0}, {0}s, z) {0}d = DequantizeLinear({0}q, {0}s, z)".format
    head = "g (float[n,64] h0) => (float[n,64] y)"
    weights = {"w": normal(64, 64) / 8, "b": np.full(64, bias, F), "minus": F(-bias), "v": normal(64, 64, key=1) / 8}
    path = save(tmp_path / "m.onnx", head + "{g = Gemm(h0, w, b) a = Add(g, minus) y = MatMul(a, v)}", **weights)
    first = f"{pair('h0')} {pair('w')} g = Gemm(h0d, wd, b) {pair('g')}"
    text = f"{{{first} a = Add(gd, minus) {pair('v')} y = MatMul(a, vd)}}"
    scales = {"h0s": F(0.5), "ws": F(0.05), "gs": F(0.06), "vs": F(0.004), "z": np.int8(0)}
    theirs = save(tmp_path / "q.onnx", head + text, **weights, **scales)
    result, out = tuned(theirs, "--against", path, "--inputs", samples(tmp_path), "--tolerance", 0.03)
    assert "really ran" in result["arithmetic"] and off(out, path) <= 0.03 < off(theirs, path)


@pytest.mark.parametrize("keep_io_types", [True, False])
def test_f16_gets_back_what_its_converter_clamped(keep_io_types, tmp_path):
    text = """g (float[n,64] h0) => (float[n,64] y) {
        [first] a = MatMul(h0, w) [up] b = Mul(a, large) [down] c = Div(b, part) [last] y = MatMul(c, v)}"""
    weights = {"w": normal(64, 64) / 8, "v": normal(64, 64, key=1) / 8, "large": F(1e6), "part": F(5e3)}
    path, theirs = save(tmp_path / "m.onnx", text, 17, **weights), tmp_path / "half.onnx"
    onnx.save(convert_float_to_float16(onnx.load(path), keep_io_types=keep_io_types), theirs)
    result, out = tuned(theirs, "--against", path, "--inputs", samples(tmp_path))
    assert sorted(result["kept"]) == ["down", "up"] and out.stat().st_size < 0.6 * path.stat().st_size
    feeds = {"h0": UNSEEN["h0"].astype(F if keep_io_types else np.float16)}
    assert (
        error(ort.InferenceSession(str(out)).run(None, feeds), ort.InferenceSession(str(path)).run(None, UNSEEN)) < 0.01
    )


@pytest.mark.parametrize(
    "args, cause",
    [
        ([], "give --to FORMAT"),
        (["--to", "float16", "--size", "1MB"], "--size is for quantised"),
        (["--to", "f16", "--embeddings"], "--embeddings is for"),
        (["--to", "i4", "--size", "much"], "--size takes bytes"),
        (["--to", "i4", "--size", "1MB", "--tolerance", 1], "not both"),
        (["--to", "i4", "--keep", "op:MatMul"], "no weight is left"),
        (["--to", "i4", "--activations"], "for weights only"),
    ],
)
def test_options_that_cannot_apply_are_refused(args, cause, tmp_path):
    assert cause in mantissa("tune", layers(tmp_path), *args, "-o", tmp_path / "out.onnx", expect=[2]).stderr
