#include "passes/measure/tune/tune.h"

#include "core/base/path.h"
#include "core/onnx/size.h"
#include "tui/commands/measuring.h"
#include "tui/commands/table.h"
#include "tui/commands/tune_report.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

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

static mt_status read_size(const char *text, const mt_graph *wide, uint64_t *bytes, mt_error *err)
{
    uint64_t whole;
    MT_TRY(mt_onnx_size(wide, &whole, err));
    const struct {
        const char *name;
        double bytes;
    } units[] = {{"", 1}, {"B", 1}, {"kB", 1e3}, {"MB", 1e6}, {"GB", 1e9}, {"%", (double)whole / 100}};
    char *unit;
    double number = strtod(text, &unit);
    for (size_t i = 0; i < MT_COUNT(units); i++) {
        double size = number * units[i].bytes;
        if (strcasecmp(unit + strspn(unit, " "), units[i].name) == 0 && size >= 1 && size < 1e18) {
            *bytes = (uint64_t)size;
            return MT_OK;
        }
    }
    return mt_fail(err, MT_ERR_USAGE, "--size takes bytes, as in 1500000, 1.5MB or 30%%; not '%s'", text);
}

/* Refuses the options that the chosen search would ignore. */
static mt_status check_options(const mt_args *args, const mt_tune_options *options, mt_error *err)
{
    bool converts = options->to && !options->original;
    const struct {
        const char *names[6];
        bool apply;
        const char *purpose;
    } groups[] = {
        {{"--block", "--activations", "--embeddings", "--symmetric", "--calibration"},
         options->format,
         "--to a format of `quantize`"},
        {{"--convert-io", "--convert-io-of", "--no-rescale"}, converts, "--to f16 and bf16"},
        {{"--size"}, !options->to, "quantised models, not f16 and bf16"},
        {{"--keep"}, options->to || options->format, "narrowing; `restore` takes quantisers out"},
    };
    for (size_t i = 0; i < MT_COUNT(groups); i++)
        for (const char *const *name = groups[i].names; *name && !groups[i].apply; name++)
            if (mt_args_has(args, *name))
                return mt_fail(err, MT_ERR_USAGE, "%s is for %s", *name, groups[i].purpose);
    if (mt_args_has(args, "--size") && mt_args_has(args, "--tolerance"))
        return mt_fail(err, MT_ERR_USAGE, "give --tolerance or --size, not both");
    return MT_OK;
}

static bool is_same_path(mt_arena *arena, const char *a, const char *b)
{
    a = a && b ? mt_path_resolve(arena, a) : NULL;
    b = a ? mt_path_resolve(arena, b) : NULL;
    return b && strcmp(a, b) == 0;
}

static mt_status choose_search(const mt_call *call, const mt_measure_setup *setup, const mt_graph *reference,
                               mt_tune_options *options, mt_error *err)
{
    const char *to = mt_args_text(call->args, "--to"), *size = mt_args_text(call->args, "--size");
    const mt_format *format = to ? mt_format_parse(to) : NULL;
    if (format && format->kind == MT_FORMAT_HALF) {
        options->to = format->element;
    } else if (format) {
        options->format = format;
    } else if (setup->against && !setup->options.saved) {
        options->original = setup->against;
        options->to = mt_half_type_to_repair(call->arena, call->graph);
    } else {
        return mt_fail(err, MT_ERR_USAGE, "give --to FORMAT, or --against the model to repair this one from");
    }
    MT_TRY(check_options(call->args, options, err));
    if (is_same_path(call->arena, options->calibration, options->measure.inputs.path))
        return mt_fail(err, MT_ERR_USAGE,
                       "--calibration must be other samples than --inputs, which judge the fit");
    return size ? read_size(size, format ? call->graph : reference, &options->size, err) : MT_OK;
}

