/* Operators' rules give what the table cannot: shapes, the elements of small integer tensors, and types that
 * are not plain tensors. A rule serves all versions of its operators, and sees any operands and attributes.
 */
#ifndef MT_SHAPES_TABLE_H
#define MT_SHAPES_TABLE_H

#include "core/infer/shapes/shape.h"
#include "core/ops/domains.h"

#define MT_ML "ai.onnx.ml"

typedef struct {
    const char *domain;
    const char *ops; /* "Add Sub Mul" */
    void (*infer)(mt_inference *it);
} mt_shape_row;

/* Each ends with an empty row. */
extern const mt_shape_row mt_shapes_attention[], mt_shapes_classical[], mt_shapes_container[],
    mt_shapes_elementwise[], mt_shapes_indexing[], mt_shapes_product[], mt_shapes_reduce[],
    mt_shapes_reshape[], mt_shapes_source[], mt_shapes_spatial[];

#endif
