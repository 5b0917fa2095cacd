#include "passes/measure/quantised/emulate.h"

#include "core/graph/build.h"
#include "core/graph/imports.h"
#include "core/graph/query.h"
#include "core/ops/domains.h"

enum { LONGEST_READ_BLOCK = 256, DECODER_OPSET = 10 };

/* As of ONNX Runtime 1.24. It reads longer blocks of MatMulNBits as noise, and GatherBlockQuantized's packed
 * zero points without their padding. */
static bool is_beyond_runtime(const mt_quant *quant)
{
    if (mt_node_is_in(quant->node, MT_TENSORRT, quant->node->op) || mt_value_dtype(quant->scale) == MT_E8M0)
        return true;
    if (mt_dtype_is_float(quant->element))
        return mt_dtype_row(quant->element)->bits < 8 || quant->second_scale;
    if (!quant->packed)
        return false;
    mt_dtype zero = mt_value_dtype(quant->zero_point);
    if (quant->rows)
        return quant->block > LONGEST_READ_BLOCK || (mt_dtype_is_float(zero) && quant->element != MT_U4);
    return zero && quant->element != MT_U8;
}

mt_switches mt_emulate_quantisers(mt_arena *arena, mt_edit *edit)
{
    const mt_graph *graph = mt_edit_base(edit);
    const mt_origins *origins = NULL;
    mt_id_list sites = mt_quant_sites(arena, graph), chosen = {0};
    for (size_t i = 0; i < sites.count; i++) {
        const mt_node *site = mt_graph_node(graph, sites.items[i]);
        mt_quant quant;
        mt_rounder rounder;
        if (!mt_quant_at(graph, site, 0, &quant) || !is_beyond_runtime(&quant))
            continue;
        origins = origins ? origins : mt_origins_find(arena, graph, NULL);
        bool rounds = quant.role == MT_QUANT_ENCODES || quant.role == MT_QUANT_ROUNDS;
        if (!mt_restore_refusal(arena, origins, site) &&
            (!rounds || mt_rounder_of(arena, graph, &quant, &rounder)))
            MT_PUSH(arena, chosen, site->id);
    }
    mt_switches switches = {0};
    if (chosen.count)
        mt_restore_sites(arena, origins, edit, chosen, &switches);
    return switches;
}

mt_switches mt_decode_results(mt_arena *arena, mt_edit *edit)
{
    const mt_graph *graph = mt_edit_base(edit);
    mt_switches results = {0};
    MT_EACH_NODE (node, graph) {
        mt_quant quant;
        mt_switch result = {node->id};
        if (!mt_quant_result(graph, node, &quant) || !mt_dtype_is_integer(quant.element) ||
            mt_value_dtype(quant.scale) != MT_F32 || mt_standard_opset(graph, node->scope) < DECODER_OPSET ||
            !mt_rounder_of(arena, graph, &quant, &result.rounder))
            continue;
        result.rounder.comes_after = true;
        mt_standard_import(edit, node->scope);
        result.value = mt_build_decoder(edit, mt_edit_after(edit, node->id), &quant, "decoded");
        MT_PUSH(arena, results, result);
    }
    return results;
}

mt_doubles mt_double_signed_products(mt_arena *arena, mt_edit *edit)
{
    const mt_graph *graph = mt_edit_base(edit);
    mt_doubles doubles = {0};
    MT_EACH_NODE (node, graph) {
        mt_quant weight;
        const mt_value *result = mt_node_output(graph, node, 0);
        if (!result || !mt_multiplies_mixed_signs(graph, node, &weight))
            continue;
        mt_place place = mt_edit_after(edit, node->id);
        mt_standard_import(edit, node->scope);
        mt_value_id exact = mt_edit_add_value(edit, node->scope, "unsaturated", NULL);
        mt_node_id twin = mt_edit_add_node(edit, place,
                                           &(mt_node_spec){node->op,
                                                           node->domain,
                                                           "",
                                                           {node->inputs, node->input_count},
                                                           MT_IDS(exact),
                                                           {node->attrs, node->attr_count}});
        mt_make_weight_unsigned(edit, twin, &weight);
        mt_value_id right = mt_build_cast(edit, place, exact, MT_F32),
                    own = mt_build_cast(edit, place, result->id, MT_F32);
        MT_PUSH(arena, doubles,
                (mt_doubled){node->id, right,
                             mt_build_op(edit, place, "Sub", MT_IDS(own, right), MT_NO_ATTRS, "saturation")});
    }
    return doubles;
}
