/* The passes that fit a model to what a runtime accepts, and the questions that their rules share with them.
 */
#ifndef MT_ADAPT_ADAPT_H
#define MT_ADAPT_ADAPT_H

#include "passes/pass.h"

extern const mt_pass mt_pass_bf16_io, mt_pass_autocast, mt_pass_float_constants, mt_pass_decompose_scalar;

/* What a pass makes of one place. All zero: it is no candidate. */
typedef struct {
    const char *subject;  /* what stands there, for a candidate */
    const char *refusal;  /* why the pass leaves it, or NULL */
    int64_t needed_opset; /* the opset in which it would not be refused, or 0 */
} mt_candidate;

/* `calls` is from mt_call_types, and may be NULL for a node outside functions. Texts live in `arena`. */
mt_candidate mt_bf16_io_candidate(mt_arena *arena, const mt_graph *graph, const mt_value *value);
mt_candidate mt_autocast_candidate(mt_arena *arena, const mt_graph *graph, const mt_dtype_set *calls,
                                   const mt_node *node);
mt_candidate mt_constant_candidate(mt_arena *arena, const mt_graph *graph, const mt_node *node);
mt_candidate mt_scalar_candidate(mt_arena *arena, const mt_graph *graph, const mt_dtype_set *calls,
                                 const mt_node *node);

/* Whether it is one of the operators that autocast widens unasked, and one that decompose-scalar knows. */
bool mt_is_sensitive_op(const mt_node *node);
bool mt_is_scalar_op(const mt_node *node);

/* decompose-scalar without a plan: rewrites all that it can of the edit's base. Outputs keep their ids. */
void mt_decompose_scalars(mt_edit *edit);

#endif
