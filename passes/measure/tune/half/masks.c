/* A mask's huge fill is -inf in f16, and a fully masked row is then NaN, which samples seldom show. So its
 * chain stays wide. Where that is much of the model, the fill is moved into range instead. */
#include "core/base/text.h"
#include "passes/measure/tune/half/search.h"
#include "passes/select.h"

bool mt_tuner_can_clamp(const mt_tuner *s, const mt_hazard *hazard)
{
    return hazard->kind == MT_HAZARD_MASK && mt_graph_value(s->graph, hazard->value)->tensor;
}

bool mt_tuner_keep_masks(mt_tuner *s)
{
    s->masks = mt_chains_new(s->arena, s->keep.flow);
    for (size_t i = 0; i < s->hazards.count; i++)
        if (mt_tuner_can_clamp(s, &s->hazards.items[i]))
            mt_chains_add(s->masks, &s->hazards.items[i]);
    size_t before = s->keep.nodes.count;
    mt_id_list nodes = mt_chains_nodes(s->masks);
    for (size_t i = 0; i < nodes.count; i++)
        mt_keep_node(&s->keep, mt_graph_node(s->graph, nodes.items[i]),
                     mt_chains_node_reason(s->masks, nodes.items[i]));
    return s->keep.nodes.count > before;
}

mt_status mt_tuner_clamp_masks(mt_tuner *s, mt_error *err)
{
    if (!s->masks || !mt_trials_left(s->trials))
        return MT_OK;
    mt_id_list nodes = mt_chains_nodes(s->masks);
    if (mt_tuner_cost(s, nodes.items, nodes.count) <= MT_PRICE_OF_MARGIN)
        return MT_OK;
    for (size_t i = 0; i < nodes.count; i++)
        if (s->pins.reasons[nodes.items[i]]) /* what it masks may outweigh a smaller fill */
            return MT_OK;
    mt_text fills = {.arena = s->arena};
    for (size_t i = 0; i < s->hazards.count; i++)
        if (mt_tuner_can_clamp(s, &s->hazards.items[i]))
            mt_text_printf(
                &fills, "%s%s", fills.length ? "," : "",
                mt_value_term(s->arena, s->graph, mt_graph_value(s->graph, s->hazards.items[i].value)));
    s->clamped = mt_text_string(&fills);
    s->misses.count = 0;
    mt_tuner_set_narrowed(s, nodes, true);
    double error;
    return mt_tuner_try(s, s->tolerance, &error, err);
}
