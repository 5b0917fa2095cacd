/* An attention operator has a tensor inside it that no value shows: the products of its queries and keys.
 * Kernels hold them in the operator's type, some before they are scaled, so they can overflow between inputs
 * and an output that all fit. A shadow computes them beside the node. */
#ifndef MT_SHADOW_SCORES_H
#define MT_SHADOW_SCORES_H

#include "core/graph/edit.h"

/* Added to the id of the node's first output, it is the id of the probe of its scores. */
#define MT_SCORES_PROBE 0x80000000U

/* Adds nodes at `place` that give the unscaled scores as [batch, heads, queries, keys], from the inputs that
 * the node has in the draft. `node` is the base's. MT_NONE for an operator or a layout that is not known.
 * Rotary embeddings that the operator applies itself are left out. */
mt_value_id mt_build_scores(mt_edit *edit, mt_place place, const mt_node *node);

/* Makes the node work with `rounded` in place of `exact`, by adding the difference to its mask. False if it
 * has no mask for that. */
bool mt_bias_scores(mt_edit *edit, mt_place place, const mt_node *node, mt_value_id exact,
                    mt_value_id rounded);

/* `result`, but all NaN if any of `rounded` is not finite. */
mt_value_id mt_build_spoilt(mt_edit *edit, mt_place place, mt_value_id result, mt_value_id rounded);

#endif
