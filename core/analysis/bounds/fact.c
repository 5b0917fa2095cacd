#include "core/analysis/bounds/fact.h"

#include <float.h>
#include <string.h>

/* ---- Spans */

static double least(double a, double b)
{
    return a < b ? a : b;
}

static double most(double a, double b)
{
    return a > b ? a : b;
}

static mt_span between(double low, double high)
{
    return isnan(low) || isnan(high) ? MT_ANY_SPAN : (mt_span){low, high};
}

static mt_span around(double a, double b, double c, double d)
{
    if (isnan(a) || isnan(b) || isnan(c) || isnan(d))
        return MT_ANY_SPAN;
    return (mt_span){least(least(a, b), least(c, d)), most(most(a, b), most(c, d))};
}

mt_span mt_span_hull(mt_span a, mt_span b)
{
    return (mt_span){least(a.low, b.low), most(a.high, b.high)};
}

mt_span mt_span_max(mt_span a, mt_span b)
{
    return (mt_span){most(a.low, b.low), most(a.high, b.high)};
}

mt_span mt_span_min(mt_span a, mt_span b)
{
    return (mt_span){least(a.low, b.low), least(a.high, b.high)};
}

mt_span mt_span_add(mt_span a, mt_span b)
{
    return between(a.low + b.low, a.high + b.high);
}

mt_span mt_span_subtract(mt_span a, mt_span b)
{
    return between(a.low - b.high, a.high - b.low);
}

static double times(double a, double b)
{
    return a == 0 || b == 0 ? 0 : a * b;
}

mt_span mt_span_multiply(mt_span a, mt_span b)
{
    return around(times(a.low, b.low), times(a.low, b.high), times(a.high, b.low), times(a.high, b.high));
}

static double over(double a, double b)
{
    return isinf(b) ? 0 : a / b;
}

mt_span mt_span_divide(mt_span a, mt_span b)
{
    if (b.low <= 0 && b.high >= 0)
        return MT_ANY_SPAN;
    return around(over(a.low, b.low), over(a.low, b.high), over(a.high, b.low), over(a.high, b.high));
}

mt_span mt_span_power(mt_span base, mt_span exponent)
{
    bool is_whole =
        exponent.low == exponent.high && isfinite(exponent.low) && exponent.low == floor(exponent.low);
    bool has_zero = base.low <= 0 && base.high >= 0;
    if ((base.low < 0 && !is_whole) || (has_zero && exponent.low < 0))
        return MT_ANY_SPAN;
    mt_span ends = around(pow(base.low, exponent.low), pow(base.low, exponent.high),
                          pow(base.high, exponent.low), pow(base.high, exponent.high));
    return has_zero ? mt_span_with_zero(ends) : ends;
}

/* ---- Making facts */

static float float_above(double number)
{
    if (fabs(number) > FLT_MAX)
        return number > 0 ? INFINITY : -FLT_MAX;
    float nearest = (float)number;
    return nearest < number ? nextafterf(nearest, INFINITY) : nearest;
}

mt_grid_cell mt_cell_around(mt_span span)
{
    span = between(span.low, span.high);
    return (mt_grid_cell){-float_above(-span.low), float_above(span.high)};
}

mt_fact mt_fact_of(mt_span span)
{
    return (mt_fact){mt_cell_around(span), NULL, 1, {1, 1, 1, 1, 1}};
}

static size_t stride_of(const uint32_t *dims, unsigned axis)
{
    size_t stride = 1;
    while (axis-- > 0)
        stride *= dims[axis];
    return stride;
}

static bool varies(const mt_fact *fact, size_t stride, size_t size)
{
    for (size_t block = 0; block < fact->count; block += stride * size)
        for (const mt_grid_cell *cell = fact->cells + block; cell < fact->cells + block + stride * (size - 1);
             cell++)
            if (cell->low != cell[stride].low || cell->high != cell[stride].high)
                return true;
    return false;
}

mt_fact mt_fact_of_cells(mt_grid_cell *cells, const uint32_t dims[MT_FACT_AXES])
{
    mt_fact fact = {cells[0], cells, (uint32_t)stride_of(dims, MT_FACT_AXES)};
    memcpy(fact.dims, dims, sizeof fact.dims);
    for (unsigned axis = 0; axis < MT_FACT_AXES; axis++) {
        size_t stride = stride_of(fact.dims, axis), size = fact.dims[axis];
        if (size == 1 || varies(&fact, stride, size))
            continue;
        fact.count /= (uint32_t)size;
        fact.dims[axis] = 1;
        for (size_t i = 0; i < fact.count; i++)
            cells[i] = cells[i / stride * stride * size + i % stride];
    }
    for (size_t i = 1; i < fact.count; i++)
        fact.all = (mt_grid_cell){(float)least(fact.all.low, cells[i].low),
                                  (float)most(fact.all.high, cells[i].high)};
    fact.cells = fact.count > 1 ? cells : NULL;
    return fact;
}

