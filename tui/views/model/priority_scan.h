/* Scans the few tensors that are on show, ahead of the rest. */
#ifndef MT_MODEL_PRIORITY_SCAN_H
#define MT_MODEL_PRIORITY_SCAN_H

#include "core/base/task.h"
#include "core/graph/tensor_stats.h"

typedef struct {
    const mt_tensor *tensor;
    mt_dtype trial_dtype;
    mt_stats stats;
    mt_loss loss;
} mt_weight_facts;

/* All zero is idle. It must not be moved. */
typedef struct {
    mt_task task;
    const mt_graph *graph; /* retained for the task */
    mt_weight_facts scanning, known[16];
    size_t next;
    bool wanted, stale;
    bool stopped; /* no long scan is begun */
} mt_priority_scan;

/* NULL while a large tensor is being scanned; the task wakes the caller when it should ask again. */
const mt_weight_facts *mt_priority_scan_ask(mt_priority_scan *priority_scan, const mt_graph *graph,
                                            const mt_tensor *tensor, mt_dtype target);

/* After each drawing: collects a finished scan, and cancels one that was not asked for again. True if there
 * is news. */
bool mt_priority_scan_step(mt_priority_scan *priority_scan);

/* Forgets all, since tensors die with their snapshots. With `wait`, no thread is left. */
void mt_priority_scan_clear(mt_priority_scan *priority_scan, bool wait);

#endif
