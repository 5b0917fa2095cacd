#include "tui/views/model/analysis.h"

#include <stdlib.h>
#include <string.h>

static bool same_subject(mt_subject a, mt_subject b)
{
    return a.graph == b.graph && a.target == b.target && a.backend == b.backend &&
           a.measurement == b.measurement && a.measurement_number == b.measurement_number;
}

static mt_status count_sites(mt_analysis *analysis, mt_error *err)
{
    mt_scratch scratch;
    mt_words words = {0};
    mt_plan *plan = NULL;
    mt_status status = mt_words_split(mt_scratch_open(&scratch), analysis->work.line, &words, err);
    if (status == MT_OK)
        status = mt_plan_from_words(analysis->work.subject.graph, words.items, words.count, &plan, err);
    if (status == MT_OK) {
        analysis->work.sites = plan->sites.count;
        analysis->work.skipped = plan->skipped.count;
        mt_plan_free(plan);
    }
    mt_scratch_close(&scratch);
    return status;
}

/* On the task's thread: touches only `work`. */
static mt_status run_work(void *context, mt_error *err)
{
    mt_analysis *analysis = context;
    mt_subject subject = analysis->work.subject;
    mt_check_options options = {
        .target = subject.target, .backend = subject.backend, .quick = analysis->work.kind == MT_WORK_QUICK};
    options.measurement = options.quick ? NULL : subject.measurement;
    switch (analysis->work.kind) {
    case MT_WORK_PASS:
        return count_sites(analysis, err);
    case MT_WORK_WEIGHTS:
        analysis->work.weights = mt_weight_table_make(subject.graph, subject.target);
        return MT_OK;
    case MT_WORK_BOUNDS:
        analysis->work.bounds = mt_bound_table_make(subject.graph);
        return MT_OK;
    default:
        return mt_check_update(analysis->work.previous, subject.graph, &options, &analysis->work.findings,
                               err);
    }
}

static void drop_work(mt_analysis *analysis)
{
    mt_findings_free(analysis->work.findings);
    mt_weight_table_free(analysis->work.weights);
    mt_graph_release(analysis->work.subject.graph);
    free(analysis->work.bounds);
    free(analysis->work.line);
    memset(&analysis->work, 0, sizeof analysis->work);
}

static void abandon_work(mt_analysis *analysis)
{
    analysis->work.stale = analysis->task.running;
    analysis->task.cancelled = true;
}

bool mt_analysis_set(mt_analysis *analysis, mt_subject subject)
{
    if (same_subject(analysis->subject, subject))
        return false;
    abandon_work(analysis);
    mt_weight_table_free(analysis->weights);
    if (subject.graph != analysis->subject.graph) {
        free(analysis->bounds);
        analysis->bounds = NULL;
    }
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
    if (analysis->work.kind == MT_WORK_PASS)
        abandon_work(analysis);
    memset(&analysis->passes, 0, sizeof analysis->passes);
    mt_arena_free(&analysis->pass_arena);
    for (size_t i = 0; i < lines.count; i++) {
        const char *line = lines.items[i] ? mt_arena_strdup(&analysis->pass_arena, lines.items[i]) : NULL;
        MT_PUSH(&analysis->pass_arena, analysis->passes, (mt_pass_count){.line = line});
    }
}

static void adopt_count(mt_analysis *analysis)
{
    mt_pass_count *count = &analysis->passes.items[analysis->work.pass];
    count->counted = true;
    count->sites = analysis->work.sites;
    count->skipped = analysis->work.skipped;
    if (analysis->task.status == MT_ERR_USAGE) /* it needs one of several options */
        count->line = NULL;
    else if (analysis->task.status != MT_OK)
        count->refusal = mt_arena_strdup(&analysis->pass_arena, analysis->task.error.message);
}

static mt_last_check *last_check(mt_analysis *analysis, mt_work_kind kind)
{
    return kind == MT_WORK_QUICK ? &analysis->quick : kind == MT_WORK_FULL ? &analysis->full : NULL;
}

