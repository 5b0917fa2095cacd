/* Whether something is wide because nobody has narrowed it yet, or because it was kept so. An island is a run
 * of nodes that wide floats join. It is explored from a hazard outwards, and only up to the first node that
 * `convert` would narrow: in a wide model that is near, and in a converted one islands are small. */
#ifndef MT_RULES_ISLANDS_H
#define MT_RULES_ISLANDS_H

#include "passes/hazards/hazards.h"

typedef enum {
    MT_ISLAND_OPEN,   /* `convert` would narrow some of it */
    MT_ISLAND_KEPT,   /* all of it must stay wide, and it borders on values of the target's type */
    MT_ISLAND_REMOTE, /* all of it must stay wide, and nothing near it is narrow */
} mt_island_state;

typedef struct mt_islands mt_islands;

/* `target` is f16 or bf16, and `hazards` are all that it would bring. No work is done until one is asked for.
 */
mt_islands *mt_islands_new(mt_arena *arena, const mt_flow *flow, mt_dtype target, mt_hazards hazards);

mt_island_state mt_hazard_island(mt_islands *islands, const mt_hazard *hazard);

/* Whether `convert` would narrow any node. Walks the graph, once, unless the hazard's island is open. */
bool mt_convert_has_work(mt_islands *islands, const mt_hazard *hazard);

/* Whether more nodes have the target's type than would get it. Walks the graph, once. */
bool mt_is_mostly_converted(mt_islands *islands);

#endif
