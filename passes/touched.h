/* The part of a graph where a rule may answer differently after an edit. */
#ifndef MT_PASSES_TOUCHED_H
#define MT_PASSES_TOUCHED_H

#include "core/graph/graph.h"

/* Ids are rising, and may be of what one of the snapshots lacks. */
typedef struct {
    bool everything; /* and then the lists mean nothing */
    mt_id_list nodes, values;
} mt_touched;

/* What differs between the snapshots, with the neighbours of each such node: its operands, their producers,
 * and the readers of its results. A node differs when one of its inputs does, or when the node that holds it
 * moves; a value when another takes its name. Costs the size of that. */
mt_touched mt_touched_between(mt_arena *arena, const mt_graph *before, const mt_graph *after);

#endif
