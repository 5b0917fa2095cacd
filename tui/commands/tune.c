#include "passes/measure/tune/tune.h"

#include "core/graph/query.h"
#include "passes/select.h"
#include "tui/commands/measuring.h"
#include "tui/commands/table.h"
#include "tui/commands/verdict.h"
#include "tui/commands/verify.h"

enum { MOST_KEPT_SHOWN = 40 };

#define NEARLY_ALL 0.99

static void free_tuning(void *resource)
{
    mt_tuning *tuning = resource;
    mt_plan_free(tuning->plan);
    mt_measurement_free(tuning->measurement);
}

/* Gives how many nodes there are. */
static size_t show_kept(const mt_call *call, const mt_plan *plan)
{
    json_t *names = mt_json_array(call->reply->json, "kept"),
           *reasons = mt_json_array(call->reply->json, "reasons");
    mt_table table = {.reply = call->reply};
    mt_table_row(&table, "Kept wide\tOperator\tWhy");
    size_t count = 0;
    for (size_t i = 0; i < plan->skipped.count; i++) {
        const mt_site *site = &plan->skipped.items[i];
        const mt_node *node = mt_graph_node(site->graph, site->node);
        if (!node || site->value)
            continue;
        const char *name = node->name[0] ? node->name : mt_node_term(call->arena, site->graph, node);
        mt_json_text(names, NULL, name);
        json_t *entry = mt_json_object(reasons, NULL);
        mt_json_place(call->arena, entry, site->graph, node->id, MT_NONE);
        mt_json_text(entry, "reason", site->reason);
        if (count++ < MOST_KEPT_SHOWN)
            mt_table_row(&table, "%s\t%s\t%s", name, node->op, site->reason);
    }
    if (count) {
        mt_say_blank(call->reply);
        mt_table_end(&table);
    }
    if (count > MOST_KEPT_SHOWN)
        mt_say(call->reply, "and %zu more, which --json lists", count - MOST_KEPT_SHOWN);
    return count;
}

static void show_narrowness(const mt_call *call, const mt_tuning *tuning, const char *type)
{
    mt_narrowness found = tuning->narrowness;
    double share = found.weights ? (double)found.narrow_weights / (double)found.weights : 0;
    mt_json_count(call->reply->json, "narrow_nodes", found.narrow_nodes);
    mt_json_number(call->reply->json, "narrow_weight_share", share);
    if (!tuning->met)
        return;
    if (found.weights && share < NEARLY_ALL)
        mt_say(call->reply, "%.0f%% of the float weights are %s.", 100 * share, type);
    if (found.narrow_nodes < found.nodes / 4 && share < 0.25)
        mt_say(call->reply, "That gains little: only %zu of %zu float nodes are %s.", found.narrow_nodes,
               found.nodes, type);
}

static void show_way_out(const mt_call *call, const mt_tuning *tuning, const mt_tune_options *options)
{
    if (tuning->wide_error > options->measure.goal.tolerance)
        mt_say(call->reply,
               "With nothing more narrowed the error is %.2g already. To search afresh, "
               "`apply convert --to f32` first.",
               tuning->wide_error);
    else if (tuning->ran_out && tuning->runs == options->most_runs)
        mt_say(call->reply,
               "Only keeping every node wide met it so far; a higher --runs may find a conversion.");
    else
        mt_say(call->reply, "Only keeping every node wide met it, so the model is best left as it is.");
    if (tuning->plan->result != tuning->plan->base)
        mt_say(call->reply, call->session->on_screen
                                ? "The preview is the closest conversion."
                                : "The closest conversion is the result, and -o still writes it.");
}

