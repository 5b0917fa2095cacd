#include "passes/fixes.h"

#include "core/base/progress.h"
#include "core/base/text.h"
#include "passes/plan_text.h"
#include "passes/sequence.h"

#include <string.h>

/* One fix may lay open another of its own kind, but two that undo each other must not go on for ever. */
enum { MOST_TRIES = 2 };

typedef struct {
    const mt_pass *pass;
    mt_args args;
    const char *kind; /* its line without its nodes */
} fix;

typedef MT_LIST(fix) fix_list;

typedef struct {
    const mt_graph *graph;
    mt_check_options options;
    mt_fixes *out;
    mt_arena *scratch;
    mt_words tried; /* the kind of each batch so far */
    size_t runs;
} fixing;

static bool is_wanted(const fixing *all, const mt_finding *finding)
{
    return all->options.only.count || finding->severity != MT_NOTE;
}

static size_t count_wanted(const fixing *all, const mt_findings *findings)
{
    return findings->list.count - (all->options.only.count ? 0 : findings->counts[MT_NOTE]);
}

static mt_status read_fix(mt_arena *arena, const char *line, fix *out, mt_error *err)
{
    mt_words words;
    MT_TRY(mt_words_split(arena, line, &words, err));
    if (words.count < 2 || strcmp(words.items[0], "apply") != 0)
        return mt_fail(err, MT_ERR_USAGE, "it is no pass");
    MT_TRY(mt_pass_read(arena, words.items + 1, words.count - 1, &out->pass, &out->args, err));
    mt_text kind = {.arena = arena};
    mt_text_add(&kind, out->pass->name);
    for (size_t i = 0; i < out->args.count; i++) {
        const mt_arg *arg = &out->args.items[i];
        mt_text_printf(&kind, " %s %s", arg->param->name,
                       arg->param->kind == MT_ARG_NODES ? "" : mt_quote(arena, arg->text));
    }
    out->kind = mt_text_string(&kind);
    return MT_OK;
}

static size_t tries_of(const fixing *all, const char *kind)
{
    size_t tries = 0;
    for (size_t i = 0; i < all->tried.count; i++)
        tries += strcmp(all->tried.items[i], kind) == 0;
    return tries;
}

/* The first fix whose kind has had fewer than `most_tries`, and the others of that kind. */
static fix_list next_batch(const fixing *all, mt_arena *arena, const mt_findings *findings, size_t most_tries)
{
    fix_list batch = {0};
    const char *last = "";
    for (size_t i = 0; i < findings->list.count; i++) {
        const mt_finding *finding = &findings->list.items[i];
        if (!finding->fix || !is_wanted(all, finding) || strcmp(finding->fix, last) == 0)
            continue;
        fix one;
        mt_error ignored;
        if (read_fix(arena, last = finding->fix, &one, &ignored) == MT_OK &&
            (batch.count ? strcmp(one.kind, batch.items[0].kind) == 0 : tries_of(all, one.kind) < most_tries))
            MT_PUSH(arena, batch, one);
    }
    return batch;
}

static mt_args with_all_nodes(mt_arena *arena, const fix *fixes, size_t count)
{
    mt_args args = {0};
    for (size_t k = 0; k < fixes->args.count; k++) {
        mt_arg arg = fixes->args.items[k];
        if (arg.param->kind == MT_ARG_NODES) {
            mt_text terms = {.arena = arena};
            for (size_t i = 0; i < count; i++)
                mt_text_printf(&terms, ",%s", fixes[i].args.items[k].text);
            arg.text = terms.chars + 1;
        }
        MT_PUSH(arena, args, arg);
    }
    return args;
}

