#include "core/base/progress.h"
#include "core/graph/query.h"
#include "core/numeric/format.h"
#include "passes/measure/blame/diagnosis.h"
#include "passes/measure/quantised/quantised.h"
#include "passes/measure/quantised/ranking.h"
#include "passes/select.h"
#include "tui/commands/blame.h"
#include "tui/commands/histogram.h"
#include "tui/commands/measuring.h"
#include "tui/commands/overwrite.h"
#include "tui/commands/ranking.h"
#include "tui/commands/table.h"
#include "tui/commands/verdict.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { USUAL_TOP = 5 };

static void show_heading(const mt_call *call, const mt_measurement *measurement,
                         const mt_measure_setup *setup)
{
    const char *other = setup->against;
    size_t step = other ? 0 : mt_session_reference_step(call->session);
    const char *reference = other  ? other
                            : step ? mt_arena_printf(call->arena, "step %zu (the first that can run)", step)
                                   : "the model as opened";
    if (measurement->provider)
        mt_say(call->reply, "Run on %s in the declared types, against %s%s", measurement->provider, reference,
               setup->options.saved ? "" : " in f32 on the CPU");
    else if (measurement->as)
        mt_say(call->reply, "With every f32 value and weight rounded to %s, against %s",
               mt_dtype_name(measurement->as), reference);
    else
        mt_say(call->reply, "With true rounding to the declared types, against %s%s", reference,
               setup->options.saved ? "" : " in f32");
    if (measurement->backend)
        mt_say(call->reply, "Predicted for %s", mt_arithmetic_text(call->arena, measurement));
    mt_json_text(call->reply->json, "as", measurement->as ? mt_dtype_name(measurement->as) : NULL);
    mt_json_number(call->reply->json, "error", measurement->output_error);
}

static void show_first(const mt_call *call, const char *key, const char *title, mt_value_id id)
{
    const mt_value *value = mt_graph_value(call->graph, id);
    mt_json_text(call->reply->json, key, value ? value->name : NULL);
    if (value)
        mt_say(call->reply, "%s: %s", title, mt_value_origin(call->arena, call->graph, value));
}

static void show_firsts(const mt_call *call, const mt_measurement *measurement)
{
    mt_say_blank(call->reply);
    if (!measurement->quantised->has_original && mt_quant_sites(call->arena, call->graph).count)
        mt_say(call->reply, "The reference is quantised too. `--against ORIGINAL` shows what that costs.");
    else if (!measurement->rounded && measurement->output_error == 0 && !measurement->provider)
        mt_say(call->reply,
               "Nothing is f16 or bf16, so nothing was rounded. `--as f16` asks what would happen.");
    else if (!measurement->first_bad)
        mt_say(call->reply, "%s",
               mt_outputs_were_compared(measurement) ? "No value is over 5% off." : MT_UNCOMPARED_TEXT);
    show_first(call, "first_bad", "First value over 5% off", measurement->first_bad);
    show_first(call, "first_nan", "First NaN", measurement->first_nan);
    show_first(call, "reference_nan", "The reference itself has NaN, first in", measurement->reference_nan);
}

static void list_value(const mt_call *call, const mt_measurement *measurement, const mt_value *value,
                       json_t *list, mt_table *table, bool *listed)
{
    if (!value || !measurement->values[value->id] || listed[value->id])
        return;
    listed[value->id] = true;
    json_t *object = mt_json_measured(call->arena, list, measurement, value);
    if (object && measurement->values[value->id]->stats)
        mt_json_histogram(object, measurement->values[value->id]->stats);
    if (table)
        mt_measured_row(table, measurement, value);
}

