/* The first step of retyping: which operands must share a type, and what each such group wants. */
#include "core/backend/backend.h"
#include "core/graph/query.h"
#include "core/ops/traits.h"
#include "core/sums/length.h"
#include "passes/rewrites/retype/casting.h"
#include "passes/rewrites/retype/operands.h"
#include "passes/rewrites/retype/typing.h"

#include <string.h>

/* The groups of the scopes' inputs are their producers; those of their outputs are kept here until the end.
 */
typedef struct {
    mt_group_id *outputs;
    bool is_generic;                       /* a function whose calls do not give it one set of types */
    bool is_called, is_called_from_beyond; /* at all; by a node that is not retyped */
} scope_ports;

typedef struct {
    mt_typing *typing;
    mt_id_table scopes;
} grouping;

static scope_ports *ports_of(const grouping *g, mt_scope_id scope)
{
    return mt_id_table_at(&g->scopes, scope);
}

/* Whether the node only borders on what is retyped, so that nothing is known of what is inside it. */
static bool is_border(const mt_typing *typing, mt_node_id node)
{
    return !typing->region.is_whole && !mt_region_names(&typing->region, node);
}

static void add_reading(mt_typing *typing, mt_typed_use reading)
{
    if (reading.group && mt_region_has_value(&typing->region, reading.value))
        MT_PUSH(typing->arena, typing->readings, reading);
}

/* ---- Nodes */

static bool is_kept(const mt_typing *typing, const mt_node *node)
{
    return typing->request->whole_model && mt_region_names(&typing->region, node->id);
}

/* Whether it is to stay as it is, whatever its operator takes. The reason is NULL if that needs no words. */
static bool is_held(const grouping *g, const mt_node *node, const char **reason)
{
    const mt_typing *typing = g->typing;
    *reason = NULL;
    if (!mt_typing_covers(typing, node))
        return true;
    if (is_kept(typing, node))
        *reason = "kept, as asked";
    else if (ports_of(g, node->callee)->is_generic ||
             ports_of(g, mt_graph_scope(typing->graph, node->scope)->root)->is_generic)
        *reason = "the function is not called with one set of types; apply inline-functions first";
    return *reason != NULL;
}

typedef void restraint(mt_typing *typing, mt_group_id id, const char *reason);

/* The user's wish comes before any other reason. */
static void hold_wide(mt_typing *typing, mt_group_id id, const char *reason)
{
    mt_typing_find(typing, id)->reason = NULL;
    mt_typing_keep_wide(typing, id, reason);
}

static void restrain_all(mt_typing *typing, const mt_node *node, restraint *restrain, const char *reason)
{
    for (size_t i = 0; i < mt_operand_count(node); i++) {
        mt_group_id id = mt_typing_slots(typing, node->id)[i];
        if (id && mt_typing_find(typing, id)->constraint != MT_FOLLOWS_PRODUCER)
            restrain(typing, id, reason);
    }
}

/* A group for each operand: nothing is assumed about how they relate. */
static void group_apart(mt_typing *typing, const mt_node *node, mt_constraint constraint)
{
    for (size_t i = 0; i < mt_operand_count(node); i++) {
        mt_dtype dtype = mt_compute_type_of(mt_operand_at(typing->graph, node, NULL, i).value);
        mt_typing_slots(typing, node->id)[i] = mt_typing_add(typing, dtype, constraint);
    }
}

/* Why the operand cannot take the target type, or NULL. Notes in its group the opset that it needs. */
static const char *refusal(mt_typing *typing, const mt_node *node, const mt_op *op, size_t index)
{
    mt_group *group = mt_typing_find(typing, mt_typing_slots(typing, node->id)[index]);
    if (group->before == typing->request->target)
        return NULL;
    mt_retyping change = {typing->request->target, typing->opset_ceiling, typing->request->backend};
    return mt_operand_refusal(typing->arena, typing->graph, node,
                              mt_operand_at(typing->graph, node, op, index), op, change, &group->opset);
}

