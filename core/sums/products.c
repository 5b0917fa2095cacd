/* MatMul, Gemm and the convolutions. Each result is one plain loop over its products, so a job packs a panel
 * of columns and passes rows over it. Peaks are worked out only where the norms of the factors allow one
 * above the floor. */
#include "core/graph/query.h"
#include "core/sums/window.h"

#include <math.h>
#include <string.h>

enum { ROWS_PER_JOB = 128, NORM_LANES = 16 };

/* The rows of a left factor, or the columns of a right one. */
typedef struct {
    const float *first;
    size_t count;
    size_t stride, step; /* between them, and between the elements of one */
} vectors;

static void add_squares(float *restrict sums, const float *restrict numbers)
{
    for (size_t j = 0; j < NORM_LANES; j++)
        sums[j] += numbers[j] * numbers[j];
}

static float finite_max(float largest, float number)
{
    return number > largest && isfinite(number) ? number : largest;
}

static float squared_norm(const float *vector, size_t step, size_t depth)
{
    float lanes[NORM_LANES] = {0}, total = 0;
    size_t k = 0;
    for (; step == 1 && k + NORM_LANES <= depth; k += NORM_LANES)
        add_squares(lanes, vector + k);
    for (; k < depth; k++)
        total += vector[k * step] * vector[k * step];
    for (size_t j = 0; j < NORM_LANES; j++)
        total += lanes[j];
    return total;
}

/* Of those that are finite. Vectors that lie side by side are read in the order of memory. */
static double largest_norm(mt_arena *arena, vectors all, size_t depth)
{
    size_t together = all.stride == 1 ? all.count - all.count % NORM_LANES : 0;
    float largest = 0, *squares = MT_NEW_ARRAY(arena, float, together);
    for (size_t k = 0; together && k < depth; k++)
        for (size_t i = 0; i < together; i += NORM_LANES)
            add_squares(squares + i, all.first + k * all.step + i);
    for (size_t i = 0; i < all.count; i++)
        largest = finite_max(
            largest, i < together ? squares[i] : squared_norm(all.first + i * all.stride, all.step, depth));
    return sqrt((double)largest);
}

/* The same, of vectors that are the whole of the second input. */
static double weight_norm(const mt_summing *run, vectors all, size_t depth)
{
    double norm = run->sum->weight_norm > 0 ? run->sum->weight_norm : largest_norm(run->arena, all, depth);
    run->sum->weight_norm = run->sum->has_fixed_weight ? norm : 0;
    return norm;
}

typedef struct {
    const mt_summing *run;
    bool watching; /* for the peak; otherwise the results are made */
    size_t depth;
    size_t dot; /* how many products are added up apart, or 0 */
} pass;

static void add_products(const pass *p, const float *row, size_t step, const float *panel, float *sums)
{
    const mt_sum_kernel_set *kernels = p->run->kernels;
    mt_arithmetic in = p->run->sum->arithmetic;
    size_t together = p->dot ? p->dot : p->depth;
    kernels->products(in, row, step, panel, together, sums);
    for (size_t k = together; k < p->depth; k += together) {
        float parts[MT_PANEL];
        kernels->products(in, row + k * step, step, panel + k * MT_PANEL, together, parts);
        kernels->add(in, sums, parts, MT_PANEL);
    }
}

/* One row against a panel, of which `width` columns count. */
static float pass_row(const pass *p, const float *row, size_t step, const float *panel, size_t width,
                      float *out, size_t out_step)
{
    float results[MT_PANEL], peak = 0;
    if (p->watching) {
        p->run->kernels->peaks(row, step, panel, p->depth, results);
        for (size_t j = 0; j < width; j++)
            peak = finite_max(peak, results[j]);
    } else {
        add_products(p, row, step, panel, results);
        for (size_t j = 0; j < width; j++)
            out[j * out_step] = results[j];
    }
    return peak;
}

/* ---- Matrices */

