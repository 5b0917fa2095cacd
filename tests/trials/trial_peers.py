"""Runs one peer's converter or quantiser. The last line gives the CPU time that its imports took.

usage: trial_peers.py MODEL INPUTS OUT JOB [OPTION...]
"""

import os
import resource
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from meter import cpu_seconds

BLOCK = 32
PRODUCTS = ["MatMul", "Gemm", "Conv"]

Feeds = dict[str, Any]
Work = Callable[[], None]


@dataclass
class Task:
    model: str
    inputs: Path  # an .npz file, or a folder of them
    out: str

    def samples(self) -> list[Feeds]:
        return [dict(np.load(path)) for path in sorted(self.inputs.glob("*.npz")) or [self.inputs]]


class Reader:
    """Calibration samples, in each of the ways that ONNX Runtime and ModelOpt ask for them."""

    def __init__(self, task: Task) -> None:
        self.samples, self.position = task.samples(), 0

    def __iter__(self) -> Iterator[Feeds]:
        return iter(self.samples)

    def get_first(self) -> Feeds:
        return self.samples[0]

    def get_next(self) -> Feeds | None:
        self.position += 1
        return self.samples[self.position - 1] if self.position <= len(self.samples) else None

    def rewind(self) -> None:
        self.position = 0


def load_at(path: str, opset: int) -> onnx.ModelProto:
    """For the peers that leave it to their user to raise the opset to one that has the type, or blocks."""
    model = onnx.version_converter.convert_version(onnx.load(path), opset)
    model.ir_version = max(model.ir_version, onnx.helper.find_min_ir_version_for(model.opset_import, True))
    return model


def converter_common(t: Task) -> Work:
    from onnxconverter_common.float16 import convert_float_to_float16

    return lambda: onnx.save(convert_float_to_float16(onnx.load(t.model), keep_io_types=True), t.out)


def runtime_converter(t: Task) -> Work:
    from onnxruntime.transformers.onnx_model import OnnxModel

    def work() -> None:
        wrapped = OnnxModel(onnx.load(t.model))
        wrapped.convert_float_to_float16(keep_io_types=True)
        wrapped.save_model_to_file(t.out)

    return work


def autocast(t: Task) -> Work:
    from modelopt.onnx.autocast import convert_to_mixed_precision

    options = dict(keep_io_types=True, calibration_data=str(t.inputs))
    return lambda: onnx.save(convert_to_mixed_precision(t.model, **options), t.out)


def runtime_dynamic(t: Task) -> Work:
    """With unsigned weights, as signed ones saturate on x86 processors without VNNI."""
    from onnxruntime.quantization import QuantType, quantize_dynamic

    return lambda: quantize_dynamic(t.model, t.out, ["MatMul", "Conv"], per_channel=True, weight_type=QuantType.QUInt8)


def runtime_int8(t: Task) -> Work:
    from onnxruntime.quantization import quantize_static

    return lambda: quantize_static(t.model, t.out, Reader(t), op_types_to_quantize=PRODUCTS, per_channel=True)


def runtime_float8(t: Task) -> Work:
    from onnxruntime.quantization import CalibrationMethod, QuantType, quantize_static

    options = dict(
        op_types_to_quantize=PRODUCTS,
        activation_type=QuantType.QFLOAT8E4M3FN,
        weight_type=QuantType.QFLOAT8E4M3FN,
        calibrate_method=CalibrationMethod.Distribution,  # the only one that it allows for float8
    )
    return lambda: quantize_static(load_at(t.model, 19), t.out, Reader(t), **options)


def runtime_int4(t: Task, method: str) -> Work:
    from onnxruntime.quantization import matmul_nbits_quantizer as nbits

    def work() -> None:
        config = {
            "symmetric": nbits.DefaultWeightOnlyQuantConfig(BLOCK, is_symmetric=True),
            "asymmetric": nbits.DefaultWeightOnlyQuantConfig(BLOCK),
            "k_quant": nbits.KQuantWeightOnlyQuantConfig(),
            "hqq": nbits.HQQWeightOnlyQuantConfig(BLOCK),
            "gptq": nbits.GPTQWeightOnlyQuantConfig(Reader(t), block_size=BLOCK),
        }[method]
        quantiser = nbits.MatMulNBitsQuantizer(t.model, block_size=BLOCK, algo_config=config)
        quantiser.process()
        onnx.save(quantiser.model.model, t.out)

    if method == "hqq":
        import torch  # noqa: F401 - the quantiser imports it late, and imports are not to be timed
    return work


def nncf_weights(t: Task, mode: str, *methods: str) -> Work:
    import nncf

    def work() -> None:
        options: dict[str, Any] = dict.fromkeys(methods, True)
        options["ignored_scope"] = nncf.IgnoredScope(types=["Gather"], validate=False)
        if mode.startswith("int4"):
            options.update(group_size=BLOCK, all_layers=True)
        elif mode.startswith("fp8"):
            options.update(group_size=-1)  # by channel, as it cannot make groups in a convolution
        if methods:
            options.update(dataset=nncf.Dataset(t.samples()))
        model = onnx.load(t.model) if mode.startswith("int8") else load_at(t.model, 21)
        onnx.save(nncf.compress_weights(model, mode=nncf.CompressWeightsMode(mode), **options), t.out)

    return work


def nncf_int8(t: Task) -> Work:
    import nncf

    def work() -> None:
        model = onnx.load(t.model)
        kind = nncf.ModelType.TRANSFORMER if any(node.op_type == "Softmax" for node in model.graph.node) else None
        embeddings = nncf.IgnoredScope(types=["Gather"], validate=False)
        onnx.save(nncf.quantize(model, nncf.Dataset(t.samples()), model_type=kind, ignored_scope=embeddings), t.out)

    return work


def modelopt(t: Task, mode: str) -> Work:
    from modelopt.onnx.quantization import quantize

    options = dict(calibration_data_reader=Reader(t), calibration_eps=["cpu"], high_precision_dtype="fp32")
    return lambda: quantize(t.model, mode, output_path=t.out, **options)


JOBS: list[Callable[..., Work]] = [
    converter_common,
    runtime_converter,
    autocast,
    runtime_dynamic,
    runtime_int8,
    runtime_float8,
    runtime_int4,
    nncf_weights,
    nncf_int8,
    modelopt,
]


def main(model: str, inputs: str, out: str, name: str, *options: str) -> None:
    os.environ["NNCF_CI"] = "1"  # turns its telemetry off
    work = next(job for job in JOBS if job.__name__ == name)(Task(model, Path(inputs), out), *options)
    imports = cpu_seconds(resource.RUSAGE_SELF)
    work()
    print("\nimports", imports)


if __name__ == "__main__":
    main(*sys.argv[1:])
