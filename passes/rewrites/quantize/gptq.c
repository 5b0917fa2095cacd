/* Rounding that passes each error on (Frantar et al., GPTQ, 2022). With H = U'U the sums of products of the
 * inputs, a line's errors d cost |Ud|^2. Row k of U holds only d[k] and those after it. So the line is
 * rounded from its end, each number to the level that brings its row nearest to zero. No inverse is needed.
 */
#include "core/base/parallel.h"
#include "core/numeric/convert.h"
#include "passes/rewrites/quantize/lines.h"

#include <math.h>
#include <stdlib.h>

typedef struct {
    float square;
    uint32_t index;
} input;

static int by_square(const void *a, const void *b)
{
    const input *x = a, *y = b;
    if (x->square != y->square)
        return x->square < y->square ? -1 : 1;
    return x->index < y->index ? -1 : 1;
}

/* The strongest inputs are rounded first, while there are most others to make up for them. */
static uint32_t *weakest_first(mt_arena *arena, const float *squares, size_t length)
{
    input *inputs = MT_NEW_ARRAY(arena, input, length);
    for (size_t k = 0; k < length; k++)
        inputs[k] = (input){squares[k], (uint32_t)k};
    qsort(inputs, length, sizeof *inputs, by_square);
    uint32_t *order = MT_NEW_ARRAY(arena, uint32_t, length);
    for (size_t k = 0; k < length; k++)
        order[k] = inputs[k].index;
    return order;
}

/* Cholesky, in place on the upper triangle, MT_LANES columns at a time. */
static bool factorise(float *u, size_t length, size_t step)
{
    for (size_t first = 0; first < length; first += MT_LANES) {
        for (size_t k = 0; k < length && k < first + MT_LANES; k++) {
            mt_lanes above = mt_lanes_dot(u + k, step, u + first, step, k);
            float *row = u + k * step;
            if (k >= first && !(row[k] > above.at[k - first]))
                return false;
            if (k >= first)
                row[k] = sqrtf(row[k] - above.at[k - first]);
            for (size_t j = k < first ? first : k + 1; j < first + MT_LANES; j++)
                row[j] = (row[j] - above.at[j - first]) / row[k];
        }
    }
    return true;
}

bool mt_plan_feedback(mt_arena *arena, const mt_inputs_seen *seen, size_t length, float floor,
                      mt_feedback_plan *out)
{
    enum { SKEW = 16 }; /* keeps a column out of one set of the cache */
    size_t step = (length + MT_LANES - 1) / MT_LANES * MT_LANES + SKEW;
    const uint32_t *order = weakest_first(arena, seen->squares, length);
    float *u = mt_arena_alloc(arena, length, step * sizeof *u);
    /* The fewer the samples, the more of their correlations are chance. */
    float damping = 0.05F + 0.25F * (float)length / (float)seen->count;
    for (size_t k = 0; k < length; k++) {
        u[k * step + k] = seen->squares[order[k]] * (1 + damping) + floor;
        for (size_t j = k + 1; j < length; j++) {
            size_t low = order[j] < order[k] ? order[j] : order[k], high = order[j] + order[k] - low;
            u[k * step + j] = seen->products[low * length + high];
        }
    }
    if (!factorise(u, length, step))
        return false;
    for (size_t k = 0; k < length; k++)
        for (size_t j = k + 1; j < length; j++)
            u[k * step + j] /= u[k * step + k];
    *out = (mt_feedback_plan){order, u, step};
    return true;
}

typedef struct {
    const mt_coder *coder;
    mt_slice_scales scales;
    const mt_feedback_plan *plan;
    size_t block, blocks;
    mt_lanes *room;        /* for each worker: the lines and their errors */
    mt_lane_scales *taken; /* for each worker: each block's */
    uint16_t *codes;
} rounding;

static void round_strip(void *context, size_t strip, unsigned worker)
{
    const rounding *r = context;
    const mt_slicing *lines = &r->coder->lines;
    const mt_feedback_plan *plan = r->plan;
    uint64_t line = (uint64_t)strip * MT_LANES, starts[MT_LANES];
    size_t length = (size_t)lines->length, lanes = mt_lanes_used(lines, line);
    mt_lanes *rows = r->room + 2 * length * worker, *errors = rows + length;
    mt_lane_scales *taken = r->taken + worker * r->blocks;
    mt_lines_read(r->coder->scheme.weight, lines, line, 0, length, rows);
    for (size_t l = 0; l < MT_LANES; l++) {
        starts[l] = mt_line_start(lines, line + (l < lanes ? l : 0));
        for (size_t b = 0; b < r->blocks; b++) {
            uint64_t slice =
                mt_slice_run_at(&r->coder->slices, starts[l] + b * r->block * lines->inner, 1).slice;
            taken[b].factors.at[l] = r->scales.factors[slice];
            taken[b].zeros.at[l] = r->scales.zeros[slice];
        }
    }
    for (size_t k = length; k-- > 0;) {
        size_t index = plan->order ? plan->order[k] : k;
        const mt_lane_scales *scales = &taken[index / r->block];
        mt_lanes wanted = {0};
        if (plan->order)
            wanted = mt_lanes_dot(plan->shares + k * plan->step + k + 1, 1, errors[k + 1].at, MT_LANES,
                                  length - k - 1);
        for (size_t l = 0; l < MT_LANES; l++)
            wanted.at[l] += rows[index].at[l];
        mt_lanes level = mt_lanes_round(&r->coder->grid, &wanted, scales), code;
        for (size_t l = 0; l < MT_LANES; l++) {
            errors[k].at[l] = rows[index].at[l] - level.at[l] * scales->factors.at[l];
            code.at[l] = level.at[l] + scales->zeros.at[l];
        }
        uint16_t narrow[MT_LANES];
        mt_convert(MT_F32, code.at, MT_BF16, narrow, MT_LANES, MT_OVERFLOW);
        for (size_t l = 0; l < lanes; l++)
            r->codes[starts[l] + index * lines->inner] = narrow[l];
    }
}

uint16_t *mt_round_lines(mt_arena *arena, const mt_coder *coder, mt_slice_scales scales,
                         const mt_feedback_plan *plan)
{
    size_t length = (size_t)coder->lines.length, block = coder->scheme.block ? coder->scheme.block : length;
    rounding r = {coder, scales, plan, block, (length + block - 1) / block};
    r.room = mt_arena_alloc(arena, 2 * length, mt_worker_count() * sizeof *r.room);
    r.taken = mt_arena_alloc(arena, r.blocks, mt_worker_count() * sizeof *r.taken);
    r.codes = MT_NEW_ARRAY(arena, uint16_t, (size_t)coder->scheme.weight->count);
    mt_parallel(NULL, mt_strip_count(&coder->lines), round_strip, &r);
    return r.codes;
}