static bool takes_any_type(const mt_node *node, mt_operand operand)
{
    return !operand.is_output && !mt_value_is_wrapped(operand.value) &&
           (mt_node_ignores_elements(node, operand.slot) || mt_node_casts(node));
}

/* What a CastLike takes its type from is no reading: the node becomes a Cast if either of them changes. */
static bool has_group(const mt_node *node, mt_operand operand)
{
    return operand.value && (operand.is_output || operand.slot != 1 || !mt_node_is(node, "CastLike"));
}

/* A group for each type variable. False if the operands of one do not agree. */
static bool group_by_variable(mt_typing *typing, const mt_node *node, const mt_op *op,
                              mt_constraint constraint)
{
    mt_group_id of_var[UINT8_MAX + 1];
    memset(of_var, 0, op->var_count * sizeof *of_var);
    for (size_t i = 0; i < mt_operand_count(node); i++) {
        mt_operand operand = mt_operand_at(typing->graph, node, op, i);
        if (has_group(node, operand) && !of_var[operand.formal->var])
            of_var[operand.formal->var] =
                mt_typing_add(typing, mt_compute_type_of(operand.value),
                              takes_any_type(node, operand) ? MT_FOLLOWS_PRODUCER : constraint);
    }
    for (size_t i = 0; i < mt_operand_count(node); i++) {
        mt_operand operand = mt_operand_at(typing->graph, node, op, i);
        mt_group_id id = has_group(node, operand) ? of_var[operand.formal->var] : MT_NONE;
        mt_dtype leaf = id ? mt_type_leaf(operand.value->type) : MT_UNKNOWN;
        if (leaf != MT_UNKNOWN && leaf != typing->groups.items[id].before)
            return false;
        mt_typing_slots(typing, node->id)[i] = id;
    }
    return true;
}

/* The group that says what the node computes in: that of its first float output, else of its first input. */
static mt_group_id leading_group(const mt_typing *typing, const mt_node *node)
{
    size_t count = mt_operand_count(node);
    for (size_t i = 0; i < count; i++) {
        mt_group_id id = mt_typing_slots(typing, node->id)[(node->input_count + i) % count];
        if (id)
            return id;
    }
    return MT_NONE;
}

/* The table gives a sequence and its elements a type variable each, and does not say that they agree. */
static void tie_elements(mt_typing *typing, const mt_node *node)
{
    const mt_group_id *slots = mt_typing_slots(typing, node->id);
    mt_group_id wrapped = MT_NONE;
    for (size_t i = 0; i < mt_operand_count(node) && !wrapped; i++)
        if (mt_value_is_wrapped(mt_operand_at(typing->graph, node, NULL, i).value))
            wrapped = slots[i];
    for (size_t i = 0; i < mt_operand_count(node) && wrapped; i++)
        if (slots[i])
            mt_typing_join(typing, wrapped, slots[i]);
}

/* An output that neither a type variable nor an attribute settles takes after the inputs of its type. False
 * if there are none. */
static bool tie_to_inputs(mt_typing *typing, const mt_node *node, const mt_op *op, size_t slot)
{
    const mt_group_id *slots = mt_typing_slots(typing, node->id);
    mt_group_id output = slots[node->input_count + slot];
    bool is_settled = mt_op_type_attr(op, slot) || mt_node_casts(node);
    for (size_t i = 0; i < node->input_count; i++)
        is_settled |= slots[i] == output;
    if (is_settled)
        return true;

    for (size_t i = 0; i < node->input_count; i++) {
        if (mt_typing_find(typing, slots[i])->before == mt_typing_find(typing, output)->before) {
            mt_typing_join(typing, slots[i], output);
            is_settled = true;
        }
    }
    return is_settled;
}

