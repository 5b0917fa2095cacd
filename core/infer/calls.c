/* Model-local functions. A body is walked once for each distinct call, with its types kept aside; the graph
 * gets what all calls agree on. No function is entered twice at once, so one record a value is enough. */
#include "core/infer/infer.h"
#include "core/infer/walk.h"

#include "core/base/text.h"

#include <inttypes.h>
#include <string.h>

/* Calls can nest so that a small file describes an astronomic number of them. Beyond these they are not
 * followed, and their results have only declared types. */
enum { DEPTH_LIMIT = 256, WORK_LIMIT = 4000000 };

struct mt_frame {
    const mt_scope *function;
    const mt_node *call; /* NULL when the function is walked for any caller */
};

typedef struct {
    const mt_type *current, *agreed;
    bool typed, listed;
} local_value;

typedef struct {
    mt_fault current, worst; /* none without a message */
} local_fault;

typedef struct {
    bool active, walked;
    bool has_unknown_caller; /* a call of it was not followed */
} function_state;

/* Those with the same hash are chained. */
enum { CALL_BUCKETS = 1 << 18 };

typedef struct call_result {
    const mt_node *call;
    const mt_type **inputs, **outputs;
    struct call_result *next;
} call_result;

mt_calls mt_calls_begin(mt_arena *scratch, const mt_graph *graph)
{
    return (mt_calls){
        .values = mt_id_table_new(scratch, mt_graph_value_limit(graph), sizeof(local_value)),
        .faults = mt_id_table_new(scratch, mt_graph_node_limit(graph), sizeof(local_fault)),
        .functions = mt_id_table_new(scratch, mt_graph_scope_limit(graph), sizeof(function_state)),
        .results = mt_id_table_new(scratch, CALL_BUCKETS, sizeof(call_result *)),
    };
}

const mt_type *mt_calls_type(const mt_walk *walk, const mt_value *value)
{
    if (value->producer == MT_NONE && (!value->is_input || value->tensor))
        return value->type;
    const local_value *local = mt_id_table_find(&walk->calls.values, value->id);
    return local ? local->current : NULL;
}

void mt_calls_set_type(mt_walk *walk, const mt_value *value, const mt_type *type)
{
    local_value *local = mt_id_table_at(&walk->calls.values, value->id);
    local->agreed = local->typed ? mt_pool_either(&walk->pool, local->agreed, type) : type;
    local->current = type;
    local->typed = true;
}

const mt_fault *mt_calls_fault(const mt_walk *walk, mt_node_id node)
{
    const local_fault *local = mt_id_table_find(&walk->calls.faults, node);
    return local && local->current.message ? &local->current : NULL;
}

/* Any total order with errors first will do: which fault is shown must not depend on the order of calls. */
static bool is_worse(const mt_fault *a, const mt_fault *b)
{
    if (!b->message || a->kind != b->kind)
        return !b->message || b->kind == MT_FAULT_UNKNOWN_OP ||
               (a->kind < b->kind && a->kind != MT_FAULT_UNKNOWN_OP);
    return strcmp(a->message, b->message) < 0;
}

void mt_calls_set_fault(mt_walk *walk, mt_node_id node, const mt_fault *fault)
{
    if (!fault && !mt_calls_fault(walk, node))
        return;
    local_fault *local = mt_id_table_at(&walk->calls.faults, node);
    local->current = fault ? *fault : (mt_fault){0};
    if (fault && is_worse(fault, &local->worst))
        local->worst = *fault;
}

/* The call's attribute, or the function's default, or NULL. */
static const mt_attr *referent(const struct mt_frame *frame, const char *name)
{
    const mt_attr *given = mt_node_attr(frame->call, name);
    for (size_t i = 0; !given && i < frame->function->default_count; i++)
        if (strcmp(frame->function->defaults[i].name, name) == 0)
            given = &frame->function->defaults[i];
    return given;
}

