"""Runs one peer as its manual suggests. The last line gives the CPU time and heap that its imports took.

usage: trial_peers.py PEER MODEL INPUTS OUT
"""

import os
import resource
import sys
from collections.abc import Callable

import onnx
from meter import anonymous_bytes, cpu_seconds

Job = Callable[[str, str, str], None]


def converter_common() -> Job:
    from onnxconverter_common.float16 import convert_float_to_float16

    return lambda model, _, out: onnx.save(convert_float_to_float16(onnx.load(model), keep_io_types=True), out)


def runtime_converter() -> Job:
    from onnxruntime.transformers.onnx_model import OnnxModel

    def convert(model: str, _: str, out: str) -> None:
        wrapped = OnnxModel(onnx.load(model))
        wrapped.convert_float_to_float16(keep_io_types=True)
        wrapped.save_model_to_file(out)

    return convert


def autocast() -> Job:
    from modelopt.onnx.autocast import convert_to_mixed_precision

    def convert(model: str, inputs: str, out: str) -> None:
        onnx.save(convert_to_mixed_precision(model, keep_io_types=True, calibration_data=inputs), out)

    return convert


def lint() -> Job:
    import onnx_graphsurgeon  # noqa: F401
    import onnxruntime  # noqa: F401 - Polygraphy imports these two late, and imports are not to be timed
    from polygraphy.tools._main import main

    def check(model: str, inputs: str, out: str) -> None:
        import numpy as np
        from polygraphy.json import save_json

        save_json([dict(np.load(inputs))], f"{out}.inputs.json")
        main(["check", "lint", model, "--load-inputs", f"{out}.inputs.json", "-o", out])

    return check


PEERS = {
    "onnxconverter-common": converter_common,
    "ORT converter": runtime_converter,
    "ModelOpt AutoCast": autocast,
    "Polygraphy lint": lint,
}

if __name__ == "__main__":
    job = PEERS[sys.argv[1]]()
    imports = cpu_seconds(resource.RUSAGE_SELF), anonymous_bytes(os.getpid())
    try:
        job(*sys.argv[2:])
    finally:
        print("\nimports", *imports)
