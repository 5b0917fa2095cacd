#include "core/base/arena.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/* Under ASan each allocation is followed by a poisoned gap, so that overruns inside a chunk are seen. */
#if defined(__has_feature)
#if __has_feature(address_sanitizer)
#define MT_ASAN 1
#endif
#endif
#if defined(MT_ASAN) || defined(__SANITIZE_ADDRESS__)
#include <sanitizer/asan_interface.h>
enum { GAP = 8 };
#else
#define ASAN_POISON_MEMORY_REGION(address, size) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(address, size) ((void)0)
enum { GAP = 0 };
#endif

/* Chunks grow with the arena, so that a small edit wastes little and a large model makes few calls. */
enum { ALIGNMENT = 8, SMALLEST_CHUNK = 1024, LARGEST_CHUNK = 16 << 20, HUGE_PAGE = 2 << 20 };

struct mt_chunk {
    struct mt_chunk *next;
    uint64_t bytes[];
};

struct mt_finalizer {
    struct mt_finalizer *next;
    void (*release)(void *resource);
    void *resource;
};

static _Atomic size_t allocations_until_failure;

size_t mt_fail_allocation(size_t nth)
{
    return atomic_exchange(&allocations_until_failure, nth);
}

static void count_allocation(void)
{
    size_t left = atomic_load_explicit(&allocations_until_failure, memory_order_relaxed);
    while (left && !atomic_compare_exchange_weak(&allocations_until_failure, &left, left - 1))
        continue;
    if (left == 1)
        mt_unwind(MT_ERR_MEMORY);
}

void *mt_calloc(size_t count, size_t size)
{
    count_allocation();
    void *memory = calloc(count ? count : 1, size ? size : 1);
    if (!memory)
        mt_unwind(MT_ERR_MEMORY);
    return memory;
}

/* A large graph is walked by pointers. On huge pages that misses the TLB, and faults, far less often. */
static void prefer_huge_pages(char *start, size_t size)
{
#ifdef MADV_HUGEPAGE
    size_t lead = -(uintptr_t)start % HUGE_PAGE;
    if (size >= lead + HUGE_PAGE)
        madvise(start + lead, (size - lead) / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
#else
    (void)start;
    (void)size;
#endif
}

static char *add_chunk(mt_arena *arena, size_t size)
{
    struct mt_chunk *chunk = mt_calloc(1, sizeof *chunk + size);
    chunk->next = arena->chunks;
    arena->chunks = chunk;
    arena->bytes += size;
    prefer_huge_pages((char *)chunk, size);
    ASAN_POISON_MEMORY_REGION(chunk->bytes, size);
    return (char *)chunk->bytes;
}

static char *take_from_new_chunk(mt_arena *arena, size_t size)
{
    size_t chunk_size = arena->bytes / 2 / ALIGNMENT * ALIGNMENT;
    chunk_size = chunk_size < SMALLEST_CHUNK ? SMALLEST_CHUNK : chunk_size;
    chunk_size = chunk_size > LARGEST_CHUNK ? LARGEST_CHUNK : chunk_size;
    if (size > chunk_size / 2)
        return add_chunk(arena, size);
    char *start = add_chunk(arena, chunk_size);
    arena->next = start + size;
    arena->end = start + chunk_size;
    return start;
}

void *mt_arena_alloc(mt_arena *arena, size_t count, size_t size)
{
    count_allocation();
    size_t wanted = 0;
    if (__builtin_mul_overflow(count, size, &wanted) || wanted > PTRDIFF_MAX / 2)
        mt_unwind(MT_ERR_MEMORY);
    size_t padded = (wanted + GAP + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    char *start = arena->next;
    if (start && padded <= (size_t)(arena->end - start))
        arena->next += padded;
    else
        start = take_from_new_chunk(arena, padded);
    ASAN_UNPOISON_MEMORY_REGION(start, wanted);
    return start;
}

void *mt_arena_copy(mt_arena *arena, const void *items, size_t count, size_t size)
{
    void *copy = mt_arena_alloc(arena, count, size);
    if (count)
        memcpy(copy, items, count * size);
    return copy;
}

void *mt_arena_grow(mt_arena *arena, const void *items, size_t *capacity, size_t size)
{
    size_t larger = *capacity ? *capacity * 2 : 4;
    void *copy = mt_arena_alloc(arena, larger, size);
    if (*capacity)
        memcpy(copy, items, *capacity * size);
    *capacity = larger;
    return copy;
}

char *mt_arena_strndup(mt_arena *arena, const char *text, size_t length)
{
    char *copy = mt_arena_alloc(arena, length + 1, 1);
    if (length)
        memcpy(copy, text, length);
    return copy;
}

char *mt_arena_strdup(mt_arena *arena, const char *text)
{
    return mt_arena_strndup(arena, text, strlen(text));
}

char *mt_arena_vprintf(mt_arena *arena, const char *format, va_list args)
{
    if (!strchr(format, '%'))
        return mt_arena_strdup(arena, format);
    char buffer[512];
    va_list first_try;
    va_copy(first_try, args);
    int length = vsnprintf(buffer, sizeof buffer, format, first_try);
    va_end(first_try);
    if (length < 0)
        mt_unwind(MT_ERR_MEMORY);
    if ((size_t)length < sizeof buffer)
        return mt_arena_strndup(arena, buffer, (size_t)length);
    char *text = mt_arena_alloc(arena, (size_t)length + 1, 1);
    vsnprintf(text, (size_t)length + 1, format, args);
    return text;
}

char *mt_arena_printf(mt_arena *arena, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *text = mt_arena_vprintf(arena, format, args);
    va_end(args);
    return text;
}

void mt_arena_own(mt_arena *arena, void (*release)(void *resource), void *resource)
{
    mt_cleanup meanwhile;
    mt_cleanup_push(&meanwhile, release, resource);
    struct mt_finalizer *finalizer = MT_NEW(arena, struct mt_finalizer);
    mt_cleanup_pop(&meanwhile, false);
    *finalizer = (struct mt_finalizer){.next = arena->finalizers, .release = release, .resource = resource};
    arena->finalizers = finalizer;
}

void mt_arena_free(mt_arena *arena)
{
    mt_arena gone = *arena;
    *arena = (mt_arena){0};
    for (const struct mt_finalizer *finalizer = gone.finalizers; finalizer; finalizer = finalizer->next)
        finalizer->release(finalizer->resource);
    while (gone.chunks) {
        struct mt_chunk *chunk = gone.chunks;
        gone.chunks = chunk->next;
        free(chunk);
    }
}

static void release_arena(void *arena)
{
    mt_arena_free(arena);
}

mt_arena *mt_scratch_open(mt_scratch *scratch)
{
    scratch->arena = (mt_arena){0};
    mt_cleanup_push(&scratch->cleanup, release_arena, &scratch->arena);
    return &scratch->arena;
}

void mt_scratch_close(mt_scratch *scratch)
{
    mt_cleanup_pop(&scratch->cleanup, true);
}

mt_arena mt_scratch_keep(mt_scratch *scratch)
{
    mt_cleanup_pop(&scratch->cleanup, false);
    return scratch->arena;
}
