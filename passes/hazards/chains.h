/* A value that does not fit a narrow type is not alone: what derives from it does not fit either, until an
 * operator restores the range. A chain is such a run of nodes, with the one that ends it. Chains follow data
 * into and out of subgraphs and functions, without taking in the node that holds or calls them. */
#ifndef MT_HAZARDS_CHAINS_H
#define MT_HAZARDS_CHAINS_H

#include "passes/hazards/hazards.h"

/* What is wrong with a value, which decides the operators that pass it on. */
typedef enum {
    MT_FLOW_LARGE,    /* beyond the range: through sums, products and selections */
    MT_FLOW_MASK,     /* a huge fill: the same, and through scaling by division */
    MT_FLOW_TINY,     /* vanishing as a whole: through all that scales with it, such as Conv and Relu */
    MT_FLOW_SMALL,    /* vanishing in part: through sums, products and selections */
    MT_FLOW_SQUARE,   /* a square: through sums and means, up to the root */
    MT_FLOW_GUARD,    /* kept from zero by an epsilon: up to the division or the logarithm */
    MT_FLOW_ROOT,     /* the root of such a value, which only a division can still be hurt by */
    MT_FLOW_INVERSE,  /* its reciprocal: through a gain, up to the product with the data */
    MT_FLOW_UNSCALED, /* what the next operator scales back */
    MT_FLOW_COUNT,
} mt_flow;

/* Chains only grow; all of them together cost the size of the graph. */
typedef struct mt_chains mt_chains;
mt_chains *mt_chains_new(mt_arena *arena, const mt_graph *graph);

void mt_chains_add_hazard(mt_chains *chains, const mt_hazard *hazard);

/* The node, and the chain from its outputs. `reason` is not copied. */
void mt_chains_add_node(mt_chains *chains, const mt_node *node, mt_flow flow, const char *reason);

/* The node alone. */
void mt_chains_add_end(mt_chains *chains, const mt_node *node, const char *reason);

/* The value's readers, and the chains from theirs. */
void mt_chains_add_value(mt_chains *chains, const mt_value *value, mt_flow flow, const char *reason);

/* Every node on a chain, once, in the order in which they were reached. */
mt_id_list mt_chains_nodes(const mt_chains *chains);

/* The reason given for the first chain that reached it, or NULL. */
const char *mt_chains_node_reason(const mt_chains *chains, mt_node_id node);

/* The same for a value that is out of range. The outputs of a chain's last node are not. */
const char *mt_chains_value_reason(const mt_chains *chains, mt_value_id value);

/* The same, but not for a sum of squares: that is only at risk, and may well fit. */
const char *mt_chains_misfit_reason(const mt_chains *chains, mt_value_id value);

#endif
