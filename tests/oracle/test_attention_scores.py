"""The scores inside attention operators, against NumPy and ONNX Runtime's own f16 kernel."""

import re

import numpy as np
import onnx
import pytest
from harness import T, applied, error, report, session
from onnx import helper

RNG = np.random.default_rng(0)
MS = "com.microsoft"


def normal(*shape):
    return RNG.normal(size=shape).astype(np.float32)


def heads(x, count):
    return x.reshape(*x.shape[:2], count, -1).transpose(0, 2, 1, 3)


def saved(folder, op, domain, feeds, outputs=1, **attrs):
    """One node, whose inputs are the feeds in their order; None leaves one out."""
    names = [name if array is not None else "" for name, array in feeds.items()]
    feeds = {name: array for name, array in feeds.items() if array is not None}
    node = helper.make_node(op, names, ["y", "k2", "v2"][:outputs], "attend", domain=domain, **attrs)
    ports = [
        helper.make_tensor_value_info(n, helper.np_dtype_to_tensor_dtype(a.dtype), a.shape) for n, a in feeds.items()
    ]
    rank = next(iter(feeds.values())).ndim
    graph = helper.make_graph([node], "g", ports, [helper.make_tensor_value_info("y", T.FLOAT, [None] * rank)])
    opsets = [helper.make_opsetid("", 23), helper.make_opsetid(MS, 1)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=10), folder / "m.onnx")
    np.savez(folder / "in.npz", **feeds)
    return folder / "m.onnx", folder / "in.npz"


def layout(name, gain):
    """The operator, its domain, feeds, outputs and attributes, then its queries and keys by head."""
    q, k, v, past = gain * normal(1, 3, 32), gain * normal(1, 3, 16), normal(1, 3, 16), 2 * gain * normal(1, 2, 5, 8)
    shared = np.repeat(np.concatenate([past, heads(k, 2)], 2), 2, 1)
    counts = dict(lengths=np.int32([7]), total=np.array(8, np.int32))
    if name == "standard":
        feeds = dict(q=q, k=k, v=v, mask=None, pk=past, pv=normal(1, 2, 5, 8))
        return "Attention", "", feeds, 3, dict(q_num_heads=4, kv_num_heads=2), heads(q, 4), shared
    if name in ("grouped", "packed"):
        first = dict(q=q, k=k, v=v) if name == "grouped" else dict(q=np.concatenate([q, k, v], 2), k=None, v=None)
        feeds = dict(**first, pk=past, pv=normal(1, 2, 5, 8), **counts)
        return "GroupQueryAttention", MS, feeds, 3, dict(num_heads=4, kv_num_heads=2), heads(q, 4), shared
    bias = gain * normal(48)
    if name == "multi-head":
        q = q[..., :16]
        feeds = dict(q=q, k=k, v=v, bias=bias)
        return "MultiHeadAttention", MS, feeds, 1, dict(num_heads=2), heads(q + bias[:16], 2), heads(k + bias[16:32], 2)
    w = normal(32, 48) / 4
    projected = heads(q @ w + bias, 6)
    return "Attention", MS, dict(x=q, w=w, bias=bias), 1, dict(num_heads=2), projected[:, :2], projected[:, 2:4]


@pytest.mark.parametrize("name", ["standard", "grouped", "packed", "multi-head", "projecting"])
def test_scores_that_overflow_are_shown(name, tmp_path):
    for gain in 0.5, 300:
        op, domain, feeds, outputs, attrs, q, k = layout(name, gain)
        model, inputs = saved(tmp_path, op, domain, feeds, outputs, **attrs)
        result = report("measure", model, "--as", "f16", "--inputs", inputs)
        peaks = [float(peak) for peak in re.findall(r"'attend' reach (\S+),", " ".join(result["notes"]))]
        if gain < 1:
            assert 0 < result["error"] < 0.005 and not peaks
        else:
            assert result["error"] == "inf"
            assert peaks == [pytest.approx(np.abs(q @ k.swapaxes(2, 3)).max(), rel=0.05)]


@pytest.mark.parametrize("mask", [None, np.tri(16, dtype=bool), normal(16, 16)], ids=["none", "bool", "float"])
def test_the_rounding_of_scores_counts(mask, tmp_path):
    """The queries and keys are exact in f16, and their large products differ by little.
    The real kernel also sums in f16, so it does worse still."""
    q, k, v = (np.float32(np.float16(base + normal(1, 4, 16, 64) / 16)) for base in (8, 8, 0))
    feeds = dict(q=q, k=k, v=v, mask=mask)
    model, inputs = saved(tmp_path, "Attention", "", feeds)
    narrow, feeds = applied(model, tmp_path, "convert", "--to", "f16"), dict(np.load(inputs))
    real = error(session(narrow).run(None, feeds), session(model).run(None, feeds))
    said = report("measure", narrow, "--against", model, "--inputs", inputs)["error"]
    scores = np.float64(np.float16(q @ k.swapaxes(2, 3))) / 8
    if mask is not None:
        scores += np.where(mask, 0, -np.inf) if mask.dtype == bool else mask
    shares = np.exp(scores - scores.max(3, keepdims=True))
    want = error([shares / shares.sum(3, keepdims=True) @ v], session(model).run(None, feeds))
    assert 0.02 < said < real and said == pytest.approx(want, rel=0.05)