static void adopt_findings(mt_analysis *analysis)
{
    mt_last_check *last = last_check(analysis, analysis->work.kind);
    mt_findings *old = last->findings;
    *last = (mt_last_check){analysis->work.findings, analysis->subject.target, analysis->subject.backend};
    analysis->work.findings = old;
    analysis->findings = last->findings;
    analysis->complete = analysis->work.kind == MT_WORK_FULL;
}

static void adopt_result(mt_analysis *analysis)
{
    if (analysis->work.stale || analysis->task.status == MT_ERR_CANCELLED)
        return;
    if (analysis->work.kind == MT_WORK_PASS) {
        adopt_count(analysis);
    } else if (analysis->task.status != MT_OK) {
        analysis->stopped = true;
        analysis->failure = analysis->task.error;
    } else if (analysis->work.kind == MT_WORK_WEIGHTS) {
        analysis->weights = analysis->work.weights;
        analysis->work.weights = NULL;
    } else if (analysis->work.kind == MT_WORK_BOUNDS) {
        analysis->bounds = analysis->work.bounds;
        analysis->work.bounds = NULL;
    } else {
        adopt_findings(analysis);
    }
}

/* What the user is looking at comes before the full check, which may read gigabytes. */
static mt_work_kind next_work(const mt_analysis *analysis, size_t *pass)
{
    if (!analysis->subject.graph || analysis->failure.status)
        return MT_WORK_NONE;
    if (!analysis->findings)
        return MT_WORK_QUICK;
    if (analysis->stopped)
        return MT_WORK_NONE;
    for (*pass = 0; analysis->wants_passes && *pass < analysis->passes.count; ++*pass)
        if (analysis->passes.items[*pass].line && !analysis->passes.items[*pass].counted)
            return MT_WORK_PASS;
    if (analysis->wants_weights && !analysis->weights)
        return MT_WORK_WEIGHTS;
    if (!analysis->complete)
        return MT_WORK_FULL;
    return analysis->wants_bounds && !analysis->bounds ? MT_WORK_BOUNDS : MT_WORK_NONE;
}

static void begin_work(mt_analysis *analysis, mt_work_kind kind, size_t pass)
{
    if (kind == MT_WORK_PASS) { /* a copy, since the list may be replaced while the task runs */
        size_t size = strlen(analysis->passes.items[pass].line) + 1;
        analysis->work.line = memcpy(mt_calloc(size, 1), analysis->passes.items[pass].line, size);
    }
    const mt_last_check *last = last_check(analysis, kind);
    if (last && last->target == analysis->subject.target && last->backend == analysis->subject.backend)
        analysis->work.previous = last->findings;
    analysis->work.kind = kind;
    analysis->work.pass = pass;
    analysis->work.subject = analysis->subject;
    mt_graph_retain(analysis->subject.graph);
    mt_task_start(&analysis->task, run_work, analysis);
}

bool mt_analysis_step(mt_analysis *analysis)
{
    const mt_findings *before = analysis->findings;
    if (mt_task_collect(&analysis->task, false))
        adopt_result(analysis);
    size_t pass = 0;
    mt_work_kind next = next_work(analysis, &pass);
    if (analysis->task.running) {
        if (next != analysis->work.kind)
            analysis->task.cancelled = true;
    } else {
        drop_work(analysis);
        if (next)
            begin_work(analysis, next, pass);
    }
    return analysis->findings != before;
}

void mt_analysis_free(mt_analysis *analysis)
{
    abandon_work(analysis);
    mt_task_collect(&analysis->task, true);
    drop_work(analysis);
    mt_findings_free(analysis->quick.findings);
    mt_findings_free(analysis->full.findings);
    mt_weight_table_free(analysis->weights);
    free(analysis->bounds);
    mt_graph_release(analysis->subject.graph);
    mt_arena_free(&analysis->pass_arena);
    memset(analysis, 0, sizeof *analysis);
}
