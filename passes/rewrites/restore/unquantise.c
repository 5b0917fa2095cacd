/* The edit. Each value of codes that a restored site made or read gets a wide one beside it, and each node
 * that gave numbers from codes becomes an Identity of that, so that ids hold until the end. Then those go,
 * with all that nothing reads any more. */
#include "core/analysis/match.h"
#include "core/analysis/product.h"
#include "core/graph/build.h"
#include "core/graph/imports.h"
#include "core/graph/order.h"
#include "core/infer/infer.h"
#include "core/ops/domains.h"
#include "passes/rewrites/manual/manual.h"
#include "passes/rewrites/restore/parts.h"

#include <math.h>

enum { CLIP_INPUTS_OPSET = 11 };

typedef struct {
    mt_arena *arena;
    const mt_origins *origins;
    const mt_graph *graph;
    mt_edit *edit;
    mt_switches *switches;
    bool *chosen;      /* by node */
    mt_value_id *wide; /* by the value of codes */
    mt_id_list copies; /* nodes that became an Identity */
    mt_id_list loose;  /* values that lost a reader */
} restorer;

static const mt_value *drafted(const restorer *r, mt_value_id id)
{
    return mt_graph_value(mt_edit_draft(r->edit), id);
}

static void set_inputs(restorer *r, const mt_node *node, mt_ids inputs)
{
    for (size_t slot = 0; slot < node->input_count; slot++)
        MT_PUSH(r->arena, r->loose, node->inputs[slot]);
    mt_edit_set_inputs(r->edit, node->id, inputs);
}

static void become_copy(restorer *r, const mt_node *node, mt_value_id source)
{
    mt_standard_import(r->edit, node->scope);
    mt_edit_set_op(r->edit, node->id, "", "Identity");
    for (size_t i = 0; i < node->attr_count; i++)
        mt_edit_remove_attr(r->edit, node->id, node->attrs[i].name);
    set_inputs(r, node, MT_IDS(source));
    MT_PUSH(r->arena, r->copies, node->id);
}

static mt_value_id clamped(restorer *r, mt_place place, mt_value_id id, mt_dtype dtype, mt_span clamp)
{
    if (clamp.low == -INFINITY && clamp.high == INFINITY)
        return id;
    const char *hint = mt_arena_printf(r->arena, "%s_activated", drafted(r, id)->name);
    mt_standard_import(r->edit, place.scope);
    if (clamp.low == 0 && clamp.high == INFINITY)
        return mt_build_op(r->edit, place, "Relu", MT_IDS(id), MT_NO_ATTRS, hint);
    if (mt_standard_opset(r->graph, place.scope) < CLIP_INPUTS_OPSET)
        return mt_build_op(
            r->edit, place, "Clip", MT_IDS(id),
            MT_ATTRS(mt_attr_float("min", (float)clamp.low), mt_attr_float("max", (float)clamp.high)), hint);
    mt_arena *arena = mt_edit_arena(r->edit);
    mt_value_id low = mt_build_constant(r->edit, place, mt_arena_printf(r->arena, "%s_min", hint),
                                        mt_tensor_scalar(arena, dtype, clamp.low));
    mt_value_id high = mt_build_constant(r->edit, place, mt_arena_printf(r->arena, "%s_max", hint),
                                         mt_tensor_scalar(arena, dtype, clamp.high));
    return mt_build_op(r->edit, place, "Clip", MT_IDS(id, low, high), MT_NO_ATTRS, hint);
}

static mt_value_id switched(restorer *r, mt_place place, const mt_node *site, mt_value_id id,
                            mt_rounder rounder)
{
    if (!r->switches)
        return id;
    mt_standard_import(r->edit, place.scope);
    id = mt_build_op(r->edit, place, "Identity", MT_IDS(id), MT_NO_ATTRS, drafted(r, id)->name);
    MT_PUSH(r->arena, *r->switches, (mt_switch){site->id, id, .rounder = rounder});
    return id;
}

/* What takes the place of the codes that a site makes from `id`. */
static mt_value_id unrounded(restorer *r, mt_place place, const mt_quant *quant, mt_value_id id,
                             mt_dtype dtype)
{
    mt_rounder rounder = {0};
    if (r->switches && !mt_rounder_of(r->arena, r->graph, quant, &rounder))
        rounder.element = MT_UNKNOWN;
    id = clamped(r, place, id, dtype ? dtype : MT_F32, mt_origin_clamp(r->origins, quant->node));
    return switched(r, place, quant->node, id, rounder);
}

