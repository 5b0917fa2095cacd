/* Giving weights another type, and telling the user what that costs. */
#ifndef MT_RETYPE_STORED_TYPES_H
#define MT_RETYPE_STORED_TYPES_H

#include "passes/pass.h"

/* The tensor that this one is a plain conversion of, if that holds more of the numbers; else itself. */
const mt_tensor *mt_tensor_unrounded(const mt_tensor *tensor);

/* The elements that a narrower type takes past its range or to zero. All zero is empty. */
typedef struct {
    struct mt_loss_tally {
        uint64_t elements, weights, most;
        const char *worst; /* the weight that has `most` of them */
    } overflow, underflow;
    mt_dtype dtype;
} mt_losses;

/* Scans the tensor, unless `dtype` holds all of its type. */
void mt_losses_add(mt_losses *losses, const char *name, const mt_tensor *tensor, mt_dtype dtype);
void mt_losses_note(const mt_losses *losses, mt_rewrite *rw);

#endif
