/* Operators' rules give what the table cannot: shapes, the elements of small integer tensors, and types that
 * are not plain tensors. A rule serves all versions of its operators, and sees any operands and attributes.
 */
#ifndef MT_INFER_RULES_RULES_H
#define MT_INFER_RULES_RULES_H

#include "core/infer/rules/shape.h"

#define MT_MICROSOFT "com.microsoft"
#define MT_ML "ai.onnx.ml"

typedef struct {
    const char *domain;
    const char *ops; /* "Add Sub Mul" */
    void (*infer)(mt_inference *it);
} mt_op_rule;

/* Each ends with an empty row. */
extern const mt_op_rule mt_op_rules_attention[], mt_op_rules_classical[], mt_op_rules_container[],
    mt_op_rules_elementwise[], mt_op_rules_indexing[], mt_op_rules_product[], mt_op_rules_reduce[],
    mt_op_rules_reshape[], mt_op_rules_source[], mt_op_rules_spatial[];

#endif