static mt_status run(const mt_call *call, mt_error *err)
{
    mt_session *session = call->session;
    int64_t runs = mt_args_int(call->args, "--runs", MT_TUNE_USUAL_RUNS);
    mt_measure_setup setup;
    MT_TRY(mt_call_setup(call, !mt_args_has(call->args, "--size"), &setup, err));
    mt_tune_options options = {
        .measure = setup.options,
        .most_runs = (size_t)runs,
        .keep = mt_args_all(call->arena, call->args, "--keep"),
        .no_rescale = mt_args_has(call->args, "--no-rescale"),
        .convert_io = mt_args_has(call->args, "--convert-io"),
        .convert_io_of = mt_args_text(call->args, "--convert-io-of"),
        .block = mt_args_text(call->args, "--block"),
        .calibration = mt_args_text(call->args, "--calibration"),
        .activations = mt_args_has(call->args, "--activations"),
        .embeddings = mt_args_has(call->args, "--embeddings"),
        .symmetric = mt_args_has(call->args, "--symmetric"),
    };
    if (runs < MT_TUNE_FEWEST_RUNS)
        return mt_fail(err, MT_ERR_USAGE, "--runs must be at least %d", MT_TUNE_FEWEST_RUNS);

    const mt_graph *reference;
    MT_TRY(mt_session_open_reference(session, call->arena, setup.against, &reference, err));
    MT_TRY(choose_search(call, &setup, reference, &options, err));

    mt_tuning tuning;
    MT_TRY(mt_tune(call->graph, reference, &options, &tuning, err));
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
    {"--to", MT_ARG_DTYPE, "FORMAT", "the type or the format to narrow to",
     MT_HALF_CHOICES "|" MT_SCALED_CHOICES},
    {"--against", MT_ARG_PATH, "OTHER",
     "the model to compare with; without --to, the original to repair this one from"},
    MT_INPUT_PARAMS,
    {"--tolerance", MT_ARG_NUMBER, "E", "the most that the metric may be, for any sample and output (0.01)"},
    {"--size", MT_ARG_TEXT, "BYTES",
     "in its place, the least error within this file size: 1500000, 1.5MB or 30%"},
    {"--runs", MT_ARG_INT, "N", "how often the model may be run over the samples (30)"},
    {"--keep", MT_ARG_NODES, "NODES", "these nodes, and all inside them, stay wide", .repeats = true},
    {"--no-rescale", MT_ARG_FLAG, NULL, "only widen: do not move values into range first"},
    {"--convert-io", MT_ARG_FLAG, NULL, "narrow the model's inputs and outputs too"},
    {"--convert-io-of", MT_ARG_TEXT, "NAMES", "narrow only these inputs and outputs: globs, with commas"},
    {"--block", MT_ARG_INT, "N", "elements to a scale, for i4 and i8"},
    {"--activations", MT_ARG_FLAG, NULL, "quantise what each weight is multiplied by too (i8 and float8)"},
    {"--embeddings", MT_ARG_FLAG, NULL, "quantise the tables that Gather reads too"},
    {"--symmetric", MT_ARG_FLAG, NULL, "integer weights get no zero points"},
    {"--calibration", MT_ARG_PATH, "F", "other samples to fit the weights to, so that all --inputs judge"},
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
        "With a format of `quantize` it mixes by layer: that format, 8 bits in place of 4, or wide. It ranks "
        "the layers by their true effect, raises those that do most harm for their bytes, and shows size "
        "against error. The weights are fitted to every other searched sample, or to --calibration.\n\n"
        "With --against ORIGINAL and no --to, it repairs this model with the least change: by `requantize` "
        "where that is enough, or else by `restore`. In f16 or bf16, it widens nodes and takes their weights "
        "back.\n\n"
        "JSON: `met`, `error`, `tolerance`, `narrow_error` (with nothing kept), `runs` and `stopped`; "
        "`stages_run` and `stages_reused`, over all trials and samples; "
        "`held_back`, "
        "with `name`, `error` and `score` for each, and `held_back_missed`; `kept`, `summary`, and `reasons` "
        "with "
        "`node` and `reason` for each; `reopened`, with `rule` and `count`; `low_headroom`; `caveats`; "
        "`narrow_nodes` "
        "and "
        "`narrow_weight_share` of the result; `command`; and `outputs`, as `measure` gives them. For a "
        "quantised model, also `bytes` and `wide_bytes`; `curve`, with `bytes`, `score`, `raised` and "
        "`chosen` for each trial; and `raised`, with `node`, `to` and `effect`.\n\n"
        "  mantissa tune encoder.onnx --to f16 --inputs encoder-inputs.npz --tolerance 0.02 -o half.onnx\n"
        "  mantissa tune encoder.onnx --to i4 --inputs encoder-inputs.npz --size 50% -o mixed.onnx",
    .params = params,
    .changes_model = true,
    .run = run,
};
