#include "tui/views/model/numbers.h"

#include "core/analysis/constant.h"
#include "core/diff/match.h"
#include "core/graph/query.h"
#include "passes/measure/runnable.h"
#include "passes/rewrites/rescale/shifted.h"
#include "passes/rewrites/restore/restore.h"
#include "tui/views/model/quantisers.h"

static const mt_value *stored(const mt_graph *graph, const mt_value *value)
{
    const mt_value *source = mt_constant_of(graph, value, MT_COPIES | MT_CASTS | MT_OR_DEFAULT).source;
    return source && source->tensor ? source : value && value->tensor ? value : NULL;
}

const mt_value *mt_weight_under(const mt_graph *graph, const mt_value *value)
{
    mt_quant decoder, encoder;
    if (!mt_quant_at(graph, mt_value_producer(graph, value), 0, &decoder) || decoder.role != MT_QUANT_DECODES)
        return stored(graph, value);
    if (stored(graph, decoder.codes))
        return stored(graph, decoder.codes);
    bool encodes_weight = mt_quant_of_codes(graph, decoder.codes, &encoder) &&
                          encoder.role == MT_QUANT_ENCODES && stored(graph, encoder.wide);
    return encodes_weight ? decoder.codes : NULL;
}

static void add_once(mt_arena *arena, mt_id_list *list, const mt_value *value)
{
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i] == value->id)
            return;
    MT_PUSH(arena, *list, value->id);
}

static void add_measured(mt_arena *arena, mt_id_list *list, const mt_measurement *measurement,
                         const mt_value *value)
{
    if (measurement && value && measurement->values[value->id] && !mt_weight_under(measurement->graph, value))
        add_once(arena, list, value);
}

mt_id_list mt_node_numbers(mt_arena *arena, const mt_graph *graph, const mt_node *node,
                           const mt_measurement *measurement)
{
    mt_id_list list = {0};
    for (size_t slot = 0; slot < node->output_count; slot++) {
        const mt_value *output = mt_node_output(graph, node, slot), *weight = mt_weight_under(graph, output);
        if (weight)
            add_once(arena, &list, weight);
        add_measured(arena, &list, measurement, output);
    }
    mt_id_list weights = {0};
    for (size_t slot = 0; slot < node->input_count; slot++) {
        mt_quant quant;
        const mt_value *weight = mt_weight_behind(graph, node, slot, &quant) && quant.codes
                                     ? quant.codes
                                     : mt_weight_under(graph, mt_node_input(graph, node, slot));
        if (!weight)
            continue;
        MT_PUSH(arena, weights, weight->id);
        if (mt_value_elements(weight) > mt_value_elements(mt_graph_value(graph, weights.items[0]))) {
            weights.items[weights.count - 1] = weights.items[0];
            weights.items[0] = weight->id;
        }
    }
    for (size_t i = 0; i < weights.count; i++)
        add_once(arena, &list, mt_graph_value(graph, weights.items[i]));
    for (size_t slot = 0; slot < node->input_count; slot++)
        add_measured(arena, &list, measurement, mt_node_input(graph, node, slot));
    return list;
}

static const char *unreadable(const mt_tensor *tensor)
{
    const char *problem = tensor ? mt_tensor_verify(tensor) : "it is not stored";
    return problem                       ? problem
           : !mt_tensor_readable(tensor) ? "it holds no real numbers"
           : !tensor->count              ? "it is empty"
                                         : NULL;
}

static void set_sides(mt_arena *arena, mt_numbers *numbers, const mt_tensor *model,
                      const mt_tensor *reference)
{
    numbers->sides = mt_sides_of(arena, model, reference);
    if (reference && !numbers->sides.of[MT_SIDE_REFERENCE])
        numbers->note = "The reference has another number of elements.";
}

/* The codes stay as they are stored, and the original is turned to match, which is the cheaper to read so. */
static void add_decoded(mt_arena *arena, const mt_graph *graph, const mt_quant *quant,
                        const mt_graph *original, mt_numbers *out)
{
    const mt_tensor *wide = out->quant.wide;
    bool is_turned = quant->transposed && out->quant.numbers->rank >= 2;
    out->dtype = out->quant.numbers->dtype;
    out->form =
        mt_arena_printf(arena, "%s%s", mt_quant_text(arena, quant), is_turned ? ", stored transposed" : "");
    if (!wide && original != graph) {
        const char *problem = mt_origin_weight(mt_origins_find(arena, graph, original), quant, &wide);
        out->note = problem ? mt_arena_printf(arena, "No reference: %s.", problem) : NULL;
        wide = wide && is_turned ? mt_tensor_transpose(arena, wide) : wide;
    }
    set_sides(arena, out, out->quant.numbers, wide);
}

