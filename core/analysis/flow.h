/* Where data goes across scopes, and the one solver that follows it.
 *
 * Within a scope a value's producer and uses say where it comes from and goes. The flow graph adds the edges
 * on which a value becomes another without being computed: into and out of the subgraphs of If, Loop, Scan
 * and SequenceMap, around a loop, and into and out of functions. The node that holds or calls them is a
 * conduit: data passes it by those edges, and not from its inputs to its outputs. A function is one piece for
 * all its calls, so what enters by one call leaves by each. */
#ifndef MT_ANALYSIS_FLOW_H
#define MT_ANALYSIS_FLOW_H

#include "core/base/id_table.h"
#include "core/graph/graph.h"

/* ---- One conduit */

/* One path by which data crosses between a node and its subgraphs, or the function that it calls. All the
 * places on it have one element type. Each is an index, or MT_NO_PORT. */
#define MT_NO_PORT UINT32_MAX
typedef struct {
    uint32_t input, inner_input, inner_output, output;
} mt_channel;

typedef struct {
    MT_LIST(mt_channel) list;
    const mt_scope_id *scopes; /* the subgraphs, or the function */
    size_t scope_count;
} mt_channels;

/* False unless the node is a call, or a well-formed If, Loop, Scan or SequenceMap. */
bool mt_node_channels(mt_arena *arena, const mt_graph *graph, const mt_node *node, mt_channels *out);

/* ---- The flow graph */

typedef enum { MT_FORWARD, MT_BACKWARD } mt_direction;

typedef struct {
    const mt_graph *graph;
    mt_id_table edges, conduits;
} mt_flow;

/* Costs the ports of all subgraphs, and a walk of the nodes only if the model has functions. */
const mt_flow *mt_flow_of(mt_arena *arena, const mt_graph *graph);

/* The values that this one becomes, or backward those that become it. */
mt_id_list mt_flow_edges(const mt_flow *flow, mt_value_id value, mt_direction direction);
bool mt_flow_is_conduit(const mt_flow *flow, mt_node_id node);

/* ---- The solver
 *
 * An analysis keeps its own fact for each value, and calls mt_solver_push when one grows. The solver then
 * visits all that depends on that value, first in first out, until nothing grows. Facts must therefore stop
 * growing: a finite set of them, or widening at `edge`, which is where every cycle passes. */

typedef struct mt_solver {
    const mt_flow *flow;
    mt_direction direction;
    /* Forward, the fact of input `slot` has grown; backward, that of output `slot`. Never a conduit. */
    void (*node)(struct mt_solver *solver, const mt_node *node, size_t slot);
    /* The fact of `from` has grown, and `to` is next to it in the solver's direction. */
    void (*edge)(struct mt_solver *solver, const mt_value *from, const mt_value *to);
    void *context;
    mt_arena *arena;

    mt_id_list queue; /* these two start as zero */
    mt_id_table queued;
} mt_solver;

void mt_solver_push(mt_solver *solver, mt_value_id value);

/* May be called again after more pushes. Reports progress, so it may unwind. */
void mt_solver_run(mt_solver *solver);

#endif
