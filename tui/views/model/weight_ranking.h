/* All float weights, ranked by what a type would do to them. */
#ifndef MT_MODEL_WEIGHT_RANKING_H
#define MT_MODEL_WEIGHT_RANKING_H

#include "core/graph/graph.h"
#include "core/graph/tensor_stats.h"

typedef struct {
    const mt_value *value;
    uint64_t bytes, nonfinite;
    double min, max, peak;
    mt_loss loss;
    bool is_mask; /* huge on purpose, so it comes last by damage and by peak */
} mt_weight_row;

typedef struct {
    mt_arena arena;
    MT_LIST(mt_weight_row) rows;
} mt_weight_table;

/* The type that a tensor is held against: the target; without one, f16 for what is wider, else its own. */
mt_dtype mt_weight_trial_dtype(mt_dtype dtype, mt_dtype target);

/* Scans every float weight, and sorts by damage. */
mt_weight_table *mt_weight_table_make(const mt_graph *graph, mt_dtype target);
void mt_weight_table_free(mt_weight_table *table); /* accepts NULL */

#endif
