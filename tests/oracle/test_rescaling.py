"""`rescale` changes no f32 result whatever the shifts, and chooses shifts that make f16 work."""

import shlex

import numpy as np
import onnx
import pytest
from harness import applied, arrays, error, findings, mantissa, normal, report, save, session
from true_rounding import run_true

F = np.float32
NO_RUNTIME = {"MANTISSA_ORT": "/nonexistent"}


def outputs(path, feeds):
    return session(path, "ORT_DISABLE_ALL").run(None, feeds)


def count(path, op):
    return sum(node.op_type == op for node in onnx.load(path).graph.node)


def narrow_error(path, original, folder, feeds):
    narrow = onnx.load(applied(path, folder, "convert", "--to", "f16", "--all"))
    return error(run_true(narrow, feeds), outputs(original, feeds))


FUNCTIONS = [
    "Layer (h, w, g) => (next) {n = LayerNormalization(h, g) o = MatMul(n, w) next = Add(h, o)}",
    "Pair (a, b) => (s, t) {t = Tanh(b) p, q = Split<num_outputs=2>(a) j = Concat<axis=0>(q, p) s = Add(j, t)}",
]


def with_functions(model, path):
    del model.opset_import[1:]
    model.opset_import.extend(onnx.helper.make_opsetid(domain, 1) for domain in ("com.microsoft", "local"))
    for text in FUNCTIONS:
        model.functions.append(onnx.parser.parse_function(f'<domain: "local", opset_import: ["" : 21]> {text}'))
    onnx.save(model, path)
    return path


