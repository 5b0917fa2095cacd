/* Deciding how a contradiction between element types is settled. These functions only read; repair.c carries
 * out what they decide, and the rules ask them whether there is a fix.
 *
 * What the model computes with counts for more than what it says: a declaration wins only where the weights,
 * the other operands and the model's outputs further on bear it out. */
#ifndef MT_REWRITES_REPAIR_MEND_H
#define MT_REWRITES_REPAIR_MEND_H

#include "core/graph/graph.h"

typedef enum {
    MT_MEND_DECLARATION, /* the value is declared as `dtype` */
    MT_MEND_ATTRIBUTE,   /* the attribute of its producer that names its type is set */
    MT_MEND_DATA,        /* a weight is stored as `dtype` */
    MT_MEND_USE,         /* one reader gets it through a Cast */
    MT_MEND_RESULT,      /* its producer is followed by a Cast, which takes over its name */
    MT_MEND_OUTPUT,      /* the same, but the nodes that read it do not get the Cast's result */
} mt_mend_kind;

/* An input of a node, or else an output of a scope. */
typedef struct {
    mt_node_id node;
    mt_scope_id scope;
    uint32_t index;
} mt_reader;

typedef struct {
    mt_mend_kind kind;
    mt_value_id value;
    mt_dtype dtype;
    mt_reader reader; /* of MT_MEND_USE */
} mt_mend;

/* The answer to one contradiction. It is empty where there is none, or none that can be settled. */
typedef struct {
    MT_LIST(mt_mend) mends;
    const char *reason;  /* for the mends */
    const char *refusal; /* where there are none, why; or NULL */
} mt_mending;

/* The first contradiction in what the node takes, and passes to its subgraphs or its function. */
mt_mending mt_mending_inputs(mt_arena *arena, const mt_graph *graph, const mt_node *node);

/* The first in what it gets back from those, and gives. */
mt_mending mt_mending_outputs(mt_arena *arena, const mt_graph *graph, const mt_node *node);

/* The first of either. */
mt_mending mt_mending_node(mt_arena *arena, const mt_graph *graph, const mt_node *node);

/* Whether the node has a mismatch in a function whose calls differ in their types, so that only a copy for
 * each call can be mended. */
bool mt_mending_needs_inlining(const mt_graph *graph, const mt_node *node);

/* Between an initializer's data and its declaration. */
mt_mending mt_mending_weight(mt_arena *arena, const mt_graph *graph, const mt_value *weight);

/* ---- votes.c */

/* For each type, how many places expect it. */
typedef struct {
    uint32_t of[MT_DTYPE_COUNT];
} mt_votes;

/* What is expected of `value` by the weights, operands and outputs that must have its type further on. It
 * looks a bounded way ahead. `source`, or MT_NONE, is where the value comes from, and has no vote. */
mt_votes mt_votes_on(mt_arena *arena, const mt_graph *graph, const mt_value *value, mt_value_id source);

#endif
