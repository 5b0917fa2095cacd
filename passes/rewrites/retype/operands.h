/* What the operator table says about changing the float type of a node's operands. */
#ifndef MT_RETYPE_OPERANDS_H
#define MT_RETYPE_OPERANDS_H

#include "core/backend/backend.h"

/* A node's operands are numbered together: its inputs, then its outputs. */
typedef struct {
    const mt_value *value;   /* NULL where it is left out */
    const mt_formal *formal; /* NULL where the operator has no such operand, or is unknown */
    uint32_t slot;
    bool is_output;
} mt_operand;

static inline size_t mt_operand_count(const mt_node *node)
{
    return (size_t)node->input_count + node->output_count;
}

/* `op` may be NULL. */
mt_operand mt_operand_at(const mt_graph *graph, const mt_node *node, const mt_op *op, size_t index);

/* Whether it is a sequence or an optional, which no Cast takes. */
bool mt_value_is_wrapped(const mt_value *value);

/* The opset that lets the operand be `dtype`: 0 for the present one, else the first up to `ceiling`. */
enum { MT_NO_OPSET = -1 };
int mt_operand_opset(const mt_op *op, mt_operand operand, mt_dtype dtype, int ceiling);

/* Why no operand of the node may change, whatever types its operator takes; NULL if there is no such reason.
 */
const char *mt_node_is_rigid(const mt_graph *graph, const mt_node *node, const mt_op *op);

/* Opset 22 gave bf16 to the last of the operators that compute, and runtimes lag behind newer ones. */
enum { MT_BF16_LAST_OPSET = 22 };

/* A change of type, which may assume opsets up to a ceiling. */
typedef struct {
    mt_dtype target;
    int opset_ceiling;
    const mt_backend *backend; /* that the result is for, besides the CPU; or NULL */
} mt_retyping;

/* Why the operand cannot change, by the schema or the back end. Otherwise NULL, and *needed_opset is raised
 * to the one that it takes. */
const char *mt_operand_refusal(mt_arena *arena, const mt_graph *graph, const mt_node *node,
                               mt_operand operand, const mt_op *op, mt_retyping change, int *needed_opset);

/* Whether the node computes in another float type than `target`, and could take that. */
bool mt_node_can_retype(mt_arena *arena, const mt_graph *graph, const mt_node *node, mt_dtype target);

#endif
