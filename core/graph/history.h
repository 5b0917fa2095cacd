/* The snapshots of one opened model, as a tree: undoing and then doing something else loses no branch. */
#ifndef MT_GRAPH_HISTORY_H
#define MT_GRAPH_HISTORY_H

#include "core/graph/graph.h"

typedef struct {
    const mt_graph *graph;
    size_t parent;       /* step 0, the model as opened, is its own parent */
    size_t redo;         /* the child visited last, or 0 */
    const char *command; /* the script line that makes it from its parent; "" for step 0 */
    const char *effect;  /* what that did, in a few words */
    bool exported;
} mt_history_step;

/* All zero is empty. Steps are never removed, so an index names one for good. */
typedef struct {
    mt_arena arena;
    MT_LIST(mt_history_step) steps;
    size_t current;
} mt_history;

/* Adds a child of the current step (the first call adds step 0) and moves to it. Retains `graph`. */
void mt_history_push(mt_history *history, const mt_graph *graph, const char *command, const char *effect);
void mt_history_free(mt_history *history);

const mt_graph *mt_history_graph(const mt_history *history);

/* False when there is nowhere to go. */
bool mt_history_undo(mt_history *history);
bool mt_history_redo(mt_history *history);
bool mt_history_jump(mt_history *history, size_t step);

/* The steps after 0 that lead to `step`, oldest first. */
mt_id_list mt_history_path(mt_arena *arena, const mt_history *history, size_t step);

#endif
