/* Shapes and attributes that cannot go together. Inference says "unknown" where they clash; this says why. */
#ifndef MT_INFER_VERIFY_H
#define MT_INFER_VERIFY_H

#include "core/graph/graph.h"

/* What is wrong with the node for any inputs of the model ("shapes that do not broadcast"), or NULL. Only
 * sizes that are known as numbers count, and only the common operators of the default domain are judged. */
const char *mt_shape_error_of(const mt_graph *graph, const mt_node *node);

/* "Add 'a' gets shapes that do not broadcast, 'x' being [2,3], 'b' being [4]" */
const char *mt_misfit_text(mt_arena *arena, const mt_graph *graph, const mt_node *node, const char *misfit);

/* Whether a node that cannot fit does run in ONNX Runtime for inputs that leave one of its operands empty, as
 * a cache is at the first step. */
bool mt_fits_with_an_empty_part(const mt_graph *graph, const mt_node *node);

/* The type whose shape contradicts the value's declared one, or NULL: the inferred type, or that of an
 * input's default, which is made in `arena`. `value` may be NULL. */
const mt_type *mt_contradicting_type(mt_arena *arena, const mt_value *value);

#endif
