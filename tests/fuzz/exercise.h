/* What the targets that take a model do with it: check, rewrite, write, and read again. */
#ifndef MT_FUZZ_EXERCISE_H
#define MT_FUZZ_EXERCISE_H

#include "core/graph/graph.h"

/* Whether all its operators are known, and `check` finds no error in it. */
bool fuzz_is_valid(const mt_graph *graph);

/* Aborts on a fault. With `strictly`, a pass that spoils a valid model is one too, even if the runner's
 * verification catches it. */
void fuzz_exercise(const uint8_t *data, size_t size, bool strictly);

#endif
