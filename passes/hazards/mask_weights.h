/* Telling an attention mask from a damaged weight, for those who rank weights. */
#ifndef MT_HAZARDS_MASK_WEIGHTS_H
#define MT_HAZARDS_MASK_WEIGHTS_H

#include "core/analysis/flow.h"
#include "core/numeric/scan.h"

/* Whether the weight, whose range this is, holds only zeros and a fill such as -inf, and is read as a mask.
 */
bool mt_is_mask_weight(const mt_flow *flow, const mt_value *weight, const mt_range *range);

#endif
