/* Each scope is rebuilt in running order: a node's Loads, the node, then its Probes go to the scope's end. */
#include "passes/measure/shadow/shadow.h"

#include "core/base/progress.h"
#include "core/graph/build.h"
#include "core/graph/query.h"
#include "core/ops/traits.h"
#include "passes/measure/shadow/scores.h"
#include "passes/measure/shadow/sums.h"

#include <stdio.h>

/* Weights of up to this many elements are written into the model, where shape inference can read them. */
enum { MOST_INLINE_ELEMENTS = 128 };
enum { MOST_HELD_ELEMENTS = 1 << 20, MOST_RELOADS = 4 };

typedef struct {
    mt_dtype guess;          /* for a value whose type is unknown */
    mt_value_id stand_in;    /* what nodes read in its place, or MT_NONE */
    mt_value_id unrounded;   /* what its probe reads, or MT_NONE */
    const mt_tensor *loaded; /* for a weight that Load makes, with its id */
    uint32_t load;
    mt_scope_id loaded_in;
    bool is_fed;
} value_plan;

typedef struct {
    mt_arena *arena, *scratch; /* the shadow's, and the one that its graph goes with */
    const mt_graph *graph;
    mt_edit *edit;
    mt_shadow *shadow;
    value_plan *plans;
    uint32_t *due;
    MT_LIST(const mt_tensor *) loads;
    mt_id_list inputs;  /* of the shadow */
    mt_place end;       /* of the scope being rebuilt */
    mt_value_id anchor; /* the f32 value that was computed last there */
} builder;

static bool runs_as_f32(mt_dtype dtype)
{
    return dtype == MT_F32 || mt_dtype_is_half(dtype);
}

mt_dtype mt_rounding_of(const mt_shadow *shadow, const mt_value *value, mt_dtype dtype)
{
    mt_rounding rounding = shadow->rounding;
    if (rounding.on && mt_dtype_is_half(dtype))
        return dtype;
    bool asked = rounding.on && rounding.as && rounding.as != MT_F32 && dtype == MT_F32;
    return asked && !shadow->sizing.values[value->id] ? rounding.as : MT_UNKNOWN;
}

static mt_value_id add_value(builder *b, const mt_type *type)
{
    char name[sizeof "shadow:4294967295"];
    snprintf(name, sizeof name, "shadow:%u", (unsigned)mt_graph_value_limit(mt_edit_draft(b->edit)));
    return mt_edit_add_value(b->edit, b->end.scope, name, type);
}

static void add_callback(builder *b, const char *op, mt_value_id input, mt_value_id output, uint32_t id)
{
    mt_edit_add_node(b->edit, b->end,
                     &(mt_node_spec){.op = op,
                                     .domain = MT_RUNTIME_DOMAIN,
                                     .name = "",
                                     .inputs = {&input, input != MT_NONE},
                                     .outputs = MT_IDS(output),
                                     .attrs = MT_ATTRS(mt_attr_int("id", id))});
}

static void add_probe(builder *b, mt_value_id input, mt_value_id output, mt_probe probe)
{
    add_callback(b, MT_PROBE_OP, input, output, probe.value);
    MT_PUSH(b->arena, b->shadow->probes, probe);
}

/* ---- Weights */

static bool is_flushed(const builder *b, const mt_value *weight)
{
    return mt_backend_flushes(b->shadow->rounding.backend,
                              mt_rounding_of(b->shadow, weight, weight->tensor->dtype));
}

static const mt_tensor *flushed_copy(mt_arena *arena, const mt_tensor *tensor)
{
    float elements[MOST_INLINE_ELEMENTS];
    mt_tensor_read(tensor, 0, tensor->count, MT_F32, elements);
    mt_sum_kernels()->round(MT_IN_FLUSHED_F16, elements, tensor->count);
    return mt_tensor_from(arena, MT_F32, tensor->rank, tensor->dims, MT_F32, elements);
}

static const mt_tensor *as_run(const builder *b, const mt_value *weight)
{
    const mt_tensor *tensor = weight->tensor;
    if (!runs_as_f32(tensor->dtype))
        return tensor;
    mt_dtype round_to = mt_rounding_of(b->shadow, weight, tensor->dtype);
    mt_arena *arena =
        tensor->count > MOST_INLINE_ELEMENTS || tensor->storage == MT_STORED_SPARSE ? b->arena : b->scratch;
    return mt_tensor_derive(arena, round_to ? mt_tensor_derive(arena, tensor, round_to, NULL) : tensor,
                            MT_F32, NULL);
}

