#include "passes/measure/device/staged.h"

#include "core/base/progress.h"
#include "core/graph/build.h"
#include "core/graph/query.h"
#include "core/ops/traits.h"

enum { STAGE_NODES = 24, ON_CPU = 0 };

typedef struct {
    mt_value_id stand_in;   /* the input that takes a weight's place */
    mt_value_id wide;       /* its Cast to f32, which serves only */
    uint32_t wide_in;       /* this stretch */
    mt_value_id wide_twins; /* what the provider made of it in f32 */
} value_plan;

typedef struct {
    mt_arena *arena;
    const mt_graph *graph;
    const uint8_t *modes;
    mt_edit *edit;
    mt_twins *twins;
    mt_shadow *shadow;
    value_plan *plans;
    uint32_t *due;
    mt_id_list parts;   /* by node */
    mt_id_list waiting; /* the nodes whose twins are yet to be made */
    mt_place end;       /* of the scope being rebuilt */
    uint32_t stretch;   /* of nodes that will stay together: a stage, or a part of a subgraph */
} builder;

static bool is_compared(const mt_value *value)
{
    return mt_value_dtype(value) == MT_F32 || mt_dtype_is_half(mt_value_dtype(value));
}

bool mt_has_twin(const mt_graph *graph, const mt_node *node)
{
    if (node->body_count || mt_node_has(node, MT_RANDOM | MT_SEQUENCES) || mt_node_is(node, "Constant"))
        return false;
    for (size_t slot = 0; slot < node->input_count; slot++)
        if (node->inputs[slot] && !mt_value_dtype(mt_node_input(graph, node, slot)))
            return false;
    bool gives_floats = false;
    for (size_t slot = 0; slot < node->output_count; slot++)
        gives_floats |= is_compared(mt_node_output(graph, node, slot));
    return gives_floats;
}

mt_dtype mt_half_type_of(const mt_graph *graph, const mt_node *node)
{
    for (size_t i = 0; i < node->output_count + node->input_count; i++) {
        mt_value_id id = i < node->output_count ? node->outputs[i] : node->inputs[i - node->output_count];
        mt_dtype dtype = mt_value_dtype(mt_graph_value(graph, id));
        if (mt_dtype_is_half(dtype))
            return dtype;
    }
    return MT_UNKNOWN;
}

mt_samples mt_feeds_as_declared(mt_arena *arena, const mt_graph *graph, mt_samples feeds)
{
    mt_samples declared = {0};
    for (size_t s = 0; s < feeds.count; s++) {
        mt_sample sample = {.source = feeds.items[s].source};
        for (size_t i = 0; i < feeds.items[s].arrays.count; i++) {
            mt_array array = feeds.items[s].arrays.items[i];
            mt_dtype dtype = mt_type_leaf(mt_graph_resolve(graph, MT_MAIN, array.name)->type);
            if (dtype != array.tensor->dtype)
                array.tensor = mt_tensor_derive(arena, array.tensor, dtype, NULL);
            MT_PUSH(arena, sample.arrays, array);
        }
        MT_PUSH(arena, declared, sample);
    }
    return declared;
}

/* ---- Inputs and weights */

static const char *add_stand_in(builder *b, const mt_value *weight, const mt_type *type, mt_id_list *inputs)
{
    mt_value_id id = b->plans[weight->id].stand_in = mt_edit_add_value(b->edit, MT_MAIN, weight->name, type);
    mt_edit_declare(b->edit, id, type);
    mt_edit_replace_uses(b->edit, weight->id, id);
    MT_PUSH(b->arena, *inputs, id);
    return mt_graph_value(mt_edit_draft(b->edit), id)->name;
}

/* A large weight becomes an input, as in a shadow, so the device holds it only while its stage runs. */
static void plan_inputs(builder *b)
{
    mt_job *job = &b->shadow->job;
    mt_id_list inputs = {0};
    for (size_t i = 0; i < job->samples.items[0].arrays.count; i++) {
        const mt_value *input =
            mt_graph_resolve(b->graph, MT_MAIN, job->samples.items[0].arrays.items[i].name);
        const char *name = input->tensor ? add_stand_in(b, input, input->type, &inputs) : input->name;
        if (!input->tensor)
            MT_PUSH(b->arena, inputs, input->id);
        for (size_t s = 0; s < job->samples.count; s++)
            job->samples.items[s].arrays.items[i].name = name;
    }
    MT_EACH_VALUE (value, b->graph) {
        if (!value->tensor || !value->use_count || value->output_count || b->plans[value->id].stand_in ||
            !mt_weight_is_large(value->tensor))
            continue;
        const mt_type *type = mt_type_of_data(mt_edit_arena(b->edit), value->tensor);
        MT_PUSH(b->arena, job->weights, (mt_array){add_stand_in(b, value, type, &inputs), value->tensor});
    }
    mt_edit_set_scope_inputs(b->edit, MT_MAIN, (mt_ids){inputs.items, inputs.count});
    mt_edit_need_ir(b->edit, 4);
}