static mt_constraint constraint_of(const mt_typing *typing, const mt_node *node)
{
    const mt_retype_request *request = typing->request;
    if (mt_node_casts(node))
        return request->whole_model || !mt_region_names(&typing->region, node->id) ? MT_FOLLOWS_READERS
                                                                                   : MT_CHANGES;
    if (!request->whole_model)
        return MT_CHANGES;
    bool inspects_wrapped = mt_meaning_of(node)->traits == (MT_INSPECTS | MT_SEQUENCES);
    bool may_follow = request->avoid_hazards ? mt_node_moves_data(node) : mt_node_is(node, "Identity");
    return may_follow || inspects_wrapped ? MT_FOLLOWS_BOTH : MT_CHANGES;
}

/* Keeps wide each group that cannot take the target type. If the leading one cannot, gives the reason. */
static const char *keep_refused(mt_typing *typing, const mt_node *node, const mt_op *op)
{
    const mt_group_id *slots = mt_typing_slots(typing, node->id);
    mt_group_id leader = leading_group(typing, node);
    for (size_t i = 0; i < mt_operand_count(node); i++) {
        const mt_group *group = mt_typing_find(typing, slots[i]);
        if (group->constraint >= MT_WIDENS || group->constraint == MT_FOLLOWS_PRODUCER)
            continue;
        const char *reason = refusal(typing, node, op, i);
        if (reason && slots[i] == leader)
            return reason;
        if (reason)
            mt_typing_keep_wide(typing, slots[i], reason);
    }
    for (size_t slot = 0; slot < node->output_count; slot++) {
        bool is_fixed = mt_typing_find(typing, slots[node->input_count + slot])->constraint >= MT_WIDENS;
        if (!is_fixed && !tie_to_inputs(typing, node, op, slot))
            return "nothing in it chooses the type of its output";
    }
    return NULL;
}

static const char *hazard_at(const mt_typing *typing, const mt_node *node)
{
    const mt_retype_request *request = typing->request;
    const char *reason = mt_chains_node_reason(typing->chains, node->id);
    if (!reason && mt_sum_is_long(request->backend, typing->graph, node, request->target))
        return mt_long_sum_text(typing->arena, request->backend, typing->graph, node, request->target);
    return reason;
}

/* Gives the reason why all of its operands must stay exactly as they are, or NULL. */
static const char *group_operator(mt_typing *typing, const mt_node *node, bool is_free)
{
    const mt_op *op = mt_op_of(typing->graph, node);
    const char *rigid = mt_node_is_rigid(typing->graph, node, op);
    if (!rigid && !group_by_variable(typing, node, op, constraint_of(typing, node)))
        rigid = "its operands differ in type";
    if (rigid) {
        group_apart(typing, node, MT_STAYS);
        return rigid;
    }

    const char *refused = is_free ? keep_refused(typing, node, op) : NULL;
    for (size_t i = 0; refused && i < mt_operand_count(node); i++)
        mt_typing_keep_wide(typing, mt_typing_slots(typing, node->id)[i], refused);
    const char *hazard = is_free && typing->chains ? hazard_at(typing, node) : NULL;
    if (hazard)
        restrain_all(typing, node, mt_typing_keep_wide, hazard);
    tie_elements(typing, node);
    return NULL;
}

static void join_port(mt_typing *typing, mt_group_id *channel, bool *is_first, mt_group_id port)
{
    if (*is_first)
        *channel = port;
    else
        mt_typing_join(typing, *channel, port);
    *is_first = false;
}

static void group_channel(const grouping *g, const mt_node *node, const mt_channels *channels,
                          mt_channel channel)
{
    mt_typing *typing = g->typing;
    const mt_group_id *slots = mt_typing_slots(typing, node->id);
    mt_group_id id = MT_NONE;
    bool is_first = true;
    if (channel.input != MT_NO_PORT && node->inputs[channel.input])
        join_port(typing, &id, &is_first, slots[channel.input]);
    if (channel.output != MT_NO_PORT && node->outputs[channel.output])
        join_port(typing, &id, &is_first, slots[node->input_count + channel.output]);
    for (size_t i = 0; i < channels->scope_count; i++) {
        const mt_scope *scope = mt_graph_scope(typing->graph, channels->scopes[i]);
        if (channel.inner_input != MT_NO_PORT)
            join_port(typing, &id, &is_first,
                      mt_typing_origin(typing, scope->inputs[channel.inner_input].value)->producer);
        if (channel.inner_output != MT_NO_PORT)
            join_port(typing, &id, &is_first, ports_of(g, scope->id)->outputs[channel.inner_output]);
    }
}

