#include "tui/commands/tune_curve.h"

#include "passes/select.h"
#include "tui/commands/verdict.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST_BAR = 24, MOST_RAISED_SHOWN = 10 };

const char *mt_mix_text(mt_arena *arena, const mt_tuning *tuning, const mt_tune_options *options)
{
    mt_short_text size = mt_bytes_text(tuning->bytes);
    size_t raised = tuning->raised.count, units = tuning->narrowness.nodes;
    if (!raised)
        return mt_arena_printf(arena, "at %s, with %s%s", size.chars,
                               options->format ? "every layer in " : "nothing changed",
                               options->format ? options->format->name : "");
    return mt_arena_printf(arena, "at %s, with %zu of %zu %s%s", size.chars, raised, units,
                           options->format ? "layers wider than " : "quantisers changed",
                           options->format ? options->format->name : "");
}

static void show_search(mt_reply *reply, const mt_tuning *tuning, const mt_tune_options *options)
{
    const char *metric = mt_metric_words(options->measure.goal.metric);
    mt_say(reply, "%s %zu runs; %s%s the %s is %.2g.",
           tuning->stopped ? "This is the best so far, as the search was stopped after" : "Searched in",
           tuning->runs, options->format ? "all in " : "unrepaired",
           options->format ? options->format->name : "", metric, tuning->narrow_error);
    if (tuning->met || tuning->stopped)
        return;
    if (options->size && tuning->bytes > options->size && options->format && !options->embeddings)
        mt_say(reply, "`preview quantize` shows what stays wide; --embeddings may take more.");
    else if (tuning->ran_out)
        mt_say(reply, "A higher --runs may find a result that meets it.");
    else if (tuning->wide_error > options->measure.goal.tolerance)
        mt_say(reply, "With %s the %s is %.2g already.",
               options->format ? "nothing more quantised" : "all restored that can be", metric,
               tuning->wide_error);
    else if (!isnan(tuning->wide_error))
        mt_say(reply, "Only a model with next to nothing quantised meets it.");
}

static int smallest_first(const void *left, const void *right)
{
    const mt_curve_point *a = left, *b = right;
    if (a->bytes != b->bytes)
        return a->bytes < b->bytes ? -1 : 1;
    return (a->raised > b->raised) - (a->raised < b->raised);
}

static int fewest_first(const void *left, const void *right)
{
    const mt_curve_point *a = left, *b = right;
    return a->raised != b->raised ? (a->raised < b->raised ? -1 : 1) : smallest_first(a, b);
}

static void show_curve(const mt_call *call, const mt_tuning *tuning, const mt_tune_options *options)
{
    static const char bar[LONGEST_BAR + 1] = "########################";
    mt_reply *reply = call->reply;
    size_t count = tuning->curve_count;
    mt_curve_point *points = mt_arena_copy(call->arena, tuning->curve, count, sizeof *points);
    qsort(points, count, sizeof *points, options->format || options->size ? smallest_first : fewest_first);
    double worst = 0;
    for (size_t i = 0; i < count; i++)
        worst = isfinite(points[i].score) ? fmax(worst, points[i].score) : worst;
    json_t *list = mt_json_array(reply->json, "curve");
    mt_table table = {.reply = reply, .right = 0xf};
    mt_table_row(&table, "Size\tOf %s\t%s\t%s\t%s", mt_bytes_text(tuning->wide_bytes).chars,
                 options->format ? "Wider" : "Changed", mt_metric_name(options->measure.goal.metric),
                 tuning->held_back.samples.count && !tuning->held_back.missed_with ? "on the searched samples"
                                                                                   : "");
    for (const mt_curve_point *p = points; p < points + count; p++) {
        bool is_chosen = p->bytes == tuning->bytes && p->raised == tuning->raised.count &&
                         p->score == tuning->searched_score;
        json_t *entry = mt_json_object(list, NULL);
        mt_json_count(entry, "bytes", p->bytes);
        mt_json_number(entry, "score", p->score);
        mt_json_count(entry, "raised", p->raised);
        mt_json_bool(entry, "chosen", is_chosen);
        mt_table_row(&table, "%s\t%.1f%%\t%zu\t%.3g\t%.*s%s", mt_bytes_text(p->bytes).chars,
                     100 * (double)p->bytes / (double)tuning->wide_bytes, p->raised, p->score,
                     p->score > 0 ? (int)ceil(LONGEST_BAR * fmin(p->score / worst, 1)) : 0, bar,
                     is_chosen ? " <- the result" : "");
    }
    if (count > 1) {
        mt_say_blank(reply);
        mt_table_end(&table);
    }
}

static int worst_first(const void *left, const void *right)
{
    const mt_raised *a = left, *b = right;
    if (a->effect != b->effect)
        return a->effect > b->effect ? -1 : 1;
    return (a->node > b->node) - (a->node < b->node);
}

static void show_raised(const mt_call *call, const mt_tuning *tuning, const mt_tune_options *options)
{
    mt_reply *reply = call->reply;
    json_t *list = mt_json_array(reply->json, "raised");
    size_t count = tuning->raised.count;
    if (!count)
        return;
    mt_raised *raised = mt_arena_copy(call->arena, tuning->raised.items, count, sizeof *raised);
    qsort(raised, count, sizeof *raised, worst_first);
    mt_table table = {.reply = reply, .right = 0x8};
    mt_table_row(&table, "%s\tOperator\tNow\tIts effect was", options->format ? "Layer" : "Quantiser");
    for (size_t i = 0; i < count; i++) {
        const mt_node *node = mt_graph_node(tuning->plan->base, raised[i].node);
        json_t *entry = mt_json_object(list, NULL);
        mt_json_place(call->arena, entry, tuning->plan->base, node->id, MT_NONE);
        mt_json_text(entry, "to", raised[i].to);
        mt_json_number(entry, "effect", raised[i].effect);
        if (i < MOST_RAISED_SHOWN)
            mt_table_row(&table, "%s\t%s\t%s\t%.2g",
                         node->name[0] ? node->name : mt_node_term(call->arena, tuning->plan->base, node),
                         node->op, raised[i].to, raised[i].effect);
    }
    mt_say_blank(reply);
    mt_table_end(&table);
    if (count > MOST_RAISED_SHOWN)
        mt_say(reply, "and %zu more, which --json lists", count - MOST_RAISED_SHOWN);
}

void mt_reply_mix(const mt_call *call, const mt_tuning *tuning, const mt_tune_options *options)
{
    mt_json_count(call->reply->json, "bytes", tuning->bytes);
    mt_json_count(call->reply->json, "wide_bytes", tuning->wide_bytes);
    show_search(call->reply, tuning, options);
    show_curve(call, tuning, options);
    show_raised(call, tuning, options);
}
