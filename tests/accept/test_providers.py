"""`--on`: the real model on a provider, judged by ONNX Runtime's own Python package on that provider."""

import numpy as np
import onnx
import pytest
from device import attempt, device_env, run_on_device
from harness import T, applied, arrays, computing_in, error, mantissa, normal, report, run, save

SUMS = {  # each result fits f16; the sum on the way to it does not
    "ReduceMean": lambda: 100 + 20 * normal(1, 1, 64, 64),
    "ReduceL2": lambda: 20 * normal(1, 1, 64, 64),
}


def summing(op, folder):
    text = f"g (float[1,1,64,64] x) => (float[1,1,1,1] y) {{[sum] s = {op}(x) [root] y = Sqrt(s)}}"
    return save(folder / "m.onnx", text), arrays(folder / "in.npz", x=SUMS[op]())


def long_product(folder):
    text = "g (float[8,8192] x) => (float[8,16] y) {[sum] s = MatMul(x, w) [root] y = Sqrt(s)}"
    path = save(folder / "m.onnx", text, w=1 + normal(8192, 16) / 10)
    return path, arrays(folder / "in.npz", x=1 + normal(8, 8192) / 10)


def halved(path):
    return applied(path, path.parent, "convert", "--to", "f16", "--all")


def device_error(narrow, wide, inputs):
    return error(run_on_device(narrow, inputs), run(wide, inputs))


def on_webgpu(*args, **options):
    return report(*args, "--on", "webgpu", env=device_env(), **options)


def conduct(result):
    return {value["name"]: value["conduct"] for value in result["values"] if "conduct" in value}


@pytest.mark.parametrize(("op", "rule"), [("ReduceL2", "sum-overflow"), ("MatMul", "drift")])
def test_measure_names_the_sum(op, rule, tmp_path):
    path, inputs = long_product(tmp_path) if op == "MatMul" else summing(op, tmp_path)
    narrow = halved(path)
    truth = device_error(narrow, path, inputs)
    assert truth > 0.05
    result = on_webgpu("measure", narrow, "--against", path, "--inputs", inputs)
    assert float(result["error"]) == pytest.approx(truth, rel=1e-3)
    assert (result["causes"][0]["node"], result["causes"][0]["rule"], result["keep"]) == ("sum", rule, ["sum"])
    assert conduct(result)["s"] == ("narrow-sum" if op == "MatMul" else "sum-overflow")
    assert result["fix_effect"]["after"] < 0.01


def test_a_sum_is_found_inside_a_branch(tmp_path):
    text = """g (float[1,1,64,64] x, bool c) => (float[1,1,1,1] y) {y = If(c) <
        then_branch = a () => (float[1,1,1,1] t) {[sum] s = ReduceMean(x) t = Sqrt(s)},
        else_branch = b () => (float[1,1,1,1] e) {e = ReduceMax(x)}>}"""
    path, inputs = save(tmp_path / "m.onnx", text), arrays(tmp_path / "in.npz", x=SUMS["ReduceMean"](), c=True)
    result = on_webgpu("measure", halved(path), "--against", path, "--inputs", inputs, "--trials", 0)
    assert (result["causes"][0]["node"], result["causes"][0]["rule"]) == ("sum", "sum-overflow")


def test_a_wrong_kernel_is_named_and_cut_out(tmp_path):
    text = """g (float[2,129,4] x) => (float[2,8,4] y) {
        [before] a = Abs(x) [conv] c = Conv<pads=[1,1]>(a, w) [after] y = Tanh(c)}"""
    path = save(tmp_path / "m.onnx", text, w=normal(8, 129, 3) / 20)
    inputs = arrays(tmp_path / "in.npz", x=normal(2, 129, 4))
    if device_error(path, path, inputs) < 0.05:
        pytest.skip("this provider and driver compute the Conv rightly")
    [cause] = on_webgpu("measure", path, "--inputs", inputs)["causes"]
    assert (cause["node"], cause["rule"]) == ("conv", "kernel-error")
    mantissa("script", path, "-", "-o", tmp_path / "bug.onnx", stdin=cause["extract"] + "\n")
    assert [node.name for node in onnx.load(tmp_path / "bug.onnx").graph.node] == ["conv"]
    tuned = on_webgpu("tune", path, "--to", "f16", "--inputs", inputs, "-o", tmp_path / "tuned.onnx", expect=[1])
    assert any("'conv'" in note for note in tuned["notes"])


def test_a_node_that_does_not_compile_is_named_and_kept_wide(tmp_path):
    text = """g (float[1,2,5,5] x) => (float[1,2,10,10] y) <int64[4] scales = {1,1,2,2}> {
        a = Tanh(x) size = Shape(x) twice = Mul(size, scales) b = Resize<mode="cubic">(a, , , twice)
        c = Mul(b, b) y = Add(c, b)}"""
    path, inputs = save(tmp_path / "m.onnx", text, opset=19), arrays(tmp_path / "in.npz", x=normal(1, 2, 5, 5))
    narrow = halved(path)
    result = on_webgpu("measure", narrow, "--against", path, "--inputs", inputs)
    if not result["failure"] and attempt(narrow, inputs)[0]:
        pytest.skip("this provider has a bicubic Resize in f16")
    [cause] = result["causes"]
    assert (cause["value"], cause["rule"], result["keep"]) == ("b", "kernel-error", ["value:b"])
    on_webgpu("tune", path, "--to", "f16", "--inputs", inputs, "-o", tmp_path / "tuned.onnx", expect=[0])
    assert device_error(tmp_path / "tuned.onnx", path, inputs) < 0.01
    assert [node.op_type for node in computing_in(onnx.load(tmp_path / "tuned.onnx"), T.FLOAT)] == ["Resize"]