/* In file order, with a weight or an input where it is first read. */
static void show_values(const mt_call *call, const mt_measurement *measurement)
{
    json_t *list = mt_json_array(call->reply->json, "values");
    mt_table all = {.reply = call->reply, .right = MT_MEASURED_RIGHT};
    mt_table *table = mt_args_has(call->args, "--all") ? &all : NULL;
    if (!list && !table)
        return;
    mt_table_row(&all, MT_MEASURED_HEADING, "Value");
    bool *listed = MT_NEW_ARRAY(call->arena, bool, mt_graph_value_limit(call->graph));
    MT_EACH_NODE (node, call->graph) {
        for (size_t slot = 0; slot < node->input_count; slot++)
            list_value(call, measurement, mt_node_input(call->graph, node, slot), list, table, listed);
        for (size_t slot = 0; slot < node->output_count && !mt_node_is(node, "Constant"); slot++)
            list_value(call, measurement, mt_node_output(call->graph, node, slot), list, table, listed);
    }
    MT_EACH_VALUE (value, call->graph)
        list_value(call, measurement, value, list, table, listed);
    if (table) {
        mt_say_blank(call->reply);
        mt_table_end(table);
    }
}

static void show_one(const mt_call *call, const mt_measurement *measurement, const mt_value *value)
{
    const mt_measured *measured = measurement->values[value->id];
    mt_say_blank(call->reply);
    if (!measured) {
        mt_say(call->reply, "'%s' was not measured: it holds no floats, or did not run.", value->name);
        return;
    }
    mt_table table = {.reply = call->reply, .right = MT_MEASURED_RIGHT};
    mt_table_row(&table, MT_MEASURED_HEADING, "Value");
    mt_measured_row(&table, measurement, value);
    mt_table_end(&table);
    if (measured->rounded_to)
        mt_say(call->reply, "Of %" PRIu64 " elements, %" PRIu64 " overflow in %s and %" PRIu64 " become 0.",
               measured->count, measured->loss.overflow, mt_dtype_name(measured->rounded_to),
               measured->loss.underflow);
    if (measured->stats)
        mt_say_histogram(call, measured->stats, measured->rounded_to);
}

static void show_report(const mt_call *call, const mt_measurement *measurement, const mt_measure_setup *setup,
                        const mt_value *chosen)
{
    show_heading(call, measurement, setup);
    mt_reply_inputs(call, measurement, &setup->options.inputs);
    mt_reply_outputs(call, measurement);
    show_firsts(call, measurement);
    size_t top = (size_t)mt_args_int(call->args, "--top", USUAL_TOP);
    bool ranks = measurement->quantised->ranking != NULL;
    mt_reply_quantisers(call, measurement, top);
    if (ranks)
        mt_reply_ranking(call, measurement);
    mt_reply_blame(call, measurement, ranks ? 0 : top);
    if (!ranks && measurement->diagnosis->fails && !measurement->diagnosis->fix.line &&
        mt_quant_sites(call->arena, call->graph).count)
        mt_say(call->reply, "--rank finds the quantisers that do most harm, and tries a fix for those.");
    show_values(call, measurement);
    if (chosen)
        show_one(call, measurement, chosen);
    mt_say_blank(call->reply);
    mt_say(call->reply, "Errors are relative L2: exact for outputs, ~ if sampled. %s",
           measurement->provider ? "Inner values come from a second run, in stages."
           : measurement->backend && measurement->backend->narrow_sums
               ? "A real device may add up in another order."
               : "Sums inside a node stay f32.");
}

static void show_dump(const mt_call *call, const mt_measurement *measurement, const char *folder)
{
    mt_json_text(call->reply->json, "dump", folder);
    mt_say(call->reply, "Wrote " MT_DUMP_MODEL " and " MT_DUMP_REFERENCE " in %s, for %s%s.", folder,
           measurement->by_sample[measurement->worst_sample].name,
           measurement->steps ? mt_arena_printf(call->arena, " at step %zu", measurement->dumped_step) : "");
}

static void free_measurement(void *measurement)
{
    mt_measurement_free(measurement);
}

static bool chooses_inputs(const char *option)
{
    return strcmp(option, "--inputs") == 0 || strcmp(option, "--shape") == 0 || strcmp(option, "--seed") == 0;
}

