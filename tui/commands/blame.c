#include "tui/commands/blame.h"

#include "core/graph/query.h"
#include "passes/measure/blame/diagnosis.h"
#include "passes/measure/device/device.h"
#include "passes/select.h"
#include "tui/commands/measuring.h"

#include <math.h>
#include <string.h>

enum { MOST_CAUSES_SHOWN = 3, MOST_OPERATORS_SHOWN = 5, LONGEST_FIX_SHOWN = 240 };

const char *mt_value_origin(mt_arena *arena, const mt_graph *graph, const mt_value *value)
{
    const mt_node *node = mt_value_producer(graph, value);
    if (value->tensor || !node)
        return mt_arena_printf(arena, "%s '%s'", value->tensor ? "weight" : "input", value->name);
    return mt_arena_printf(arena, "'%s' from %s", value->name,
                           node->name[0] ? mt_node_label(arena, graph, node) : node->op);
}

static void show_culprits(const mt_call *call, const mt_measurement *measurement, size_t top)
{
    json_t *list = mt_json_array(call->reply->json, "culprits");
    mt_table table = {.reply = call->reply, .right = 0x1c};
    mt_table_row(&table, "Node that harms most\tOperator\tAdds\tError\tReaches an output");
    for (size_t i = 0; i < measurement->culprits.count && (list || i < top); i++) {
        const mt_node *node = mt_graph_node(call->graph, measurement->culprits.items[i]);
        const mt_value *output = mt_measured_output(measurement, node);
        const mt_measured *measured = measurement->values[output->id];
        json_t *object = mt_json_object(list, NULL);
        mt_json_place(call->arena, object, call->graph, node->id, output->id);
        mt_json_number(object, "added_error", measured->added_error);
        mt_json_number(object, "reach", measured->felt);
        mt_json_number(object, "harm", measured->harm);
        if (i < top)
            mt_table_row(&table, "%s\t%s\t%s\t%s\t%s",
                         node->name[0] ? node->name : mt_node_term(call->arena, call->graph, node), node->op,
                         mt_error_text(measured->added_error, measured->exact).chars,
                         mt_error_text(measured->error, measured->exact).chars,
                         mt_error_text(measured->felt, true).chars);
    }
    if (measurement->culprits.count && top) {
        mt_say_blank(call->reply);
        mt_table_end(&table);
    }
}

/* "6 Add, 6 Softmax, Mul" */
static const char *count_operators(const mt_call *call, mt_id_list nodes)
{
    const char *ops[MOST_OPERATORS_SHOWN + 1] = {[MOST_OPERATORS_SHOWN] = "more"};
    size_t counts[MOST_OPERATORS_SHOWN + 1] = {0};
    for (size_t i = 0; i < nodes.count; i++) {
        const char *op = mt_graph_node(call->graph, nodes.items[i])->op;
        size_t at = 0;
        while (at < MOST_OPERATORS_SHOWN && ops[at] && strcmp(ops[at], op) != 0)
            at++;
        ops[at] = ops[at] ? ops[at] : op;
        counts[at]++;
    }
    mt_text text = {.arena = call->arena};
    for (size_t at = 0; at <= MOST_OPERATORS_SHOWN && counts[at]; at++)
        mt_text_printf(&text, "%s%zu %s", at ? ", " : "", counts[at], ops[at]);
    return mt_text_string(&text);
}

