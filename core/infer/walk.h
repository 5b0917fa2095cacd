/* One run of inference over a graph: what its parts share. Nothing outside core/infer includes this. */
#ifndef MT_INFER_WALK_H
#define MT_INFER_WALK_H

#include "core/base/id_table.h"
#include "core/graph/edit.h"
#include "core/infer/infer.h"
#include "core/infer/inference.h"

/* What is known of the model's functions from the calls followed so far. */
typedef struct {
    const struct mt_frame *frame; /* the call whose body is being walked, or NULL outside functions */
    mt_id_table values, faults, functions, results;
    uint64_t work;             /* operands and nodes visited inside calls */
    bool changed;              /* the edit added, removed or changed a call */
    const mt_node *outermost;  /* the main graph's call that is being revisited */
    mt_call_observer *observe; /* or NULL */
    void *context;
} mt_calls;

typedef struct {
    const mt_graph *graph;
    mt_edit *edit;        /* NULL if the graph is only read */
    const mt_graph *base; /* the snapshot before the edit whose changes are followed, or NULL */
    bool outputs_follow;
    mt_arena *scratch;
    mt_pool pool;
    struct mt_pending *pending; /* the nodes to visit, or NULL for all */
    mt_calls calls;
    mt_id_table orders; /* of the scopes in functions, which are walked many times */
    unsigned depth;     /* of bodies and calls */
    uint64_t visits;
} mt_walk;

/* ---- walk.c */

/* One that only reads the graph. Its types go into `arena`. */
mt_walk mt_walk_begin(const mt_graph *graph, mt_arena *arena, mt_arena *scratch);

/* Visits the scope's nodes in order, and their bodies. Its inputs must have their types. */
void mt_walk_scope(mt_walk *walk, mt_scope_id scope);
void mt_walk_node(mt_walk *walk, const mt_node *node, bool closes_cycle);

/* In a function, these are about the current call. */
const mt_type *mt_walk_type(const mt_walk *walk, mt_value_id id);
void mt_walk_set_type(mt_walk *walk, const mt_value *value, const mt_type *type);

/* ---- declarations.c */

/* Types a weight, an input of the main graph or an undefined value. */
void mt_settle_source(mt_walk *walk, const mt_value *value);

/* Gives a value the type that the node `it` infers for it, reconciled with its declaration. */
void mt_settle(mt_walk *walk, mt_inference *it, mt_value_id id, const mt_type *inferred);

/* The same for an input of the node's body, whose declared shape no operand but the one in `slot` can
 * outdate. A carried one has that operand's shape only in the first iteration. */
void mt_settle_passed(mt_walk *walk, mt_inference *it, mt_value_id id, const mt_type *inferred, size_t slot);
void mt_settle_carried(mt_walk *walk, mt_inference *it, mt_value_id id, const mt_type *inferred, size_t slot);

/* ---- control_flow.c */

/* Passes types into the node's bodies, walks them, and takes the node's results from them. */
void mt_walk_bodies(mt_walk *walk, mt_inference *it);

/* ---- calls.c */

mt_calls mt_calls_begin(mt_arena *scratch, const mt_graph *graph);
void mt_walk_call(mt_walk *walk, mt_inference *it);

/* Replaces it->node by a copy in which references are resolved, as far as the current call says. */
void mt_calls_resolve(mt_walk *walk, mt_inference *it);

const mt_type *mt_calls_type(const mt_walk *walk, const mt_value *value);
void mt_calls_set_type(mt_walk *walk, const mt_value *value, const mt_type *type);
const mt_fault *mt_calls_fault(const mt_walk *walk, mt_node_id node);
void mt_calls_set_fault(mt_walk *walk, mt_node_id node, const mt_fault *fault);

/* Follows the main graph's calls again, from the types that it has, to learn what the functions hold. */
void mt_calls_revisit_all(mt_walk *walk);

/* Once every call has been followed: writes what they agree on to the functions' values and nodes. */
void mt_calls_finish(mt_walk *walk);

/* ---- pending.c */

/* Visits what the edit changed and what follows from that. False if only a walk of everything will do. */
bool mt_pending_run(mt_walk *walk);

void mt_pending_visit_scope(mt_walk *walk, mt_scope_id scope);
void mt_pending_add_readers(mt_walk *walk, const mt_value *value);

#endif
