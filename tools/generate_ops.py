"""Writes core/ops/op_table.inc from the schemas of the installed onnx and onnxruntime packages.

Only names, versions, type constraints and attribute kinds are taken. Operators that neither package
describes are listed in tools/extra_ops.toml.

    python tools/generate_ops.py
"""

import re
import textwrap
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnx
import onnxruntime
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema

TOOLS = Path(__file__).parent
TABLE = TOOLS.parent / "core/ops/op_table.inc"
RUNTIME_DOMAINS = ("", "com.microsoft", "com.microsoft.nchwc")
ELEMENT_TYPES = {name.lower(): number for name, number in onnx.TensorProto.DataType.items()}
FORMS = ("tensor", "seq(tensor", "optional(tensor", "optional(seq(tensor")  # in the order of mt_type_var
ARITIES = {"Single": "MT_REQUIRED", "Optional": "MT_OMITTABLE", "Variadic": "MT_VARIADIC"}
ATTRIBUTE_KINDS = {
    "SPARSE_TENSOR": "SPARSE",
    "SPARSE_TENSORS": "SPARSES",
    "TYPE_PROTO": "TYPE",
    "TYPE_PROTOS": "TYPES",
}


@dataclass(frozen=True)
class Formal:
    name: str
    type: str  # a variable, or a fixed type
    arity: str


@dataclass(frozen=True)
class Attribute:
    name: str
    kind: str
    required: bool


@dataclass(frozen=True)
class Operator:
    domain: str
    name: str
    since: int
    removed: bool
    inputs: list[Formal]
    outputs: list[Formal]
    variables: Mapping[str, list[str]]
    attributes: list[Attribute]


def schema_formal(formal: Any) -> Formal:
    """The two packages spell the same fields differently."""
    from_onnx = hasattr(formal, "type_str")
    arity = ARITIES[formal.option.name]
    if arity == "MT_VARIADIC" and not (formal.is_homogeneous if from_onnx else formal.isHomogeneous):
        arity = "MT_VARIADIC_MIXED"
    return Formal(formal.name, formal.type_str if from_onnx else formal.typeStr, arity)


def schema_operator(schema: Any) -> Operator:
    return Operator(
        schema.domain,
        schema.name,
        schema.since_version,
        schema.deprecated,
        [schema_formal(formal) for formal in schema.inputs],
        [schema_formal(formal) for formal in schema.outputs],
        {c.type_param_str: list(c.allowed_type_strs) for c in schema.type_constraints},
        [Attribute(name, a.type.name, a.required) for name, a in sorted(schema.attributes.items())],
    )


def listed_formals(text: str) -> list[Formal]:
    pairs = (word.split(":") for word in text.split())
    return [Formal(n.rstrip("?"), t, "MT_OMITTABLE" if n.endswith("?") else "MT_REQUIRED") for n, t in pairs]


def listed_operators() -> Iterator[Operator]:
    for row in tomllib.loads((TOOLS / "extra_ops.toml").read_text())["operator"]:
        attributes = sorted(word.split(":") for word in row.get("attributes", "").split())
        yield Operator(
            row["domain"],
            row["name"],
            1,
            False,
            listed_formals(row["inputs"]),
            listed_formals(row["outputs"]),
            {name: [f"tensor({t})" for t in types.split()] for name, types in row["types"].items()},
            [Attribute(n.rstrip("?"), kind, not n.endswith("?")) for n, kind in attributes],
        )


def all_operators() -> list[Operator]:
    """By domain, name and version. ONNX Runtime only adds what onnx lacks, or had not yet at that opset."""
    standard = [schema_operator(schema) for schema in onnx.defs.get_all_schemas_with_history()]
    first: dict[tuple[str, str], int] = {}
    for op in standard:
        first[op.domain, op.name] = min(op.since, first.get((op.domain, op.name), op.since))
    runtime = [schema_operator(s) for s in get_all_operator_schema() if s.domain in RUNTIME_DOMAINS]
    added = [op for op in runtime if op.since < first.get((op.domain, op.name), op.since + 1)]
    unique = {(op.domain, op.name, op.since): op for op in (*listed_operators(), *added, *standard)}
    return [unique[key] for key in sorted(unique)]


def variable_row(name: str, types: Iterable[str]) -> str:
    sets, other = dict.fromkeys(FORMS, 0), False
    for text in types:
        form, _, element = text.rstrip(")").rpartition("(")
        form = form.replace("sparse_tensor", "tensor")
        if form in sets:
            sets[form] |= 1 << ELEMENT_TYPES[element]
        else:
            other = True
    fields = [f'"{name}"', *(hex(bits) if bits else "0" for bits in sets.values()), str(int(other))]
    return re.sub(r"(, 0)+}$", "}", "{" + ", ".join(fields) + "}")


def wrap(line: str) -> str:
    """Breaks a long line between rows."""
    glued = re.sub(r"(?<!},) ", "\0", line)
    lines = textwrap.wrap(glued, 110, subsequent_indent="    ", break_long_words=False, break_on_hyphens=False)
    return "\n".join(lines).replace("\0", " ")


class Arrays:
    """C arrays of one type, each written once however many operators share it."""

    def __init__(self, c_type: str, prefix: str) -> None:
        self.c_type, self.prefix = c_type, prefix
        self.names: dict[str, str] = {}

    def name(self, rows: Iterable[str]) -> str:
        body = ", ".join(rows)
        return self.names.setdefault(body, f"{self.prefix}{len(self.names)}") if body else "NULL"

    def definitions(self) -> list[str]:
        return [wrap(f"static const {self.c_type} {n}[] = {{{body}}};") for body, n in self.names.items()]


class Table:
    def __init__(self) -> None:
        self.formals = Arrays("mt_formal", "f")
        self.variables = Arrays("mt_type_var", "v")
        self.attributes = Arrays("mt_op_attr", "a")

    def row(self, op: Operator) -> str:
        used = list(dict.fromkeys(formal.type for formal in (*op.inputs, *op.outputs)))
        arrays = [
            self.formals.name(f'{{"{f.name}", {used.index(f.type)}, {f.arity}}}' for f in formals)
            for formals in (op.inputs, op.outputs)
        ]
        arrays.append(self.variables.name(variable_row(n, op.variables.get(n, [n])) for n in used))
        arrays.append(
            self.attributes.name(
                f'{{"{a.name}", MT_ATTR_{ATTRIBUTE_KINDS.get(a.kind, a.kind)}, {int(a.required)}}}'
                for a in op.attributes
            )
        )
        numbers = op.since, int(op.removed), len(op.inputs), len(op.outputs), len(used), len(op.attributes)
        return f'    {{"{op.domain}", "{op.name}", {", ".join([*map(str, numbers), *arrays])}}},'


def newest_opsets(operators: list[Operator]) -> dict[str, int]:
    released = onnx.defs.C.schema_version_map()
    return {op.domain: released[op.domain][1] if op.domain in released else 1 for op in operators}


def main() -> None:
    operators, table = all_operators(), Table()
    rows = [table.row(op) for op in operators]
    sources = f"onnx {onnx.__version__} and onnxruntime {onnxruntime.__version__}"
    lines = [
        f"/* Generated by tools/generate_ops.py from {sources}. Do not edit. */",
        "/* clang-format off */",
        *table.formals.definitions(),
        *table.variables.definitions(),
        *table.attributes.definitions(),
        "static const mt_op ops[] = {",
        *rows,
        "};",
        "static const mt_opset newest_opsets[] = {",
        *(f'    {{"{domain}", {version}}},' for domain, version in newest_opsets(operators).items()),
        "};",
    ]
    TABLE.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
