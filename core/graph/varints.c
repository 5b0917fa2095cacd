#include "core/graph/varints.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { STRIDE = 1024 };

/* Where every STRIDEth varint begins, so that a block can be read without those before it. */
typedef struct {
    uint64_t total;
    size_t starts[];
} varint_index;

unsigned mt_varint_elements(mt_dtype dtype)
{
    unsigned bits = mt_dtype_row(dtype)->bits;
    return bits == 4 || bits == 2 ? 8 / bits : 1;
}

uint64_t mt_varints_needed(const mt_tensor *tensor)
{
    unsigned each = mt_varint_elements(tensor->dtype);
    return (tensor->count + each - 1) / each;
}

/* Moves *offset past up to `count` varints, and returns how many there were. */
static uint64_t skip(const mt_tensor *tensor, size_t *offset, uint64_t count)
{
    uint64_t skipped = 0, word = 0;
    size_t at = *offset;
    for (; count - skipped > sizeof word && tensor->size - at >= sizeof word; at += sizeof word) {
        memcpy(&word, tensor->bytes + at, sizeof word);
        skipped += (~word >> 7 & 0x0101010101010101U) * 0x0101010101010101U >> 56; /* bytes that end one */
    }
    for (; skipped < count && at < tensor->size; at++)
        skipped += tensor->bytes[at] < 0x80;
    *offset = at;
    return skipped;
}

/* NULL for a small tensor, or when there is no memory: reading then starts from the beginning. */
static const varint_index *index_of(const mt_tensor *tensor)
{
    if (!tensor->memo)
        return NULL;
    void *known = tensor->memo->varint_index;
    if (known)
        return known;
    varint_index *index = calloc(1, sizeof *index + (tensor->size / STRIDE + 1) * sizeof(size_t));
    if (!index)
        return NULL;
    size_t offset = 0;
    for (uint64_t found = STRIDE; found == STRIDE; index->total += found) {
        index->starts[index->total / STRIDE] = offset;
        found = skip(tensor, &offset, STRIDE);
    }
    if (atomic_compare_exchange_strong(&tensor->memo->varint_index, &known, index))
        return index;
    free(index);
    return known;
}

uint64_t mt_varints_stored(const mt_tensor *tensor)
{
    const varint_index *index = index_of(tensor);
    size_t offset = 0;
    return index ? index->total : skip(tensor, &offset, UINT64_MAX);
}

void mt_varints_decode(const mt_tensor *tensor, uint64_t first, size_t count, uint64_t *out)
{
    const varint_index *index = first >= STRIDE ? index_of(tensor) : NULL;
    size_t offset = 0;
    if (index) {
        offset = first < index->total ? index->starts[first / STRIDE] : tensor->size;
        first %= STRIDE;
    }
    skip(tensor, &offset, first);
    for (size_t i = 0; i < count; i++) {
        uint64_t value = 0;
        for (unsigned shift = 0; offset < tensor->size; shift += shift < 64 ? 7 : 0) {
            uint8_t byte = tensor->bytes[offset++];
            value |= shift < 64 ? (uint64_t)(byte & 0x7F) << shift : 0;
            if (byte < 0x80)
                break;
        }
        out[i] = value;
    }
}
