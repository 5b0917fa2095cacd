/* The float8 errors that fp8-repair mends, for the rules that report them. */
#ifndef MT_FLOAT8_REPAIR_H
#define MT_FLOAT8_REPAIR_H

#include "core/analysis/flow.h"

/* Why the pass skips a node whose verdict (popart.h) is a fault, or NULL. */
const char *mt_fp8_repair_refusal(mt_arena *arena, const mt_graph *graph, const mt_node *node);

/* A constant float8 zero point with a byte that is not zero. All zero: the value is no such thing. */
typedef struct {
    const mt_node *reader; /* one that takes it, or a copy of it, as a zero point */
    uint8_t code;          /* the first that is neither 0 nor -0; failing that, -0 */
    bool only_negative_zero;
} mt_bad_zero_point;

/* Without `flow`, copies are not followed. */
mt_bad_zero_point mt_find_bad_zero_point(const mt_graph *graph, const mt_flow *flow, const mt_value *value);

/* Whether the value is float8 in an opset that has no such type, and the first such value or NULL. */
bool mt_float8_is_early(const mt_graph *graph, const mt_value *value);
const mt_value *mt_first_early_float8(const mt_graph *graph);

#endif
