/* Reading weights. A matrix is streamed once, on all cores, for three sums a result. With each term within
 * `radius` of its `centre`, the result is within `spread` of `middle`:
 *
 *     middle = sum of centre * w        spread = sum of radius * |w|, or in a ball the length of radius * w
 *
 * and no partial sum is beyond `reach`, the sum of |centre * w|, plus `spread`. */
#include "core/analysis/bounds/transfer.h"

#include "core/analysis/quant_data.h"
#include "core/base/parallel.h"
#include "core/graph/tensor_stats.h"

#include <string.h>

enum {
    SMALL_TABLE = 256, /* the elements of a constant that has a span for each, though it is no vector */
    LANES = 4,
    PIECE = 1024,
    JOB_ELEMENTS = 1 << 18,
    MOST_TERMS = 1 << 22,
    LARGEST_TERM_LOG2 = 40, /* terms are scaled to this, so that f32 holds their squares */
};

mt_fact mt_fact_of_tensor(mt_arena *arena, const mt_tensor *tensor)
{
    if (!mt_tensor_readable(tensor) || mt_tensor_verify(tensor))
        return mt_fact_of(MT_ANY_SPAN);
    if (tensor->count < 2)
        return mt_fact_of(mt_point(tensor->count ? mt_tensor_at(tensor, 0) : 0));
    uint32_t dims[MT_FACT_AXES] = {1, 1, 1, 1, 1};
    bool is_vector = false;
    for (uint32_t axis = 0; axis < tensor->rank && axis < MT_FACT_AXES; axis++) {
        dims[axis] = (uint32_t)tensor->dims[tensor->rank - 1 - axis];
        is_vector |= dims[axis] == tensor->count;
    }
    bool is_float = mt_tensor_has_stats(tensor);
    if (is_float && tensor->rank <= MT_FACT_AXES &&
        tensor->count <= (is_vector ? MT_MOST_CELLS : SMALL_TABLE)) {
        double *numbers = MT_NEW_ARRAY(arena, double, tensor->count);
        mt_grid_cell *cells = MT_NEW_ARRAY(arena, mt_grid_cell, tensor->count);
        mt_tensor_read(tensor, 0, tensor->count, MT_F64, numbers);
        for (size_t i = 0; i < tensor->count; i++)
            cells[i] = mt_cell_around(mt_point(numbers[i]));
        return mt_fact_of_cells(cells, dims);
    }
    if (!is_float && tensor->count > MT_MOST_CELLS) /* codes, which their type bounds well enough */
        return mt_fact_of(MT_ANY_SPAN);
    mt_range range = is_float ? mt_tensor_range(tensor) : mt_tensor_read_range(tensor);
    return mt_fact_of(range.nan || range.inf ? MT_ANY_SPAN : (mt_span){range.min, range.max});
}

static bool is_settled(const mt_graph *graph, const mt_value *value)
{
    return !mt_constant_of(graph, value, MT_COPIES | MT_OR_DEFAULT).tensor ||
           mt_constant_of(graph, value, MT_COPIES).tensor;
}

/* Whether no caller can override a part of it. */
static bool has_settled_parts(const mt_graph *graph, const mt_node *node)
{
    for (size_t slot = 0; node && slot < node->input_count; slot++)
        if (!is_settled(graph, mt_node_input(graph, node, slot)))
            return false;
    return true;
}

const mt_tensor *mt_decoded_operand(const mt_step *step, const mt_node *node, size_t slot)
{
    mt_quant quant;
    mt_quant_data data;
    if (mt_node_has_references(node))
        return NULL;
    if (!mt_quant_read_by(step->graph, node, slot, &quant) || !has_settled_parts(step->graph, node) ||
        !has_settled_parts(step->graph, mt_value_producer(step->graph, quant.codes)) ||
        mt_quant_read(step->arena, step->graph, &quant, &data))
        return NULL;
    return data.numbers;
}

/* ---- Multiplying out */

typedef float floats __attribute__((vector_size(LANES * sizeof(float))));
typedef uint32_t bits __attribute__((vector_size(LANES * sizeof(float))));

typedef struct {
    floats middle, reach, spread;
} sums;

typedef struct {
    const mt_matrix *matrix;
    bool is_ball;
    size_t step;            /* between the groups of the next two, which end in zeros */
    float *centres, *radii; /* by term */
    float (*results)[3];    /* as in `sums` */
    size_t results_per_job;
} product;

static inline floats load(const void *from)
{
    floats loaded;
    memcpy(&loaded, from, sizeof loaded);
    return loaded;
}

static inline floats magnitude(floats x)
{
    return (floats)((bits)x & 0x7fffffffU);
}

static inline void add_terms(sums *to, floats w, floats centre, floats radius, bool is_ball)
{
    floats middle = centre * w, spread = radius * w;
    to->middle += middle;
    to->reach += magnitude(middle);
    to->spread += is_ball ? spread * spread : magnitude(spread);
}

/* As f32, and with zeros up to a whole number of lanes. */
static const char *read_piece(const mt_tensor *tensor, uint64_t first, size_t count, float *buffer)
{
    if (tensor->dtype == MT_F32 && count % LANES == 0)
        return mt_tensor_view(tensor, first, count, buffer);
    mt_tensor_read(tensor, first, count, MT_F32, buffer);
    memset(buffer + count, 0, (LANES - 1) * sizeof *buffer);
    return (const char *)buffer;
}

