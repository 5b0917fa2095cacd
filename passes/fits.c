/* The file is a line of text, the number of fits, and for each its header, its key with a NUL, and its bytes.
 * Numbers are little-endian. */
#include "passes/fits.h"

#include "core/base/output.h"

#include <stdlib.h>
#include <string.h>

static const char first_line[] = "mantissa fits 1\n";

typedef struct {
    uint64_t key_size, size, checksum;
} header;

static uint64_t add_to_checksum(uint64_t sum, const uint8_t *bytes, size_t size)
{
    for (size_t at = 0; at < size; at += sizeof sum) {
        uint64_t word = 0;
        if (size - at >= sizeof word)
            memcpy(&word, bytes + at, sizeof word);
        else
            memcpy(&word, bytes + at, size - at);
        sum = (sum ^ word) * UINT64_C(0x9e3779b97f4a7c15) + 1;
        sum ^= sum >> 32;
    }
    return sum;
}

uint64_t mt_tensor_checksum(const mt_tensor *tensor)
{
    enum { BLOCK = 2048 };
    uint64_t sum = 0, buffer[BLOCK];
    for (uint64_t first = 0; first < tensor->count; first += BLOCK) {
        size_t count = tensor->count - first < BLOCK ? (size_t)(tensor->count - first) : BLOCK;
        sum = add_to_checksum(sum, mt_tensor_view(tensor, first, count, buffer),
                              count * mt_dtype_row(tensor->dtype)->bits / 8);
    }
    return sum;
}

mt_status mt_fits_write(const char *path, mt_fits fits, mt_error *err)
{
    mt_scratch scratch;
    mt_output *output;
    mt_status status = mt_output_open(mt_scratch_open(&scratch), path, &output, err);
    if (status == MT_OK) {
        mt_output_write(output, first_line, strlen(first_line));
        mt_output_write(output, &(uint64_t){fits.count}, sizeof(uint64_t));
        for (const mt_fit *fit = fits.items; fit < fits.items + fits.count; fit++) {
            header head = {strlen(fit->key) + 1, fit->size, add_to_checksum(0, fit->bytes, fit->size)};
            mt_output_write(output, &head, sizeof head);
            mt_output_write(output, fit->key, (size_t)head.key_size);
            mt_output_write(output, fit->bytes, fit->size);
        }
        status = mt_output_commit(output, err);
    }
    mt_scratch_close(&scratch);
    return status;
}

/* The next `size` bytes, or NULL. */
static const uint8_t *take(const mt_file *file, size_t *at, uint64_t size)
{
    if (size > file->size - *at)
        return NULL;
    *at += (size_t)size;
    return file->bytes + *at - size;
}

static bool take_fit(const mt_file *file, size_t *at, mt_fit *out)
{
    header head;
    const uint8_t *start = take(file, at, sizeof head);
    if (!start)
        return false;
    memcpy(&head, start, sizeof head);
    out->key = (const char *)take(file, at, head.key_size);
    out->bytes = take(file, at, head.size);
    out->size = (size_t)head.size;
    return out->key && out->bytes && head.key_size && !out->key[head.key_size - 1] &&
           add_to_checksum(0, out->bytes, out->size) == head.checksum;
}

static int by_key(const void *a, const void *b)
{
    return strcmp(((const mt_fit *)a)->key, ((const mt_fit *)b)->key);
}

mt_status mt_fits_read(mt_arena *arena, const char *path, mt_fits *out, mt_error *err)
{
    mt_file *file;
    if (mt_file_map(arena, path, &file, err) != MT_OK) {
        mt_error_prefix(err, "%s", path);
        return err->status;
    }
    uint64_t count;
    size_t at = 0, length = strlen(first_line);
    const uint8_t *start = take(file, &at, length + sizeof count);
    if (!start || memcmp(start, first_line, length) != 0)
        return mt_fail(err, MT_ERR_USAGE, "%s is not a file of fits that `recipe` wrote", path);
    memcpy(&count, start + length, sizeof count);
    *out = (mt_fits){0};
    for (mt_fit fit; out->count < count;) {
        if (!take_fit(file, &at, &fit))
            return mt_fail(err, MT_ERR_MODEL, "%s is damaged or cut short", path);
        MT_PUSH(arena, *out, fit);
    }
    if (out->count)
        qsort(out->items, out->count, sizeof *out->items, by_key);
    return MT_OK;
}

const mt_fit *mt_fits_find(mt_fits fits, const char *key)
{
    return fits.count ? bsearch(&(mt_fit){key}, fits.items, fits.count, sizeof *fits.items, by_key) : NULL;
}