bool mt_weight_is_large(const mt_tensor *tensor)
{
    return tensor->count > MOST_INLINE_ELEMENTS && mt_tensor_readable(tensor) &&
           tensor->storage != MT_STORED_SPARSE;
}

static mt_value_id add_input(builder *b, const mt_type *type)
{
    mt_value_id id = add_value(b, type);
    mt_edit_declare(b->edit, id, type);
    MT_PUSH(b->scratch, b->inputs, id);
    return id;
}

static const char *name_of(const builder *b, mt_value_id id)
{
    return mt_arena_strdup(b->arena, mt_graph_value(mt_edit_draft(b->edit), id)->name);
}

const mt_type *mt_type_of_data(mt_arena *arena, const mt_tensor *tensor)
{
    mt_dim *dims = MT_NEW_ARRAY(arena, mt_dim, tensor->rank);
    for (size_t i = 0; i < tensor->rank; i++)
        dims[i].size = tensor->dims[i];
    return mt_type_tensor(arena, tensor->dtype, (int32_t)tensor->rank, dims);
}

/* A large weight becomes an input, which the runtime reads in place; an external initializer would have to
 * name a file that it accepts. One that must be widened or rounded first is made by a Load, and lives only
 * while it is needed. */
static void plan_weight(builder *b, const mt_value *weight)
{
    const mt_tensor *tensor = as_run(b, weight);
    bool is_sparse = tensor->storage == MT_STORED_SPARSE;
    if (tensor->dtype == MT_F32 && tensor->storage != MT_STORED_PACKED &&
        (mt_weight_is_large(tensor) || is_sparse)) {
        b->plans[weight->id].loaded = tensor;
        b->plans[weight->id].load = (uint32_t)b->loads.count;
        MT_PUSH(b->arena, b->loads, tensor);
    } else if (mt_weight_is_large(tensor) && !weight->output_count) {
        mt_value_id input = add_input(b, mt_type_of_data(mt_edit_arena(b->edit), tensor));
        MT_PUSH(b->arena, b->shadow->job.weights, (mt_array){name_of(b, input), tensor});
        b->plans[weight->id].stand_in = input;
    } else {
        bool flushes = is_flushed(b, weight) && mt_tensor_readable(tensor) && !mt_weight_is_large(tensor);
        mt_edit_set_tensor(b->edit, weight->id,
                           flushes ? flushed_copy(mt_edit_arena(b->edit), tensor) : tensor);
    }
}

static const mt_type *type_as_run(builder *b, const mt_value *value)
{
    return mt_dtype_is_half(mt_value_dtype(value))
               ? mt_type_with_leaf(mt_edit_arena(b->edit), value->type, MT_F32)
               : value->type;
}

/* An embedding table that the last layer reads again is better made twice than held throughout. */
static bool loads_for_each_reader(const mt_value *weight)
{
    return weight->tensor->count > MOST_HELD_ELEMENTS && weight->use_count <= MOST_RELOADS;
}

/* What the scope being rebuilt reads for `id`, from its end on. */
static mt_value_id readable(builder *b, mt_value_id id)
{
    value_plan *plan = &b->plans[id];
    if (plan->loaded &&
        (plan->loaded_in != b->end.scope || loads_for_each_reader(mt_graph_value(b->graph, id)))) {
        const mt_type *type = mt_type_of_data(mt_edit_arena(b->edit), plan->loaded);
        plan->loaded_in = b->end.scope;
        plan->stand_in = add_value(b, type);
        mt_edit_declare(b->edit, plan->stand_in, type);
        add_callback(b, MT_LOAD_OP, b->anchor, plan->stand_in, plan->load);
        if (is_flushed(b, mt_graph_value(b->graph, id))) {
            mt_value_id whole = plan->stand_in;
            plan->stand_in = add_value(b, type);
            mt_edit_declare(b->edit, plan->stand_in, type);
            add_callback(b, MT_PROBE_OP, whole, plan->stand_in, MT_FLUSH_PROBE);
        }
    }
    return plan->stand_in ? plan->stand_in : id;
}

/* ---- Values */

static mt_dtype dtype_of(const builder *b, const mt_value *value)
{
    return value && b->plans[value->id].guess ? b->plans[value->id].guess : mt_value_dtype(value);
}

