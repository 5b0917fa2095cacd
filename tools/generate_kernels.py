"""Writes core/backend/ort_cpu_gaps.inc: what ONNX allows and the installed ONNX Runtime has no CPU kernel for.

It must give no false alarm, so it leaves out the operators that the runtime drops before it looks for kernels. The
rest come from its list of kernels, except those that it can expand as functions: these are loaded in each type.

    python tools/generate_kernels.py
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial, reduce
from itertools import count, groupby, product
from operator import or_
from pathlib import Path
from typing import Any

import onnx
import onnxruntime
from generate_ops import all_operators
from onnx import helper
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema, get_all_opkernel_def

TABLE = Path(__file__).parent.parent / "core/backend/ort_cpu_gaps.inc"
VENDOR = "com.microsoft"
DOMAINS = ("", "ai.onnx.ml", VENDOR)
DROPPED = ("CastLike", "Constant", "Dropout", "Identity", "Shape", "Size")
# The attributes that a function requires, and those that choose another body.
ATTRIBUTES: dict[str, list[dict[str, Any]]] = {
    "Gelu": [{}, {"approximate": "tanh"}],
    "GroupNormalization": [{"num_groups": 1}],
}
OPEN_ENDED = 2**31 - 1
NUMBERS = {f"tensor({name.lower()})": number for name, number in onnx.TensorProto.DataType.items()}
BITS = {text: 1 << number for text, number in NUMBERS.items()}
F16 = BITS["tensor(float16)"]

# Type variables, each with a set of types: there is no kernel where all have one of theirs. Empty for none at all.
Gap = tuple[tuple[str, int], ...]


def type_set(names: Iterable[str]) -> int:
    return sum(BITS.get(name, 0) for name in set(names) if "complex" not in name)


def cpu_kernels() -> list[Any]:
    return [kernel for kernel in get_all_opkernel_def() if kernel.provider == "CPUExecutionProvider"]


def serves(kernel: Any, since: int) -> bool:
    first, last = kernel.version_range
    return bool(first == since or first < since <= last < OPEN_ENDED)


def is_function(schema: Any) -> bool:
    if not onnx.defs.has(schema.name, schema.domain):
        return False
    newest = onnx.defs.get_schema(schema.name, schema.domain)
    return bool(newest.has_function or newest.has_context_dependent_function)  # type: ignore[attr-defined]


def lacking_combinations(names: list[str], kernels: list[tuple[int, ...]], taken: list[int]) -> list[Gap]:
    """Types that each have a kernel, but none together. f16 is left out, since Casts are put around it."""
    free = [i for i in range(len(names)) if any(kernel[i] != taken[i] for kernel in kernels)]
    if len(free) < 2:
        return []
    *others, last = free
    found = []
    for chosen in product(*([bit for bit in BITS.values() if bit & taken[i] & ~F16] for i in others)):
        serving = [kernel for kernel in kernels if all(kernel[i] & bit for i, bit in zip(others, chosen, strict=True))]
        if lacking := taken[last] & ~F16 & ~reduce(or_, (kernel[last] for kernel in serving), 0):
            found.append(((names[last], lacking), *((names[i], bit) for i, bit in zip(others, chosen, strict=True))))
    return found


def listed_gaps(schema: Any, kernels: list[Any]) -> list[Gap]:
    kernels = [kernel for kernel in kernels if serves(kernel, schema.since_version)]
    if not kernels:
        return [()]
    if schema.domain == VENDOR:  # it hides which are functions
        return []
    allowed = {variable.type_param_str: variable.allowed_type_strs for variable in schema.type_constraints}
    sets = [
        tuple(type_set(kernel.type_constraints.get(name, texts)) & type_set(texts) for name, texts in allowed.items())
        for kernel in kernels
    ]
    taken = [reduce(or_, column) for column in zip(*sets, strict=True)]
    lacking = [(name, type_set(allowed[name]) & ~types) for name, types in zip(allowed, taken, strict=True)]
    return [(pair,) for pair in lacking if pair[1]] + lacking_combinations(list(allowed), sets, taken)


def loads(model: onnx.ModelProto) -> bool:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    try:
        onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"], enable_fallback=0)
    except Exception:  # its errors have no common base
        return False
    return True


def model_of(node: onnx.NodeProto, types: list[str], opset: int) -> onnx.ModelProto:
    inputs = [
        helper.make_tensor_value_info(name, NUMBERS[text], None) for name, text in zip(node.input, types, strict=True)
    ]
    graph = helper.make_graph([node], "probe", inputs, [onnx.ValueInfoProto(name=name) for name in node.output])
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", opset)])


def probes(schema: Any, opset: int, first: str) -> Iterator[onnx.ModelProto]:
    """The operator on inputs of which the first has this type, in each way that may change its body."""
    allowed = {variable.type_param_str: variable.allowed_type_strs for variable in schema.type_constraints}
    inputs, outputs = (
        [f for f in formals if f.option.name != "Optional"] for formals in (schema.inputs, schema.outputs)
    )
    varied = sorted({f.typeStr for f in inputs} - {inputs[0].typeStr})
    choices = product(*(allowed.get(variable, [variable]) for variable in varied))
    for others, attributes in product(choices, ATTRIBUTES.get(schema.name, [{}])):
        types = dict(zip(varied, others, strict=True))
        node = helper.make_node(schema.name, [f.name for f in inputs], [f"{f.name}_" for f in outputs], **attributes)
        yield model_of(node, [types.get(f.typeStr, first) for f in inputs], opset)


def probed_gaps(schema: Any, opset: int) -> list[Gap]:
    """Without a kernel it expands the function, whose body depends on the opset and needs kernels in turn."""
    name = schema.inputs[0].typeStr
    allowed = [text for v in schema.type_constraints if v.type_param_str == name for text in v.allowed_type_strs]
    tried = [text for text in allowed if type_set([text]) & ~F16]
    lacking = [text for text in tried if not any(loads(model) for model in probes(schema, opset, text))]
    return [] if not lacking else [()] if lacking == tried else [((name, type_set(lacking)),)]


def gaps_by_opset(versions: list[Any], kernels: list[Any], newest: int) -> dict[int, list[Gap]]:
    found: dict[int, list[Gap]] = {}
    probed = is_function(versions[0])
    for opset in range(versions[0].since_version, newest + 1):
        schema = [schema for schema in versions if schema.since_version <= opset][-1]
        if schema.deprecated:
            found[opset] = [()]
        else:
            found[opset] = probed_gaps(schema, opset) if probed else listed_gaps(schema, kernels)
    if probed and all(gaps == [()] for gaps in found.values()):
        raise SystemExit(f"no probe of {versions[0].name} loads: it may need a row in ATTRIBUTES")
    return found


def gap_rows(newest: dict[str, int]) -> Iterator[str]:
    kernels, schemas = defaultdict(list), defaultdict(list)
    for kernel in cpu_kernels():
        kernels[kernel.op_name, kernel.domain].append(kernel)
    for schema in sorted(get_all_operator_schema(), key=lambda schema: schema.since_version):
        schemas[schema.name, schema.domain].append(schema)
    for name, domain in sorted({(op.name, op.domain) for op in all_operators() if op.domain in DOMAINS}):
        versions = schemas[name, domain]
        if name in DROPPED or (not versions and domain != VENDOR):  # the second is of a later opset
            continue
        found: dict[int, list[Gap]] = {1: [()]}
        if versions:
            found = gaps_by_opset(versions, kernels[name, domain], newest[domain])
        for gaps, group in groupby(found, key=found.__getitem__):
            opsets = list(group)
            for gap in gaps:
                operands = ", ".join(f'{{"{variable}", {types:#x}}}' for variable, types in gap)
                rest = f", {{{operands}}}" if gap else ""
                yield f'    {{"{name}", "{domain}", {opsets[0]}, {opsets[-1]}{rest}}},'


def last_that_loads(model_at: Callable[[int], onnx.ModelProto], first: int) -> int:
    return next(version for version in count(first) if not loads(model_at(version + 1)))


def plain_model(ir_version: int, domain: str, opset: int) -> onnx.ModelProto:
    model = model_of(helper.make_node("Identity", ["x"], ["y"]), ["tensor(float)"], 1 if domain else opset)
    model.ir_version = ir_version
    if domain:
        model.opset_import.append(helper.make_opsetid(domain, opset))
    return model


def text() -> str:
    newest = {domain: last_that_loads(partial(plain_model, 10, domain), 1) for domain in DOMAINS}
    others = sorted({kernel.domain for kernel in cpu_kernels()} - set(DOMAINS))
    lines = [
        f"/* Generated by tools/generate_kernels.py from onnxruntime {onnxruntime.__version__}. Do not edit. */",
        "/* clang-format off */",
        f"enum {{ NEWEST_IR = {last_that_loads(lambda version: plain_model(version, '', 1), 10)} }};",
        "static const mt_opset opsets[] = {",
        *(f'    {{"{domain}", {newest.get(domain, 1)}}},' for domain in (*DOMAINS, *others)),
        "    {0},",
        "};",
        "static const mt_kernel_gap gaps[] = {",
        *gap_rows(newest),
        "};",
        "/* clang-format on */",
    ]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    TABLE.write_text(text())