class Generator:
    """Every value is a [4,4] float. `{a}` and `{b}` are earlier values, `{m}` a matrix, `{v}` a vector."""

    STEPS = [
        "{y} = MatMul({a}, {m})",
        "{y} = Gemm<alpha=0.5>({a}, {m}, {v})",
        "{y} = MatMul({a}, {b})",
        "{y} = MatMul({a}, tied)",
        "{y} = Gather(tied, order)",
        "{y} = Add({a}, {b})",
        "{y} = Sub({a}, {v})",
        "{y} = Mul({a}, {v})",
        "{y} = Mul({a}, {b})",
        "{y} = Mul({a}, {a})",
        "{y} = Div({a}, {v})",
        "{y} = Relu({a})",
        "{y} = LeakyRelu({a})",
        "{y} = PRelu({a}, {v})",
        "{y} = Tanh({a})",
        "{y} = Softmax({a})",
        "{y} = Max({a}, {b}, {v})",
        "{y} = Clip({a}, eps, two)",
        "{y} = Transpose({a})",
        "{y} = Cast<to=1>({a})",
        "{y} = CumSum({a}, axis)",
        "{y} = Pow({a}, three)",
        "{y}c = Identity(eps) {y} = Add({a}, {y}c)",
        "{y}c = Greater({a}, {v}) {y} = Where({y}c, {a}, {b})",
        "{y}l, {y}r = Split<num_outputs=2>({a}) {y} = Concat<axis=0>({y}r, {y}l)",
        "{y}p = Pad({a}, pads, two) {y} = Gather({y}p, order)",
        "{y} = LayerNormalization<epsilon=0.3>({a}, {v}, shared)",
        "{y}p = Abs({v}) {y} = BatchNormalization<epsilon=0.2>({a}, {v}, shared, shared, {y}p)",
        "{y}u = Unsqueeze({a}, first) {y}w = Unsqueeze({b}, first) {y}n, {y}m, {y}i, {y}s = "
        "com.microsoft.SkipLayerNormalization<epsilon=0.1>({y}u, {y}w, {v}, shared, shared) "
        "{y}t = Mul({y}n, {y}s) {y} = Squeeze({y}t, first)",
        "{y}q = Pow({a}, two) {y}m = ReduceMean({y}q, last) {y}v = Add({y}m, eps) {y}r = Sqrt({y}v) "
        "{y}i = Div(one, {y}r) {y} = Mul({a}, {y}i)",
        *["{y} = local.Layer({a}, {m}, {v})", "{y}, {y}o = local.Pair({a}, {b})"] * 2,
        "{y}q = ReduceSumSquare({a}, last) {y}v = Add({y}q, eps) {y}r = Sqrt({y}v) {y} = Div({b}, {y}r)",
    ]

    def __init__(self, seed):
        self.random, self.names, self.made = np.random.default_rng(seed), 0, []
        self.weights = dict(
            tied=self.numbers(4, 4),
            shared=self.numbers(4),
            eps=F(0.25),
            one=F(1),
            two=F(2),
            three=F(3),
            order=np.int64([2, 0, 1, 3]),
            axis=np.int64(1),
            last=np.int64([-1]),
            first=np.int64([0]),
            pads=np.int64([1, 0, 0, 0]),
            trips=np.int64(2),
            go=np.bool_(True),
            flag=np.bool_(seed % 2),
        )

    def numbers(self, *shape):
        return F(self.random.uniform(0.3, 0.9, shape) * self.random.choice([-1, 1], shape))

    def name(self):
        self.names += 1
        return f"n{self.names}_"

    def block(self, visible, length, depth):
        text, visible = "", list(visible)
        for _ in range(length):
            y, m, v = self.name(), self.name(), self.name()
            a, b = self.random.choice(visible[-2:]), self.random.choice(visible)
            kind = self.random.integers(len(self.STEPS) + (4 if depth < 2 else 0)) - len(self.STEPS)
            if kind < 0:
                text += self.STEPS[kind].format(y=y, a=a, b=b, m=m, v=v) + "\n"
                self.weights |= {n: self.numbers(*s) for n, s in ((m, (4, 4)), (v, (4,))) if n in text}
            elif kind % 2:
                (one, p), (other, q) = self.block(visible, 2, depth + 1), self.block(visible, 2, depth + 1)
                text += (
                    f"{y} = If(flag) <then_branch = t () => (float[4,4] {p}) {{{one}}},"
                    f" else_branch = e () => (float[4,4] {q}) {{{other}}}>\n"
                )
            else:
                body, p = self.block([*visible, m], 2, depth + 1)
                text += (
                    f"{y} = Loop(trips, go, {a}) <body = l (int64 {v}i, bool {v}c, float[4,4] {m}) =>"
                    f" (bool {v}d, float[4,4] {p}) {{{v}d = Identity({v}c) {body}}}>\n"
                )
            visible.append(y)
            self.made.append(y)
        return text, visible[-1]

    def model(self, path):
        text, last = self.block(["x"], 12, 0)
        top = [y for y in self.made if y != last and self.random.random() < 0.3]
        top = [
            y for y in top if y in {o for n in onnx.parser.parse_graph(f"g () => () {{{text}}}").node for o in n.output}
        ]
        ends = ", ".join(f"float[4,4] {y}" for y in [last, *top])
        model = onnx.load(save(path, f"g (float[4,4] x) => ({ends}) {{{text}}}", **self.weights))
        return with_functions(model, path)


@pytest.mark.parametrize("seed", range(25))
def test_any_shifts_keep_the_results(seed, tmp_path):
    generator, feeds = Generator(seed), dict(x=normal(4, 4))
    original = path = generator.model(tmp_path / "m.onnx")
    script = []
    for name in generator.random.permutation(generator.made)[:8]:
        line = [
            "rescale",
            "--to",
            "f16",
            "--shifts",
            f"{name}={generator.random.choice([-4, -2, 2, 4])}",
            *["--all"] * (seed % 3 == 0),
        ]
        out = tmp_path / f"{len(script)}.onnx"
        done = mantissa("apply", path, *line, "-o", out, expect=(0, 2))
        if done.returncode == 0:
            path, script = out, [*script, line]
        else:
            assert any(why in done.stderr for why in ("no region", "no value", "a multiple of")), done.stderr
    assert script
    onnx.checker.check_model(str(path))
    assert [o.name for o in onnx.load(path).graph.output] == [o.name for o in onnx.load(original).graph.output]
    for got, want in zip(outputs(path, feeds), outputs(original, feeds), strict=True):
        np.testing.assert_array_equal(got, want)


