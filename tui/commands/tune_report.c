#include "tui/commands/tune_report.h"

#include "passes/measure/headroom.h"
#include "passes/measure/reference.h"
#include "passes/node_sets.h"
#include "passes/rule.h"
#include "passes/select.h"
#include "tui/commands/measuring.h"
#include "tui/commands/tune_curve.h"
#include "tui/commands/verdict.h"
#include "tui/commands/verify.h"

#include <math.h>
#include <string.h>

enum { MOST_KEPT_NAMED = 8, MOST_PHRASES_SHOWN = 12, MOST_PHRASES_NOTED = 3 };

#define NEARLY_ALL 0.99

typedef struct {
    const mt_call *call;
    mt_reply *reply;
    mt_tuning *tuning;
    const mt_tune_options *options;
    const char *type, *metric; /* in words */
    double tolerance;
    MT_LIST(const mt_site *) kept;
    const char *load_text;             /* the lines of the load check */
    bool is_refused;                   /* by the runtime */
    const mt_findings *before, *after; /* NULL if the check was cancelled */
} report;

/* ---- Checks of the result */

static mt_status load(void *context, mt_error *err)
{
    const report *r = context;
    const mt_format *format = r->options->format;
    mt_dtype needed = r->options->to ? r->options->to : MT_F32;
    if (format && format->kind == MT_FORMAT_BLOCKED)
        needed = format->element == MT_F4E2M1 ? format->element : format->scale;
    return mt_verify_proposal(r->call, r->tuning->plan, needed, err);
}

static mt_status check(void *context, mt_error *err)
{
    report *r = context;
    mt_findings *before, *after;
    MT_TRY(mt_check(r->tuning->plan->base, &(mt_check_options){0}, &before, err));
    mt_findings_owned_by(r->call->arena, before);
    MT_TRY(mt_check(r->tuning->plan->result, &(mt_check_options){0}, &after, err));
    r->after = mt_findings_owned_by(r->call->arena, after);
    r->before = before;
    return MT_OK;
}

/* What the load check says is put by, since it can change the verdict that comes before it. */
static mt_status run_checks(report *r, mt_error *err)
{
    mt_text *text = &r->reply->text;
    size_t start = text->length;
    r->reply->negative = false;
    mt_status status = r->tuning->met ? mt_guard(load, r, err) : MT_OK;
    if (status == MT_ERR_CANCELLED) {
        mt_json_null(r->reply->json, "loads");
        mt_say(r->reply, "The result was not tried in ONNX Runtime.");
    }
    r->is_refused = r->reply->negative;
    r->load_text = mt_arena_strdup(r->call->arena, text->length > start ? text->chars + start : "");
    if (text->length > start)
        text->chars[text->length = start] = '\0';
    if (status == MT_OK)
        status = mt_guard(check, r, err);
    r->tuning->stopped |= status == MT_ERR_CANCELLED;
    return status == MT_ERR_CANCELLED ? MT_OK : status;
}

/* ---- The verdict */

static bool is_unchecked(const mt_tuning *tuning)
{
    return (tuning->held_back.samples.count && !tuning->held_back.measured) ||
           tuning->measurement->stages.reused;
}

static const char *figures_of(const report *r)
{
    mt_arena *arena = r->call->arena;
    const char *score = mt_arena_printf(arena, "the %s is %.2g", r->metric, r->tuning->measurement->score);
    if (r->tuning->curve_count)
        return mt_arena_printf(arena, "%s %s", score, mt_mix_text(arena, r->tuning, r->options));
    return mt_arena_printf(arena, "%s with %s %s", score,
                           r->kept.count
                               ? mt_arena_printf(arena, "%zu node%s", r->kept.count, mt_plural(r->kept.count))
                               : "nothing",
                           r->options->original ? "widened" : "kept wide");
}

static const char *size_verdict(const report *r, const char *figures)
{
    const char *answer = r->tuning->met                        ? "met:"
                         : r->tuning->bytes > r->options->size ? "NOT met: at the smallest,"
                         : is_unchecked(r->tuning)             ? "NOT confirmed: so far"
                                                               : "NOT met by a model that works:";
    return mt_arena_printf(r->call->arena, "The size of %s is %s %s.", mt_bytes_text(r->options->size).chars,
                           answer, figures);
}

