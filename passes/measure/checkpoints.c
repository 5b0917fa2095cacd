#include "passes/measure/checkpoints.h"

#include "core/runtime/digest.h"
#include "passes/measure/quantised/gauge.h"
#include "passes/measure/shadow/scores.h"

#include <stdlib.h>
#include <sys/resource.h>

enum {
    USUAL_BYTES = 256 << 20,
    RUNS_HELD = 3,       /* one run may take so small a part of the bytes */
    KEEPING_BYTES = 256, /* beside a tensor's elements */
};

typedef struct {
    mt_tap tap;
    mt_sum_seen sum;
    const mt_stats *stats;
    const mt_quant_tally *tallies; /* of those of its gauges that have one */
} probe_record;

typedef struct {
    uint64_t key;               /* of this stage and all before it */
    const probe_record *probes; /* these two as the stage lists them */
    const mt_kept **outputs;    /* NULL for one that was not kept of every sample */
} stage_record;

/* Up to a run's last checkpoint. The stages that it did not run are those of `base`. */
typedef struct run_record {
    mt_arena arena;
    struct run_record *base, *older;
    stage_record *stages;
    size_t count, bytes;
    uint64_t last_use; /* never later than its base's */
} run_record;

struct mt_checkpoints {
    const mt_file *files;
    size_t stage_nodes;
    size_t most_bytes, bytes;
    uint64_t now;
    run_record *newest;
};

/* One run. */
typedef struct {
    mt_checkpoints *all;
    mt_arena *scratch;
    mt_trace *trace;
    const mt_stage *stages;
    size_t count;
    uint64_t *keys;       /* by stage */
    uint32_t *last_needs; /* by value: the last stage that reads it, or `count` for an output of the model */
    run_record *base;
    size_t first, end; /* the stage at which it begins, and the one after its last checkpoint */
} resumer;

/* ---- What the probes saw */

/* NULL for a probe that notes nothing. */
static mt_tap *tap_of(const mt_trace *trace, uint32_t probe)
{
    return probe == MT_FLUSH_PROBE ? NULL : &trace->values[probe & ~MT_SCORES_PROBE];
}

static void digest_gauge(mt_digest *digest, const mt_gauge *gauge)
{
    const mt_rounder *r = &gauge->rounder;
    uint64_t words[] = {gauge->applies,    gauge->tally != NULL, r->element,           r->overflow,
                        (uint64_t)r->axis, (uint64_t)r->block,   (uintptr_t)r->format, r->comes_after};
    for (size_t i = 0; i < MT_COUNT(words); i++)
        mt_digest_word(digest, words[i]);
    mt_digest_number(digest, r->second_scale);
    mt_digest_tensor(digest, r->scales);
    mt_digest_tensor(digest, r->zero_points);
}

static void digest_probe(mt_digest *digest, const mt_trace *trace, uint32_t probe)
{
    const mt_tap *tap = tap_of(trace, probe);
    mt_digest_word(digest, !tap ? 0 : probe < MT_SCORES_PROBE ? 1 : 2);
    if (!tap)
        return;
    uint64_t words[] = {tap->round_to,        tap->overflow,     tap->flushes, (uintptr_t)tap->reference,
                        (uint64_t)tap->shift, tap->stats != NULL};
    for (size_t i = 0; i < MT_COUNT(words); i++)
        mt_digest_word(digest, words[i]);
    for (const mt_gauge *gauge = tap->gauges; gauge; gauge = gauge->next)
        digest_gauge(digest, gauge);
}

static size_t tally_count(const mt_tap *tap)
{
    size_t count = 0;
    for (const mt_gauge *gauge = tap->gauges; gauge; gauge = gauge->next)
        count += gauge->tally != NULL;
    return count;
}

static size_t bytes_of_probes(const mt_trace *trace, const mt_stage *stage)
{
    size_t bytes = stage->probes.count * sizeof(probe_record) + stage->outputs.count * sizeof(mt_kept *);
    for (size_t i = 0; i < stage->probes.count; i++) {
        const mt_tap *tap = tap_of(trace, stage->probes.items[i]);
        if (tap)
            bytes += (tap->stats ? sizeof(mt_stats) : 0) + tally_count(tap) * sizeof(mt_quant_tally);
    }
    return bytes;
}

