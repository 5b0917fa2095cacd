"""Inferred types and shapes: never wrong by what really runs, and at least as complete as onnx's own."""

import ml_dtypes  # noqa: F401 (onnx needs it to read narrow tensors)
import numpy as np
import onnx
import pytest
from harness import ONNX_DATA, TYPE_NAMES, each_trained, findings, graphs, report, session
from onnx import helper, numpy_helper

NODE_TESTS = sorted(p.parent for p in ONNX_DATA.glob("node/*/model.onnx") if "expanded" not in p.parent.name)
NETWORKS = sorted(ONNX_DATA.glob("light/*.onnx"))


def without_hints(model):
    """The model with nothing declared but its inputs."""
    for graph in graphs(model.graph):
        del graph.value_info[:]
        for output in graph.output:
            output.ClearField("type")
    return model


def inferred(model, folder):
    onnx.save(model, folder / "model.onnx")
    return report("values", folder / "model.onnx")["values"]


def in_main_graph(values):
    return {value["name"]: value for value in values if not value["scope"]}


def assert_true_of(value, array, symbols):
    """`symbols` holds the size that each symbol has been seen to have."""
    assert value["dtype"] == TYPE_NAMES[helper.np_dtype_to_tensor_dtype(array.dtype)], value
    if value["shape"] is not None:
        sizes = zip(value["shape"], array.shape, strict=True)
        claimed = [real if s is None else symbols.setdefault(s, real) if isinstance(s, str) else s for s, real in sizes]
        assert claimed == list(array.shape), value


def assert_knows_as_much_as_onnx(model, values):
    ours = {value["name"]: value for value in values}
    theirs = onnx.shape_inference.infer_shapes(model, data_prop=True)
    infos = [info for graph in graphs(theirs.graph) for info in (*graph.value_info, *graph.output)]
    assert infos
    for info in infos:
        tensor, value = info.type.tensor_type, ours[info.name]
        assert value["dtype"] or not tensor.elem_type, value
        if tensor.HasField("shape"):
            assert value["shape"] is not None, value
            for size, dim in zip(value["shape"], tensor.shape.dim, strict=True):
                named = dim.dim_param and not dim.dim_param.startswith("unk__")
                assert size is not None or not (named or dim.dim_value > 0), (value, dim)


@each_trained()
def test_trained_models_are_known_as_well_as_onnx_knows_them(path, tmp_path):
    model = without_hints(onnx.load(path / "model.onnx"))
    assert_knows_as_much_as_onnx(model, inferred(model, tmp_path))


@pytest.mark.parametrize("path", NETWORKS, ids=lambda path: path.stem)
def test_classic_networks_are_known_as_well_as_onnx_knows_them(path, tmp_path):
    model = without_hints(onnx.load(path))
    assert_knows_as_much_as_onnx(model, inferred(model, tmp_path))


def run_every_value(model, feeds, folder):
    listed = {output.name for output in model.graph.output}
    made = [name for node in model.graph.node for name in node.output if name]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in made if name not in listed)
    onnx.save(model, folder / "probed.onnx")
    return dict(zip(made, session(folder / "probed.onnx", "ORT_DISABLE_ALL").run(made, feeds), strict=True))


@each_trained()
@pytest.mark.parametrize("fixed", [False, True], ids=["symbolic", "fixed"])
def test_every_value_of_a_trained_model_has_the_shape_that_it_runs_with(path, fixed, tmp_path):
    model, feeds = without_hints(onnx.load(path / "model.onnx")), dict(np.load(path / "inputs.npz"))
    for info in model.graph.input if fixed else []:
        for dim, size in zip(info.type.tensor_type.shape.dim, feeds[info.name].shape, strict=True):
            dim.dim_value = size
    values = in_main_graph(inferred(model, tmp_path))
    symbols: dict[str, int] = {}
    for name, array in {**feeds, **run_every_value(model, feeds, tmp_path)}.items():
        assert_true_of(values[name], array, symbols)


def recorded(folder, kind, infos):
    """The test's plain tensors, by name."""
    paths = (folder / f"test_data_set_0/{kind}_{index}.pb" for index in range(len(infos)))
    pairs = zip(infos, paths, strict=True)
    return {i.name: numpy_helper.to_array(onnx.load_tensor(p)) for i, p in pairs if i.type.HasField("tensor_type")}


