#include "core/base/text.h"
#include "core/graph/query.h"
#include "core/numeric/format.h"
#include "passes/hazards/hazards.h"
#include "passes/rewrites/convert/passes.h"

#include <math.h>

/* A quarter of the range, so that two masks and a score can be added up and stay finite. */
static double largest_fill(mt_dtype dtype)
{
    return ldexp(1, ilogb(mt_dtype_row(dtype)->max) - 1);
}

static const mt_tensor *clamped(mt_arena *arena, const mt_tensor *tensor, const mt_hazard *hazard)
{
    double least = mt_dtype_row(hazard->dtype)->min_positive;
    if (hazard->kind == MT_HAZARD_MASK)
        return mt_tensor_derive(arena, tensor, tensor->dtype,
                                &(mt_recipe){.ceiling = largest_fill(hazard->dtype)});
    if (tensor->count == 1) /* it may be zero already, which a recipe leaves alone */
        return mt_tensor_from(arena, tensor->dtype, tensor->rank, tensor->dims, MT_F64, &least);
    return mt_tensor_derive(arena, tensor, tensor->dtype, &(mt_recipe){.floor = least, .ceiling = INFINITY});
}

static void clamp_value(mt_rewrite *rw, const mt_hazard *hazard)
{
    const mt_value *value = mt_graph_value(rw->graph, hazard->value);
    bool is_mask = hazard->kind == MT_HAZARD_MASK;
    double limit = is_mask ? largest_fill(hazard->dtype) : mt_dtype_row(hazard->dtype)->min_positive;
    if (!mt_site_at_value(rw, value, "%s; its magnitude becomes %s", hazard->reason,
                          mt_number_text(limit).chars))
        return;
    mt_arena *arena = mt_edit_arena(rw->edit);
    if (value->tensor) {
        mt_edit_set_tensor(rw->edit, value->id, clamped(arena, value->tensor, hazard));
    } else { /* a ConstantOfShape makes it */
        const mt_attr *fill = mt_node_attr(mt_value_producer(rw->graph, value), "value");
        mt_edit_set_attr(rw->edit, value->producer,
                         mt_attr_tensor("value", clamped(arena, fill->tensor, hazard)));
    }
}

static void clamp_attribute(mt_rewrite *rw, const mt_hazard *hazard)
{
    const mt_node *node = mt_graph_node(rw->graph, hazard->culprit);
    double least = mt_dtype_row(hazard->dtype)->min_positive;
    if (mt_site_at(rw, node, "%s; it becomes %s", hazard->reason, mt_number_text(least).chars))
        mt_edit_set_attr(rw->edit, node->id,
                         mt_attr_float(mt_node_is(node, "Clip") ? "min" : "epsilon", (float)least));
}

static void clamp(mt_rewrite *rw, const mt_hazard *hazard)
{
    if (hazard->kind == MT_HAZARD_WEIGHT_OVERFLOW || hazard->kind == MT_HAZARD_WEIGHT_UNDERFLOW)
        mt_skip_value(rw, mt_graph_value(rw->graph, hazard->value),
                      "%s, but it is no mask fill or epsilon: clamping would change the result",
                      hazard->reason);
    else if (hazard->kind != MT_HAZARD_MASK && hazard->kind != MT_HAZARD_EPSILON)
        return;
    else if (hazard->value)
        clamp_value(rw, hazard);
    else
        clamp_attribute(rw, hazard);
}

static mt_status clamp_constants(mt_rewrite *rw, mt_error *err)
{
    (void)err;
    mt_dtype target = mt_args_dtype(rw->args, "--to", MT_F16);
    mt_hazards coming = mt_hazards_find(rw->scratch, rw->graph, target);
    for (size_t i = 0; i < coming.count; i++)
        clamp(rw, &coming.items[i]);

    /* Those of constants that are in the target type already. The search above has met all others. */
    mt_hazards present = mt_hazards_find(rw->scratch, rw->graph, MT_UNKNOWN);
    for (size_t i = 0; i < present.count; i++) {
        const mt_hazard *hazard = &present.items[i];
        const mt_node *culprit = mt_graph_node(rw->graph, hazard->culprit);
        const mt_value *value = hazard->value || !culprit ? mt_graph_value(rw->graph, hazard->value)
                                                          : mt_node_input(rw->graph, culprit, 0);
        if (hazard->dtype == target && mt_value_dtype(value) == target)
            clamp(rw, hazard);
    }
    return MT_OK;
}

const mt_pass mt_pass_clamp_constants = {
    .name = "clamp-constants",
    .summary = "Move mask fills and epsilons into a narrow type's range",
    .help =
        "A mask fill only has to be very negative and an epsilon only has to be above zero, so both can move "
        "into T's range, and their nodes need not stay wide. Signs and types are kept. A fill becomes a "
        "quarter of the range (16384 for f16), which leaves room for what is added to it. An epsilon, as a "
        "constant or an attribute, becomes T's least number (6e-8 for f16); hardware that flushes subnormal "
        "numbers to zero needs more, which set-value can give.\n\n"
        "It also repairs a model that is in T already, where the fill has become infinite or the epsilon "
        "zero. Any other weight that does not fit is skipped, because its value matters.\n\n"
        "  mantissa apply encoder.onnx clamp-constants --to f16 -o clamped.onnx",
    .params =
        (const mt_param[]){
            {"--to", MT_ARG_DTYPE, "T", "the type whose range they must fit", MT_HALF_CHOICES,
             .required = true},
            {0},
        },
    .run = clamp_constants,
};
