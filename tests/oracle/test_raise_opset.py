"""raise-opset keeps results: on ONNX's test models, and on old-opset models judged by ONNX Runtime."""

import numpy as np
import onnx
import pytest
from harness import ONNX_DATA, applied, error, mantissa, sample, session
from onnx import numpy_helper

NEWEST = 21  # the newest for which ONNX Runtime has every kernel used here
RUNTIME_GAPS = ("NOT_IMPLEMENTED", "string_normalizer.cc", "running ConvInteger")
RNG = np.random.default_rng(0)


def floats(*shape):
    return RNG.uniform(0.5, 2, shape).astype(np.float32)


def scales(*values):
    return {"s": np.array(values, np.float32)}


def write(path, opset, text, weights=None):
    imports = f'"" : {opset}' + (', "local" : 1' if "local" in text else "")
    model = onnx.parser.parse_model(f"<ir_version: 8, opset_import: [{imports}]>\n{text}")
    model.graph.initializer.extend(numpy_helper.from_array(a, n) for n, a in (weights or {}).items())
    onnx.save(model, path)
    return path


def unary(body, rank=4, dtype="float", shape="N,4,5,6"):
    return f"g ({dtype}[{shape}] x) => ({dtype}[{','.join('?' * rank)}] y) {{ {body} }}"


STATISTICS = {name: floats(4) for name in "sbmv"}
FUNCTION = '<domain: "local", opset_import: ["" : {}]>\n'
CASES: dict[str, tuple] = {
    "softmax-default": (11, unary("y = Softmax(x)")),
    "softmax-last": (7, unary("y = Softmax<axis=3>(x)")),
    "softmax-trailing-ones": (11, unary("y = Softmax(x)", shape="N,4,1,1")),
    "log-softmax-negative": (12, unary("y = LogSoftmax<axis=-2>(x)")),
    "hardmax-first": (9, unary("y = Hardmax<axis=0>(x)")),
    "upsample-nearest": (7, unary("y = Upsample<scales=[1.0,1.0,1.5,2.7]>(x)")),
    "upsample-linear": (9, unary('y = Upsample<mode="linear">(x, s)'), scales(1, 1, 2, 1.5)),
    "resize-up": (10, unary("y = Resize(x, s)"), scales(1, 1, 1.7, 3)),
    "resize-down": (10, unary("y = Resize(x, s)"), scales(1, 1, 0.6, 0.7)),
    "resize-both": (10, unary("y = Resize(x, s)"), scales(1, 1, 0.6, 1.7)),
    "resize-computed": (10, unary("t = Abs(s) y = Resize(x, t)"), scales(1, 1, 1.6, 0.7)),
    "resize-linear-down": (10, unary('y = Resize<mode="linear">(x, s)'), scales(1, 1, 0.6, 1.7)),
    "resize-sizes": (11, unary("y = Resize(x, s, s, z)"), {**scales(), "z": np.array([2, 4, 7, 3])}),
    "resize-tf": (
        11,
        unary('y = Resize<coordinate_transformation_mode="tf_half_pixel_for_nn", nearest_mode="floor">(x, r, s)'),
        {**scales(1, 1, 2, 0.5), "r": floats(0)},
    ),
    "clip": (7, unary("y = Clip<min=-0.5, max=1.0>(x)")),
    "clip-max": (10, unary("y = Clip<max=0.25>(x)")),
    "clip-half": (10, unary("y = Clip<min=0.0>(x)", dtype="float16")),
    "pad": (7, unary("y = Pad<pads=[0,0,1,2,0,0,2,1], value=1.5>(x)")),
    "pad-reflect": (10, unary('y = Pad<pads=[0,0,1,2,0,0,2,1], mode="reflect">(x)')),
    "slice": (9, unary("y = Slice<starts=[1,-3], ends=[3,1000], axes=[1,3]>(x)")),
    "slice-leading": (7, unary("y = Slice<starts=[0,1], ends=[1,3]>(x)")),
    "top-k": (9, unary("y, i = TopK<k=2, axis=2>(x)")),
    "split": (7, unary("a, y = Split<axis=1, split=[1,3]>(x)")),
    "split-equal": (13, unary("a, y, b = Split<axis=3>(x)")),
    "squeeze": (7, unary("u = Unsqueeze<axes=[0,5]>(x) v = Squeeze<axes=[0]>(u) y = Squeeze(v)")),
    "scatter": (9, unary("y = Scatter<axis=1>(x, i, u)"), {"i": np.ones((1, 1, 2, 2), int), "u": floats(1, 1, 2, 2)}),
    "dropout": (7, unary("y, mask = Dropout<ratio=0.3>(x)")),
    "batch-norm": (7, unary("y = BatchNormalization<spatial=1>(x, s, b, m, v)"), STATISTICS),
    "batch-norm-per-element": (
        7,
        unary("y = BatchNormalization<spatial=0>(x, s, b, m, v)"),
        {name: floats(4, 5, 6) for name in "sbmv"},
    ),
    "batch-norm-training": (9, unary("y, a, c, d, e = BatchNormalization(x, s, b, m, v)"), STATISTICS),
    "group-norm": (18, unary("y = GroupNormalization<num_groups=2>(x, s, b)"), {"s": floats(2), "b": floats(2)}),
    "group-norm-any-channels": (
        18,
        unary("y = GroupNormalization<num_groups=1>(x, s, b)", shape="N,C,5,6"),
        {"s": floats(1), "b": floats(1)},
    ),
    "roi-align": (
        10,
        unary("y = RoiAlign<output_height=2, output_width=2>(x, r, i)"),
        {"r": np.array([[0.5, 0, 4, 3]], np.float32), "i": np.array([1])},
    ),
    "grid-sample": (16, unary('y = GridSample<mode="bicubic">(x, p)'), {"p": floats(2, 3, 3, 2) - 1}),
    "dft": (17, unary("y = DFT(x)", shape="N,4,5,1")),
    "affine": (7, unary("y = Affine<alpha=2.0, beta=0.5>(x)")),
    "scale": (7, unary("y = Scale<scale=3.0>(x)")),
    "scaled-tanh": (8, unary("y = ScaledTanh<alpha=2.0, beta=0.5>(x)")),
    "parametric-softplus": (8, unary("y = ParametricSoftplus<alpha=2.0, beta=0.5>(x)")),
    "image-scaler": (7, unary("y = ImageScaler<scale=0.5, bias=[1.0,2.0,3.0,4.0]>(x)")),
    "crop": (7, unary("y = Crop<border=[1,2,0,1]>(x)")),
    "crop-sized": (7, unary("y = Crop<border=[1,2,0,0], scale=[2,3]>(x)")),
    "dynamic-slice": (9, unary("y = DynamicSlice(x, a, b, a)"), {"a": np.array([1]), "b": np.array([3])}),
    "mean-variance": (7, unary("y = MeanVarianceNormalization<across_channels=1>(x)")),
    "mean-variance-default": (9, unary("y = MeanVarianceNormalization(x)")),
    "subgraph": (
        11,
        """g (float[N,4,5] x, bool c) => (float[?,?,?] y) { y = If(c) <
            then_branch = t () => (float[?,?,?] a) { m = ReduceMean<axes=[1]>(x) a = Softmax<axis=0>(m) },
            else_branch = e () => (float[?,?,?] b) { b = Identity(x) }> }""",
    ),
    "function": (
        10,
        unary("y = local.F(x)") + FUNCTION.format(10) + "F (a) => (b) { c = Clip<max=1.0>(a) b = Softmax(c) }",
    ),
    "function-reference": (
        11,
        unary("t = local.F<k=[1]>(x) y = local.F<k=[2,3]>(t)")
        + FUNCTION.format(11)
        + "F <k> (a) => (b) { b = ReduceSum<axes: ints = @k>(a) }",
    ),
}
for op in "L1 L2 LogSum LogSumExp Max Mean Min Prod Sum SumSquare".split():
    CASES[f"reduce-{op}"] = (7, unary(f"p = Abs(x) q = Reduce{op}<axes=[1,3]>(p) r = Reduce{op}(q) y = Add(q, r)"))


