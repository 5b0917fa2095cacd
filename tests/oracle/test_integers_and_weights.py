"""narrow-integers and set-value --from, judged by ONNX Runtime."""

import random

import numpy as np
import onnx
import pytest
from harness import T, applied, mantissa, normal, run, save

I = np.int64  # noqa: E741
TOP, LIMIT = 2**63 - 1, 2**24
EDGES = I([[-LIMIT, -1, 0, LIMIT], [LIMIT, 7, -LIMIT, 3], [LIMIT] * 4])
CONSTANTS = dict(
    zero=I([0]), one=I([1]), back=I([-1]), top=I([TOP]), far=I([2**40]), bottom=I([-TOP]), k=I(100), big=I(3000),
    pads=I([0, 1, 0, 1]), twice=I([2, 1]), axis=I(1), idx=I([2, 0]), at=I([[1]]), row=I([[1, 2, 3, 4]]), step=I(2**22),
)  # fmt: skip
# Each makes y from i, and whether its last node should be narrowed.
STEPS = {
    "y = Add(i, k)": True,
    "y = Mul(i, k)": True,
    "y = Mul(i, big)": False,
    "y = Mul(i, i)": False,
    "t = Mul(i, k) n = Neg(t) y = Sub(t, n)": False,
    "t = Mul(i, i) u = Mod(t, k) y = Add(u, k)": True,
    "t = Mul(i, i) y = Min(t, k)": False,
    "y = Div(i, k)": True,
    "y = Mod<fmod=1>(i, k)": True,
    "y = Abs(i)": True,
    "y = Min(i, top)": True,
    "y = Max(i, top)": False,
    "y = Max(i, bottom)": True,
    "y = Clip(i, axis, k)": True,
    "c = Less(i, far) y = Where(c, i, k)": True,
    "c = Equal(i, top) y = Where(c, top, i)": False,
    "y = Slice(i, one, top, one)": True,
    "y = Slice(i, top, bottom, one, back)": True,
    "y = Slice(i, back, far, one, back)": True,
    "y = Slice(i, back, top, one, back)": True,
    "y = CumSum(i, axis)": True,
    "y = ReduceSum(i, one)": True,
    "y = ReduceSum(i, zero)": False,
    "y = ReduceMean(i, one)": True,
    "y = Pad(i, pads)": True,
    "y = Pad(i, twice, axis, one)": True,
    "y = CenterCropPad(i, twice)": True,
    "y = Trilu(i)": False,
    "y = Tile(i, twice)": True,
    "y = Transpose(i)": True,
    "y = Concat<axis=0>(i, row)": True,
    "y = Gather(i, idx)": True,
    "y = ScatterND(i, at, row)": True,
    'y = ScatterND<reduction="add">(i, at, row)': False,
    "a = ArgMax(i) y = Add(a, k)": True,
    "s = Shape(i) f = ConstantOfShape<value=int64[1] {5}>(s) y = Add(f, i)": True,
    "s = Shape(i) n = Gather(s, axis) r = Range(axis, n, axis) y = Expand(r, twice)": True,
    "f = Cast<to=1>(i) g = Mul(f, f) j = Cast<to=7>(g) y = Add(j, k)": False,
    "f = Cast<to=9>(i) j = Cast<to=7>(f) y = Mul(j, big)": True,
}


def integer_model(path, body, rank="?,?"):
    used = {
        name: value
        for name, value in CONSTANTS.items()
        if name in body.replace(",", " ").replace("(", " ").replace(")", " ").split()
    }
    return save(path, f"g (int64[n,4] i) => (int64[{rank}] y) {{{body}}}", **used)


def narrowed(path, folder, *args):
    """The result, which must compute the same, and the type in which its last node other than a Cast does."""
    result = applied(path, folder, "narrow-integers", *args)
    assert np.array_equal(run(result, dict(i=EDGES))[0], run(path, dict(i=EDGES))[0])
    graph = onnx.shape_inference.infer_shapes(onnx.load(result)).graph
    types = {v.name: v.type.tensor_type.elem_type for v in [*graph.value_info, *graph.output]}
    return result, types[[node for node in graph.node if node.op_type != "Cast"][-1].output[0]]


