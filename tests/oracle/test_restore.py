"""`restore` on models that ONNX Runtime's quantisers made, judged by runs."""

import logging

import numpy as np
import onnx
import pytest
from harness import applied, arrays, error, normal, report, run, save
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
