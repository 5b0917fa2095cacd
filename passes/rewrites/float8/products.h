/* Which operand of a product is its weight, and whether fp8-quantize may take that. */
#ifndef MT_FLOAT8_PRODUCTS_H
#define MT_FLOAT8_PRODUCTS_H

#include "core/analysis/flow.h"
#include "core/graph/graph.h"

/* A MatMul, Gemm or Conv with both operands. The functions below that take a node want one of these. */
bool mt_is_product(const mt_node *node);

/* Whether DequantizeLinear can give it. */
bool mt_is_quantizable_type(mt_dtype dtype);

/* The input, or what a Transpose makes it from. */
const mt_value *mt_product_operand(const mt_graph *graph, const mt_node *node, size_t slot);

/* The data behind a value, which may be dequantised from it; or NULL. */
const mt_tensor *mt_data_behind(const mt_graph *graph, const mt_value *value);

/* The slot of a product's weight: the second operand, unless only the first is constant. */
size_t mt_weight_slot(const mt_graph *graph, const mt_node *node);

/* The weight's axis that survives into the result, whose slices are the output channels. */
uint32_t mt_channel_axis(const mt_graph *graph, const mt_node *node, size_t slot, uint32_t rank);

/* Whether the reader takes rows of it, as an embedding does. */
bool mt_looks_up(const mt_node *reader, size_t slot);

/* Why the weight must stay as it is, or NULL. */
const char *mt_quantize_refusal(mt_arena *arena, const mt_graph *graph, const mt_value *weight);

#endif
