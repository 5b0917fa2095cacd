/* Moves and their outcome, as text. */
#ifndef MT_RESCALE_WORDS_H
#define MT_RESCALE_WORDS_H

#include "passes/rewrites/rescale/shifts.h"

/* The range before and after, and what changes; or why nothing does. */
const char *mt_move_text(mt_arena *arena, const mt_move *move);

/* "--to f16 --shifts x=-4": the arguments of `rescale` that give these numbers. NULL if all are 0. */
const char *mt_shift_arguments(mt_arena *arena, const mt_shift_request *request, const int *numbers);

#endif