/* If the weight has been rescaled, so is this. */
static const mt_tensor *counterpart(mt_arena *arena, const mt_graph *graph, const mt_value *weight,
                                    const mt_graph *original)
{
    const mt_value *found = mt_graphs_related(graph, original) ? mt_graph_value(original, weight->id) : NULL;
    if (!found)
        found = mt_graph_value(original, mt_match_graphs(arena, original, graph).values.back[weight->id]);
    if (!found || unreadable(found->tensor))
        return NULL;
    int shift = mt_shift_in_name(weight->name) - mt_shift_in_name(found->name);
    if (!shift || !mt_dtype_is_float(found->tensor->dtype))
        return found->tensor;
    return mt_tensor_shifted(arena, found->tensor, found->tensor->dtype == MT_F64 ? MT_F64 : MT_F32, shift);
}

mt_status mt_weight_numbers(mt_arena *arena, const mt_graph *graph, const mt_value *weight,
                            const mt_graph *original, mt_dtype as, mt_numbers *out, mt_error *err)
{
    *out = (mt_numbers){0};
    mt_quant quant;
    if (mt_quant_of_codes(graph, weight, &quant)) {
        const char *problem = mt_quant_read(arena, graph, &quant, &out->quant);
        if (!problem) {
            add_decoded(arena, graph, &quant, original, out);
            return MT_OK;
        }
        *out = (mt_numbers){.note = mt_arena_printf(arena, "These are only the codes: %s.", problem)};
    }
    const mt_tensor *tensor = weight->tensor;
    if (unreadable(tensor))
        return mt_fail(err, MT_ERR_MODEL, "'%s' cannot be shown: %s", weight->name, unreadable(tensor));
    const mt_tensor *reference = out->note ? NULL : counterpart(arena, graph, weight, original);
    out->form = mt_dtype_name(tensor->dtype);
    if (as && as != tensor->dtype && mt_is_compute_type(tensor->dtype)) {
        out->form = mt_arena_printf(arena, "%s as %s", out->form, mt_dtype_name(as));
        reference = reference ? reference : tensor;
        tensor = mt_tensor_derive(arena, tensor, as, NULL);
    }
    out->dtype = tensor->dtype;
    set_sides(arena, out, tensor, reference == tensor ? NULL : reference);
    return MT_OK;
}

mt_status mt_watched_numbers(mt_arena *arena, const mt_measurement *measurement, const mt_value *value,
                             mt_numbers *out, mt_error *err)
{
    const mt_tensor *tensor = measurement->watched.model;
    if (!tensor || !tensor->count)
        return mt_fail(err, MT_ERR_USAGE, "'%s' %s", value->name,
                       tensor ? "is empty in this run" : "holds no floats, or did not run");
    const mt_measured *measured = measurement->values[value->id];
    mt_dtype dtype = measured && measured->rounded_to ? measured->rounded_to
                     : mt_value_dtype(value)          ? mt_value_dtype(value)
                                                      : tensor->dtype;
    *out = (mt_numbers){.dtype = dtype, .form = mt_dtype_name(dtype)};
    if (!measurement->watched.reference)
        out->note = "The reference has no such value.";
    else if (measurement->watched.parts > 1)
        out->note = "This is the first trip of its loop, or the first part of its sequence.";
    set_sides(arena, out, tensor, measurement->watched.reference);
    return MT_OK;
}

mt_coded_element mt_coded_at(const mt_quant_data *quant, uint64_t element)
{
    const mt_tensor *zeros = quant->recipe.zero_points;
    uint64_t slice = mt_slice_run_at(&quant->recipe.slicing, element, 1).slice;
    return (mt_coded_element){mt_tensor_at(quant->codes, element),
                              zeros ? mt_tensor_at(zeros, zeros->count > 1 ? slice : 0) : 0,
                              mt_tensor_at(quant->recipe.scales, slice)};
}
