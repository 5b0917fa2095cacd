#include "passes/hazards/mask_weights.h"

#include "passes/hazards/hazards.h"

static const double least_fill = 1e4;

bool mt_is_mask_weight(const mt_flow *flow, const mt_value *weight, const mt_range *range)
{
    bool has_one_fill =
        range->inf ? range->inf + range->zero == range->count
                   : range->max <= 0 && range->min <= -least_fill && range->min_magnitude == -range->min;
    if (range->nan || !has_one_fill || !mt_tensor_readable(weight->tensor))
        return false;
    double fill = 0;
    for (uint64_t i = 0; i < weight->tensor->count && fill == 0; i++)
        fill = mt_tensor_at(weight->tensor, i);
    return fill < 0 && mt_is_mask_fill(flow, weight, fill) &&
           !mt_node_has(mt_first_real_reader(flow, weight),
                        MT_NORMALISES | MT_PRODUCT | MT_DIVIDES | MT_POWERS);
}
