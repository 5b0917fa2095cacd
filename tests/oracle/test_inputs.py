"""What a model is fed: files as people save them, and the inputs that are derived or made up."""

import base64
import io
import json
import resource
import zipfile

import ml_dtypes
import numpy as np
import onnx
import onnxruntime as ort
import pytest
from harness import mantissa, report, save

F = np.float32
TO_FLOAT = "g ({}[3] x) => (float[3] y) {{y = Cast<to=1>(x)}}"
DIFFERENCE = "g (float[1] a, float[1] b) => (float[1] y) {y = Sub(a, b)}"


def npz(path, **arrays):
    path.parent.mkdir(exist_ok=True)
    with open(path, "wb") as file:
        np.savez_compressed(file, **arrays)
    return path


def measured(*args):
    """The least and the largest element of each output, and the notes."""
    result = report("measure", *args, expect=[0])
    return {each["name"]: (each["min"], each["max"]) for each in result["outputs"]}, " ".join(result["notes"])


def refusal(*args):
    return mantissa("measure", *args, expect=[2]).stderr


# ---- Files


@pytest.mark.parametrize("replaced", ["a.npz", "b.npz"])
def test_any_sample_may_replace_a_default(replaced, tmp_path):
    model = save(tmp_path / "m.onnx", DIFFERENCE, b=F([2]))
    for name in "a.npz", "b.npz":
        npz(tmp_path / "in" / name, a=[3.0], **({"b": [10.0]} if name == replaced else {}))
    assert measured(model, "--inputs", tmp_path / "in")[0]["y"] == (-7, 1)


def test_the_reference_keeps_its_own_default(tmp_path):
    model, other = (save(tmp_path / f"{b}.onnx", DIFFERENCE, b=F([b])) for b in (2, 1))
    npz(tmp_path / "in/1.npz", a=[3.0])
    npz(tmp_path / "in/2.npz", a=[3.0], b=[3.0])
    assert report("measure", model, "--against", other, "--inputs", tmp_path / "in")["error"] == 0.5


def test_an_array_for_a_fixed_weight_is_named(tmp_path):
    model = save(tmp_path / "m.onnx", "g (float[1] a) => (float[1] y) {y = Sub(a, b)}", b=F([2]))
    assert "no such input: b" in measured(model, "--inputs", npz(tmp_path / "in.npz", a=[3.0], b=[1.0]))[1]


def test_each_file_of_a_folder_is_read_or_named(tmp_path):
    model = save(tmp_path / "m.onnx", DIFFERENCE)
    for value, name in enumerate(["a.npz", "B.NPZ", "c.npz.bak", "more/d.npz"]):
        npz(tmp_path / "in" / name, a=[value], b=[0])
    (tmp_path / "in/labels.json").write_text("[1]")
    ends, notes = measured(model, "--inputs", tmp_path / "in")
    assert ends["y"] == (0, 1) and all(name in notes for name in ("c.npz.bak", "in/more", "labels.json"))


@pytest.mark.parametrize(
    "name, dtype, bits",
    [
        ("bfloat16", ml_dtypes.bfloat16, "u2"),
        ("bfloat16", ml_dtypes.bfloat16, "i2"),
        ("bfloat16", ml_dtypes.bfloat16, ">u2"),
        ("float8e4m3fn", ml_dtypes.float8_e4m3fn, "u1"),
        ("float8e5m2", ml_dtypes.float8_e5m2, "i1"),
    ],
)
def test_integers_are_the_bits_of_a_type_that_numpy_lacks(name, dtype, bits, tmp_path):
    narrow, wide = (save(tmp_path / f"{each}.onnx", TO_FLOAT.format(each)) for each in (name, "float"))
    inputs = npz(tmp_path / "in.npz", x=F([-1, 2, 3]).astype(dtype).view(bits[-2:]).astype(bits))
    for models in [narrow], [wide, "--against", narrow], [narrow, "--against", wide]:
        result = report("measure", *models, "--inputs", inputs)
        assert (result["outputs"][0]["min"], result["outputs"][0]["max"], result["error"]) == (-1, 3, 0)
        assert "read as bits" in " ".join(result["notes"])


def test_integers_are_numbers_for_f16(tmp_path):
    model = save(tmp_path / "m.onnx", TO_FLOAT.format("float16"))
    assert measured(model, "--inputs", npz(tmp_path / "in.npz", x=np.uint16([1, 2, 3])))[0]["y"] == (1, 3)


@pytest.mark.parametrize("names, want", [(["", ""], 4), (["p", "q"], 4), (["b", "q"], 4), ("aa", 4), ("ba", -4)])
def test_a_test_data_set_goes_by_position_unless_it_names_each_input(names, want, tmp_path):
    for position, (name, value) in enumerate(zip(names, (5, 1), strict=True)):
        onnx.save_tensor(onnx.numpy_helper.from_array(F([value]), name), tmp_path / f"input_{position}.pb")
    assert measured(save(tmp_path / "m.onnx", DIFFERENCE), "--inputs", tmp_path) == ({"y": (want, want)}, "")


