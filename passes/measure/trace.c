#include "passes/measure/trace.h"

#include <math.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    BLOCK = 4096,
    FEWEST_EXACT_ELEMENTS = 256,
    RECORD_BUDGET = 1 << 26, /* elements for the whole of a trace, were every value to use its share */
    TURN_BITS = 40,          /* of a tap's turn; the sample is above them */
    EARLY_TURNS = 64,
};

typedef struct mt_record {
    struct mt_record *next;
    uint64_t turn, count;
    size_t kept;
    float peak;
    float elements[];
} mt_record;

typedef struct mt_record_pool {
    char *next, *end;
    bool exhausted;
    uint64_t sample;
} mt_record_pool;

/* ---- Errors */

static bool is_mask_fill(float got, float want)
{
    return (want <= -1e8F && got <= -1e4F) || (want >= 1e30F && got >= 1e4F);
}

void mt_error_add(mt_error_sums *sums, const float *got, const float *want, size_t count, double weight)
{
    double miss = 0, norm = 0;
    for (size_t i = 0; i < count; i++) {
        if (!isfinite(want[i]))
            continue;
        if (!isfinite(got[i])) {
            sums->broken = true;
        } else if (!is_mask_fill(got[i], want[i])) {
            double difference = (double)got[i] - want[i];
            miss += difference * difference;
            norm += (double)want[i] * want[i];
        }
    }
    sums->miss += miss * weight;
    sums->norm += norm * weight;
    sums->count += (double)count * weight;
}

double mt_error_of(mt_error_sums sums)
{
    return sums.broken ? INFINITY : sqrt(sums.norm > 0 ? sums.miss / sums.norm : sums.miss);
}

double mt_reference_rms(mt_error_sums sums)
{
    return sums.count > 0 ? sqrt(sums.norm / sums.count) : 0;
}

double mt_tap_peak(const mt_tap *tap)
{
    return tap->min <= tap->max ? fmax(-tap->min, tap->max) : 0;
}

/* ---- In the child */

/* Elements first..first+length of the `kept` that stand for all `count`: one from each equal stretch, at a
 * place that is scrambled so that no axis of the tensor is in step with it. */
static const float *pick(const float *all, size_t count, size_t kept, size_t first, size_t length,
                         float *buffer)
{
    if (kept == count)
        return all + first;
    double stretch = (double)count / (double)kept;
    for (size_t i = 0; i < length; i++) {
        uint32_t scrambled = (uint32_t)(first + i + 1) * 0x9e3779b9U;
        scrambled = (scrambled ^ scrambled >> 15) * 0x85ebca6bU;
        size_t at = (size_t)(((double)(first + i) + scrambled * 0x1p-32) * stretch);
        buffer[i] = all[at < count ? at : count - 1];
    }
    return buffer;
}

static size_t at_most(size_t count, size_t limit)
{
    return count < limit ? count : limit;
}

/* How many elements to keep of an inner value. In a long loop the turns that are kept grow ever rarer. */
static size_t sample_size(const mt_trace *trace, const mt_tap *tap, size_t count)
{
    uint64_t repeat = tap->turn & (((uint64_t)1 << TURN_BITS) - 1);
    if (repeat >= EARLY_TURNS && repeat >> __builtin_ctzll(repeat) >= 8)
        return 0;
    size_t limit = repeat ? trace->exact_limit / 16 : trace->exact_limit;
    return count <= limit ? count : limit / 4;
}

static mt_record *new_record(mt_record_pool *pool, mt_tap *tap, size_t count, size_t kept)
{
    size_t size = (sizeof(mt_record) + kept * sizeof(float) + 7) & ~(size_t)7;
    if (size > (size_t)(pool->end - pool->next)) {
        pool->exhausted = true;
        return NULL;
    }
    mt_record *record = (mt_record *)pool->next;
    pool->next += size;
    record->turn = tap->turn;
    record->count = count;
    record->kept = kept;
    *(tap->last_record ? &tap->last_record->next : &tap->first_record) = record;
    tap->last_record = record;
    return record;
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
    tap->reshaped |= record && record->count != count;
    return record && record->count == count ? record : NULL;
}

