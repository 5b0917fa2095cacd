"""`restore` on models that ONNX Runtime's quantisers made, judged by runs."""

import logging

import ml_dtypes
import numpy as np
import onnx
import pytest
from harness import applied, arrays, error, mantissa, normal, report, run, save, session
from onnxruntime.quantization import QuantFormat, QuantType, quantize_dynamic, quantize_static
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

logging.disable(logging.WARNING)
F = np.float32


def static(path, inputs, out, **options):
    class Reader:
        samples = iter([dict(np.load(inputs))])

        def get_next(self):
            return next(self.samples, None)

    quantize_static(path, out, Reader(), **options)


def four_bits(path, _, out):
    quantiser = MatMulNBitsQuantizer(
        onnx.load(path), block_size=32, is_symmetric=True, op_types_to_quantize=("MatMul", "Gather")
    )
    quantiser.process()
    onnx.save(quantiser.model.model, out)


MAKERS = {
    "pairs": lambda *files: static(*files, quant_format=QuantFormat.QDQ),
    "channels": lambda *files: static(*files, quant_format=QuantFormat.QDQ, per_channel=True),
    "operators": lambda *files: static(*files, quant_format=QuantFormat.QOperator, activation_type=QuantType.QUInt8),
    "dynamic": lambda path, _, out: quantize_dynamic(path, out, weight_type=QuantType.QUInt8),
    "blocks": four_bits,
}


def network(folder):
    path = save(
        folder / "m.onnx",
        """g (float[2,4,8,8] x, int64[2] ids) => (float[2,32] y) {
        [first] c = Conv(x, w, b) [relu] r = Relu(c) [pool] p = MaxPool<kernel_shape=[2,2], strides=[2,2]>(r)
        [second] d = Conv(p, v) [clip] k = Clip(d, low, high) [sum] s = Add(k, p) [flat] f = Reshape(s, shape)
        [square] m = MatMul(f, u) [table] e = Gather(rows, ids) [join] j = Add(m, e) [curve] t = Sigmoid(j)
        [last] y = Gemm<transB=1>(t, z, bias)}""",
        21,
        w=normal(4, 4, 1, 1),
        b=np.full(4, -1, F),
        v=normal(4, 4, 1, 1, key=1),
        low=F(-0.5),
        high=F(1.5),
        shape=np.array([2, 64]),
        u=normal(64, 64, key=2) / 8,
        rows=normal(5, 64, key=3),
        z=normal(32, 64, key=4),
        bias=normal(32, key=5),
    )
    return path, arrays(folder / "in.npz", x=normal(2, 4, 8, 8), ids=np.array([1, 4]))


def anonymous(path):
    """No name inside it says what it was."""
    model = onnx.load(path)
    kept = {"", *(port.name for port in (*model.graph.input, *model.graph.output))}
    names = {}

    def new(name):
        return name if name in kept else names.setdefault(name, f"v{len(names)}")

    for index, node in enumerate(model.graph.node):
        node.name, node.input[:], node.output[:] = f"n{index}", map(new, list(node.input)), map(new, list(node.output))
    for tensor in model.graph.initializer:
        tensor.name = new(tensor.name)
    del model.graph.value_info[:]
    onnx.save(model, path)


@pytest.fixture(params=MAKERS)
def made(request, tmp_path):
    path, inputs = network(tmp_path)
    MAKERS[request.param](path, inputs, tmp_path / "q.onnx")
    return path, inputs, tmp_path / "q.onnx"


@pytest.mark.parametrize("renamed", [False, True])
def test_restoring_all_gives_the_original(made, renamed, tmp_path):
    path, inputs, quantised = made
    if renamed:
        anonymous(quantised)
    assert error(run(quantised, inputs), run(path, inputs)) > 1e-3
    whole = applied(quantised, tmp_path, "restore", "*", "--from", path)
    onnx.checker.check_model(whole, full_check=True)
    assert error(run(whole, inputs), run(path, inputs)) < 1e-6
    assert not [t.name for t in onnx.load(whole).graph.initializer if t.data_type not in (1, 7)]


