"""What `quantize` makes, judged by ONNX Runtime with default options and by numpy."""

import numpy as np
import onnx
import pytest
from device import run_on_device
from harness import applied, arrays, error, findings, mantissa, nodes, normal, report, run, sample, save
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

F = np.float32
MOST = {"e4m3fn": 0.04, "e5m2fnuz": 0.08, "i8": 0.012, "i4": 0.13, "mxfp8": 0.04, "mxfp4": 0.14, "nvfp4": 0.11}
LAYERS = {
    "y = MatMul(x, w)": ((2, 9, 70), (70, 67)),
    "y = MatMul(w, x)": ((64, 9), (20, 64)),
    "t = Transpose(w) y = MatMul(x, t)": ((9, 96), (70, 96)),
    "y = MatMul(x, w) ": ((3, 9, 32), (3, 32, 5)),
    "y = Gemm<transB=1>(x, w)": ((9, 64), (10, 64)),
    "y = Gemm<transA=1>(x, w)": ((64, 9), (64, 10)),
    "y = Conv(x, w)": ((1, 32, 6, 6), (5, 32, 3, 3)),
    "y = Conv<group=4>(x, w)": ((1, 4, 6, 6), (4, 1, 3, 3)),
    "y = ConvTranspose(x, w)": ((1, 32, 4, 4), (32, 5, 2, 2)),
    "y = com.microsoft.Attention<num_heads=2>(x, w, b)": ((1, 5, 32), (32, 96)),
}


class DequantizeLinear(OpRun):
    """For block-scaled floats, which neither ONNX Runtime's CPU nor onnx's evaluator dequantises."""

    op_domain = ""

    def _run(self, x, scale, zero=None, axis=1, block_size=0, output_dtype=0):
        scale = scale.astype(F)
        zero = np.zeros_like(scale) if zero is None else zero.astype(F)
        if block_size:
            scale, zero = (np.repeat(a, block_size, axis).take(range(x.shape[axis]), axis) for a in (scale, zero))
        return ((x.astype(F) - zero) * scale,)


def outputs(path, to, feeds):
    if to.startswith(("mx", "nv")):
        return ReferenceEvaluator(str(path), new_ops=[DequantizeLinear]).run(None, feeds)
    return run(path, feeds)


def layer(folder, body, dtype="float", offset=0):
    shape, weight = LAYERS[body]
    kind = F if dtype == "float" else np.float16
    text = f"g ({dtype}{list(shape)} x) => ({dtype}[{','.join('?' * len(shape))}] y) {{{body}}}"
    bias = {"b": np.zeros(96, kind)} if "Attention" in body else {}
    path = save(folder / "m.onnx", text, 17, w=kind((normal(*weight) + offset) / 8), **bias)
    if bias:
        model = onnx.load(path)
        model.opset_import.add(domain="com.microsoft", version=1)
        onnx.save(model, path)
    feeds = {"x": kind(normal(*shape, key=1))}
    return path, feeds, arrays(folder / "in.npz", **feeds)


def operators(path):
    return [node.op_type for node in nodes(onnx.load(path))]


@pytest.mark.parametrize("body", LAYERS)
def test_each_layer_in_each_format(body, tmp_path):
    path, feeds, inputs = layer(tmp_path, body)
    want = run(path, feeds)
    for to, most in MOST.items():
        if to.startswith(("mx", "nv")) and ("group" in body or "Attention" in body):
            continue  # too short for a block; unknown to onnx's evaluator
        for options in [[], ["--inputs", inputs]] if to in ("i4", "nvfp4", "e4m3fn") else [[]]:
            out = applied(path, tmp_path, "quantize", "--to", to, *options)
            assert 0 < error(outputs(out, to, feeds), want) < most * (1.5 if "Attention" in body else 1), (to, options)
            assert not findings(out, severity=["error"] if to.startswith(("mx", "nv")) else ["error", "warning"])


