/* The reductions, the pools, Softmax and CumSum. Each gathers a line of its input, makes terms of it, and
 * adds them up in as many lanes as the back end does. */
#include "core/graph/query.h"
#include "core/sums/window.h"

#include <assert.h>
#include <float.h>
#include <math.h>
#include <string.h>

enum { ELEMENTS_PER_JOB = 1 << 16 };

#define LOG2_OF_E 1.442695041F

typedef struct lines lines;

/* Works on one line with `room` for it, and gives its peak. */
typedef double line_work(const lines *all, size_t line, float *room);

struct lines {
    const mt_summing *run;
    line_work *work;
    size_t count, length;
    unsigned lanes;
    float power;              /* of an Lp pool */
    uint64_t axes;            /* a bit for each that the lines run along */
    const size_t *offsets;    /* of a line's elements; NULL if they are adjacent */
    mt_sliding_window window; /* of a pool */
};

/* ---- One line */

static void make_terms(const lines *all, float *numbers, size_t count)
{
    mt_sum_term term = all->run->form->term;
    for (size_t i = 0; term != MT_TERM_ITSELF && i < count; i++) {
        float x = numbers[i];
        float made = term == MT_TERM_EXP         ? expf(x)
                     : term == MT_TERM_SQUARE    ? x * x
                     : term == MT_TERM_MAGNITUDE ? fabsf(x)
                                                 : powf(fabsf(x), all->power);
        numbers[i] = isinf(made) && isfinite(x) ? FLT_MAX : made;
    }
}

static double peak_of(const float *terms, size_t count)
{
    double sum = 0, peak = 0;
    for (size_t i = 0; i < count; i++) {
        sum += (double)terms[i];
        peak = fabs(sum) > peak ? fabs(sum) : peak;
    }
    return isfinite(peak) ? peak : 0;
}

/* Rounds the terms, too. */
static float narrow_sum(const lines *all, float *terms, size_t count)
{
    const mt_sum_kernel_set *kernels = all->run->kernels;
    mt_arithmetic in = all->run->sum->arithmetic;
    kernels->round(in, terms, count);
    float sums[MT_MOST_SUM_LANES];
    size_t lanes = mt_piece_length(count, 0, all->lanes);
    memcpy(sums, terms, lanes * sizeof *sums);
    for (size_t i = lanes; i < count; i += lanes)
        kernels->add(in, sums, terms + i, mt_piece_length(count, i, lanes));
    for (; lanes > 1; lanes -= lanes / 2)
        kernels->add(in, sums, sums + (lanes - lanes / 2), lanes / 2);
    return count ? sums[0] : 0;
}

static double total_up(const lines *all, size_t line, float *numbers, size_t count)
{
    make_terms(all, numbers, count);
    double peak = peak_of(numbers, count);
    if (!all->lanes)
        return peak;
    float sum = narrow_sum(all, numbers, count);
    mt_sum_end end = all->run->form->end;
    all->run->out[line] = end == MT_END_MEAN   ? sum / mt_round_in(all->run->sum->arithmetic, (float)count)
                          : end == MT_END_ROOT ? powf(sum, 1 / all->power)
                          : end == MT_END_LOG  ? logf(sum)
                                               : sum;
    return peak;
}

/* The offset of element `index` of the part of `tensor` that lies along `axes`. */
static size_t offset_along(const mt_tensor *tensor, uint64_t axes, size_t index)
{
    size_t offset = 0, stride = 1;
    for (size_t i = tensor->rank; i-- > 0; stride *= (size_t)tensor->dims[i]) {
        if (axes >> i & 1) {
            offset += index % (size_t)tensor->dims[i] * stride;
            index /= (size_t)tensor->dims[i];
        }
    }
    return offset;
}

static size_t start_of(const lines *all, size_t line)
{
    return all->offsets ? offset_along(all->run->x, ~all->axes, line) : line * all->length;
}

