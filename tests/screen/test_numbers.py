"""The tensor view, the lists of a measurement, and sorting."""

import numpy as np
import onnx
import pytest
from onnx import helper
from screens import Screen, example, layers, save

WEIGHT = np.random.default_rng(0).normal(size=(4, 4)).astype(np.float32)


def product(folder, weight=WEIGHT):
    nodes = [helper.make_node("MatMul", ["x", "w"], ["p"], "proj"), helper.make_node("Neg", ["p"], ["y"], "flip")]
    return save(folder / "product.onnx", nodes, {"w": weight}, ["x"], "y")


def saved(screen, path):
    screen.press("s")
    screen.enter(path.name)
    screen.see(f"to {path.name}")
    return np.load(path)


@pytest.mark.parametrize("x", [np.full((2, 4), np.nan), np.ones((0, 4))], ids=["nan", "empty"])
def test_outputs_that_were_not_compared_get_no_all_clear(x, tmp_path):
    np.savez(tmp_path / "in.npz", x=x.astype(np.float32))
    with Screen(tmp_path, product(tmp_path)) as screen:
        screen.see("proj")
        screen.enter(":measure --as f16 --inputs in.npz")
        screen.see("Output error", "not compared")
        screen.press("b")
        screen.see("may have gone unseen")
        screen.press("M")
        screen.see("not known: the outputs were not compared")
        assert "no problems" not in screen.text()


def test_a_weight_in_the_target(tmp_path):
    with Screen(tmp_path, layers(tmp_path), size=(80, 24)) as screen:
        screen.see("layers.onnx")
        screen.press("t", "w")
        screen.on("w1")
        screen.press("V")
        screen.see("w1 f32 as f16 [4,4]", "model inf", "reference 1000000", "inf or NaN 1")
        screen.press("j", "l")
        screen.see("Element [1, 1]", "sign 0 exponent 01110 mantissa 0000000000", "0.46875", "0.5625")
        screen.press("v", "v")
        screen.on("[0, 0]", "inf")
        screen.press("v", "G")
        screen.see("along axis 1")
        screen.press("Enter", "c")
        assert saved(screen, tmp_path / "w.npy")[0, 0] == 1e6
        screen.enter("i9,0")
        screen.see("axis 0 goes from 0 to 3")
        screen.enter("slayers.onnx")
        screen.see("--force")
    onnx.load(tmp_path / "layers.onnx")


@pytest.mark.parametrize(
    "env, dot", [("LC_ALL=C.UTF-8 TERM=tmux-256color NO_COLOR=", "▀▀▀▀"), ("LC_ALL=C", "@@@@"), ("NO_COLOR=1", "@@@@")]
)
def test_the_map(tmp_path, env, dot):
    with Screen(tmp_path, product(tmp_path), env=env) as screen:
        screen.see("proj")
        screen.enter(":tensor w")
        screen.press("v", "G", "$")
        screen.see(dot, "magnitudes", "Element [3, 3]")


def test_a_rescaled_weight_has_its_reference_scaled_alike(tmp_path):
    with Screen(tmp_path, example(tmp_path, "encoder.onnx")) as screen:
        screen.see("encoder.onnx")
        screen.enter(":apply rescale --to f16 --shifts /embeddings/Gather_output_0=-5")
        screen.see("Applied")
        screen.enter(":tensor encoder.layer.1.mlp.down.weight_over32")
        screen.see("largest difference 0", "reference -0.06977")


@pytest.mark.parametrize("form", ["i8", "i4"])
def test_a_quantised_weight_against_its_original(tmp_path, form):
    weight = np.random.default_rng(1).normal(size=(64, 48)).astype(np.float32)
    path = product(tmp_path, weight)
    model = onnx.load(path)
    model.graph.input[0].type.tensor_type.shape.dim[1].dim_value = 64
    model.graph.output[0].type.tensor_type.shape.dim[1].dim_value = 48
    onnx.save(model, path)
    with Screen(tmp_path, path) as screen:
        screen.see("proj")
        screen.enter(f":apply quantize --to {form}")
        screen.see("Applied")
        screen.enter("/proj")
        screen.press("V")
        screen.see("code", "scale", "difference")
        got = saved(screen, tmp_path / "got.npy")
        screen.press("c", "c")
        difference = saved(screen, tmp_path / "difference.npy")
    want = weight if got.shape == weight.shape else weight.T
    assert 0 < np.linalg.norm(got - want) / np.linalg.norm(want) < 0.15
    np.testing.assert_array_equal(difference, got.astype(np.float64) - want)


