/* Counts over a snapshot, at every depth. Costs one walk, and reads no weight. */
#ifndef MT_GRAPH_CENSUS_H
#define MT_GRAPH_CENSUS_H

#include "core/graph/graph.h"

typedef struct {
    uint64_t nodes, casts, values, weights, weight_bytes;
    struct {
        uint64_t values, weights, bytes;
    } by_dtype[MT_DTYPE_COUNT];
} mt_census;

mt_census mt_census_take(const mt_graph *graph);

/* The census of `after`, given that of `before`. Costs the size of their difference. */
mt_census mt_census_update(mt_census census, const mt_graph *before, const mt_graph *after);

typedef struct {
    const char *domain, *op;
    uint64_t count;
} mt_op_count;
typedef MT_LIST(mt_op_count) mt_op_counts;

/* The most frequent first. */
mt_op_counts mt_census_operators(mt_arena *arena, const mt_graph *graph);

#endif