static void gather(const lines *all, size_t line, float *numbers)
{
    const float *from = mt_floats_of(all->run->x) + start_of(all, line);
    if (!all->offsets)
        memcpy(numbers, from, all->length * sizeof *numbers);
    for (size_t i = 0; all->offsets && i < all->length; i++)
        numbers[i] = from[all->offsets[i]];
}

static void scatter(const lines *all, size_t line, const float *numbers)
{
    float *to = all->run->out + start_of(all, line);
    for (size_t i = 0; i < all->length; i++)
        to[all->offsets ? all->offsets[i] : i] = numbers[i];
}

static double reduce_line(const lines *all, size_t line, float *room)
{
    gather(all, line, room);
    return total_up(all, line, room, all->length);
}

static double pool_line(const lines *all, size_t line, float *room)
{
    int64_t *offsets = (void *)room;
    float *numbers = (void *)(offsets + all->length);
    const float *channel = mt_floats_of(all->run->x) + line / all->window.outputs * all->window.inputs;
    int64_t least = mt_node_int(all->run->sum->node, "count_include_pad", 0) ? MT_IN_PADDING : 0;
    mt_window_offsets(&all->window, line % all->window.outputs, offsets);
    size_t count = 0;
    for (size_t tap = 0; tap < all->length; tap++)
        if (offsets[tap] >= least)
            numbers[count++] = offsets[tap] < 0 ? 0 : channel[offsets[tap]];
    return count ? total_up(all, line, numbers, count) : 0;
}

/* Devices have only powers of two, so the exponent is scaled first, and rounded again. */
static void exponentiate(const lines *all, float *exponents, float *powers)
{
    mt_arithmetic in = all->run->sum->arithmetic;
    float factor = all->lanes ? mt_round_in(in, LOG2_OF_E) : LOG2_OF_E;
    all->run->kernels->round(in, exponents, all->lanes ? all->length : 0);
    for (size_t i = 0; i < all->length; i++)
        powers[i] = exponents[i] * factor;
    all->run->kernels->round(in, powers, all->lanes ? all->length : 0);
    for (size_t i = 0; i < all->length; i++)
        powers[i] = exp2f(powers[i]);
}

static double softmax_line(const lines *all, size_t line, float *room)
{
    size_t count = all->length;
    float *shifted = room, *terms = room + count, largest = -INFINITY;
    gather(all, line, shifted);
    for (size_t i = 0; i < count; i++)
        largest = shifted[i] > largest ? shifted[i] : largest;
    for (size_t i = 0; i < count; i++)
        shifted[i] -= largest;
    exponentiate(all, shifted, terms);
    double peak = (double)count < MT_SUM_FLOOR ? 0 : peak_of(terms, count);
    if (!all->lanes)
        return peak;
    float sum = narrow_sum(all, terms, count), logarithm = mt_round_in(all->run->sum->arithmetic, logf(sum));
    bool gives_logarithms = all->run->form->end == MT_END_LOG;
    for (size_t i = 0; i < count; i++)
        terms[i] = gives_logarithms ? shifted[i] - logarithm : terms[i] / sum;
    scatter(all, line, terms);
    return peak;
}

static double running_line(const lines *all, size_t line, float *room)
{
    const mt_sum *sum = all->run->sum;
    bool reverse = mt_node_int(sum->node, "reverse", 0), exclusive = mt_node_int(sum->node, "exclusive", 0);
    gather(all, line, room);
    float total = 0;
    for (size_t i = 0; i < all->length; i++) {
        float *number = &room[reverse ? all->length - 1 - i : i], before = total;
        total = mt_round_in(sum->arithmetic, total + *number);
        *number = exclusive ? before : total;
    }
    scatter(all, line, room);
    return 0;
}

/* ---- All lines */

static size_t lines_per_job(const lines *all)
{
    return mt_pieces(ELEMENTS_PER_JOB, all->length);
}

static double work_on_lines(const void *context, size_t index, float *room)
{
    const lines *all = context;
    size_t first = index * lines_per_job(all);
    double peak = 0;
    for (size_t i = 0; i < mt_piece_length(all->count, first, lines_per_job(all)); i++)
        peak = fmax(peak, all->work(all, first + i, room));
    return peak;
}

