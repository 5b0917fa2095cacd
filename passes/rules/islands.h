/* Whether something is wide because nobody has narrowed it yet, or because it was kept so. An island is a run
 * of nodes that wide floats join, and a trial of `convert` shows which islands have nothing left to narrow.
 */
#ifndef MT_RULES_ISLANDS_H
#define MT_RULES_ISLANDS_H

#include "passes/hazards/hazards.h"

typedef enum {
    MT_ISLAND_OPEN,   /* `convert` would narrow some of it */
    MT_ISLAND_KEPT,   /* all of it must stay wide, and it borders on values of the target's type */
    MT_ISLAND_REMOTE, /* all of it must stay wide, and nothing near it is narrow */
} mt_island_state;

typedef struct {
    bool can_convert;      /* `convert` would succeed, and change something */
    bool mostly_converted; /* more nodes have the target's type than would get it */
    struct mt_island *islands;
} mt_islands;

/* `target` is f16 or bf16. Costs a run of `convert`, without its export. */
mt_islands mt_islands_find(mt_arena *arena, const mt_graph *graph, mt_dtype target);

mt_island_state mt_hazard_island(const mt_islands *islands, const mt_hazard *hazard);

#endif
