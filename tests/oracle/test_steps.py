"""--steps and --state, against loops around ONNX Runtime."""

import numpy as np
import onnx
import pytest
from harness import arrays, error, mantissa, normal, report, run, save

F = np.float32
PAST, STEPS = "past_key_values.0.key", 6
CACHED = f"""
    g (int64[b,s] input_ids, int64[b,total] attention_mask, int64[b,s] position_ids, float[b,past,16] "{PAST}")
      => (float[b,s,50] logits, float[b,total,16] "present.0.key") <int64[1] one = {{1}}> {{
        word = Gather(words, input_ids) place = Gather(places, position_ids) q = Add(word, place)
        "present.0.key" = Concat<axis=1>("{PAST}", q) keys = Transpose<perm=[0,2,1]>("present.0.key")
        raw = MatMul(q, keys) shown = Cast<to=1>(attention_mask) mask = Unsqueeze(shown, one) scores = Mul(raw, mask)
        p = Softmax(scores) mixed = MatMul(p, "present.0.key") logits = MatMul(mixed, head)}}"""


def decoder(path, noise=0):
    head = normal(16, 50) + noise * normal(16, 50, key=1)
    return save(path, CACHED, words=normal(50, 16) / 3, places=normal(64, 16) / 3, head=head)


def generate(path, ids, mask, forced=None):
    """The logits of each step; the tokens are its own greedy ones unless they are `forced`."""
    past, steps = np.zeros((len(ids), 0, 16), F), []
    for step in range(STEPS):
        positions = np.maximum(mask.cumsum(1) - 1, 0)[:, -ids.shape[1] :]
        logits, past = run(path, {"input_ids": ids, "attention_mask": mask, "position_ids": positions, PAST: past})
        steps.append(logits)
        ids, mask = (forced or steps)[step][:, -1:].argmax(-1), np.pad(mask, [(0, 0), (0, 1)], constant_values=1)
    return steps


def tokens(result, key="reference_token"):
    return [step[key] for step in result["steps"]]


def test_a_decoder_runs_from_token_ids(tmp_path):
    path, ids = decoder(tmp_path / "m.onnx"), np.int64([[3, 17, 41]])
    line = "--inputs", arrays(tmp_path / "ids.npz", input_ids=ids), "--steps", STEPS
    same = report("measure", path, *line)
    assert tokens(same) == [logits[0, -1].argmax() for logits in generate(path, ids, np.ones_like(ids))]
    assert same["first_changed_step"] is None and same["error"] == 0
    assert all(0 < step["error"] < 0.02 for step in report("measure", path, "--as", "f16", *line)["steps"])
    tuned = report("tune", path, "--to", "f16", *line, "--metric", "kl", "-o", tmp_path / "tuned.onnx", expect=[0])
    assert tokens(tuned) == tokens(same) and [output["judged"] for output in tuned["outputs"]] == [True, False]


def test_the_model_follows_the_references_text_in_a_padded_batch(tmp_path):
    reference, model = decoder(tmp_path / "a.onnx"), decoder(tmp_path / "b.onnx", noise=0.3)
    ids, mask = np.int64([[3, 17, 41], [0, 8, 9]]), np.int64([[1, 1, 1], [0, 1, 1]])
    want = generate(reference, ids, mask)
    got = generate(model, ids, mask, forced=want)
    inputs = arrays(tmp_path / "ids.npz", input_ids=ids, attention_mask=mask, position_ids=[[0, 1, 2], [0, 0, 1]])
    result = report("measure", model, "--against", reference, "--inputs", inputs, "--steps", STEPS)
    assert tokens(result, "error") == pytest.approx([error([g], [w]) for g, w in zip(got, want, strict=True)], rel=1e-4)
    picks = np.array([[logits[:, -1].argmax(-1) for logits in side] for side in (got, want)])
    step, row = np.argwhere(picks[0] != picks[1])[0]
    assert (result["first_changed_step"], result["token_row"]) == (step, row)
    assert [tokens(result, "token"), tokens(result)] == picks[..., row].tolist()


def test_a_decoder_without_a_cache_takes_the_whole_text(tmp_path):
    text = """g (int64[1,s] input_ids) => (float[1,s,50] logits) <int64 axis = {1}> {
        word = Gather(words, input_ids) logits = CumSum(word, axis)}"""
    path, ids = save(tmp_path / "m.onnx", text, words=normal(50, 50)), [3, 17]
    result = report("measure", path, "--inputs", arrays(tmp_path / "ids.npz", input_ids=[ids]), "--steps", STEPS)
    for _ in range(STEPS):
        ids.append(run(path, {"input_ids": np.int64([ids])})[0][0, -1].argmax())
    assert tokens(result) == ids[2:]