@pytest.mark.parametrize("dtype", ["float", "float16"])
@pytest.mark.parametrize("to", ["e4m3fn", "i8"])
def test_activations_survive_the_optimiser(to, dtype, tmp_path):
    kind = F if dtype == "float" else np.float16
    text = f"""g ({dtype}[1,32,6,6] x) => ({dtype}[8,8] y) {{
        r = Relu(x) c = Conv(r, w, b) k = Clip(c, low, high) d = Conv(k, v) f = Flatten<axis=2>(d)
        m = MatMul(f, u) e = Relu(m) y = Gemm(e, t, b)}}"""
    w = normal(8, 32, 1, 1) / 6
    w[0] *= 1e-9  # its bias would not fit an integer
    weights = dict(w=w, b=np.ones(8), low=-1, high=1, v=normal(8, 8, 1, 1), u=abs(normal(36, 8)), t=normal(8, 8))
    path = save(tmp_path / "m.onnx", text, 17, **{name: kind(value) for name, value in weights.items()})
    feeds = {"x": kind(normal(1, 32, 6, 6))}
    inputs = arrays(tmp_path / "in.npz", **feeds)
    out = applied(path, tmp_path, "quantize", "--to", to, "--activations", "--inputs", inputs)
    truth = error(run(out, feeds), run(path, feeds))
    assert operators(out).count("QuantizeLinear") == 4 and truth < 2 * MOST[to]
    assert report("measure", out, "--against", path, "--inputs", inputs)["error"] == pytest.approx(truth, rel=0.15)


@pytest.mark.parametrize("dtype", ["float", "float16"])
@pytest.mark.parametrize("body", ["y = MatMul(x, w)", "t = Transpose(w) y = MatMul(x, t)"])
@pytest.mark.parametrize("kind", ["--symmetric", "--zero-points"])
def test_both_spellings_of_i4_hold_the_same_numbers(kind, body, dtype, tmp_path):
    path, feeds, inputs = layer(tmp_path, body, dtype)
    for options in [], ["--block", 64, "--inputs", inputs]:
        own, plain = (
            applied(path, tmp_path, "quantize", "--to", "i4", kind, *options, *more) for more in ([], ["--standard"])
        )
        assert operators(own) == ["MatMulNBits"] and "DequantizeLinear" in operators(plain)
        assert error(run(own, feeds), outputs(plain, "mx", feeds) if dtype == "float" else run(plain, feeds)) < (
            1e-5 if dtype == "float" else 1e-2
        )


def stored(path):
    return {t.name: onnx.numpy_helper.to_array(t) for t in onnx.load(path).graph.initializer}


def halves(packed):
    return np.stack([packed & 15, packed >> 4], -1).reshape(*packed.shape[:-1], -1).astype(F)


def test_a_large_matrix_is_written_in_pieces_and_beats_its_ranges(tmp_path):
    w = normal(2400, 1000)
    path = save(tmp_path / "m.onnx", "g (float[2,2400] x) => (float[2,1000] y) {y = MatMul(x, w)}", w=w)
    parts, blocks = stored(applied(path, tmp_path, "quantize", "--to", "i4")), w.T.reshape(1000, 75, 32)
    codes, scales, zeros = (
        halves(parts["w_i4"]),
        parts["w_scale"][..., None],
        halves(parts["w_zero_point"])[:, :75, None],
    )
    assert (codes == np.clip(np.rint(blocks / scales) + zeros, 0, 15)).all()

    low = blocks.min(-1, keepdims=True)
    step = (blocks.max(-1, keepdims=True) - low) / 15
    zero = np.rint(-low / step)
    plain = (np.clip(np.rint(blocks / step) + zero, 0, 15) - zero) * step
    ours, theirs = (np.linalg.norm(numbers - blocks, axis=-1) for numbers in ((codes - zeros) * scales, plain))
    assert (ours < 1.001 * theirs).all() and ours.mean() < 0.97 * theirs.mean()


@pytest.mark.parametrize("dtype", ["float", "float16"])
@pytest.mark.parametrize("body", LAYERS)
def test_zero_points_serve_a_lopsided_weight(body, dtype, tmp_path):
    path, feeds, inputs = layer(tmp_path, body, dtype, offset=-2)
    want = run(path, feeds)
    for options in ["i4"], ["i4", "--inputs", inputs], ["i8"], ["i8", "--block", 24], ["i8", "--per-tensor"]:
        made = [
            applied(path, tmp_path, "quantize", "--to", *options, kind) for kind in ("--zero-points", "--symmetric")
        ]
        ours, symmetric = (report("diff", path, out)["weights"][0]["error"] for out in made)
        assert ours < 0.85 * symmetric, options
        assert error(run(made[0], feeds), want) < MOST[options[0]] * (5 if "Attention" in body else 1), options
        back = applied(made[0], tmp_path, "restore", "*", "--from", path)
        assert error(run(back, feeds), want) == 0, options