/* Adds those of the last measurement's options that `args` leave out. The inputs stay or go as a whole. */
static mt_status add_last_options(const mt_call *call, mt_args *args, mt_error *err)
{
    const mt_measure_setup *before = &call->session->setup;
    mt_words words;
    MT_TRY(mt_words_split(call->arena, before->input_args ? before->input_args : "", &words, err));
    if (before->against)
        MT_PUSH(call->arena, words, mt_arena_printf(call->arena, "--against=%s", before->against));
    mt_args last;
    MT_TRY(mt_args_parse(call->arena, "measure", (const mt_param *const[]){mt_command_measure.params, NULL},
                         words.items, words.count, &last, err));
    bool has_inputs = false;
    for (size_t i = 0; i < call->args->count; i++)
        has_inputs |= chooses_inputs(call->args->items[i].param->name);
    for (size_t i = 0; i < last.count; i++) {
        const char *name = last.items[i].param->name;
        if (chooses_inputs(name) ? !has_inputs : !mt_args_has(call->args, name))
            MT_PUSH(call->arena, *args, last.items[i]);
    }
    return MT_OK;
}

/* Asking about one value is a closer look at the last measurement, so what the line leaves out stays. */
static mt_status setup_of(const mt_call *call, mt_measure_setup *setup, mt_error *err)
{
    mt_args args = {0};
    for (size_t i = 0; i < call->args->count; i++)
        MT_PUSH(call->arena, args, call->args->items[i]);
    const mt_measurement *last = NULL;
    if (mt_args_has(call->args, "VALUE")) {
        last = mt_session_measurement(call->session);
        MT_TRY(add_last_options(call, &args, err));
    }
    mt_call whole = *call;
    whole.args = &args;
    MT_TRY(mt_call_setup(&whole, mt_args_has(&args, "--tolerance"), setup, err));
    setup->options.as = mt_args_dtype(call->args, "--as", last ? last->as : MT_UNKNOWN);
    if (setup->options.backend && setup->options.as && !mt_dtype_is_half(setup->options.as))
        return mt_fail(err, MT_ERR_USAGE, "--for predicts f16 and bf16 arithmetic, not --as %s",
                       mt_dtype_name(setup->options.as));
    if (last && last->goal.metric == setup->options.goal.metric && call->session->setup.options.gated &&
        !setup->options.gated) { /* what failed still does */
        setup->options.gated = true;
        setup->options.goal.tolerance = last->goal.tolerance;
    }
    return MT_OK;
}

/* Makes the folder first, so that no long run ends at a mistyped one. */
static mt_status prepare_dump(const mt_call *call, const char *folder, mt_error *err)
{
    MT_TRY(mt_may_write(call, mt_arena_printf(call->arena, "%s/" MT_DUMP_MODEL, folder), MT_WRITES, err));
    MT_TRY(mt_may_write(call, mt_arena_printf(call->arena, "%s/" MT_DUMP_REFERENCE, folder), MT_WRITES, err));
    if (mkdir(folder, 0777) != 0 &&
        (errno != EEXIST || access(mt_arena_printf(call->arena, "%s/.", folder), W_OK) != 0))
        return mt_fail(err, MT_ERR_IO, "cannot write in %s: %s", folder, strerror(errno));
    return MT_OK;
}

/* With both --on and --for, the prediction follows the real run, and the session keeps the two. */
static mt_status predict_too(const mt_call *call, const mt_graph *reference, mt_measure_setup setup,
                             const mt_measurement *real, mt_error *err)
{
    double start = mt_seconds();
    mt_measurement *predicted;
    setup.options.provider = NULL;
    MT_TRY(mt_measure(call->graph, reference, &setup.options, &predicted, err));
    mt_session_set_measurement(call->session, predicted, setup, mt_seconds() - start);
    mt_json_text(call->reply->json, "for", predicted->backend->name);
    mt_json_figure(call->reply->json, "predicted_error", predicted->output_error);
    mt_say(call->reply, "The error is %.2g on %s, and %.2g as predicted for %s.", real->output_error,
           real->provider, predicted->output_error, predicted->backend->name);
    return MT_OK;
}

