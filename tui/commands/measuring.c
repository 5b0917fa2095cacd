#include "tui/commands/measuring.h"

#include "core/graph/query.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

enum { MOST_OUTPUTS_SHOWN = 5 };

mt_input_options mt_call_inputs(const mt_call *call)
{
    mt_arena *arena = &call->session->arena;
    const char *path = mt_args_text(call->args, "--inputs");
    mt_input_options inputs = {
        .path = path ? mt_arena_strdup(arena, path) : NULL,
        .shapes = mt_args_all(arena, call->args, "--shape"),
        .seed = (uint64_t)mt_args_int(call->args, "--seed", 0),
    };
    for (size_t i = 0; i < inputs.shapes.count; i++)
        inputs.shapes.items[i] = mt_arena_strdup(arena, inputs.shapes.items[i]);
    return inputs;
}

mt_measure_setup mt_call_setup(const mt_call *call)
{
    static const mt_param input_params[] = {MT_INPUT_PARAMS, {0}};
    mt_args chosen = {0};
    for (size_t i = 0; i < call->args->count; i++)
        if (mt_params_option((const mt_param *const[]){input_params, NULL}, call->args->items[i].param->name))
            MT_PUSH(call->arena, chosen, call->args->items[i]);
    mt_arena *arena = &call->session->arena;
    const char *against = mt_args_text(call->args, "--against");
    return (mt_measure_setup){
        .options.inputs = mt_call_inputs(call),
        .input_args = chosen.count ? mt_args_line(arena, &chosen) : NULL,
        .against = against ? mt_arena_strdup(arena, against) : NULL,
    };
}

mt_short_text mt_error_text(double error, bool exact)
{
    mt_short_text text = {"-"};
    if (!isnan(error))
        snprintf(text.chars, sizeof text.chars, "%s%.2g", exact ? "" : "~", error);
    return text;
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
    mt_json_text(reply->json, "failure", measurement->failure);
    if (measurement->failure)
        mt_say(reply, "The rounded run stopped early. %s", measurement->failure);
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

static void json_figure(json_t *object, const char *key, double number, bool known)
{
    if (known)
        mt_json_number(object, key, number);
    else
        mt_json_null(object, key);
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
    json_figure(object, "error", error_of(measurement, value), !isnan(error_of(measurement, value)));
    if (!measured)
        return object;
    mt_json_bool(object, "exact", measured->exact);
    mt_json_number(object, "added_error", measured->added_error);
    mt_json_text(object, "rounded_to", measured->rounded_to ? mt_dtype_name(measured->rounded_to) : NULL);
    json_figure(object, "min", measured->min, measured->min <= measured->max);
    json_figure(object, "max", measured->max, measured->min <= measured->max);
    json_figure(object, "reference_peak", measured->reference_peak, !isnan(measured->reference_peak));
    mt_json_count(object, "count", measured->count);
    mt_json_count(object, "nan", measured->nan);
    mt_json_count(object, "inf", measured->inf);
    mt_json_count(object, "overflow", measured->loss.overflow);
    mt_json_count(object, "underflow", measured->loss.underflow);
    return object;
}

void mt_reply_outputs(const mt_call *call, const mt_measurement *measurement)
{
    mt_id_list outputs = measurement->outputs;
    json_t *list = mt_json_array(call->reply->json, "outputs");
    mt_table table = {.reply = call->reply, .right = MT_MEASURED_RIGHT};
    mt_table_row(&table, MT_MEASURED_HEADING, "Output");
    size_t hidden = 0;
    bool worst_shown = false;
    for (size_t i = 0; i < outputs.count; i++) {
        const mt_value *output = mt_graph_value(measurement->graph, outputs.items[i]);
        mt_json_measured(call->arena, list, measurement, output);
        bool is_worst = !worst_shown && error_of(measurement, output) == measurement->output_error;
        worst_shown |= is_worst;
        if (i < MOST_OUTPUTS_SHOWN || is_worst)
            mt_measured_row(&table, measurement, output);
        else
            hidden++;
    }
    mt_say_blank(call->reply);
    mt_table_end(&table);
    if (hidden)
        mt_say(call->reply, "and %zu more, none worse", hidden);
}