static mt_value_id add_weight(restorer *r, const mt_node *site, const mt_value *codes, mt_dtype dtype)
{
    const mt_weight_origin *origin = &r->origins->weights[codes->id];
    mt_arena *arena = mt_edit_arena(r->edit);
    const mt_tensor *tensor = mt_tensor_derive(arena, origin->wide, dtype, NULL);
    if (r->switches) {
        mt_edit_need_ir(r->edit, 4);
        mt_value_id id = mt_edit_add_value(r->edit, MT_MAIN, origin->name, NULL);
        mt_edit_set_tensor(r->edit, id, tensor);
        MT_PUSH(r->arena, *r->switches, (mt_switch){site->id, id, origin->narrow});
        return id;
    }
    mt_value_id *shared = &r->wide[codes->id];
    if (!*shared || mt_value_dtype(drafted(r, *shared)) != dtype)
        *shared = mt_build_constant(r->edit, mt_edit_after_value(r->edit, codes->id), origin->name,
                                    r->origins->copies ? mt_tensor_copy(arena, tensor) : tensor);
    return *shared;
}

/* `codes` as wide numbers, from `source`, which stands for the codes that they were moved from. */
static mt_value_id moved(restorer *r, const mt_node *reader, const mt_value *codes, const mt_value *from,
                         mt_value_id source)
{
    if (codes == from)
        return source;
    const mt_node *mover = mt_value_producer(r->graph, codes);
    mt_value_id *inputs = mt_arena_copy(r->arena, mover->inputs, mover->input_count, sizeof *inputs);
    inputs[0] = moved(r, reader, mt_node_input(r->graph, mover, 0), from, source);
    mt_value_id *outputs = MT_NEW_ARRAY(r->arena, mt_value_id, mover->output_count);
    for (size_t slot = 0; slot < mover->output_count; slot++)
        outputs[slot] = mt_edit_add_value(r->edit, reader->scope,
                                          mt_arena_printf(r->arena, "%s_wide", codes->name), NULL);
    mt_edit_add_node(r->edit, mt_edit_before(r->edit, reader->id),
                     &(mt_node_spec){mover->op, mover->domain, .inputs = {inputs, mover->input_count},
                                     .outputs = {outputs, mover->output_count},
                                     .attrs = {mover->attrs, mover->attr_count}});
    return outputs[codes->slot];
}

mt_value_id mt_build_decoder(mt_edit *edit, mt_place place, const mt_quant *quant, const char *hint)
{
    const mt_value_id inputs[] = {quant->codes->id, quant->scale->id,
                                  quant->zero_point ? quant->zero_point->id : MT_NONE};
    return mt_build_op(edit, place, "DequantizeLinear", (mt_ids){inputs, quant->zero_point ? 3 : 2},
                       MT_NO_ATTRS, hint);
}

/* The numbers that a node's codes stand for, as `dtype`. */
static mt_value_id numbers_of(restorer *r, const mt_quant *quant, mt_dtype dtype)
{
    const mt_value *source = mt_codes_source(r->graph, quant);
    mt_place place = mt_edit_before(r->edit, quant->node->id);
    if (source->tensor)
        return moved(r, quant->node, quant->codes, source, add_weight(r, quant->node, source, dtype));
    mt_quant made;
    bool is_encoded = mt_makes_codes(r->graph, mt_value_producer(r->graph, source), source, &made) &&
                      made.role == MT_QUANT_ENCODES;
    mt_value_id id = r->wide[source->id];
    if (!id && is_encoded && made.wide)
        id = r->wide[source->id] = unrounded(r, mt_edit_before(r->edit, made.node->id), &made, made.wide->id,
                                             mt_value_dtype(made.wide));
    if (!id)
        return mt_build_decoder(r->edit, place, quant,
                                mt_arena_printf(r->arena, "%s_wide", quant->codes->name));
    id = moved(r, quant->node, quant->codes, source, id);
    mt_dtype has = is_encoded ? mt_value_dtype(made.wide) : dtype;
    return has && has != dtype ? mt_build_cast(r->edit, place, id, dtype) : id;
}

static mt_dtype wide_type(const restorer *r, const mt_node *node)
{
    mt_dtype dtype = mt_value_dtype(mt_node_output(r->graph, node, 0));
    mt_quant quant;
    if (!mt_is_compute_type(dtype) && mt_quant_at(r->graph, node, 0, &quant))
        dtype = mt_value_dtype(quant.scale);
    return mt_is_compute_type(dtype) ? dtype : MT_F32;
}

