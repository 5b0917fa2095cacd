/* A scaled value's name says by how much: x_over16, x_times4. That is how `measure` can still compare it with
 * the original's x, in another file too. */
#ifndef MT_RESCALE_NAMES_H
#define MT_RESCALE_NAMES_H

#include "core/base/arena.h"

const char *mt_shifted_name(mt_arena *arena, const char *name, int shift);

/* The sum of all the shifts that the name records. */
int mt_shift_in_name(const char *name);

#endif
