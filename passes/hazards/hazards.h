/* What the file alone shows to be unsafe in a narrow type. The Numerics rules report it, and `convert` keeps
 * it wide. `convert` has a few more causes of its own (mt_unsafe_chains). */
#ifndef MT_HAZARDS_HAZARDS_H
#define MT_HAZARDS_HAZARDS_H

#include "core/graph/graph.h"

typedef enum {
    MT_HAZARD_WEIGHT_OVERFLOW,  /* `value` is a weight with finite elements beyond the target's range */
    MT_HAZARD_WEIGHT_UNDERFLOW, /* `value` is a weight that vanishes whole, or loses much of itself */
    MT_HAZARD_MASK,             /* `value` is a huge fill for masked positions, which would become inf */
    MT_HAZARD_EPSILON, /* `value`, or an attribute of `node`, guards against zero and would become it */
    MT_HAZARD_SQUARE,  /* `node` squares what a sum or a mean then adds up */
    MT_HAZARD_INDEX,   /* `node` computes with floats that stand for positions or sizes */
} mt_hazard_kind;

typedef struct {
    mt_hazard_kind kind;
    mt_value_id value;  /* the constant at the root (or a ConstantOfShape's output), or MT_NONE */
    mt_id_list nodes;   /* those that meet it first: the constant's readers, or the nodes of the pattern */
    mt_node_id culprit; /* where the harm is done, past any reshaping: the node to show. May be MT_NONE */
    mt_dtype dtype;     /* the narrow type */
    const char *reason; /* with the figures: "'w' holds values up to 9.8e7, beyond f16's 65504" */
} mt_hazard;

typedef MT_LIST(mt_hazard) mt_hazards;

/* Whether the constant fills masked positions or the like, by how it is read, if it held `fill`. */
bool mt_is_mask_fill(const mt_graph *graph, const mt_value *constant, double fill);

/* The node that does something with the value, past any reshaping and casting; NULL if there is none. */
const mt_node *mt_first_real_reader(const mt_graph *graph, const mt_value *value);

/* For messages: "read by Conv 'stem' and 2 more". With a NULL `reader` it names any. */
const char *mt_readers_text(mt_arena *arena, const mt_graph *graph, const mt_value *weight,
                            const mt_node *reader);

/* The hazards if every float value wider than `target` became `target`. With MT_UNKNOWN, those of the values
 * that are narrow already. Scans the weights. */
mt_hazards mt_hazards_find(mt_arena *arena, const mt_graph *graph, mt_dtype target);

/* ---- The same in two steps, for those who keep the first up to date */

/* Where a hazard may begin. Both tests look no further than neighbours, and few places pass them. */
bool mt_node_is_suspect(const mt_graph *graph, const mt_node *node);
bool mt_value_is_suspect(const mt_graph *graph, const mt_value *value, mt_dtype target);

typedef struct {
    mt_id_list nodes;  /* in file order */
    mt_id_list values; /* rising */
} mt_suspects;

mt_hazards mt_hazards_among(mt_arena *arena, const mt_graph *graph, mt_dtype target, mt_suspects suspects);

#endif