/* ---- Twins and probes */

/* What stands for the value where all that is f16 or bf16 is f32. */
static mt_value_id widened(builder *b, mt_value_id id)
{
    value_plan *plan = &b->plans[id];
    mt_value_id own = plan->stand_in ? plan->stand_in : id;
    if (!mt_dtype_is_half(mt_value_dtype(mt_graph_value(b->graph, id))))
        return own;
    if (plan->wide_in != b->stretch) {
        plan->wide = mt_build_cast(b->edit, b->end, own, MT_F32);
        plan->wide_in = b->stretch;
    }
    return plan->wide;
}

/* Gives its outputs. */
static const mt_value_id *add_twin(builder *b, const mt_node *node)
{
    mt_value_id *inputs = MT_NEW_ARRAY(b->arena, mt_value_id, node->input_count);
    mt_value_id *outputs = MT_NEW_ARRAY(b->arena, mt_value_id, node->output_count);
    for (size_t slot = 0; slot < node->input_count; slot++)
        inputs[slot] = widened(b, node->inputs[slot]);
    for (size_t slot = 0; slot < node->output_count; slot++) {
        const mt_value *output = mt_node_output(b->graph, node, slot);
        if (output)
            outputs[slot] = mt_edit_add_value(
                b->edit, b->end.scope, output->name,
                is_compared(output) ? mt_type_with_leaf(mt_edit_arena(b->edit), output->type, MT_F32)
                                    : output->type);
    }
    mt_node_id twin = mt_edit_add_node(b->edit, b->end,
                                       &(mt_node_spec){.op = node->op,
                                                       .domain = node->domain,
                                                       .name = "",
                                                       .inputs = {inputs, node->input_count},
                                                       .outputs = {outputs, node->output_count},
                                                       .attrs = {node->attrs, node->attr_count}});
    mt_shadow_widen_attributes(b->edit, node, twin);
    return outputs;
}

static void add_probe(builder *b, mt_value_id input, uint32_t id)
{
    mt_value_id unread =
        mt_edit_add_value(b->edit, b->end.scope, mt_arena_printf(b->arena, "probe:%u", id), NULL);
    mt_edit_add_node(b->edit, b->end,
                     &(mt_node_spec){.op = MT_PROBE_OP,
                                     .domain = MT_RUNTIME_DOMAIN,
                                     .name = "",
                                     .inputs = MT_IDS(input),
                                     .outputs = MT_IDS(unread),
                                     .attrs = MT_ATTRS(mt_attr_int("id", id))});
    b->shadow->job.probe_count++;
}

static void probe_value(builder *b, const mt_value *value)
{
    mt_dtype dtype = mt_value_dtype(value);
    if (!mt_is_compute_type(dtype) && !mt_dtype_is_float8(dtype))
        return;
    add_probe(b, widened(b, value->id), value->id);
    MT_PUSH(b->arena, b->shadow->probes,
            (mt_probe){.value = value->id, .round_to = mt_dtype_row(dtype)->bits < 32 ? dtype : MT_UNKNOWN});
}

static void check_node(builder *b, const mt_node *node)
{
    const mt_value_id *twins = mt_has_twin(b->graph, node) ? add_twin(b, node) : NULL;
    for (size_t slot = 0; slot < node->output_count; slot++) {
        const mt_value *output = mt_node_output(b->graph, node, slot);
        probe_value(b, output);
        if (!twins || !is_compared(output))
            continue;
        add_probe(b, twins[slot], mt_twins_expect(b->twins, output, MT_TWIN_EXACT));
        if (b->plans[output->id].wide_twins)
            add_probe(b, b->plans[output->id].wide_twins, mt_twins_expect(b->twins, output, MT_TWIN_WIDE));
    }
}

/* ---- Stages */

