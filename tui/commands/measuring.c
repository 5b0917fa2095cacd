#include "tui/commands/measuring.h"

#include "core/graph/query.h"
#include "core/runtime/arrays.h"
#include "passes/measure/steps.h"
#include "tui/commands/device.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#define USUAL_TOLERANCE 0.01

static const char *lasting_text(const mt_call *call, const char *name)
{
    const char *text = mt_args_text(call->args, name);
    return text ? mt_arena_strdup(&call->session->arena, text) : NULL;
}

static mt_input_options input_options(const mt_call *call)
{
    mt_arena *arena = &call->session->arena;
    mt_input_options inputs = {
        .path = lasting_text(call, "--inputs"),
        .shapes = mt_args_all(arena, call->args, "--shape"),
        .seed = (uint64_t)mt_args_int(call->args, "--seed", 0),
    };
    for (size_t i = 0; i < inputs.shapes.count; i++)
        inputs.shapes.items[i] = mt_arena_strdup(arena, inputs.shapes.items[i]);
    return inputs;
}

static mt_status check_numbers(const mt_args *args, mt_error *err)
{
    int64_t steps = mt_args_int(args, "--steps", 1);
    double tolerance = mt_args_number(args, "--tolerance", 0);
    double headroom = mt_args_number(args, "--headroom", MT_USUAL_HEADROOM);
    if (steps < 1 || steps > MT_MOST_STEPS)
        return mt_fail(err, MT_ERR_USAGE, "--steps must be from 1 to %d", MT_MOST_STEPS);
    if (!(mt_args_number(args, "--time-limit", 1) > 0))
        return mt_fail(err, MT_ERR_USAGE, "--time-limit must be above 0");
    if (!(headroom >= 1 && isfinite(headroom)))
        return mt_fail(err, MT_ERR_USAGE, "--headroom is a finite factor of 1 or more, such as 4");
    if (!(tolerance >= 0 && isfinite(tolerance)))
        return mt_fail(err, MT_ERR_USAGE, "--tolerance is a finite error of 0 or more, such as 0.01");
    return MT_OK;
}

/* A real run alone decides, so its yes must not pass for another back end's. */
static mt_status check_judge(const mt_args *args, mt_error *err)
{
    const char *provider = mt_args_text(args, "--on"), *backend = mt_args_text(args, "--for");
    if (provider && backend && strncasecmp(provider, backend, strlen(backend)) != 0)
        return mt_fail(err, MT_ERR_USAGE,
                       "the run --on %s would decide, and --for %s would not be checked; give one of them",
                       provider, backend);
    return MT_OK;
}

mt_status mt_call_setup(const mt_call *call, bool gated, mt_measure_setup *out, mt_error *err)
{
    static const mt_param input_params[] = {MT_INPUT_PARAMS, {0}};
    MT_TRY(check_numbers(call->args, err));
    if (gated)
        MT_TRY(check_judge(call->args, err));
    mt_args chosen = {0};
    for (size_t i = 0; i < call->args->count; i++)
        if (mt_params_option((const mt_param *const[]){input_params, NULL}, call->args->items[i].param->name))
            MT_PUSH(call->arena, chosen, call->args->items[i]);
    mt_args of_samples = {0};
    for (size_t i = 0; i < chosen.count; i++)
        if (strcmp(chosen.items[i].param->name, "--for") != 0 &&
            strcmp(chosen.items[i].param->name, "--on") != 0)
            MT_PUSH(call->arena, of_samples, chosen.items[i]);
    const char *against = lasting_text(call, "--against");
    *out = (mt_measure_setup){
        .options.inputs = input_options(call),
        .options.backend = mt_backend_named(mt_args_text(call->args, "--for")),
        .options.goal = {mt_metric_named(mt_args_text(call->args, "--metric")),
                         lasting_text(call, "--output"),
                         mt_args_number(call->args, "--tolerance", USUAL_TOLERANCE),
                         mt_args_number(call->args, "--headroom", MT_USUAL_HEADROOM)},
        .options.provider = lasting_text(call, "--on"),
        .options.steps = (size_t)mt_args_int(call->args, "--steps", 0),
        .options.state = lasting_text(call, "--state"),
        .options.seconds = mt_args_number(call->args, "--time-limit", 0),
        .options.gated = gated,
        .options.saved = against && mt_path_holds_arrays(against) ? against : NULL,
        .input_args = chosen.count ? mt_args_line(&call->session->arena, &chosen) : NULL,
        .sample_args = mt_args_line(&call->session->arena, &of_samples),
        .against = against,
    };
    if (call->session->on_screen && out->options.backend)
        call->session->backend = out->options.backend;
    return MT_OK;
}

mt_short_text mt_error_text(double error, bool exact)
{
    mt_short_text text = {"-"};
    if (!isnan(error))
        snprintf(text.chars, sizeof text.chars, "%s%.2g", exact ? "" : "~", error);
    return text;
}

bool mt_outputs_were_compared(const mt_measurement *measurement)
{
    return !measurement->failure && !isnan(measurement->score) && !mt_outputs_are_empty(measurement);
}

const char *mt_arithmetic_text(mt_arena *arena, const mt_measurement *measurement)
{
    static const char *const grounds[] = {[MT_AS_READ] = "read in its source, not run",
                                          [MT_AS_RUN] = "as probed",
                                          [MT_AS_FEARED] = "the worst case"};
    const mt_backend *backend = measurement->backend;
    if (measurement->provider)
        return mt_arena_printf(arena, "%s, where it really ran", measurement->provider);
    if (!backend)
        return "sums in f32, as on a CPU or with CUDA";
    return mt_arena_printf(arena, "%s (%s), with %s", backend->name, grounds[backend->arithmetic_evidence],
                           backend->arithmetic);
}

