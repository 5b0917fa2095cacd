#include "core/graph/trie.h"

#include <string.h>

static mt_trie_block *writable(mt_trie_block *block, mt_arena *writer)
{
    if (block && block->writer == writer)
        return block;
    mt_trie_block *copy = MT_NEW(writer, mt_trie_block);
    copy->writer = writer;
    if (block)
        memcpy(copy->slots, block->slots, sizeof copy->slots);
    return copy;
}

void *mt_trie_set(mt_trie *trie, mt_arena *writer, uint32_t index, void *item)
{
    while (index >> trie->shift >= MT_TRIE_WIDTH) {
        mt_trie_block *above = writable(NULL, writer);
        above->slots[0] = trie->root;
        trie->root = above;
        trie->shift += MT_TRIE_BITS;
    }
    mt_trie_block *block = trie->root = writable(trie->root, writer);
    for (unsigned shift = trie->shift; shift; shift -= MT_TRIE_BITS) {
        void **below = &block->slots[index >> shift & (MT_TRIE_WIDTH - 1)];
        block = *below = writable(*below, writer);
    }
    index %= MT_TRIE_WIDTH;
    void *before = block->slots[index];
    block->slots[index] = item;
    block->written |= UINT32_C(1) << index;
    return before;
}

/* A part of a trie, seen from a level that may lie above its root. */
static mt_trie child(mt_trie part, unsigned shift, unsigned digit)
{
    if (part.shift < shift)
        return digit == 0 ? part : (mt_trie){0};
    return (mt_trie){.root = part.root ? part.root->slots[digit] : NULL, .shift = shift - MT_TRIE_BITS};
}

static void compare(mt_arena *arena, mt_trie a, mt_trie b, unsigned shift, uint32_t first, mt_id_list *out)
{
    for (unsigned digit = 0; a.root != b.root && digit < MT_TRIE_WIDTH; digit++) {
        if (shift)
            compare(arena, child(a, shift, digit), child(b, shift, digit), shift - MT_TRIE_BITS,
                    first + (digit << shift), out);
        else if (mt_trie_get(&a, digit) != mt_trie_get(&b, digit))
            MT_PUSH(arena, *out, first + digit);
    }
}

void mt_trie_differences(mt_arena *arena, const mt_trie *a, const mt_trie *b, mt_id_list *out)
{
    compare(arena, *a, *b, a->shift > b->shift ? a->shift : b->shift, 0, out);
}