static void show_verdict(const mt_call *call, const mt_tuning *tuning, const mt_tune_options *options,
                         size_t kept)
{
    mt_reply *reply = call->reply;
    const char *type = mt_dtype_name(options->to), *words = mt_metric_words(options->measure.goal.metric);
    double error = tuning->measurement->score;
    mt_say_blank(reply);
    if (!tuning->met)
        mt_say(reply,
               "The tolerance of %g is NOT met: no conversion to %s in %zu runs came within it. The closest "
               "has %s %s of %.2g.",
               options->measure.goal.tolerance, type, tuning->runs,
               options->measure.goal.metric == MT_METRIC_L2 ? "an" : "a", words, error);
    else if (error == tuning->narrow_error)
        mt_say(reply, "All that can be %s is: the %s is %.2g, within the tolerance of %g.", type, words,
               error, options->measure.goal.tolerance);
    else
        mt_say(reply,
               "With %zu node%s kept wide the %s is %.2g, within the tolerance of %g; all in %s it is "
               "%.2g. %zu runs.",
               kept, mt_plural(kept), words, error, options->measure.goal.tolerance, type,
               tuning->narrow_error, tuning->runs);
    show_narrowness(call, tuning, type);
    if (tuning->met && tuning->ran_out)
        mt_say(reply, "Some of the kept nodes were not tried alone; a higher --runs may narrow more.");
    if (!tuning->met)
        show_way_out(call, tuning, options);

    mt_json_number(reply->json, "error", tuning->measurement->output_error);
    mt_json_number(reply->json, "narrow_error", tuning->narrow_error);
    mt_json_number(reply->json, "tolerance", options->measure.goal.tolerance);
    if (reply->json)
        mt_json_text(reply->json, "command", mt_plan_command(call->arena, tuning->plan));
    reply->negative = !tuning->met;
}

static mt_status run(const mt_call *call, mt_error *err)
{
    mt_session *session = call->session;
    int64_t runs = mt_args_int(call->args, "--runs", MT_TUNE_USUAL_RUNS);
    mt_measure_setup setup;
    MT_TRY(mt_call_setup(call, &setup, err));
    mt_tune_options options = {
        .measure = setup.options,
        .to = mt_args_dtype(call->args, "--to", MT_F16),
        .most_runs = (size_t)runs,
    };
    if (runs < MT_TUNE_FEWEST_RUNS)
        return mt_fail(err, MT_ERR_USAGE, "--runs must be at least %d", MT_TUNE_FEWEST_RUNS);

    mt_tuning tuning;
    MT_TRY(mt_tune(call->graph, mt_session_reference(session), &options, &tuning, err));
    mt_cleanup cleanup;
    mt_cleanup_push(&cleanup, free_tuning, &tuning);
    mt_reply_inputs(call, tuning.measurement, &options.measure.inputs);
    size_t kept = show_kept(call, tuning.plan);
    mt_reply_outputs(call, tuning.measurement);
    show_verdict(call, &tuning, &options, kept);
    mt_status status = tuning.met ? mt_verify_proposal(call, tuning.plan, options.to, err) : MT_OK;
    mt_json_bool(call->reply->json, "met", !call->reply->negative);

    mt_cleanup_pop(&cleanup, status != MT_OK);
    MT_TRY(status);
    call->reply->outcome = mt_session_propose(session, tuning.plan, tuning.measurement, setup);
    return MT_OK;
}

static const mt_param params[] = {
    {"--to", MT_ARG_DTYPE, "T", "the type to narrow to", "f16|bf16", .required = true},
    MT_INPUT_PARAMS,
    {"--tolerance", MT_ARG_NUMBER, "E", "the most that the metric may be, for any sample and output (0.01)"},
    {"--runs", MT_ARG_INT, "N", "how often the model may be run over the samples (30)"},
    {0},
};

const mt_command mt_command_tune = {
    .name = "tune",
    .summary = "Narrow all that a tolerance allows, and keep the rest wide",
    .help =
        "Searches for the least that must stay wide. It widens what the measured ranges call for, then the "
        "nodes whose rounding does most harm for their cost, and then narrows back all that it can. Each "
        "trial is a "
        "real conversion, run with true rounding as `measure` does. In a branch that the inputs do not take, "
        "it keeps "
        "what `convert` would.\n\n"
        "The result is one step, `apply convert --to T --all --keep NODES`, with a reason for each node "
        "kept; a recipe replays it without ONNX Runtime. On the screen it is a preview.\n\n"
        "If no conversion meets the tolerance, the answer is no (exit 1), and the result is the one that "
        "came closest. The result holds for inputs like those given, so give real ones, and several.\n\n"
        "JSON: `met`, `error`, `tolerance`, `narrow_error` (with nothing kept) and `runs`; `kept`, and "
        "`reasons` with "
        "`node` and `reason` for each; `narrow_nodes` and `narrow_weight_share` of the result; `command`; "
        "and "
        "`outputs`, as `measure` gives them.\n\n"
        "  mantissa tune encoder.onnx --to f16 --inputs encoder-inputs.npz --tolerance 0.02 -o half.onnx",
    .params = params,
    .changes_model = true,
    .run = run,
};
