/* A record for every id below a limit, all zero at first. It is about as quick as an array when all are used,
 * and costs next to nothing when few are. */
#ifndef MT_BASE_ID_TABLE_H
#define MT_BASE_ID_TABLE_H

#include "core/base/arena.h"

enum { MT_ID_PAGE = 256 };

typedef struct {
    mt_arena *arena;
    size_t record_size;
    char **pages;
} mt_id_table;

static inline mt_id_table mt_id_table_new(mt_arena *arena, uint32_t limit, size_t record_size)
{
    return (mt_id_table){arena, record_size, MT_NEW_ARRAY(arena, char *, limit / MT_ID_PAGE + 1)};
}

/* Records never move. */
static inline void *mt_id_table_at(const mt_id_table *table, uint32_t id)
{
    char **page = &table->pages[id / MT_ID_PAGE];
    if (!*page)
        *page = mt_arena_alloc(table->arena, MT_ID_PAGE, table->record_size);
    return *page + id % MT_ID_PAGE * table->record_size;
}

/* The same without allocating: NULL stands for a record that is still all zero. */
static inline void *mt_id_table_find(const mt_id_table *table, uint32_t id)
{
    char *page = table->pages[id / MT_ID_PAGE];
    return page ? page + id % MT_ID_PAGE * table->record_size : NULL;
}

#endif
