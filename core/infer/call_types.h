/* A value in a function has no type where the calls disagree. These give all the types that it takes. */
#ifndef MT_INFER_CALL_TYPES_H
#define MT_INFER_CALL_TYPES_H

#include "core/graph/graph.h"

/* By value id, the element types that the calls give such values; the bit of MT_UNKNOWN stands for a call
 * that gives none. */
const mt_dtype_set *mt_call_types(mt_arena *arena, const mt_graph *graph);

/* The element types that a value may have: its own, else those in `calls`. Both may be NULL. */
mt_dtype_set mt_possible_types(const mt_dtype_set *calls, const mt_value *value);

/* The only member of a set, or MT_UNKNOWN. */
mt_dtype mt_only_type(mt_dtype_set types);

#endif