typedef struct {
    pass pass;
    vectors rows, columns;
    size_t row_step, column_step; /* in the result */
    size_t batches;
    const size_t *row_starts, *column_starts; /* by batch */
} matrices;

static double multiply_block(const void *context, size_t index, float *panel)
{
    const matrices *m = context;
    size_t blocks = mt_pieces(m->rows.count, ROWS_PER_JOB), panels = mt_pieces(m->columns.count, MT_PANEL);
    size_t row = index % blocks * ROWS_PER_JOB, column = index / blocks % panels * MT_PANEL;
    size_t batch = index / blocks / panels, width = mt_piece_length(m->columns.count, column, MT_PANEL);

    const float *from = m->columns.first + m->column_starts[batch] + column * m->columns.stride;
    for (size_t k = 0; k < m->pass.depth; k++, from += m->columns.step) {
        if (m->columns.stride == 1)
            memcpy(panel + k * MT_PANEL, from, width * sizeof *panel);
        for (size_t j = 0; m->columns.stride != 1 && j < width; j++)
            panel[k * MT_PANEL + j] = from[j * m->columns.stride];
    }
    float peak = 0;
    float *out = m->pass.run->out + batch * m->rows.count * m->columns.count + column * m->column_step;
    for (size_t end = row + mt_piece_length(m->rows.count, row, ROWS_PER_JOB); row < end; row++)
        peak = fmaxf(peak, pass_row(&m->pass, m->rows.first + m->row_starts[batch] + row * m->rows.stride,
                                    m->rows.step, panel, width, out + row * m->row_step, m->column_step));
    return peak;
}

static bool may_reach_floor(const matrices *m)
{
    const mt_summing *run = m->pass.run;
    size_t depth = m->pass.depth;
    for (size_t batch = 0; batch < m->batches; batch++) {
        vectors rows = m->rows, columns = m->columns;
        rows.first += m->row_starts[batch];
        columns.first += m->column_starts[batch];
        double column = columns.count * depth == run->w->count ? weight_norm(run, columns, depth)
                                                               : largest_norm(run->arena, columns, depth);
        if (largest_norm(run->arena, rows, depth) * column >= MT_SUM_FLOOR)
            return true;
    }
    return false;
}

/* Whether it made the results. A product is commutative, so the side that fills panels better goes in them.
 */
static bool multiply(matrices m)
{
    const mt_summing *run = m.pass.run;
    bool narrow = mt_sum_begin(run, run->exact->count, m.pass.depth) != 0;
    bool may_peak = may_reach_floor(&m);
    if (m.columns.count * mt_pieces(m.rows.count, MT_PANEL) * 3 <
        m.rows.count * mt_pieces(m.columns.count, MT_PANEL) * 2)
        m = (matrices){m.pass,     m.columns, m.rows,          m.column_step,
                       m.row_step, m.batches, m.column_starts, m.row_starts};
    size_t jobs = m.batches * mt_pieces(m.rows.count, ROWS_PER_JOB) * mt_pieces(m.columns.count, MT_PANEL);
    if (narrow)
        mt_sum_spread(run, jobs, m.pass.depth * MT_PANEL, multiply_block, &m);
    m.pass.watching = true;
    if (may_peak)
        mt_sum_spread(run, jobs, m.pass.depth * MT_PANEL, multiply_block, &m);
    return narrow;
}

static size_t size_from_end(const mt_tensor *tensor, size_t back)
{
    return back < tensor->rank ? (size_t)tensor->dims[tensor->rank - 1 - back] : 1;
}

/* Where each of the result's matrices finds its own in `own`, which is broadcast with `other`. */
static const size_t *batch_starts(mt_arena *arena, const mt_tensor *own, const mt_tensor *other,
                                  size_t batches)
{
    size_t *starts = MT_NEW_ARRAY(arena, size_t, batches);
    size_t stride = size_from_end(own, 0) * size_from_end(own, 1), period = 1;
    for (size_t back = 2; back < own->rank; back++) {
        size_t size = size_from_end(own, back);
        for (size_t batch = 0; batch < batches; batch++)
            starts[batch] += batch / period % size * stride;
        stride *= size;
        period *= size > 1 ? size : size_from_end(other, back);
    }
    return starts;
}

