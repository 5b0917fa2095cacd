/* What is known of one value, and arithmetic on that.
 *
 * A fact is a grid of spans that broadcasts against the value: one span for all of it, one for each channel,
 * or one for each head and channel. Axes count from the last, which is 0, so no rank is needed. Spans are
 * worked out in f64 and stored in f32, rounded outward. Facts are immutable. */
#ifndef MT_ANALYSIS_BOUNDS_FACT_H
#define MT_ANALYSIS_BOUNDS_FACT_H

#include "core/analysis/bounds.h"

#include <math.h>

enum { MT_FACT_AXES = 5, MT_MOST_CELLS = 1 << 15 };

typedef struct {
    float low, high;
} mt_grid_cell;

typedef struct {
    mt_grid_cell all;
    const mt_grid_cell *cells;   /* NULL if `all` says everything */
    uint32_t count;              /* of cells; 1 without */
    uint32_t dims[MT_FACT_AXES]; /* 1 where the spans do not vary, else the value's own size */
    /* If not 0, the last axis is this long, only it varies, and each row lies in the ellipsoid that its spans
     * enclose: a normalised vector, scaled and shifted. */
    uint32_t ball;
    bool weighs; /* no element is negative, and each row adds up to 1 at most: a softmax */
} mt_fact;

/* ---- Spans. An infinite end stands for numbers without limit, so zero times it is zero. */

#define MT_ANY_SPAN ((mt_span){-INFINITY, INFINITY})

static inline mt_span mt_point(double number)
{
    return (mt_span){number, number};
}

static inline double mt_span_peak(mt_span span)
{
    return -span.low > span.high ? -span.low : span.high;
}

mt_span mt_span_hull(mt_span a, mt_span b);
mt_span mt_span_add(mt_span a, mt_span b);
mt_span mt_span_subtract(mt_span a, mt_span b);
mt_span mt_span_multiply(mt_span a, mt_span b);
mt_span mt_span_divide(mt_span a, mt_span b);
mt_span mt_span_max(mt_span a, mt_span b);
mt_span mt_span_min(mt_span a, mt_span b);
mt_span mt_span_power(mt_span base, mt_span exponent);

static inline mt_span mt_span_with_zero(mt_span span)
{
    return mt_span_hull(span, mt_point(0));
}

/* ---- Facts. Each result lacks `ball` and `weighs`, unless it says otherwise. */

mt_grid_cell mt_cell_around(mt_span span);
mt_fact mt_fact_of(mt_span span);

/* Takes over `cells`, and drops each axis along which they do not vary. */
mt_fact mt_fact_of_cells(mt_grid_cell *cells, const uint32_t dims[MT_FACT_AXES]);

static inline mt_span mt_fact_span(mt_fact fact)
{
    return (mt_span){fact.all.low, fact.all.high};
}

/* Of a cell by its place in the grid; of the only one, whatever the index. */
static inline mt_span mt_fact_at(const mt_fact *fact, size_t index)
{
    mt_grid_cell cell = fact->cells ? fact->cells[index] : fact->all;
    return (mt_span){cell.low, cell.high};
}

/* The same without a grid. */
static inline mt_fact mt_fact_whole(mt_fact fact)
{
    return mt_fact_of(mt_fact_span(fact));
}

mt_fact mt_fact_map(mt_arena *arena, mt_fact fact, mt_span (*change)(mt_span span, const void *context),
                    const void *context);

/* Element by element, with broadcasting. */
mt_fact mt_fact_zip(mt_arena *arena, mt_fact a, mt_span (*combine)(mt_span a, mt_span b), mt_fact b);

/* The same for a sum, a difference, a product or a quotient, with the ball that it may still be. */
mt_fact mt_fact_compute(mt_arena *arena, mt_fact a, mt_span (*combine)(mt_span a, mt_span b), mt_fact b);

/* Forgets what differs along each axis whose bit is set. */
mt_fact mt_fact_merge(mt_arena *arena, mt_fact fact, uint32_t axes);

/* Adds up along one axis, of `size` elements: NaN if that is not known. The axis stays, with size 1. */
mt_fact mt_fact_sum(mt_arena *arena, mt_fact fact, unsigned axis, double size);

/* Axis A becomes axis to[A]. One that goes beyond MT_FACT_AXES is forgotten. */
mt_fact mt_fact_permute(mt_arena *arena, mt_fact fact, const uint32_t to[MT_FACT_AXES]);

/* The spans of the last axis, along another. */
mt_fact mt_fact_along(mt_arena *arena, mt_fact fact, int64_t axis);

/* The same elements in the same order, in a value of another shape. */
mt_fact mt_fact_reshape(mt_arena *arena, mt_fact fact, const mt_type *from, const mt_type *to);

/* The size of an axis, counted from the last; NaN if it is not known. */
double mt_size_from_last(const mt_type *type, int64_t axis);

#endif