def stream(tmp_path):
    """A tied embedding, and a stream that overflows inside a Loop."""
    path = save(
        tmp_path / "m.onnx",
        """g (int64[8] ids) => (float[8,32] y) {
        e = Gather(table, ids)
        s = Loop(trips, go, e) <body = b (int64 i, bool c, float[8,32] h) => (bool d, float[8,32] next) {
            d = Identity(c) n = LayerNormalization(h, gain) o = MatMul(n, w) next = Add(h, o)}>
        f = LayerNormalization(s, gain) t = Transpose(table) y = MatMul(f, t)}""",
        table=normal(32, 32) * 8,
        w=normal(32, 32, key=1) * 5e3,
        gain=1 + normal(32) / 9,
        trips=np.int64(3),
        go=np.bool_(True),
    )
    feeds = dict(ids=np.arange(8))
    return path, feeds, arrays(tmp_path / "in.npz", **feeds)


def test_stream_in_a_loop_is_mended_once_and_replays_without_a_runtime(tmp_path):
    path, feeds, inputs = stream(tmp_path)
    assert narrow_error(path, path, tmp_path, feeds) > 0.05
    script, out = tmp_path / "steps", tmp_path / "out.onnx"
    script.write_text(f"apply rescale --to f16 --inputs {inputs}\nrecipe {tmp_path / 'recipe'}\nexport {out}\n")
    mantissa("script", path, script)
    assert narrow_error(out, path, tmp_path, feeds) < 0.005
    assert sum(len(w.dims) == 2 for w in onnx.load(out).graph.initializer) <= 2
    assert not report("preview", out, "rescale", "--to", "f16", "--inputs", inputs)["sites"]
    mantissa("script", path, tmp_path / "recipe", "-o", tmp_path / "again.onnx", env=NO_RUNTIME)
    assert (tmp_path / "again.onnx").read_bytes() == out.read_bytes()


def test_bounds_stand_in_for_inputs(tmp_path):
    path = save(
        tmp_path / "m.onnx",
        """g (float[8,32] x) => (float[8,32] y) {
        n = LayerNormalization(x, gain) a = MatMul(n, w) y = LayerNormalization(a, gain)}""",
        gain=np.ones(32, F),
        w=normal(32, 32) * 1e4,
    )
    assert (
        narrow_error(applied(path, tmp_path, "rescale", "--to", "f16"), path, tmp_path, dict(x=normal(8, 32))) < 0.005
    )


def test_a_range_gives_the_bounds_a_start(tmp_path):
    text = "g (float[8,32] x) => (float[8,32] y) {a = MatMul(x, w) y = LayerNormalization(a, gain)}"
    path = save(tmp_path / "m.onnx", text, gain=np.ones(32, F), w=normal(32, 32) * 100)
    feeds = dict(x=F(np.sign(normal(8, 32)) * 255))
    assert not report("preview", path, "rescale", "--to", "f16")["sites"]
    assert narrow_error(path, path, tmp_path, feeds) > 0.05
    rescaled = applied(path, tmp_path, "rescale", "--to", "f16", "--range", "x=-255,255")
    assert narrow_error(rescaled, path, tmp_path, feeds) < 0.005


def test_a_scale_passes_through_the_calls_of_a_function(tmp_path):
    text = """g (float[8,32] x) => (float[8,32] y) {
        a = MatMul(x, e) b = local.Layer(a, u, gain) c = local.Layer(b, w, gain) y = LayerNormalization(c, gain)}"""
    weights = {name: normal(32, 32, key=i) * 2e3 for i, name in enumerate("euw")}
    path = save(tmp_path / "m.onnx", text, gain=np.ones(32, F), **weights)
    with_functions(onnx.load(path), path)
    inputs = arrays(tmp_path / "in.npz", x=normal(8, 32) * 1000)
    rescaled = applied(path, tmp_path, "rescale", "--to", "f16", "--inputs", inputs)
    model = onnx.load(rescaled)
    assert model.functions and not [n for g in (model.graph, *model.functions) for n in g.node if n.op_type == "Mul"]
    result = report("measure", rescaled, "--inputs", inputs, "--against", path)
    assert result["error"] == 0 and not result["first_bad"]
    assert report("measure", rescaled, "--as", "f16", "--inputs", inputs)["error"] < 0.005