def test_fallbacks_and_inserted_casts_are_listed(tmp_path):
    path = save(tmp_path / "m.onnx", "g (float16[4,4] x) => (float16[4,4] y) {a = Abs(x) b = Hardmax(a) y = Mul(b, a)}")
    placement = on_webgpu("measure", path)["placement"]
    assert placement["fallbacks"] == [{"node": "value:b", "op": "Hardmax", "floats": True}]
    assert (sorted(placement["inserted_casts"]), placement["on_provider"], placement["copies"]) == (["a", "b"], 2, 2)


def test_steps_and_samples(tmp_path):
    text = "g (float[1,512] x, float[1,512] h) => (float[1,512] y) {p = MatMul(h, w) s = Add(p, x) y = Tanh(s)}"
    path = save(tmp_path / "m.onnx", text, w=normal(512, 512) / 16)
    narrow, samples = halved(path), [{"x": normal(1, 512, key=i), "h": normal(1, 512, key=9)} for i in range(2)]
    for i, sample in enumerate(samples):
        arrays(tmp_path / "in" / f"{i}.npz", **sample)
    result = on_webgpu(
        "measure", narrow, "--against", path, "--inputs", tmp_path / "in", "--steps", 2, "--state", "y=h"
    )
    got = want = [samples[1]["h"]]
    for _ in range(2):
        got = run_on_device(narrow, arrays(tmp_path / "step.npz", x=samples[1]["x"], h=got[0]))
        want = run(path, {"x": samples[1]["x"], "h": want[0]})
    assert result["by_sample"][1]["error"] == pytest.approx(error(got, want), rel=1e-3)
    assert len(result["steps"]) == 2 and conduct(result)["p"] == "narrow-sum"


def test_nothing_runs_quietly_on_the_cpu(tmp_path):
    path = save(tmp_path / "m.onnx", "g (float[4,4] x) => (float[4,4] y) {y = Hardmax(x)}")
    line = "measure", path, "--on", "webgpu"
    assert "took no node" in mantissa(*line, expect=[2], env=device_env()).stderr
    no_driver = {**device_env(), "VK_DRIVER_FILES": str(tmp_path / "none.json")}
    assert "Vulkan driver" in mantissa(*line, expect=[2], env=no_driver).stderr


def test_a_missing_provider_says_how_to_get_it(tmp_path):
    path, _ = summing("ReduceMean", tmp_path)
    assert "onnxruntime-webgpu" in mantissa("measure", path, "--on", "webgpu", expect=[2]).stderr
    line = "tune", path, "--to", "f16", "-o", tmp_path / "tuned.onnx"
    assert "no provider 'abacus'" in mantissa(*line, "--on", "abacus", expect=[2]).stderr


def test_on_the_cpu_skipped_roundings_are_no_wrong_kernel(tmp_path):
    """The CPU provider runs these in f32 and leaves out the Casts between them, so the Sub sees unrounded inputs."""
    text = "g (float16[256] x) => (float16[256] y) {a = Exp(x) b = Cosh(x) c = Sinh(x) d = Sub(a, b) y = Sub(d, c)}"
    path = save(tmp_path / "m.onnx", text)
    inputs = arrays(tmp_path / "in.npz", x=np.linspace(-6, 6, 256).astype(np.float16))
    result = report("measure", path, "--inputs", inputs, "--on", "cpu", "--trials", 0)
    assert set(conduct(result).values()) == {"rounding"}
    assert result["on"] == "cpu" and result["placement"]["inserted_casts"] and not result["placement"]["fallbacks"]


def test_every_node_without_a_kernel_is_found(tmp_path):
    chain = " ".join(f"[erf{i}] v{i + 1} = Erf(v{i})" for i in range(4))
    path = save(tmp_path / "m.onnx", f"g (float[8] v0) => (float[8] v4) {{{chain}}}")
    narrow = applied(path, tmp_path, "convert", "--to", "bf16", "--all")
    result = report("measure", narrow, "--against", path, "--on", "cpu")
    assert result["failure"] and result["keep"] == [f"erf{i}" for i in range(4)]
    assert ["not tried" in cause["message"] for cause in result["causes"]] == [False, False, True, True]
    assert result["fix_effect"]["after"] < 0.01


def test_a_run_is_no_what_if(tmp_path):
    path, _ = summing("ReduceMean", tmp_path)
    assert "--as" in mantissa("measure", path, "--on", "cpu", "--as", "f16", expect=[2]).stderr
