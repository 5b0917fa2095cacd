/* What differs between two snapshots (or drafts) of one opened model. Costs the size of the difference. */
#ifndef MT_GRAPH_CHANGES_H
#define MT_GRAPH_CHANGES_H

#include "core/graph/graph.h"

/* The ids, rising, whose records are not shared: all that was added, removed or changed, and a few neighbours
 * whose links alone changed. */
typedef struct {
    mt_id_list nodes, values, scopes;
} mt_changes;

mt_changes mt_graph_changes(mt_arena *arena, const mt_graph *before, const mt_graph *after);

typedef enum {
    MT_UNCHANGED,
    MT_ADDED,
    MT_REMOVED,
    MT_RETYPED,  /* the element type of an input or an output differs */
    MT_MODIFIED, /* its operator, name, attributes, wiring or weights differ */
} mt_change;

/* What a user would say happened to the node. */
mt_change mt_node_change(const mt_graph *before, const mt_graph *after, mt_node_id node);

#endif