static const mt_node *with_references_resolved(mt_walk *walk, const mt_node *node)
{
    mt_node *copy = mt_arena_copy(walk->scratch, node, 1, sizeof *node);
    mt_attr *attrs = MT_NEW_ARRAY(walk->scratch, mt_attr, node->attr_count);
    copy->attrs = attrs;
    copy->attr_count = 0;
    for (const mt_attr *attr = node->attrs; attr < node->attrs + node->attr_count; attr++) {
        const mt_attr *given = attr->ref ? referent(walk->calls.frame, attr->ref) : attr;
        if (!given)
            continue;
        /* A subgraph that a caller passes reads the caller's values, so it is not walked from here. */
        bool is_body = given->kind == MT_ATTR_GRAPH || given->kind == MT_ATTR_GRAPHS;
        attrs[copy->attr_count] = is_body ? *attr : *given;
        attrs[copy->attr_count++].name = attr->name;
    }
    walk->calls.work += 8 + 4 * (uint64_t)node->attr_count;
    return copy;
}

void mt_calls_resolve(mt_walk *walk, mt_inference *it)
{
    const struct mt_frame *frame = walk->calls.frame;
    if (frame)
        walk->calls.work +=
            1 + (uint64_t)it->node->input_count + it->node->output_count + it->node->attr_count;
    if (frame && frame->call && mt_node_has_references(it->node))
        it->node = with_references_resolved(walk, it->node);
    it->has_references = mt_node_has_references(it->node);
    if (frame && walk->calls.observe)
        walk->calls.observe(walk->calls.context, walk->calls.outermost, it->node, it->inputs);
}

/* The bytes that tell one value of an attribute from another. Tensors and the like count by identity. */
static mt_string attr_bytes(const mt_attr *attr)
{
    switch (attr->ref ? MT_ATTR_NONE : attr->kind) {
    case MT_ATTR_NONE:
        return (mt_string){"", 0};
    case MT_ATTR_FLOAT:
        return (mt_string){(const char *)&attr->f, sizeof attr->f};
    case MT_ATTR_STRING:
        return attr->s;
    case MT_ATTR_FLOATS:
        return (mt_string){(const char *)attr->floats, attr->count * sizeof *attr->floats};
    case MT_ATTR_INTS:
        return (mt_string){(const char *)attr->ints, attr->count * sizeof *attr->ints};
    case MT_ATTR_GRAPH:
        return (mt_string){(const char *)&attr->body, sizeof attr->body};
    case MT_ATTR_INT:
        return (mt_string){(const char *)&attr->i, sizeof attr->i};
    default:
        return (mt_string){(const char *)&attr->tensor, sizeof(const void *)};
    }
}

static uint32_t hash_call(const mt_inference *it)
{
    uint64_t hash = it->node->callee;
    for (size_t slot = 0; slot < it->node->input_count; slot++)
        hash = hash * 31 + mt_type_hash(it->inputs[slot]);
    for (size_t i = 0; i < it->node->attr_count; i++) {
        mt_string bytes = attr_bytes(&it->node->attrs[i]);
        hash = hash * 31 + mt_hash_text(it->node->attrs[i].name);
        for (size_t at = 0; at < bytes.length; at++)
            hash = hash * 257 + (unsigned char)bytes.chars[at];
    }
    return (uint32_t)(hash ^ hash >> 32);
}

static bool same_attr(const mt_attr *a, const mt_attr *b)
{
    mt_string x = attr_bytes(a), y = attr_bytes(b);
    return a->kind == b->kind && !a->ref == !b->ref && strcmp(a->name, b->name) == 0 &&
           x.length == y.length && (!x.length || memcmp(x.chars, y.chars, x.length) == 0);
}

static bool same_call(const call_result *known, const mt_inference *it)
{
    const mt_node *a = known->call, *b = it->node;
    bool same = a->callee == b->callee && a->input_count == b->input_count && a->attr_count == b->attr_count;
    for (size_t slot = 0; same && slot < a->input_count; slot++)
        same = mt_type_equal(known->inputs[slot], it->inputs[slot]);
    for (size_t i = 0; same && i < a->attr_count; i++)
        same = same_attr(&a->attrs[i], &b->attrs[i]);
    return same;
}

static function_state *state_of(mt_walk *walk, mt_scope_id function)
{
    return mt_id_table_at(&walk->calls.functions, function);
}