@pytest.mark.parametrize("folder", NODE_TESTS, ids=lambda folder: folder.name)
def test_shapes_that_depend_on_constants(folder, tmp_path):
    """With its inputs made constants, each operator's test has the recorded output shapes."""
    model = onnx.load(folder / "model.onnx")
    inputs, outputs = recorded(folder, "input", model.graph.input), recorded(folder, "output", model.graph.output)
    model.ir_version = max(model.ir_version, 4)
    model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in inputs.items())
    fed = [info for info in model.graph.input if info.name not in inputs]
    del model.graph.input[:]
    model.graph.input.extend(fed)
    values = in_main_graph(inferred(without_hints(model), tmp_path))
    for name, array in outputs.items():
        assert_true_of(values[name], array, {})


class Batch:
    """Many single operators in one model, with zeros for data."""

    def __init__(self, opset, seed=0):
        self.opset, self.random = opset, np.random.default_rng(seed)
        self.graph, self.feeds = helper.make_graph([], "batch", [], []), {}

    def data(self, *shape, dtype=np.float32):
        name = f"x{len(self.feeds)}"
        self.feeds[name] = np.zeros(shape, dtype)
        element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self.graph.input.append(helper.make_tensor_value_info(name, element, [int(size) for size in shape]))
        return name

    def constant(self, values, dtype=np.int64):
        name = f"c{len(self.graph.initializer)}"
        self.graph.initializer.append(numpy_helper.from_array(np.array(values, dtype), name))
        return name

    def ints(self, low, high, count):
        return self.random.integers(low, high + 1, count).tolist()

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def add(self, op, *inputs, results=1, **attributes):
        outputs = [f"{op}{len(self.graph.node)}_{slot}" for slot in range(results)]
        self.graph.node.append(helper.make_node(op, inputs, outputs, **attributes))
        return outputs[0]

    def check(self, folder):
        """Gives the share of values whose shape is fully known."""
        imports = [helper.make_opsetid("", self.opset), helper.make_opsetid("com.microsoft", 1)]
        model = helper.make_model(self.graph, opset_imports=imports, ir_version=10)
        values = in_main_graph(inferred(model, folder))
        assert not findings(folder / "model.onnx", severity=["error"])
        arrays = run_every_value(model, self.feeds, folder)
        for name, array in arrays.items():
            assert_true_of(values[name], array, {})
        return np.mean([values[name]["shape"] == list(array.shape) for name, array in arrays.items()])


def convolutions(b):
    kernel, common = b.ints(1, 4, 2), dict(strides=b.ints(1, 3, 2))
    explicit = dict(pads=b.ints(0, 2, 4), dilations=b.ints(1, 2, 2))
    common |= b.pick(explicit, explicit, dict(auto_pad=b.pick("SAME_UPPER", "SAME_LOWER", "VALID")))
    image = b.data(1, 4, *b.ints(8, 13, 2))
    b.add("Conv", image, b.data(6, 2, *kernel), group=2, **common)
    b.add("ConvTranspose", image, b.data(4, 3, *kernel), group=2, **common)


def pools(b):
    padding = b.pick(dict(pads=b.ints(0, 1, 4), ceil_mode=b.pick(0, 1)), dict(auto_pad=b.pick("SAME_UPPER", "VALID")))
    image = b.data(2, 3, *b.ints(5, 12, 2))
    b.add(b.pick("MaxPool", "AveragePool"), image, kernel_shape=b.ints(2, 4, 2), strides=b.ints(1, 2, 2), **padding)


def slices(b):
    bounds = [b.constant([b.pick(*range(-9, 10), 2**63 - 1, -(2**63) + 1) for _ in range(2)]) for _ in range(2)]
    operands = *bounds, b.constant(b.pick([0, 1], [-1, 0])), b.constant([b.pick(1, 1, 2, 3, -1, -2) for _ in range(2)])
    b.add("Slice", b.data(*b.ints(1, 7, 2)), *operands)


def resizes(b):
    scales = b.constant([1, 1, b.pick(0.5, 0.6, 0.7, 1 / 3, 2), b.pick(1.1, 1.5, 2.3, 3)], np.float32)
    b.add("Resize", b.data(1, 2, *b.ints(3, 30, 2)), "", scales)


