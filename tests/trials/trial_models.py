"""Fetches and exports the models of the trials. Each gets a folder with model.onnx and inputs.npz.

usage: trial_models.py FOLDER [NAME...]
"""

import fnmatch
import io
import shutil
import subprocess
import sys
import wave
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download, list_repo_files
from numpy.typing import NDArray

Feeds = dict[str, NDArray[Any]]
Maker = Callable[[Path], Feeds]

MINILM = "Xenova/all-MiniLM-L6-v2"
SENTENCES = [
    "The ferry leaves at nine, unless the wind has risen by then.",
    "Half precision keeps eleven bits of each number and overflows above sixty-five thousand.",
    "Yes.",
]


def fetch_minilm(file: str, folder: Path) -> Feeds:
    from transformers import AutoTokenizer

    shutil.copyfile(hf_hub_download(MINILM, file), folder / "model.onnx")
    batch = AutoTokenizer.from_pretrained(MINILM)(SENTENCES, padding=True)
    return {name: np.array(rows, np.int64) for name, rows in batch.items()}


def load_t5() -> tuple[Any, dict[str, Any]]:
    from transformers import AutoTokenizer, T5ForConditionalGeneration

    name = "google-t5/t5-small"
    model = T5ForConditionalGeneration.from_pretrained(name, attn_implementation="eager")
    prompts = [f"translate English to German: {sentence}" for sentence in SENTENCES]
    inputs = dict(AutoTokenizer.from_pretrained(name)(prompts, padding=True, return_tensors="pt"))
    return model, inputs | dict(decoder_input_ids=model.generate(**inputs, max_new_tokens=11))


def speak(text: str, rate: int) -> NDArray[np.float64]:
    sound = subprocess.run(["espeak-ng", "--stdout", text], capture_output=True, check=True).stdout
    with wave.open(io.BytesIO(sound)) as file:
        samples = np.frombuffer(file.readframes(file.getnframes()), np.int16) / 32768
        step = file.getframerate() / rate
    return np.interp(np.arange(0, samples.size, step), np.arange(samples.size), samples)


def load_whisper() -> tuple[Any, dict[str, Any]]:
    import torch
    from transformers import WhisperForConditionalGeneration, WhisperProcessor

    name = "openai/whisper-tiny"
    model = WhisperForConditionalGeneration.from_pretrained(name, attn_implementation="eager")
    processor = WhisperProcessor.from_pretrained(name)
    features = processor(speak(SENTENCES[0], 16000), sampling_rate=16000, return_tensors="pt").input_features
    processor.tokenizer.set_prefix_tokens(language="english", task="transcribe")
    tokens = torch.tensor([processor.tokenizer(SENTENCES[0]).input_ids])
    # Without a mask the decoder looks for packed sequences, with an operator that the old exporter lacks.
    mask = torch.ones_like(tokens)
    return model, dict(input_features=features, decoder_input_ids=tokens, decoder_attention_mask=mask)


def load_resnet() -> tuple[Any, dict[str, Any]]:
    import timm
    import torch
    from PIL import Image
    from skimage import data

    model = timm.create_model("resnet18.a1_in1k", pretrained=True)
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    photographs = (data.astronaut(), data.coffee())
    return model, dict(x=torch.stack([prepare(Image.fromarray(pixels)) for pixels in photographs]))


def export(load: Callable[[], tuple[Any, dict[str, Any]]], exporter: str, bf16: bool, folder: Path) -> Feeds:
    import torch

    model, inputs = load()
    options = dict(use_cache=False) if hasattr(model, "config") else {}

    def forward(self: Any, *arguments: Any) -> Any:
        result = self.model(**dict(zip(inputs, arguments, strict=True)), **options)
        return getattr(result, "logits", result)

    wrapper = type("Logits", (torch.nn.Module,), dict(forward=forward))()
    wrapper.model = model.to(torch.bfloat16) if bf16 else model
    with torch.no_grad(), redirect_stdout(sys.stderr):
        torch.onnx.export(
            wrapper.eval(),
            tuple(x.bfloat16() if bf16 and x.is_floating_point() else x for x in inputs.values()),
            folder / "model.onnx",
            input_names=list(inputs),
            output_names=["logits"],
            dynamo=exporter == "dynamo",
            opset_version=18 if exporter == "dynamo" else 17,
            verbose=False,
        )
    return {name: x.numpy() for name, x in inputs.items()}


def catalogue() -> dict[str, Maker]:
    """Every model by name. The hub decides which variants of MiniLM there are."""
    makers: dict[str, Maker] = {}
    for file in fnmatch.filter(list_repo_files(MINILM), "onnx/*.onnx"):
        makers[Path(file).stem.replace("model", "minilm").replace("_", "-")] = partial(fetch_minilm, file)
    for name, load in dict(resnet18=load_resnet, t5=load_t5, whisper=load_whisper).items():
        for exporter in ("script", "dynamo"):
            makers[f"{name}-{exporter}"] = partial(export, load, exporter, False)
    makers["t5-dynamo-bf16"] = partial(export, load_t5, "dynamo", True)
    return makers


def reference_of(name: str) -> str:
    """The model that gives the right answers. ONNX Runtime cannot run a bf16 one, so that has its f32 twin."""
    return name.removesuffix("-bf16")


def ensure(folder: Path, make: Maker) -> None:
    """The inputs are written last, so they mark a finished folder."""
    if not (folder / "inputs.npz").exists():
        folder.mkdir(parents=True, exist_ok=True)
        feeds: dict[str, Any] = make(folder)
        np.savez(folder / "inputs.npz", **feeds)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    known = catalogue()
    for chosen in sys.argv[2:] or known:
        ensure(Path(sys.argv[1]) / chosen, known[chosen])