@pytest.mark.parametrize("body", STEPS)
def test_integers_are_narrowed_where_they_fit(body, tmp_path):
    result, dtype = narrowed(integer_model(tmp_path / "m.onnx", body), tmp_path)
    assert (dtype == T.INT32) == STEPS[body]
    once = result.read_bytes()
    assert applied(result, tmp_path, "narrow-integers").read_bytes() == once


@pytest.mark.parametrize("seed", range(20))
def test_random_arithmetic_stays_exact_at_the_limits(seed, tmp_path):
    rng, names, lines = random.Random(seed), ["i"], []
    for n in range(12):
        op = rng.choice(["Add", "Sub", "Mul", "Min", "Max", "Div", "Mod"])
        other = rng.choice(["k", "big", "step"] + ([] if op in ("Div", "Mod") else [*names, "top", "back"]))
        lines.append(f"v{n} = {op}({rng.choice(names[-3:])}, {other})")
        names.append(f"v{n}")
    narrowed(integer_model(tmp_path / "m.onnx", f"{' '.join(lines)} y = Concat<axis=0>({', '.join(names)})"), tmp_path)


def test_narrowing_says_what_it_assumes_and_what_is_in_the_way(tmp_path):
    path = integer_model(tmp_path / "m.onnx", "j = Add(i, k) y = ReduceSum(j, zero)")
    said = mantissa("preview", path, "narrow-integers").stdout
    assert "'i' is from -16777216 to 16777216" in said and "'y' may reach" in said
    assert narrowed(path, tmp_path, "--max-size", "64")[1] == T.INT32
    assert "may reach" not in mantissa("preview", path, "narrow-integers", "--range", "i=0,1").stdout
    assert "two integers" in mantissa("preview", path, "narrow-integers", "--range", "i=3", expect=[2]).stderr


def test_arithmetic_on_shapes_is_left_alone(tmp_path):
    body = "s = Shape(i) n = Slice(s, zero, one) d = Mul(n, one) t = Concat<axis=0>(d, back) y = Reshape(i, t)"
    result, _ = narrowed(integer_model(tmp_path / "m.onnx", body), tmp_path)
    assert [node.op_type for node in onnx.load(result).graph.node].count("Cast") == 2


MUL = "g ({0}[2,3] x) => ({0}[2,3] y) {{y = Mul(x, w)}}"


def test_a_weight_comes_from_an_array_or_another_model(tmp_path):
    half = save(tmp_path / "half.onnx", MUL.format("float16"), w=np.ones((2, 3), np.float16))
    w, ones = normal(2, 3), dict(x=np.ones((2, 3), np.float16))
    np.save(tmp_path / "w.npy", np.asfortranarray(w, np.float64))
    for source in tmp_path / "w.npy", save(tmp_path / "wide.onnx", MUL.format("float"), w=w):
        assert np.array_equal(run(applied(half, tmp_path, "set-value", "w", "--from", source), ones)[0], np.float16(w))


@pytest.mark.parametrize(
    ("dtype", "array", "reason"),
    [
        ("float16", np.full((2, 3), 1e6), "beyond the range of f16"),
        ("float16", np.ones((3, 2)), "--shape"),
        ("float16", np.ones((2, 3), np.uint16), "the bits of f16"),
        ("int32", np.full((2, 3), 0.5), "not values of i32"),
        ("int32", np.full((2, 3), 2**40), "not values of i32"),
    ],
)
def test_numbers_that_do_not_fit_a_weight_are_refused(dtype, array, reason, tmp_path):
    path = save(tmp_path / "m.onnx", MUL.format(dtype), w=np.ones((2, 3), dtype))
    np.save(tmp_path / "w.npy", array)
    assert reason in mantissa("preview", path, "set-value", "w", "--from", tmp_path / "w.npy", expect=[2]).stderr
