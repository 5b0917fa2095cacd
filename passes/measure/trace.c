#include "passes/measure/trace.h"

#include "passes/measure/quantised/gauge.h"
#include "passes/measure/shadow/scores.h"
#include "passes/measure/sweep.h"

#include <math.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    BLOCK = 1024,
    FEWEST_EXACT_ELEMENTS = 256,
    RECORD_BUDGET = 1 << 26, /* elements for the whole of a trace, were every value to use its share */
    TURN_BITS = 40,          /* of a tap's turn; the run is above them */
    EARLY_TURNS = 64,
    ALIGNMENT = 64, /* as the runtime's own tensors have: the order of a kernel's sums can follow it */
};

typedef struct mt_record {
    struct mt_record *next;
    uint64_t turn, count;
    uint64_t wild; /* how many of all the elements are NaN or inf */
    double peak;
    size_t kept;
    mt_dtype dtype; /* f32 or f64 */
    double elements[];
} mt_record;

typedef struct mt_record_pool {
    char *start, *next, *end;
    bool exhausted;
    size_t run;
} mt_record_pool;

double mt_tap_peak(const mt_tap *tap)
{
    return tap->min <= tap->max ? fmax(-tap->min, tap->max) : 0;
}

double mt_tap_rms(const mt_tap *tap)
{
    double squares = 0, count = 0;
    for (const mt_record *record = tap->first_record; record; record = record->next) {
        for (size_t i = 0; i < record->kept; i++) {
            double element =
                record->dtype == MT_F32 ? ((const float *)record->elements)[i] : record->elements[i];
            squares += isfinite(element) ? element * element : 0;
            count += isfinite(element) != 0;
        }
    }
    return count ? sqrt(squares / count) : 0;
}

const mt_kept *mt_kept_from(const mt_kept *kept, size_t run)
{
    while (kept && kept->run < run)
        kept = kept->next;
    return kept;
}

/* ---- In the child */

typedef struct {
    mt_dtype dtype; /* f32 or f64 */
    const void *elements;
    size_t count;
} floats;

static double element_at(floats all, size_t at)
{
    return all.dtype == MT_F32 ? ((const float *)all.elements)[at] : ((const double *)all.elements)[at];
}

/* Where elements first..first+length of the `kept` that stand for all `count` are: one in each equal stretch,
 * at a place that is scrambled so that no axis of the tensor is in step with it. */
typedef struct {
    size_t first, length;
    bool is_whole;
    size_t at[BLOCK];
} places;

static void choose(places *chosen, size_t count, size_t kept, size_t first)
{
    chosen->first = first;
    chosen->length = kept - first < BLOCK ? kept - first : BLOCK;
    chosen->is_whole = kept == count;
    double stretch = (double)count / (double)kept;
    for (size_t i = 0; !chosen->is_whole && i < chosen->length; i++) {
        uint32_t scrambled = (uint32_t)(first + i + 1) * 0x9e3779b9U;
        scrambled = (scrambled ^ scrambled >> 15) * 0x85ebca6bU;
        size_t at = (size_t)(int64_t)(((double)(int64_t)(first + i) + scrambled * 0x1p-32) * stretch);
        chosen->at[i] = at < count ? at : count - 1;
    }
}

static void read_run(floats all, size_t first, size_t length, double *out)
{
    size_t width = mt_dtype_row(all.dtype)->bits / 8;
    mt_convert(all.dtype, (const char *)all.elements + first * width, MT_F64, out, length, MT_OVERFLOW);
}

static void pick(floats all, const places *chosen, double *out)
{
    if (chosen->is_whole)
        read_run(all, chosen->first, chosen->length, out);
    for (size_t i = 0; !chosen->is_whole && i < chosen->length; i++)
        out[i] = element_at(all, chosen->at[i]);
}

static size_t at_most(size_t count, size_t limit)
{
    return count < limit ? count : limit;
}

static uint64_t repeat_of(const mt_tap *tap)
{
    return tap->turn & (((uint64_t)1 << TURN_BITS) - 1);
}

/* How many elements to keep of an inner value. In a long loop the turns that are kept grow ever rarer. */
static size_t sample_size(const mt_trace *trace, const mt_tap *tap, size_t count)
{
    uint64_t repeat = repeat_of(tap);
    if (repeat >= EARLY_TURNS && repeat >> __builtin_ctzll(repeat) >= 8)
        return 0;
    size_t limit = repeat ? trace->exact_limit / 16 : trace->exact_limit;
    return count <= limit ? count : limit / 4;
}