@pytest.mark.parametrize("dtype", ["float", "float16"])
def test_zero_points_on_webgpu(dtype, tmp_path):
    """With an odd count of blocks and a short last one; one row and many take different kernels."""
    kind = F if dtype == "float" else np.float16
    shapes = {"a": (1, 96, 67), "b": (40, 128, 64), "c": (9, 70, 67), "d": (1, 70, 8), "e": (40, 96, 72)}
    given = ", ".join(f"{dtype}[{m},{k}] x{name}" for name, (m, k, _) in shapes.items())
    made = ", ".join(f"{dtype}[{m},{n}] y{name}" for name, (m, _, n) in shapes.items())
    body = " ".join(f"y{name} = MatMul(x{name}, w{name})" for name in shapes)
    weights = {f"w{name}": kind(normal(k, n) + normal(n, key=1)) for name, (_, k, n) in shapes.items()}
    text = f"g ({given}, int64[3] i) => ({made}, {dtype}[3,96] r) {{{body} r = Gather(table, i)}}"
    path = save(tmp_path / "m.onnx", text, 21, table=kind(normal(50, 96) + 1), **weights)
    feeds = {f"x{name}": kind(normal(m, k)) for name, (m, k, _) in shapes.items()}
    inputs = arrays(tmp_path / "in.npz", i=np.array([1, 2, 49]), **feeds)
    for options in [], ["--zero-points", "--inputs", inputs]:
        out = applied(path, tmp_path, "quantize", "--to", "i4", "--embeddings", *options)
        assert [len(node.input) for node in nodes(onnx.load(out))] == [4] * 6
        for device, cpu, want in zip(run_on_device(out, inputs), run(out, inputs), run(path, inputs), strict=True):
            assert error([device], [cpu]) < 0.005 and error([cpu], [want]) < MOST["i4"]


def test_flat_tiny_and_one_sided_blocks(tmp_path):
    w = np.stack(
        [0 * normal(32), np.full(32, 3), np.full(32, -3), abs(normal(32)), 1e-30 * normal(32), 1e37 * normal(32)]
    )
    path = save(tmp_path / "m.onnx", "g (float[32,32] x) => (float[32,6] y) {y = MatMul(x, w)}", w=F(w.T))
    inputs = arrays(tmp_path / "in.npz", x=np.eye(32, dtype=F))
    for to in "i4", "i8":
        for options in [], ["--zero-points", "--inputs", inputs]:
            (got,) = run(applied(path, tmp_path, "quantize", "--to", to, *options), inputs)
            assert (np.linalg.norm(got.T - w, axis=1) <= MOST[to] * np.linalg.norm(w, axis=1)).all(), (to, options)


def test_when_weights_are_symmetric(tmp_path):
    path, _, inputs = layer(tmp_path, "y = MatMul(x, w)", offset=2)
    for words, expected in {
        "i4": True,
        "i8": True,
        f"i8 --inputs {inputs}": True,
        "i8 --standard --zero-points": True,
        f"i4 --inputs {inputs}": False,
        "i4 --symmetric": False,
        "i8 --symmetric": False,
        "i4 --standard": False,
        "i8 --standard": False,
        f"i8 --activations --inputs {inputs}": False,
    }.items():
        parts = stored(applied(path, tmp_path, "quantize", "--to", *words.split()))
        assert np.any(parts.get("w_zero_point", 0)) == expected, words


def test_a_convolution_between_quantisers_still_runs(tmp_path):
    text = """g (float[1,8,4,4] x) => (float[1,8,4,4] y) {q = QuantizeLinear(x, s, z) d = DequantizeLinear(q, s, z)
        c = Conv(d, w) p = QuantizeLinear(c, s, z) y = DequantizeLinear(p, s, z)}"""
    path = save(tmp_path / "m.onnx", text, 17, w=normal(8, 8, 1, 1) / 3, s=F(0.04), z=np.uint8(128))
    feeds = {"x": normal(1, 8, 4, 4) / 4}
    assert error(run(applied(path, tmp_path, "quantize", "--to", "i8"), feeds), run(path, feeds)) < 0.1


