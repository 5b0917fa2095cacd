"""Fetches or exports one of the models of the trials, and makes real inputs for it.

usage: trial_models.py NAME FOLDER

FOLDER gets model.onnx, one sample in tuning.npz and others in unseen/. A model that reads text also gets calibration/.
"""

import io
import json
import shutil
import subprocess
import sys
import tempfile
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import numpy as np
import onnxruntime as ort

Feeds = dict[str, Any]
Samples = dict[str, Feeds]  # by path, without .npz

SENTENCES = [
    "The committee postponed its decision until the auditors had finished their report.",
    "Tell me a story about a small boat that drifted past the harbour wall at dawn.",
    "Answer the question: why does water boil at a lower temperature on a mountain?",
    "Translate to German: seven trains left the station before the snow began to fall.",
]
PROSE = """The harbour town woke slowly in winter. Fishermen mended their nets in the sheds, children walked to school
along the sea wall, and the baker, who had been up since four, set out loaves in the window. Nobody paid much attention
to the stranger who stepped off the morning train. She carried one small suitcase and a letter that she had read so many
times that the paper had gone soft. Plants turn sunlight, water and carbon dioxide into sugar, and release oxygen as
they do so. The process takes place in the leaves, where a green pigment absorbs red and blue light. To make the soup,
chop two onions and fry them gently in butter until they are soft. Add the carrots and enough stock to cover them, then
leave the pan on a low heat for half an hour. A bank lends most of the money that its customers deposit, and keeps only
a small part in reserve. If too many of them ask for their savings on the same day, even a sound bank can fail. The
match was decided in the last minute, when a defender who had not scored all season headed the ball past the keeper from
a corner."""
LICENCES = ["GPL-3", "Apache-2.0"]
MANUAL_PAGES = ["objects", "execmodel", "exceptions", "truth", "naming", "debugger"]
PHOTOS = ["astronaut", "chelsea", "coffee", "rocket"]


@dataclass
class Model:
    repository: str
    task: str  # Optimum's; empty if the repository has the ONNX file
    file: str
    samples: Callable[["Model", Path], Samples]
    gives_tokens: bool = False


def first_and_unseen(samples: list[Feeds]) -> Samples:
    return {f"unseen/{n}" if n else "tuning": feeds for n, feeds in enumerate(samples)}


def texts(model: Model, path: Path) -> Samples:
    from transformers import AutoConfig, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(model.repository)
    declared = {i.name: i.shape for i in ort.InferenceSession(path).get_inputs()}

    def feeds(text: str, start: int = 0) -> Feeds:
        ids = np.array([tokenizer(" ".join(text.split())).input_ids[:256]], np.int64)
        known = dict(input_ids=ids, attention_mask=np.ones_like(ids), token_type_ids=np.zeros_like(ids))
        known["position_ids"] = start + np.arange(ids.shape[1])[None]
        return {  # the rest is an empty cache
            name: known[name] if name in known else np.zeros((1, shape[1], 0, shape[3]), np.float32)
            for name, shape in declared.items()
        }

    pages = [Path("/usr/share/common-licenses", name).read_text()[600:] for name in LICENCES]
    pages += [topics[name] for name in MANUAL_PAGES]
    samples = {f"calibration/{n}": feeds(page[:3000]) for n, page in enumerate(pages)}
    samples["unseen/long"] = feeds(PROSE)
    if "position_ids" in declared:
        positions = AutoConfig.from_pretrained(model.repository).max_position_embeddings
        samples["unseen/late"] = feeds(SENTENCES[1], positions * 3 // 4)
    return samples | first_and_unseen([feeds(text) for text in SENTENCES])


def photos(model: Model, _: Path) -> Samples:
    from skimage import data
    from transformers import AutoImageProcessor

    prepare = AutoImageProcessor.from_pretrained(model.repository)
    return first_and_unseen([dict(prepare(getattr(data, name)(), return_tensors="np")) for name in PHOTOS])


def speech(model: Model, _: Path) -> Samples:
    import soundfile
    from scipy.signal import resample_poly
    from transformers import AutoFeatureExtractor

    prepare = AutoFeatureExtractor.from_pretrained(model.repository)

    def feeds(text: str) -> Feeds:
        sound, rate = soundfile.read(io.BytesIO(subprocess.check_output(["espeak-ng", "--stdout", text])))
        return dict(prepare(resample_poly(sound, 16000, rate)[:40000], sampling_rate=16000, return_tensors="np"))

    return first_and_unseen([feeds(text) for text in SENTENCES])


def phonemes(model: Model, _: Path) -> Samples:
    """The opening words of each sentence, with both of Piper's noises off so that two runs can be compared."""
    from huggingface_hub import hf_hub_download

    table = json.loads(Path(hf_hub_download(model.repository, f"{model.file}.json")).read_text())["phoneme_id_map"]

    def feeds(text: str) -> Feeds:
        spoken = subprocess.check_output(["espeak-ng", "-q", "--ipa", "-v", "en-us", text], text=True)
        symbols = [s for s in unicodedata.normalize("NFD", " ".join(spoken.split())) if s in table]
        ids = [code for symbol in "_".join(["^", *symbols, "$"]) for code in table[symbol]]
        return dict(input=np.array([ids]), input_lengths=np.array([len(ids)]), scales=np.array([0, 1, 0], np.float32))

    return first_and_unseen([feeds(" ".join(text.split()[:3])) for text in SENTENCES])


MODELS = {
    "minilm": Model("sentence-transformers/all-MiniLM-L6-v2", "feature-extraction", "model.onnx", texts),
    "flan-t5-small": Model("google/flan-t5-small", "text2text-generation", "encoder_model.onnx", texts),
    "smollm2": Model("HuggingFaceTB/SmolLM2-135M-Instruct", "text-generation-with-past", "model.onnx", texts, True),
    "resnet50": Model("microsoft/resnet-50", "image-classification", "model.onnx", photos),
    "dinov2": Model("facebook/dinov2-small", "feature-extraction", "model.onnx", photos),
    "whisper-tiny": Model("openai/whisper-tiny", "automatic-speech-recognition", "encoder_model.onnx", speech),
    "piper": Model("rhasspy/piper-voices", "", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx", phonemes),
}


def fetch(model: Model, path: Path) -> None:
    from huggingface_hub import hf_hub_download

    if not model.task:
        shutil.copyfile(hf_hub_download(model.repository, model.file), path)
        return
    with tempfile.TemporaryDirectory(dir=path.parent) as exported:
        options = ["--task", model.task, "--library-name", "transformers", "--no-post-process"]
        exporter = [sys.executable, "-m", "optimum.commands.optimum_cli", "export", "onnx"]
        subprocess.run([*exporter, "-m", model.repository, *options, exported], check=True)
        Path(exported, model.file).rename(path)


def main(name: str, folder: Path) -> None:
    model, path = MODELS[name], folder / "model.onnx"
    folder.mkdir(parents=True, exist_ok=True)
    if not path.exists():
        fetch(model, path)
    samples = model.samples(model, path)
    for stem in sorted(samples, key=lambda stem: stem == "tuning"):  # last, as it marks a finished folder
        (folder / stem).parent.mkdir(exist_ok=True)
        np.savez(folder / f"{stem}.npz", **samples[stem])


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
