/* Finding what a value comes from, or goes to, past the operators that only hand it on. Each search has a
 * bounded cost, allocates nothing, and accepts a NULL value. */
#ifndef MT_ANALYSIS_MATCH_H
#define MT_ANALYSIS_MATCH_H

#include "core/analysis/flow.h"
#include "core/ops/traits.h"

/* Whether the elements of that operand reach the outputs as they are, though perhaps moved, or cast among
 * floats or among integers. */
bool mt_forwards(const mt_graph *graph, const mt_node *node, size_t slot);

/* A Dropout that is not known to be switched off, which zeroes some elements and scales the rest. */
bool mt_node_trains(const mt_graph *graph, const mt_node *node);

/* The producer of an input; NULL if there is none, or `node` is NULL. */
const mt_node *mt_input_producer(const mt_graph *graph, const mt_node *node, size_t slot);

/* Steps back from a first output to the first input, while the producer has one of the traits. It stays in
 * the scopes that can see the value. */
const mt_value *mt_skip_back(const mt_graph *graph, const mt_value *value, mt_traits through);

/* ---- Routes */

typedef enum {
    MT_STEP_USUAL, /* as the pattern's traits say */
    MT_STEP_STOP,  /* even if the node forwards the operand */
    MT_STEP_ON,
    MT_STEP_ARRIVED,
} mt_route_step;

/* A route crosses scopes, passes the nodes that forward the value, and ends at the first that it looks for.
 */
typedef struct {
    mt_direction direction;
    mt_traits goal;
    mt_traits through; /* also passed, by any operand that is not an index, a size or a setting */
    /* Asked first, or NULL. `slot` is the input that the route would enter by, or backward leave by. */
    mt_route_step (*guide)(const mt_flow *flow, const mt_node *node, size_t slot);
} mt_pattern;

enum { MT_ROUTE_LIMIT = 48 };

/* The nodes from the goal back to the start's neighbour; none if there is no route. */
typedef struct {
    size_t count;
    const mt_node *nodes[MT_ROUTE_LIMIT];
} mt_route;

/* The shortest one. Beyond the start's own readers it looks at MT_ROUTE_LIMIT values. */
mt_route mt_route_from(const mt_flow *flow, const mt_value *start, const mt_pattern *pattern);

/* Its goal, or NULL. */
const mt_node *mt_route_end(const mt_flow *flow, const mt_value *start, const mt_pattern *pattern);

/* Where the value's elements may come from, past all that moves or casts them and across scopes: weights,
 * inputs, and the results of nodes that compute. As with a route, those beyond the limit are missed. */
typedef struct {
    size_t count;
    const mt_value *items[MT_ROUTE_LIMIT];
} mt_sources;

mt_sources mt_sources_of(const mt_flow *flow, const mt_value *value);

/* ---- Questions that several passes ask */

/* The first node that computes with the value, or chooses between it and another; NULL if there is none. */
const mt_node *mt_first_real_reader(const mt_flow *flow, const mt_value *value);

/* Whether it is worked out from a Shape or a Size, by way of first operands. */
bool mt_value_is_size(const mt_graph *graph, const mt_value *value);

/* Whether a zero in that operand gives inf or NaN. */
bool mt_has_pole_at_zero(const mt_graph *graph, const mt_node *node, size_t slot);

/* What the node squares, element by element: the operand of a Pow by 2, or of a Mul by itself. Else NULL. */
const mt_value *mt_squared_operand(const mt_flow *flow, const mt_node *node);

#endif