def test_no_mul_is_added_where_the_runtime_has_none(tmp_path):
    path = save(tmp_path / "m.onnx", "g (float[2] x) => (float[2] y) {a = Neg(x) y = Tanh(a)}", opset=6)
    assert "opset 7" in mantissa("preview", path, "rescale", "--to", "f16", "--shifts", "a=-2", expect=[2]).stderr


@pytest.mark.parametrize(
    "rule, text, weights, options",
    [
        (
            "underflow",
            "a = MatMul(x, w) b = MatMul(a, w) y = LayerNormalization<epsilon=1e-20>(b, gain)",
            dict(w=normal(32, 32) * 1e-3 / 8, gain=np.ones(32, F)),
            [],
        ),
        (
            "sum-overflow",
            "p = Abs(x) a = MatMul(p, w) m = ReduceMean(a, last) s = Mul(m, small) y = Mul(x, s)",
            dict(w=np.full((32, 32), 4000, F), last=np.int64([-1]), small=F(0.001)),
            ["--for", "strict"],
        ),
    ],
    ids=["underflow", "sum-overflow"],
)
def test_it_is_the_first_fix_and_its_preview_has_the_ranges(rule, text, weights, options, tmp_path):
    path = save(tmp_path / "m.onnx", f"g (float[8,32] x) => (float[8,32] y) {{{text}}}", **weights)
    line = ["--inputs", arrays(tmp_path / "in.npz", x=normal(8, 32) / 30), "--against", path, *options]
    line += ["--tolerance", "0.01"]
    narrow = applied(path, tmp_path, "convert", "--to", "f16", "--all")
    result = report("measure", narrow, *line, expect=[1])
    assert result["causes"][0]["rule"] == rule
    fix = shlex.split(result["fix"])[1:]
    assert fix[0] == "rescale"
    assert all(" becomes " in site["reason"] for site in report("preview", narrow, *fix)["sites"])
    assert report("measure", applied(narrow, tmp_path, *fix), *line, expect=[0])["error"] < 0.01


def test_tune_goes_back_where_a_shift_costs_the_faint_channels(tmp_path):
    chain = " ".join(f"h{i + 1} = Neg(h{i})" for i in range(12))
    text = f"""g (float[8,32] x) => (float[8,32] y, float[8,32] z) {{
        h0 = MatMul(x, w) {chain} e = Mul(h12, even) y = Tanh(e)
        b = MatMul(x, loud) s = Add(h12, b) z = LayerNormalization(s, gain)}}"""
    scales = F([4] * 16 + [1e-3] * 16)
    weights = dict(w=normal(32, 32) * scales, even=0.1 / scales, loud=normal(32, 32, key=1) * 1e4, gain=np.ones(32, F))
    path, inputs = save(tmp_path / "m.onnx", text, **weights), arrays(tmp_path / "in.npz", x=normal(8, 32) * 4)
    assert report("preview", path, "rescale", "--to", "f16", "--inputs", inputs)["sites"]
    line = ["--to", "f16", "--inputs", inputs, "--for", "strict", "--tolerance", "0.05", "-o", tmp_path / "out.onnx"]
    assert "rescale" not in report("tune", path, *line, expect=[0])["command"]


def test_no_shift_pushes_a_value_into_the_subnormals(tmp_path):
    path = save(
        tmp_path / "m.onnx",
        """g (float[8,32] x) => (float[8,32] y, float[8,32] z) {
        a = MatMul(x, faint) z = LayerNormalization<epsilon=0.0>(a, gain)
        b = MatMul(z, loud) c = Add(a, b) y = LayerNormalization(c, gain)}""",
        faint=normal(32, 32) * 2e-4,
        loud=normal(32, 32, key=1) * 1e4,
        gain=np.ones(32, F),
    )
    plan = report("preview", path, "rescale", "--to", "f16", "--inputs", arrays(tmp_path / "in.npz", x=normal(8, 32)))
    assert "c" in [site["value"] for site in plan["skipped"]] or "b" in [site["value"] for site in plan["skipped"]]
    assert not plan["sites"]