def test_each_site_alone_leaves_a_right_model(made, tmp_path):
    path, inputs, quantised = made
    want = run(path, inputs)
    before = error(run(quantised, inputs), want)
    sites = report("preview", quantised, "restore", "*", "--from", path)["sites"]
    assert sites
    for site in sites[::2]:
        one = applied(quantised, tmp_path, "restore", site["node"], "--from", path)
        assert error(run(one, inputs), want) < 2 * before, site


def test_a_weight_that_was_changed_first_is_not_put_back(tmp_path):
    path, inputs = network(tmp_path)
    MAKERS["pairs"](path, inputs, tmp_path / "q.onnx")
    model = onnx.load(path)
    model.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(normal(4, 4, 1, 1) * F(0.8), "w"))
    onnx.save(model, path)
    plan = report("preview", tmp_path / "q.onnx", "restore", "w_DequantizeLinear", "--from", path)
    assert not plan["sites"] and "no weight of the original rounds to" in plan["skipped"][0]["reason"]


def test_measure_matches_values_across_a_folded_activation(tmp_path):
    path, inputs = network(tmp_path)
    MAKERS["pairs"](path, inputs, tmp_path / "q.onnx")
    result = report("measure", tmp_path / "q.onnx", "--against", path, "--inputs", inputs)
    errors = {value["name"]: value["error"] for value in result["values"]}
    assert all(0 < errors[name] < 0.05 for name in ("r", "r_DequantizeLinear_Output"))
    assert result["first_bad"] is None and not [c for c in result["causes"] if c["harmful"]]


def test_a_rank_is_the_error_with_all_others_restored(made, tmp_path):
    path, inputs, quantised = made
    ranking = report("measure", quantised, "--against", path, "--inputs", inputs, "--rank")["ranking"]
    worst = ranking[0]
    alone = applied(quantised, tmp_path, "restore", "*", "--from", path, "--leave", worst["node"])
    if "QLinear" not in str(onnx.load(quantised).graph.node) and "Integer" not in str(onnx.load(alone).graph.node):
        got = session(alone, "ORT_DISABLE_ALL").run(None, dict(np.load(inputs)))
        assert worst["error"] == pytest.approx(error(got, run(path, inputs)), rel=0.02)
    assert worst["error"] > 1e-3 and worst["error"] >= ranking[-1]["error"]


def test_layers_of_a_half_model_are_ranked_through_groups(tmp_path):
    steps = {70: "Add(h70, big)", 71: "Sub(h71, big)"}
    text = "".join(f"[n{n}] h{n + 1} = " + steps.get(n, f"Mul(h{n}, k)") + " " for n in range(120))
    path = save(tmp_path / "m.onnx", f"g (float[64] h0) => (float[64] h120) {{{text}}}", k=F(-1), big=F(500))
    half = applied(path, tmp_path, "convert", "--to", "f16")
    for args in ([path, "--as", "f16"], [half, "--against", path]):
        ranking = report("measure", *args, "--rank")["ranking"]
        assert {entry["node"] for entry in ranking[:2]} == {"n70", "n71"} and len(ranking) == 120
        assert ranking[0]["error"] > 0.02 and ranking[0]["group"] == 1 and ranking[2]["error"] < 1e-3


def test_a_short_range_is_named_and_widened(tmp_path):
    path, inputs = network(tmp_path)
    quantised, feeds = tmp_path / "q.onnx", dict(np.load(inputs))
    MAKERS["pairs"](path, inputs, quantised)
    short = applied(quantised, tmp_path, "requantize", "x_QuantizeLinear", "--range", "x=-0.5,0.5").rename(
        tmp_path / "short.onnx"
    )
    alone = report("measure", short, "--inputs", inputs)
    assert (alone["causes"][0]["rule"], alone["causes"][0]["node"]) == ("quant-clipped", "x_QuantizeLinear")
    seen = next(q for q in alone["quantisers"] if q["value"] == "x")
    assert seen["clipped"] == pytest.approx(np.mean(abs(feeds["x"]) > 0.502), abs=0.01) and 100 < seen["levels"] < 256
    fix = report("measure", short, "--against", path, "--inputs", inputs)["fix"]
    assert "requantize" in fix
    mantissa("script", short, "-", "-o", tmp_path / "fixed.onnx", stdin=fix + "\n")
    assert (
        error(run(tmp_path / "fixed.onnx", inputs), run(path, inputs))
        < error(run(short, inputs), run(path, inputs)) / 2
    )


