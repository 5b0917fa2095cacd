/* Orders of nodes. None of this recurses on the length of a graph. */
#ifndef MT_GRAPH_ORDER_H
#define MT_GRAPH_ORDER_H

#include "core/graph/graph.h"

/* The numbers that users see (#N): file order at every depth, from 0. Costs one walk of the graph. */
typedef struct {
    uint32_t count;
    const mt_node_id *nodes; /* by number */
    const uint32_t *numbers; /* by node id */
} mt_numbering;

mt_numbering mt_number_nodes(mt_arena *arena, const mt_graph *graph);

/* One node's number. The first call on a snapshot costs a walk, and the numbers then stay with it. */
uint32_t mt_node_number(const mt_graph *graph, mt_node_id node);

/* Negative, zero or positive as `a` has a lower, the same or a higher number than `b`. Costs their depth. */
int mt_node_compare(const mt_graph *graph, const mt_node *a, const mt_node *b);

/* The first reader in file order of those that `accepts` (it may be NULL), or NULL. */
const mt_node *mt_first_reader(const mt_graph *graph, const mt_value *value,
                               bool (*accepts)(const mt_node *reader, size_t slot));

/* A copy of the list, ordered by number. */
mt_id_list mt_in_file_order(mt_arena *arena, const mt_graph *graph, mt_id_list nodes);

/* A scope's nodes, each after those that make what it or its bodies read, and otherwise in file order. */
typedef struct {
    mt_id_list nodes;
    mt_id_list cycles; /* for each cycle, the node that had to come before something it reads */
} mt_sorted;

mt_sorted mt_sort_scope(mt_arena *arena, const mt_graph *graph, mt_scope_id scope);

/* The same at every depth, a node before its bodies; the main graph, then the functions. */
mt_id_list mt_sort_graph(mt_arena *arena, const mt_graph *graph);

#endif
