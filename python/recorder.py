"""Saves what a program feeds ONNX Runtime. `mantissa record` puts this on PYTHONPATH as sitecustomize.py.

It runs in every Python that the program starts, from 3.8 on, so it imports next to nothing until ONNX Runtime is
loaded. It never prints or raises: what it cannot save is listed in the folder's problems.txt.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping
    from typing import Any

HOME = os.path.dirname(os.path.abspath(__file__))  # the processes of one recording share their counts here
FOLDER = os.environ.get("MANTISSA_RECORD_FOLDER", "")
MOST_CALLS = int(os.environ.get("MANTISSA_RECORD_CALLS", "1"))
MOST_BYTES = 2 << 30  # of one model's calls
SESSIONS = "onnxruntime.capi.onnxruntime_inference_collection"
WITH_OWN_MEMORY = ("CUDA", "Tensorrt", "NvTensorRT", "ROCM", "MIGraphX", "Dml", "CANN", "WebGpu")  # providers
BITS = {16: "uint16", 17: "uint8", 18: "uint8", 19: "uint8", 20: "uint8"}  # bf16 and float8, by ONNX's numbers


def update(change: Callable[[dict[str, Any]], Any]) -> Any:
    """Lets `change` alter the state of the recording, with other threads and processes shut out."""
    import fcntl
    import json

    with open(os.open(os.path.join(HOME, "state.json"), os.O_RDWR | os.O_CREAT, 0o600), "r+") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        try:
            state = json.loads(file.read() or '{"models": {}, "problems": []}')
            result = change(state)
            file.seek(0)
            file.write(json.dumps(state))
            file.truncate()  # which also flushes
            return result
        finally:
            fcntl.flock(file, fcntl.LOCK_UN)  # closing would not do, had another thread forked meanwhile


def attempt(what: str, action: Callable[..., Any], *args: Any, **options: Any) -> Any:
    """What `action` returns; None if it fails."""
    try:
        return action(*args, **options)
    except Exception as error:
        line = f"{what}: {error}"

    def note(state: dict[str, Any]) -> None:
        if line not in state["problems"] and len(state["problems"]) < 100:
            state["problems"].append(line)
            with open(os.path.join(FOLDER, "problems.txt"), "a") as file:
                print(line, file=file)

    try:
        return update(note)
    except Exception:  # the recording is over, or the disk is full
        return None


def open_model(state: dict[str, Any], source: str) -> dict[str, Any]:
    """Numbers go on from an earlier recording's, whose files stay."""
    if source not in state["models"]:
        stem = os.path.splitext(os.path.basename(source))[0]
        other = f"{os.path.basename(os.path.dirname(source))}-{stem}"
        taken = {model["folder"] for model in state["models"].values()}
        folders = (os.path.join(FOLDER, name) for name in (stem, other, f"{other}-{len(taken) + 1}"))
        folder = next(each for each in folders if each not in taken)
        os.makedirs(folder, exist_ok=True)
        first = 1 + max((int(name[:-4]) for name in os.listdir(folder) if name[:-4].isdecimal()), default=0)
        state["models"][source] = {"folder": folder, "first": first, "calls": 0, "kept": []}
    model: dict[str, Any] = state["models"][source]
    return model


def choose(source: str) -> str | None:
    """The file for this call, if it is to be kept. All calls have the same chance (reservoir sampling)."""
    import random

    def count(state: dict[str, Any]) -> str | None:
        model = open_model(state, source)
        call, room = model["calls"], model.get("room", MOST_CALLS)
        model["calls"] += 1
        wanted = len(model["kept"]) < room or random.Random(call).randrange(call) < room - 1
        return os.path.join(model["folder"], f"{model['first'] + call:06}.npz") if wanted else None

    path: str | None = update(count)
    return path


def keep(source: str, path: str, arrays: Mapping[str, Any]) -> None:
    """Writes the call, and drops others while there are too many. The first stays: it has a decoder's prompt."""
    import random
    import zipfile

    import numpy

    def admit(state: dict[str, Any]) -> None:
        model = open_model(state, source)
        kept, chance = model["kept"], random.Random(os.path.basename(path))
        size = os.path.getsize(aside)
        while len(kept) > 1 and (len(kept) >= MOST_CALLS or size + sum(each[1] for each in kept) > MOST_BYTES):
            model["room"] = len(kept)
            dropped = kept.pop(chance.randrange(1, len(kept)))[0]
            attempt("dropping a call", os.remove, dropped)
        if len(kept) < MOST_CALLS:
            os.replace(aside, path)
            kept.append((path, size))

    aside = os.path.join(os.path.dirname(path), f".{os.path.basename(path)}")
    try:
        with zipfile.ZipFile(aside, "w") as archive:  # numpy.savez cannot take an input named "file"
            for name, array in arrays.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    numpy.save(member, array, allow_pickle=False)
        update(admit)
    finally:
        if os.path.exists(aside):
            os.remove(aside)


def read_memory(session: Any, device: str, device_id: int, element: Any, shape: Any, address: int) -> Any:
    """ONNX Runtime copies from any device to numpy only what is bound as an output."""
    import numpy

    element = numpy.dtype(BITS[element]) if isinstance(element, int) and element in BITS else element
    binding = session.io_binding()
    output = next(each.name for each in session.get_outputs() if each.type.startswith("tensor"))
    binding.bind_output(output, device, device_id, element, shape, address)
    return binding.copy_outputs_to_cpu()[0]