void mt_sum_matmul(const mt_summing *run)
{
    const mt_tensor *a = run->x, *b = run->w;
    size_t depth = size_from_end(a, 0), columns = b->rank > 1 ? size_from_end(b, 0) : 1;
    size_t rows = b->rank > 2 ? size_from_end(a, 1) : a->count / depth;
    size_t batches = run->exact->count / rows / columns;
    multiply((matrices){
        {run, .depth = depth},
        {mt_floats_of(a), rows, depth, 1},
        {mt_floats_of(b), columns, 1, columns},
        columns,
        1,
        batches,
        batch_starts(run->arena, a, b, batches),
        batch_starts(run->arena, b, a, batches),
    });
}

void mt_sum_gemm(const mt_summing *run)
{
    const mt_node *node = run->sum->node;
    size_t rows = size_from_end(run->exact, 1), columns = size_from_end(run->exact, 0);
    size_t depth = run->x->count / rows, start = 0;
    bool turns_a = mt_node_int(node, "transA", 0), turns_b = mt_node_int(node, "transB", 0);
    vectors a = {mt_floats_of(run->x), rows, turns_a ? 1 : depth, turns_a ? rows : 1};
    vectors b = {mt_floats_of(run->w), columns, turns_b ? depth : 1, turns_b ? 1 : columns};
    size_t dot = run->sum->narrow && turns_b ? run->sum->narrow->dot : 0;
    dot = dot && depth % dot == 0 && columns % dot == 0 && (!turns_a || rows % dot == 0) ? dot : 0;
    if (!multiply((matrices){{run, .depth = depth, .dot = dot}, a, b, columns, 1, 1, &start, &start}))
        return;

    mt_arithmetic in = run->sum->arithmetic;
    float alpha = mt_round_in(in, (float)mt_node_float(node, "alpha", 1));
    float beta = mt_round_in(in, (float)mt_node_float(node, "beta", 1));
    const mt_tensor *c = run->bias && run->bias->count && beta != 0 ? run->bias : NULL;
    size_t c_rows = c ? size_from_end(c, 1) : 1, c_columns = c ? size_from_end(c, 0) : 1;
    for (size_t i = 0; i < run->exact->count; i++) {
        float bias = c ? mt_floats_of(c)[i / columns % c_rows * c_columns + i % columns % c_columns] : 0;
        run->out[i] = mt_round_in(in, alpha * run->out[i]) + mt_round_in(in, beta * bias);
    }
}

/* ---- Convolutions. Devices keep channels last, so a sum goes through all channels of one tap first. */

typedef struct {
    pass pass;
    mt_sliding_window window;
    size_t groups, inputs, outputs; /* the last two are the channels of one group */
    const float *weights;           /* [group * outputs][tap][input] */
} convolution;

static const float *reorder_weights(const convolution *c)
{
    const mt_tensor *w = c->pass.run->w;
    size_t taps = c->window.taps;
    if (taps == 1 && !c->window.transposed)
        return mt_floats_of(w);
    float *weights = MT_NEW_ARRAY(c->pass.run->arena, float, w->count), *to = weights;
    size_t input_step = c->window.transposed ? c->outputs * taps : taps;
    for (size_t m = 0; m < c->groups * c->outputs; m++) {
        size_t first =
            c->window.transposed ? m / c->outputs * c->inputs * c->outputs + m % c->outputs : m * c->inputs;
        for (size_t tap = 0; tap < taps; tap++)
            for (size_t i = 0; i < c->inputs; i++)
                *to++ = mt_floats_of(w)[first * taps + i * input_step + tap];
    }
    return weights;
}