/* If they fail together, each half is tried alone, so that one bad fix does not hold back the rest. */
static void apply_batch(fixing *all, mt_arena *arena, const fix *fixes, size_t count)
{
    if (all->runs++ >= MT_MOST_FIX_PASSES)
        return;
    mt_progress("Fixing", all->runs, 0);
    mt_plan *sequence = all->out->plan, *part = NULL;
    mt_args args = with_all_nodes(arena, fixes, count);
    mt_error failure;
    if (mt_rethrow(mt_plan_make(sequence->result, fixes->pass, &args, &part, &failure)) == MT_OK) {
        if (part->result != part->base)
            mt_sequence_add(sequence, part);
        else
            mt_plan_free(part);
    } else if (strcmp(mt_args_line(arena, &args), mt_args_line(arena, &fixes->args)) != 0) {
        apply_batch(all, arena, fixes, count / 2);
        apply_batch(all, arena, fixes + count / 2, count - count / 2);
    } else {
        const char *note = mt_arena_printf(&sequence->arena, "a fix failed: %s", failure.message);
        MT_PUSH(&sequence->arena, sequence->notes, note);
    }
}

static bool apply_next(fixing *all, const mt_findings *findings, size_t most_tries)
{
    mt_scratch round;
    fix_list batch = next_batch(all, mt_scratch_open(&round), findings, most_tries);
    if (batch.count) {
        const char *kind = mt_arena_strdup(all->scratch, batch.items[0].kind);
        MT_PUSH(all->scratch, all->tried, kind);
        apply_batch(all, &round.arena, batch.items, batch.count);
    }
    mt_scratch_close(&round);
    return batch.count;
}

static mt_status check_result(fixing *all, mt_findings **findings, mt_error *err)
{
    const mt_graph *result = all->out->plan->result;
    if (*findings && (*findings)->graph == result && !all->options.measurement)
        return MT_OK;
    MT_TRY(mt_check_update(*findings, result, &all->options, findings, err));
    mt_findings_owned_by(all->scratch, *findings);
    return MT_OK;
}

static void list_remaining(fixing *all, const mt_findings *findings)
{
    mt_arena *arena = &all->out->plan->arena;
    for (size_t i = 0; i < findings->list.count; i++) {
        mt_finding finding = findings->list.items[i];
        if (!is_wanted(all, &finding))
            continue;
        finding.message = mt_arena_strdup(arena, finding.message);
        finding.fix = finding.fix ? mt_arena_strdup(arena, finding.fix) : NULL;
        MT_PUSH(arena, all->out->remaining, finding);
    }
}

static mt_status fix_in_rounds(fixing *all, mt_error *err)
{
    const struct mt_measurement *measurement = all->options.measurement;
    mt_findings *findings = NULL;
    all->options.measurement = NULL;
    MT_TRY(check_result(all, &findings, err));
    all->out->found = count_wanted(all, findings);
    if (measurement) { /* what it found is lost with the first change, so one list serves for all its fixes */
        mt_findings *measured = findings;
        all->options.measurement = measurement;
        MT_TRY(check_result(all, &measured, err));
        all->options.measurement = NULL;
        all->out->measured = count_wanted(all, measured) - all->out->found;
        all->out->found += all->out->measured;
        while (all->out->measured && all->runs < MT_MOST_FIX_PASSES && apply_next(all, measured, 1))
            continue;
    }
    do {
        MT_TRY(check_result(all, &findings, err));
    } while (all->runs < MT_MOST_FIX_PASSES && apply_next(all, findings, MOST_TRIES));
    list_remaining(all, findings);
    return MT_OK;
}

static mt_status fill_fixes(void *context, mt_error *err)
{
    static const mt_pass title = {.name = "fix"};
    fixing *all = context;
    all->out->plan = mt_sequence_begin(all->graph, &title);
    mt_scratch scratch;
    all->scratch = mt_scratch_open(&scratch);
    mt_status status = fix_in_rounds(all, err);
    mt_scratch_close(&scratch);
    return status;
}

mt_status mt_fix_all(const mt_graph *graph, const mt_check_options *options, mt_fixes *out, mt_error *err)
{
    *out = (mt_fixes){0};
    mt_status status = mt_guard(fill_fixes, &(fixing){graph, *options, out}, err);
    if (status != MT_OK) {
        mt_plan_free(out->plan);
        *out = (mt_fixes){0};
    }
    return status;
}