def test_a_gap_in_a_test_data_set_is_not_closed(tmp_path):
    onnx.save_tensor(onnx.numpy_helper.from_array(F([1])), tmp_path / "input_1.pb")
    assert "no array for input 'a'" in refusal(save(tmp_path / "m.onnx", DIFFERENCE), "--inputs", tmp_path)


def test_unused_arrays_are_not_unpacked(tmp_path):
    inputs = npz(tmp_path / "in.npz", a=[3], b=[1], text=["a prompt"], meta={"pickled": 1}, z=[1j])
    with zipfile.ZipFile(inputs, "a") as archive:
        archive.writestr("__MACOSX/._a.npy", "no array")
        archive.writestr("huge.npy", "")
        archive.getinfo("huge.npy").file_size = 1 << 40
    model = save(tmp_path / "m.onnx", DIFFERENCE)
    result = report("measure", model, "--inputs", inputs, limits={resource.RLIMIT_DATA: 1 << 30})
    assert result["outputs"][0]["max"] == 2


def polygraphy_array(values):
    np.save(file := io.BytesIO(), F(values))
    return {"array": base64.b64encode(file.getvalue()).decode(), "polygraphy_class": "ndarray"}


def test_polygraphys_inputs(tmp_path):
    model = save(tmp_path / "m.onnx", DIFFERENCE)
    iterations = [{"a": polygraphy_array([a]), "b": polygraphy_array([1]), "label": "cat"} for a in (3, 8)]
    (tmp_path / "all.json").write_text(json.dumps(iterations))
    (tmp_path / "each").mkdir()
    for index, iteration in enumerate(iterations):
        (tmp_path / f"each/{index:010}.json").write_text(json.dumps(iteration))
    for inputs in "all.json", "each":
        assert measured(model, "--inputs", tmp_path / inputs) == ({"y": (2, 7)}, "")


@pytest.mark.parametrize(
    "text, cause",
    [
        ('[{"a": ', "not JSON"),
        ("[]", "no iteration"),
        ("[3]", "neither"),
        ('[{"a": [1.0]}]', "array 'a': it is not an array as Polygraphy"),
        ('[{"a": {"array": "!!"}}]', "not an array as Polygraphy"),
        ('[{"a": {"tensor": ""}}]', "PyTorch"),
        ('{"lst": [], "polygraphy_class": "RunResults"}', "--save-inputs"),
    ],
)
def test_other_json_is_explained(text, cause, tmp_path):
    (tmp_path / "in.json").write_text(text)
    assert cause in refusal(save(tmp_path / "m.onnx", DIFFERENCE), "--inputs", tmp_path / "in.json")


# ---- Derived and made-up inputs


def with_dims(path, **names):
    """ONNX's text syntax cannot spell a sum."""
    model = onnx.load(path)
    for dim in (dim for info in model.graph.input for dim in info.type.tensor_type.shape.dim):
        if dim.dim_param in names:
            dim.dim_param = names[dim.dim_param]
    onnx.save(model, path)
    return path


def echo(folder, total="past_sequence_length + sequence_length", past="past_sequence_length", more=""):
    """A decoder's inputs as Optimum names them, with outputs that show what they held."""
    text = f"""g (int64[batch,sequence_length] input_ids, int64[batch,total] attention_mask,
                  int64[batch,sequence_length] position_ids, bool[1] use_cache_branch,
                  float[batch,2,{past},4] "past_key_values.0.key" {more})
        => (float shown, float[batch,sequence_length] positions, float[1] switch, float[1] past) {{
            mask = Cast<to=1>(attention_mask) shown = ReduceSum<keepdims=0>(mask)
            positions = Cast<to=1>(position_ids) switch = Cast<to=1>(use_cache_branch)
            length = Shape<start=2, end=3>("past_key_values.0.key") past = Cast<to=1>(length)}}"""
    return with_dims(save(folder / "echo.onnx", text), total=total)


def shows(shown, positions, past):
    return {"shown": (shown, shown), "positions": positions, "switch": (past > 0,) * 2, "past": (past, past)}


