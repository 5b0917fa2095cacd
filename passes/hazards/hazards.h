/* What the file alone shows to be unsafe in a narrow type. `check` reports each hazard, `convert` keeps it
 * wide with its chain (chains.h), and `tune` starts from them. Each kind is a row of one table. */
#ifndef MT_HAZARDS_HAZARDS_H
#define MT_HAZARDS_HAZARDS_H

#include "core/analysis/match.h"

typedef enum {
    MT_HAZARD_WEIGHT_OVERFLOW,  /* `value` is a weight with finite elements beyond the target's range */
    MT_HAZARD_WEIGHT_UNDERFLOW, /* `value` is a weight that vanishes whole, or loses much of itself */
    MT_HAZARD_MASK,             /* `value` is a huge fill for masked positions, which would become inf */
    MT_HAZARD_EPSILON,          /* `value`, or an attribute, guards against zero and would become it */
    MT_HAZARD_SQUARE,           /* a square is added up */
    MT_HAZARD_INDEX,            /* floats stand for positions or sizes */
    MT_HAZARD_STASH,            /* a normalisation is told to add up its squares in a narrow type */
    MT_HAZARD_BOUND,            /* a bound of 1 - eps would become 1, which is a pole */
    MT_HAZARD_FILL,             /* an attribute pads with a number beyond the range */
    MT_HAZARD_SCALE,            /* a quantisation scale would keep too few digits */
    MT_HAZARD_INTEGER_SUMS,     /* the sums of a quantised product are cast before they are scaled back */
    MT_HAZARD_ELEMENT_COUNT,    /* a product of dimensions is cast */
    MT_HAZARD_PHASE,            /* a running sum is an angle */
    MT_HAZARD_QUOTIENT,         /* an angle is taken of two parts that may both vanish */
    MT_HAZARD_KIND_COUNT,
} mt_hazard_kind;

/* What is wrong with a value that derives from a hazard, which decides the operators that pass it on. */
typedef enum {
    MT_TAINT_LARGE,    /* beyond the range: through sums, products and selections */
    MT_TAINT_MASK,     /* a huge fill: the same, and through scaling by division */
    MT_TAINT_TINY,     /* vanishing as a whole: through all that scales with it, such as Conv and Relu */
    MT_TAINT_SMALL,    /* vanishing in part: through sums, products and selections */
    MT_TAINT_SQUARE,   /* a square: through sums and means, up to the root */
    MT_TAINT_GUARD,    /* kept from zero by an epsilon: up to the division or the logarithm */
    MT_TAINT_ROOT,     /* the root of such a value, which only a division can still be hurt by */
    MT_TAINT_INVERSE,  /* its reciprocal: through a gain, up to the product with the data */
    MT_TAINT_UNSCALED, /* what the next operator scales back */
    MT_TAINT_COUNT,
} mt_taint;

typedef struct {
    mt_hazard_kind kind;
    mt_value_id value;  /* the constant at the root (or a ConstantOfShape's output), or MT_NONE */
    mt_id_list nodes;   /* those that meet it first: the constant's readers, or the nodes of the pattern */
    mt_id_list sources; /* those among them whose outputs are tainted, as `value` is */
    mt_node_id culprit; /* where the harm is done, past any reshaping: the node to show. May be MT_NONE */
    mt_dtype dtype;     /* the narrow type */
    const char *reason; /* with the figures: "'w' holds values up to 9.8e7, beyond f16's 65504" */
} mt_hazard;

typedef MT_LIST(mt_hazard) mt_hazards;

const char *mt_hazard_rule(mt_hazard_kind kind); /* the id of the rule that reports it */
mt_taint mt_hazard_taint(mt_hazard_kind kind);

/* Whether a run, with the ranges that it shows, can prove it harmless. Otherwise the harm waits for a longer,
 * larger or quieter input, and samples give no sign of it. */
bool mt_samples_can_clear(mt_hazard_kind kind);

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

mt_hazards mt_hazards_among(mt_arena *arena, const mt_flow *flow, mt_dtype target, mt_suspects suspects);

/* ---- Constants */

/* Whether the constant fills masked positions or the like, by how it is read, if it held `fill`. */
bool mt_is_mask_fill(const mt_flow *flow, const mt_value *constant, double fill);

/* For messages: "read by Conv 'stem' and 2 more". With a NULL `reader` it names any. */
const char *mt_readers_text(mt_arena *arena, const mt_graph *graph, const mt_value *weight,
                            const mt_node *reader);

#endif
