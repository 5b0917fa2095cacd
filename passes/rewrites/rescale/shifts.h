/* Choosing the regions' numbers. A move gives one region the least shift that brings it into range, and takes
 * other regions along where that spares a Mul or a constant that would not fit. No move makes any value fit
 * worse than its standard allows, so the moves can be taken or left one by one. */
#ifndef MT_RESCALE_SHIFTS_H
#define MT_RESCALE_SHIFTS_H

#include "passes/rewrites/rescale/extents.h"
#include "passes/rewrites/rescale/regions.h"

typedef struct {
    const mt_value *value; /* the one that is furthest out of range */
    const mt_extent *extent;
    bool is_faint;        /* else it is too large */
    const char *refusal;  /* why there is no move, or NULL; the rest is of the move */
    int before, after;    /* the value's shift */
    bool falls_short;     /* the value's bound does not fit even so */
    const mt_value *exit; /* one that a Mul restores to a size out of range, or NULL */
    mt_id_list regions;
    size_t values, constants, epsilons, muls;
} mt_move;

typedef struct {
    const mt_regions *regions;
    const mt_extent_sources *sources;
    const mt_extent *extents;
    bool all_squares; /* they must fit, and do not merely count where that is easy */
    bool pins_left;   /* the region of a move that is left stays out of later ones */
    bool (*takes)(void *context, const mt_move *move); /* also told of refusals */
    void *context;
} mt_shift_request;

/* By region. */
const int *mt_shifts_choose(mt_arena *arena, const mt_shift_request *request);

#endif
