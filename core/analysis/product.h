/* The weight of a wide MatMul, Gemm, Conv, ConvTranspose or fused Attention: which operand it is, and which
 * of its axes holds the channels.
 */
#ifndef MT_ANALYSIS_PRODUCT_H
#define MT_ANALYSIS_PRODUCT_H

#include "core/analysis/flow.h"
#include "core/graph/graph.h"

/* One of those, with both operands. The functions below that take a node want such a one. */
bool mt_is_product(const mt_node *node);

/* The input, or what a Transpose makes it from. */
const mt_value *mt_product_operand(const mt_graph *graph, const mt_node *node, size_t slot);

/* The data behind a value, which may be dequantised from it; or NULL. */
const mt_tensor *mt_data_behind(const mt_graph *graph, const mt_value *value);

/* The slot of a product's weight: the second operand, unless only the first is constant. */
size_t mt_weight_slot(const mt_graph *graph, const mt_node *node);

/* The weight's axis that survives into the result, whose slices are the output channels. */
uint32_t mt_channel_axis(const mt_graph *graph, const mt_node *node, size_t slot, uint32_t rank);

/* The weight's axis that is summed over, and the other operand's, which counts from the end if below zero. */
uint32_t mt_summed_axis(const mt_graph *graph, const mt_node *node, size_t slot, uint32_t rank);
int mt_summed_axis_of_other(const mt_node *node, size_t slot);

/* The products whose weight this is. */
mt_id_list mt_products_of(mt_arena *arena, const mt_graph *graph, const mt_value *weight);

#endif
