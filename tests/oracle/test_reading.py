"""Files as other writers encode them, and files that are wrong."""

import os
import resource

import numpy as np
import onnx
import pytest
from harness import CASES, T, applied, findings, mantissa, report, save, session
from onnx import helper, numpy_helper

CAPPED = dict(seconds=60, limits={resource.RLIMIT_DATA: 1 << 30})


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, payload):
    return varint(number << 3 | 2) + varint(len(payload)) + payload


def reading(tensor):
    """A model whose output is the initializer `w`."""
    output = helper.make_tensor_value_info("y", tensor.data_type, list(tensor.dims))
    graph = helper.make_graph([helper.make_node("Identity", ["w"], ["y"])], "g", [], [output], [tensor])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 25)])


@pytest.mark.parametrize("count", [5, 3001])
@pytest.mark.parametrize("dtype", [t for t in T.DataType.values() if t not in (T.UNDEFINED, T.STRING)])
def test_typed_fields_hold_the_same_as_raw_data(dtype, count, tmp_path):
    values = np.resize([1, 0, 1, 1, 0, 1, 1], count) + (dtype == T.FLOAT8E8M0)
    array = values.astype(helper.tensor_dtype_to_np_dtype(dtype))
    typed, raw, out = (tmp_path / f"{name}.onnx" for name in ("typed", "raw", "out"))
    onnx.save(reading(helper.make_tensor("w", dtype, [count], array)), typed)
    onnx.save(reading(numpy_helper.from_array(array, "w")), raw)
    assert not findings(typed, severity=["error"])
    mantissa("diff", typed, raw)
    mantissa("export", typed, out)
    assert out.read_bytes() == typed.read_bytes()
    mantissa("export", typed, out, "--external-data")
    assert numpy_helper.to_array(onnx.load(out).graph.initializer[0]).tobytes() == array.tobytes()


def test_unpacked_and_split_fields_are_joined(tmp_path):
    numbers = np.array([1.5, -2, 3, 4], np.float32)
    tensor = T(name="w", data_type=T.FLOAT, dims=[4])
    model = reading(tensor)
    del model.graph.initializer[:]
    data = b"\x25" + numbers[0].tobytes() + field(4, numbers[1:3].tobytes()) + b"\x25" + numbers[3].tobytes()
    graph = model.graph.SerializeToString() + field(5, tensor.SerializeToString() + data)
    model.ClearField("graph")
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString() + field(7, graph))
    mantissa("export", tmp_path / "m.onnx", tmp_path / "out.onnx")
    assert list(onnx.load(tmp_path / "out.onnx").graph.initializer[0].float_data) == numbers.tolist()


def test_too_many_varints_are_found(tmp_path):
    tensor = helper.make_tensor("w", T.FLOAT16, [2000], np.ones(2000, np.float16))
    tensor.int32_data.append(0)
    onnx.save(reading(tensor), tmp_path / "m.onnx")
    assert [f["rule"] for f in findings(tmp_path / "m.onnx", severity=["error"])] == ["missing-data"]


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]], ids=["flat", "coordinates"])
def test_sparse_weights_are_read(indices, tmp_path):
    path = save(tmp_path / "m.onnx", "g (float[2,3] x) => (float[2,3] y) {y = Add(x, w)}")
    model = onnx.load(path)
    values = numpy_helper.from_array(np.float32([-2, 7]), "w")
    model.graph.sparse_initializer.append(
        helper.make_sparse_tensor(values, numpy_helper.from_array(np.int64(indices)), [2, 3])
    )
    onnx.save(model, path)
    [got] = report("weights", path)["weights"]
    assert (got["count"], got["zero"], got["min"], got["max"]) == (6, 4, -2, 7)
    mantissa("export", path, tmp_path / "out.onnx")
    assert (tmp_path / "out.onnx").read_bytes() == path.read_bytes()


def test_doc_strings_and_metadata_survive_a_conversion(tmp_path):
    path = save(
        tmp_path / "m.onnx",
        "g (float[2] x) => (float[2] y) <float[2] a> {a = Mul(x, w) y = LeakyRelu<alpha=0.5>(a)}",
        w=np.float32([1, 2]),
    )
    model = onnx.load(path)
    graph = model.graph
    parts: list = [model, graph, *graph.node, graph.initializer[0], *graph.input, *graph.output, *graph.value_info]
    for index, part in enumerate(parts):
        part.doc_string = f"doc\0 {index}"
        part.metadata_props.add(key="key", value=f"meta {index}")
    graph.node[1].attribute[0].doc_string = "of an attribute"
    graph.input[0].type.denotation = "TENSOR"
    graph.input[0].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    onnx.save(model, path)
    written = applied(path, tmp_path, "convert", "--to", "f16", "--convert-io").read_bytes()
    for text in ["of an attribute", "TENSOR", "DATA_BATCH"] + [
        f"{kind} {index}" for index in range(len(parts)) for kind in ("doc\0", "meta")
    ]:
        assert written.count(text.encode()) == 1, text


