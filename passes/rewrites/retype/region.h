/* The part of a graph that retyping must look at. For a few nodes it is their operands, the Casts on either
 * side of those, and the nodes that make or read any of them, so the work follows the size of the edit. */
#ifndef MT_RETYPE_REGION_H
#define MT_RETYPE_REGION_H

#include "core/base/id_table.h"
#include "passes/rewrites/retype/retype.h"

typedef struct {
    bool is_whole;
    bool meets_functions; /* whose types depend on all their calls, also those that are not among `nodes` */
    mt_id_list nodes;     /* in file order. They may have operands beyond `values`, which do not change */
    mt_id_list values;    /* rising; each with its producer and all its readers among `nodes` */
    mt_id_list scopes;    /* rising; all that have one of `values` as an output, or are inside a named node */
    mt_id_table node_marks, value_marks, scope_marks;
} mt_region;

mt_region mt_region_of(mt_arena *arena, const mt_graph *graph, const mt_retype_request *request);

/* Whether it is one of the request's nodes, or inside one. */
bool mt_region_names(const mt_region *region, mt_node_id node);

bool mt_region_has_value(const mt_region *region, mt_value_id value);

#endif