/* Its codes are still made, for as long as something reads them. */
static void encode_result(restorer *r, mt_place place, const mt_quant *result, mt_value_id id, mt_dtype dtype)
{
    id = r->wide[result->codes->id] = unrounded(r, place, result, id, dtype);
    mt_value_id zero = result->zero_point
                           ? result->zero_point->id
                           : mt_build_constant(r->edit, place, "zero_point",
                                               mt_tensor_scalar(mt_edit_arena(r->edit), result->element, 0));
    mt_edit_add_node(r->edit, place,
                     &(mt_node_spec){"QuantizeLinear", .inputs = MT_IDS(id, result->scale->id, zero),
                                     .outputs = MT_IDS(result->codes->id)});
    MT_PUSH(r->arena, r->loose, result->codes->id);
}

static void widen_operator(restorer *r, const mt_node *node)
{
    const mt_wide_form *form = mt_wide_form_of(node);
    const mt_node *end = mt_wide_form_end(r->graph, node);
    mt_dtype dtype = wide_type(r, end);
    mt_id_list inputs = mt_wide_form_slots(r->arena, node);
    mt_quant quant;
    mt_standard_import(r->edit, node->scope);
    for (size_t i = 0; i < inputs.count; i++) {
        size_t slot = inputs.items[i];
        inputs.items[i] = slot >= node->input_count                        ? MT_NONE
                          : mt_quant_read_by(r->graph, node, slot, &quant) ? numbers_of(r, &quant, dtype)
                                                                           : node->inputs[slot];
    }
    if (form->rounds_input && inputs.items[0])
        inputs.items[0] = switched(r, mt_edit_before(r->edit, node->id), node, inputs.items[0],
                                   (mt_rounder){MT_U8, MT_SATURATE});
    mt_take_wide_form(r->edit, node);
    set_inputs(r, node, (mt_ids){inputs.items, inputs.count});

    const mt_value *output = mt_node_output(r->graph, node, 0);
    const mt_value *bias = form->bias ? mt_node_input(r->graph, node, (size_t)form->bias) : NULL;
    bool gives_codes = mt_makes_codes(r->graph, node, output, &quant);
    if (end == node && !bias && !gives_codes)
        return;
    mt_value_id result = mt_build_detach_output(r->edit, node->id, 0, dtype);
    mt_place place = mt_edit_after(r->edit, node->id);
    if (gives_codes)
        encode_result(r, place, &quant, result, dtype);
    else if (bias)
        mt_edit_add_node(
            r->edit, place,
            &(mt_node_spec){"Add", .inputs = MT_IDS(result, bias->id), .outputs = MT_IDS(output->id)});
    else
        become_copy(r, end, result);
}

void mt_fence_layer(mt_edit *edit, mt_node_id id)
{
    const mt_graph *draft = mt_edit_draft(edit);
    const mt_node *node = mt_graph_node(draft, id);
    if (!mt_is_product(node) || mt_node_is(node, "MatMul") ||
        !mt_is_dequantize(mt_input_producer(draft, node, 0)))
        return;
    const mt_value *input = mt_node_input(draft, node, 0), *result = mt_node_output(draft, node, 0);
    const mt_node *next = result ? mt_first_reader(draft, result, NULL) : NULL;
    mt_quant quant;
    if (mt_node_has(next, MT_RECTIFIES | MT_CLAMPS))
        result = mt_node_output(draft, next, 0);
    if (mt_quant_of_wide(draft, result, &quant))
        mt_edit_set_input(edit, id, 0,
                          mt_build_op(edit, mt_edit_before(edit, id), "Sum", MT_IDS(input->id), MT_NO_ATTRS,
                                      mt_arena_printf(mt_edit_arena(edit), "%s_fenced", input->name)));
}

/* One that stood by a quantiser which has gone. */
static bool is_idle_fence(const restorer *r, const mt_node *node)
{
    const mt_graph *draft = mt_edit_draft(r->edit);
    mt_quant quant;
    if (!mt_is_fence(node) || !mt_graph_node(draft, node->id))
        return false;
    if (mt_is_dequantize(mt_input_producer(r->graph, node, 0)))
        return !mt_is_dequantize(mt_input_producer(draft, node, 0));
    return mt_quant_of_wide(r->graph, mt_node_output(r->graph, node, 0), &quant) &&
           !mt_graph_node(draft, quant.node->id);
}

