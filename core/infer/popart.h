/* PopART's float8 operators that multiply by a power of two: MatMul, Conv and ConvTranspose with a log2 scale
 * as input 2, and the two ai.graphcore casts with one as input 1. Inference and the float8 rules share one
 * verdict: a node with a float8 fault gets no other, and its output's type stays unknown unless it is
 * declared. */
#ifndef MT_INFER_POPART_H
#define MT_INFER_POPART_H

#include "core/graph/graph.h"
#include "core/ops/domains.h"

enum { MT_LOG2_SCALE_MIN = -32, MT_LOG2_SCALE_MAX = 31 };

/* The faults are in the order in which they are tested. A test whose type or rank is unknown is passed. */
typedef enum {
    MT_SCALED_NO, /* not such an operator */
    MT_SCALED_OK, /* a product gives f16 */
    MT_SCALED_MIXED_OPERANDS,
    MT_SCALED_MISSING,
    MT_SCALED_UNEXPECTED,
    MT_SCALED_TYPE,
    MT_SCALED_RANK,
} mt_scaled_verdict;

/* The input that holds the log2 scale in this node's operator, or -1. */
int mt_scaled_slot(const mt_node *node);

/* `inputs` has a type, or NULL, for each of the node's inputs. */
mt_scaled_verdict mt_scaled_judge(const mt_node *node, const mt_type *const *inputs);

/* The same with the types that the snapshot knows. */
mt_scaled_verdict mt_scaled_verdict_of(const mt_graph *graph, const mt_node *node);

#endif
