"""Writes core/backend/webgpu_probed.inc: what ONNX Runtime's WebGPU provider does with models of one node.

It finds which operators add up in f16, whether subnormals are kept, which kernels fail in f16, and which operators
are left to the CPU. It needs onnx, and the provider first on PYTHONPATH; tests/oracle/test_narrow_sums.py runs it so.

    python tools/probe_webgpu.py > core/backend/webgpu_probed.inc
"""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
from numpy.typing import NDArray
from onnx import TensorProto, defs, helper

Array = NDArray[Any]
PROVIDER = "WebGpuExecutionProvider"
FIRST_OPSET, LAST_OPSET = 7, 23


def full(value: float, *shape: int) -> Array:
    return np.full(shape, value, np.float16)


def up_and_down(*shape: int) -> Array:
    """Half of it sums far beyond f16, and the whole to 0."""
    return np.repeat(np.array([500, -500], np.float16), np.prod(shape) // 2).reshape(shape)


def alternating(*shape: int) -> Array:
    return np.resize(np.array([1, -1], np.float16), shape)


# The rest of each row of the back end, and nodes whose result fits f16 while a sum in f16 does not reach it.
SUMS: dict[str, list[tuple[str, list[Array]]]] = {
    "one_thread": [
        ("MatMul(a, b)", [full(1, 8, 4096), full(1, 4096, 8)]),
        ("Conv(a, b)", [full(1, 1, 4096, 2, 2), full(1, 4, 4096, 1, 1)]),
        ("ConvTranspose(a, b)", [full(1, 1, 16384, 1, 1), full(1, 16384, 1, 1, 1)]),
        ('Einsum<equation="ij,jk->ik">(a, b)', [full(1, 2, 4096), full(1, 4096, 2)]),
        ("CumSum(a, b)", [full(1, 4096), np.array(0)]),
    ],
    "one_thread, .dot = 4": [("Gemm(a, b)", [full(1, 8, 4096), full(1, 4096, 8)])],
    "reduction_lanes": [
        ("ReduceSum(a)", [up_and_down(1 << 17)]),
        ("ReduceMean(a)", [full(100, 4096)]),
        ("ReduceL1(a)", [full(2**-6, 1 << 20)]),
        ("ReduceL2(a)", [full(20, 4096)]),
        ("ReduceSumSquare(a)", [full(2**-3, 1 << 20)]),
        ("ReduceLogSum(a)", [full(100, 4096)]),
        ("ReduceLogSumExp(a)", [full(9, 4096)]),
    ],
    "pool_lanes": [
        ("AveragePool<kernel_shape=[64,64]>(a)", [full(100, 1, 1, 64, 64)]),
        ("GlobalAveragePool(a)", [full(100, 1, 1, 64, 64)]),
        ("LpPool<kernel_shape=[64,64]>(a)", [full(20, 1, 1, 64, 64)]),
        ("GlobalLpPool(a)", [full(20, 1, 1, 64, 64)]),
    ],
    "softmax_lanes": [("Softmax(a)", [full(0, 1 << 17)]), ("LogSoftmax(a)", [full(0, 1 << 17)])],
    "no_such_lanes": [  # so that the row does not compile if these ever sum narrow
        ("LayerNormalization(a, b)", [up_and_down(2, 2, 512).reshape(1, -1), full(1, 2048)]),
        ("InstanceNormalization(a, b, c)", [up_and_down(1, 1, 32, 32), full(1, 1), full(0, 1)]),
    ],
}
# The rest of a row of limits, and a node that may fail.
RESIZED = [full(1, 1, 1, 4, 4), np.array([1, 1, 2, 2], np.float32)]
KERNELS = [
    ("is_cubic", 'Resize<mode="cubic">(a, "", b)', RESIZED),
    ("NULL", 'Resize<mode="linear">(a, "", b)', RESIZED),
    ("NULL", "ConvTranspose(a, b)", [alternating(1, 4, 2048), full(1, 4, 4, 1)]),
    ("NULL, 2048", "ConvTranspose(a, b)", [alternating(1, 4, 2050), full(1, 4, 4, 1)]),  # it counts positions in f16
]
# What an operator needs before it loads. Those with subgraphs, sequences or other needs are not probed.
ATTRIBUTES = dict(kernel_shape=[2, 2], axis=0, axes=[0], blocksize=2, size=3, to=1, equation="ij->ji", num_groups=1)
SESSIONS: list[Any] = []  # the device would be opened again after each last one


def session(model: onnx.ModelProto, on_cpu: bool = False, alone: bool = False) -> Any:
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry("session.disable_cpu_ep_fallback", str(int(alone)))
    provider = "CPUExecutionProvider" if on_cpu else PROVIDER
    made = ort.InferenceSession(model.SerializeToString(), options, providers=[provider], enable_fallback=False)
    if made.get_providers()[0] != provider:
        raise SystemExit("there is no WebGPU adapter")
    SESSIONS.append(made)
    return made


def run(node: str, inputs: list[Array], wide: bool = False) -> Array:
    """On the provider, or in f32 on the CPU."""
    arrays = [x.astype(np.float32) if wide and x.dtype == np.float16 else x for x in inputs]
    feeds = dict(zip("abc", arrays, strict=False))
    ports = [
        helper.make_tensor_value_info(k, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape) for k, x in feeds.items()
    ]
    graph = helper.make_graph([onnx.parser.parse_node(f"y = {node}")], "g", ports, [onnx.ValueInfoProto(name="y")])
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 17)])
    return np.asarray(session(model, on_cpu=wide).run(None, feeds)[0], np.float64)


