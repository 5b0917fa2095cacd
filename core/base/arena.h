/* Memory with one lifetime has one owner: an arena. Allocation gives zeroed memory and never NULL; when
 * there is none, or a size overflows, it unwinds (error.h). An arena is used by one thread at a time. */
#ifndef MT_BASE_ARENA_H
#define MT_BASE_ARENA_H

#include "core/base/error.h"

#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

/* All zero is an empty arena. It may be moved by assignment. */
typedef struct {
    struct mt_chunk *chunks;
    struct mt_finalizer *finalizers;
    char *next, *end;
    size_t bytes; /* taken from the system so far */
} mt_arena;

void *mt_arena_alloc(mt_arena *arena, size_t count, size_t size) __attribute__((returns_nonnull));
void *mt_arena_copy(mt_arena *arena, const void *items, size_t count, size_t size)
    __attribute__((returns_nonnull));
char *mt_arena_strdup(mt_arena *arena, const char *text);
char *mt_arena_strndup(mt_arena *arena, const char *text, size_t length);
char *mt_arena_printf(mt_arena *arena, const char *format, ...) MT_PRINTF(2, 3);
char *mt_arena_vprintf(mt_arena *arena, const char *format, va_list args) MT_PRINTF(2, 0);

/* Ties a resource to the arena: release(resource) runs when it is freed, or at once if this call unwinds. */
void mt_arena_own(mt_arena *arena, void (*release)(void *resource), void *resource);

/* Releases everything and leaves the arena empty, ready for use. */
void mt_arena_free(mt_arena *arena);

#define MT_NEW(arena, type) ((type *)mt_arena_alloc((arena), 1, sizeof(type)))
#define MT_NEW_ARRAY(arena, type, count) ((type *)mt_arena_alloc((arena), (count), sizeof(type)))

/* A function's own arena, which an unwind frees too. Close it on every return. */
typedef struct {
    mt_arena arena;
    mt_cleanup cleanup;
} mt_scratch;

mt_arena *mt_scratch_open(mt_scratch *scratch);
void mt_scratch_close(mt_scratch *scratch);

/* Closes it without freeing: the caller moves the returned arena to its lasting owner. */
mt_arena mt_scratch_keep(mt_scratch *scratch);

/* A growing array in an arena; all zero is empty. MT_PUSH(arena, list, item) may move `items`. */
#define MT_LIST(type)           \
    struct {                    \
        type *items;            \
        size_t count, capacity; \
    }

#define MT_PUSH(arena, list, ...)                                                                        \
    do {                                                                                                 \
        if ((list).count == (list).capacity)                                                             \
            (list).items = mt_arena_grow((arena), (list).items, &(list).capacity, sizeof *(list).items); \
        (list).items[(list).count] = (__VA_ARGS__);                                                      \
        (list).count++;                                                                                  \
    } while (0)

/* A copy of the full array `items` with room for more; updates *capacity. */
void *mt_arena_grow(mt_arena *arena, const void *items, size_t *capacity, size_t size)
    __attribute__((returns_nonnull));

/* calloc that unwinds instead of failing, for the few objects that own an arena. Release with free. */
void *mt_calloc(size_t count, size_t size) __attribute__((returns_nonnull));

/* For tests: the Nth allocation from now, on any thread, fails, once (0 turns this off). Every arena request
 * counts, not only those that reach the system. Returns what was left of the count before. */
size_t mt_fail_allocation(size_t nth);

#endif