static const char *verdict_of(const report *r)
{
    const mt_tuning *tuning = r->tuning;
    mt_arena *arena = r->call->arena;
    double score = tuning->measurement->score;
    const char *figures = figures_of(r);
    if (r->is_refused)
        return mt_arena_printf(arena, "The answer is NO: %s, but the result does not load.", figures);
    if (r->options->size)
        return size_verdict(r, figures);
    if (tuning->met)
        return mt_arena_printf(arena, "The tolerance of %g is met: %s.", r->tolerance, figures);
    if (is_unchecked(tuning) && score <= r->tolerance)
        return mt_arena_printf(arena, "The tolerance of %g is NOT confirmed: so far %s.", r->tolerance,
                               figures);
    if (score <= r->tolerance)
        return mt_arena_printf(arena, "The tolerance of %g is NOT met by any safe conversion to %s%s.",
                               r->tolerance, r->type, tuning->stopped ? " so far" : "");
    return mt_arena_printf(arena, "The tolerance of %g is NOT met: at the closest, %s.", r->tolerance,
                           figures);
}

static void show_arithmetic(const report *r)
{
    const mt_measurement *measurement = r->tuning->measurement;
    const char *arithmetic = mt_arithmetic_text(r->call->arena, measurement);
    mt_json_text(r->reply->json, "arithmetic", arithmetic);
    mt_say(r->reply, "That holds for %s.", arithmetic);
    if (!measurement->backend && !measurement->provider && r->options->to == MT_F16)
        mt_say(
            r->reply,
            "Browsers and many NPUs sum in f16, and are further off: see `--for webgpu` and `--for strict`.");
}

static void show_way_out(const report *r)
{
    const mt_tuning *tuning = r->tuning;
    if (tuning->wide_error > r->tolerance && (r->options->convert_io || r->options->convert_io_of))
        mt_say(r->reply, "With only the inputs and outputs in %s the %s is %.2g already.", r->type, r->metric,
               tuning->wide_error);
    else if (tuning->wide_error > r->tolerance)
        mt_say(r->reply,
               "With nothing more narrowed the %s is %.2g already. To search afresh, "
               "`apply convert --to f32` first.",
               r->metric, tuning->wide_error);
    else if (tuning->ran_out)
        mt_say(r->reply,
               "Only keeping every node wide met it so far; a higher --runs may find a conversion.");
    else
        mt_say(r->reply, "Only keeping every node wide met it, so the model is best left as it is.");
    if (tuning->plan->result != tuning->plan->base)
        mt_say(r->reply, r->call->session->on_screen
                             ? "The preview is the closest conversion."
                             : "The closest conversion is the result, and -o still writes it.");
}

static void show_search(const report *r)
{
    const mt_tuning *tuning = r->tuning;
    mt_narrowness found = tuning->narrowness;
    double share = found.weights ? (double)found.narrow_weights / (double)found.weights : 0;
    mt_json_count(r->reply->json, "narrow_nodes", found.narrow_nodes);
    mt_json_number(r->reply->json, "narrow_weight_share", share);
    mt_say(r->reply, "%s %zu runs; all in %s the %s is %.2g.",
           tuning->stopped ? "This is the best so far, as the search was stopped after" : "Searched in",
           tuning->runs, r->type, r->metric, tuning->narrow_error);
    if (r->options->original)
        mt_say(r->reply, "Unrepaired, the %s is %.2g.", r->metric, tuning->unrepaired_error);
    if (!tuning->met && !tuning->stopped)
        show_way_out(r);
    if (!tuning->met)
        return;
    if (found.weights && share < NEARLY_ALL)
        mt_say(r->reply, "%.0f%% of the float weights are %s.", 100 * share, r->type);
    if (found.nodes && !found.narrow_nodes)
        mt_say(r->reply, "That gains nothing: no node can safely be %s.", r->type);
    else if (found.narrow_nodes < found.nodes / 4 && share < 0.25)
        mt_say(r->reply, "That gains little: only %zu of %zu float nodes are %s.", found.narrow_nodes,
               found.nodes, r->type);
    if (tuning->ran_out)
        mt_say(r->reply, "Some of the kept nodes were not tried alone; a higher --runs may narrow more.");
}

/* ---- How far it holds for other inputs */

static void show_held_back(const report *r)
{
    const mt_tuning *tuning = r->tuning;
    const mt_held_back *held = &tuning->held_back;
    size_t count = held->samples.count;
    json_t *list = mt_json_array(r->reply->json, "held_back");
    for (size_t i = 0; held->measured && i < count; i++) {
        const mt_sample_result *sample = &tuning->measurement->by_sample[held->samples.items[i]];
        json_t *entry = mt_json_object(list, NULL);
        mt_json_text(entry, "name", sample->name);
        mt_json_figure(entry, "error", sample->error);
        mt_json_figure(entry, "score", sample->score);
    }
    mt_json_bool(r->reply->json, "held_back_missed", held->missed_with != 0);

    if (held->missed_with != 0)
        mt_say(
            r->reply,
            "A first result missed on a held-back sample (%.2g), so all %zu were searched and none is left "
            "to check with. They differ much: give more.",
            held->missed_with, tuning->samples);
    else if (count && !held->measured)
        mt_say(r->reply, "Held back and not yet measured: %zu of %zu samples.", count, tuning->samples);
    else if (count)
        mt_say(r->reply,
               "Held back from the search: %zu of %zu samples, where the %s is %.2g (%.2g on the rest).",
               count, tuning->samples, r->metric, held->score, tuning->searched_score);
    else if (tuning->samples > 1)
        mt_say(r->reply, "No sample was held back, which takes --runs %d or more.", 2 * MT_TUNE_FEWEST_RUNS);
    else if (tuning->measurement->input_summary[0])
        mt_say(r->reply, "With one sample, none was held back to check with. Give a folder of several.");
}