@pytest.mark.parametrize(
    "maker, options", [("pairs", ["--per-channel"]), ("pairs", ["--bits", 16]), ("blocks", ["--bits", 8])]
)
def test_requantising_is_right_with_the_runtimes_fusions(maker, options, tmp_path):
    path, inputs = network(tmp_path)
    quantised, want = tmp_path / "q.onnx", run(path, inputs)
    MAKERS[maker](path, inputs, quantised)
    better = applied(quantised, tmp_path, "requantize", "*", "--from", path, *options)
    onnx.checker.check_model(better, full_check=True)
    plain = session(better, "ORT_DISABLE_ALL").run(None, dict(np.load(inputs)))
    assert error(run(better, inputs), plain) < 0.01, "the fused model computes something else"
    most = 1.5 if "--per-channel" in options else 1  # that has 7 bits, and these channels are alike
    assert 0 < error(plain, want) < most * error(run(quantised, inputs), want)


def test_the_runtimes_own_pairs_are_requantised(tmp_path):
    path, inputs = network(tmp_path)
    quantised, want = tmp_path / "q.onnx", run(path, inputs)
    static(path, inputs, quantised, weight_type=QuantType.QInt4, extra_options=dict(UseQDQContribOps=True))
    lines = f"apply requantize * --bits 16\napply requantize w_D*,v_D*,u_D*,z_D* --bits 8 --from {path}\n"
    mantissa("script", quantised, "-", "-o", tmp_path / "better.onnx", stdin=lines)
    assert error(run(tmp_path / "better.onnx", inputs), want) < error(run(quantised, inputs), want) / 2


def test_scores_that_share_a_scale_with_boxes(tmp_path):
    path = save(
        tmp_path / "m.onnx",
        """g (float[1,32,4] boxes, float[1,32,3] scores) => (float[1,32,7] y) {
        both = Concat<axis=2>(boxes, scores) [last] q = QuantizeLinear(both, s) y = DequantizeLinear(q, s)}""",
        s=F(3),
    )
    inputs = arrays(tmp_path / "in.npz", boxes=abs(normal(1, 32, 4)) * 150, scores=abs(normal(1, 32, 3)) / 4)
    (cause,) = report("measure", path, "--inputs", inputs)["causes"]
    assert (cause["rule"], cause["node"]) == ("quant-coarse", "last") and "3 of its 7" in cause["message"]


def test_tensorrts_dynamic_blocks_run(tmp_path):
    x = normal(4, 64)
    original = save(tmp_path / "m.onnx", "g (float[4,64] x) => (float[4,64] y) {y = Identity(x)}")
    model = onnx.parser.parse_model("""<ir_version: 11, opset_import: ["" : 23, "trt" : 1]>
        g (float[4,64] x) => (float[4,64] y) <float g = {0.01}> {
        q, s = trt.TRT_FP4DynamicQuantize<axis=-1, block_size=16, scale_type=17>(x, g)
        t = DequantizeLinear(s, g) y = DequantizeLinear<axis=-1, block_size=16>(q, t)}""")
    onnx.save(model, tmp_path / "q.onnx")
    blocks = x.reshape(-1, 16)
    scales = F((abs(blocks).max(1, keepdims=True) / 6 / F(0.01)).astype(ml_dtypes.float8_e4m3fn)) * F(0.01)
    want = F(np.clip(blocks / scales, -6, 6).astype(ml_dtypes.float4_e2m1fn)) * scales
    result = report("measure", tmp_path / "q.onnx", "--against", original, "--inputs", arrays(tmp_path / "in.npz", x=x))
    assert result["error"] == pytest.approx(error([want], [blocks]), rel=1e-3)


