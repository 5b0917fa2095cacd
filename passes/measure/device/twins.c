#include "passes/measure/device/twins.h"

#include "core/graph/query.h"
#include "core/ops/traits.h"
#include "passes/measure/device/staged.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { BLOCK = 1024 };

/* In units of the result's last place: the few roundings inside a node, and the most that a kernel's
 * approximations may add. */
static const double few_roundings = 2, most_roundings = 10;
/* In any type. GPUs multiply f32 with as few digits as f16 has. */
static const double least_wrong = 0.01;
/* A narrow sum that stays in range is seldom further off. */
static const double most_by_sums = 0.25;
/* Of a sum's largest term: where the terms cancel, their order alone decides the result. */
static const double cancelled = 1e-5;

typedef struct mt_twin_record {
    mt_dtype dtype;
    unsigned expected, arrived; /* bits by mt_twin_kind */
    float *held[MT_TWIN_KINDS]; /* in the child, until all have arrived */
    size_t counts[MT_TWIN_KINDS];
    bool compared;
    mt_error_sums own, wide, rounding;
    mt_loss loss;
} record;

mt_twins mt_twins_new(mt_arena *arena, const mt_graph *graph)
{
    uint32_t limit = mt_graph_value_limit(graph);
    return (mt_twins){.records = mt_shared_alloc(arena, limit, sizeof(record)), .value_limit = limit};
}

uint32_t mt_twins_expect(mt_twins *twins, const mt_value *value, mt_twin_kind kind)
{
    twins->records[value->id].dtype = mt_value_dtype(value);
    twins->records[value->id].expected |= 1U << MT_TWIN_OWN | 1U << kind;
    return kind * twins->value_limit + value->id;
}

/* ---- In the child */

static void add_floats(mt_error_sums *sums, const float *got, const float *want, size_t count)
{
    double a[BLOCK], b[BLOCK];
    for (size_t i = 0; i < count; i++)
        a[i] = got[i], b[i] = want[i];
    mt_error_add(sums, a, b, count, 1);
}

static void compare_block(record *r, size_t first, size_t count)
{
    const float *own = r->held[MT_TWIN_OWN] + first, *exact = r->held[MT_TWIN_EXACT] + first;
    if (r->held[MT_TWIN_WIDE])
        add_floats(&r->wide, r->held[MT_TWIN_WIDE] + first, exact, count);
    if (r->dtype == MT_F32) {
        add_floats(&r->own, own, exact, count);
        return;
    }
    float rounded[BLOCK];
    mt_round_floats(r->dtype, exact, rounded, count, MT_OVERFLOW);
    add_floats(&r->own, own, rounded, count);
    add_floats(&r->rounding, rounded, exact, count);
    for (size_t i = 0; i < count; i++) {
        r->loss.overflow += isinf(rounded[i]) && isfinite(exact[i]) && !isfinite(own[i]);
        r->loss.underflow += rounded[i] == 0 && exact[i] != 0 && own[i] == 0;
    }
}

static void compare(record *r)
{
    size_t count = r->counts[MT_TWIN_EXACT];
    r->compared = true;
    r->own.broken |= r->counts[MT_TWIN_OWN] != count;
    if (r->held[MT_TWIN_WIDE] && r->counts[MT_TWIN_WIDE] != count) {
        r->wide.broken = true;
        return;
    }
    for (size_t first = 0; first < count && r->counts[MT_TWIN_OWN] == count; first += BLOCK)
        compare_block(r, first, count - first < BLOCK ? count - first : BLOCK);
}

/* The runtime chooses the order in which they come. */
static void arrive(record *r, mt_twin_kind kind, const mt_tensor *tensor)
{
    free(r->held[kind]);
    r->held[kind] = malloc(tensor->size + 1);
    if (!r->held[kind])
        abort();
    if (tensor->size)
        memcpy(r->held[kind], tensor->bytes, tensor->size);
    r->counts[kind] = (size_t)tensor->count;
    r->arrived |= 1U << kind;
    if (r->arrived != r->expected)
        return;
    compare(r);
    r->arrived = 0;
    for (size_t i = 0; i < MT_TWIN_KINDS; i++) {
        free(r->held[i]);
        r->held[i] = NULL;
    }
}