/* Left without a probe, the output of an operator that we do not know would never be rounded. */
static void guess_type(builder *b, const mt_node *node, const mt_value *output)
{
    bool unknown = !output->type || (output->type->kind == MT_TENSOR && !output->type->dtype);
    if (!unknown || node->body_count || mt_node_has(node, MT_SEQUENCES) ||
        mt_node_is_in(node, "ai.onnx.ml", node->op))
        return;
    for (size_t slot = 0; slot < node->input_count && !b->plans[output->id].guess; slot++) {
        mt_dtype dtype = dtype_of(b, mt_node_input(b->graph, node, slot));
        if (runs_as_f32(dtype)) {
            b->plans[output->id].guess = dtype;
            b->shadow->guessed++;
        }
    }
}

/* ONNX Runtime merges adjacent Casts even where that changes the result. */
static mt_value_id apart_from_casts(builder *b, mt_value_id id)
{
    const mt_graph *draft = mt_edit_draft(b->edit);
    const mt_value *value = mt_graph_value(draft, id);
    if (!value || !mt_node_casts(mt_value_producer(draft, value)) ||
        mt_dtype_row(mt_value_dtype(value))->bits < 8)
        return id;
    const mt_type *type = value->type;
    mt_value_id copy = mt_build_op(b->edit, b->end, "Identity", MT_IDS(id), MT_NO_ATTRS, value->name);
    mt_edit_set_type(b->edit, copy, type);
    return copy;
}

static bool takes_probe(mt_dtype dtype)
{
    return mt_is_compute_type(dtype) || mt_dtype_is_float8(dtype);
}

static bool is_passed_over(const builder *b, const mt_value *value)
{
    return b->shadow->rounding.only && !b->shadow->rounding.only[value->id];
}

static void probe_input(builder *b, const mt_value *input)
{
    mt_dtype dtype = mt_value_dtype(input);
    if (!takes_probe(dtype) || is_passed_over(b, input))
        return;
    mt_value_id probed = add_value(b, type_as_run(b, input));
    b->plans[input->id].unrounded = readable(b, input->id);
    add_probe(b, b->plans[input->id].unrounded, probed,
              (mt_probe){input->id, mt_rounding_of(b->shadow, input, dtype)});
    b->plans[input->id].stand_in = probed;
    if (runs_as_f32(dtype))
        b->anchor = probed;
}

static bool would_fail(const builder *b, const mt_node *node, mt_dtype dtype)
{
    const mt_backend *backend = b->shadow->rounding.backend;
    if (!backend || !mt_dtype_is_half(dtype))
        return false;
    if (backend->computes_in & MT_DTYPE_BIT(dtype))
        return mt_backend_fails(backend, b->graph, node, dtype) ||
               mt_backend_longest_axis(backend, node, dtype);
    return mt_node_has(node, MT_SUMS | MT_ADDS | MT_MULTIPLIES); /* it may well move and cast such a type */
}

/* `scores` are rounded ones that the node did not work with, or MT_NONE. */
static void probe_output(builder *b, const mt_node *node, const mt_value *output, mt_value_id scores)
{
    guess_type(b, node, output);
    mt_dtype dtype = dtype_of(b, output);
    if (runs_as_f32(mt_value_dtype(output)))
        b->anchor = output->id;
    if (!takes_probe(dtype) || is_passed_over(b, output))
        return;
    mt_value_id exact = add_value(b, type_as_run(b, output));
    mt_edit_set_output(b->edit, node->id, output->slot, exact);
    if (scores)
        exact = mt_build_spoilt(b->edit, b->end, exact, scores);
    b->plans[output->id].unrounded = exact;
    if (!output->slot && would_fail(b, node, mt_rounding_of(b->shadow, output, dtype)))
        MT_PUSH(b->arena, b->shadow->failing, node->id);
    mt_probe probe = {output->id, mt_rounding_of(b->shadow, output, dtype)};
    if (mt_build_sum(b->arena, b->edit, b->end, b->shadow, output, exact))
        MT_PUSH(b->arena, b->shadow->probes, probe);
    else
        add_probe(b, exact, output->id, probe);
}

/* The probe goes before a Cast to float8: there it sees what is lost, and rounds the values near the top of
 * the range, which the runtime gets wrong. */
static bool probe_float8_cast(builder *b, const mt_node *node)
{
    const mt_value *source = mt_node_input(b->graph, node, 0), *result = mt_node_output(b->graph, node, 0);
    if (!runs_as_f32(mt_value_dtype(source)) || !mt_dtype_is_float8(mt_value_dtype(result)))
        return false;
    mt_value_id rounded = add_value(b, type_as_run(b, source));
    mt_overflow overflow = mt_node_int(node, "saturate", 1) ? MT_SATURATE : MT_OVERFLOW;
    add_probe(b, readable(b, source->id), rounded, (mt_probe){result->id, mt_value_dtype(result), overflow});
    mt_edit_set_input(b->edit, node->id, 0, rounded);
    return true;
}

