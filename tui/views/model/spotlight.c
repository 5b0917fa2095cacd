#include "tui/views/model/spotlight.h"

#include "tui/views/model/weights.h"

enum { SCANNED_IN_PLACE = 1 << 15 }; /* elements: quicker than starting a thread */

static mt_status gather_facts(void *context, mt_error *err)
{
    (void)err;
    mt_weight_facts *facts = context;
    mt_tensor_stats(facts->tensor, &facts->stats);
    facts->loss = mt_tensor_loss(facts->tensor, facts->yardstick);
    return MT_OK;
}

static const mt_weight_facts *remember(mt_spotlight *spotlight, const mt_weight_facts *facts)
{
    mt_weight_facts *slot = &spotlight->known[spotlight->next++ % MT_COUNT(spotlight->known)];
    *slot = *facts;
    return slot;
}

const mt_weight_facts *mt_spotlight_ask(mt_spotlight *spotlight, const mt_graph *graph,
                                        const mt_tensor *tensor, mt_dtype target)
{
    mt_weight_facts facts = {.tensor = tensor, .yardstick = mt_weight_yardstick(tensor->dtype, target)};
    for (size_t i = 0; i < MT_COUNT(spotlight->known); i++)
        if (spotlight->known[i].tensor == tensor && spotlight->known[i].yardstick == facts.yardstick)
            return &spotlight->known[i];
    if (tensor->count <= SCANNED_IN_PLACE) {
        gather_facts(&facts, NULL);
        return remember(spotlight, &facts);
    }
    if (!spotlight->job.running && !spotlight->stopped) {
        spotlight->scanning = facts;
        spotlight->graph = mt_graph_retain(graph);
        spotlight->stale = false;
        mt_job_start(&spotlight->job, gather_facts, &spotlight->scanning);
    }
    spotlight->wanted |= spotlight->scanning.tensor == tensor && !spotlight->stopped;
    return NULL;
}

static bool collect(mt_spotlight *spotlight, bool wait)
{
    if (!mt_job_collect(&spotlight->job, wait))
        return false;
    if (spotlight->job.status == MT_OK && !spotlight->stale)
        remember(spotlight, &spotlight->scanning);
    spotlight->stopped |= spotlight->job.status == MT_ERR_MEMORY;
    mt_graph_release(spotlight->graph);
    spotlight->graph = NULL;
    return true;
}

bool mt_spotlight_step(mt_spotlight *spotlight)
{
    if (!spotlight->wanted)
        spotlight->job.cancelled = true;
    spotlight->wanted = false;
    return collect(spotlight, false);
}

void mt_spotlight_clear(mt_spotlight *spotlight, bool wait)
{
    spotlight->stale = true;
    spotlight->job.cancelled = true;
    spotlight->stopped = false;
    collect(spotlight, wait);
    for (size_t i = 0; i < MT_COUNT(spotlight->known); i++)
        spotlight->known[i].tensor = NULL;
}