/* A node with subgraphs, or a call: data passes through it, and each way through has a type of its own. */
static void group_conduit(const grouping *g, const mt_node *node, const mt_channels *channels)
{
    mt_typing *typing = g->typing;
    const mt_op *op = node->callee ? NULL : mt_op_of(typing->graph, node);
    group_apart(typing, node, typing->request->whole_model ? MT_FOLLOWS_BOTH : MT_CHANGES);
    for (size_t i = 0; i < mt_operand_count(node); i++) {
        mt_group_id id = mt_typing_slots(typing, node->id)[i];
        const char *reason = id && op ? refusal(typing, node, op, i) : NULL;
        const mt_value *value = mt_operand_at(typing->graph, node, NULL, i).value;
        if (id && !reason && typing->chains)
            reason = mt_chains_value_reason(typing->chains, value->id);
        if (reason)
            mt_typing_keep_wide(typing, id, reason);
    }
    for (size_t i = 0; i < channels->list.count; i++)
        group_channel(g, node, channels, channels->list.items[i]);
}

static void pin_ports(const grouping *g, const mt_scope *scope, const char *reason)
{
    for (size_t i = 0; scope && i < scope->input_count; i++)
        mt_typing_pin(g->typing, mt_typing_origin(g->typing, scope->inputs[i].value)->producer, reason);
    for (size_t i = 0; scope && i < scope->output_count; i++)
        mt_typing_pin(g->typing, ports_of(g, scope->id)->outputs[i], reason);
}

static void group_node(const grouping *g, const mt_node *node)
{
    mt_typing *typing = g->typing;
    mt_group_id *slots = MT_NEW_ARRAY(typing->arena, mt_group_id, mt_operand_count(node));
    *(mt_group_id **)mt_id_table_at(&typing->slots, node->id) = slots;

    const char *held_for = NULL, *refused_for = NULL;
    bool held = is_held(g, node, &held_for);
    if (mt_node_casts(node) && !held_for)
        held = false; /* a Cast serves its readers, so it need not be named to follow them */
    bool left = !held && !mt_site_wanted(typing->rw, node);

    mt_channels channels;
    if ((node->body_count || node->callee) && is_border(typing, node->id)) {
        group_apart(typing, node, MT_STAYS);
    } else if (mt_node_channels(typing->arena, typing->graph, node, &channels)) {
        group_conduit(g, node, &channels);
    } else if ((refused_for = group_operator(typing, node, !held)) != NULL) {
        for (size_t i = 0; i < node->body_count; i++)
            pin_ports(g, mt_graph_scope(typing->graph, node->bodies[i]), refused_for);
        pin_ports(g, mt_graph_scope(typing->graph, node->callee), refused_for);
    }
    if (is_kept(typing, node) && !refused_for)
        restrain_all(typing, node, hold_wide, held_for);
    else if (held || refused_for || left)
        restrain_all(typing, node, mt_typing_hold, held ? held_for : refused_for);

    for (uint32_t i = 0; i < node->input_count; i++)
        add_reading(typing, (mt_typed_use){node->inputs[i], slots[i], node->id, MT_NONE, i});
    for (size_t i = 0; i < node->output_count; i++)
        if (node->outputs[i])
            mt_typing_origin(typing, node->outputs[i])->producer = slots[node->input_count + i];
}

/* ---- Values and scopes */