/* The cell of `fact` that covers one of a grid which it broadcasts to. */
static size_t covering(const mt_fact *fact, const uint32_t *dims, size_t count, size_t index)
{
    if (fact->count == count || !fact->cells)
        return index;
    size_t found = 0, stride = 1;
    for (unsigned axis = 0; axis < MT_FACT_AXES && index; axis++) {
        found += fact->dims[axis] > 1 ? index % dims[axis] * stride : 0;
        stride *= fact->dims[axis];
        index /= dims[axis];
    }
    return found;
}

/* ---- Element by element */

mt_fact mt_fact_map(mt_arena *arena, mt_fact fact, mt_span (*change)(mt_span span, const void *context),
                    const void *context)
{
    if (!fact.cells)
        return mt_fact_of(change(mt_fact_span(fact), context));
    mt_grid_cell *cells = MT_NEW_ARRAY(arena, mt_grid_cell, fact.count);
    for (size_t i = 0; i < fact.count; i++)
        cells[i] = mt_cell_around(change(mt_fact_at(&fact, i), context));
    return mt_fact_of_cells(cells, fact.dims);
}

mt_fact mt_fact_zip(mt_arena *arena, mt_fact a, mt_span (*combine)(mt_span a, mt_span b), mt_fact b)
{
    if (!a.cells && !b.cells)
        return mt_fact_of(combine(mt_fact_span(a), mt_fact_span(b)));
    uint32_t dims[MT_FACT_AXES];
    for (unsigned axis = 0; axis < MT_FACT_AXES; axis++) {
        if (a.dims[axis] > 1 && b.dims[axis] > 1 && a.dims[axis] != b.dims[axis])
            return mt_fact_zip(arena, mt_fact_whole(a), combine, mt_fact_whole(b));
        dims[axis] = a.dims[axis] > 1 ? a.dims[axis] : b.dims[axis];
    }
    size_t count = stride_of(dims, MT_FACT_AXES);
    if (count > MT_MOST_CELLS)
        return a.count < b.count ? mt_fact_zip(arena, mt_fact_whole(a), combine, b)
                                 : mt_fact_zip(arena, a, combine, mt_fact_whole(b));
    mt_grid_cell *cells = MT_NEW_ARRAY(arena, mt_grid_cell, count);
    for (size_t i = 0; i < count; i++)
        cells[i] = mt_cell_around(combine(mt_fact_at(&a, covering(&a, dims, count, i)),
                                          mt_fact_at(&b, covering(&b, dims, count, i))));
    return mt_fact_of_cells(cells, dims);
}

/* Whether each span is one number, but for rounding; a product leaves room for that. */
static bool is_fixed(const mt_fact *fact)
{
    for (size_t i = 0; i < fact->count; i++) {
        mt_span span = mt_fact_at(fact, i);
        if (!(span.high - span.low <= 0x1p-21 * fabs(span.low)) || isinf(span.low))
            return false;
    }
    return true;
}

static bool is_centred(const mt_fact *fact)
{
    for (size_t i = 0; i < fact->count; i++)
        if (mt_fact_at(fact, i).low != -mt_fact_at(fact, i).high)
            return false;
    return true;
}

/* Constants move and stretch an ellipsoid. One around zero is stretched by any factor, at most by its peak.
 */
static bool stays_ball(const mt_fact *ball, const mt_fact *other, bool scales)
{
    return ball->ball &&
           (other->count == 1 || (other->count == other->dims[0] && other->count == ball->ball)) &&
           (is_fixed(other) || (scales && is_centred(ball)));
}

mt_fact mt_fact_compute(mt_arena *arena, mt_fact a, mt_span (*combine)(mt_span a, mt_span b), mt_fact b)
{
    mt_fact result = mt_fact_zip(arena, a, combine, b);
    bool divides = combine == mt_span_divide, scales = divides || combine == mt_span_multiply;
    result.ball = stays_ball(&a, &b, scales) ? a.ball : !divides && stays_ball(&b, &a, scales) ? b.ball : 0;
    return result;
}

/* ---- Along axes */

