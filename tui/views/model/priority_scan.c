#include "tui/views/model/priority_scan.h"

#include "tui/views/model/weight_ranking.h"

enum { SCANNED_IN_PLACE = 1 << 15 }; /* elements: quicker than starting a thread */

static mt_status gather_facts(void *context, mt_error *err)
{
    (void)err;
    mt_weight_facts *facts = context;
    mt_tensor_stats(facts->tensor, &facts->stats);
    facts->loss = mt_tensor_loss(facts->tensor, facts->trial_dtype);
    return MT_OK;
}

static const mt_weight_facts *remember(mt_priority_scan *priority_scan, const mt_weight_facts *facts)
{
    mt_weight_facts *slot = &priority_scan->known[priority_scan->next++ % MT_COUNT(priority_scan->known)];
    *slot = *facts;
    return slot;
}

const mt_weight_facts *mt_priority_scan_ask(mt_priority_scan *priority_scan, const mt_graph *graph,
                                            const mt_tensor *tensor, mt_dtype target)
{
    mt_weight_facts facts = {.tensor = tensor, .trial_dtype = mt_weight_trial_dtype(tensor->dtype, target)};
    for (size_t i = 0; i < MT_COUNT(priority_scan->known); i++)
        if (priority_scan->known[i].tensor == tensor &&
            priority_scan->known[i].trial_dtype == facts.trial_dtype)
            return &priority_scan->known[i];
    if (tensor->count <= SCANNED_IN_PLACE) {
        gather_facts(&facts, NULL);
        return remember(priority_scan, &facts);
    }
    if (!priority_scan->task.running && !priority_scan->stopped) {
        priority_scan->scanning = facts;
        priority_scan->graph = mt_graph_retain(graph);
        priority_scan->stale = false;
        mt_task_start(&priority_scan->task, gather_facts, &priority_scan->scanning);
    }
    priority_scan->wanted |= priority_scan->scanning.tensor == tensor && !priority_scan->stopped;
    return NULL;
}

static bool collect(mt_priority_scan *priority_scan, bool wait)
{
    if (!mt_task_collect(&priority_scan->task, wait))
        return false;
    if (priority_scan->task.status == MT_OK && !priority_scan->stale)
        remember(priority_scan, &priority_scan->scanning);
    priority_scan->stopped |= priority_scan->task.status == MT_ERR_MEMORY;
    mt_graph_release(priority_scan->graph);
    priority_scan->graph = NULL;
    return true;
}

bool mt_priority_scan_step(mt_priority_scan *priority_scan)
{
    if (!priority_scan->wanted)
        priority_scan->task.cancelled = true;
    priority_scan->wanted = false;
    return collect(priority_scan, false);
}

void mt_priority_scan_clear(mt_priority_scan *priority_scan, bool wait)
{
    priority_scan->stale = true;
    priority_scan->task.cancelled = true;
    priority_scan->stopped = false;
    collect(priority_scan, wait);
    for (size_t i = 0; i < MT_COUNT(priority_scan->known); i++)
        priority_scan->known[i].tensor = NULL;
}