static void find_roots(mt_typing *typing)
{
    mt_id_list path = {0};
    MT_EACH_TYPED_VALUE (value, typing) {
        /* A value is its own root while it waits on the path, which also ends a cycle. */
        for (const mt_value *at = value; at && !mt_typing_origin(typing, at->id)->root;
             at = mt_cast_source(typing->graph, at)) {
            mt_typing_origin(typing, at->id)->root = at->id;
            MT_PUSH(typing->arena, path, at->id);
        }
        while (path.count) {
            const mt_value *at = mt_graph_value(typing->graph, path.items[--path.count]);
            const mt_value *input = mt_cast_source(typing->graph, at);
            if (!input)
                continue;
            const mt_value *root = mt_graph_value(typing->graph, mt_typing_origin(typing, input->id)->root);
            mt_typing_origin(typing, at->id)->root = root->id;
            mt_typing_origin(typing, at->id)->detour = mt_typing_origin(typing, input->id)->detour;
            if (!mt_typing_origin(typing, at->id)->detour &&
                !mt_dtype_holds_all(mt_value_dtype(at), mt_value_dtype(root)))
                mt_typing_origin(typing, at->id)->detour = at->producer;
        }
    }
}

static mt_group_id add_port(const grouping *g, const mt_scope *scope, const mt_value *value)
{
    mt_typing *typing = g->typing;
    const scope_ports *ports = ports_of(g, scope->id);
    const mt_retype_request *request = typing->request;
    bool is_main = scope->id == MT_MAIN;
    mt_group_id id = mt_typing_add(typing, mt_compute_type_of(value), is_main ? MT_CHANGES : MT_FOLLOWS_BOTH);
    bool is_unnamed = value && request->only_io.count && !mt_ids_contain(&request->only_io, value->id);
    if (is_main && (!request->convert_io || is_unnamed))
        mt_typing_pin(typing, id,
                      request->convert_io ? NULL : "the model's inputs and outputs keep their types");
    else if (mt_value_is_default(typing->graph, value) &&
             mt_backend_ort_cpu.no_defaults & MT_DTYPE_BIT(request->target))
        mt_typing_pin(typing, id, "ONNX Runtime crashes on a narrow weight that callers may override");
    else if (value && value->type && value->type->kind == MT_SPARSE && !value->tensor)
        mt_typing_pin(typing, id, "no Cast takes a sparse tensor");
    else if (ports->is_generic || ports->is_called_from_beyond ||
             (scope->owner && is_border(typing, scope->owner)))
        mt_typing_pin(typing, id, NULL);
    return id;
}

static void group_inputs(const grouping *g)
{
    mt_typing *typing = g->typing;
    MT_EACH_TYPED_VALUE (value, typing)
        if (value->is_input &&
            !(value->scope == MT_MAIN && value->tensor && !mt_value_is_default(typing->graph, value)))
            mt_typing_origin(typing, value->id)->producer =
                add_port(g, mt_graph_scope(typing->graph, value->scope), value);
}

static void group_outputs(const grouping *g, const mt_scope *scope)
{
    mt_typing *typing = g->typing;
    mt_group_id *outputs = MT_NEW_ARRAY(typing->arena, mt_group_id, scope->output_count);
    ports_of(g, scope->id)->outputs = outputs;
    for (uint32_t i = 0; i < scope->output_count; i++) {
        mt_value_id output = scope->outputs[i].value;
        outputs[i] = add_port(g, scope, mt_graph_value(typing->graph, output));
        add_reading(typing, (mt_typed_use){output, outputs[i], MT_NONE, scope->id, i});
    }
}

/* Some exporters write a Constant twice under one name. Runtimes take that, if the two agree in type. */
static bool is_defined_twice(const mt_typing *typing, const mt_value *value)
{
    if (mt_graph_value_namesakes(typing->graph, value->name) < 2 || value->scope != MT_MAIN)
        return false;
    mt_id_list namesakes = mt_graph_values_named(typing->arena, typing->graph, value->name);
    for (size_t i = 0; i < namesakes.count; i++)
        if (mt_graph_value(typing->graph, namesakes.items[i])->is_duplicate)
            return true;
    return false;
}

