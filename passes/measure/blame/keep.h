/* Nodes to keep wide, chosen from a measurement. One node is seldom enough: a value that does not fit needs
 * its producer and its readers, and a node that magnifies errors needs those before it. */
#ifndef MT_BLAME_KEEP_H
#define MT_BLAME_KEEP_H

#include "core/analysis/flow.h"
#include "passes/measure/measure.h"

typedef struct {
    mt_arena *arena;
    const mt_graph *graph;
    const mt_flow *flow;
    mt_id_list nodes;     /* in the order in which they were added */
    const char **reasons; /* by node; NULL for one that is not kept */
    bool *followed;       /* by value */
    bool meets_interface; /* a value that does not fit is a narrow input or output of the model */
} mt_keep;

mt_keep mt_keep_new(mt_arena *arena, const mt_graph *graph);

/* Ignores a node that computes no floats, and one that is kept already. `reason` is not copied. */
void mt_keep_node(mt_keep *keep, const mt_node *node, const char *reason);

/* The producer and the readers of a value that `dtype` cannot hold, and so on until the reference's values
 * fit again. `measurement` is of the keep's graph, or of a conversion of it. */
void mt_keep_range(mt_keep *keep, const mt_measurement *measurement, mt_value_id value, mt_dtype dtype);

/* Whether the reference's value is too large for `dtype`, or too small to leave more than a trace in it. */
bool mt_measured_exceeds(const mt_measured *measured, mt_dtype dtype);
bool mt_measured_vanishes(const mt_measured *measured, mt_dtype dtype);

/* The node, with those up to `before` steps before it and `after` steps after it. Moving data is no step. */
void mt_keep_around(mt_keep *keep, const mt_node *node, unsigned before, unsigned after, const char *reason);

/* Each If or Loop with kept nodes inside, and no others that compute. Its results would stay narrow. */
void mt_keep_owners(mt_keep *keep);

/* The script line that keeps those nodes in f32, or NULL if there are none, or no pass could. */
const char *mt_keep_fix(const mt_keep *keep, const mt_measurement *measurement);

#endif