@pytest.mark.parametrize("total", ["past_sequence_length + sequence_length", "past_sequence_length + 1", "any"])
@pytest.mark.parametrize(
    "given, want",
    [
        ({}, shows(6, (0, 2), 0)),
        ({"past_key_values.0.key": np.ones((2, 2, 5, 4))}, shows(16, (5, 7), 5)),
        ({"attention_mask": [[0, 1, 1], [0, 0, 1]]}, shows(3, (0, 1), 0)),
    ],
)
def test_a_decoder_needs_only_token_ids(total, given, want, tmp_path):
    inputs = npz(tmp_path / "in.npz", input_ids=[[1, 2, 3], [4, 5, 6]], attn_mask=[1], **given)
    ends, notes = measured(echo(tmp_path, total), "--inputs", inputs)
    assert ends == want
    assert "derived" in notes and "position_ids" in notes and "no such input: attn_mask" in notes
    assert ("an empty cache" in notes) == (want["past"] == (0, 0))


@pytest.mark.parametrize(
    "changes, given, cause",
    [
        ({"past": 7}, {}, "fixed size"),
        ({}, {"attention_mask": [[1, 1, 1]]}, "covers earlier tokens"),
        ({"more": ", float[batch,past,width] past_key_1"}, {}, "'width' is not known"),
        ({"more": ", float[batch,past,4] past_key_1"}, {"past_key_1": np.ones((1, 2, 4))}, "not empty"),
        ({"more": ", float[batch,past] past_values"}, {}, "no array for input 'past_values'"),
        ({"more": ", bool[batch,sequence_length] key_padding_mask"}, {}, "no array for input 'key_padding_mask'"),
    ],
)
def test_nothing_is_guessed(changes, given, cause, tmp_path):
    assert cause in refusal(echo(tmp_path, **changes), "--inputs", npz(tmp_path / "in.npz", input_ids=[[1]], **given))


def test_shape_gives_a_dimension_of_a_derived_input(tmp_path):
    model = echo(tmp_path, more=", float[batch,past,width] past_key_1")
    inputs = npz(tmp_path / "in.npz", input_ids=[[1]])
    assert measured(model, "--inputs", inputs, "--shape", "width=4")[0] == shows(1, (0, 0), 0)


def test_group_query_attention_is_known_by_its_operands(tmp_path):
    text = """g (int64[b,s] input_ids, float[b,1,p,16] k, float[b,1,p,16] v, int32[b] last, int32[1] total)
        => (float[b,s,16] y, float[b,1,t,16] new_k, float[b,1,t,16] new_v) {h = Gather(words, input_ids)
            y, new_k, new_v = com.microsoft.GroupQueryAttention<num_heads=1, kv_num_heads=1>(
                h, h, h, k, v, last, total)}"""
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]> {text}')
    words = np.random.default_rng(0).normal(size=(9, 16)).astype(F)
    model.graph.initializer.append(onnx.numpy_helper.from_array(words, "words"))
    onnx.save(model, path := tmp_path / "m.onnx")
    ids, empty = np.int64([[3, 1, 4]]), np.zeros((1, 1, 0, 16), F)
    feeds = dict(input_ids=ids, k=empty, v=empty, last=np.int32([2]), total=np.int32([3]))
    [y] = ort.InferenceSession(path).run(["y"], feeds)
    ends = measured(path, "--inputs", npz(tmp_path / "in.npz", input_ids=ids))[0]
    assert ends["y"] == pytest.approx((y.min(), y.max()))


@pytest.mark.parametrize(
    "shapes, want",
    [
        ([], shows(16, (0, 15), 0)),
        (["past_sequence_length=20", "sequence_length=1"], shows(21, (20, 20), 20)),
        (["attention_mask=1,21", "input_ids=1,2"], shows(21, (19, 20), 19)),
        (["attention_mask=1,5"], shows(5, (0, 4), 0)),
    ],
)
def test_a_made_up_step_is_consistent(shapes, want, tmp_path):
    assert measured(echo(tmp_path), *(f"--shape={shape}" for shape in shapes))[0] == want


@pytest.mark.parametrize(
    "name, shapes, want",
    [("n + m", ["n=3", "m=4"], 7), ("2*n - 1", ["n=3"], 5), ("n+1", [], 17), ("n-th", ["n=3"], 16), ("n//2", [], 16)],
)
def test_made_up_sizes_obey_sums(name, shapes, want, tmp_path):
    text = "g (float[sum] x, float[n] other) => (float y) {size = Size(x) y = Cast<to=1>(size)}"
    model = with_dims(save(tmp_path / "m.onnx", text), sum=name)
    assert measured(model, *(f"--shape={shape}" for shape in shapes))[0]["y"] == (want, want)


def test_made_up_ids_fit_a_table_inside_a_function(tmp_path):
    text = """<ir_version: 10, opset_import: ["": 21, "local": 1]> g (int64[40] ids) => (float[40] y) {y = local.F(ids)}
        <domain: "local", opset_import: ["": 21]>
        F (at) => (out) {table = Constant<value = float[2] {5, 7}>() out = Gather(table, at)}"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "m.onnx")
    assert measured(tmp_path / "m.onnx")[0]["y"] == (5, 7)