def test_stepping_into_a_sample(tmp_path):
    (tmp_path / "in").mkdir()
    inputs = {"calm": np.full((2, 4), 0.3, np.float32), "loud": np.full((2, 4), 1e6, np.float32)}
    for name, x in inputs.items():
        np.savez(tmp_path / "in" / name, x=x)
    with Screen(tmp_path, product(tmp_path)) as screen:
        screen.see("proj")
        screen.enter(":measure --as f16 --inputs in")
        screen.see("Output error inf")
        screen.press("M", "l", "l")
        screen.on("calm.npz")
        screen.press(">")
        screen.on("loud.npz")
        screen.press("I", "Enter")
        screen.see("in calm.npz", "none is off", "off by inf")
        screen.enter(":tensor p")
        screen.see("p f16 [2,4], on calm.npz")
        got = saved(screen, tmp_path / "got.npy")
        screen.press("c")
        want = saved(screen, tmp_path / "want.npy")
        screen.press("q", "Escape")
        screen.gone("in calm.npz")
        screen.on("calm.npz")
    np.testing.assert_allclose(want, inputs["calm"] @ WEIGHT, rtol=1e-5)
    assert (got == got.astype(np.float16)).all() and 0 < abs(got - want).max() < 1e-2


def test_stepping_into_a_step(tmp_path):
    np.savez(tmp_path / "x.npz", x=np.ones((1, 4), np.float32))
    with Screen(tmp_path, product(tmp_path, np.eye(4) * 100)) as screen:
        screen.see("proj")
        screen.enter(":measure --as f16 --inputs x.npz --steps 4 --state y=x")
        screen.see("Output error")
        screen.press("M", "l", "l", "j")
        screen.on(" 1 ")
        screen.press("Enter")
        screen.see("in x.npz, step 1", "none is off")
        screen.enter(":tensor p")
        screen.see("on x.npz, step 1", "model -10000")
        screen.press("q", "Escape", "j", "V")
        screen.see("y f16 [1,4], on x.npz, step 2", "reference -1000000")


def test_the_ranking_and_the_quantisers(tmp_path):
    np.savez(tmp_path / "x.npz", x=WEIGHT)
    with Screen(tmp_path, product(tmp_path)) as screen:
        screen.see("proj")
        screen.enter(":apply quantize --to i8 --activations --inputs x.npz")
        screen.see("Applied")
        screen.enter(":measure --inputs x.npz")
        screen.see("Output error")
        screen.press("M", "h")
        screen.see("clipped", "levels")
        screen.on("i8")
        screen.press("h", "Enter", "Enter")
        screen.on("alone")


def test_the_placement(tmp_path):
    with Screen(tmp_path, product(tmp_path)) as screen:
        screen.see("proj")
        screen.enter(":apply convert --to f16")
        screen.see("Applied")
        screen.enter(":apply set-io-type x --to f16")
        screen.see("Applied set-io-type")
        screen.enter(":measure --on cpu")
        screen.see("Output error")
        screen.press("M", "h")
        screen.on("inserted", "Cast")
        screen.enter(":tensor p")
        screen.see("p f16", "on made-up inputs", "largest difference")


def test_lists_sort_by_any_column(tmp_path):
    with Screen(tmp_path, layers(tmp_path, 11)) as screen:
        screen.see("layers.onnx")
        screen.press("w")
        screen.on("w1 ")
        screen.press(">", "I")
        screen.on("w10")
        screen.see("name↓")
        screen.press("p", ">", "I")
        screen.on("work-around")
        screen.press("l")
        screen.see(":preview work-around")


def test_a_row_shows_the_worst_of_its_results(tmp_path):
    nodes = [
        helper.make_node("Split", ["x"], ["calm", "loud"], "halves", axis=0),
        helper.make_node("Add", ["calm", "loud"], ["y"], "join"),
    ]
    np.savez(tmp_path / "in.npz", x=np.float32([[1] * 4, [1e6] * 4]))
    with Screen(tmp_path, save(tmp_path / "split.onnx", nodes, {}, ["x"], "y"), size=(180, 40)) as screen:
        screen.see("halves")
        screen.enter(":measure --as f16 --inputs in.npz")
        screen.see("Output error inf")
        screen.enter("/halves")
        screen.on("halves", "inf", "fails")
        screen.see("seen not to fit")