def default_opset(model):
    return next((o.version for o in model.opset_import if o.domain in ("", "ai.onnx")), None)


@pytest.mark.parametrize("name", CASES)
def test_old_model_computes_the_same(name, tmp_path):
    opset, *rest = CASES[name]
    path = write(tmp_path / "m.onnx", opset, *rest)
    feeds = sample(onnx.load(path))
    want = session(path).run(None, feeds)
    for target in (t for t in (9, 10, 11, 13, 18, NEWEST) if t > opset):
        out = applied(path, tmp_path, "raise-opset", "--to", target)
        assert default_opset(onnx.load(out)) == target
        assert error(session(out).run(None, feeds), want) < 1e-5, target


def tensors(folder, kind):
    paths = sorted(folder.glob(f"test_data_set_0/{kind}_*.pb"), key=lambda p: int(p.stem.split("_")[1]))
    return [numpy_helper.to_array(onnx.load_tensor(p)) for p in paths]


def old_test_models():
    """Those with only tensors at their edges, from before opset 13, where nearly all the changes lie."""
    for path in sorted(ONNX_DATA.glob("*/*/model.onnx")):
        model = onnx.load(path)
        edges = (*model.graph.input, *model.graph.output)
        standard = all(not node.domain for node in model.graph.node)
        if 6 <= (default_opset(model) or 0) < 13 and standard and all(v.type.HasField("tensor_type") for v in edges):
            yield pytest.param(path, id=f"{path.parent.parent.name}/{path.parent.name}")


@pytest.mark.parametrize("path", old_test_models())
def test_onnx_test_model_gives_its_expected_outputs(path, tmp_path):
    out = applied(path, tmp_path, "raise-opset", "--to", NEWEST)
    inputs = tensors(path.parent, "input")
    try:
        runner = session(out)
        results = runner.run(None, dict(zip((i.name for i in runner.get_inputs()), inputs, strict=True)))
    except Exception as failure:
        if not any(gap in str(failure) for gap in RUNTIME_GAPS):
            raise
        pytest.skip("this ONNX Runtime cannot run it at any opset")
    for got, want in zip(results, tensors(path.parent, "output"), strict=True):
        if want.dtype.kind == "f":
            np.testing.assert_allclose(got, want, rtol=1e-3, atol=1e-5)
        else:
            np.testing.assert_array_equal(got, want)


def test_a_node_that_cannot_be_carried_is_named(tmp_path):
    path = write(tmp_path / "m.onnx", 9, unary("y = Erf(x)", dtype="int32"))
    done = mantissa("apply", path, "raise-opset", "--to", 13, "-o", tmp_path / "out.onnx", expect=[2])
    assert "Erf" in done.stderr
    assert "i32" in done.stderr
    assert not (tmp_path / "out.onnx").exists()