def test_a_merged_decoder_keeps_the_encoders_cache(tmp_path):
    text = """
        g (int64[1,s] input_ids, float[1,e,8] encoder_hidden_states, bool[1] use_cache_branch,
           float[1,past_decoder_sequence_length,8] "past_key_values.0.decoder.key",
           float[1,e_out,8] "past_key_values.0.encoder.key")
          => (float[1,1,50] logits, float[1,t,8] "present.0.decoder.key", float[n,m,8] "present.0.encoder.key")
          <int64[1] one = {1}> {
            word = Gather(words, input_ids)
            "present.0.decoder.key", "present.0.encoder.key", cross = If(use_cache_branch) <
                then_branch = cached () => (float[1,t,8] a, float[0,1,8] none, float[1,e,8] old) {
                    a = Concat<axis=1>("past_key_values.0.decoder.key", word)
                    none = Identity(empty) old = Identity("past_key_values.0.encoder.key")},
                else_branch = first () => (float[1,t,8] b, float[1,e,8] made, float[1,e,8] new) {
                    b = Identity(word) made = Tanh(encoder_hidden_states) new = Identity(made)}>
            all = Concat<axis=1>("present.0.decoder.key", cross) sum = ReduceSum(all, one) wave = Sin(sum)
            logits = MatMul(wave, head)}"""
    words, head, states = normal(50, 8), normal(8, 50), normal(1, 4, 8)
    path = save(tmp_path / "m.onnx", text, words=words, head=head, empty=np.zeros((0, 1, 8), F))
    inputs, ids = arrays(tmp_path / "in.npz", input_ids=[[3, 17]], encoder_hidden_states=states), [3, 17]
    for _ in range(STEPS):
        ids.append((np.sin(words[ids].sum(0) + np.tanh(states[0]).sum(0)) @ head).argmax())
    assert tokens(report("measure", path, "--inputs", inputs, "--steps", STEPS)) == ids[2:]


def test_group_query_attention_with_its_lengths_as_inputs(tmp_path):
    path, ids = tmp_path / "m.onnx", [3, 17, 41]
    model = onnx.parser.parse_model("""<ir_version: 9, opset_import: ["": 21, "com.microsoft": 1]>
        g (int64[1,s] input_ids, float[1,1,past,16] k, float[1,1,past,16] v, int32[1] last, int32[1] total)
          => (float[1,s,50] logits, float[1,1,t,16] new_k, float[1,1,t,16] new_v) {
            q = Gather(queries, input_ids) x = Gather(words, input_ids)
            h, new_k, new_v = com.microsoft.GroupQueryAttention<num_heads=2, kv_num_heads=1>(q, x, x, k, v, last, total)
            logits = MatMul(h, head)}""")
    weights = {"queries": normal(50, 32) / 3, "words": normal(50, 16), "head": normal(32, 50)}
    model.graph.initializer.extend(onnx.numpy_helper.from_array(array, name) for name, array in weights.items())
    onnx.save(model, path)
    inputs = arrays(tmp_path / "ids.npz", input_ids=[ids])
    result = report("measure", path, "--as", "f16", "--inputs", inputs, "--steps", STEPS)
    for _ in range(STEPS):  # the whole text at once, without a cache
        lengths = {"last": np.int32([len(ids) - 1]), "total": np.int32([len(ids)])}
        empty = dict.fromkeys("kv", np.zeros((1, 1, 0, 16), F))
        ids.append(run(path, {"input_ids": np.int64([ids]), **empty, **lengths})[0][0, -1].argmax())
    assert tokens(result) == ids[3:] and all(0 < each < 0.01 for each in tokens(result, "error"))


def test_each_side_keeps_its_own_state(tmp_path):
    path = save(tmp_path / "m.onnx", "g (float[1] x, float[1] h) => (float[1] hn) {hn = Add(h, x)}")
    for name, start in ("high", 2048), ("low", 0):
        arrays(tmp_path / f"in/{name}.npz", x=F([1]), h=F([start]))
    line = "measure", path, "--as", "f16", "--inputs", tmp_path / "in", "--tolerance", 0.01, "--state", "hn=h"
    mantissa(*line, "--steps", 2)
    result = report(*line, "--steps", 40, "--dump", tmp_path / "dump", expect=[1])
    assert tokens(result, "error") == pytest.approx([n / (2048 + n) for n in range(1, 41)])
    assert [sample["error"] for sample in result["by_sample"]] == pytest.approx([40 / 2088, 0])
    assert np.load(tmp_path / "dump/reference.npz")["hn"] == 2088


@pytest.mark.parametrize(
    "args, words",
    [
        ("--steps 2", "--state"),
        ("--state hn=h", "--steps"),
        ("--steps 0", "from 1"),
        ("--on cpu --for webgpu --tolerance 1", "--for webgpu would not be checked"),
        ("--as f8e4m3fn --for webgpu", "not --as e4m3fn"),
        ("--steps 2 --state h=hn", "'h' is no output"),
        ("--steps 2 --state hn=y", "'y' is no input"),
        ("--steps 2 --state hn", "OUT=IN"),
        ("--steps 2 --state hn=h,hn=h", "twice"),
    ],
)
def test_a_wrong_request_is_explained(args, words, tmp_path):
    path = save(tmp_path / "m.onnx", "g (float[1] h) => (float[1] hn) {hn = Exp(h)}")
    assert words in mantissa("measure", path, *args.split(), expect=[2]).stderr