def computed_shapes(b):
    """The elements of a small tensor show in the shape that ConstantOfShape makes of them."""
    sizes = b.add("Concat", b.add("Shape", b.data(*b.ints(1, 3, 4))), b.constant(b.ints(1, 3, 2)), axis=0)
    table = b.add("Reshape", sizes, b.constant(b.pick([-1, 2], [2, -1], [1, 3, 2])))
    table = b.add("Slice", table, *(b.constant([n]) for n in (-1, -99, b.pick(0, 1), b.pick(-1, -2))))
    table = b.add("Transpose", b.add("Concat", table, table, axis=b.pick(0, 1)))
    row = b.add("Gather", b.add("Reshape", table, b.constant([-1])), b.constant(b.ints(-4, 3, 3)))
    row = b.add(b.pick("Add", "Mul", "Max", "Mod"), row, b.constant(b.pick(2, [2, 3, 2])))
    row = b.add("Where", b.add("Equal", row, b.constant(2)), b.constant(4), row)
    b.add("ConstantOfShape", row)


def products(b):
    m, k, n = b.ints(1, 4, 3)
    b.add("MatMul", b.data(*b.pick([k], [m, k], [2, 1, m, k])), b.data(*b.pick([k], [k, n], [3, k, n])))
    equation = b.pick("...ij,...jk->...ki", "aij,ajk", "aij,bjk->ba", "acj,bjd")
    b.add("Einsum", b.data(2, m, k), b.data(2, k, n), equation=equation)


@pytest.mark.parametrize("case", [convolutions, pools, slices, resizes, computed_shapes, products])
@pytest.mark.parametrize("opset", [13, 22])
def test_random_operators_against_onnx_runtime(case, opset, tmp_path):
    batch = Batch(opset)
    for _ in range(150):
        case(batch)
    assert batch.check(tmp_path) > 0.8


def test_fused_transformer_operators_against_onnx_runtime(tmp_path):
    b = Batch(17)

    def fused(op, *inputs, **attributes):
        return b.add(op, *inputs, domain="com.microsoft", **attributes)

    ids, gain, cache = b.data(1, 5, dtype=np.int32), b.data(32), b.data(1, 1, 8, 16)
    x = fused("EmbedLayerNormalization", ids, "", b.data(9, 32), b.data(8, 32), "", gain, gain, results=2)
    x = fused("Attention", x, b.data(32, 96), b.data(96), num_heads=2)
    x = fused("MultiHeadAttention", x, b.data(1, 7, 32), b.data(1, 7, 32), num_heads=2, results=3)
    x = fused("RotaryEmbedding", x, b.constant([0]), b.data(8, 8), b.data(8, 8))
    lengths = b.constant([4], np.int32), b.constant(5, np.int32)
    for operands in ((x, b.data(1, 5, 16), b.data(1, 5, 16)), (b.data(1, 5, 64), "", "")):
        x = fused("GroupQueryAttention", *operands, cache, cache, *lengths, num_heads=2, kv_num_heads=1, results=3)
    x = fused("SkipLayerNormalization", x, x, gain)
    x = fused("SkipSimplifiedLayerNormalization", x, x, gain)
    x = b.add("SimplifiedLayerNormalization", x, gain)
    x = fused("BiasGelu", fused("FastGelu", fused("QuickGelu", fused("Gelu", x))), gain)
    packed = b.constant(np.zeros((6, 1, 16)), np.uint8), b.constant(np.ones(6), np.float32)
    x = fused("MatMulNBits", x, *packed, K=32, N=6, bits=4, block_size=32)
    x = fused("FusedMatMul", x, b.data(4, 6), transB=1)
    fused("DynamicQuantizeMatMul", x, b.data(4, 3, dtype=np.int8), b.data(1))
    assert b.check(tmp_path) > 0.6


def onnx_verdict(schema, node, types):
    """The element type of each result, 0 if onnx infers none; None if it refuses the node."""
    try:
        results = onnx.shape_inference.infer_node_outputs(schema, node, types)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError, RuntimeError):
        return None
    return {name: result.tensor_type.elem_type for name, result in results.items()}