static void begin_turn(const mt_trace *trace, mt_tap *tap)
{
    uint64_t first = trace->pool->sample << TURN_BITS;
    tap->turn = tap->ran && tap->turn >= first ? tap->turn + 1 : first;
    if (!tap->ran) {
        tap->min = INFINITY;
        tap->max = -INFINITY;
        tap->next_wanted = tap->reference ? tap->reference->first_record : NULL;
    }
    tap->ran = true;
}

static void tally(mt_tap *tap, const mt_stats *seen)
{
    tap->count += seen->count;
    tap->nan += seen->nan;
    tap->inf += seen->inf;
    tap->min = fmin(tap->min, seen->min);
    tap->max = fmax(tap->max, seen->max);
}

static void scan(mt_stats *stats, const float *elements, size_t count)
{
    mt_stats_init(stats);
    mt_stats_add(stats, MT_F32, elements, count);
}

/* Rounds, and brings the counts and the range in `seen` up to date. They mostly follow without another scan.
 */
static void round_elements(mt_tap *tap, const float *in, float *out, size_t count, mt_stats *seen)
{
    mt_dtype dtype = tap->round_to;
    mt_round_floats(dtype, in, out, count, MT_OVERFLOW);
    bool leaves_range = seen->inf || !isfinite(mt_round(dtype, mt_stats_peak(seen), MT_OVERFLOW));
    if (!leaves_range && mt_round(dtype, seen->min_magnitude, MT_SATURATE) != 0) {
        if (seen->min <= seen->max) {
            seen->min = mt_round(dtype, seen->min, MT_OVERFLOW);
            seen->max = mt_round(dtype, seen->max, MT_OVERFLOW);
        }
        return;
    }
    uint64_t wild = seen->nan + seen->inf, zero = seen->zero;
    scan(seen, out, count);
    tap->loss.underflow += seen->zero - zero;
    tap->loss.overflow += seen->nan + seen->inf > wild ? seen->nan + seen->inf - wild : 0;
    if (leaves_range && tap->overflow == MT_SATURATE) {
        mt_round_floats(dtype, in, out, count, MT_SATURATE);
        scan(seen, out, count);
    }
}

/* A sample may miss the outlier that makes up most of a value's norm, so the peaks are compared too. */
static void add_peaks(mt_error_sums *sums, float got, float want)
{
    if (!is_mask_fill(-got, -want))
        mt_error_add(sums, &got, &want, 1, 1);
}

static void compare(mt_tap *tap, const float *in, const float *out, size_t count, float peak)
{
    const mt_record *record = wanted_record(tap, count);
    if (!record || !record->kept)
        return;
    double weight = (double)count / (double)record->kept;
    for (size_t first = 0; first < record->kept; first += BLOCK) {
        float rounded[BLOCK], unrounded[BLOCK];
        size_t length = at_most(record->kept - first, BLOCK);
        const float *got = pick(out, count, record->kept, first, length, rounded);
        mt_error_add(&tap->error, got, record->elements + first, length, weight);
        if (tap->round_to)
            mt_error_add(&tap->rounding_error, got, pick(in, count, record->kept, first, length, unrounded),
                         length, weight);
    }
    if (record->kept < count)
        add_peaks(&tap->error, peak, record->peak);
}

static void record_sample(const mt_trace *trace, mt_tap *tap, const float *elements, size_t count, float peak)
{
    size_t kept = sample_size(trace, tap, count);
    mt_record *record = kept || !count ? new_record(trace->pool, tap, count, kept) : NULL;
    if (!record || !kept)
        return;
    record->peak = peak;
    memmove(record->elements, pick(elements, count, kept, 0, kept, record->elements), kept * sizeof(float));
}

