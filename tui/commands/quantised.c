#include "tui/commands/quantised.h"

#include "core/diff/compare.h"
#include "core/graph/order.h"
#include "core/graph/query.h"

#include <math.h>

const mt_quantised_weight *mt_quantised_weight_of(mt_arena *arena, const mt_graph *graph,
                                                  const mt_value *weight)
{
    mt_quantised_weight w = {.error = NAN};
    if (!weight->tensor ||
        !(mt_quant_of_codes(graph, weight, &w.quant) || mt_quant_of_wide(graph, weight, &w.quant)) ||
        (w.quant.role == MT_QUANT_DECODES && w.quant.wide &&
         mt_first_reader(graph, w.quant.wide, mt_takes_scale))) /* another weight's scales */
        return NULL;
    w.problem = mt_quant_read(arena, graph, &w.quant, &w.data);
    if (!w.problem) {
        w.levels = mt_count_levels(w.data.codes);
        w.error = w.data.wide ? mt_tensor_compare(w.data.wide, w.data.numbers).error
                              : mt_quant_rounding_error(&w.data);
    }
    return mt_arena_copy(arena, &w, 1, sizeof w);
}

const char *mt_levels_text(mt_arena *arena, const mt_quantised_weight *weight)
{
    mt_levels levels = weight->levels;
    return levels.possible ? mt_arena_printf(arena, "%u of %u", levels.used, levels.possible) : "-";
}

const char *mt_quantised_error_text(mt_arena *arena, const mt_quantised_weight *weight)
{
    return isnan(weight->error)
               ? "-"
               : mt_arena_printf(arena, "%s%.2g", weight->data.wide ? "" : "~", weight->error);
}

static const char *name_of(const mt_value *value)
{
    return value ? value->name : NULL;
}

void mt_json_quantised(json_t *object, const mt_quantised_weight *weight)
{
    const mt_quant *quant = &weight->quant;
    mt_json_text(object, "format", mt_quant_format_name(quant));
    mt_json_int(object, "block", quant->block);
    mt_json_text(object, "scale", name_of(quant->scale));
    mt_json_text(object, "second_scale", name_of(quant->second_scale));
    mt_json_text(object, "zero_point", name_of(quant->zero_point));
    mt_json_text(object, "problem", weight->problem);
    if (weight->problem)
        return;
    if (weight->data.recipe.slicing.length)
        mt_json_int(object, "axis", mt_quant_axis(quant, weight->data.codes->rank));
    else
        mt_json_null(object, "axis");
    if (weight->levels.possible)
        mt_json_count(object, "levels", weight->levels.used);
    if (!isnan(weight->error))
        mt_json_number(object, weight->data.wide ? "error" : "estimated_error", weight->error);
}

static void add_part(mt_text *text, const char *what, const mt_value *value)
{
    if (value)
        mt_text_printf(text, ", %s '%s'", what, value->name);
}

void mt_say_quantised(const mt_call *call, const mt_quantised_weight *weight)
{
    const mt_quant *quant = &weight->quant;
    mt_text parts = {.arena = call->arena};
    add_part(&parts, "scale", quant->scale);
    add_part(&parts, "times", quant->second_scale);
    add_part(&parts, "zero point", quant->zero_point);
    mt_say_blank(call->reply);
    mt_say(call->reply, "Quantised as %s%s", mt_quant_text(call->arena, quant), mt_text_string(&parts));
    if (weight->problem)
        mt_say(call->reply, "Its numbers are not known: %s", weight->problem);
    else
        mt_say(call->reply, "It stands for %s%s  levels %s  error %s",
               mt_tensor_brief(call->arena, weight->data.numbers), quant->transposed ? ", transposed" : "",
               mt_levels_text(call->arena, weight), mt_quantised_error_text(call->arena, weight));
    if (!weight->data.wide && !isnan(weight->error))
        mt_say(call->reply, MT_ESTIMATE_LEGEND);
}