static void record_probe(mt_arena *arena, const mt_trace *trace, uint32_t probe, probe_record *out)
{
    const mt_tap *tap = tap_of(trace, probe);
    if (tap)
        out->tap = *tap;
    if (!tap || probe >= MT_SCORES_PROBE)
        return;
    out->sum = trace->job.sums[probe].seen;
    out->stats = tap->stats ? mt_arena_copy(arena, tap->stats, 1, sizeof *tap->stats) : NULL;
    mt_quant_tally *tally = MT_NEW_ARRAY(arena, mt_quant_tally, tally_count(tap));
    out->tallies = tally;
    for (const mt_gauge *gauge = tap->gauges; gauge; gauge = gauge->next)
        if (gauge->tally)
            *tally++ = *gauge->tally;
}

/* The scores of a node share a tap with its result, whose own probe may be in a later stage. */
static void restore_probe(const mt_trace *trace, uint32_t probe, const probe_record *record)
{
    mt_tap *tap = tap_of(trace, probe);
    if (!tap)
        return;
    if (probe >= MT_SCORES_PROBE) {
        tap->has_scores = record->tap.has_scores;
        tap->scores_peak = record->tap.scores_peak;
        return;
    }
    mt_tap own = *tap;
    *tap = record->tap;
    tap->gauges = own.gauges;
    tap->stats = own.stats;
    if (tap->stats)
        *tap->stats = *record->stats;
    const mt_quant_tally *tally = record->tallies;
    for (const mt_gauge *gauge = tap->gauges; gauge; gauge = gauge->next)
        if (gauge->tally)
            *gauge->tally = *tally++;
    trace->job.sums[probe].seen = record->sum;
}

/* ---- Where to begin */

static void survey(resumer *r)
{
    const mt_job *job = &r->trace->job;
    mt_digest digest = {job->only.count, r->all->files};
    for (size_t i = 0; i < job->only.count; i++)
        mt_digest_word(&digest, job->only.items[i]);
    r->keys = MT_NEW_ARRAY(r->scratch, uint64_t, r->count);
    r->last_needs = MT_NEW_ARRAY(r->scratch, uint32_t, job->value_limit);
    for (uint32_t s = 0; s < r->count; s++) {
        const mt_stage *stage = &r->stages[s];
        mt_digest_word(&digest, stage->digest);
        for (size_t i = 0; i < stage->probes.count; i++)
            digest_probe(&digest, r->trace, stage->probes.items[i]);
        r->keys[s] = digest.state;
        for (size_t i = 0; i < stage->inputs.count; i++)
            r->last_needs[stage->inputs.items[i]] = s;
    }
    for (size_t i = 0; i < job->outputs.count; i++)
        r->last_needs[job->outputs.items[i]] = (uint32_t)r->count;
}

/* How many stages the record spares this run. The last always runs. */
static size_t stages_spared(const resumer *r, const run_record *record)
{
    size_t spared = 0, missed_until = 0;
    for (size_t s = 0; s < record->count && s + 1 < r->count && record->stages[s].key == r->keys[s]; s++) {
        mt_id_list outputs = r->stages[s].outputs;
        for (size_t i = 0; i < outputs.count; i++)
            if (!record->stages[s].outputs[i] && r->last_needs[outputs.items[i]] > missed_until)
                missed_until = r->last_needs[outputs.items[i]];
        spared = missed_until <= s ? s + 1 : spared;
    }
    return spared;
}

/* Of equals the oldest is taken, which holds on to the fewest others. */
static void choose_base(resumer *r)
{
    for (run_record *record = r->all->newest; record; record = record->older) {
        size_t spared = stages_spared(r, record);
        if (spared && spared >= r->first) {
            r->first = spared;
            r->base = record;
        }
    }
    r->all->now++;
    for (run_record *record = r->base; record; record = record->base)
        record->last_use = r->all->now;
}