def correlated(rows, key):
    return (normal(rows, 12, key=key) @ normal(12, 128) + 0.5 * normal(rows, 128, key=key)) * np.exp(normal(128))


@pytest.mark.parametrize("to", ["i4 --symmetric", "i4 --zero-points", "i8", "e4m3fn", "mxfp4", "nvfp4"])
def test_each_method_does_better_on_unseen_inputs(to, tmp_path):
    path = save(tmp_path / "m.onnx", "g (float[n,128] x) => (float[n,96] y) {y = MatMul(x, w)}", w=normal(128, 96))
    for key in range(3):
        arrays(tmp_path / "in" / f"{key}.npz", x=correlated(300, key + 1))
    unseen, given = {"x": correlated(200, 9)}, ["--inputs", tmp_path / "in"]
    nearest, weighted, gptq = (
        error(
            outputs(applied(path, tmp_path, "quantize", "--to", *to.split(), *options), to, unseen), run(path, unseen)
        )
        for options in ([], [*given, "--gptq-memory", 0], given)
    )
    assert weighted < nearest and gptq < 0.8 * weighted


@pytest.mark.parametrize("to", ["i4", "i8", "e4m3fn"])
@pytest.mark.parametrize("head", ["y = Relu(e)", "t = Transpose(w) y = MatMul(e, t)"])
def test_embeddings_go_on_request(head, to, tmp_path):
    text = f"g (int64[3] i) => (float[3,?] y) {{e = Gather(w, i) {head}}}"
    path = save(tmp_path / "m.onnx", text, 17, w=normal(50, 96))
    assert "--embeddings" in report("preview", path, "quantize", "--to", to)["skipped"][0]["reason"]
    out, feeds = applied(path, tmp_path, "quantize", "--to", to, "--embeddings"), sample(onnx.load(path))
    assert 0 < error(run(out, feeds), run(path, feeds)) < 1.5 * MOST[to]


def two_layers(folder, key=0):
    text = "g (float[n,128] x) => (float[n,64] y) {[a] h = MatMul(x, w) r = Relu(h) [b] y = MatMul(r, v)}"
    path = save(folder / f"m{key}.onnx", text, 17, w=normal(128, 64, key=key), v=normal(64, 64))
    return path, arrays(folder / "in.npz", x=correlated(200, 1))


def test_layers_take_different_formats(tmp_path):
    path, inputs = two_layers(tmp_path)
    first = applied(path, tmp_path, "quantize", "--to", "i4", "--only", "a", "--inputs", inputs)
    assert operators(first) == ["MatMulNBits", "Relu", "MatMul"]
    both = applied(first, tmp_path, "quantize", "--to", "i8", "--inputs", inputs)
    assert operators(both) == ["MatMulNBits", "Relu", "DequantizeLinear", "MatMul"]
    assert error(run(both, inputs), run(path, inputs)) < 0.05
    left = applied(path, tmp_path, "quantize", "--to", "i8", "--activations", "--inputs", inputs, "--leave", "b")
    assert operators(left).count("DequantizeLinear") == 2 and operators(left)[-2:] == ["Relu", "MatMul"]


def test_branches_and_functions(tmp_path):
    numbers = ", ".join(f"{x:.3f}" for x in normal(32 * 32))
    model = onnx.parser.parse_model(f"""<ir_version: 8, opset_import: ["" : 15, "local" : 1]>
        g (bool c, float[2,32] x) => (float[2,32] y) <float[32,32] w = {{{numbers}}}> {{y = If(c) <
            then_branch = t () => (float[2,32] a) {{p = MatMul(x, w) q = local.F(p) a = local.F(q)}},
            else_branch = e () => (float[2,32] b) {{b = MatMul(x, w)}}>}}
        <domain: "local", opset_import: ["" : 15]> F (i) => (o) {{
            k = Constant<value = float[32,32] {{{numbers}}}>() o = MatMul(i, k)}}""")
    onnx.save(model, path := tmp_path / "m.onnx")
    inputs = arrays(tmp_path / "in.npz", **sample(model))
    for to, *options in ["i4"], ["i8", "--activations"]:
        out = applied(path, tmp_path, "quantize", "--to", to, "--inputs", inputs, *options)
        assert out.stat().st_size < 0.6 * path.stat().st_size
        assert error(run(out, inputs), run(path, inputs)) < 3 * MOST[to]