static void show_margins(const report *r)
{
    const mt_measurement *measurement = r->tuning->measurement;
    mt_id_list near = mt_values_near_limit(r->call->arena, measurement);
    mt_words names = {0};
    json_t *list = mt_json_array(r->reply->json, "low_headroom");
    for (size_t i = 0; i < near.count; i++) {
        MT_PUSH(r->call->arena, names, mt_graph_value(measurement->graph, near.items[i])->name);
        mt_json_text(list, NULL, names.items[i]);
    }
    if (near.count)
        mt_say(r->reply, "Narrow, but within %g times of the limit: %s.", measurement->goal.headroom,
               mt_names_text(r->call->arena, names));
    if (r->tuning->met && !r->options->size && r->tuning->searched_score > r->tuning->aim)
        mt_say(r->reply, "The margin is thin, and more was not cheap: other inputs may miss the tolerance.");
}

static size_t count_of(const mt_findings *findings, const mt_rule *rule, const mt_finding **first)
{
    size_t count = 0;
    for (size_t i = findings->list.count; i-- > 0;)
        if (findings->list.items[i].rule == rule && findings->list.items[i].severity != MT_NOTE) {
            *first = &findings->list.items[i];
            count++;
        }
    return count;
}

static void show_reopened(const report *r)
{
    if (!r->after) {
        mt_json_null(r->reply->json, "reopened");
        return;
    }
    json_t *list = mt_json_array(r->reply->json, "reopened");
    mt_table table = {.reply = r->reply, .indent = 2, .right = 1};
    const mt_rule *rule;
    for (size_t i = 0; (rule = mt_rule_at(i)); i++) {
        const mt_finding *example = NULL;
        size_t before = count_of(r->before, rule, &example), after = count_of(r->after, rule, &example);
        if (after <= before)
            continue;
        json_t *entry = mt_json_object(list, NULL);
        mt_json_text(entry, "rule", rule->id);
        mt_json_count(entry, "count", after - before);
        mt_table_row(&table, "%zu\t%s\t%s", after - before, rule->id, example->message);
    }
    if (!table.rows.count)
        return;
    mt_say_blank(r->reply);
    mt_say(r->reply, "The result reopens these warnings of `check`%s:",
           r->tuning->met ? ", which did no harm on these samples" : "");
    mt_table_end(&table);
}

/* ---- What was kept */

static const char *name_of(mt_arena *arena, const mt_site *site)
{
    const mt_node *node = mt_graph_node(site->graph, site->node);
    return node->name[0] ? node->name : mt_node_term(arena, site->graph, node);
}

/* The preview shows the first notes above its list. */
static void note_kept(const report *r, mt_node_phrases phrases)
{
    mt_plan *plan = r->tuning->plan;
    mt_text note = {.arena = &plan->arena};
    for (size_t i = 0; i < phrases.count && i < MOST_PHRASES_NOTED; i++)
        mt_text_printf(&note, "%s%s", i ? "; " : "Kept wide: ", phrases.items[i].words);
    if (phrases.count > MOST_PHRASES_NOTED)
        mt_text_printf(&note, "; and %zu more", phrases.count - MOST_PHRASES_NOTED);
    MT_PUSH(&plan->arena, plan->notes, NULL);
    memmove(plan->notes.items + 1, plan->notes.items, (plan->notes.count - 1) * sizeof *plan->notes.items);
    plan->notes.items[0] = mt_text_string(&note);
}