def copy_of(session: Any, value: Any) -> Any:
    import numpy

    if callable(value):
        value = value()
    elif hasattr(value, "is_tensor") and hasattr(value, "element_type") and value.element_type() in BITS:
        value = read_memory(session, value.device_name(), 0, value.element_type(), value.shape(), value.data_ptr())
    elif hasattr(value, "is_tensor"):
        value = value.numpy()
    array = numpy.array(value)
    if array.dtype.kind in "OSU":
        raise TypeError("it is not a tensor of numbers")
    return array


def before_run(session: Any, feeds: Mapping[str, Any]) -> Callable[[], None] | None:
    """Copies the feeds now, as a run may write over them, and returns what saves them once it has succeeded."""
    source = session._mantissa_source
    path = choose(source)
    if not path:
        return None
    copies = {
        name: attempt(f"{source}: input '{name}'", copy_of, session, value)
        for name, value in feeds.items()
        if value is not None
    }
    return lambda: keep(source, path, {name: array for name, array in copies.items() if array is not None})


# Each of these takes the arguments of the method that it comes before, and may return what is to follow it.


def on_open(session: Any, path_or_bytes: Any, *_: Any, **__: Any) -> None:
    import zlib

    if isinstance(path_or_bytes, bytes):
        session._mantissa_source = f"model-{zlib.crc32(path_or_bytes):08x}"
    else:
        session._mantissa_source = os.path.abspath(path_or_bytes)


def on_run(session: Any, output_names: Any, input_feed: Any, *_: Any, **__: Any) -> Any:
    return before_run(session, input_feed)


def on_run_values(session: Any, output_names: Any, input_dict_ort_values: Any, *_: Any, **__: Any) -> Any:
    return before_run(session, input_dict_ort_values)


def on_run_bound(session: Any, iobinding: Any, *_: Any, **__: Any) -> Any:
    return before_run(session, iobinding._mantissa_feeds)


def on_binding(binding: Any, session: Any) -> None:
    import weakref

    binding._mantissa_session, binding._mantissa_feeds = weakref.proxy(session), {}


def bound(binding: Any, name: str, value: Any, on_cpu: bool) -> Callable[[], None]:
    """Bound memory is read when the session runs. But a device copies the CPU's at once, and then so must we."""

    def note() -> None:
        session, feeds = binding._mantissa_session, binding._mantissa_feeds
        feeds[name] = None
        at_once = on_cpu and any(each.startswith(WITH_OWN_MEMORY) for each in session.get_providers())
        feeds[name] = copy_of(session, value) if at_once else value

    return note


def on_bind_array(binding: Any, name: str, arr_on_cpu: Any) -> Any:
    return bound(binding, name, arr_on_cpu, True)


def on_bind_value(binding: Any, name: str, ortvalue: Any) -> Any:
    return bound(binding, name, ortvalue, False)


def on_bind_memory(
    binding: Any, name: str, device_type: str, device_id: int, element_type: Any, shape: Any, buffer_ptr: int
) -> Any:
    memory = binding._mantissa_session, device_type, device_id, element_type, tuple(shape), buffer_ptr
    return bound(binding, name, lambda: read_memory(*memory), device_type == "cpu")


def on_unbind(binding: Any) -> None:
    binding._mantissa_feeds.clear()


def wrap(owner: type, name: str, before: Callable[..., Any]) -> None:
    import functools

    method = getattr(owner, name)

    @functools.wraps(method)
    def wrapper(*args: Any, **options: Any) -> Any:
        after = attempt(name, before, *args, **options)
        try:
            result = method(*args, **options)
        except BaseException as error:
            error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next  # without this frame
            raise
        if after:
            attempt(name, after)
        return result

    setattr(owner, name, wrapper)


def watch(module: Any) -> None:
    hooks: list[tuple[type, str, Callable[..., Any]]] = [
        (module.InferenceSession, "__init__", on_open),
        (module.Session, "run", on_run),
        (module.Session, "run_async", on_run),
        (module.Session, "run_with_ort_values", on_run_values),
        (module.Session, "run_with_iobinding", on_run_bound),
        (module.IOBinding, "__init__", on_binding),
        (module.IOBinding, "bind_cpu_input", on_bind_array),
        (module.IOBinding, "bind_ortvalue_input", on_bind_value),
        (module.IOBinding, "bind_input", on_bind_memory),
        (module.IOBinding, "clear_binding_inputs", on_unbind),
    ]
    for owner, name, before in hooks:
        if hasattr(owner, name):
            wrap(owner, name, before)


class Finder:
    """Lets ONNX Runtime load as it would, when the program asks for it, and then watches it."""

    def find_spec(self, name: str, *_: Any) -> Any:
        if name != SESSIONS:
            return None
        import importlib.util

        sys.meta_path.remove(self)
        spec: Any = importlib.util.find_spec(name)
        if spec:
            self.loader, spec.loader = spec.loader, self
        return spec

    def create_module(self, spec: Any) -> Any:
        return self.loader.create_module(spec)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self.loader
        self.loader.exec_module(module)
        attempt("watching ONNX Runtime", watch, module)


def start() -> None:
    """Then steps aside for the sitecustomize that this one hides."""
    if FOLDER:
        sys.meta_path.insert(0, Finder())
    sys.path[:] = [entry for entry in sys.path if entry != HOME]
    this = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this)


if __name__ == "sitecustomize":
    start()
