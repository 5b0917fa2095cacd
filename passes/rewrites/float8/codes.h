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

/* The recipe that divides by one scale, or by one for each index along `axis`. */
mt_recipe mt_scaling_recipe(const mt_tensor *tensor, const float *scales, uint64_t count, uint32_t axis);

/* The largest magnitude under each of the recipe's scales, or inf if one is not finite. Reads everything. */
const float *mt_slice_peaks(mt_arena *arena, const mt_tensor *tensor, const mt_recipe *recipe);

/* Relative L2 error, over the sample, of a tensor that was derived with scales. */
double mt_quantized_error(const mt_tensor *quantized);

#endif