static void show_causes(const mt_call *call, const mt_diagnosis *diagnosis)
{
    mt_causes causes = diagnosis->causes;
    json_t *list = mt_json_array(call->reply->json, "causes");
    size_t shown = 0, harmful = 0;
    if (causes.count)
        mt_say_blank(call->reply);
    for (size_t i = 0; i < causes.count; i++) {
        const mt_cause *cause = &causes.items[i];
        json_t *object = mt_json_object(list, NULL);
        mt_json_place(call->arena, object, call->graph, cause->value->producer, cause->value->id);
        mt_json_text(object, "rule", cause->kind->rule);
        mt_json_bool(object, "harmful", cause->harmful);
        mt_json_text(object, "message", cause->message);
        const char *extract =
            cause->kind == &mt_cause_kernel_error
                ? mt_extract_line(call->arena, call->graph, mt_value_producer(call->graph, cause->value))
                : NULL;
        if (extract)
            mt_json_text(object, "extract", extract);
        harmful += cause->harmful;
        if (mt_args_has(call->args, "--all") || (i < MOST_CAUSES_SHOWN && (cause->harmful || !harmful))) {
            mt_say(call->reply, "%s: %s %s", cause->harmful ? "Cause" : "Note",
                   mt_value_origin(call->arena, call->graph, cause->value), cause->message);
            if (extract)
                mt_say(call->reply, "  For a bug report: %s", extract);
            shown++;
        }
    }
    if (shown < causes.count)
        mt_say(call->reply, "--all lists %zu more%s.", causes.count - shown,
               shown < harmful ? "" : ", none of which puts an output 5% off");
}

static void json_fix(const mt_call *call, const mt_diagnosis *diagnosis)
{
    const mt_fix *fix = &diagnosis->fix;
    json_t *list = mt_json_array(call->reply->json, "keep");
    for (size_t i = 0; list && i < fix->kept.count; i++)
        mt_json_text(list, NULL,
                     mt_node_term(call->arena, call->graph, mt_graph_node(call->graph, fix->kept.items[i])));
    mt_json_text(call->reply->json, "fix", fix->line);
    mt_json_count(call->reply->json, "trials", diagnosis->trials);
    if (!fix->line) {
        mt_json_null(call->reply->json, "fix_effect");
        return;
    }
    json_t *effect = mt_json_object(call->reply->json, "fix_effect");
    mt_json_text(effect, "metric", mt_metric_name(diagnosis->goal.metric));
    mt_json_number(effect, "before", diagnosis->score);
    mt_json_number(effect, "after", fix->score);
    if (fix->fused_score)
        mt_json_number(effect, "after_fused", fix->fused_score);
}

static void say_fix(const mt_call *call, const mt_measurement *measurement)
{
    const mt_diagnosis *diagnosis = measurement->diagnosis;
    const mt_fix *fix = &diagnosis->fix;
    const char *subject =
        fix->kind ? "This fix"
                  : mt_arena_printf(call->arena, "Keeping %zu node%s in f32 (%s)", fix->kept.count,
                                    mt_plural(fix->kept.count), count_operators(call, fix->kept));
    mt_say(call->reply, "%s %s%s%s:", subject, mt_fix_effect(call->arena, diagnosis),
           measurement->samples > 1 ? " on the worst sample" : "",
           mt_goal_is_met(&diagnosis->goal, fmax(fix->score, fix->fused_score))
               ? ""
               : ", which is still too much");
    const char *comma = strchr(fix->line, ',');
    if (strlen(fix->line) <= LONGEST_FIX_SHOWN || mt_args_has(call->args, "--all"))
        mt_say(call->reply, "  %s", fix->line);
    else
        mt_say(call->reply, "  %.*s ... (--all prints it whole)",
               (int)(comma ? comma + 1 - fix->line : LONGEST_FIX_SHOWN), fix->line);
}

void mt_reply_blame(const mt_call *call, const mt_measurement *measurement, size_t top)
{
    const mt_diagnosis *diagnosis = measurement->diagnosis;
    show_culprits(call, measurement, top);
    show_causes(call, diagnosis);
    json_fix(call, diagnosis);
    if (diagnosis->fix.line)
        say_fix(call, measurement);
    else if (diagnosis->stopped)
        mt_say(call->reply, "No fix is offered: the trials were stopped.");
    else if (diagnosis->trials)
        mt_say(call->reply, "No fix is offered: %zu %s tried, and none halved the error.", diagnosis->trials,
               diagnosis->trials == 1 ? "was" : "were");
    if (diagnosis->meets_interface)
        mt_say(call->reply,
               "An input or output of the model is too narrow for its values: `set-io-type` widens it.");
    if (diagnosis->trials && measurement->as)
        mt_say(call->reply, "`tune --to %s` searches further, for the least to keep.",
               mt_dtype_name(measurement->as));
}
