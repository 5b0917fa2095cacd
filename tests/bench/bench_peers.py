"""Does one job the Python way. Prints the seconds that it took, and the heap before it: imports do not count.

usage: bench_peers.py JOB MODEL [FILE]
"""

import os
import sys
import time
import warnings
from collections.abc import Callable

import numpy as np
import onnx
import onnxruntime
from meter import anonymous_bytes
from onnxconverter_common import float16
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer


def scan(model: str) -> None:
    for tensor in onnx.load(model).graph.initializer:
        magnitude = abs(onnx.numpy_helper.to_array(tensor))
        np.count_nonzero(magnitude >= 65520), np.count_nonzero((magnitude > 0) & (magnitude <= 2**-25))


def convert(model: str, out: str) -> None:
    large = os.path.exists(f"{model}.data")  # its shape inference fails from 2 GB
    converted = float16.convert_float_to_float16(onnx.load(model), keep_io_types=True, disable_shape_infer=large)
    onnx.save(converted, out, save_as_external_data=large, location=f"{os.path.basename(out)}.data")


def load_and_run(model: str, inputs: str) -> None:
    onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"]).run(None, dict(np.load(inputs)))


def run_each(model: str, folder: str) -> float:
    """Loading does not count, and nor does a first run."""
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    samples = [dict(np.load(os.path.join(folder, name))) for name in os.listdir(folder)]
    session.run(None, samples[0])
    started = time.perf_counter()
    for sample in samples:
        session.run(None, sample)
    return time.perf_counter() - started


def quantize(model: str, out: str) -> None:
    quantizer = MatMulNBitsQuantizer(onnx.load(model), block_size=32, is_symmetric=True)
    quantizer.process()
    onnx.save(quantizer.model.model, out)


JOBS: dict[str, Callable[..., object]] = {
    "onnx.load": onnx.load,
    "onnx.load, infer_shapes": lambda model: onnx.shape_inference.infer_shapes(onnx.load(model)),
    "numpy": scan,
    "MatMulNBitsQuantizer": quantize,
    "plain runs": run_each,
    "onnxconverter-common": convert,
    "ONNX Runtime": load_and_run,
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    before, started = anonymous_bytes(os.getpid()), time.perf_counter()
    own_time = JOBS[sys.argv[1]](*sys.argv[2:])
    print(own_time if isinstance(own_time, float) else time.perf_counter() - started, before)