/* A conversion gives a reader that sets a size its own f32 copy of a value that others read narrow. */
static mt_value_id operand(builder *b, const mt_node *node, size_t slot)
{
    const mt_value *value = mt_node_input(b->graph, node, slot);
    if (mt_value_dtype(value) == MT_F32 && mt_rounding_of(b->shadow, value, MT_F32) &&
        mt_sizing_reads(&b->shadow->sizing, node, slot)) {
        if (b->plans[value->id].unrounded)
            return b->plans[value->id].unrounded;
        if (value->tensor && value->tensor->count <= MOST_INLINE_ELEMENTS)
            return mt_build_constant(b->edit, b->end, value->name, value->tensor);
    }
    return readable(b, node->inputs[slot]);
}

/* Gives the rounded scores, unless the node takes them in or nothing rounds them. */
static mt_value_id probe_scores(builder *b, const mt_node *node)
{
    const mt_value *output = mt_node_output(b->graph, node, 0);
    mt_dtype dtype =
        dtype_of(b, output) ? dtype_of(b, output) : dtype_of(b, mt_node_input(b->graph, node, 0));
    mt_value_id exact = output && runs_as_f32(dtype) ? mt_build_scores(b->edit, b->end, node) : MT_NONE;
    if (!exact)
        return MT_NONE;
    mt_value_id rounded = add_value(b, mt_type_tensor(mt_edit_arena(b->edit), MT_F32, MT_RANK_UNKNOWN, NULL));
    add_callback(b, MT_PROBE_OP, exact, rounded, MT_SCORES_PROBE + output->id);
    bool rounds = mt_dtype_is_half(mt_rounding_of(b->shadow, output, dtype));
    return rounds && !mt_bias_scores(b->edit, b->end, node, exact, rounded) ? rounded : MT_NONE;
}

static void rebuild_node(builder *b, const mt_node *node)
{
    bool casts = mt_node_casts(node) && node->input_count > 0;
    for (size_t slot = 0; slot < node->input_count; slot++) {
        mt_value_id input = operand(b, node, slot);
        if (casts && slot == 0)
            input = apart_from_casts(b, input);
        if (input != node->inputs[slot])
            mt_edit_set_input(b->edit, node->id, slot, input);
    }
    bool probed = casts && !b->shadow->rounding.only && probe_float8_cast(b, node);
    mt_value_id scores =
        mt_node_has(node, MT_ATTENDS) && !b->shadow->rounding.only ? probe_scores(b, node) : MT_NONE;
    mt_edit_move_node(b->edit, node->id, b->end);
    b->shadow->draws |= mt_node_attr(mt_graph_node(mt_edit_draft(b->edit), node->id), "seed") != NULL;
    for (size_t slot = 0; slot < node->output_count && !probed; slot++) {
        const mt_value *output = mt_node_output(b->graph, node, slot);
        if (output && !output->tensor)
            probe_output(b, node, output, slot ? MT_NONE : scores);
    }
}

/* A Probe passes on no shape, and Scan, or a Loop that makes no trip, needs those of its body's outputs. */
static void rebuild_outputs(builder *b, const mt_scope *scope)
{
    for (size_t i = 0; i < scope->output_count; i++) {
        const mt_value *output = mt_graph_value(b->graph, scope->outputs[i].value);
        if (!output)
            continue;
        mt_value_id id = readable(b, output->id);
        if (id != output->id)
            mt_edit_set_scope_output(b->edit, scope->id, i, id);
        bool has_shape = mt_type_rank(output->declared) != MT_RANK_UNKNOWN;
        if (takes_probe(mt_value_dtype(output)) && (id != output->id || !has_shape))
            mt_edit_declare(b->edit, id, type_as_run(b, output));
    }
}

static void rebuild_scope(builder *b, const mt_scope *scope)
{
    b->end = (mt_place){scope->id, MT_NONE};
    b->anchor = MT_NONE;
    for (size_t i = 0; i < scope->input_count; i++) {
        const mt_value *input = mt_graph_value(b->graph, scope->inputs[i].value);
        if (input && (!input->tensor || b->plans[input->id].is_fed))
            probe_input(b, input);
    }
    mt_id_list order = mt_shadow_schedule(b->scratch, b->graph, scope->id, b->due);
    for (size_t i = 0; i < order.count; i++) {
        if (i % 1024 == 0)
            mt_progress("Preparing the run", i, order.count);
        rebuild_node(b, mt_graph_node(b->graph, order.items[i]));
    }
    rebuild_outputs(b, scope);
}

