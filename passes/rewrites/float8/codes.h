/* Choosing float8 scales, and judging how well a weight uses its format. fp8-quantize and the audit share
 * this, so the audit never objects to what the pass made. */
#ifndef MT_FLOAT8_CODES_H
#define MT_FLOAT8_CODES_H

#include "core/graph/tensor.h"

enum { MT_LEAST_HEADROOM = 16 }; /* a peak this far below the limit wastes the format */

/* Counts over a sample: the whole of a tensor of up to 262,144 elements, else that many in even spacing. */
typedef struct {
    double coverage; /* the share of the tensor that was seen */
    double peak;     /* the largest finite magnitude */
    uint64_t seen, zero, subnormal, not_finite;
    uint64_t at_max, below_max; /* at the largest magnitude, and at the next one down */
} mt_code_census;

/* `tensor` is readable and float8. */
mt_code_census mt_count_codes(const mt_tensor *tensor);

/* Whether more elements have the largest code than scaling explains: each of `slices` scales puts its own
 * peak there, and smooth data puts fewer there than at the next code down. */
bool mt_codes_pile_up(const mt_code_census *census, uint64_t slices);

/* The scale, a value of `scale_type`, that takes `peak` to the top of `format`. It is never subnormal. */
double mt_scale_for(double peak, mt_dtype format, mt_dtype scale_type, bool pow2);

/* Whether `other` is the positive `scale`, but for rounding to a half type. */
bool mt_scales_agree(double scale, double other);

/* How far a slice reaches above 0 and below it. One of the two is inf if a number is not finite. */
typedef struct {
    float above, below;
} mt_reach;

const mt_reach *mt_slice_reaches(mt_arena *arena, const mt_tensor *tensor, const mt_slicing *slicing);

/* The largest magnitude in each slice, or inf if one is not finite. Reads everything. */
const float *mt_slice_peaks(mt_arena *arena, const mt_tensor *tensor, const mt_slicing *slicing);

/* Fits a scale of `scale_type` to each slice of a weight. Gives NULL, or why it cannot be stored in `format`.
 */
const char *mt_fit_scales(mt_arena *arena, const mt_tensor *weight, mt_dtype format, mt_dtype scale_type,
                          bool pow2, const mt_slicing *slicing, float **out);

/* Whether dequantising the peak would leave the type's range, as rounding up can at the very top of f16. */
bool mt_comes_back_infinite(double peak, double scale, mt_dtype format, mt_dtype dtype);

/* The weight divided by a scale for each slice, and saturated. It has its own copy of the scales. */
const mt_tensor *mt_quantized(mt_arena *arena, const mt_tensor *weight, mt_dtype format,
                              const mt_slicing *slicing, const float *scales);

/* Relative L2 error, over the sample, of a tensor that was derived with scales. */
double mt_quantized_error(mt_arena *arena, const mt_tensor *quantized);

#endif
