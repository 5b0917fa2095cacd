#include "core/graph/query.h"

#include "core/base/text.h"

#include <math.h>
#include <string.h>

bool mt_node_is_in(const mt_node *node, const char *domain, const char *op)
{
    return node && node->op[0] == op[0] && strcmp(node->op, op) == 0 && strcmp(node->domain, domain) == 0;
}

bool mt_node_is(const mt_node *node, const char *op)
{
    return mt_node_is_in(node, "", op);
}

bool mt_node_is_any(const mt_node *node, const char *ops)
{
    if (!node || *node->domain || !*node->op || strchr(node->op, ' '))
        return false;
    size_t length = strlen(node->op);
    for (const char *at = strstr(ops, node->op); at; at = strstr(at + 1, node->op))
        if ((at == ops || at[-1] == ' ') && (at[length] == ' ' || !at[length]))
            return true;
    return false;
}

const mt_value *mt_node_input(const mt_graph *graph, const mt_node *node, size_t slot)
{
    return slot < node->input_count ? mt_graph_value(graph, node->inputs[slot]) : NULL;
}

const mt_value *mt_node_output(const mt_graph *graph, const mt_node *node, size_t slot)
{
    return slot < node->output_count ? mt_graph_value(graph, node->outputs[slot]) : NULL;
}

const mt_attr *mt_node_attr(const mt_node *node, const char *name)
{
    for (uint32_t i = 0; i < node->attr_count; i++)
        if (strcmp(node->attrs[i].name, name) == 0)
            return &node->attrs[i];
    return NULL;
}

static const mt_attr *attr_of_kind(const mt_node *node, const char *name, mt_attr_kind kind)
{
    const mt_attr *attr = mt_node_attr(node, name);
    return attr && attr->kind == kind && !attr->ref ? attr : NULL;
}

int64_t mt_node_int(const mt_node *node, const char *name, int64_t fallback)
{
    const mt_attr *attr = attr_of_kind(node, name, MT_ATTR_INT);
    return attr ? attr->i : fallback;
}

int64_t mt_node_int_at(const mt_node *node, const char *name, size_t index, int64_t fallback)
{
    const mt_attr *attr = attr_of_kind(node, name, MT_ATTR_INTS);
    return attr && index < attr->count ? attr->ints[index] : fallback;
}

double mt_node_float(const mt_node *node, const char *name, double fallback)
{
    const mt_attr *attr = attr_of_kind(node, name, MT_ATTR_FLOAT);
    return attr ? attr->f : fallback;
}

const char *mt_node_string(const mt_node *node, const char *name, const char *fallback)
{
    const mt_attr *attr = attr_of_kind(node, name, MT_ATTR_STRING);
    return attr ? attr->s.chars : fallback;
}

int64_t mt_scope_opset(const mt_graph *graph, mt_scope_id scope, const char *domain)
{
    const mt_scope *root = mt_graph_scope(graph, scope);
    if (root->root != scope)
        root = mt_graph_scope(graph, root->root);
    for (uint32_t i = root->opset_count; i--;) /* of two imports the last counts, as in onnx */
        if (strcmp(root->opsets[i].domain, domain) == 0)
            return root->opsets[i].version;
    return !*domain && mt_graph_ir_version(graph) < 3; /* imports came with IR 3 */
}

bool mt_node_has_references(const mt_node *node)
{
    for (size_t i = 0; i < node->attr_count; i++)
        if (node->attrs[i].ref)
            return true;
    return false;
}

int64_t mt_node_opset(const mt_graph *graph, const mt_node *node)
{
    return mt_scope_opset(graph, node->scope, node->domain);
}

const char *mt_display_name(const mt_graph *graph, const mt_node *node)
{
    const mt_value *result = mt_node_output(graph, node, 0);
    return *node->name || !result ? node->name : result->name;
}

const char *mt_node_label(mt_arena *arena, const mt_graph *graph, const mt_node *node)
{
    const mt_value *output = mt_node_output(graph, node, 0);
    if (*node->name)
        return mt_arena_printf(arena, "%s '%s'", node->op, node->name);
    return output ? mt_arena_printf(arena, "%s giving '%s'", node->op, output->name) : node->op;
}

mt_dtype mt_value_dtype(const mt_value *value)
{
    return value ? mt_type_dtype(value->type) : MT_UNKNOWN;
}

double mt_value_elements(const mt_value *value)
{
    int32_t rank = value ? mt_type_rank(value->type) : MT_RANK_UNKNOWN;
    double count = rank < 0 ? NAN : 1;
    for (int32_t axis = 0; axis < rank; axis++)
        count *= value->type->dims[axis].size < 0 ? NAN : (double)value->type->dims[axis].size;
    return count;
}

const mt_node *mt_value_producer(const mt_graph *graph, const mt_value *value)
{
    return value ? mt_graph_node(graph, value->producer) : NULL;
}