static void resume(const resumer *r)
{
    mt_job *job = &r->trace->job;
    job->first_stage = r->first;
    for (size_t s = 0; s < r->first; s++) {
        const mt_stage *stage = &r->stages[s];
        const stage_record *record = &r->base->stages[s];
        job->probe_count -= stage->probes.count < job->probe_count ? stage->probes.count : job->probe_count;
        for (size_t i = 0; i < stage->probes.count; i++)
            restore_probe(r->trace, stage->probes.items[i], &record->probes[i]);
        for (size_t i = 0; i < stage->outputs.count; i++) {
            if (r->last_needs[stage->outputs.items[i]] < r->first)
                continue;
            const mt_tensor **by_run = MT_NEW_ARRAY(r->scratch, const mt_tensor *, job->samples.count);
            for (const mt_kept *kept = record->outputs[i]; kept; kept = kept->next)
                by_run[kept->run] = &kept->tensor;
            MT_PUSH(r->scratch, job->given, (mt_given){stage->outputs.items[i], by_run});
        }
    }
}

/* ---- What to leave */

static void forget(mt_checkpoints *all, run_record **link)
{
    run_record *record = *link;
    mt_arena arena = record->arena;
    all->bytes -= record->bytes;
    *link = record->older;
    mt_arena_free(&arena);
}

/* Gives the bytes that this run may take. Of records that were used together, the newest goes first, so none
 * outlives its base. */
static size_t make_room(mt_checkpoints *all)
{
    size_t share = all->most_bytes / RUNS_HELD;
    while (all->newest && all->bytes > all->most_bytes - share) {
        run_record **stalest = &all->newest;
        for (run_record **link = stalest; *link; link = &(*link)->older)
            stalest = (*link)->last_use < (*stalest)->last_use ? link : stalest;
        if ((*stalest)->last_use == all->now)
            return all->bytes < all->most_bytes ? all->most_bytes - all->bytes : 0;
        forget(all, stalest);
    }
    return share;
}

/* A guess, from the reference's run; nothing for the elements of what no probe saw there. */
static double bytes_of_value(const resumer *r, const bool *is_probed, mt_value_id value)
{
    const mt_job *job = &r->trace->job;
    const mt_tap *reference = is_probed[value] ? r->trace->values[value].reference : NULL;
    double elements = reference ? (double)reference->count / (double)job->samples.count : 0;
    return (double)mt_job_run_count(job) * (KEEPING_BYTES + elements * sizeof(float));
}

/* Spreads the bytes evenly over the stages before `limit`: a cut is a checkpoint if enough has built up. */
static void choose_checkpoints(resumer *r, size_t limit, double bytes)
{
    bool *is_probed = MT_NEW_ARRAY(r->scratch, bool, r->trace->job.value_limit);
    mt_id_list live = {0}; /* and not yet kept */
    double spent = 0;
    for (size_t s = r->first; s < limit; s++) {
        const mt_stage *stage = &r->stages[s];
        for (size_t i = 0; i < stage->probes.count; i++)
            if (stage->probes.items[i] < MT_SCORES_PROBE)
                is_probed[stage->probes.items[i]] = true;
        for (size_t i = 0; i < stage->outputs.count; i++)
            MT_PUSH(r->scratch, live, stage->outputs.items[i]);
        size_t count = 0;
        double cost = 0;
        for (size_t i = 0; i < live.count; i++) {
            if (r->last_needs[live.items[i]] > s) {
                cost += bytes_of_value(r, is_probed, live.items[i]);
                live.items[count++] = live.items[i];
            }
        }
        live.count = count;
        if (spent + cost > bytes * (double)(s + 1 - r->first) / (double)(limit - r->first))
            continue;
        for (; live.count; live.count--)
            r->trace->handed_on[live.items[live.count - 1]].wanted = true;
        spent += cost;
        r->end = s + 1;
    }
}

/* What the probes saw may take three quarters of the room, and the values have the rest. A quarter of that is
 * left for guesses that are too low. */
static void plan(resumer *r, mt_arena *lasting)
{
    size_t room = make_room(r->all), taken = r->count * sizeof(stage_record), limit = r->first;
    for (; limit + 1 < r->count; limit++) {
        size_t bytes = bytes_of_probes(r->trace, &r->stages[limit]);
        if (taken + bytes > room / 4 * 3)
            break;
        taken += bytes;
    }
    if (limit == r->first)
        return;
    mt_trace_keep_handed_on(r->trace, r->scratch, lasting, room - taken);
    choose_checkpoints(r, limit, 0.75 * (double)(room - taken));
}