static void group_weights(mt_typing *typing)
{
    MT_EACH_TYPED_VALUE (value, typing) {
        if (!value->tensor)
            continue;
        if (!mt_typing_origin(typing, value->id)->producer)
            mt_typing_origin(typing, value->id)->producer =
                mt_typing_add(typing, mt_compute_type_of(value), MT_FOLLOWS_READERS);
        if (!mt_tensor_readable(value->tensor))
            mt_typing_pin(typing, mt_typing_origin(typing, value->id)->producer, "its data cannot be read");
        else if (is_defined_twice(typing, value))
            mt_typing_pin(typing, mt_typing_origin(typing, value->id)->producer, "its name is defined twice");
    }
}

/* Where no Cast can stand between them, a reader has its producer's type. */
static void join_across_values(mt_typing *typing)
{
    mt_id_table as_output =
        mt_id_table_new(typing->arena, mt_graph_value_limit(typing->graph), sizeof(mt_group_id));
    for (size_t i = 0; i < typing->readings.count; i++) {
        mt_typed_use reading = typing->readings.items[i];
        const mt_value *value = mt_graph_value(typing->graph, reading.value);
        mt_group_id producer = mt_typing_origin(typing, value->id)->producer;
        bool passes_through = reading.scope == MT_MAIN && value->is_input &&
                              mt_typing_find(typing, producer)->constraint != MT_FOLLOWS_READERS;
        if (mt_value_is_wrapped(value) || passes_through)
            mt_typing_join(typing, reading.group, producer);
        if (reading.node)
            continue;
        mt_group_id *earlier = mt_id_table_at(&as_output, value->id);
        if (*earlier)
            mt_typing_join(typing, *earlier, reading.group);
        *earlier = reading.group;
    }
}

/* Nothing leads from a function to its calls, so this looks at every node. A function that is never called
 * has no types to go by. */
static void survey_calls(const grouping *g)
{
    const mt_graph *graph = g->typing->graph;
    MT_EACH_NODE (node, graph) {
        if (!node->callee)
            continue;
        scope_ports *ports = ports_of(g, node->callee);
        ports->is_called = true;
        ports->is_called_from_beyond |= is_border(g->typing, node->id);
        ports->is_generic |= !mt_call_agrees(graph, node);
    }
    MT_EACH_SCOPE (scope, graph)
        if (scope->kind == MT_SCOPE_FUNCTION && !ports_of(g, scope->id)->is_called)
            ports_of(g, scope->id)->is_generic = true;
}

/* Constants are weights, and readers see through Casts between compute types. */
static bool takes_part(const mt_typing *typing, const mt_node *node)
{
    const mt_value *output = mt_node_output(typing->graph, node, 0);
    return !output || (!output->tensor && (!mt_cast_source(typing->graph, output) ||
                                           mt_typing_origin(typing, output->id)->root == output->id));
}

void mt_typing_constrain(mt_typing *typing)
{
    const mt_graph *graph = typing->graph;
    typing->origins = mt_id_table_new(typing->arena, mt_graph_value_limit(graph), sizeof(mt_origin));
    typing->slots = mt_id_table_new(typing->arena, mt_graph_node_limit(graph), sizeof(mt_group_id *));
    MT_PUSH(typing->arena, typing->groups, (mt_group){.constraint = MT_STAYS});
    find_roots(typing);

    grouping g = {typing, mt_id_table_new(typing->arena, mt_graph_scope_limit(graph), sizeof(scope_ports))};
    if (typing->region.meets_functions)
        survey_calls(&g);
    group_inputs(&g);
    for (size_t i = 0; i < typing->region.scopes.count; i++)
        group_outputs(&g, mt_graph_scope(graph, typing->region.scopes.items[i]));
    group_weights(typing);
    MT_EACH_TYPED_NODE (node, typing)
        if (takes_part(typing, node))
            group_node(&g, node);
    join_across_values(typing);
}