void mt_reply_inputs(const mt_call *call, const mt_measurement *measurement, const mt_input_options *inputs)
{
    mt_reply *reply = call->reply;
    if (!measurement->input_summary[0])
        mt_say(reply, "The model takes no inputs.");
    else if (!inputs->path)
        mt_say(reply, "Made-up inputs: %s. Real ones (--inputs) may fare worse.", measurement->input_summary);
    else if (measurement->samples > 1)
        mt_say(reply, "Inputs: %zu samples from %s, the first with %s", measurement->samples, inputs->path,
               measurement->input_summary);
    else
        mt_say(reply, "Inputs from %s: %s", inputs->path, measurement->input_summary);
    mt_json_bool(reply->json, "made_up_inputs", measurement->made_up_inputs);
    mt_json_count(reply->json, "samples", measurement->samples);
    mt_json_count(reply->json, "runs", measurement->runs);
    mt_json_text(reply->json, "runtime", measurement->runtime_version);

    json_t *notes = mt_json_array(reply->json, "notes");
    for (size_t i = 0; i < measurement->notes.count; i++) {
        mt_say(reply, "%s", measurement->notes.items[i]);
        mt_json_text(notes, NULL, measurement->notes.items[i]);
    }
    mt_json_text(reply->json, "for", measurement->backend ? measurement->backend->name : NULL);
    mt_json_text(reply->json, "failure", measurement->failure);
    if (measurement->failure)
        mt_say(reply, "The %s. %s",
               measurement->provider || measurement->backend ? "model does not run"
                                                             : "rounded run stopped early",
               measurement->failure);
    mt_reply_placement(call, measurement);
}

static double error_of(const mt_measurement *measurement, const mt_value *value)
{
    const mt_measured *measured = measurement->values[value->id];
    return measured ? measured->error : measurement->failure ? INFINITY : NAN;
}

void mt_measured_row(mt_table *table, const mt_measurement *measurement, const mt_value *value)
{
    const mt_measured *measured = measurement->values[value->id];
    const char *type = mt_type_name(&table->reply->arena, value->type);
    if (measured && measured->rounded_to)
        type = mt_dtype_name(measured->rounded_to);
    if (!measured) {
        mt_table_row(table, "%s\t%s\t%s\t\t\t\t", value->name, type ? type : "?",
                     mt_error_text(error_of(measurement, value), true).chars);
        return;
    }
    bool has_range = measured->min <= measured->max;
    mt_table_row(table, "%s\t%s\t%s\t%s\t%s\t%" PRIu64 "\t%" PRIu64, value->name, type ? type : "?",
                 mt_error_text(measured->error, measured->exact).chars,
                 has_range ? mt_number_text(measured->min).chars : "-",
                 has_range ? mt_number_text(measured->max).chars : "-", measured->nan, measured->inf);
}

void mt_json_figure(json_t *object, const char *key, double number)
{
    if (isnan(number))
        mt_json_null(object, key);
    else
        mt_json_number(object, key, number);
}

static void json_shape(json_t *object, const mt_type *type)
{
    if (!type || mt_type_rank(type) == MT_RANK_UNKNOWN) {
        mt_json_null(object, "shape");
        return;
    }
    json_t *sizes = mt_json_array(object, "shape");
    for (int32_t i = 0; i < type->rank; i++)
        mt_json_int(sizes, NULL, type->dims[i].size);
}

json_t *mt_json_measured(mt_arena *arena, json_t *list, const mt_measurement *measurement,
                         const mt_value *value)
{
    json_t *object = mt_json_object(list, NULL);
    if (!object)
        return NULL;
    const mt_measured *measured = measurement->values[value->id];
    mt_json_text(object, "name", value->name);
    mt_json_text(object, "scope", mt_scope_path(arena, measurement->graph, value->scope));
    mt_json_text(object, "dtype", mt_type_name(arena, value->type));
    mt_json_figure(object, "error", error_of(measurement, value));
    json_shape(object, !measured ? NULL : measured->shape || !value->tensor ? measured->shape : value->type);
    if (!measured)
        return object;
    mt_json_bool(object, "exact", measured->exact);
    mt_json_number(object, "added_error", measured->added_error);
    mt_json_text(object, "rounded_to", measured->rounded_to ? mt_dtype_name(measured->rounded_to) : NULL);
    mt_json_figure(object, "min", measured->min <= measured->max ? measured->min : NAN);
    mt_json_figure(object, "max", measured->min <= measured->max ? measured->max : NAN);
    mt_json_figure(object, "reference_peak", measured->reference_peak);
    if (measured->sum_terms) {
        mt_json_count(object, "sum_terms", measured->sum_terms);
        mt_json_figure(object, "sum_peak", measured->sum_peak > 0 ? measured->sum_peak : NAN);
        mt_json_figure(object, "sum_error", measured->sums_narrow ? measured->sum_error : NAN);
    }
    if (measured->conduct.kind) {
        mt_json_text(object, "conduct", mt_conduct_name(measured->conduct.kind));
        mt_json_number(object, "node_error", measured->conduct.error);
    }
    mt_json_count(object, "count", measured->count);
    mt_json_count(object, "nan", measured->nan);
    mt_json_count(object, "inf", measured->inf);
    mt_json_count(object, "overflow", measured->loss.overflow);
    mt_json_count(object, "underflow", measured->loss.underflow);
    return object;
}