static void on_probe(void *context, uint32_t id, const mt_tensor *tensor, float *out)
{
    const mt_twins *twins = context;
    record *r = &twins->records[id % twins->value_limit];
    if (r->expected && tensor->dtype == MT_F32)
        arrive(r, (mt_twin_kind)(id / twins->value_limit), tensor);
    if (id < twins->value_limit)
        twins->trace.probe(twins->trace.context, id, tensor, out);
}

static void on_run(void *context, size_t run)
{
    const mt_twins *twins = context;
    twins->trace.begin_run(twins->trace.context, run);
}

static void on_output(void *context, size_t index, const mt_tensor *tensor)
{
    (void)context, (void)index, (void)tensor;
}

mt_run_hooks mt_twins_hooks(mt_twins *twins, mt_trace *trace)
{
    twins->trace = mt_trace_hooks(trace);
    return (mt_run_hooks){.begin_run = on_run, .probe = on_probe, .output = on_output, .context = twins};
}

/* ---- After the run */

void mt_twins_tell_losses(const mt_twins *twins, mt_trace *trace)
{
    for (uint32_t id = 0; id < twins->value_limit; id++) {
        const record *r = &twins->records[id];
        if (!r->compared || r->dtype == MT_F32)
            continue;
        trace->values[id].loss = r->loss;
        trace->values[id].rounding_error = r->rounding;
        trace->values[id].rounding_error.miss = hypot(r->rounding.miss, r->own.miss);
    }
}

static double last_place(mt_dtype dtype)
{
    return ldexp(1, -mt_dtype_row(dtype)->mantissa_bits);
}

static bool is_wrong(mt_error_sums sums, mt_dtype dtype)
{
    return mt_error_of(sums) > fmax(least_wrong, most_roundings * last_place(dtype));
}

bool mt_twins_suspect(const mt_twins *twins, const mt_graph *graph, const mt_value *value, bool trusts_sums)
{
    const record *r = &twins->records[value->id];
    const mt_node *node = mt_value_producer(graph, value);
    mt_dtype half = r->compared ? mt_half_type_of(graph, node) : MT_UNKNOWN;
    bool is_like_a_sum = mt_node_has(node, MT_SUMS) && (r->own.broken || mt_error_of(r->own) < most_by_sums);
    return half && is_wrong(r->own, half) && !(trusts_sums && is_like_a_sum);
}

static bool is_cancellation(const mt_trace *trace, const mt_node *node, mt_error_sums sums)
{
    return mt_node_has(node, MT_SUMS) && node->input_count && !sums.broken &&
           sums.max_miss <= cancelled * mt_tap_peak(&trace->values[node->inputs[0]]);
}

mt_conduct mt_twins_judge(const mt_twins *twins, const mt_trace *trace, const mt_graph *graph,
                          const mt_value *value)
{
    const record *r = &twins->records[value->id];
    if (!r->compared)
        return (mt_conduct){MT_NOT_COMPARED};
    const mt_node *node = mt_value_producer(graph, value);
    mt_dtype half = mt_half_type_of(graph, node), dtype = half ? half : MT_F32;
    bool ran_wide = r->expected & 1U << MT_TWIN_WIDE;
    mt_error_sums wide = half ? r->wide : r->own;
    bool wrong_wide = is_wrong(wide, MT_F32) && !is_cancellation(trace, node, wide);

    mt_conduct conduct = {MT_ROUNDS_ONLY, mt_error_of(r->own), .right_wide = ran_wide && !wrong_wide};
    if (half && !wrong_wide && mt_node_has(node, MT_SUMS)) {
        if (conduct.error > few_roundings * last_place(dtype))
            conduct.kind = r->own.broken ? MT_SUM_OVERFLOWS : MT_SUMS_NARROW;
    } else if (wrong_wide || (ran_wide && is_wrong(r->own, dtype))) {
        conduct.kind = MT_KERNEL_WRONG;
    }
    return conduct;
}

const char *mt_conduct_name(mt_conduct_kind kind)
{
    static const char *const names[] = {
        [MT_ROUNDS_ONLY] = "rounding",       [MT_SUMS_NARROW] = "narrow-sum",
        [MT_SUM_OVERFLOWS] = "sum-overflow", [MT_KERNEL_WRONG] = "kernel-error",
        [MT_KERNEL_FAILS] = "fails",
    };
    return names[kind];
}