static void *take(mt_record_pool *pool, size_t size)
{
    size = (size + 7) & ~(size_t)7;
    if (size > (size_t)(pool->end - pool->next)) {
        pool->exhausted = true;
        return NULL;
    }
    pool->next += size;
    return pool->next - size;
}

static void keep(mt_record_pool *pool, mt_keeper *keeper, const mt_tensor *tensor)
{
    size_t size = (size_t)mt_tensor_bytes(tensor);
    mt_kept *kept = take(pool, sizeof *kept);
    int64_t *dims = take(pool, tensor->rank * sizeof *dims);
    uint8_t *bytes = take(pool, size + ALIGNMENT);
    if (!kept || !dims || !bytes)
        return;
    bytes += -(uintptr_t)bytes % ALIGNMENT;
    for (size_t i = 0; i < tensor->rank; i++)
        dims[i] = tensor->dims[i];
    if (size)
        mt_tensor_read(tensor, 0, tensor->count, tensor->dtype, bytes);
    kept->run = pool->run;
    kept->tensor = (mt_tensor){.dtype = tensor->dtype,
                               .rank = tensor->rank,
                               .dims = dims,
                               .count = tensor->count,
                               .bytes = bytes,
                               .size = size};
    if (keeper->last)
        keeper->last->next = kept;
    else
        keeper->first = kept;
    keeper->last = kept;
}

/* The reference's record of this turn, or NULL. */
static const mt_record *wanted_record(mt_tap *tap, size_t count)
{
    while (tap->next_wanted && tap->next_wanted->turn < tap->turn)
        tap->next_wanted = tap->next_wanted->next;
    const mt_record *record =
        tap->next_wanted && tap->next_wanted->turn == tap->turn ? tap->next_wanted : NULL;
    tap->sampled |= !record || record->kept < count;
    tap->compared |= record != NULL;
    if (record && record->count != count && !tap->reshaped) {
        tap->reshaped = true;
        tap->length = count;
        tap->wanted_length = record->count;
    }
    return record && record->count == count ? record : NULL;
}

static void note_shape(mt_tap *tap, const mt_tensor *tensor)
{
    tap->shape_varies |= tap->ran && tap->rank != tensor->rank;
    if (!tap->ran)
        tap->rank = tensor->rank;
    for (size_t i = 0; i < at_most(tensor->rank, MT_MOST_REMEMBERED_RANK); i++) {
        if (!tap->ran)
            tap->dims[i] = tensor->dims[i];
        tap->shape_varies |= tap->dims[i] != tensor->dims[i];
    }
    for (size_t i = 2; i < tensor->rank; i++)
        if (tensor->dims[i] > tap->longest_spatial_axis)
            tap->longest_spatial_axis = tensor->dims[i];
}

static void begin_turn(const mt_trace *trace, mt_tap *tap)
{
    uint64_t first = (uint64_t)trace->pool->run << TURN_BITS;
    tap->turn = tap->ran && tap->turn >= first ? tap->turn + 1 : first;
    if (!tap->ran) {
        tap->min = INFINITY;
        tap->max = -INFINITY;
        tap->next_wanted = tap->reference ? tap->reference->first_record : NULL;
    }
    tap->ran = true;
}

static void tally(mt_tap *tap, const mt_range *seen)
{
    tap->count += seen->count;
    tap->nan += seen->nan;
    tap->inf += seen->inf;
    tap->min = fmin(tap->min, seen->min);
    tap->max = fmax(tap->max, seen->max);
}

/* A sample may miss the outlier that makes up most of a value's norm, so the peaks are compared too. */
static void add_peaks(mt_error_sums *sums, double got, double want)
{
    if (!mt_is_huge_fill(-got, -want))
        mt_error_add(sums, &got, &want, 1, 1);
}

static void compare(mt_tap *tap, floats in, floats out, const mt_range *seen)
{
    const mt_record *record = wanted_record(tap, out.count);
    if (!record || !record->kept)
        return;
    tap->error.broken |= seen->nan + seen->inf > record->wild;
    floats wanted = {record->dtype, record->elements, record->kept};
    double weight = (double)out.count / (double)record->kept;
    for (size_t first = 0; first < record->kept; first += BLOCK) {
        double got[BLOCK], other[BLOCK];
        places chosen;
        choose(&chosen, out.count, record->kept, first);
        size_t length = chosen.length;
        pick(out, &chosen, got);
        read_run(wanted, first, length, other);
        for (size_t i = 0; tap->shift && i < length; i++)
            other[i] = ldexp(other[i], tap->shift);
        mt_error_add(&tap->error, got, other, length, weight);
        if (tap->round_to) {
            pick(in, &chosen, other);
            mt_error_add(&tap->rounding_error, got, other, length, weight);
        }
    }
    if (record->kept < out.count)
        add_peaks(&tap->error, mt_range_peak(seen), ldexp(record->peak, tap->shift));
}

