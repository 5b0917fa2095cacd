/* Quantisers as the screen shows them: a quantised weight in its reader's row, and a pair of QuantizeLinear
 * and DequantizeLinear as a mark on the value that it rounds. Each question looks only at near neighbours. */
#ifndef MT_VIEWS_MODEL_QUANTISERS_H
#define MT_VIEWS_MODEL_QUANTISERS_H

#include "core/analysis/quant.h"

/* Whether the node's operator could make it part of a quantiser, given the right neighbours. */
bool mt_may_be_quantiser(const mt_graph *graph, const mt_node *node);

/* Whether it decodes a weight, or belongs to a pair, so that another row can stand for it. */
bool mt_is_quantiser(const mt_graph *graph, const mt_node *node);

/* The value as it leaves the pair that reads it, whose view goes to *quant. NULL if no pair does, or `value`
 * is NULL. */
const mt_value *mt_after_pair(const mt_graph *graph, const mt_value *value, mt_quant *quant);

/* The stored weight behind an input, or NULL. quant->node is NULL unless it is quantised. */
const mt_value *mt_weight_behind(const mt_graph *graph, const mt_node *node, size_t slot, mt_quant *quant);

/* "i4/32", "nvfp4" or "e4m3fn per channel"; the last as "e4m3fn/ch" if it is over `width` columns, and then
 * as "e4m3fn". */
const char *mt_quant_label(mt_arena *arena, const mt_quant *quant, int width);

#endif
