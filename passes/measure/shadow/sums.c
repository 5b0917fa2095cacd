#include "passes/measure/shadow/sums.h"

#include "core/base/text.h"
#include "core/graph/build.h"
#include "core/ops/traits.h"

static mt_arithmetic arithmetic_of(const mt_backend *backend, mt_dtype dtype)
{
    return dtype == MT_BF16 ? MT_IN_BF16 : mt_backend_flushes(backend, dtype) ? MT_IN_FLUSHED_F16 : MT_IN_F16;
}

bool mt_build_sum(mt_arena *arena, mt_edit *edit, mt_place place, mt_shadow *shadow, const mt_value *output,
                  mt_value_id exact)
{
    const mt_graph *graph = mt_edit_base(edit), *draft = mt_edit_draft(edit);
    const mt_node *node = mt_value_producer(graph, output);
    mt_dtype own = mt_value_dtype(output);
    if (output->slot || !(own == MT_F32 || mt_dtype_is_half(own)) || !mt_node_has(node, MT_SUMS))
        return false;
    mt_dtype dtype = mt_rounding_of(shadow, output, own);
    const mt_backend *backend = shadow->rounding.backend;
    const mt_narrow_sum *narrow =
        mt_backend_falls_back(backend, graph, node) ? NULL : mt_backend_narrow_sum(backend, node, dtype);
    if (!mt_sum_is_known(node) || node->fault) {
        if (narrow)
            MT_PUSH(arena, shadow->unpredicted, node->id);
        return false;
    }
    if (!narrow && dtype != MT_F16 && !shadow->rounding.watches_sums)
        return false;
    const mt_value *weight = mt_node_input(graph, node, 1);
    shadow->job.sums[output->id] =
        (mt_sum){node, mt_node_opset(graph, node), narrow, arithmetic_of(backend, dtype),
                 weight && weight->tensor && !weight->is_input};

    mt_value_id inputs[MT_SUM_INPUTS] = {exact};
    for (size_t slot = 0; slot < node->input_count && slot < MT_SUM_FLOATS; slot++) {
        mt_value_id input = mt_graph_node(draft, node->id)->inputs[slot];
        if (input && mt_node_role(node, slot) == MT_SETTING)
            inputs[MT_SUM_INPUTS - 1] = mt_build_cast(edit, place, input, MT_I64);
        else if (input)
            inputs[1 + slot] = input;
    }
    mt_edit_add_node(edit, place,
                     &(mt_node_spec){MT_SUM_OP,
                                     MT_RUNTIME_DOMAIN,
                                     "",
                                     {inputs, MT_SUM_INPUTS},
                                     MT_IDS(output->id),
                                     MT_ATTRS(mt_attr_int("id", output->id))});
    return true;
}

const char *mt_unpredicted_sums_text(mt_arena *arena, const mt_graph *graph, const mt_shadow *shadow)
{
    mt_id_list nodes = shadow->unpredicted;
    if (!nodes.count)
        return NULL;
    return mt_arena_printf(arena,
                           "The narrow sums inside %s%s are not predicted, so the real error may be larger.",
                           mt_node_label(arena, graph, mt_graph_node(graph, nodes.items[0])),
                           nodes.count > 1 ? mt_arena_printf(arena, " and %zu more", nodes.count - 1) : "");
}
