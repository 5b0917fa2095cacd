/* What no input can make a value exceed, from the weights and the operators alone (docs/bounds.md).
 *
 * A bound holds in exact arithmetic, for finite inputs of the declared shapes. It may be unknown, and is
 * never wrong. A weight that a caller may override counts as an input.
 *
 * Nothing is worked out until it is asked for, and then only what the answer depends on: a question goes back
 * no further than the normalisations before it. Answers are kept. One thread asks at a time. Questions read
 * weights and report progress, so they may unwind, after which the whole is to be discarded. */
#ifndef MT_ANALYSIS_BOUNDS_H
#define MT_ANALYSIS_BOUNDS_H

#include "core/analysis/flow.h"

/* An end that is not known is infinite. Neither is NaN. */
typedef struct {
    double low, high;
} mt_span;

typedef struct mt_bounds mt_bounds;

/* All zero is no limit. Beyond a limit bounds are looser, and as sound. */
typedef struct {
    uint32_t reach;    /* the values that one question may look at */
    uint64_t elements; /* the work of all questions together, in weights' elements read */
} mt_bounds_effort;

mt_bounds *mt_bounds_new(mt_arena *arena, const mt_flow *flow, mt_bounds_effort effort);

/* What the user knows of an input. Before the first question. */
void mt_bounds_assume(mt_bounds *bounds, const mt_value *input, mt_span span);

/* Of all its elements, at every call and on every trip. `value` may be NULL. */
mt_span mt_span_of(mt_bounds *bounds, const mt_value *value);

/* The same as a magnitude; inf if none is known. */
double mt_bound_of(mt_bounds *bounds, const mt_value *value);

/* A magnitude that no sum inside the node exceeds, whatever the order of its terms: a product's partial sums,
 * a mean's total, attention's scores, a normalisation's sum of squares. 0 without MT_SUMS; inf if none is
 * known. */
double mt_bound_of_sums(mt_bounds *bounds, const mt_node *node);

/* How many elements make one sum of a reduction, a pool, a softmax or a normalisation; NaN if not known. */
double mt_terms_of(const mt_graph *graph, const mt_node *node);

/* Whether a limit on the elements has made some bound looser. */
bool mt_bounds_were_cut_short(const mt_bounds *bounds);

/* Whether a bound proves that its value fits a float type, with room for the rounding on the way to it. */
bool mt_bound_fits(double bound, mt_dtype dtype);

/* A finite bound in three digits, rounded up so that it is still one. */
const char *mt_bound_text(mt_arena *arena, double bound);

#endif
