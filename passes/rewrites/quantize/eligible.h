/* Which weights may be quantised. */
#ifndef MT_QUANTIZE_ELIGIBLE_H
#define MT_QUANTIZE_ELIGIBLE_H

#include "core/graph/graph.h"

/* Whether DequantizeLinear can give it. */
bool mt_is_quantizable_type(mt_dtype dtype);

/* Whether the reader takes rows of it, as an embedding does. */
bool mt_looks_up(const mt_node *reader, size_t slot);

/* Why the weight must stay as it is, or NULL. */
const char *mt_quantize_refusal(mt_arena *arena, const mt_graph *graph, const mt_value *weight);

/* Whether it is a MatMul, a Gemm or a Conv. */
bool mt_fp8_takes_product(const mt_node *node);

/* Whether it is a product's weight that fp8-quantize would take, if it is finite. */
bool mt_fp8_can_quantize(mt_arena *arena, const mt_graph *graph, const mt_value *weight);

#endif