def name_of(node: str) -> str:
    return onnx.parser.parse_node(f"y = {node}").op_type


def narrow_sums() -> Iterator[str]:
    for rest, probes in SUMS.items():
        narrow = [name_of(n) for n, x in probes if not np.allclose(run(n, x), run(n, x, wide=True), 0.02, 0)]
        if narrow:
            yield f'{{MT_AS_RUN, "", "{" ".join(narrow)}", {rest}}},'


def limits() -> Iterator[str]:
    for applies, node, inputs in KERNELS:
        expected = run(node, inputs, wide=True)
        try:
            works = np.allclose(run(node, inputs), expected, 0.02)
        except ort.capi.onnxruntime_pybind11_state.Fail:
            works = False
        if not works:
            yield f'{{MT_AS_RUN, MT_F16, "", "{name_of(node)}", NULL, {applies}}},'


def needs_cpu(schema: defs.OpSchema, floats: str) -> bool:
    """Whether its model loads, but only with the CPU's help."""
    required = [i for i in schema.inputs if i.option != defs.OpSchema.FormalParameterOption.Optional]
    types = [
        next((t for t in (floats, "float", "int64", "int32") if f"tensor({t})" in i.types), None) for i in required
    ]
    needs = [name for name, attribute in schema.attributes.items() if attribute.required]
    if (
        types[:1] not in ([floats], ["float"])
        or None in types
        or not set(needs) <= set(ATTRIBUTES)
        or schema.deprecated
    ):
        return False
    names = [f"x{i}" for i in range(len(types))]
    outputs = [o.name for o in schema.outputs[: max(schema.min_output, 1)]]
    node = helper.make_node(schema.name, names, outputs, **{name: ATTRIBUTES[name] for name in needs})  # type: ignore[arg-type]
    ports = [
        helper.make_tensor_value_info(name, getattr(TensorProto, str(kind).upper()), None)
        for name, kind in zip(names, types, strict=True)
    ]
    graph = helper.make_graph([node], "g", ports, [onnx.ValueInfoProto(name=name) for name in outputs])
    opset = helper.make_opsetid("", max(schema.since_version, FIRST_OPSET))
    try:
        session(helper.make_model(graph, ir_version=10, opset_imports=[opset]), alone=True)
    except Exception as refusal:  # the runtime's errors share no base of their own
        return "fallback to CPU EP has been explicitly disabled" in str(refusal)
    return False


def fallbacks() -> Iterator[str]:
    for name in sorted({schema.name for schema in defs.get_all_schemas() if not schema.domain}):
        opsets = [opset for opset in range(FIRST_OPSET, LAST_OPSET + 1) if defs.has(name, opset)]
        schemas = {opset: defs.get_schema(name, opset) for opset in opsets}
        versions = {s.since_version: s for s in schemas.values()}
        verdicts = {since: needs_cpu(s, "float") and needs_cpu(s, "float16") for since, s in versions.items()}
        for lacks, group in groupby(opsets, key={o: verdicts[s.since_version] for o, s in schemas.items()}.get):
            span = list(group)
            if lacks:
                yield f'{{"{name}", {span[0]}, {span[-1]}}},'


def table(declaration: str, rows: Iterator[str], *more: str) -> str:
    return "\n    ".join([f"static const {declaration}[] = {{", *rows, *more, "{0},"]) + "\n};"


def main() -> None:
    ort.set_default_logger_severity(4)
    flushes = not run("Mul(a, b)", [full(2**-10, 4), full(2**-10, 4)]).all()
    print(f"/* Generated by tools/probe_webgpu.py from onnxruntime-webgpu {ort.__version__}. Do not edit. */")
    print("/* clang-format off */")
    print(f"enum {{ FLUSHES_SUBNORMALS = {str(flushes).lower()} }};")
    print(table("mt_narrow_sum narrow_sums", narrow_sums(), "UNPROBED_SUMS,"))
    print(table("mt_kernel_limit limits", limits()))
    print(table("mt_fallback fallbacks", fallbacks()))


if __name__ == "__main__":
    main()