def test_annotations_follow_a_rename(tmp_path):
    path = save(tmp_path / "m.onnx", "g (float[2] x) => (float[2] y) {y = Mul(x, w)}", w=np.float32([1, 2]))
    model = onnx.load(path)
    note = model.graph.quantization_annotation.add(tensor_name="x")
    note.quant_parameter_tensor_names.add(key="SCALE_TENSOR", value="w")
    onnx.save(model, path)
    mantissa("script", path, "-", stdin=f"apply rename x a\napply rename w b\nexport {tmp_path}/out.onnx")
    [note] = onnx.load(tmp_path / "out.onnx").graph.quantization_annotation
    assert (note.tensor_name, note.quant_parameter_tensor_names[0].value) == ("a", "b")


def external(path, **entries):
    tensor = T(name="w", data_type=T.FLOAT, dims=[4], data_location=T.EXTERNAL)
    for key, value in entries.items():
        tensor.external_data.add(key=key, value=str(value))
    model = reading(tensor)
    model.opset_import[0].version, model.ir_version = 21, 10
    path.write_bytes(model.SerializeToString())
    return path


def test_external_data_at_an_odd_offset_in_a_subfolder(tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/w.bin").write_bytes(b"abc" + np.float32([1, 2, 3, 4]).tobytes() + b"rest")
    mantissa("export", external(tmp_path / "m.onnx", location="./sub/w.bin", offset=3), tmp_path / "out.onnx")
    assert session(tmp_path / "out.onnx").run(None, {})[0].tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize("absolute", [False, True])
def test_a_link_into_the_hub_cache_finds_the_weights(absolute, tmp_path):
    for folder in ("blobs", "snapshot", "project"):
        (tmp_path / folder).mkdir()
    external(tmp_path / "blobs/1", location="w.bin")
    (tmp_path / "blobs/2").write_bytes(np.float32([1, 2, 3, 4]).tobytes())
    (tmp_path / "snapshot/m.onnx").symlink_to("../blobs/1")
    (tmp_path / "snapshot/w.bin").symlink_to("../blobs/2")
    (tmp_path / "project/m.onnx").symlink_to(f"{tmp_path if absolute else '..'}/snapshot/m.onnx")
    assert report("weights", tmp_path / "project/m.onnx")["weights"][0]["max"] == 4


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        (dict(location="absent"), "missing"),
        (dict(location="w.bin", offset=8), "truncated"),
        (dict(location="w.bin", offset=2**64 - 4), "truncated"),
        (dict(location="w.bin", offset=-1), "not a number"),
        (dict(location="w.bin", length=12), "shape needs 16"),
        (dict(location="a/../../w.bin"), "climbs out"),
        (dict(location="link"), "leaves the model's folder"),
        (dict(location="fifo"), "pipe"),
        (dict(location="pointer"), "Git LFS"),
        (dict(), "names no file"),
    ],
    ids=str,
)
def test_external_data_that_cannot_be_read_says_why(entries, cause, tmp_path):
    (folder := tmp_path / "model").mkdir()
    for place in (folder, tmp_path):
        (place / "w.bin").write_bytes(bytes(16))
    (folder / "link").symlink_to("../w.bin")
    (folder / "pointer").write_text("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 16\n")
    os.mkfifo(folder / "fifo")
    [finding] = findings(external(folder / "m.onnx", **entries), severity=["error"])
    assert finding["rule"] == "missing-data"
    assert cause in finding["message"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"\x14\x00\x00\x00ORTM" + bytes(60), "ORT format"),
        (b"\x80\x02\x8a\x0al\xfc\x9cF\xf9 j\xa8P\x19.", "PyTorch"),
        (b'\n  {"error": "Repository not found"}', "JSON"),
        (b"\xef\xbb\xbf\r\n<html>", "web page"),
        (b'ir_version: 8\ngraph { name: "g" }\n', "text form"),
        (onnx.printer.to_text(onnx.load(CASES / "autocast/chain.onnx")).encode(), "text form"),
        (b'<?xml version="1.0"?>\n<net name="m" version="11">', "OpenVINO"),
        ((CASES / "autocast/math.onnx").read_bytes()[:60].ljust(1 << 16, b"\0"), "unfinished download"),
        (numpy_helper.from_array(np.int64(1)).SerializeToString(), "not an ONNX model"),
        (field(7, field(1, field(3, b"a\0b"))), "NUL character"),
        (field(7, b"") + field(7, b""), "a second graph"),
        (field(7, field(1, b"") * 5_000_000), "limit on decoded size"),
        (field(7, field(1, field(5, field(1, b"an attribute")) * 5000)), "limit of 4096 attributes"),
    ],
    ids=lambda v: v if isinstance(v, str) else "",
)
def test_a_wrong_file_gets_one_line_with_its_cause(content, cause, tmp_path):
    (tmp_path / "m").write_bytes(content)
    done = mantissa("info", tmp_path / "m", expect=[2], **CAPPED)
    assert done.stderr.startswith("mantissa: ")
    assert (done.stdout, done.stderr.count("\n")) == ("", 1)
    assert cause in done.stderr.replace(str(tmp_path), "")