/* `room` is in floats for each element of a line. */
static void spread(lines *all, line_work *work, size_t room)
{
    const mt_node *node = all->run->sum->node;
    assert(all->lanes <= MT_MOST_SUM_LANES);
    all->work = work;
    all->power = (float)mt_node_float(node, "p", (double)mt_node_int(node, "p", 2));
    mt_sum_spread(all->run, mt_pieces(all->count, lines_per_job(all)), room * all->length, work_on_lines,
                  all);
}

static lines lines_along(const mt_summing *run, uint64_t axes)
{
    const mt_tensor *x = run->x;
    lines all = {run, .length = 1, .axes = axes};
    bool adjacent = true;
    for (size_t i = 0; i < x->rank; i++) {
        if (axes >> i & 1)
            all.length *= (size_t)x->dims[i];
        else
            adjacent &= all.length == 1 || x->dims[i] == 1;
    }
    all.count = x->count / all.length;
    all.lanes = mt_sum_begin(run, all.count, all.length);
    size_t *offsets = adjacent ? NULL : MT_NEW_ARRAY(run->arena, size_t, all.length);
    for (size_t i = 0; offsets && i < all.length; i++)
        offsets[i] = offset_along(x, axes, i);
    all.offsets = offsets;
    return all;
}

static uint64_t axis_bit(const mt_summing *run, int64_t axis)
{
    return (uint64_t)1 << ((axis < 0 ? axis + run->x->rank : axis) & 63);
}

/* As an attribute or as an operand. */
static uint64_t named_axes(const mt_summing *run)
{
    uint64_t axes = 0;
    const mt_attr *attr = mt_node_attr(run->sum->node, "axes");
    for (size_t i = 0; attr && attr->kind == MT_ATTR_INTS && i < attr->count; i++)
        axes |= axis_bit(run, attr->ints[i]);
    for (size_t i = 0; run->axes && i < run->axes->count; i++)
        axes |= axis_bit(run, mt_tensor_int_at(run->axes, i));
    return axes;
}

static void reduce_along(const mt_summing *run, uint64_t axes)
{
    lines all = lines_along(run, axes);
    if (all.count == run->exact->count) /* runtimes differ on what no axes at all mean */
        spread(&all, reduce_line, 1);
}

void mt_sum_reduction(const mt_summing *run)
{
    uint64_t axes = named_axes(run);
    if (axes || !mt_node_int(run->sum->node, "noop_with_empty_axes", 0))
        reduce_along(run, axes ? axes : UINT64_MAX);
}

void mt_sum_global_pool(const mt_summing *run)
{
    reduce_along(run, UINT64_MAX << 2);
}

void mt_sum_pool(const mt_summing *run)
{
    lines all = {run, .count = run->exact->count,
                 .window = mt_window_of(run, mt_node_attr(run->sum->node, "kernel_shape")->ints, false)};
    all.length = all.window.taps;
    all.lanes = mt_sum_begin(run, all.count, all.length);
    spread(&all, pool_line, 1 + sizeof(int64_t) / sizeof(float));
}

void mt_sum_softmax(const mt_summing *run)
{
    bool one_axis = run->sum->opset >= MT_FIRST_WITH_ONE_SOFTMAX_AXIS;
    uint64_t axis = axis_bit(run, mt_node_int(run->sum->node, "axis", one_axis ? -1 : 1));
    lines all = lines_along(run, one_axis ? axis : ~(axis - 1));
    if (all.lanes || (double)all.length >= MT_SUM_FLOOR) /* no term is above 1 */
        spread(&all, softmax_line, 2);
}

/* Its partial sums are its results, so there is nothing to watch. */
void mt_sum_running(const mt_summing *run)
{
    lines all = lines_along(run, named_axes(run));
    if (all.lanes)
        spread(&all, running_line, 1);
}
