/* What a scaled value is called and holds. Its name says by how much: x_over16, x_times4. That is how
 * `measure` can still compare it with the original's x, in another file too. */
#ifndef MT_RESCALE_SHIFTED_H
#define MT_RESCALE_SHIFTED_H

#include "core/base/arena.h"
#include "core/graph/tensor.h"

const char *mt_shifted_name(mt_arena *arena, const char *name, int shift);

/* The sum of all the shifts that the name records. */
int mt_shift_in_name(const char *name);

/* `tensor` times 2^shift, as a recipe. A single number that is not 0 does not become 0. */
const mt_tensor *mt_tensor_shifted(mt_arena *arena, const mt_tensor *tensor, mt_dtype dtype, int shift);

#endif
