/* The forms of float8 that only one vendor's runtime knows: PopART's, TensorRT's and GemmFloat8. */
#ifndef MT_FLOAT8_DIALECTS_H
#define MT_FLOAT8_DIALECTS_H

#include "core/graph/graph.h"

enum { MT_GEMM_SCALE_A = 3, MT_GEMM_SCALE_B = 4 };

/* Whose form the node is ("PopART"), or NULL for a standard node and for one with a float8 error. */
const char *mt_fp8_dialect(const mt_graph *graph, const mt_node *node);

/* Why fp8-lower skips a node that has a dialect, or NULL. */
const char *mt_fp8_lower_refusal(mt_arena *arena, const mt_graph *graph, const mt_node *node);

/* Whether it is the second node of a TensorRT pair, which is lowered and reported with the first. */
bool mt_vendor_follows(const mt_graph *graph, const mt_node *node);

/* The slot of the scale that a GemmFloat8 lacks though it has the other, or 0. */
size_t mt_missing_gemm_scale(const mt_graph *graph, const mt_node *node);

/* The log2 scale of a sound power-of-two-scaled operator, or NULL. */
const mt_value *mt_log2_scale_of(const mt_graph *graph, const mt_node *node);

/* The same, if it is no constant and nothing checks its range. */
const mt_value *mt_unguarded_scale(const mt_graph *graph, const mt_node *node);

/* Whether a log2 scale is a known number: a constant, or one that inference followed, such as the -s that
 * undoes s. `type` is the scale's, in the snapshot or in one call of its function. */
bool mt_known_exponent(const mt_graph *graph, const mt_value *scale, const mt_type *type, double *out);
bool mt_log2_scale_fits(double exponent);

#endif