def test_tensorrts_mxfp8_runs(tmp_path):
    x = normal(4, 64)
    original = save(tmp_path / "m.onnx", "g (float[4,64] x) => (float[4,64] y) {y = Identity(x)}")
    model = onnx.parser.parse_model("""<ir_version: 11, opset_import: ["" : 23, "trt" : 1]>
        g (float[4,64] x) => (float[4,64] y) {
        q, s = trt.TRT_MXFP8DynamicQuantize<axis=-1, block_size=32, output_dtype=17>(x)
        y = trt.TRT_MXFP8DequantizeLinear<axis=-1, block_size=32, output_dtype=1>(q, s)}""")
    onnx.save(model, tmp_path / "q.onnx")
    blocks = x.reshape(-1, 32)
    scales = 2 ** np.ceil(np.log2(abs(blocks).max(1, keepdims=True) / 448))
    want = F((blocks / scales).astype(ml_dtypes.float8_e4m3fn)) * scales
    result = report("measure", tmp_path / "q.onnx", "--against", original, "--inputs", arrays(tmp_path / "in.npz", x=x))
    assert result["error"] == pytest.approx(error([want], [blocks]), rel=1e-3)


def nibbles(packed):
    return F(np.stack([packed & 15, packed >> 4], -1).reshape(len(packed), -1))


@pytest.mark.parametrize("kind", ["long blocks", "padded zero points"])
def test_what_the_runtime_misreads_is_computed_here(kind, tmp_path):
    codes = np.random.default_rng(0).integers(0, 256, (4, 768), np.uint8)
    scales, zeros = abs(normal(4, 3)), codes[:, :2].copy()
    wide = (nibbles(codes) - nibbles(zeros)[:, :3].repeat(512, 1)) * scales.repeat(512, 1)
    if kind == "long blocks":
        head, feeds = "g (float[2,1536] x) => (float[2,4] y)", dict(x=normal(2, 1536))
        plain, node = "MatMul(x, w)", "MatMulNBits<K=1536, N=4, bits=4, block_size=512>(x, q, s, z)"
        wide, codes = wide.T.copy(), codes.reshape(4, 3, 256)
    else:
        head, feeds = "g (int64[4] x) => (float[4,1536] y)", dict(x=np.arange(4))
        plain, node = "Gather(w, x)", "GatherBlockQuantized<bits=4, block_size=512>(q, x, s, z)"
    original = save(tmp_path / "m.onnx", f"{head} {{y = {plain}}}", w=wide)
    path = save(tmp_path / "q.onnx", f"{head} {{y = com.microsoft.{node}}}", q=codes, s=scales, z=zeros)
    inputs = arrays(tmp_path / "in.npz", **feeds)
    assert report("measure", path, "--against", original, "--inputs", inputs)["error"] < 1e-5


def test_fused_operators_on_codes_are_restored(tmp_path):
    shapes = dict(words=(9, 16), places=(6, 16), kinds=(2, 16), gain=(16,), shift=(16,), w=(16, 48), b=(48,))
    shapes |= dict(forward=(2, 32, 16), back=(2, 32, 8))
    path = save(
        tmp_path / "m.onnx",
        """g (int32[1,4] ids, int32[1,4] parts, int32[1,4] mask) => (float[1,4,16] a, float[1,2,4,8] y) {
        [embed] e, n = com.microsoft.EmbedLayerNormalization(ids, parts, words, places, kinds, gain, shift, mask)
        [attend] a = com.microsoft.Attention<num_heads=2>(e, w, b, n)
        [recur] y = LSTM<hidden_size=8, direction="bidirectional">(a, forward, back)}""",
        17,
        **{name: normal(*shape, key=key) / 3 for key, (name, shape) in enumerate(shapes.items())},
    )
    feeds = dict(ids=np.int32([[1, 2, 8, 3]]), parts=np.int32([[0, 0, 1, 1]]), mask=np.int32([[1, 1, 1, 0]]))
    quantize_dynamic(path, quantised := tmp_path / "q.onnx", extra_options=dict(DefaultTensorType=1))
    operators = {node.op_type for node in onnx.load(quantised).graph.node}
    assert operators >= {"QEmbedLayerNormalization", "QAttention", "DynamicQuantizeLSTM"}
    assert error(run(applied(quantised, tmp_path, "restore", "*", "--from", path), feeds), run(path, feeds)) < 1e-6


