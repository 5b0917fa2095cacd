/* Records kept by the id of a node, a value or a scope. Unlike an array, it costs only what it holds. */
#ifndef MT_INFER_ID_MAP_H
#define MT_INFER_ID_MAP_H

#include "core/base/arena.h"

/* All zero is empty. */
typedef struct {
    struct mt_id_slot *slots;
    size_t count, capacity;
} mt_id_map;

/* NULL if there is none. */
void *mt_id_map_find(const mt_id_map *map, uint32_t id);

/* The record of `id`, which is added as `size` zero bytes if there is none. Records never move. */
void *mt_id_map_get(mt_arena *arena, mt_id_map *map, uint32_t id, size_t size)
    __attribute__((returns_nonnull));

#endif