static mt_status run(const mt_call *call, mt_error *err)
{
    double start = mt_seconds();
    mt_measure_setup setup;
    MT_TRY(setup_of(call, &setup, err));
    if (mt_args_int(call->args, "--top", 0) < 0)
        return mt_fail(err, MT_ERR_USAGE, "--top cannot be negative");
    if (mt_args_int(call->args, "--trials", 0) < 0)
        return mt_fail(err, MT_ERR_USAGE, "--trials cannot be negative");
    const mt_value *chosen = NULL;
    if (mt_args_has(call->args, "VALUE"))
        MT_TRY(mt_select_value(call->arena, call->graph, mt_args_text(call->args, "VALUE"), &chosen, err));
    const mt_graph *reference;
    MT_TRY(mt_session_open_reference(call->session, call->arena, setup.against, &reference, err));

    mt_measure_options options = setup.options; /* the session repeats neither a dump nor the trials */
    options.trials = (size_t)mt_args_int(call->args, "--trials", MT_USUAL_TRIALS);
    options.original = setup.against || call->session->step_on_disk ? setup.against : call->session->path;
    if (mt_args_has(call->args, "--rank"))
        options.ranked = mt_args_has(call->args, "--all")
                             ? SIZE_MAX
                             : (size_t)fmax(MT_USUAL_RANKED, (double)mt_args_int(call->args, "--top", 0));
    options.dump = mt_args_text(call->args, "--dump");
    options.watch = options.dump && chosen ? chosen->id : MT_NONE;
    if (options.dump)
        MT_TRY(prepare_dump(call, options.dump, err));
    mt_measurement *measurement;
    MT_TRY(mt_measure(call->graph, reference, &options, &measurement, err));
    mt_cleanup cleanup;
    mt_cleanup_push(&cleanup, free_measurement, measurement);
    show_report(call, measurement, &setup, chosen);
    if (options.dump)
        show_dump(call, measurement, options.dump);
    if (mt_args_has(call->args, "--tolerance"))
        mt_reply_gate(call, measurement);
    mt_status status = MT_OK;
    bool stopped = measurement->diagnosis->stopped;
    if (stopped && (!call->session->on_screen || call->outer)) { /* a script does not go on */
        call->reply->partial = true;
        status = mt_fail(err, MT_ERR_CANCELLED, "cancelled");
    } else if (!stopped && options.provider && options.backend) {
        status = predict_too(call, reference, setup, measurement, err);
    }
    mt_cleanup_pop(&cleanup, status != MT_OK);
    MT_TRY(status);
    mt_session_set_measurement(call->session, measurement, setup, mt_seconds() - start);
    if (!chosen && !options.dump && !options.ranked && !mt_args_has(call->args, "--all") &&
        !mt_args_has(call->args, "--top") && !mt_args_has(call->args, "--tolerance"))
        call->reply->outcome = MT_DID_MEASURE;
    return MT_OK;
}

static const mt_param params[] = {
    {"VALUE", MT_ARG_VALUE, .help = "one value, to see its figures and its histogram"},
    MT_INPUT_PARAMS,
    {"--as", MT_ARG_DTYPE, "T", "what if: round every f32 value and weight to this type",
     MT_HALF_CHOICES "|" MT_FLOAT8_CHOICES},
    {"--against", MT_ARG_PATH, "OTHER",
     "the model to compare with, instead of this one as it was opened; or saved results, by name"},
    {"--tolerance", MT_ARG_NUMBER, "E", "exit 1 if the metric is above this for any sample and output"},
    {"--rank", MT_ARG_FLAG, .help = "rank each quantiser, or layer, by its effect when it alone is narrow"},
    {"--dump", MT_ARG_PATH, "FOLDER", "save both sides' outputs, and VALUE, for the worst sample",
     .use = MT_WRITES},
    {"--force", MT_ARG_FLAG, .help = "let --dump replace a file that is in use"},
    {"--top", MT_ARG_INT, "N", "how many of the nodes that do most harm to show (5)"},
    {"--trials", MT_ARG_INT, "N", "how many fixes to try, at most, if the model fails (6)"},
    {"--all", MT_ARG_FLAG, .help = "list every value and every cause"},
    {0},
};