/* ---- The whole */

static const mt_tensor *as_fed(const builder *b, const mt_value *input, const mt_tensor *tensor)
{
    mt_dtype dtype = mt_type_leaf(input->type);
    if (!runs_as_f32(dtype))
        return mt_tensor_derive(b->arena, tensor, dtype, NULL);
    tensor = mt_tensor_derive(b->arena, tensor, MT_F32, NULL);
    bool probe_rounds =
        b->shadow->rounding.on && mt_value_dtype(input) == dtype; /* and so sees what that loses */
    return probe_rounds
               ? tensor
               : mt_tensor_derive(b->arena, mt_tensor_derive(b->arena, tensor, dtype, NULL), MT_F32, NULL);
}

/* An input with a default is an input if it is fed, and otherwise a plain weight. */
static void plan_inputs(builder *b, mt_samples feeds)
{
    mt_arrays first = feeds.items[0].arrays;
    for (size_t i = 0; i < first.count; i++) {
        const mt_value *input = mt_graph_resolve(b->graph, MT_MAIN, first.items[i].name);
        mt_value_id id = input->id;
        b->plans[id].is_fed = true;
        if (input->tensor)
            id = b->plans[id].stand_in = add_input(b, type_as_run(b, input));
        else
            MT_PUSH(b->scratch, b->inputs, id);
        for (size_t s = 0; s < feeds.count; s++)
            MT_PUSH(b->arena, b->shadow->job.samples.items[s].arrays,
                    (mt_array){name_of(b, id), as_fed(b, input, feeds.items[s].arrays.items[i].tensor)});
    }
}

static mt_status finish(builder *b, mt_error *err)
{
    mt_job *job = &b->shadow->job;
    job->loads = b->loads.items;
    job->load_count = b->loads.count;
    job->probe_count = b->shadow->probes.count;
    return mt_job_set_model(b->arena, job, mt_graph_owned_by(b->scratch, mt_edit_finish(b->edit)), err);
}

static mt_status build(builder *b, mt_samples feeds, mt_error *err)
{
    const mt_graph *graph = b->graph;
    MT_TRY(mt_shadow_widen(b->scratch, b->edit, err));
    mt_shadow_lower_opsets(b->edit);
    mt_edit_set_opset(b->edit, MT_MAIN, MT_RUNTIME_DOMAIN, 1);
    plan_inputs(b, feeds);
    MT_EACH_VALUE (value, graph)
        if (value->tensor && mt_value_is_used(value) && !b->plans[value->id].is_fed)
            plan_weight(b, value);
    mt_edit_set_scope_inputs(b->edit, MT_MAIN, (mt_ids){b->inputs.items, b->inputs.count});
    mt_edit_need_ir(b->edit, 4);

    rebuild_scope(b, mt_graph_scope(graph, MT_MAIN));
    MT_EACH_NODE (node, graph) /* a scope before those in it */
        for (size_t i = 0; i < node->body_count; i++)
            rebuild_scope(b, mt_graph_scope(graph, node->bodies[i]));
    MT_EACH_VALUE (value, graph)
        mt_build_drop_unused_weight(b->edit, value->id);
    return finish(b, err);
}

mt_status mt_shadow_build(mt_arena *arena, const mt_graph *graph, mt_rounding rounding, mt_samples feeds,
                          mt_shadow *out, mt_error *err)
{
    *out = (mt_shadow){.rounding = rounding, .sizing = mt_sizing_find(arena, graph)};
    out->job.stage_nodes = rounding.stage_nodes;
    out->job.with_digests = rounding.with_digests;
    out->job.abreast = rounding.may_go_abreast && feeds.count > 1;
    out->job.sums = mt_shared_alloc(arena, mt_graph_value_limit(graph), sizeof(mt_sum));
    for (size_t s = 0; s < feeds.count; s++)
        MT_PUSH(arena, out->job.samples, (mt_sample){.source = feeds.items[s].source});
    mt_scratch scratch;
    builder b = {arena, mt_scratch_open(&scratch), graph, .shadow = out, .end = {MT_MAIN, MT_NONE}};
    b.edit = mt_edit_begin(b.scratch, graph);
    b.plans = MT_NEW_ARRAY(b.scratch, value_plan, mt_graph_value_limit(graph));
    b.due = MT_NEW_ARRAY(b.scratch, uint32_t, mt_graph_node_limit(graph));
    mt_status status = build(&b, feeds, err);
    mt_scratch_close(&scratch);
    return status;
}
