#include "core/infer/id_map.h"

struct mt_id_slot {
    uint32_t id;
    void *record; /* NULL in a free slot */
};

static struct mt_id_slot *find_slot(const mt_id_map *map, uint32_t id)
{
    size_t mask = map->capacity - 1, at = (size_t)(id * UINT64_C(0x9E3779B97F4A7C15) >> 32) & mask;
    while (map->slots[at].record && map->slots[at].id != id)
        at = (at + 1) & mask;
    return &map->slots[at];
}

static void grow(mt_arena *arena, mt_id_map *map)
{
    mt_id_map larger = {.count = map->count, .capacity = map->capacity ? map->capacity * 4 : 64};
    larger.slots = MT_NEW_ARRAY(arena, struct mt_id_slot, larger.capacity);
    for (size_t i = 0; i < map->capacity; i++)
        if (map->slots[i].record)
            *find_slot(&larger, map->slots[i].id) = map->slots[i];
    *map = larger;
}

void *mt_id_map_find(const mt_id_map *map, uint32_t id)
{
    return map->count ? find_slot(map, id)->record : NULL;
}

void *mt_id_map_get(mt_arena *arena, mt_id_map *map, uint32_t id, size_t size)
{
    if (map->count * 2 >= map->capacity)
        grow(arena, map);
    struct mt_id_slot *slot = find_slot(map, id);
    if (!slot->record) {
        *slot = (struct mt_id_slot){id, mt_arena_alloc(arena, 1, size)};
        map->count++;
    }
    return slot->record;
}
