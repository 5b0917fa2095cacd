/* Exact conversion between element types: to nearest, ties to even, with the range tested after rounding.
 * Stored elements are packed as in ONNX's raw_data (little-endian, sub-byte types from the low bits up) and
 * may be unaligned. Nothing here allocates, and all of it is thread-safe. */
#ifndef MT_NUMERIC_CONVERT_H
#define MT_NUMERIC_CONVERT_H

#include "core/numeric/dtype.h"

/* What happens to a float beyond the target's range. In a format without NaN, NaN becomes the largest value.
 * e8m0 has neither zero nor sign, so such values are beyond its range too; saturating, they become its least.
 */
typedef enum {
    MT_OVERFLOW, /* it becomes inf; without inf, NaN; with neither, the largest value */
    MT_SATURATE, /* it becomes the largest finite value, and so does inf */
} mt_overflow;

/* The value of `dtype` that `value` converts to. Integers truncate and clamp; NaN gives them 0. */
double mt_round(mt_dtype dtype, double value, mt_overflow overflow);

/* Whether `value` is finite and rounds past the largest magnitude of a float type. */
bool mt_overflows(mt_dtype dtype, double value);

/* Whether `value` is not zero and rounds to zero in a float type. */
bool mt_underflows(mt_dtype dtype, double value);

/* The largest N for which `peak` * 2^N does not overflow a float type; 0 unless `peak` is finite and above 0.
 */
int mt_fitting_log2_scale(mt_dtype dtype, double peak);

/* Rounds f32 values to a float type, leaving them in f32. `out` may be `in`. */
void mt_round_floats(mt_dtype dtype, const float *in, float *out, size_t count, mt_overflow overflow);

/* Converts `count` packed elements between any two real types (floats, integers, bool), rounding once.
 * Between integer types it is exact where the value fits. The buffers must not overlap. */
void mt_convert(mt_dtype from, const void *in, mt_dtype to, void *out, size_t count, mt_overflow overflow);

#endif
