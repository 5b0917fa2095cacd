#include "passes/measure/quantised/fused.h"

#include "core/graph/query.h"
#include "passes/measure/device/device.h"
#include "passes/measure/quantised/quantised.h"

#include <math.h>

/* Fused kernels round ties their own way, which moves a score a little in either direction. */
static const double clearly = 1.15, least_gap = 1e-3;

static bool has_integer_pairs(const mt_attempt *t)
{
    const mt_graph *graph = t->result.graph;
    MT_EACH_NODE (node, graph) {
        mt_quant quant;
        if (mt_is_dequantize(node) && mt_quant_at(graph, node, 0, &quant) && !quant.codes->tensor &&
            mt_dtype_is_integer(quant.element))
            return true;
    }
    return false;
}

/* `graph` has the inputs and the outputs of the attempt's. */
static mt_status judge(const mt_attempt *t, const mt_graph *graph, const char *activity, mt_measurement *out,
                       mt_error *err)
{
    mt_attempt whole = *t;
    whole.result =
        (mt_measurement){.graph = graph, .goal = t->result.goal, .step_count = t->result.step_count};
    whole.values = MT_NEW_ARRAY(t->scratch, mt_measured *, mt_graph_value_limit(t->runnable.graph));
    MT_TRY(mt_run_untouched(&whole, "cpu", activity, err));
    mt_judge_outputs(&whole);
    *out = whole.result;
    return MT_OK;
}

/* Saturation is the cause if most of the gap closes once the weights are u8. */
static mt_status find_saturation(mt_attempt *t, double gap, const char *activity, mt_error *err)
{
    const mt_graph *graph = t->result.graph;
    mt_edit *edit = mt_edit_begin(t->scratch, graph);
    mt_id_list sites = {0};
    MT_EACH_NODE (node, graph) {
        mt_quant weight;
        if (mt_is_signed_factor(graph, node, &weight)) {
            mt_make_weight_unsigned(edit, node->id, &weight);
            MT_PUSH(t->scratch, sites, node->id);
        }
    }
    const mt_graph *cured = mt_graph_owned_by(t->scratch, mt_edit_finish(edit));
    if (!sites.count)
        return MT_OK;
    mt_measurement after;
    MT_TRY(judge(t, cured, activity, &after, err));
    if (!(after.output_error - t->result.output_error < gap / 2))
        return MT_OK;
    double fused = t->result.output_error + gap;
    double each = sqrt((fused * fused - after.output_error * after.output_error) / (double)sites.count);
    for (size_t i = 0; i < sites.count; i++)
        MT_PUSH(t->lasting, t->result.quantised->saturations, (mt_saturation){sites.items[i], each, 1, true});
    MT_PUSH(t->lasting, t->result.notes,
            mt_arena_printf(t->lasting,
                            "Fused products of u8 and i8 saturate on this CPU. `requantize "
                            "op:DequantizeLinear --unsigned` changes no number, and takes the fused error "
                            "from %.2g to %.2g.",
                            fused, after.output_error));
    return MT_OK;
}

mt_status mt_judge_fused(mt_attempt *t, const char *activity, mt_error *err)
{
    const mt_measure_options *options = &t->baseline->options;
    mt_measurement *result = &t->result, fused;
    if (options->provider || options->backend || options->as || result->failure ||
        t->runnable.emulated.count || !has_integer_pairs(t))
        return MT_OK;
    MT_TRY(judge(t, result->graph, activity, &fused, err));
    if (fused.failure) { /* it may be meant for another runtime */
        MT_PUSH(
            t->lasting, result->notes,
            mt_arena_printf(t->lasting, "With its default fusions, ONNX Runtime fails. %s", fused.failure));
        return MT_OK;
    }
    result->quantised->fused_error = fused.output_error;
    double gap = fused.output_error - result->output_error;
    bool is_worse = gap > least_gap && fused.output_error > clearly * result->output_error;
    bool tips = mt_goal_is_met(&result->goal, result->score) && !mt_goal_is_met(&result->goal, fused.score);
    if (!is_worse && !tips)
        return MT_OK;
    result->quantised->fused_is_worse = true;
    result->score = fused.score;
    result->by_sample = fused.by_sample;
    result->worst_sample = fused.worst_sample;
    MT_PUSH(t->lasting, result->notes,
            mt_arena_printf(t->lasting,
                            "With ONNX Runtime's default fusions the outputs are off by %.2g (%s), and a "
                            "tolerance is held to that.",
                            fused.score, mt_metric_name(result->goal.metric)));
    return is_worse ? find_saturation(t, gap, activity, err) : MT_OK;
}
