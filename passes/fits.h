/* Fits: numbers that a pass chose by running the model, too many for a script line. A recipe saves them in a
 * file, and gives the pass --fitted FILE in place of --inputs. */
#ifndef MT_PASSES_FITS_H
#define MT_PASSES_FITS_H

#include "core/graph/tensor.h"

typedef struct {
    const char *key; /* all that decides whether they apply */
    const uint8_t *bytes;
    size_t size;
} mt_fit;

typedef MT_LIST(mt_fit) mt_fits;

mt_status mt_fits_write(const char *path, mt_fits fits, mt_error *err);

/* The result points into the file, which stays mapped until `arena` is freed. A damaged file fails. */
mt_status mt_fits_read(mt_arena *arena, const char *path, mt_fits *out, mt_error *err);

/* Among fits that were read, or NULL. */
const mt_fit *mt_fits_find(mt_fits fits, const char *key);

/* Of a readable tensor's bytes, for a key. It tells accidents apart, and is no defence against intent. */
uint64_t mt_tensor_checksum(const mt_tensor *tensor);

#endif