/* Gives the types of the function's outputs. `it` is NULL for any caller. */
static const mt_type **walk_function(mt_walk *walk, const mt_scope *function, mt_inference *it)
{
    const struct mt_frame frame = {function, it ? it->node : NULL}, *outer = walk->calls.frame;
    function_state *state = state_of(walk, function->id);
    state->active = state->walked = true;
    walk->calls.frame = &frame;
    walk->calls.work += (uint64_t)function->input_count + function->output_count;

    for (size_t i = 0; i < function->input_count; i++) {
        const mt_value *input = mt_graph_value(walk->graph, function->inputs[i].value);
        if (input && it)
            mt_settle(walk, it, input->id, mt_input_type(it, i));
        else if (input)
            mt_calls_set_type(walk, input, mt_pool_complete(&walk->pool, NULL, input->declared));
    }
    mt_walk_scope(walk, function->id);
    const mt_type **outputs =
        MT_NEW_ARRAY(walk->scratch, const mt_type *, function->output_count + (size_t)1);
    for (size_t i = 0; i < function->output_count; i++)
        outputs[i] = mt_walk_type(walk, function->outputs[i].value);

    walk->calls.frame = outer;
    state->active = false;
    return outputs;
}

/* The types of the function's outputs in this call, or NULL if it cannot be followed. */
static const mt_type **follow_call(mt_walk *walk, mt_inference *it, const mt_scope *function)
{
    call_result **chain = mt_id_table_at(&walk->calls.results, hash_call(it) % CALL_BUCKETS);
    for (const call_result *known = *chain; known; known = known->next)
        if (same_call(known, it))
            return known->outputs;

    function_state *state = state_of(walk, function->id);
    if (state->active || walk->depth > DEPTH_LIMIT || walk->calls.work > WORK_LIMIT) {
        state->has_unknown_caller = true;
        return NULL;
    }
    const mt_type **outputs = walk_function(walk, function, it);
    if (!it->fault.message) { /* the next such call must get the fault too */
        call_result *result = MT_NEW(walk->scratch, call_result);
        *result = (call_result){it->node, NULL, outputs, *chain};
        if (it->node->input_count)
            result->inputs = mt_arena_copy(walk->scratch, it->inputs, it->node->input_count, sizeof(void *));
        *chain = result;
    }
    return outputs;
}

/* Whether the call passes what it passed before the edit. */
static bool is_as_before(const mt_walk *walk, const mt_inference *it)
{
    const mt_node *node = it->node, *old = mt_graph_node(walk->base, node->id);
    bool same = old && old->callee == node->callee && old->input_count == node->input_count &&
                old->attrs == node->attrs && old->attr_count == node->attr_count;
    for (size_t slot = 0; same && slot < node->input_count; slot++) {
        const mt_value *input = mt_node_input(walk->base, old, slot);
        same = mt_type_equal(input ? input->type : NULL, it->inputs[slot]);
    }
    return same;
}

void mt_walk_call(mt_walk *walk, mt_inference *it)
{
    const mt_node *node = it->node;
    const mt_scope *function = mt_graph_scope(walk->graph, node->callee);
    if (!function)
        return;

    if (walk->pending && !walk->calls.frame)
        walk->calls.changed |= !is_as_before(walk, it);
    const mt_type **outputs = follow_call(walk, it, function);
    for (size_t slot = 0; outputs && slot < node->output_count && slot < function->output_count; slot++)
        it->outputs[slot] = outputs[slot];
    if (node->input_count > function->input_count)
        mt_inference_fault(it, MT_FAULT_MISMATCH, MT_NONE,
                           "has %" PRIu32 " inputs, but its function takes %" PRIu32, node->input_count,
                           function->input_count);
}

/* Follows a call again, from the types that the graph has. */
static void revisit(mt_walk *walk, const mt_node *call)
{
    const mt_scope *function = mt_graph_scope(walk->graph, call->callee);
    mt_inference it = {.graph = walk->graph, .node = call, .pool = &walk->pool, .faultless = true};
    it.inputs = MT_NEW_ARRAY(walk->scratch, const mt_type *, call->input_count + (size_t)1);
    for (size_t slot = 0; slot < call->input_count; slot++)
        it.inputs[slot] = mt_walk_type(walk, call->inputs[slot]);
    if (function)
        follow_call(walk, &it, function);
}

void mt_calls_revisit_all(mt_walk *walk)
{
    MT_EACH_NODE (node, walk->graph) {
        walk->calls.outermost = node;
        if (node->callee && mt_graph_scope(walk->graph, node->scope)->root == MT_MAIN)
            revisit(walk, node);
    }
}

