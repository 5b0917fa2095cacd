"""usage: check_runtime_api.py INCLUDE_FOLDER

Has the compiler compare core/runtime/ort_api.h with the onnxruntime_c_api.h under that folder.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

OURS = Path(__file__).resolve().parents[1] / "core/runtime/ort_api.h"
STRUCTS = {"mt_ort_op": "OrtCustomOp", "mt_ort_base": "OrtApiBase"}
CONSTANTS = {
    "MT_ORT_LOG_FATAL": "ORT_LOGGING_LEVEL_FATAL",
    "MT_ORT_NO_OPTIMISATION": "ORT_DISABLE_ALL",
    "MT_ORT_DEVICE_ALLOCATOR": "OrtDeviceAllocator",
    "MT_ORT_ARENA_ALLOCATOR": "OrtArenaAllocator",
    "MT_ORT_DEFAULT_MEMORY": "OrtMemTypeDefault",
    "MT_ORT_REQUIRED": "INPUT_OUTPUT_REQUIRED",
    "MT_ORT_OPTIONAL": "INPUT_OUTPUT_OPTIONAL",
    "MT_ORT_TENSOR": "ONNX_TYPE_TENSOR",
    "MT_ORT_SEQUENCE": "ONNX_TYPE_SEQUENCE",
    "MT_ORT_MAP": "ONNX_TYPE_MAP",
    "MT_ORT_F4E2M1": "ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT4E2M1",
    "MT_ORT_U2": "ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT2",
    "MT_ORT_I2": "ONNX_TENSOR_ELEMENT_DATA_TYPE_INT2",
}
# Our pointers have other names than theirs, and an int stands for an enum. Any other conversion is a fault.
FLAGS = ["-Werror", "-Wconversion", "-Wno-sign-conversion", "-Wno-incompatible-pointer-types", "-Wno-pointer-sign"]
FLAGS += ["-Wno-discarded-qualifiers", "-Wno-unknown-warning-option"]


def claims(text: str) -> list[str]:
    names = re.findall(r"^    (MT_ORT_\w+) = ", text, re.MULTILINE)
    if unlisted := set(names) - {*CONSTANTS, "MT_ORT_API_VERSION"}:
        sys.exit(f"add the runtime's own names for {sorted(unlisted)} to CONSTANTS in {__file__}")
    found = [f"(int){name} == (int){real}" for name, real in CONSTANTS.items()]
    found += ["MT_ORT_API_VERSION <= ORT_API_VERSION", "sizeof(mt_ort_op) >= sizeof(OrtCustomOp)"]
    for name, real in STRUCTS.items():
        body = text.partition(f"}} {name};")[0].rpartition("typedef struct")[2]
        found += [f"offsetof({name}, {f}) == offsetof({real}, {f})" for f in re.findall(r"\(\*(\w+)\)", body)]
    return found


def calls(text: str) -> list[str]:
    """For each of our functions, one with its parameters that hands them to the real one."""
    rows = re.findall(r"X\(\d+, ([^,]+), (\w+),\s*\((.*?)\)\)", text.replace("\\\n", " "))
    if len(rows) != len(re.findall(r"X\(\d", text)):
        sys.exit(f"some rows of MT_ORT_FUNCTIONS in {OURS} could not be read")
    made = []
    for result, name, parameters in rows:
        types = [] if parameters == "void" else parameters.split(",")
        declared = "".join(f", {kind} p{i}" for i, kind in enumerate(types))
        call = f"api->{name}({', '.join(f'p{i}' for i in range(len(types)))})"
        made.append(f"{result} our_{name}(const OrtApi *api{declared}) {{ {'return ' * (result != 'void')}{call}; }}")
    return made


def main() -> int:
    header = next(Path(sys.argv[1]).rglob("onnxruntime_c_api.h"), None)
    if not header:
        sys.exit(f"there is no onnxruntime_c_api.h under {sys.argv[1]}")
    text = OURS.read_text()
    source = [
        "#include <onnxruntime_c_api.h>",
        f'#include "{OURS}"',
        "#define SAME(slot, type, name, args) _Static_assert(offsetof(OrtApi, name) == slot * sizeof(void *), #name);",
        "MT_ORT_FUNCTIONS(SAME)",
        *(f'_Static_assert({claim}, "{claim}");' for claim in claims(text)),
        *calls(text),
    ]
    command = [os.environ.get("CC", "cc"), *FLAGS, "-isystem", str(header.parent), "-fsyntax-only", "-xc", "-"]
    return subprocess.run(command, input="\n".join(source), text=True, check=False).returncode


if __name__ == "__main__":
    sys.exit(main())