bool mt_is_compute_type(mt_dtype dtype)
{
    return dtype == MT_F32 || dtype == MT_F16 || dtype == MT_BF16 || dtype == MT_F64;
}

mt_dtype mt_compute_type_of(const mt_value *value)
{
    const mt_type *type = value ? value->type : NULL;
    while (type && (type->kind == MT_SEQUENCE || type->kind == MT_OPTIONAL))
        type = type->inner;
    return mt_type_is_tensor(type) && mt_is_compute_type(type->dtype) ? type->dtype : MT_UNKNOWN;
}

const mt_tensor *mt_value_constant(const mt_graph *graph, const mt_value *value)
{
    if (!value || !value->tensor || (value->is_input && mt_graph_ir_version(graph) >= 4))
        return NULL;
    return mt_tensor_readable(value->tensor) ? value->tensor : NULL;
}

bool mt_value_is_default(const mt_graph *graph, const mt_value *value)
{
    return value && value->tensor && value->is_input && value->scope == MT_MAIN &&
           mt_graph_ir_version(graph) >= 4;
}

bool mt_value_is_defined(const mt_value *value)
{
    return value->producer || value->is_input || value->is_initializer;
}

bool mt_value_is_used(const mt_value *value)
{
    return value->use_count || value->output_count;
}

bool mt_has_functions(const mt_graph *graph)
{
    MT_EACH_SCOPE (scope, graph)
        if (scope->kind == MT_SCOPE_FUNCTION)
            return true;
    return false;
}

static bool ports_agree(const mt_graph *graph, const mt_value_id *operands, size_t operand_count,
                        const mt_port *ports, size_t port_count)
{
    for (size_t i = 0; i < operand_count && i < port_count; i++) {
        mt_dtype outside = mt_compute_type_of(mt_graph_value(graph, operands[i]));
        if (outside && outside != mt_compute_type_of(mt_graph_value(graph, ports[i].value)))
            return false;
    }
    return true;
}

bool mt_call_agrees(const mt_graph *graph, const mt_node *call)
{
    const mt_scope *function = mt_graph_scope(graph, call->callee);
    return ports_agree(graph, call->inputs, call->input_count, function->inputs, function->input_count) &&
           ports_agree(graph, call->outputs, call->output_count, function->outputs, function->output_count);
}

bool mt_scope_contains(const mt_graph *graph, mt_scope_id outer, mt_scope_id inner)
{
    while (inner && inner != outer)
        inner = mt_graph_scope(graph, inner)->parent;
    return inner != MT_NONE;
}

const mt_node *mt_node_owner(const mt_graph *graph, const mt_node *node)
{
    return mt_graph_node(graph, mt_graph_scope(graph, node->scope)->owner);
}

const mt_node *mt_node_ancestor_in(const mt_graph *graph, const mt_node *node, mt_scope_id scope)
{
    while (node && node->scope != scope)
        node = mt_node_owner(graph, node);
    return node;
}

const char *mt_scope_path(mt_arena *arena, const mt_graph *graph, mt_scope_id scope_id)
{
    const mt_scope *scope = mt_graph_scope(graph, scope_id);
    const mt_node *owner = mt_graph_node(graph, scope->owner);
    if (!owner)
        return scope->kind == MT_SCOPE_MAIN ? "" : *scope->name ? scope->name : "function";
    const mt_value *output = mt_node_output(graph, owner, 0);
    const char *outer = mt_scope_path(arena, graph, scope->parent);
    const char *name = *owner->name ? owner->name
                       : output     ? mt_arena_printf(arena, "%s(%s)", owner->op, output->name)
                                    : owner->op;
    return mt_arena_printf(arena, "%s%s%s.%s", outer, *outer ? " > " : "", name, scope->name);
}

typedef struct {
    mt_arena *arena;
    const mt_graph *graph;
    mt_scope_id outside; /* the scope of the node in question */
    mt_id_list *out;
} capture_search;

static void note_capture(const capture_search *search, mt_value_id id)
{
    const mt_value *value = mt_graph_value(search->graph, id);
    if (value && mt_scope_contains(search->graph, value->scope, search->outside))
        MT_PUSH(search->arena, *search->out, id);
}

static void find_captures(const capture_search *search, const mt_node *owner)
{
    for (uint32_t i = 0; i < owner->body_count; i++) {
        const mt_scope *body = mt_graph_scope(search->graph, owner->bodies[i]);
        MT_EACH_NODE_IN (node, search->graph, body->id) {
            for (uint32_t slot = 0; slot < node->input_count; slot++)
                note_capture(search, node->inputs[slot]);
            find_captures(search, node);
        }
        for (uint32_t k = 0; k < body->output_count; k++)
            note_capture(search, body->outputs[k].value);
    }
}

void mt_node_captures(mt_arena *arena, const mt_graph *graph, const mt_node *node, mt_id_list *out)
{
    find_captures(&(capture_search){arena, graph, node->scope, out}, node);
}