static const mt_kept *of_every_run(const mt_job *job, const mt_kept *first)
{
    size_t count = 0;
    for (const mt_kept *kept = first; kept; kept = kept->next)
        count++;
    return count == mt_job_run_count(job) ? first : NULL;
}

static stage_record record_stage(const resumer *r, mt_arena *arena, size_t s)
{
    const mt_stage *stage = &r->stages[s];
    probe_record *probes = MT_NEW_ARRAY(arena, probe_record, stage->probes.count);
    for (size_t i = 0; i < stage->probes.count; i++)
        record_probe(arena, r->trace, stage->probes.items[i], &probes[i]);
    const mt_kept **outputs = MT_NEW_ARRAY(arena, const mt_kept *, stage->outputs.count);
    for (size_t i = 0; i < stage->outputs.count; i++)
        outputs[i] = of_every_run(&r->trace->job, r->trace->handed_on[stage->outputs.items[i]].first);
    return (stage_record){r->keys[s], probes, outputs};
}

/* Closes `lasting`, which the record takes. */
static void record_run(const resumer *r, mt_scratch *lasting)
{
    mt_checkpoints *all = r->all;
    run_record *record = MT_NEW(&lasting->arena, run_record);
    *record = (run_record){.base = r->base, .older = all->newest, .count = r->end, .last_use = all->now};
    record->stages = MT_NEW_ARRAY(&lasting->arena, stage_record, r->end);
    record->bytes = r->end * sizeof(stage_record) + mt_trace_handed_on_bytes(r->trace);
    for (size_t s = 0; s < r->end; s++) {
        record->stages[s] = s < r->first ? r->base->stages[s] : record_stage(r, &lasting->arena, s);
        record->bytes += s < r->first ? 0 : bytes_of_probes(r->trace, &r->stages[s]);
    }
    record->arena = mt_scratch_keep(lasting);
    all->newest = record;
    all->bytes += record->bytes;
}

mt_status mt_checkpoints_run(mt_checkpoints *all, mt_trace *trace, const char *activity,
                             mt_job_outcome *outcome, mt_error *err)
{
    mt_scratch scratch, lasting;
    resumer r = {all, mt_scratch_open(&scratch), trace, trace->job.stages.items, trace->job.stages.count};
    survey(&r);
    choose_base(&r);
    resume(&r);
    plan(&r, mt_scratch_open(&lasting));
    mt_status status = mt_trace_run(trace, activity, outcome, err);
    if (status == MT_OK && r.end)
        record_run(&r, &lasting);
    else
        mt_scratch_close(&lasting);
    mt_scratch_close(&scratch);
    return status;
}

/* ---- The whole */

static void forget_all(void *resource)
{
    mt_checkpoints *all = resource;
    while (all->newest)
        forget(all, &all->newest);
}

static size_t most_bytes(void)
{
    const char *asked = getenv("MANTISSA_CHECKPOINT_BYTES");
    if (asked)
        return strtoul(asked, NULL, 10);
    size_t bytes = mt_trace_most_bytes() / 4;
    struct rlimit limit;
    if (getrlimit(RLIMIT_DATA, &limit) == 0 && limit.rlim_cur / 16 < bytes)
        bytes = (size_t)(limit.rlim_cur / 16);
    return bytes < USUAL_BYTES ? bytes : USUAL_BYTES;
}

mt_checkpoints *mt_checkpoints_new(mt_arena *arena, const mt_graph *graph)
{
    mt_checkpoints *all = MT_NEW(arena, mt_checkpoints);
    all->files = mt_graph_source(graph)->files;
    all->stage_nodes = mt_fine_stage_nodes(2 * (size_t)mt_graph_node_count(graph)); /* with their probes */
    all->most_bytes = most_bytes();
    mt_arena_own(arena, forget_all, all);
    return all->most_bytes ? all : NULL;
}

void mt_checkpoints_prepare(const mt_checkpoints *all, mt_rounding *rounding)
{
    rounding->stage_nodes = all->stage_nodes;
    rounding->with_digests = true;
}