def test_a_stack_of_matrices_still_runs_fused(tmp_path):
    path = save(tmp_path / "m.onnx", "g (float[2,4,8] x) => (float[2,4,6] y) {[m] y = MatMul(x, w)}", w=normal(2, 8, 6))
    inputs, quantised = arrays(tmp_path / "in.npz", x=normal(2, 4, 8)), tmp_path / "q.onnx"
    MAKERS["pairs"](path, inputs, quantised)
    plan = report("preview", quantised, "requantize", "w_DequantizeLinear", "--per-channel", "--from", path)
    assert not plan["sites"] and "stack of matrices" in plan["skipped"][0]["reason"]
    ours = applied(path, tmp_path, "quantize", "--to", "i8", "--activations", "--inputs", inputs)
    assert error(run(ours, inputs), run(path, inputs)) < 0.03


def test_the_result_of_an_operator_on_codes_is_counted(tmp_path):
    path = save(
        tmp_path / "q.onnx",
        "g (uint8[64,1] x) => (uint8[64,1] y) {[m] y = QLinearMatMul(x, one, zero, w, one, zero, one, zero)}",
        one=F(1),
        zero=np.uint8(0),
        w=np.uint8([[8]]),
    )
    inputs = arrays(tmp_path / "in.npz", x=np.arange(64, dtype=np.uint8)[:, None])
    (seen,) = report("measure", path, "--inputs", inputs)["quantisers"]
    assert (seen["node"], seen["value"], seen["clipped"], seen["levels"]) == ("m", "y", 0.5, 33)


@pytest.mark.parametrize("paired", [False, True])
def test_a_yes_holds_with_the_runtimes_fusions(paired, tmp_path):
    """Large numbers of one sign saturate a fused product, on a processor that does so."""
    text = "g (float[8,64] x) => (float[8,16] y) {[m] y = MatMul(x, w)}"
    path = save(tmp_path / "m.onnx", text, w=3 + normal(64, 16) / 4)
    inputs, quantised = arrays(tmp_path / "in.npz", x=3 + normal(8, 64) / 4), tmp_path / "q.onnx"
    static(path, inputs, quantised, extra_options=dict(AddQDQPairToWeight=paired))
    want, given = run(path, inputs), ["--against", path, "--inputs", inputs, "--tolerance", 0.02]
    truth, result = error(run(quantised, inputs), want), report("measure", quantised, *given)
    assert result["error"] < 0.02 and result["fused_error"] == pytest.approx(truth, rel=1e-3)
    assert result["met"] == (truth < 0.02) == ("--unsigned" not in str(result["notes"]))
    assert error(run(applied(quantised, tmp_path, "requantize", "m", "--unsigned"), inputs), want) < 0.02
    if not result["met"]:
        mantissa("tune", quantised, *given, "-o", tmp_path / "tuned.onnx")
        assert error(run(tmp_path / "tuned.onnx", inputs), want) < 0.02
        assert (tmp_path / "tuned.onnx").stat().st_size < 1.1 * quantised.stat().st_size


def test_a_ranking_that_explains_little_blames_nothing(tmp_path):
    """ONNX Runtime's quantiser sets a Gemm's beta to 1."""
    text = "g (float[8,16] x) => (float[8,4] y) {[g] y = Gemm<beta=2.0>(x, w, b)}"
    path = save(tmp_path / "m.onnx", text, w=normal(16, 4) / 4, b=normal(4))
    inputs, quantised = arrays(tmp_path / "in.npz", x=normal(8, 16)), tmp_path / "q.onnx"
    MAKERS["pairs"](path, inputs, quantised)
    result = report("measure", quantised, "--against", path, "--inputs", inputs, "--rank")
    assert "add up to only" in str(result["notes"]) and result["causes"][0]["node"] == "g"