static void store_agreed_type(mt_walk *walk, mt_value_id value)
{
    const local_value *local = mt_id_table_find(&walk->calls.values, value);
    if (local && local->typed)
        mt_edit_set_type(walk->edit, value, local->agreed);
}

static void store_scope(mt_walk *walk, const mt_scope *scope)
{
    for (size_t i = 0; i < scope->input_count; i++)
        store_agreed_type(walk, scope->inputs[i].value);
    MT_EACH_NODE_IN (node, walk->graph, scope->id) {
        for (size_t slot = 0; slot < node->output_count; slot++)
            store_agreed_type(walk, node->outputs[slot]);
        const local_fault *local = mt_id_table_find(&walk->calls.faults, node->id);
        mt_edit_set_fault(walk->edit, node->id, local && local->worst.message ? &local->worst : NULL);
    }
}

/* Walks for any caller the functions that no call reached, or those that some call did not. */
static void walk_for_any_caller(mt_walk *walk, bool unreached)
{
    mt_id_list waiting = {0};
    bool *done = MT_NEW_ARRAY(walk->scratch, bool, mt_graph_scope_limit(walk->graph));
    do {
        waiting.count = 0;
        MT_EACH_SCOPE (scope, walk->graph)
            if (scope->kind == MT_SCOPE_FUNCTION && !done[scope->id] &&
                (unreached ? !state_of(walk, scope->id)->walked
                           : state_of(walk, scope->id)->has_unknown_caller || walk->calls.work > WORK_LIMIT))
                MT_PUSH(walk->scratch, waiting, scope->id);
        for (size_t i = 0; i < waiting.count; i++) {
            done[waiting.items[i]] = true;
            walk_function(walk, mt_graph_scope(walk->graph, waiting.items[i]), NULL);
        }
    } while (waiting.count);
}

void mt_calls_finish(mt_walk *walk)
{
    walk_for_any_caller(walk, true);
    walk_for_any_caller(walk, false);
    MT_EACH_SCOPE (scope, walk->graph)
        if (scope->root != MT_MAIN)
            store_scope(walk, scope);
}

typedef struct {
    mt_walk *walk;
    void (*visit)(void *context, const mt_value *value, const mt_type *type);
    void *context;
} listing;

static void list_value(const listing *list, mt_value_id id)
{
    mt_walk *walk = list->walk;
    const mt_value *value = mt_graph_value(walk->graph, id);
    local_value *local = value ? mt_id_table_at(&walk->calls.values, id) : NULL;
    if (local && !local->listed) {
        local->listed = true;
        list->visit(list->context, value, local->typed ? local->current : value->type);
    }
}

static void list_scope(const listing *list, const mt_scope *scope)
{
    for (size_t i = 0; i < scope->input_count; i++)
        list_value(list, scope->inputs[i].value);
    MT_EACH_NODE_IN (node, list->walk->graph, scope->id) {
        for (size_t slot = 0; slot < node->input_count; slot++)
            list_value(list, node->inputs[slot]);
        for (size_t slot = 0; slot < node->output_count; slot++)
            list_value(list, node->outputs[slot]);
        for (size_t i = 0; i < node->body_count; i++)
            list_scope(list, mt_graph_scope(list->walk->graph, node->bodies[i]));
    }
}

void mt_infer_call(mt_arena *arena, const mt_graph *graph, const mt_node *call,
                   void (*visit)(void *context, const mt_value *value, const mt_type *type), void *context)
{
    const mt_scope *function = mt_graph_scope(graph, call->callee);
    if (!function)
        return;

    mt_scratch scratch;
    mt_walk walk = mt_walk_begin(graph, arena, mt_scratch_open(&scratch));
    revisit(&walk, call);
    list_scope(&(listing){&walk, visit, context}, function);
    mt_scratch_close(&scratch);
}

void mt_infer_every_call(mt_arena *arena, const mt_graph *graph, mt_call_observer *observe, void *context)
{
    mt_scratch scratch;
    mt_walk walk = mt_walk_begin(graph, arena, mt_scratch_open(&scratch));
    walk.calls.observe = observe;
    walk.calls.context = context;
    mt_calls_revisit_all(&walk);
    mt_scratch_close(&scratch);
}