static void on_probe(void *context, uint32_t id, const float *in, float *out, size_t count)
{
    const mt_trace *trace = context;
    mt_tap *tap = &trace->values[id];
    mt_stats seen;
    scan(&seen, in, count);
    if (tap->stats) {
        if (!tap->ran)
            mt_stats_init(tap->stats);
        mt_stats_merge(tap->stats, &seen);
    }
    begin_turn(trace, tap);
    if (tap->round_to && count)
        round_elements(tap, in, out, count, &seen);
    else if (count && out != in)
        memcpy(out, in, count * sizeof *out);
    tally(tap, &seen);

    if (trace->records)
        record_sample(trace, tap, out, count, (float)mt_stats_peak(&seen));
    else
        compare(tap, in, out, count, (float)mt_stats_peak(&seen));
}

static void on_output(void *context, size_t index, mt_dtype dtype, const void *elements, size_t count)
{
    if (!mt_dtype_is_float(dtype) && !mt_dtype_is_integer(dtype) && dtype != MT_BOOL)
        return;
    const mt_trace *trace = context;
    mt_tap *tap = &trace->outputs[index];
    begin_turn(trace, tap);
    mt_record *made = trace->records ? new_record(trace->pool, tap, count, count) : NULL;
    const mt_record *wanted = trace->records ? NULL : wanted_record(tap, count);

    mt_stats seen;
    mt_stats_init(&seen);
    for (size_t first = 0; first < count; first += BLOCK) {
        float buffer[BLOCK], *block = made ? made->elements + first : buffer;
        size_t length = at_most(count - first, BLOCK);
        mt_convert(dtype, (const char *)elements + first / 8 * mt_dtype_row(dtype)->bits, MT_F32, block,
                   length, MT_OVERFLOW);
        mt_stats_add(&seen, MT_F32, block, length);
        if (wanted)
            mt_error_add(&tap->error, block, wanted->elements + first, length, 1);
    }
    tally(tap, &seen);
}

static void on_sample(void *context, size_t sample)
{
    ((const mt_trace *)context)->pool->sample = sample;
}

/* ---- In the parent */

/* Address space only: the records take what they need of it. */
static size_t pool_size(void)
{
    uint64_t size = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE) / 2;
    struct rlimit limit;
    if (getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY &&
        (uint64_t)limit.rlim_cur / 8 < size)
        size = (uint64_t)limit.rlim_cur / 8;
    return size < SIZE_MAX / 8 ? (size_t)size : SIZE_MAX / 8;
}

mt_trace mt_trace_new(mt_arena *arena, const mt_graph *graph, const mt_shadow *shadow,
                      const mt_trace *reference)
{
    size_t share = RECORD_BUDGET / (shadow->probes.count + 1) / shadow->job.samples.count;
    mt_trace trace = {
        .values = mt_shared_alloc(arena, mt_graph_value_limit(graph), sizeof(mt_tap)),
        .outputs = mt_shared_alloc(arena, shadow->job.outputs.count, sizeof(mt_tap)),
        .exact_limit =
            share < FEWEST_EXACT_ELEMENTS ? FEWEST_EXACT_ELEMENTS : at_most(share, MT_MOST_EXACT_ELEMENTS),
        .records = !reference,
        .pool = mt_shared_alloc(arena, 1, sizeof(mt_record_pool)),
        .job = shadow->job,
    };
    if (trace.records) {
        size_t size = pool_size();
        trace.pool->next = mt_shared_alloc(arena, size, 1);
        trace.pool->end = trace.pool->next + size;
    }
    for (size_t i = 0; i < shadow->probes.count; i++) {
        mt_probe probe = shadow->probes.items[i];
        trace.values[probe.value].round_to = probe.round_to;
        trace.values[probe.value].overflow = probe.overflow;
    }
    return trace;
}

mt_status mt_trace_run(mt_trace *trace, const char *activity, mt_job_outcome *outcome, mt_error *err)
{
    trace->job.activity = activity;
    trace->job.hooks = (mt_run_hooks){on_sample, on_probe, on_output, trace};
    MT_TRY(mt_job_run(&trace->job, outcome, err));
    if (trace->pool->exhausted)
        return mt_fail(err, MT_ERR_LIMIT,
                       "the reference's outputs take over half of the memory; use fewer or smaller samples");
    return MT_OK;
}
