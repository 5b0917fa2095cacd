"""Every code of every format, and the edges from f32 and f64, against ml_dtypes.

core/numeric stands alone, so it is compiled here as a shared library and called directly.
"""

import ctypes
import os
import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
F32, F64 = 1, 11
FORMATS = {
    10: np.float16,
    16: ml_dtypes.bfloat16,
    17: ml_dtypes.float8_e4m3fn,
    18: ml_dtypes.float8_e4m3fnuz,
    19: ml_dtypes.float8_e5m2,
    20: ml_dtypes.float8_e5m2fnuz,
    23: ml_dtypes.float4_e2m1fn,
    24: ml_dtypes.float8_e8m0fnu,
    27: ml_dtypes.float6_e2m3fn,
    28: ml_dtypes.float6_e3m2fn,
}
BITS = {F32: 32, F64: 64} | {number: ml_dtypes.finfo(kind).bits for number, kind in FORMATS.items()}
each_format = pytest.mark.parametrize("number", FORMATS, ids=lambda number: FORMATS[number].__name__)
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.fixture(scope="module")
def convert(tmp_path_factory):
    path = tmp_path_factory.mktemp("numeric") / "numeric.so"
    sources = sorted((ROOT / "core/numeric").glob("*.c"))
    flags = ["-std=c11", "-O2", "-shared", "-fPIC", f"-I{ROOT}"]
    subprocess.run([os.environ.get("CC", "cc"), *flags, *sources, "-o", path, "-lm"], check=True)
    library = ctypes.CDLL(str(path))

    def run(source, data, target, count, saturate=False):
        out = ctypes.create_string_buffer((count * BITS[target] + 7) // 8)
        library.mt_convert(source, data, target, out, ctypes.c_size_t(count), int(saturate))
        return out.raw

    return run


def code_type(number):
    return np.uint16 if BITS[number] == 16 else np.uint8


def every_code(number):
    return np.arange(1 << BITS[number]).astype(code_type(number))


def pack(codes, bits):
    rows = np.unpackbits(codes.view(np.uint8), bitorder="little").reshape(len(codes), -1)
    return np.packbits(rows[:, :bits], bitorder="little").tobytes()


def narrowed(convert, values, number, saturate=False):
    """The values after our conversion, decoded by ml_dtypes."""
    data = convert(F32 if values.dtype == np.float32 else F64, values.tobytes(), number, len(values), saturate)
    stream = np.unpackbits(np.frombuffer(data, np.uint8), bitorder="little", count=len(values) * BITS[number])
    codes = np.packbits(stream.reshape(len(values), -1), axis=1, bitorder="little")
    return codes.view(FORMATS[number]).ravel().astype(np.float32)


def assert_same(got, want):
    np.testing.assert_array_equal(got, want)
    np.testing.assert_array_equal(np.signbit(got[got == 0]), np.signbit(want[got == 0]))


def magnitudes(number):
    values = every_code(number).view(FORMATS[number]).astype(np.float64)
    return np.unique(np.abs(values[np.isfinite(values)]))


def edges(number):
    """Every value and every tie with the f32 on either side, in both signs, and random bits."""
    values = magnitudes(number)
    ties = np.append((values[1:] + values[:-1]) / 2, values[-1] + (values[-1] - values[-2]) / 2)
    exact = np.concatenate([values, ties, [0, np.inf]]).astype(np.float32)
    near = np.concatenate([exact, np.nextafter(exact, np.float32(0)), np.nextafter(exact, np.float32(np.inf))])
    noise = np.random.default_rng(number).integers(0, 1 << 32, 100_001, np.uint32).view(np.float32)
    result = np.concatenate([near, -near, noise])
    if FORMATS[number] is ml_dtypes.float8_e8m0fnu:  # ml_dtypes rounds these up, though 2^-127 is nearer
        result = result[~((result > 2.0**-127) & (result < 1.5 * 2.0**-127))]
    return result[~np.isnan(result)]


@each_format
def test_every_code_decodes_and_encodes_back(convert, number):
    codes = every_code(number)
    want = codes.view(FORMATS[number]).astype(np.float32)
    for wide, kind in ((F32, np.float32), (F64, np.float64)):
        got = np.frombuffer(convert(number, pack(codes, BITS[number]), wide, len(codes)), kind)
        assert_same(got, want)
        assert_same(narrowed(convert, got, number), want)


@each_format
def test_edges_from_f32(convert, number):
    values = edges(number)
    assert_same(narrowed(convert, values, number), values.astype(FORMATS[number]).astype(np.float32))


@each_format
def test_saturation_clips_to_the_range(convert, number):
    values, limits = edges(number), ml_dtypes.finfo(FORMATS[number])
    clipped = np.clip(values, np.float32(limits.min), np.float32(limits.max))
    assert_same(narrowed(convert, values, number, True), clipped.astype(FORMATS[number]).astype(np.float32))


@each_format
def test_f64_rounds_once(convert, number):
    """An f64 next to a tie would become the tie on a way through f32."""
    values = magnitudes(number)
    ties = (values[1:] + values[:-1]) / 2
    assert_same(narrowed(convert, np.nextafter(ties, 0), number), values[:-1])
    assert_same(narrowed(convert, np.nextafter(ties, np.inf), number), values[1:])
