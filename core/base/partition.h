/* Disjoint sets of small numbers (union-find). All zero is a partition in which each number is alone. */
#ifndef MT_BASE_PARTITION_H
#define MT_BASE_PARTITION_H

#include "core/base/arena.h"

typedef MT_LIST(uint32_t) mt_partition;

/* The number that stands for the set of `id`. It shortens paths, so two threads must not ask at once. */
static inline uint32_t mt_partition_find(const mt_partition *sets, uint32_t id)
{
    uint32_t *parents = sets->items;
    while (id < sets->count && parents[id] != id) {
        parents[id] = parents[parents[id]];
        id = parents[id];
    }
    return id;
}

/* Makes the two sets one, for which the leader of `kept` stands. */
static inline void mt_partition_join(mt_arena *arena, mt_partition *sets, uint32_t kept, uint32_t merged)
{
    while (sets->count <= kept || sets->count <= merged)
        MT_PUSH(arena, *sets, (uint32_t)sets->count);
    uint32_t leader = mt_partition_find(sets, kept);
    sets->items[mt_partition_find(sets, merged)] = leader;
}

#endif
