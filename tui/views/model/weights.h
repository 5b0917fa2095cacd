/* Weights as the screen shows them: all ranked by damage, and the few in the detail pane in full. */
#ifndef MT_VIEWS_MODEL_WEIGHTS_H
#define MT_VIEWS_MODEL_WEIGHTS_H

#include "core/graph/graph.h"
#include "core/graph/tensor_stats.h"
#include "tui/views/model/job.h"

typedef struct {
    const mt_value *value;
    uint64_t bytes, nonfinite;
    double min, max, peak;
    mt_loss loss;
} mt_weight_row;

typedef enum {
    MT_BY_DAMAGE,
    MT_BY_SIZE,
    MT_BY_PEAK,
    MT_BY_NAME,
    MT_BY_FILE,
    MT_WEIGHT_ORDERS
} mt_weight_order;

typedef struct {
    mt_arena arena;
    MT_LIST(mt_weight_row) rows;
    mt_weight_order order;
} mt_weight_table;

/* The type that a tensor is held against: the target; without one, f16 for what is wider, else its own. */
mt_dtype mt_weight_yardstick(mt_dtype dtype, mt_dtype target);

/* Scans every float weight, and sorts by damage. */
mt_weight_table *mt_weight_table_make(const mt_graph *graph, mt_dtype target);
void mt_weight_table_free(mt_weight_table *table); /* accepts NULL */
void mt_weight_table_sort(mt_weight_table *table, mt_weight_order order);
const char *mt_weight_order_name(mt_weight_order order);

typedef struct {
    const mt_tensor *tensor;
    mt_dtype yardstick;
    mt_stats stats;
    mt_loss loss;
} mt_weight_facts;

/* Scans the tensors that are on show, ahead of the rest. All zero is idle. It must not be moved. */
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
