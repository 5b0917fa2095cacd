"""No run of ONNX Runtime exceeds a bound, and the inputs that should reach one do."""

import numpy as np
import onnx
import pytest
from harness import SEED, arrays, findings, mantissa, normal, report, save, session

F = np.float32
D = 8
NUMBERS = dict(two=F(2), one=F(1), eps=F(1e-6), last=np.int64([-1]))
RMS = "{y}s = Pow({a}, two) {y}m = ReduceMean({y}s, last) {y}v = Add({y}m, eps) {y}r = Sqrt({y}v) "
UNARY = """Relu Tanh Sigmoid Erf Abs Neg Gelu HardSwish Mish Softplus Softsign Elu Selu Sin Floor Round Softmax
    LogSoftmax Softmax<axis=1> LeakyRelu<alpha=-2.0> Transpose<perm=[0,2,1]>"""
LOOP = """{y} = Loop(trips, , {a}) <body = l (int64 {y}i, bool {y}c, float[2,8,8] {y}x)
    => (bool {y}d, float[2,8,8] {y}z) {{{y}d = Identity({y}c) """

# Each takes values a and b of shape [2,8,8], and gives another. w is a matrix, g and h are vectors.
STEPS = [
    *(f"{{y}} = {op}({{a}})" for op in UNARY.split()),
    *(f"{{y}} = {op}({{a}}, {{{b}}})" for op in "Add Sub Mul Max Min Mean PRelu".split() for b in "abg"),
    *["{y} = MatMul({a}, {w})", "{y} = LayerNormalization({a}, {g}, {h})"] * 6,
    "{y} = MatMul({a}, {b})",
    "{y} = MatMul({w}, {a})",
    "{y} = Div({a}, {g})",
    "{y}t = Transpose({w}) {y} = MatMul({a}, {y}t)",
    "{y}p = Softmax({a}) {y} = MatMul({y}p, {b})",
    "{y} = LayerNormalization<axis=1>({a}, {w})",
    "{y} = InstanceNormalization({a}, {g}, {h})",
    "{y}v = Abs({h}) {y} = BatchNormalization({a}, {g}, {h}, {g}, {y}v)",
    RMS + "{y} = Div({a}, {y}r)",
    RMS + "{y}i = Div(one, {y}r) {y} = Mul({y}i, {a})",
    RMS + "{y} = Div({b}, {y}r)",
    "{y}m = ReduceMean({a}, last) {y} = Sub({b}, {y}m)",
    *(
        f"{{y}}m = {op}<keepdims=0>({{a}}, first) {{y}} = Add({{b}}, {{y}}m)"
        for op in ("ReduceSum", "ReduceMax", "ReduceL2", "ReduceL1")
    ),
    "{y}m = GlobalAveragePool({a}) {y} = Mul({b}, {y}m)",
    "{y} = AveragePool<kernel_shape=[3], pads=[1,1], count_include_pad=1>({a})",
    "{y} = MaxPool<kernel_shape=[3], pads=[1,1]>({a})",
    "{y} = CumSum({a}, axis)",
    "{y} = Conv<pads=[1,1]>({a}, {k}, {g})",
    '{y} = Conv<group=2, auto_pad="SAME_UPPER">({a}, {q})',
    "{y} = ConvTranspose<pads=[1,1]>({a}, {k}, {g})",
    "{y}f = Reshape({a}, rows) {y}p = Gemm<transB=1, alpha=-2.0, beta=0.5>({y}f, {w}, {g}) {y} = Reshape({y}p, shape)",
    "{y}h = Reshape({a}, heads) {y}t = Transpose<perm=[0,2,1,3]>({y}h) {y} = Reshape({y}t, shape)",
    "{y} = Slice({a}, last, before, last, last)",
    "{y}l, {y}r = Split<axis=2, num_outputs=2>({a}) {y} = Concat<axis=2>({y}r, {y}l)",
    *(f"{{y}} = Gather<axis={axis}>({{a}}, order)" for axis in (1, 2)),
    "{y}c = Less({a}, {b}) {y} = Where({y}c, {g}, {b})",
    "{y} = Trilu({a})",
    "{y} = Clip({a}, eps, two)",
    "{y}i = Cast<to=6>({a}) {y}u = Cast<to=2>({y}i) {y} = Cast<to=1>({y}u)",
    "{y}q = QuantizeLinear({a}, step, zero) {y} = DequantizeLinear({y}q, step, zero)",
    "{y}q = QuantizeLinear({w}, step, zero) {y}w = DequantizeLinear({y}q, step, zero) {y} = MatMul({a}, {y}w)",
    "{y} = If(flag) <then_branch = t () => ({y}t) {{{y}t = Neg({a})}},"
    " else_branch = e () => ({y}e) {{{y}e = Mul({b}, {g})}}>",
    LOOP + "{y}z = Add({y}x, {b})}}>",
    LOOP + "{y}p = MatMul({y}x, {w}) {y}z = Tanh({y}p)}}>",
    "{y} = Scan({a}) <num_scan_inputs=1, scan_input_axes=[2], scan_output_axes=[1],"
    " body = s (float[2,8] {y}x) => (float[2,8] {y}z) {{{y}z = Mul({y}x, {g})}}>",
    "{y} = local.Affine({a}, {g})",
]
SETTINGS = dict(
    first=np.int64([0]),
    axis=np.int64(1),
    before=np.int64([-99]),
    trips=np.int64(5),
    step=F(0.05),
    zero=np.int8(3),
    rows=np.int64([16, D]),
    shape=np.int64([2, D, D]),
    heads=np.int64([2, D, 2, 4]),
    order=np.int64([3, 3, 0, 7, 1, 2, 6, 5]),
)
FUNCTION = '<domain: "local", opset_import: ["" : 21]> Affine (x, g) => (y) {p = Mul(x, g) y = Add(p, g)}'


