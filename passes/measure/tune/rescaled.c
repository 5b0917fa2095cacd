#include "passes/measure/tune/rescaled.h"

#include "passes/measure/rescaling.h"
#include "passes/measure/tune/half/search.h"
#include "passes/select.h"

#include <string.h>

enum { SPARED_PART = 4 }; /* one run in so many is left for a search without rescaling */

/* A scaled value has another name, so a term that went by the old one must now name its node. */
static mt_status reword_keep(const mt_trials *trials, const mt_graph *rescaled, mt_words *out, mt_error *err)
{
    mt_arena *arena = trials->arena;
    *out = (mt_words){0};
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
            MT_PUSH(arena, *out, holds ? word : mt_nodes_word(arena, rescaled, nodes));
    }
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
    mt_tune_options *changed = mt_arena_copy(trials->arena, options, 1, sizeof *options);
    MT_TRY(reword_keep(trials, (*plan)->result, &changed->keep, err));
    if (options->most_runs / SPARED_PART >= MT_TUNE_FEWEST_RUNS)
        changed->most_runs -= options->most_runs / SPARED_PART;
    trials->options = changed;
    trials->graph = (*plan)->result;
    return MT_OK;
}