static void record_sample(const mt_trace *trace, mt_tap *tap, floats all, const mt_range *seen)
{
    size_t kept = sample_size(trace, tap, all.count), width = mt_dtype_row(all.dtype)->bits / 8;
    mt_record *record = kept || !all.count ? take(trace->pool, sizeof *record + kept * width) : NULL;
    if (!record)
        return;
    record->turn = tap->turn;
    record->count = all.count;
    record->wild = seen->nan + seen->inf;
    record->peak = mt_range_peak(seen);
    record->kept = kept;
    record->dtype = all.dtype;
    if (kept && kept == all.count)
        memcpy(record->elements, all.elements, kept * width);
    for (size_t first = 0; kept < all.count && first < kept; first += BLOCK) {
        double block[BLOCK];
        places chosen;
        choose(&chosen, all.count, kept, first);
        pick(all, &chosen, block);
        mt_convert(MT_F64, block, all.dtype, (char *)record->elements + first * width, chosen.length,
                   MT_OVERFLOW);
    }
    *(tap->last_record ? &tap->last_record->next : &tap->first_record) = record;
    tap->last_record = record;
}

static void on_scores(mt_tap *tap, const mt_tensor *tensor, float *rounded)
{
    mt_range seen = mt_range_empty();
    mt_range_add(&seen, tensor->dtype, tensor->bytes, tensor->count);
    tap->has_scores = true;
    tap->scores_peak = fmax(tap->scores_peak, mt_range_peak(&seen));
    if (tensor->count && mt_dtype_is_half(tap->round_to))
        mt_round_floats(tap->round_to, (const void *)tensor->bytes, rounded, tensor->count, MT_OVERFLOW);
    else if (tensor->count)
        memmove(rounded, tensor->bytes, tensor->size);
}

static void on_probe(void *context, uint32_t id, const mt_tensor *tensor, float *rounded)
{
    const mt_trace *trace = context;
    if (id == MT_FLUSH_PROBE) {
        if (tensor->count)
            memmove(rounded, tensor->bytes, tensor->size);
        mt_sum_kernels()->round(MT_IN_FLUSHED_F16, rounded, tensor->count);
        return;
    }
    if (id >= MT_SCORES_PROBE) {
        on_scores(&trace->values[id - MT_SCORES_PROBE], tensor, rounded);
        return;
    }
    mt_tap *tap = &trace->values[id], unheeded;
    if (trace->end_run && (trace->pool->run < trace->first_run || trace->pool->run >= trace->end_run)) {
        unheeded = (mt_tap){tap->round_to, tap->overflow, tap->flushes, .gauges = tap->gauges};
        tap = &unheeded;
    }
    mt_tensor quantised = mt_gauge_pass(tap->gauges, tensor, rounded);
    tensor = &quantised;
    floats in = {tensor->dtype, tensor->bytes, tensor->count}, out = in;
    if (tap->stats && !tap->ran)
        mt_stats_init(tap->stats);
    note_shape(tap, tensor);
    begin_turn(trace, tap);
    mt_sweep sweep = {tensor, rounded, tap->round_to, tap->overflow, tap->flushes};
    mt_range seen = mt_sweep_run(&sweep, tap->stats, &tap->loss);
    if (rounded && in.count)
        out.elements = rounded;
    tally(tap, &seen);

    if (tap->kept.wanted && repeat_of(tap) < EARLY_TURNS) {
        mt_tensor result = *tensor;
        result.bytes = out.elements;
        keep(trace->pool, &tap->kept, &result);
    }
    if (trace->records)
        record_sample(trace, tap, out, &seen);
    else
        compare(tap, in, out, &seen);
}

static void on_output(void *context, size_t index, const mt_tensor *tensor)
{
    const mt_trace *trace = context;
    mt_keeper *keeper = &trace->outputs[index];
    size_t run = trace->pool->run, steps = trace->job.steps;
    if (!keeper->ends_only || run % steps == 0 || run % steps == steps - 1)
        keep(trace->pool, keeper, tensor);
    if (trace->steps && index == trace->logits)
        mt_steps_choose(trace->steps, run, tensor);
}

