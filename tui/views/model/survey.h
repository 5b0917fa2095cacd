/* Going through a tensor beside its reference, a block at a time, so that keys are answered meanwhile. What
 * has been seen so far can be shown. Neither tensor is copied. */
#ifndef MT_VIEWS_MODEL_SURVEY_H
#define MT_VIEWS_MODEL_SURVEY_H

#include "tui/views/model/plane.h"

typedef enum { MT_SIDE_MODEL, MT_SIDE_REFERENCE, MT_SIDE_DIFFERENCE, MT_SIDE_COUNT } mt_side;

/* Of one shape. Without a reference the last two are NULL. */
typedef struct {
    const mt_tensor *of[MT_SIDE_COUNT];
} mt_sides;

/* The difference is model - reference, and 0 where both have the same inf or a NaN. `reference` may be NULL,
 * and is left out if it has another number of elements. */
mt_sides mt_sides_of(mt_arena *arena, const mt_tensor *model, const mt_tensor *reference);

/* ---- The whole tensor. An element is as bad as its difference is large; without a reference, as it is. */

enum { MT_WORST_KEPT = 200, MT_MOST_CHANNELS = 1 << 18 };

typedef struct {
    uint64_t element;
    double size; /* inf for a NaN */
} mt_extreme;

typedef struct {
    double squared_error, squared_size; /* where the reference is finite, and no mask's fill */
    double peak;                        /* the model's largest finite magnitude */
    uint64_t not_finite;                /* in the model */
    mt_extreme worst;
} mt_totals;

double mt_totals_error(const mt_totals *totals); /* relative L2 */

typedef struct {
    mt_sides sides;
    uint64_t done;
    mt_totals all;
    mt_totals **channels;            /* by axis and index; NULL for an axis of over MT_MOST_CHANNELS */
    mt_extreme worst[MT_WORST_KEPT]; /* the worst first; none of size 0 */
    size_t worst_count;
} mt_survey;

void mt_survey_begin(mt_arena *arena, mt_survey *survey, mt_sides sides);
bool mt_survey_step(mt_survey *survey); /* false once there is nothing left */

/* ---- A slice, shrunk to a grid in which each cell has the largest of its elements */

typedef struct {
    mt_arena arena;
    mt_plane plane; /* at its first element */
    const mt_tensor *tensor;
    uint64_t cells[2], done, total;
    mt_extreme *largest; /* by row and column; NULL until it is begun */
} mt_heat;

/* Begins again, unless it is of this tensor, slice and grid already. There are no more cells than elements.
 */
void mt_heat_aim(mt_heat *heat, const mt_tensor *tensor, mt_plane plane, uint64_t rows, uint64_t columns);
bool mt_heat_step(mt_heat *heat);
void mt_heat_free(mt_heat *heat);

uint64_t mt_heat_cell(const mt_heat *heat, int way, uint64_t index); /* that holds this row, or column */

/* The finite sizes between which shades rise, by equal factors. */
typedef struct {
    double low, high;
} mt_heat_scale;

mt_heat_scale mt_heat_scale_of(const mt_heat *heat);

/* 0 for a size of 0, and from 1 to `shades` - 1 for any other that is finite. */
int mt_heat_shade(mt_heat_scale scale, double size, int shades);

#endif