def test_a_cut_at_any_byte_is_called_truncated(tmp_path):
    model = onnx.load(CASES / "autocast/chain.onnx")
    whole = model.SerializeToString()
    for size in range(1, whole.index(model.graph.SerializeToString()) + model.graph.ByteSize()):
        (tmp_path / "m").write_bytes(whole[:size])
        assert "is truncated" in mantissa("info", tmp_path / "m", expect=[2]).stderr, size


def test_a_cut_just_after_the_graph_is_one_error(tmp_path):
    model = onnx.load(CASES / "autocast/chain.onnx")
    del model.opset_import[:]
    onnx.save(model, tmp_path / "m.onnx")
    [finding] = findings(tmp_path / "m.onnx", severity=["error"])
    assert "truncated" in finding["message"]


@pytest.mark.parametrize("name", ["m.onnx.data", "m.onnx_data_1"])
def test_a_weights_file_points_to_its_model(name, tmp_path):
    (tmp_path / name).write_bytes(np.float32([1, 2, 3]).tobytes())
    assert "the .onnx file beside it" in mantissa("info", tmp_path / name, expect=[2]).stderr


def test_a_folder_lists_its_models():
    assert "autocast/chain.onnx" in mantissa("info", CASES / "autocast", expect=[2]).stderr


def test_a_million_nodes_open(tmp_path):
    nodes = b"".join(
        field(1, field(1, b"%d" % i) + field(2, b"%d" % (i + 1)) + field(4, b"Neg")) for i in reversed(range(10**6))
    )
    ends = helper.make_graph(
        [], "g", [helper.make_tensor_value_info("0", T.FLOAT16, [2])], [onnx.ValueInfoProto(name="1000000")]
    )
    imports = helper.make_opsetid("", 17).SerializeToString()
    (tmp_path / "m.onnx").write_bytes(b"\x08\x08" + field(7, nodes + ends.SerializeToString()) + field(8, imports))
    got = report("info", tmp_path / "m.onnx")
    assert (got["nodes"], got["outputs"][0]["dtype"]) == (10**6, "f16")


def interleaved_chain(count, spoil=lambda index, node: node):
    """A long graph as no usual writer lays it out: nodes, weights, declarations and other fields take turns."""
    parts = [field(11, helper.make_tensor_value_info("v0", T.FLOAT, [1]).SerializeToString())]
    for i in range(count):
        node = helper.make_node("Add", [f"v{i}", f"w{i}"], [f"v{i + 1}"], f"n{i}")
        parts.append(field(1, spoil(i, node.SerializeToString())))
        parts.append(field(5, numpy_helper.from_array(np.float32([i]), f"w{i}").SerializeToString()))
        if i % 3 == 0:
            parts.append(field(13, helper.make_tensor_value_info(f"v{i + 1}", T.FLOAT, [1]).SerializeToString()))
        if i == count // 2:
            parts += [field(2, b"chain"), field(99, b"unknown")]
    parts.append(field(12, helper.make_tensor_value_info(f"v{count}", T.FLOAT, [1]).SerializeToString()))
    return b"\x08\x08" + field(7, b"".join(parts)) + field(8, helper.make_opsetid("", 17).SerializeToString())


def test_a_long_graph_keeps_its_order_whichever_core_reads_it(tmp_path):
    (tmp_path / "m.onnx").write_bytes(interleaved_chain(6000))
    mantissa("export", tmp_path / "m.onnx", tmp_path / "out.onnx")
    assert onnx.load(tmp_path / "out.onnx") == onnx.load(tmp_path / "m.onnx")


def test_of_two_faults_in_a_long_graph_the_first_is_told(tmp_path):
    faults = {2500: field(3, b"a\0b"), 3500: b"\x18\x01"}
    content = interleaved_chain(6000, lambda index, node: node + faults.get(index, b""))
    (tmp_path / "m.onnx").write_bytes(content)
    done = mantissa("info", tmp_path / "m.onnx", expect=(2,))
    assert f"a NUL character in name at byte {content.index(faults[2500])}" in done.stderr
