#include "tui/views/model/analysis.h"

#include <stdlib.h>
#include <string.h>

static bool same_subject(mt_subject a, mt_subject b)
{
    return a.graph == b.graph && a.target == b.target && a.measurement == b.measurement;
}

static mt_status count_sites(mt_analysis *analysis, mt_error *err)
{
    mt_scratch scratch;
    mt_words words = {0};
    mt_plan *plan = NULL;
    mt_status status = mt_words_split(mt_scratch_open(&scratch), analysis->task.line, &words, err);
    if (status == MT_OK)
        status = mt_plan_from_words(analysis->task.subject.graph, words.items, words.count, &plan, err);
    if (status == MT_OK) {
        analysis->task.sites = plan->sites.count;
        analysis->task.skipped = plan->skipped.count;
        mt_plan_free(plan);
    }
    mt_scratch_close(&scratch);
    return status;
}

/* On the job's thread: touches only `task`. */
static mt_status run_task(void *context, mt_error *err)
{
    mt_analysis *analysis = context;
    mt_subject subject = analysis->task.subject;
    mt_check_options options = {.target = subject.target, .quick = analysis->task.kind == MT_TASK_QUICK};
    options.measurement = options.quick ? NULL : subject.measurement;
    switch (analysis->task.kind) {
    case MT_TASK_PASS:
        return count_sites(analysis, err);
    case MT_TASK_WEIGHTS:
        analysis->task.weights = mt_weight_table_make(subject.graph, subject.target);
        return MT_OK;
    default:
        return mt_check_update(analysis->task.previous, subject.graph, &options, &analysis->task.findings,
                               err);
    }
}

static void drop_task(mt_analysis *analysis)
{
    mt_findings_free(analysis->task.findings);
    mt_weight_table_free(analysis->task.weights);
    mt_graph_release(analysis->task.subject.graph);
    free(analysis->task.line);
    memset(&analysis->task, 0, sizeof analysis->task);
}

static void abandon_task(mt_analysis *analysis)
{
    analysis->task.stale = analysis->job.running;
    analysis->job.cancelled = true;
}

bool mt_analysis_set(mt_analysis *analysis, mt_subject subject)
{
    if (same_subject(analysis->subject, subject))
        return false;
    abandon_task(analysis);
    mt_weight_table_free(analysis->weights);
    analysis->findings = NULL;
    analysis->complete = false;
    analysis->weights = NULL;
    analysis->passes.count = 0;
    analysis->stopped = false;
    analysis->failure.status = MT_OK;
    if (subject.graph)
        mt_graph_retain(subject.graph);
    mt_graph_release(analysis->subject.graph);
    analysis->subject = subject;
    return true;
}

void mt_analysis_count_passes(mt_analysis *analysis, mt_words lines)
{
    if (analysis->task.kind == MT_TASK_PASS)
        abandon_task(analysis);
    memset(&analysis->passes, 0, sizeof analysis->passes);
    mt_arena_free(&analysis->pass_arena);
    for (size_t i = 0; i < lines.count; i++) {
        const char *line = lines.items[i] ? mt_arena_strdup(&analysis->pass_arena, lines.items[i]) : NULL;
        MT_PUSH(&analysis->pass_arena, analysis->passes, (mt_pass_count){.line = line});
    }
}

static void adopt_count(mt_analysis *analysis)
{
    mt_pass_count *count = &analysis->passes.items[analysis->task.pass];
    count->counted = true;
    count->sites = analysis->task.sites;
    count->skipped = analysis->task.skipped;
    if (analysis->job.status == MT_ERR_USAGE) /* it needs one of several options */
        count->line = NULL;
    else if (analysis->job.status != MT_OK)
        count->refusal = mt_arena_strdup(&analysis->pass_arena, analysis->job.error.message);
}

static mt_last_check *last_check(mt_analysis *analysis, mt_task_kind kind)
{
    return kind == MT_TASK_QUICK ? &analysis->quick : kind == MT_TASK_FULL ? &analysis->full : NULL;
}

static void adopt_findings(mt_analysis *analysis)
{
    mt_last_check *last = last_check(analysis, analysis->task.kind);
    mt_findings *old = last->findings;
    *last = (mt_last_check){analysis->task.findings, analysis->subject.target};
    analysis->task.findings = old;
    analysis->findings = last->findings;
    analysis->complete = analysis->task.kind == MT_TASK_FULL;
}

static void adopt_result(mt_analysis *analysis)
{
    if (analysis->task.stale || analysis->job.status == MT_ERR_CANCELLED)
        return;
    if (analysis->task.kind == MT_TASK_PASS) {
        adopt_count(analysis);
    } else if (analysis->job.status != MT_OK) {
        analysis->stopped = true;
        analysis->failure = analysis->job.error;
    } else if (analysis->task.kind == MT_TASK_WEIGHTS) {
        analysis->weights = analysis->task.weights;
        analysis->task.weights = NULL;
    } else {
        adopt_findings(analysis);
    }
}

/* What the user is looking at comes before the full check, which may read gigabytes. */
static mt_task_kind next_task(const mt_analysis *analysis, size_t *pass)
{
    if (!analysis->subject.graph || analysis->failure.status)
        return MT_TASK_NONE;
    if (!analysis->findings)
        return MT_TASK_QUICK;
    if (analysis->stopped)
        return MT_TASK_NONE;
    for (*pass = 0; analysis->wants_passes && *pass < analysis->passes.count; ++*pass)
        if (analysis->passes.items[*pass].line && !analysis->passes.items[*pass].counted)
            return MT_TASK_PASS;
    if (analysis->wants_weights && !analysis->weights)
        return MT_TASK_WEIGHTS;
    return analysis->complete ? MT_TASK_NONE : MT_TASK_FULL;
}

static void begin_task(mt_analysis *analysis, mt_task_kind kind, size_t pass)
{
    if (kind == MT_TASK_PASS) { /* a copy, since the list may be replaced while the task runs */
        size_t size = strlen(analysis->passes.items[pass].line) + 1;
        analysis->task.line = memcpy(mt_calloc(size, 1), analysis->passes.items[pass].line, size);
    }
    const mt_last_check *last = last_check(analysis, kind);
    if (last && last->target == analysis->subject.target)
        analysis->task.previous = last->findings;
    analysis->task.kind = kind;
    analysis->task.pass = pass;
    analysis->task.subject = analysis->subject;
    mt_graph_retain(analysis->subject.graph);
    mt_task_start(&analysis->job, run_task, analysis);
}

bool mt_analysis_step(mt_analysis *analysis)
{
    const mt_findings *before = analysis->findings;
    if (mt_task_collect(&analysis->job, false))
        adopt_result(analysis);
    size_t pass = 0;
    mt_task_kind next = next_task(analysis, &pass);
    if (analysis->job.running) {
        if (next != analysis->task.kind)
            analysis->job.cancelled = true;
    } else {
        drop_task(analysis);
        if (next)
            begin_task(analysis, next, pass);
    }
    return analysis->findings != before;
}

void mt_analysis_halt(mt_analysis *analysis)
{
    abandon_task(analysis);
    mt_task_collect(&analysis->job, true);
    drop_task(analysis);
}

void mt_analysis_free(mt_analysis *analysis)
{
    mt_analysis_halt(analysis);
    mt_findings_free(analysis->quick.findings);
    mt_findings_free(analysis->full.findings);
    mt_weight_table_free(analysis->weights);
    mt_graph_release(analysis->subject.graph);
    mt_arena_free(&analysis->pass_arena);
    memset(analysis, 0, sizeof *analysis);
}