static mt_fact fold(mt_arena *arena, mt_fact fact, unsigned axis, mt_span (*combine)(mt_span a, mt_span b))
{
    size_t stride = stride_of(fact.dims, axis), size = fact.dims[axis], count = fact.count / size;
    mt_grid_cell *cells = MT_NEW_ARRAY(arena, mt_grid_cell, count);
    for (size_t i = 0; i < count; i++) {
        size_t first = i / stride * stride * size + i % stride;
        mt_span span = mt_fact_at(&fact, first);
        for (size_t k = 1; k < size; k++)
            span = combine(span, mt_fact_at(&fact, first + k * stride));
        cells[i] = mt_cell_around(span);
    }
    fact.dims[axis] = 1;
    return mt_fact_of_cells(cells, fact.dims);
}

mt_fact mt_fact_merge(mt_arena *arena, mt_fact fact, uint32_t axes)
{
    for (unsigned axis = 0; axis < MT_FACT_AXES; axis++)
        if ((axes >> axis & 1) && fact.dims[axis] > 1)
            fact = fold(arena, fact, axis, mt_span_hull);
    fact.ball = 0;
    fact.weighs = false;
    return fact;
}

mt_fact mt_fact_sum(mt_arena *arena, mt_fact fact, unsigned axis, double size)
{
    if (axis < MT_FACT_AXES && fact.dims[axis] > 1)
        return fold(arena, fact, axis, mt_span_add);
    return mt_fact_zip(arena, fact, mt_span_multiply,
                       mt_fact_of(isnan(size) ? (mt_span){0, INFINITY} : mt_point(size)));
}

mt_fact mt_fact_permute(mt_arena *arena, mt_fact fact, const uint32_t to[MT_FACT_AXES])
{
    uint32_t lost = 0, dims[MT_FACT_AXES] = {1, 1, 1, 1, 1};
    for (unsigned axis = 0; axis < MT_FACT_AXES; axis++)
        lost |= (uint32_t)(to[axis] >= MT_FACT_AXES) << axis;
    fact = mt_fact_merge(arena, fact, lost);
    if (!fact.cells)
        return fact;
    for (unsigned axis = 0; axis < MT_FACT_AXES; axis++)
        if (fact.dims[axis] > 1)
            dims[to[axis]] *= fact.dims[axis];
    mt_grid_cell *cells = MT_NEW_ARRAY(arena, mt_grid_cell, fact.count);
    for (size_t i = 0; i < fact.count; i++) {
        size_t place = 0, rest = i;
        for (unsigned axis = 0; rest; rest /= fact.dims[axis++])
            place += fact.dims[axis] > 1 ? rest % fact.dims[axis] * stride_of(dims, to[axis]) : 0;
        cells[place] = fact.cells[i];
    }
    return mt_fact_of_cells(cells, dims);
}

mt_fact mt_fact_along(mt_arena *arena, mt_fact fact, int64_t axis)
{
    enum { NOWHERE = MT_FACT_AXES };
    uint32_t to[] = {axis >= 0 && axis < NOWHERE ? (uint32_t)axis : NOWHERE, NOWHERE, NOWHERE, NOWHERE,
                     NOWHERE};
    return mt_fact_permute(arena, fact, to);
}

double mt_size_from_last(const mt_type *type, int64_t axis)
{
    int32_t rank = mt_type_rank(type);
    return axis >= 0 && axis < rank && type->dims[rank - 1 - axis].size >= 0
               ? (double)type->dims[rank - 1 - axis].size
               : NAN;
}

/* The spans repeat with some period in the elements' order. The new shape's last axes must hold whole ones.
 */
mt_fact mt_fact_reshape(mt_arena *arena, mt_fact fact, const mt_type *from, const mt_type *to)
{
    uint32_t before[MT_FACT_AXES] = {1, 1, 1, 1, 1}, after[MT_FACT_AXES] = {1, 1, 1, 1, 1};
    size_t period = 1, count = 1;
    for (unsigned axis = 0; stride_of(fact.dims, axis) < fact.count; axis++) {
        double size = fact.dims[axis] > 1 ? fact.dims[axis] : mt_size_from_last(from, axis);
        if (!(size >= 1 && size * (double)period <= MT_MOST_CELLS))
            return mt_fact_whole(fact);
        period *= before[axis] = (uint32_t)size;
    }
    for (unsigned axis = 0; count % period; axis++) {
        double size = mt_size_from_last(to, axis);
        if (axis == MT_FACT_AXES || !(size >= 1 && size * (double)count <= MT_MOST_CELLS))
            return mt_fact_whole(fact);
        count *= after[axis] = (uint32_t)size;
    }
    if (!fact.cells || memcmp(after, fact.dims, sizeof after) == 0)
        return mt_fact_merge(arena, fact, 0);
    mt_grid_cell *cells = MT_NEW_ARRAY(arena, mt_grid_cell, count);
    for (size_t i = 0; i < count; i++)
        cells[i] = fact.cells[covering(&fact, before, period, i % period)];
    return mt_fact_of_cells(cells, after);
}
