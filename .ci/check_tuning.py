"""Tunes a published model on two sentences, and judges the export on others: small graphs cannot guard heuristics."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from harness import computing_in, error, interface, mantissa, run
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer
from true_rounding import true_runner

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
TOLERANCE = 0.01
SEEN = ["The ferry leaves at nine, unless the wind has risen by then.", "It has."]
UNSEEN = {
    "a padded batch": ["Why does water boil at a lower temperature on a mountain?", "Yes.", "Chop two onions."],
    "code and figures": ["for (i = 0; i < 65504; i++) sum += x[i] * 1e-5;"],
    "a long text": [" ".join(f"Train {n} left the station before the snow began to fall." for n in range(10))],
}


def feeds_of(tokenizer: Any, texts: list[str]) -> dict[str, Any]:
    rows = tokenizer.encode_batch(texts)
    fields = dict(input_ids="ids", attention_mask="attention_mask", token_type_ids="type_ids")
    return {name: np.array([getattr(row, field) for row in rows], np.int64) for name, field in fields.items()}


def check(folder: Path) -> None:
    original, tuned = Path(hf_hub_download(REPOSITORY, "onnx/model.onnx")), folder / "tuned.onnx"
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    tokenizer.enable_padding()
    np.savez(folder / "seen.npz", **feeds_of(tokenizer, SEEN))
    done = mantissa(
        "tune", original, "--to", "f16", "--inputs", folder / "seen.npz", "--tolerance", TOLERANCE, "-o", tuned
    )
    print(done.stdout)

    onnx.checker.check_model(tuned, full_check=True)
    model = onnx.load(tuned)
    assert interface(model) == interface(onnx.load(original)), "the inputs or outputs changed"
    wide, narrow = (len(computing_in(model, dtype)) for dtype in (onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16))
    share = tuned.stat().st_size / original.stat().st_size
    print(f"{narrow} nodes compute in f16 and {wide} in f32; the file has {share:.1%} of the original's size")
    assert share < 0.51 and wide < narrow / 2, "too much stays wide"

    rounded = true_runner(model)
    for name, texts in UNSEEN.items():
        feeds = feeds_of(tokenizer, texts)
        want = run(original, feeds)
        truly, plainly = error(rounded(feeds), want), error(run(tuned, feeds), want)
        print(f"{name}: {truly:.2g} with true rounding, {plainly:.2g} as ONNX Runtime runs it")
        assert max(truly, plainly) <= TOLERANCE, "the tolerance is missed"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        check(Path(scratch))
