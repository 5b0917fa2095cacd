/* What the finders of each kind of hazard share. */
#ifndef MT_HAZARDS_SEARCH_H
#define MT_HAZARDS_SEARCH_H

#include "core/base/text.h"
#include "core/graph/query.h"
#include "passes/hazards/hazards.h"

typedef struct {
    mt_arena *arena;   /* for the hazards */
    mt_arena *scratch; /* for the search alone */
    const mt_graph *graph;
    mt_dtype target; /* MT_UNKNOWN: the model as it is */
    mt_suspects suspects;
    mt_hazards found;
} mt_hazard_search;

bool mt_has_guard_attribute(const mt_node *node);
bool mt_may_square(const mt_graph *graph, const mt_node *node);
bool mt_may_use_as_index(const mt_graph *graph, const mt_node *node);

void mt_find_constant_hazards(mt_hazard_search *search);
void mt_find_square_hazards(mt_hazard_search *search);
void mt_find_index_hazards(mt_hazard_search *search);

/* The narrow type in which a value is to be judged: the target if it would change to that, or without a
 * target its own half type. Otherwise MT_UNKNOWN. */
mt_dtype mt_judged_dtype(const mt_hazard_search *search, const mt_value *value);

/* Whether the elements of that operand reach the output as they are, though perhaps moved or cast. */
bool mt_hands_on(const mt_graph *graph, const mt_node *node, size_t slot);

/* ---- Following a value to a reader of some kind */

typedef enum { MT_STEP_STOP, MT_STEP_ON, MT_STEP_ARRIVED } mt_route_step;
typedef mt_route_step (*mt_route_guide)(const mt_graph *graph, const mt_node *reader, size_t slot);

enum { MT_ROUTE_LIMIT = 48 };

/* The nodes from the one that `guide` accepted back to a reader of the start; none if there is no such route.
 */
typedef struct {
    size_t count;
    const mt_node *nodes[MT_ROUTE_LIMIT];
} mt_route;

/* The shortest route. It passes nodes that hand their operand on, enters functions and leaves the branches of
 * an If. Beyond the start's own readers it looks at MT_ROUTE_LIMIT values, so its cost has a bound. */
mt_route mt_route_from(const mt_graph *graph, const mt_value *start, mt_route_guide guide);

/* The last node of that route, or NULL. */
const mt_node *mt_route_end(const mt_graph *graph, const mt_value *start, mt_route_guide guide);

#endif