static void restore_node(restorer *r, const mt_node *node)
{
    mt_quant quant;
    if (!mt_quant_at(r->graph, node, 0, &quant))
        return;
    if (quant.role == MT_QUANT_DECODES) {
        const mt_value *source = mt_codes_source(r->graph, &quant);
        mt_quant made;
        bool follows = r->chosen[source->producer] &&
                       mt_makes_codes(r->graph, mt_value_producer(r->graph, source), source, &made);
        if (quant.wide && (follows || r->chosen[node->id]))
            become_copy(r, node, numbers_of(r, &quant, wide_type(r, node)));
    } else if (r->chosen[node->id] && quant.role == MT_QUANT_ROUNDS) {
        become_copy(
            r, node,
            unrounded(r, mt_edit_before(r->edit, node->id), &quant, quant.wide->id, wide_type(r, node)));
    } else if (r->chosen[node->id] && quant.role != MT_QUANT_ENCODES) {
        widen_operator(r, node);
    }
}

static bool is_read(const restorer *r, const mt_node *node)
{
    for (size_t slot = 0; slot < node->output_count; slot++)
        if (node->outputs[slot] && mt_value_is_used(drafted(r, node->outputs[slot])))
            return true;
    return false;
}

static void drop_loose(restorer *r)
{
    while (r->loose.count) {
        const mt_value *value = drafted(r, r->loose.items[--r->loose.count]);
        if (!value || mt_value_is_used(value))
            continue;
        const mt_node *node = mt_value_producer(mt_edit_draft(r->edit), value);
        if (value->tensor) {
            mt_build_drop_unused_weight(r->edit, value->id);
        } else if (!mt_value_is_defined(value)) {
            mt_edit_remove_value(r->edit, value->id);
        } else if (node && !is_read(r, node)) {
            for (size_t slot = 0; slot < node->input_count; slot++)
                MT_PUSH(r->arena, r->loose, node->inputs[slot]);
            mt_edit_remove_node(r->edit, node->id);
        }
    }
}

static void fence_readers(restorer *r, mt_value_id weight)
{
    for (size_t i = 0; drafted(r, weight) && i < drafted(r, weight)->use_count; i++)
        mt_fence_layer(r->edit, drafted(r, weight)->uses[i].node);
}

void mt_restore_sites(mt_arena *arena, const mt_origins *origins, mt_edit *edit, mt_id_list sites,
                      mt_switches *switches)
{
    const mt_graph *graph = origins->graph;
    restorer r = {arena,
                  origins,
                  graph,
                  edit,
                  switches,
                  MT_NEW_ARRAY(arena, bool, mt_graph_node_limit(graph)),
                  MT_NEW_ARRAY(arena, mt_value_id, mt_graph_value_limit(graph))};
    for (size_t i = 0; i < sites.count; i++)
        r.chosen[sites.items[i]] = true;
    mt_id_list order = mt_sort_graph(arena, graph);
    for (size_t i = 0; i < order.count; i++)
        restore_node(&r, mt_graph_node(graph, order.items[i]));
    drop_loose(&r);
    MT_EACH_NODE (node, graph)
        if (is_idle_fence(&r, node))
            become_copy(&r, node, node->inputs[0]);
    for (size_t i = 0; i < r.copies.count && !switches; i++) {
        const mt_node *copy = mt_graph_node(mt_edit_draft(edit), r.copies.items[i]);
        if (copy)
            mt_short_circuit(&(mt_rewrite){.edit = edit, .scratch = arena}, copy->id, copy->inputs[0]);
    }
    MT_EACH_VALUE (codes, graph)
        if (codes->tensor)
            fence_readers(&r, r.wide[codes->id]);
    for (size_t i = 0; i < sites.count; i++) { /* those that rounded a wide weight on every run */
        const mt_node *site = mt_graph_node(graph, sites.items[i]);
        if (mt_is_quantize(site) && mt_node_input(graph, site, 0)->tensor)
            fence_readers(&r, site->inputs[0]);
    }
    static const char *const domains[] = {MT_MICROSOFT, MT_TENSORRT, MT_GRAPHCORE};
    for (size_t i = 0; i < MT_COUNT(domains) && sites.count; i++)
        mt_drop_unused_import(edit, domains[i]);
}

const mt_graph *mt_restored(mt_arena *arena, const mt_origins *origins, mt_id_list sites,
                            mt_switches *switches)
{
    mt_edit *edit = mt_edit_begin(arena, origins->graph);
    mt_restore_sites(arena, origins, edit, sites, switches);
    mt_infer_changes(edit, false);
    return mt_graph_owned_by(arena, mt_edit_finish(edit));
}
