#include "passes/measure/tune/tune.h"

#include "tui/commands/measuring.h"
#include "tui/commands/table.h"
#include "tui/commands/tune_report.h"

#include <string.h>

static void free_tuning(void *resource)
{
    mt_tuning *tuning = resource;
    mt_plan_free(tuning->plan);
    mt_measurement_free(tuning->measurement);
}

/* Nobody is there to be asked, so nothing is applied or written. The answer has the way to get the result. */
static mt_status leave_stopped(const mt_call *call, const mt_plan *plan, mt_error *err)
{
    mt_say_blank(call->reply);
    mt_say(call->reply,
           "Nothing is applied or written. In a script, this makes the result without a search:");
    for (const char *line = mt_plan_command(call->arena, plan); *line; line += *line == '\n') {
        size_t length = strcspn(line, "\n");
        mt_say(call->reply, "%.*s", (int)length, line);
        line += length;
    }
    call->reply->partial = true;
    return mt_fail(err, MT_ERR_CANCELLED, "cancelled");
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
        .keep = mt_args_all(call->arena, call->args, "--keep"),
        .no_rescale = mt_args_has(call->args, "--no-rescale"),
        .convert_io = mt_args_has(call->args, "--convert-io"),
        .convert_io_of = mt_args_text(call->args, "--convert-io-of"),
    };
    if (runs < MT_TUNE_FEWEST_RUNS)
        return mt_fail(err, MT_ERR_USAGE, "--runs must be at least %d", MT_TUNE_FEWEST_RUNS);

    mt_tuning tuning;
    MT_TRY(mt_tune(call->graph, mt_session_reference(session), &options, &tuning, err));
    mt_cleanup cleanup;
    mt_cleanup_push(&cleanup, free_tuning, &tuning);
    mt_status status = mt_reply_tuning(call, &tuning, &options, err);
    if (status == MT_OK && tuning.stopped && (!session->on_screen || call->outer))
        status = leave_stopped(call, tuning.plan, err);
    mt_cleanup_pop(&cleanup, status != MT_OK);
    MT_TRY(status);
    call->reply->outcome = mt_session_propose(session, tuning.plan, tuning.measurement, setup);
    call->reply->partial = tuning.stopped;
    return MT_OK;
}

static const mt_param params[] = {
    {"--to", MT_ARG_DTYPE, "T", "the type to narrow to", "f16|bf16", .required = true},
    MT_INPUT_PARAMS,
    {"--tolerance", MT_ARG_NUMBER, "E", "the most that the metric may be, for any sample and output (0.01)"},
    {"--runs", MT_ARG_INT, "N", "how often the model may be run over the samples (30)"},
    {"--keep", MT_ARG_NODES, "NODES", "these nodes, and all inside them, stay wide", .repeats = true},
    {"--no-rescale", MT_ARG_FLAG, NULL, "only widen: do not move values into range first"},
    {"--convert-io", MT_ARG_FLAG, NULL, "narrow the model's inputs and outputs too"},
    {"--convert-io-of", MT_ARG_TEXT, "NAMES", "narrow only these inputs and outputs: globs, with commas"},
    {0},
};

const mt_command mt_command_tune = {
    .name = "tune",
    .summary = "Narrow all that a tolerance allows, and keep the rest wide",
    .help =
        "Moves what it can into range, as `rescale` does, and searches for the least that must still stay "
        "wide. "
        "Whatever the error, it keeps the nodes around a value "
        "that "
        "lacks headroom, and the hazards that samples cannot clear, such as masks and angles made from "
        "positions. "
        "It then widens the nodes whose rounding does most harm for their cost, and narrows back all that it "
        "can. Each trial is a real conversion, run with true rounding as `measure` does.\n\n"
        "Every sample must meet the tolerance. One in four is held back from the search and reported apart, "
        "so "
        "give a folder of several real ones. If no conversion meets it, the answer is no (exit 1), and the "
        "result "
        "is the one that came closest.\n\n"
        "The result is one step, `apply convert --to T --all --keep NODES` after any `apply rescale`, with a "
        "reason for each node "
        "kept; a recipe replays it without ONNX Runtime. On the screen it is a preview, and Esc ends the "
        "search "
        "with the best result so far. In a shell, Ctrl-C prints that result's command and writes nothing.\n\n"
        "JSON: `met`, `error`, `tolerance`, `narrow_error` (with nothing kept), `runs` and `stopped`; "
        "`held_back`, "
        "with `name`, `error` and `score` for each, and `held_back_missed`; `kept`, `summary`, and `reasons` "
        "with "
        "`node` and `reason` for each; `reopened`, with `rule` and `count`; `low_headroom`; `narrow_nodes` "
        "and "
        "`narrow_weight_share` of the result; `command`; and `outputs`, as `measure` gives them.\n\n"
        "  mantissa tune encoder.onnx --to f16 --inputs encoder-inputs.npz --tolerance 0.02 -o half.onnx",
    .params = params,
    .changes_model = true,
    .run = run,
};
