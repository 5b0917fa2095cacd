/* The data of a quantised weight. Every tensor here is lazy: nothing is unpacked or copied until it is read.
 */
#ifndef MT_ANALYSIS_QUANT_DATA_H
#define MT_ANALYSIS_QUANT_DATA_H

#include "core/analysis/quant.h"

typedef struct {
    /* For mt_tensor_derive, from numbers to codes; set `dequantize` for the way back. Its scales are plain
     * factors with the second scale in them, and its zero points have one element each. */
    mt_recipe recipe;
    const mt_tensor *codes;   /* of the type `element`, one for each number, without padding */
    const mt_tensor *numbers; /* f32, in the same shape; see `transposed` in the view */
    const mt_tensor *wide;    /* what the codes are made from, where the file holds that and not them */
} mt_quant_data;

/* NULL on success, else why there is none: "its scale 's' is computed at run time". An initializer that a
 * caller may override counts with its default. */
const char *mt_quant_read(mt_arena *arena, const mt_graph *graph, const mt_quant *quant, mt_quant_data *out);

/* Only the recipe, for codes of this shape: it serves an activation too. */
const char *mt_quant_recipe(mt_arena *arena, const mt_graph *graph, const mt_quant *quant, uint32_t rank,
                            const int64_t *dims, mt_recipe *out);

/* The same without its slicing, where the shape is not known yet. */
const char *mt_quant_factors(mt_arena *arena, const mt_graph *graph, const mt_quant *quant, mt_recipe *out);

/* The least and the largest number that integer codes under one constant scale can stand for. */
bool mt_quant_bounds(mt_arena *arena, const mt_graph *graph, const mt_quant *quant, double *low,
                     double *high);

/* The relative L2 error that rounding to these codes explains, judged from the steps between them in a sample
 * of 16,384. Clipping is not in it. NaN if all are zero. */
double mt_quant_rounding_error(const mt_quant_data *data);

/* How many elements are at either end of i32, and the index of the first; 0 for a tensor of another type. */
uint64_t mt_count_at_i32_limit(const mt_tensor *codes, uint64_t *first_found);

/* How many of its type's bit patterns a readable tensor uses. Both are 0 for a type of over 16 bits. Stops
 * reading once it has seen them all; reports progress, so it may unwind. */
typedef struct {
    uint32_t used, possible;
} mt_levels;

mt_levels mt_count_levels(const mt_tensor *codes);

#endif
