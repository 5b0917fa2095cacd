/* Many nodes in few words: as a NODES word for commands, and as phrases for people. */
#ifndef MT_PASSES_NODE_SETS_H
#define MT_PASSES_NODE_SETS_H

#include "core/analysis/flow.h"
#include "passes/args.h"

/* A NODES word for a pass that changes float types. It has a glob or an op: term wherever one stands for
 * three or more of `nodes`, and for no other node whose type could change. The rest are named, in their
 * order. */
const char *mt_float_nodes_word(mt_arena *arena, const mt_flow *flow, mt_id_list nodes);

/* Text that is the same for the same node of each repeated layer; NULL if its module has no number. */
const char *mt_node_place_in_layer(mt_arena *arena, const mt_node *node);

typedef struct {
    const char *words; /* "all of /dp/", "Pow and ReduceMean in /layers.{2-29}/norm/" */
    size_t count;
    size_t first; /* the place in `nodes` of its first one */
} mt_node_phrase;

typedef MT_LIST(mt_node_phrase) mt_node_phrases;

/* Sums the nodes up by module, with repeated layers as one. Each node is in one phrase; the largest is first.
 */
mt_node_phrases mt_node_phrases_of(mt_arena *arena, const mt_graph *graph, mt_id_list nodes);

#endif