static void on_handed_on(void *context, mt_value_id value, const mt_tensor *tensor)
{
    const mt_trace *trace = context;
    trace->handed_on_pool->run = trace->pool->run;
    if (trace->handed_on[value].wanted)
        keep(trace->handed_on_pool, &trace->handed_on[value], tensor);
}

static void on_run(void *context, size_t run)
{
    ((const mt_trace *)context)->pool->run = run;
}

/* ---- In the parent */

size_t mt_trace_most_bytes(void)
{
    uint64_t size = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE) / 3;
    struct rlimit limit;
    if (getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY &&
        (uint64_t)limit.rlim_cur / 8 < size)
        size = (uint64_t)limit.rlim_cur / 8;
    return size < SIZE_MAX / 8 ? (size_t)size : SIZE_MAX / 8;
}

/* Address space only: the records take what they need of it. */
static mt_record_pool *new_pool(mt_arena *arena, size_t size)
{
    mt_record_pool *pool = mt_shared_alloc(arena, 1, sizeof *pool);
    pool->start = pool->next = mt_shared_alloc(arena, size, 1);
    pool->end = pool->start + size;
    return pool;
}

mt_trace mt_trace_new(mt_arena *arena, const mt_graph *graph, const mt_shadow *shadow, bool is_reference)
{
    size_t share = RECORD_BUDGET / (shadow->probes.count + 1) / shadow->job.samples.count;
    mt_trace trace = {
        .values = mt_shared_alloc(arena, mt_graph_value_limit(graph), sizeof(mt_tap)),
        .outputs = mt_shared_alloc(arena, shadow->job.outputs.count, sizeof(mt_keeper)),
        .exact_limit =
            share < FEWEST_EXACT_ELEMENTS ? FEWEST_EXACT_ELEMENTS : at_most(share, MT_MOST_EXACT_ELEMENTS),
        .records = is_reference,
        .pool = new_pool(arena, mt_trace_most_bytes()),
        .job = shadow->job,
    };
    for (size_t i = 0; i < shadow->probes.count; i++) {
        mt_probe probe = shadow->probes.items[i];
        trace.values[probe.value].round_to = probe.round_to;
        trace.values[probe.value].overflow = probe.overflow;
        trace.values[probe.value].flushes = mt_backend_flushes(shadow->rounding.backend, probe.round_to);
    }
    return trace;
}

void mt_trace_set_steps(mt_trace *trace, const mt_steps *steps, const mt_stepping *stepping)
{
    trace->job.steps = steps->count;
    trace->job.feedback = stepping->feedback;
    for (size_t i = 0; i < stepping->feedback.count && steps->decodes; i++)
        trace->outputs[stepping->feedback.items[i].output].ends_only = true;
    if (trace->records && steps->decodes) {
        trace->steps = steps;
        trace->logits = stepping->logits;
    }
}

void mt_trace_keep_handed_on(mt_trace *trace, mt_arena *arena, mt_arena *lasting, size_t bytes)
{
    trace->handed_on = mt_shared_alloc(arena, trace->job.value_limit, sizeof(mt_keeper));
    trace->handed_on_pool = new_pool(lasting, bytes);
}

size_t mt_trace_handed_on_bytes(const mt_trace *trace)
{
    return (size_t)(trace->handed_on_pool->next - trace->handed_on_pool->start);
}

mt_run_hooks mt_trace_hooks(mt_trace *trace)
{
    return (mt_run_hooks){on_run, on_probe, on_output, trace,
                          .handed_on = trace->handed_on ? on_handed_on : NULL};
}

mt_status mt_trace_check(const mt_trace *trace, mt_error *err)
{
    if (trace->pool->exhausted)
        return mt_fail(err, MT_ERR_LIMIT,
                       "the outputs take over a third of the memory; use fewer or smaller samples");
    return MT_OK;
}

mt_status mt_trace_run(mt_trace *trace, const char *activity, mt_job_outcome *outcome, mt_error *err)
{
    trace->job.activity = activity;
    trace->job.hooks = mt_trace_hooks(trace);
    MT_TRY(mt_job_run(&trace->job, outcome, err));
    return mt_trace_check(trace, err);
}

void mt_trace_set_part(mt_trace *trace, mt_part part, size_t step_count)
{
    trace->end_run = part.chosen ? (part.sample + 1) * step_count : 0;
    trace->first_run = part.last_step ? trace->end_run - 1 : part.sample * step_count;
}
