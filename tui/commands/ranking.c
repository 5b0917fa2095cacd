#include "tui/commands/ranking.h"

#include "core/graph/query.h"
#include "passes/measure/quantised/quantised.h"
#include "passes/measure/quantised/ranking.h"
#include "passes/select.h"
#include "tui/commands/measuring.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static const char *node_text(const mt_call *call, mt_node_id id)
{
    const mt_node *node = mt_graph_node(call->graph, id);
    return node->name[0] ? node->name : mt_node_term(call->arena, call->graph, node);
}

static double clipped_by(const mt_quantiser_seen *seen)
{
    return seen->above + (seen->rectifies ? 0 : seen->below);
}

static int most_error_first(const void *left, const void *right)
{
    const mt_quantiser_seen *a = left, *b = right;
    double of_a = a->is_result ? clipped_by(a) : a->error, of_b = b->is_result ? clipped_by(b) : b->error;
    return of_a != of_b ? (of_a > of_b ? -1 : 1) : (a->node > b->node) - (a->node < b->node);
}

static void json_quantiser(const mt_call *call, json_t *list, const mt_quantiser_seen *seen)
{
    const mt_node *node = mt_graph_node(call->graph, seen->node);
    json_t *object = mt_json_object(list, NULL);
    mt_json_place(call->arena, object, call->graph, seen->node,
                  seen->is_result ? node->outputs[0] : node->inputs[0]);
    mt_json_text(object, "format", seen->format);
    mt_json_number(object, "clipped", clipped_by(seen));
    mt_json_number(object, "rectified", seen->rectifies ? seen->below : 0);
    mt_json_count(object, "levels", seen->levels.used);
    mt_json_count(object, "possible_levels", seen->levels.possible);
    mt_json_number(object, "min", seen->min);
    mt_json_number(object, "max", seen->max);
    mt_json_number(object, "error", seen->error);
}

void mt_reply_quantisers(const mt_call *call, const mt_measurement *measurement, size_t top)
{
    size_t count = measurement->quantised ? measurement->quantised->quantisers.count : 0;
    if (!count)
        return;
    mt_quantiser_seen *all =
        mt_arena_copy(call->arena, measurement->quantised->quantisers.items, count, sizeof *all);
    qsort(all, count, sizeof *all, most_error_first);
    top = mt_args_has(call->args, "--all") || top > count ? count : top;
    json_t *list = mt_json_array(call->reply->json, "quantisers");
    mt_table table = {.reply = call->reply, .right = 0x1c};
    mt_table_row(&table, "Quantiser that loses most (%zu of %zu)\tFormat\tClipped\tLevels\tOwn error", top,
                 count);
    for (size_t i = 0; i < count; i++) {
        json_quantiser(call, list, &all[i]);
        if (i < top)
            mt_table_row(&table, "%s\t%s\t%.3g%%\t%" PRIu32 " of %" PRIu32 "\t%s",
                         node_text(call, all[i].node), all[i].format, 100 * clipped_by(&all[i]),
                         all[i].levels.used, all[i].levels.possible, mt_error_text(all[i].error, true).chars);
    }
    if (top) {
        mt_say_blank(call->reply);
        mt_table_end(&table);
    }
    double fused = measurement->quantised->fused_error;
    if (!isnan(fused))
        mt_json_number(call->reply->json, "fused_error", fused);
    if (fused > 0 && !measurement->quantised->fused_is_worse) {
        mt_say(call->reply,
               "These figures are without ONNX Runtime's fusions. With them, the outputs are off by %.2g.",
               fused);
    }
}

void mt_reply_ranking(const mt_call *call, const mt_measurement *measurement)
{
    const mt_ranking *ranking = measurement->quantised->ranking;
    size_t top = mt_args_has(call->args, "--all") ? SIZE_MAX
                                                  : (size_t)mt_args_int(call->args, "--top", MT_USUAL_RANKED);
    const char *kind = ranking->of_layers ? "layer" : "quantiser";
    json_t *list = mt_json_array(call->reply->json, "ranking");
    mt_table table = {.reply = call->reply, .right = 0x1};
    mt_table_row(&table, "Outputs' %s\tWhen this %s alone is narrow",
                 mt_metric_name(measurement->goal.metric), kind);
    for (size_t i = 0; i < ranking->list.count; i++) {
        mt_ranked entry = ranking->list.items[i];
        json_t *object = mt_json_object(list, NULL);
        mt_json_place(call->arena, object, call->graph, entry.node, MT_NONE);
        mt_json_number(object, "error", entry.error);
        mt_json_count(object, "group", entry.group);
        const char *name = node_text(call, entry.node), *op = mt_graph_node(call->graph, entry.node)->op;
        if (i < top)
            mt_table_row(&table, "%s\t%s%s", mt_error_text(entry.error, true).chars, name,
                         strstr(name, op) ? "" : mt_arena_printf(call->arena, " (%s)", op));
    }
    mt_json_number(call->reply->json, "ranking_runs", ranking->runs);
    mt_say_blank(call->reply);
    if (!ranking->list.count) {
        mt_say(call->reply, "Nothing narrow can be ranked.");
    } else {
        mt_table_end(&table);
        mt_say(call->reply, "%zu %s%s ranked in %zu trial%s, the work of %.0f runs.", ranking->list.count,
               kind, mt_plural(ranking->list.count), ranking->trials, mt_plural(ranking->trials),
               ranking->runs);
    }
}