static void sum_columns(const product *work, size_t first, size_t count)
{
    const mt_matrix *matrix = work->matrix;
    float buffer[PIECE + LANES];
    sums totals[PIECE / LANES];
    memset(totals, 0, (count + LANES - 1) / LANES * sizeof *totals);
    for (size_t row = 0; row < matrix->rows; row++) {
        const char *piece =
            read_piece(matrix->tensor, (uint64_t)row * matrix->columns + first, count, buffer);
        floats centre = (floats){0} + work->centres[row], radius = (floats){0} + work->radii[row];
        for (size_t i = 0; work->is_ball && i * LANES < count; i++)
            add_terms(&totals[i], load(piece + i * sizeof(floats)), centre, radius, true);
        for (size_t i = 0; !work->is_ball && i * LANES < count; i++)
            add_terms(&totals[i], load(piece + i * sizeof(floats)), centre, radius, false);
    }
    for (size_t i = 0; i < count; i++) {
        const sums *total = &totals[i / LANES];
        memcpy(work->results[first + i],
               (float[]){total->middle[i % LANES], total->reach[i % LANES], total->spread[i % LANES]},
               sizeof *work->results);
    }
}

static void sum_row(const product *work, size_t row)
{
    const mt_matrix *matrix = work->matrix;
    size_t group = row / (matrix->rows / matrix->groups) * work->step;
    float buffer[PIECE + LANES];
    sums total = {0};
    for (size_t first = 0; first < matrix->columns; first += PIECE) {
        size_t count = matrix->columns - first < PIECE ? matrix->columns - first : PIECE;
        const char *piece =
            read_piece(matrix->tensor, (uint64_t)row * matrix->columns + first, count, buffer);
        const float *centres = work->centres + group + first, *radii = work->radii + group + first;
        for (size_t i = 0; i < count; i += LANES)
            add_terms(&total, load(piece + i * sizeof(float)), load(centres + i), load(radii + i),
                      work->is_ball);
    }
    for (int lane = 0; lane < LANES; lane++) {
        work->results[row][0] += total.middle[lane];
        work->results[row][1] += total.reach[lane];
        work->results[row][2] += total.spread[lane];
    }
}

static void run_job(void *context, size_t job, unsigned worker)
{
    (void)worker;
    const product *work = context;
    size_t first = job * work->results_per_job;
    size_t left = (work->matrix->sums_rows ? work->matrix->columns : work->matrix->rows) - first;
    size_t count = left < work->results_per_job ? left : work->results_per_job;
    if (work->matrix->sums_rows)
        sum_columns(work, first, count);
    for (size_t i = 0; !work->matrix->sums_rows && i < count; i++)
        sum_row(work, first + i);
}

static void run_jobs(product *work, size_t results)
{
    const mt_matrix *matrix = work->matrix;
    work->results_per_job = matrix->sums_rows ? PIECE : JOB_ELEMENTS / matrix->columns + 1;
    size_t jobs = (results + work->results_per_job - 1) / work->results_per_job;
    if (matrix->tensor->count > JOB_ELEMENTS)
        mt_parallel("Bounding values", jobs, run_job, work);
    for (size_t job = 0; matrix->tensor->count <= JOB_ELEMENTS && job < jobs; job++)
        run_job(work, job, 0);
}

bool mt_multiply_out(mt_step *step, const mt_matrix *matrix, const mt_span *terms, bool is_ball, mt_fact *out)
{
    size_t length = matrix->sums_rows ? matrix->rows : matrix->columns;
    size_t results = matrix->sums_rows ? matrix->columns : matrix->rows;
    double peak = 0;
    for (size_t i = 0; i < length * matrix->groups; i++)
        peak = fmax(peak, mt_span_peak(terms[i]));
    if (!results || length > MOST_TERMS || !(peak > 0 && matrix->peak > 0x1p-80 && matrix->peak < 0x1p80))
        return false;

    double scale = ldexp(1, LARGEST_TERM_LOG2 - ilogb(peak * matrix->peak));
    product work = {matrix, is_ball, length + LANES};
    work.centres = MT_NEW_ARRAY(step->arena, float, work.step * matrix->groups);
    work.radii = MT_NEW_ARRAY(step->arena, float, work.step * matrix->groups);
    work.results = mt_arena_alloc(step->arena, results, sizeof *work.results);
    for (size_t i = 0; i < length * matrix->groups; i++) {
        size_t place = i / length * work.step + i % length;
        work.centres[place] = (float)((terms[i].low + terms[i].high) / 2 * scale);
        work.radii[place] = (float)((terms[i].high - terms[i].low) / 2 * scale);
    }
    run_jobs(&work, results);

    /* For the rounding of these sums and of a ball's spans, and for terms that vanished. */
    double share = ((double)length + 8) * 0x1p-23 + (is_ball ? 0x1p-13 : 0), least = 0x1p-24, largest = 0;
    uint32_t count = results <= MT_MOST_CELLS ? (uint32_t)results : 1;
    mt_grid_cell *cells = MT_NEW_ARRAY(step->arena, mt_grid_cell, count);
    for (size_t i = 0; i < results; i++) {
        double middle = work.results[i][0], reach = work.results[i][1];
        double spread = is_ball ? sqrt((double)work.results[i][2]) : work.results[i][2];
        spread += share * (reach + spread) + least;
        largest = fmax(largest, (reach + spread) / scale);
        mt_span span = {(middle - spread) / scale, (middle + spread) / scale};
        cells[i % count] =
            mt_cell_around(i < count ? span : mt_span_hull(span, (mt_span){cells->low, cells->high}));
    }
    step->sums = fmin(step->sums, largest);
    *out = mt_fact_of_cells(cells, (const uint32_t[]){count, 1, 1, 1, 1});
    return true;
}