@pytest.mark.parametrize("opset", [1, 6, 7, *range(9, 26)])
def test_element_types_at_every_opset(opset, tmp_path):
    """Each operator that came or changed at this opset, with operands of allowed types."""
    graph = helper.make_graph([], "all", [], [])
    expected: dict[str, str] = {}
    random = np.random.default_rng(opset)
    schemas = [s for s in onnx.defs.get_all_schemas_with_history() if not s.domain and s.since_version == opset]
    for index, schema in enumerate(sorted(schemas, key=lambda s: s.name) * 4):
        allowed = {c.type_param_str: c.allowed_type_strs for c in schema.type_constraints}
        options = {i.type_str: allowed.get(i.type_str, [i.type_str]) for i in schema.inputs}
        chosen = {name: random.choice(sorted(texts)) for name, texts in options.items()}
        if not all(text.startswith("tensor") for text in chosen.values()):
            continue
        elements = [onnx.TensorProto.DataType.Value(chosen[i.type_str][7:-1].upper()) for i in schema.inputs]
        types = {f"x{index}_{slot}": helper.make_tensor_type_proto(e, None) for slot, e in enumerate(elements)}
        node = helper.make_node(schema.name, types, [f"y{index}_{slot}" for slot in range(schema.min_output)])
        if verdict := onnx_verdict(schema, node, types):
            expected |= {name: TYPE_NAMES[element] for name, element in verdict.items() if element}
            graph.node.append(node)
            graph.input.extend(helper.make_value_info(name, type_) for name, type_ in types.items())
    values = in_main_graph(inferred(helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)]), tmp_path))
    assert expected and {name: values[name]["dtype"] for name in expected} == expected
    assert not findings(tmp_path / "model.onnx", severity=["error"])


def test_a_vendor_operator_needs_no_import(tmp_path):
    text = '<ir_version: 10, opset_import: ["" : 17]> g (float16[2,N] x) => (y) {y = com.microsoft.Gelu(x)}'
    value = in_main_graph(inferred(onnx.parser.parse_model(text), tmp_path))["y"]
    assert (value["dtype"], value["shape"]) == ("f16", [2, "N"])
    assert [finding["rule"] for finding in findings(tmp_path / "model.onnx", severity=["error"])] == []


@pytest.mark.parametrize(
    ("node", "formal", "valid"),
    [
        ("l.Outer<t = 10>(x)", "t", True),
        ("l.Inner(x)", "t: int = 10", True),
        ("Neg(x)", "t", True),
        ("l.Outer(x)", "t", False),
        ("Constant()", "t", False),
        ('ai.graphcore.Pow2ScaleThenCast<to = "FLOAT8_99">(x, s)', "t", False),
        ('ai.graphcore.Pow2ScaleThenCast<to = "FLOAT8_143">(x, s)', "t", True),
    ],
)
def test_an_attribute_that_decides_a_type_must_be_there(node, formal, valid, tmp_path):
    imports = 'opset_import: ["" : 21, "l" : 1, "ai.graphcore" : 1]'
    text = f"""<ir_version: 10, {imports}> g (float[2] x, int32 s) => (y) {{y = {node}}}
        <domain: "l", {imports}> Outer <t> (a) => (b) {{b = l.Inner<t: int = @t>(a)}}
        <domain: "l", {imports}> Inner <{formal}> (a) => (b) {{b = Cast<to: int = @t>(a)}}"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "model.onnx")
    errors = findings(tmp_path / "model.onnx", severity=["error"])
    assert [finding["rule"] for finding in errors] == ([] if valid else ["type-mismatch"])


def test_quantized_operators_against_onnx_runtime(tmp_path):
    b = Batch(17)
    grid = b.constant(1, np.float32), b.constant(0, np.uint8)
    wide, row = b.data(2, 3, dtype=np.uint8), b.data(1, 3, dtype=np.uint8)
    b.add("QLinearConcat", *grid, wide, *grid, row, *grid, axis=-2, domain="com.microsoft")
    b.add("QLinearWhere", b.data(4, 1, 1, dtype=bool), row, *grid, wide, *grid, *grid, domain="com.microsoft")
    b.add("MatMulInteger16", b.data(2, 3, dtype=np.int16), b.data(3, 4, dtype=np.int16), domain="com.microsoft")
    assert b.check(tmp_path) == 1