def bounds(path, *args):
    return {v["name"]: v["bound"] for v in report("values", path, "--bounds", *args)["values"] if not v["scope"]}


def random_model(path, rng):
    """Many short chains side by side, so that few values end up without a bound."""
    weights, lines, names = {**NUMBERS, **SETTINGS}, [], []
    for chain in range(12):
        values = ["x", "u"]
        for depth in range(6):
            y = f"v{chain}_{depth}_"
            shapes = dict(w=(D, D), g=(D,), h=(D,), k=(D, D, 3), q=(D, D // 2, 2))
            weights |= {
                y + "_" + n: (rng.standard_normal(s) * np.exp(rng.standard_normal(s))).astype(F)
                for n, s in shapes.items()
            }
            lines.append(
                rng.choice(STEPS).format(y=y, a=values[-1], b=rng.choice(values), **{n: y + "_" + n for n in shapes})
            )
            values.append(y)
        names += values[2:]
    outputs = ", ".join(f"float[2,8,8] {name}" for name in names)
    text = f"g (float[2,8,8] x, float[2,8,8] u, bool flag) => ({outputs}) {{{' '.join(lines)}}} {FUNCTION}"
    model = onnx.load(save(path, text, **weights))
    model.opset_import.append(onnx.helper.make_opsetid("local", 1))
    onnx.save(model, path)
    return names


@pytest.mark.parametrize("key", range(12))
def test_random_graphs_stay_within_their_bounds(key, tmp_path):
    rng, path = np.random.default_rng([SEED, key]), tmp_path / "m.onnx"
    names = random_model(path, rng)
    found, runner = bounds(path, "--range", "x=-3,1", "--range", "u=0.5,2"), session(path, "ORT_DISABLE_ALL")
    assert sum(found[name] is not None for name in names) > len(names) / 2
    for trial in range(60):
        x, u = (rng.random((2, D, D) if trial % 3 else (1, 1, D)) + np.zeros((2, D, D)) for _ in range(2))
        if trial % 2:  # the corners
            x, u = x > rng.random(), u > rng.random()
        feeds = dict(x=(4 * x - 3).astype(F), u=(1.5 * u + 0.5).astype(F), flag=np.array(trial % 4 < 2))
        for name, value in zip(names, runner.run(names, feeds), strict=True):
            assert found[name] is None or np.abs(value).max() <= found[name] * 1.001 + 1e-5, name


@pytest.mark.parametrize(
    "norm",
    [
        RMS.format(a="x", y="n") + "z = Div(x, nr)",
        RMS.format(a="x", y="n") + "i = Reciprocal(nr) z = Mul(x, i)",
        "z = SimplifiedLayerNormalization(x, ones)",
    ],
)
@pytest.mark.parametrize("product", ["y = MatMul(a, w)", "y = Gemm<transB=1>(a, t)"])
def test_a_row_along_a_column_reaches_the_ball(norm, product, tmp_path):
    w, gain, shift = normal(1030, 270), normal(1030), normal(1030, key=1)
    text = f"g (float[N,1030] x) => (float[N,270] y) {{{norm} s = Mul(z, gain) a = Add(s, shift) {product}}}"
    path = save(tmp_path / "m.onnx", text, w=w, t=w.T, gain=gain, shift=shift, ones=np.ones(1030, F), **NUMBERS)
    peak = np.abs(session(path).run(None, dict(x=np.concatenate([w.T * gain, -w.T * gain])))[0]).max()
    assert peak <= bounds(path)["y"] < peak * 1.01


def test_a_corner_reaches_the_interval(tmp_path):
    w = normal(6, 2, 3)
    path = save(tmp_path / "m.onnx", "g (float[N,4,3] x) => (float[N,6,1] y) {y = Conv<group=2>(x, w)}", w=w)
    corners = np.tile(np.concatenate([w > 0, w < 0]), (1, 2, 1)).astype(F) * 3 - 1
    peak = np.abs(session(path).run(None, dict(x=corners))[0]).max()
    assert peak <= bounds(path, "--range", "x=-1,2")["y"] < peak * 1.001
    assert bounds(path)["y"] is None


def test_a_weight_that_a_caller_may_override_proves_nothing(tmp_path):
    text = "g (float[2,4] x, float[4,4] w) => (float[2,4] y) {t = Tanh(x) y = MatMul(t, w)}"
    path = save(tmp_path / "m.onnx", text, w=normal(4, 4))
    assert bounds(path)["t"] == 1 and bounds(path)["y"] is None
    assert bounds(path, "--range", "*=0,0.1")["y"] is None
    assert bounds(path, "--range", "w=-9,9")["y"] == 36


MS = "com.microsoft."
FUSED = {
    "n_bits": f"y = {MS}MatMulNBits<K=32, N=32, bits=4, block_size=16>(x, codes, scales, , , g)",
    "n_bits_zeros": f"y = {MS}MatMulNBits<K=32, N=32, bits=4, block_size=16>(x, codes, scales, zeros)",
    "attention": "v = Mul(x, g) y = Attention<q_num_heads=2, kv_num_heads=2>(x, x, v)",
    "past": f"y, k, v = {MS}MultiHeadAttention<num_heads=2>(x, x, x, , , , past, past)",
    "biased": f"y = {MS}MultiHeadAttention<num_heads=2>(x, x, x, bias)",
    "grouped": f"y, k, v = {MS}GroupQueryAttention<num_heads=2, kv_num_heads=2>(x, x, x, , , ends, total)",
    "rotary": "y = RotaryEmbedding<num_heads=2>(x, cos, cos, places)",
    "rotary_ms": f"y = {MS}RotaryEmbedding(x, places, cos, cos)",
    "skip": f"y = {MS}SkipLayerNormalization(x, x, g, h, g)",
    "skip_sum": f"n, m, i, y = {MS}SkipLayerNormalization(x, x, h, h, g)",
    "skip_rms_sum": f"n, m, i, y = {MS}SkipSimplifiedLayerNormalization(x, x, h, g)",
    "gru": "s, y = GRU<hidden_size=32>(x, w3, w3, , , state)",
    "lstm": "s = LSTM<hidden_size=32>(x, w4, w4, , , state, state) y = Squeeze(s, first)",
}


@pytest.mark.parametrize("name", FUSED)
def test_fused_operators_stay_within_their_bounds(name, tmp_path):
    rng = np.random.default_rng(SEED)
    weights = dict(
        codes=rng.integers(256, size=(32, 2, 8), dtype=np.uint8),
        zeros=rng.integers(256, size=32, dtype=np.uint8),
        scales=normal(64),
        g=normal(32) * 9,
        h=normal(32, key=1),
        bias=normal(96) * 9,
        past=normal(1, 2, 3, 16) * 9,
        ends=np.int32([3]),
        total=np.int32(4),
        first=np.int64([0]),
        cos=np.ones((4, 8), F),
        places=np.int64([[0, 1, 2, 3]]),
        w3=normal(1, 96, 32),
        w4=normal(1, 128, 32),
        state=normal(1, 4, 32) * 9,
    )
    text = f"g (float[1,4,32] x) => (float[1,4,32] y) {{{FUSED[name]}}}"
    path = save(tmp_path / "m.onnx", text, opset=23, **weights)
    runner, bound = session(path, "ORT_DISABLE_ALL"), bounds(path, "--range", "x=-2,1")["y"]
    peak = max(
        np.abs(runner.run(None, dict(x=F(3 * (rng.random((1, 4, 32)) < p) - 2)))[0]).max() for p in rng.random(50)
    )
    assert bound is None if name == "biased" else peak <= bound * 1.001 < peak * 8


@pytest.mark.parametrize("given", ["x", "x=1", "x=2,1", "x=,1", "x=0,1z", "x=nan,1", "x=inf,inf", "y=0,1", "z=0,1"])
def test_a_bad_range_is_refused(given, tmp_path):
    path = save(tmp_path / "m.onnx", "g (float[2] x) => (float[2] y) {y = Neg(x)}")
    assert "--range" in mantissa("values", path, "--range", given, expect=[2]).stderr


def near_the_limit(folder):
    """`big` is proved to fit, and is within 4 times of f16's limit."""
    text = """g (float[4,8] x) => (float[4,8] y, float[4,8] z) {
        t = Tanh(x) big = Mul(t, large) y = Div(big, large) z = Neg(x)}"""
    return save(folder / "m.onnx", text, large=F(40000)), arrays(folder / "in.npz", x=normal(4, 8))


def test_a_verdict_tells_proved_from_seen(tmp_path):
    path, inputs = near_the_limit(tmp_path)
    result = report("measure", path, "--as", "f16", "--inputs", inputs)
    assert result["fit"] == dict(proved=3, seen=2, unknown=0, fails=0)
    assert "within 4 times" not in mantissa("measure", path, "--as", "f16", "--inputs", inputs).stdout


@pytest.mark.parametrize("large, tail", [(40000, "y = Div(big, large)"), (5000, "y = ReduceMean(big, last)")])
def test_tune_leaves_narrow_what_is_proved(large, tail, tmp_path):
    """Without the Tanh the same numbers are only seen, and lack headroom."""
    inputs = arrays(tmp_path / "in.npz", x=np.full((4, 8), 0.9, F))
    rest, out = "a = Abs(y) b = Neg(a) z = Neg(b)", ["-o", tmp_path / "out.onnx", "--force"]
    for op, is_kept in (("Tanh", False), ("Relu", True)):
        text = f"g (float[4,8] x) => (float[4,N] z) {{t = {op}(x) big = Mul(t, large) {tail} {rest}}}"
        path = save(tmp_path / "m.onnx", text, large=F(large), last=np.int64([-1]))
        assert bool(report("tune", path, "--to", "f16", "--inputs", inputs, "--no-rescale", *out)["kept"]) == is_kept


def test_convert_counts_the_scores_of_fused_attention(tmp_path):
    text = """g (float16[1,4,32] x) => (float[1,4,32] y) {
        h = Tanh(x) t = Cast<to=1>(h) q = Mul(t, gain) y = Attention<q_num_heads=2, kv_num_heads=2>(q, q, t)}"""
    for gain, words in ((60, "every f16 value is proved"), (70, "the sums for 'y' (up to 78400)")):
        path = save(tmp_path / "m.onnx", text, opset=23, gain=F(gain))
        assert words in mantissa("preview", path, "convert", "--to", "f16").stdout


def test_a_proved_sum_of_squares_gets_no_warning(tmp_path):
    text = """g (float[4,8] x) => (float[4,1] y) {
        n = LayerNormalization(x, gain) p = MatMul(n, w) s = Mul(p, p) y = ReduceMean(s, last)}"""
    for scale, rules in ((1, []), (30, ["square-overflow"])):
        path = save(tmp_path / "m.onnx", text, gain=np.ones(8, F), w=normal(8, 8) * scale, last=np.int64([-1]))
        assert [f["rule"] for f in findings(path, "--target", "f16")] == rules


def test_convert_names_what_it_could_not_prove(tmp_path):
    text = "g (float[4,8] x) => (float[4,8] y) {t = Tanh(x) p = MatMul(t, w) y = Relu(p)}"
    path = save(tmp_path / "m.onnx", text, w=np.full((8, 8), 1e4, F))
    said = mantissa("preview", path, "convert", "--to", "f16").stdout
    assert "not proved to fit f16: 'x' (no bound), 'p' (up to 80000) and 1 more" in said