/* The nodes that were added since the last stretch are of this part. */
static void end_stretch(builder *b, uint32_t part)
{
    while (b->parts.count < mt_graph_node_limit(mt_edit_draft(b->edit)))
        MT_PUSH(b->arena, b->parts, part);
    b->stretch++;
}

static void end_stage(builder *b)
{
    end_stretch(b, b->stretch);
    for (size_t i = 0; i < b->waiting.count; i++)
        check_node(b, mt_graph_node(b->graph, b->waiting.items[i]));
    b->waiting.count = 0;
    end_stretch(b, ON_CPU);
}

static void replace_by_twin(builder *b, const mt_node *node)
{
    const mt_value_id *twins = add_twin(b, node);
    for (size_t slot = 0; slot < node->output_count; slot++) {
        const mt_value *output = mt_node_output(b->graph, node, slot);
        if (!output)
            continue;
        mt_edit_set_output(b->edit, node->id, slot, MT_NONE);
        mt_build_cast_into(b->edit, b->end, twins[slot], output->id, mt_value_dtype(output));
    }
    mt_edit_remove_node(b->edit, node->id);
}

static void add_node(builder *b, const mt_node *node)
{
    uint8_t mode = b->modes[node->id];
    b->parts.items[node->id] = b->stretch;
    if (mode & MT_RUN_ONLY_WIDE) {
        replace_by_twin(b, node);
    } else if (mode & MT_RUN_ALSO_WIDE) {
        const mt_value_id *twins = add_twin(b, node);
        for (size_t slot = 0; slot < node->output_count; slot++)
            b->plans[node->outputs[slot]].wide_twins = twins[slot];
    }
    MT_PUSH(b->arena, b->waiting, node->id);
    if (mode & MT_RUN_ALONE || b->waiting.count == STAGE_NODES)
        end_stage(b);
}

static void rebuild_scope(builder *b, const mt_scope *scope)
{
    b->end = (mt_place){scope->id, MT_NONE};
    mt_id_list order = mt_shadow_schedule(b->arena, b->graph, scope->id, b->due);
    for (size_t i = 0; i < order.count; i++) {
        if (i % 1024 == 0)
            mt_progress("Preparing the run", i, order.count);
        const mt_node *node = mt_graph_node(b->graph, order.items[i]);
        if (b->modes[node->id] & MT_RUN_ALONE)
            end_stage(b);
        mt_edit_move_node(b->edit, node->id, b->end);
        if (!mt_node_is(node, "Constant"))
            add_node(b, node);
    }
    end_stage(b);
    for (size_t i = 0; i < scope->input_count; i++) {
        const mt_value *input = mt_graph_value(b->graph, scope->inputs[i].value);
        if (input && !input->tensor)
            probe_value(b, input);
    }
    end_stretch(b, ON_CPU);
}

mt_status mt_staged_build(mt_arena *arena, const mt_graph *graph, const char *provider, mt_samples feeds,
                          const uint8_t *modes, mt_twins *twins, mt_shadow *out, mt_error *err)
{
    *out = (mt_shadow){.rounding.on = true,
                       .job = {.provider = provider, .samples = mt_feeds_as_declared(arena, graph, feeds)}};
    builder b = {
        .arena = arena,
        .graph = graph,
        .modes = modes,
        .edit = mt_edit_begin(arena, graph),
        .twins = twins,
        .shadow = out,
        .plans = MT_NEW_ARRAY(arena, value_plan, mt_graph_value_limit(graph)),
        .due = MT_NEW_ARRAY(arena, uint32_t, mt_graph_node_limit(graph)),
    };
    mt_edit_set_opset(b.edit, MT_MAIN, MT_RUNTIME_DOMAIN, 1);
    plan_inputs(&b);
    MT_PUSH(arena, b.parts, ON_CPU); /* for MT_NONE */
    end_stretch(&b, ON_CPU);
    rebuild_scope(&b, mt_graph_scope(graph, MT_MAIN));
    MT_EACH_NODE (node, graph)
        for (size_t i = 0; i < node->body_count; i++)
            rebuild_scope(&b, mt_graph_scope(graph, node->bodies[i]));
    MT_EACH_VALUE (value, graph)
        mt_build_drop_unused_weight(b.edit, value->id);
    out->job.parts = b.parts.items;
    return mt_job_set_model(arena, &out->job, mt_graph_owned_by(arena, mt_edit_finish(b.edit)), err);
}