const mt_command mt_command_measure = {
    .name = "measure",
    .summary = "Run with true rounding, and find where the error comes from",
    .help =
        "Runs the model twice in ONNX Runtime, on the CPU. The reference is the model as it was opened, "
        "with its f16 and bf16 values computed in f32. In the second run each value is rounded to its "
        "declared type, so "
        "an overflow that the CPU would hide shows. Sums inside one node stay f32, unless --for names a back "
        "end that does them in the narrow type: webgpu, or strict, which also flushes subnormals. JSON then "
        "has `for`, and with --on too, `predicted_error`.\n\n"
        "The report gives each output's error, the first value that is over 5% off, the first NaN, the "
        "nodes that do most harm to an output, and the causes. If the model fails, fixes are tried on a "
        "copy, and one is "
        "offered only if it halves the error or meets the tolerance. Afterwards `check` includes the rules "
        "overflow, underflow and drift.\n\n"
        "At the prompt and in a script, `measure VALUE` keeps the inputs, reference and --as of the last "
        "measurement, unless it names others.\n\n"
        "An error is relative L2, or inf where only the reference is finite. The outputs' errors and all "
        "ranges and counts are exact; a large inner value's error comes from a sample. Without --inputs, "
        "seeded "
        "inputs are made up.\n\n"
        "With --on, the model really runs on that execution provider, and each node is compared with an f32 "
        "run of itself on the provider's own inputs, which tells rounding from a narrow sum from a wrong "
        "kernel. The report lists what fell back to the CPU, and the Casts that the runtime inserted; JSON "
        "has `on` and `placement`.\n\n"
        "The metrics are l2, max (the largest absolute error), kl (the mean KL divergence of the softmax "
        "over the last axis) and top1 (the share of rows whose argmax changes). With --steps, the model and "
        "the reference each keep their own cache or state, and a decoder takes the reference's greedy "
        "token.\n\n"
        "JSON: `error`, the worst output's; `outputs` and `values`, each with `name`, `error`, `exact`, "
        "`min`, `max` and the "
        "counts `nan`, `inf`, `overflow` and `underflow`; `first_bad` and `first_nan` (a value's name, or "
        "null); "
        "`culprits`; `causes`, each with its `rule`, the worst first; `keep`, `fix`, `fix_effect` (`before` "
        "and `after`) and `trials`; and `made_up_inputs`, `samples`, `notes` and `failure`. An "
        "output also has `shape`, `max_error`, `cosine`, `sqnr`, `kl`, `top1` (the share that agrees) and "
        "`off_channels`. `by_sample` has `name`, `error` and `score` (by the metric); then come "
        "`worst_sample`, `score` and `missing_outputs`. --tolerance adds `met` and `caveats`; --steps adds "
        "`steps` and "
        "`first_changed_step`.\n\n"
        "`quantisers` has `node`, `clipped`, `levels` and `error` for each that a computed value passes "
        "through. `fused_error` and `fix_effect`'s `after_fused` are with ONNX Runtime's fusions. "
        "--rank adds `ranking`, with `node`, `error` (by the metric) and `group`: above 1, the "
        "error is that of so many together. With --all each is tried alone.\n\n"
        "  mantissa measure encoder.onnx --as f16 --inputs encoder-inputs.npz\n"
        "  mantissa apply encoder.onnx convert --to f16 -o half.onnx\n"
        "  mantissa measure half.onnx --against encoder.onnx",
    .params = params,
    .run = run,
};