static void pack_patches(const convolution *c, const float *image, const int64_t *offsets, size_t width,
                         float *panel)
{
    size_t taps = c->window.taps;
    for (size_t tap = 0; tap < taps; tap++) {
        for (size_t i = 0; i < c->inputs; i++, panel += MT_PANEL) {
            const float *channel = image + i * c->window.inputs;
            for (size_t j = 0; j < width; j++)
                panel[j] = offsets[j * taps + tap] < 0 ? 0 : channel[offsets[j * taps + tap]];
        }
    }
}

/* The room holds a panel, and then the offsets of its columns. */
static double convolve_block(const void *context, size_t index, float *panel)
{
    const convolution *c = context;
    const mt_summing *run = c->pass.run;
    size_t channels = c->groups * c->outputs, places = c->window.outputs;
    size_t blocks = mt_pieces(channels, ROWS_PER_JOB), panels = mt_pieces(places, MT_PANEL);
    size_t first = index % blocks * ROWS_PER_JOB, place = index / blocks % panels * MT_PANEL;
    size_t image = index / blocks / panels, width = mt_piece_length(places, place, MT_PANEL);

    int64_t *offsets = (void *)(panel + c->pass.depth * MT_PANEL);
    for (size_t j = 0; j < width; j++)
        mt_window_offsets(&c->window, place + j, offsets + j * c->window.taps);
    float peak = 0;
    for (size_t m = first; m < first + mt_piece_length(channels, first, ROWS_PER_JOB); m++) {
        size_t group = image * c->groups + m / c->outputs;
        if (m == first || m % c->outputs == 0)
            pack_patches(c, mt_floats_of(run->x) + group * c->inputs * c->window.inputs, offsets, width,
                         panel);
        float *out = run->out + (image * channels + m) * places + place;
        peak = fmaxf(peak, pass_row(&c->pass, c->weights + m * c->pass.depth, 1, panel, width, out, 1));
        for (size_t j = 0; run->bias && !c->pass.watching && j < width; j++)
            out[j] += mt_floats_of(run->bias)[m];
    }
    return peak;
}

static void convolve(const mt_summing *run, bool transposed)
{
    size_t groups = (size_t)mt_node_int(run->sum->node, "group", 1), channels = (size_t)run->exact->dims[1];
    convolution c = {{run},
                     mt_window_of(run, run->w->dims + 2, transposed),
                     groups,
                     (size_t)run->x->dims[1] / groups,
                     channels / groups};
    size_t depth = c.pass.depth = c.window.taps * c.inputs;
    double filter = run->sum->weight_norm;
    if (run->sum->narrow || !(filter > 0)) {
        c.weights = reorder_weights(&c);
        filter = weight_norm(run, (vectors){c.weights, channels, depth, 1}, depth);
    }
    size_t jobs =
        (size_t)run->x->dims[0] * mt_pieces(channels, ROWS_PER_JOB) * mt_pieces(c.window.outputs, MT_PANEL);
    size_t room = (depth + c.window.taps * sizeof(int64_t) / sizeof(float)) * MT_PANEL;
    if (mt_sum_begin(run, run->exact->count, depth))
        mt_sum_spread(run, jobs, room, convolve_block, &c);

    /* No patch has a larger norm than one that holds the largest of the pixels at each tap. */
    double pixel = 0;
    for (size_t i = 0; i < run->x->count; i += c.inputs * groups * c.window.inputs) {
        vectors pixels = {mt_floats_of(run->x) + i, c.window.inputs, 1, c.window.inputs};
        pixel = fmax(pixel, largest_norm(run->arena, pixels, c.inputs * groups));
    }
    if (!(pixel * sqrt((double)c.window.taps) * filter >= MT_SUM_FLOOR))
        return;
    c.pass.watching = true;
    c.weights = c.weights ? c.weights : reorder_weights(&c);
    mt_sum_spread(run, jobs, room, convolve_block, &c);
}

void mt_sum_conv(const mt_summing *run)
{
    convolve(run, false);
}

void mt_sum_conv_transpose(const mt_summing *run)
{
    convolve(run, true);
}