def test_inner_sums_count_for_a_back_end(tmp_path):
    path = save(
        tmp_path / "m.onnx",
        """g (float[1,8] x) => (float[1,1] y) {
        a = MatMul(x, w) m = ReduceMean(a, last) y = Mul(m, small)}""",
        w=np.full((8, 4096), 10, F),
        last=np.int64([-1]),
        small=F(0.01),
    )
    line = ["preview", path, "rescale", "--to", "f16", "--inputs", arrays(tmp_path / "in.npz", x=np.ones((1, 8), F))]
    assert not report(*line)["sites"]
    assert "inner sum" in str(report(*line, "--for", "strict")["sites"])


def test_a_vanishing_weight_and_its_factor_have_a_fix(tmp_path):
    path = save(
        tmp_path / "m.onnx",
        "g (float[8,32] x) => (float[8,8] y) {t = MatMul(x, faint) u = Mul(t, boost) y = Tanh(u)}",
        faint=normal(32, 8) * 1e-9,
        boost=F(1e8),
    )
    assert [f["fix"] for f in findings(path, "--target", "f16")] == ["apply rescale --to f16"] * 2
    fixed = applied(path, tmp_path, "rescale", "--to", "f16")
    assert not findings(fixed, "--target", "f16") and count(fixed, "Mul") == 1
    assert narrow_error(fixed, path, tmp_path, dict(x=normal(8, 32))) < 0.005


def test_measure_offers_it_and_then_compares_the_scaled_values(tmp_path):
    path, feeds, inputs = stream(tmp_path)
    narrow = applied(path, tmp_path, "convert", "--to", "f16")
    assert "apply rescale" in mantissa("measure", narrow, "--inputs", inputs, expect=(0, 1)).stdout
    rescaled = applied(path, tmp_path, "rescale", "--to", "f16", "--inputs", inputs)
    result = report("measure", rescaled, "--inputs", inputs, "--against", path)
    assert result["error"] == 0 and not result["first_bad"]


def test_tune_rescales_before_it_widens(tmp_path):
    path, feeds, inputs = stream(tmp_path)
    line = ["tune", path, "--to", "f16", "--inputs", inputs, "-o", tmp_path / "tuned.onnx", "--force"]
    result = report(*line, expect=[0])
    assert result["command"].startswith("apply rescale") and not result["kept"]
    assert error(run_true(onnx.load(tmp_path / "tuned.onnx"), feeds), outputs(path, feeds)) < 0.01
    assert report(*line, "--no-rescale", expect=[0])["kept"]
    assert report(*line, "--keep", "value:o", expect=[0])["kept"]


def test_a_region_can_be_left(tmp_path):
    path = save(
        tmp_path / "m.onnx",
        """g (float[8,32] x) => (float[8,32] y, float[8,32] z) {
        a = MatMul(x, u) y = LayerNormalization(a, gain) b = MatMul(x, w) z = LayerNormalization(b, gain)}""",
        u=normal(32, 32) * 1e4,
        w=normal(32, 32, key=1) * 1e4,
        gain=np.ones(32, F),
    )
    line = ["rescale", "--to", "f16", "--inputs", arrays(tmp_path / "in.npz", x=normal(8, 32))]
    for choice in (["--leave", "value:a"], ["--only", "value:b"]):
        names = {
            w.name.split("_over")[0]
            for w in onnx.load(applied(path, tmp_path, *line, *choice)).graph.initializer
            if "_over" in w.name
        }
        assert names == {"w"}


@pytest.mark.parametrize("tail", ["y = MatMul(a, v)", "b = MatMul(a, v) y = LayerNormalization(b, gain)"])
def test_mending_a_weight_leaves_convert_no_overflow_that_it_cannot_see(tail, tmp_path):
    path = save(
        tmp_path / "m.onnx",
        f"g (float[8,32] x) => (float[8,32] y) {{a = MatMul(x, w) {tail}}}",
        w=normal(32, 32) * 1e5,
        v=normal(32, 32, key=1),
        gain=np.ones(32, F),
    )
    narrow = onnx.load(applied(applied(path, tmp_path, "rescale", "--to", "f16"), tmp_path, "convert", "--to", "f16"))
    feeds = dict(x=normal(8, 32))
    assert error(run_true(narrow, feeds), outputs(path, feeds)) < 0.005
    assert any("_over" in w.name for w in narrow.graph.initializer) == ("Layer" in tail)
