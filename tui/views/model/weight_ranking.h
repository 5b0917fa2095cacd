/* All float weights, and what the integer codes of quantised ones stand for, ranked by what a type would do
 * to them. */
#ifndef MT_MODEL_WEIGHT_RANKING_H
#define MT_MODEL_WEIGHT_RANKING_H

#include "core/graph/graph.h"
#include "core/graph/tensor_stats.h"

enum { MT_WEIGHT_FORMAT_WIDTH = 8 };

typedef struct {
    const mt_value *value;
    uint64_t bytes, elements, nonfinite;
    double min, max, peak;
    mt_loss loss;
    bool is_mask;       /* huge on purpose, so it comes last by damage and by peak */
    const char *format; /* "i4/32", if it is stored as integer codes; else NULL, as is the next */
    const mt_stats *decoded;
} mt_weight_row;

typedef struct {
    mt_arena arena;
    MT_LIST(mt_weight_row) rows;
} mt_weight_table;

/* The type that a tensor is held against: the target; without one, f16 for what is wider, else its own. */
mt_dtype mt_weight_trial_dtype(mt_dtype dtype, mt_dtype target);

/* Scans every weight, and sorts by damage. */
mt_weight_table *mt_weight_table_make(const mt_graph *graph, mt_dtype target);
void mt_weight_table_free(mt_weight_table *table); /* accepts NULL */

#endif
