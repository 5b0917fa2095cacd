/* A value that does not fit a narrow type is not alone: what derives from it does not fit either, until an
 * operator restores the range. A chain is such a run of nodes, with the one that ends it. Chains follow data
 * into and out of subgraphs and functions, without taking in the node that holds or calls them. */
#ifndef MT_HAZARDS_CHAINS_H
#define MT_HAZARDS_CHAINS_H

#include "passes/hazards/hazards.h"

/* Chains only grow, and cost their own size. */
typedef struct mt_chains mt_chains;
mt_chains *mt_chains_new(mt_arena *arena, const mt_flow *flow);

/* Its reason is not copied. */
void mt_chains_add(mt_chains *chains, const mt_hazard *hazard);

/* Those of all these hazards: what `convert` keeps wide. */
const mt_chains *mt_chains_of(mt_arena *arena, const mt_flow *flow, mt_hazards hazards);

/* Every node on a chain, once, in the order in which they were reached. */
mt_id_list mt_chains_nodes(const mt_chains *chains);

/* The reason given for the first chain that reached it, or NULL. */
const char *mt_chains_node_reason(const mt_chains *chains, mt_node_id node);

/* The same for a value that is out of range. The outputs of a chain's last node are not. */
const char *mt_chains_value_reason(const mt_chains *chains, mt_value_id value);

/* The same, but not for a sum of squares: that is only at risk, and may well fit. */
const char *mt_chains_misfit_reason(const mt_chains *chains, mt_value_id value);

#endif
