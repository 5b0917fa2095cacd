/* Scans the few tensors that are on show, ahead of the rest. */
#ifndef MT_VIEWS_MODEL_SPOTLIGHT_H
#define MT_VIEWS_MODEL_SPOTLIGHT_H

#include "core/graph/tensor_stats.h"
#include "tui/views/model/job.h"

typedef struct {
    const mt_tensor *tensor;
    mt_dtype yardstick;
    mt_stats stats;
    mt_loss loss;
} mt_weight_facts;

/* All zero is idle. It must not be moved. */
typedef struct {
    mt_job job;
    const mt_graph *graph; /* retained for the job */
    mt_weight_facts scanning, known[16];
    size_t next;
    bool wanted, stale;
    bool stopped; /* no long scan is begun */
} mt_spotlight;

/* NULL while a large tensor is being scanned; the job wakes the caller when it should ask again. */
const mt_weight_facts *mt_spotlight_ask(mt_spotlight *spotlight, const mt_graph *graph,
                                        const mt_tensor *tensor, mt_dtype target);

/* After each drawing: collects a finished scan, and cancels one that was not asked for again. True if there
 * is news. */
bool mt_spotlight_step(mt_spotlight *spotlight);

/* Forgets all, since tensors die with their snapshots. With `wait`, no thread is left. */
void mt_spotlight_clear(mt_spotlight *spotlight, bool wait);

#endif