def test_what_is_skipped_has_a_reason(tmp_path):
    text = """g (float[2,8] x, float[2,32] z) => (float[2,8] a, float[2,8] b, float[2,8] c) {
        a = MatMul(x, short) b = MatMul(z, wild) c = Einsum<equation="ij,jk->ik">(x, other)}"""
    path = save(tmp_path / "m.onnx", text, short=normal(8, 8), wild=np.full((32, 8), np.inf, F), other=normal(8, 8))
    plan = report("preview", path, "quantize", "--to", "mxfp4")
    reasons = {site["value"]: site["reason"] for site in plan["skipped"]}
    assert "fewer than a block" in reasons["short"] and "inf" in reasons["wild"] and "Einsum" in reasons["other"]
    for words, cause in {
        "i8 --activations": "needs --inputs",
        "i4 --block 512": "16 to 256",
        "nvfp4 --block 32": "of its own",
        "i4 --activations --inputs x": "weights only",
        "e4m3fn --zero-points": "for i8 and i4",
        "i8 --zero-points --symmetric": "not both",
        "i8 --zero-points --activations --inputs x": "want symmetric weights",
    }.items():
        assert cause in mantissa("preview", path, "quantize", "--to", *words.split(), expect=(2,)).stderr


def test_a_recipe_replays_without_a_run(tmp_path):
    path, inputs = two_layers(tmp_path)
    recipe, first, again = (tmp_path / name for name in ("my steps", "first.onnx", "again.onnx"))
    steps = f"""apply quantize --to nvfp4 --inputs {inputs}
        undo
        apply quantize --to i4 --zero-points --only a --inputs {inputs}
        apply quantize --to e4m3fn --activations --inputs {inputs}
        recipe '{recipe}'"""
    mantissa("script", path, "-", "-o", first, stdin=steps)
    inputs.unlink()
    mantissa("script", path, recipe, "-o", again, env={"MANTISSA_ORT": str(tmp_path / "none")})
    assert again.read_bytes() == first.read_bytes() and len(list(tmp_path.glob("*.fits"))) == 2

    retrained, _ = two_layers(tmp_path, key=1)
    assert "other weights" in mantissa("script", retrained, recipe, expect=(2,)).stderr
    fits = tmp_path / "my steps.1.fits"
    whole = fits.read_bytes()
    for damaged in whole[:-1], whole[:-1] + bytes([whole[-1] ^ 1]):
        fits.write_bytes(damaged)
        assert "damaged" in mantissa("script", path, recipe, expect=(2,)).stderr


def test_a_recipe_of_fp8_quantize_holds_its_peaks(tmp_path):
    path, inputs = two_layers(tmp_path)
    recipe, first, again = (tmp_path / name for name in ("steps", "first.onnx", "again.onnx"))
    mantissa("script", path, "-", "-o", first, stdin=f"apply fp8-quantize --inputs {inputs} --leave a\nrecipe {recipe}")
    inputs.unlink()
    mantissa("script", path, recipe, "-o", again)
    assert again.read_bytes() == first.read_bytes()


def test_samples_count_alike_in_any_batch(tmp_path):
    text = "g (float[n,64] x) => (float[n,8] y) {y = MatMul(x, w)}"
    path, many = save(tmp_path / "m.onnx", text, w=normal(64, 8)), np.tile(normal(1024, 64), (72, 1))
    for name, x in {"a": many, "b": many, "c": 9 * normal(4, 64)}.items():  # the first two fill a batch
        arrays(tmp_path / "in" / f"{name}.npz", x=x)
    out = applied(path, tmp_path, "quantize", "--to", "e4m3fn", "--activations", "--inputs", tmp_path / "in")
    (scale,) = (t for t in onnx.load(out).graph.initializer if t.name == "x_scale")
    assert onnx.numpy_helper.to_array(scale) == pytest.approx(abs(x).max() / 448)
