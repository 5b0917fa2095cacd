#include "passes/measure/tune/rescaled.h"

#include "passes/measure/rescaling.h"
#include "passes/measure/tune/half/search.h"
#include "passes/select.h"

#include <string.h>

/* A scaled value has another name, so a term that went by the old one must now name its node. */
static mt_status reword_keep(mt_trials *trials, const mt_graph *rescaled, mt_error *err)
{
    mt_arena *arena = trials->arena;
    mt_tune_options *options = mt_arena_copy(arena, trials->options, 1, sizeof *options);
    options->keep = (mt_words){0};
    for (size_t i = 0; i < trials->options->keep.count; i++) {
        const char *word = trials->options->keep.items[i];
        mt_selection asked;
        mt_id_list nodes = {0};
        MT_TRY(mt_select(arena, trials->graph, word, &asked, err));
        for (size_t k = 0; k < asked.nodes.count; k++)
            if (mt_graph_node(rescaled, asked.nodes.items[k]))
                MT_PUSH(arena, nodes, asked.nodes.items[k]);
        bool holds = nodes.count == asked.nodes.count && !strstr(word, "value:") && !strchr(word, '#');
        if (holds || nodes.count)
            MT_PUSH(arena, options->keep, holds ? word : mt_nodes_word(arena, rescaled, nodes));
    }
    trials->options = options;
    return MT_OK;
}

mt_status mt_trials_rescale(mt_trials *trials, mt_plan **plan, mt_error *err)
{
    const mt_tune_options *options = trials->options;
    if (options->no_rescale || options->to != MT_F16)
        return MT_OK;
    mt_narrowness before = mt_narrowness_of(trials->graph, options->to);
    if (before.narrow_nodes == before.nodes)
        return MT_OK;
    MT_TRY(mt_plan_rescaling(&trials->baseline, trials->graph, options->to, plan, err));
    if (!*plan)
        return MT_OK;
    MT_TRY(reword_keep(trials, (*plan)->result, err));
    trials->graph = (*plan)->result;
    return MT_OK;
}