static mt_node_phrases show_kept(const report *r)
{
    mt_arena *arena = r->call->arena;
    json_t *json = r->reply->json, *names = mt_json_array(json, "kept"),
           *reasons = mt_json_array(json, "reasons"), *summary = mt_json_array(json, "summary");
    if (!r->kept.count)
        return (mt_node_phrases){0};
    mt_table nodes_table = {.reply = r->reply}, phrases_table = {.reply = r->reply, .right = 1};
    mt_table_row(&nodes_table, "Kept wide\tOperator\tWhy");
    mt_table_row(&phrases_table, "Nodes\tKept wide\tWhy, for the first");
    const mt_graph *graph = r->kept.items[r->kept.count - 1]->graph;
    mt_id_list nodes = {0};
    for (size_t i = 0; i < r->kept.count; i++) {
        const mt_site *site = r->kept.items[i];
        mt_json_text(names, NULL, name_of(arena, site));
        json_t *entry = mt_json_object(reasons, NULL);
        mt_json_place(arena, entry, site->graph, site->node, MT_NONE);
        mt_json_text(entry, "reason", site->reason);
        if (i < MOST_KEPT_NAMED)
            mt_table_row(&nodes_table, "%s\t%s\t%s", name_of(arena, site),
                         mt_graph_node(site->graph, site->node)->op, site->reason);
        MT_PUSH(arena, nodes, site->node);
    }
    mt_node_phrases phrases = mt_node_phrases_of(arena, graph, nodes);
    for (size_t i = 0; i < phrases.count; i++) {
        const mt_node_phrase *phrase = &phrases.items[i];
        mt_json_text(summary, NULL, phrase->words);
        if (i < MOST_PHRASES_SHOWN)
            mt_table_row(&phrases_table, "%zu\t%s\t%s", phrase->count, phrase->words,
                         r->kept.items[phrase->first]->reason);
    }
    mt_say_blank(r->reply);
    mt_table_end(r->kept.count > MOST_KEPT_NAMED ? &phrases_table : &nodes_table);
    if (phrases.count > MOST_PHRASES_SHOWN)
        mt_say(r->reply, "and %zu more groups, which --json lists", phrases.count - MOST_PHRASES_SHOWN);
    return phrases;
}

/* Of a sequence, only the last part narrows. Its entries end the sequence's. */
static void find_kept(report *r)
{
    const mt_plan *plan = r->tuning->plan;
    const mt_plan *last = plan->parts.count ? plan->parts.items[plan->parts.count - 1] : plan;
    for (size_t i = plan->skipped.count - last->skipped.count; i < plan->skipped.count; i++) {
        const mt_site *site = &plan->skipped.items[i];
        bool was_wide =
            r->options->original && mt_computes_wide(plan->base, mt_graph_node(plan->base, site->node));
        if (mt_graph_node(site->graph, site->node) && !site->value && !was_wide)
            MT_PUSH(r->call->arena, r->kept, site);
    }
}

mt_status mt_reply_tuning(const mt_call *call, mt_tuning *tuning, const mt_tune_options *options,
                          mt_error *err)
{
    mt_reply *reply = call->reply;
    report r = {
        .call = call,
        .reply = reply,
        .tuning = tuning,
        .options = options,
        .type = options->format ? options->format->name : mt_dtype_name(options->to),
        .metric = mt_metric_words(options->measure.goal.metric),
        .tolerance = options->measure.goal.tolerance,
    };
    MT_TRY(run_checks(&r, err));
    if (!tuning->curve_count)
        find_kept(&r);
    mt_say(reply, "%s", verdict_of(&r));
    show_arithmetic(&r);
    mt_reply_caveats(call, tuning->measurement);
    mt_text_add(&reply->text, r.load_text);
    show_held_back(&r);
    show_margins(&r);
    if (tuning->curve_count)
        mt_reply_mix(call, tuning, options);
    else
        show_search(&r);
    mt_node_phrases kept = show_kept(&r);
    show_reopened(&r);
    mt_say_blank(reply);
    mt_reply_inputs(call, tuning->measurement, &options->measure.inputs);
    for (size_t i = 0; i < tuning->plan->notes.count; i++) {
        mt_say(reply, "note: %s", tuning->plan->notes.items[i]);
        mt_json_text(json_object_get(reply->json, "notes"), NULL, tuning->plan->notes.items[i]);
    }
    mt_reply_outputs(call, tuning->measurement);
    if (kept.count)
        note_kept(&r, kept);

    reply->negative = !tuning->met || r.is_refused;
    mt_json_bool(reply->json, "met", tuning->met && !r.is_refused);
    mt_json_bool(reply->json, "stopped", tuning->stopped);
    mt_json_count(reply->json, "stages_run", tuning->stages.run);
    mt_json_count(reply->json, "stages_reused", tuning->stages.reused);
    mt_json_number(reply->json, "error", tuning->measurement->output_error);
    mt_json_number(reply->json, "narrow_error", tuning->narrow_error);
    mt_json_figure(reply->json, "tolerance", options->size ? NAN : r.tolerance);
    if (reply->json)
        mt_json_text(reply->json, "command", mt_plan_command(call->arena, tuning->plan));
    return MT_OK;
}
