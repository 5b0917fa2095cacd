#include "core/base/parallel.h"
#include "core/graph/query.h"
#include "core/sums/forms.h"

#include <math.h>
#include <string.h>

static const mt_sum_form forms[] = {
    {"MatMul", mt_sum_matmul},
    {"Gemm", mt_sum_gemm},
    {"Conv", mt_sum_conv},
    {"ConvTranspose", mt_sum_conv_transpose},
    {"ReduceSum", mt_sum_reduction},
    {"ReduceMean", mt_sum_reduction, .end = MT_END_MEAN},
    {"ReduceL1", mt_sum_reduction, MT_TERM_MAGNITUDE},
    {"ReduceL2", mt_sum_reduction, MT_TERM_SQUARE, MT_END_ROOT},
    {"ReduceSumSquare", mt_sum_reduction, MT_TERM_SQUARE},
    {"ReduceLogSum", mt_sum_reduction, .end = MT_END_LOG},
    {"ReduceLogSumExp", mt_sum_reduction, MT_TERM_EXP, MT_END_LOG},
    {"GlobalAveragePool", mt_sum_global_pool, .end = MT_END_MEAN},
    {"GlobalLpPool", mt_sum_global_pool, MT_TERM_POWER, MT_END_ROOT},
    {"AveragePool", mt_sum_pool, .end = MT_END_MEAN},
    {"LpPool", mt_sum_pool, MT_TERM_POWER, MT_END_ROOT},
    {"Softmax", mt_sum_softmax, MT_TERM_EXP},
    {"LogSoftmax", mt_sum_softmax, MT_TERM_EXP, MT_END_LOG},
    {"CumSum", mt_sum_running},
};

const mt_sum_form *mt_sum_form_of(const mt_node *node)
{
    for (size_t i = 0; i < MT_COUNT(forms); i++)
        if (mt_node_is(node, forms[i].op))
            return &forms[i];
    return NULL;
}

bool mt_sum_is_known(const mt_node *node)
{
    return mt_sum_form_of(node) != NULL;
}

bool mt_sum_is_mean(const mt_node *node)
{
    return mt_sum_form_of(node) && mt_sum_form_of(node)->end == MT_END_MEAN;
}

static void compare(mt_sum_seen *seen, const float *narrow, const float *exact, size_t count)
{
    double error = 0, size = 0;
    for (size_t i = 0; i < count; i++) {
        double want = (double)exact[i], off = (double)narrow[i] - want;
        error += isfinite(want) ? off * off : 0;
        size += isfinite(want) ? want * want : 0;
    }
    seen->squared_error += isnan(error) ? HUGE_VAL : error;
    seen->squared_size += size;
}

void mt_sum_run(mt_sum *sum, const mt_tensor *const inputs[MT_SUM_INPUTS], float *out)
{
    const mt_tensor *exact = inputs[0];
    if (exact->count && sum->narrow)
        memcpy(out, exact->bytes, exact->size);
    if (!exact->count || !inputs[1]->count)
        return;
    mt_scratch scratch;
    mt_summing run = {
        .arena = mt_scratch_open(&scratch),
        .sum = sum,
        .form = mt_sum_form_of(sum->node),
        .kernels = mt_sum_kernels(),
        .x = inputs[1],
        .w = inputs[2],
        .bias = inputs[3],
        .axes = inputs[4],
        .exact = exact,
        .out = out,
    };
    run.form->run(&run);
    mt_scratch_close(&scratch);
    if (sum->seen.narrow)
        compare(&sum->seen, out, mt_floats_of(exact), exact->count);
}

unsigned mt_sum_begin(const mt_summing *run, size_t results, size_t terms)
{
    if (terms > run->sum->seen.terms)
        run->sum->seen.terms = terms;
    unsigned lanes = run->sum->narrow ? run->sum->narrow->lanes(results, terms) : 0;
    run->sum->seen.narrow |= lanes != 0;
    return lanes;
}

typedef struct {
    mt_sum_job *job;
    const void *context;
    float **rooms; /* by worker */
    double *peaks;
} spreading;

static void take_turn(void *context, size_t index, unsigned worker)
{
    const spreading *s = context;
    s->peaks[worker] = fmax(s->peaks[worker], s->job(s->context, index, s->rooms[worker]));
}

void mt_sum_spread(const mt_summing *run, size_t count, size_t room, mt_sum_job *job, const void *context)
{
    size_t workers = count < mt_worker_count() ? count : mt_worker_count();
    spreading s = {job, context, MT_NEW_ARRAY(run->arena, float *, workers),
                   MT_NEW_ARRAY(run->arena, double, workers)};
    for (size_t i = 0; i < workers; i++)
        s.rooms[i] = MT_NEW_ARRAY(run->arena, float, room);
    mt_parallel(NULL, count, take_turn, &s);
    for (size_t i = 0; i < workers; i++)
        run->sum->seen.peak = fmax(run->sum->seen.peak, s.peaks[i]);
}
