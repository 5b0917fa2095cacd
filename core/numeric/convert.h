/* Exact conversion between element types: to nearest, ties to even, with the range tested after rounding.
 * Stored elements are packed as in ONNX's raw_data (little-endian, sub-byte types from the low bits up) and
 * may be unaligned. Nothing here allocates, and all of it is thread-safe. */
#ifndef MT_NUMERIC_CONVERT_H
#define MT_NUMERIC_CONVERT_H

#include "core/numeric/dtype.h"

/* What happens to a float beyond the target's range. */
typedef enum {
    MT_OVERFLOW, /* it becomes inf, or NaN in a format without inf, or the largest value in one with neither
                  */
    MT_SATURATE, /* it becomes the largest finite value, and so does inf */
} mt_overflow;

/* The value of `dtype` that `value` converts to. Integers truncate and clamp; NaN gives them 0. */
double mt_round(mt_dtype dtype, double value, mt_overflow overflow);

/* Rounds f32 values to a float type, leaving them in f32. `out` may be `in`. */
void mt_round_floats(mt_dtype dtype, const float *in, float *out, size_t count, mt_overflow overflow);

/* Converts `count` packed elements between any two real types (floats, integers, bool), rounding once.
 * Between integer types it is exact where the value fits. The buffers must not overlap. */
void mt_convert(mt_dtype from, const void *in, mt_dtype to, void *out, size_t count, mt_overflow overflow);

#endif
