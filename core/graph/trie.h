/* A persistent array of pointers. A copy of the struct is a snapshot of it; writing copies only the blocks on
 * the way to one slot, and only once for each writer. */
#ifndef MT_GRAPH_TRIE_H
#define MT_GRAPH_TRIE_H

#include "core/graph/graph.h"

enum { MT_TRIE_BITS = 5, MT_TRIE_WIDTH = 1 << MT_TRIE_BITS };

typedef struct mt_trie_block {
    const mt_arena *writer; /* the arena that it lives in: whoever writes with that one may change it */
    uint32_t written;       /* in a leaf, a bit for each slot that this writer has set */
    void *slots[MT_TRIE_WIDTH];
} mt_trie_block;

/* All zero is empty. */
typedef struct {
    mt_trie_block *root;
    unsigned shift; /* of the root's digit */
} mt_trie;

static inline const mt_trie_block *mt_trie_leaf(const mt_trie *trie, uint32_t index)
{
    const mt_trie_block *block = index >> trie->shift < MT_TRIE_WIDTH ? trie->root : NULL;
    for (unsigned shift = trie->shift; block && shift; shift -= MT_TRIE_BITS)
        block = block->slots[index >> shift & (MT_TRIE_WIDTH - 1)];
    return block;
}

static inline void *mt_trie_get(const mt_trie *trie, uint32_t index)
{
    const mt_trie_block *leaf = mt_trie_leaf(trie, index);
    return leaf ? leaf->slots[index % MT_TRIE_WIDTH] : NULL;
}

/* The item, if `writer` put it there; else NULL. */
static inline void *mt_trie_get_own(const mt_trie *trie, const mt_arena *writer, uint32_t index)
{
    const mt_trie_block *leaf = mt_trie_leaf(trie, index);
    index %= MT_TRIE_WIDTH;
    return leaf && leaf->writer == writer && (leaf->written >> index & 1) ? leaf->slots[index] : NULL;
}

/* Returns the item that was there. */
void *mt_trie_set(mt_trie *trie, mt_arena *writer, uint32_t index, void *item);

/* Adds the indices, rising, at which the two differ. Shared blocks are not entered. */
void mt_trie_differences(mt_arena *arena, const mt_trie *a, const mt_trie *b, mt_id_list *out);

#endif
