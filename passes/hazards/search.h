/* What the finders of each kind of hazard share. */
#ifndef MT_HAZARDS_SEARCH_H
#define MT_HAZARDS_SEARCH_H

#include "core/analysis/bounds.h"
#include "core/analysis/constant.h"
#include "core/base/text.h"
#include "core/graph/query.h"
#include "passes/hazards/hazards.h"

typedef struct {
    mt_arena *arena;   /* for the hazards */
    mt_arena *scratch; /* for the search alone */
    const mt_graph *graph;
    const mt_flow *flow;
    mt_dtype target; /* MT_UNKNOWN: the model as it is */
    mt_hazards found;
    mt_bounds *bounds; /* NULL until a finder needs them */
} mt_hazard_search;

/* How one kind of hazard is found among nodes. */
typedef struct {
    mt_traits begins_at;                                            /* a suspect has one of these, */
    bool (*is_suspect)(const mt_graph *graph, const mt_node *node); /* and passes this, unless it is NULL */
    void (*check)(mt_hazard_search *search, const mt_node *suspect);
    void (*check_all)(mt_hazard_search *search, mt_id_list suspects); /* in place of `check` */
} mt_hazard_finder;

extern const mt_hazard_finder mt_find_epsilon_attributes, mt_find_squares, mt_find_indices, mt_find_stashes,
    mt_find_bounds, mt_find_fills, mt_find_scales, mt_find_integer_sums, mt_find_element_counts,
    mt_find_phases, mt_find_quotients;

/* The kinds that begin at a value. */
void mt_check_constant(mt_hazard_search *search, const mt_value *value);

/* Adds a hazard without nodes. The result is valid until the next is added. `culprit` may be NULL. */
mt_hazard *mt_hazard_add(mt_hazard_search *search, mt_hazard_kind kind, const mt_node *culprit,
                         mt_dtype narrow, const char *format, ...) MT_PRINTF(5, 6);

/* Add to its nodes; the second also to its sources. */
void mt_hazard_keep(mt_hazard_search *search, mt_hazard *hazard, const mt_node *node);
void mt_hazard_spread_from(mt_hazard_search *search, mt_hazard *hazard, const mt_node *node);
void mt_hazard_keep_route(mt_hazard_search *search, mt_hazard *hazard, const mt_route *route);

/* The narrow type in which a value is to be judged: the target if it would change to that, or without a
 * target its own half type. Otherwise MT_UNKNOWN. */
mt_dtype mt_judged_dtype(const mt_hazard_search *search, const mt_value *value);

/* The same for a node's first output, but only a half type. */
mt_dtype mt_judged_half(const mt_hazard_search *search, const mt_node *node);

static inline const char *mt_hazard_label(const mt_hazard_search *search, const mt_node *node)
{
    return mt_node_label(search->scratch, search->graph, node);
}

/* The MatMulInteger or its like whose sums the value is, with or without a bias or a Cast; else NULL. */
const mt_node *mt_integer_product_of(const mt_flow *flow, const mt_value *value);

/* ---- What a constant is for, in purposes.c. Each gives a node that the value reaches, or NULL. */

const mt_node *mt_reaches_half_cast(const mt_flow *flow, const mt_value *value);
const mt_node *mt_reaches_product(const mt_flow *flow,
                                  const mt_value *value); /* a Mul, with no choice between */
const mt_node *mt_reaches_pole(const mt_flow *flow, const mt_value *value);

/* The same for the node's result, which may be rooted and scaled first. */
const mt_node *mt_guarded_by(const mt_flow *flow, const mt_node *guard);

/* The node that keeps a divisor from zero with it; the second, with a zero that was once an epsilon. */
const mt_node *mt_reaches_guard(const mt_flow *flow, const mt_value *value);
const mt_node *mt_reaches_emptied_guard(const mt_flow *flow, const mt_value *value);

#endif
