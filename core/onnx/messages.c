/* The messages of the model, its graphs, functions, nodes and attributes. */
#include "core/onnx/messages.h"

#include "core/base/progress.h"
#include "core/graph/query.h"
#include "core/onnx/import.h"

#include <string.h>

typedef struct {
    mt_messages *messages;
    mt_arena *arena;
    const mt_graph *graph, *original;
    mt_id_list *own_values; /* by scope: its initializers, and its other values that have a declaration */
    bool *described;        /* by value: its own scope has written its type */
    bool has_renamed;       /* any value of the file */
    size_t nodes_done;
} builder;

/* A string that the file did not have stays absent while it is empty. */
static void set_text(char **field, const char *text)
{
    if (*text || *field)
        *field = (char *)text;
}

static void set_domain(char **field, const char *domain)
{
    if (strcmp(mt_import_domain(*field), domain) != 0)
        *field = (char *)domain;
}

static char *name_of(const builder *b, mt_value_id id)
{
    return (char *)(id ? mt_graph_value(b->graph, id)->name : "");
}

static char **names_of(const builder *b, const mt_value_id *ids, size_t count)
{
    char **names = MT_NEW_ARRAY(b->arena, char *, count);
    for (size_t i = 0; i < count; i++)
        names[i] = name_of(b, ids[i]);
    return names;
}

/* ---- Attributes */

static Onnx__Graph *graph_message(builder *b, mt_scope_id id);

/* The origin, with its value if that is of the same kind, and without if not. */
static Onnx__Attribute *attr_frame(const builder *b, const mt_attr *attr)
{
    const Onnx__Attribute *origin = attr->origin;
    bool was_reference = origin && *mt_import_text(origin->ref_attr_name);
    if (origin && (!attr->kind || mt_import_attr_kind(origin) == attr->kind) &&
        was_reference == (attr->ref != NULL))
        return mt_message_like(b->arena, &onnx__attribute__descriptor, origin);
    Onnx__Attribute *message = mt_message_like(b->arena, &onnx__attribute__descriptor, NULL);
    if (origin) {
        message->base = origin->base;
        message->has_doc_string = origin->has_doc_string;
        message->doc_string = origin->doc_string;
    }
    message->has_type = true;
    message->type = (int32_t)attr->kind;
    message->has_f = !attr->ref && attr->kind == MT_ATTR_FLOAT;
    message->has_i = !attr->ref && attr->kind == MT_ATTR_INT;
    message->has_s = !attr->ref && attr->kind == MT_ATTR_STRING;
    return message;
}

static ProtobufCBinaryData bytes_of(mt_string string)
{
    return (ProtobufCBinaryData){.len = string.length, .data = (uint8_t *)string.chars};
}

static void write_list(builder *b, const mt_attr *attr, const char *owner, Onnx__Attribute *message)
{
    size_t count = attr->count;
    if (attr->kind == MT_ATTR_STRINGS) {
        message->strings = MT_NEW_ARRAY(b->arena, ProtobufCBinaryData, message->n_strings = count);
        for (size_t i = 0; i < count; i++)
            message->strings[i] = bytes_of(attr->strings[i]);
    } else if (attr->kind == MT_ATTR_TENSORS) {
        message->tensors = MT_NEW_ARRAY(b->arena, Onnx__Tensor *, message->n_tensors = count);
        for (size_t i = 0; i < count; i++)
            message->tensors[i] = mt_message_tensor(b->messages, attr->tensors[i], owner, NULL);
    } else if (attr->kind == MT_ATTR_SPARSES) {
        message->sparse_tensors =
            MT_NEW_ARRAY(b->arena, Onnx__SparseTensor *, message->n_sparse_tensors = count);
        for (size_t i = 0; i < count; i++)
            message->sparse_tensors[i] = mt_message_sparse(b->messages, attr->tensors[i], owner, NULL);
    } else if (attr->kind == MT_ATTR_GRAPHS) {
        message->graphs = MT_NEW_ARRAY(b->arena, Onnx__Graph *, message->n_graphs = count);
        for (size_t i = 0; i < count; i++)
            message->graphs[i] = graph_message(b, attr->bodies[i]);
    } else if (attr->kind == MT_ATTR_TYPES) {
        Onnx__Type **types = MT_NEW_ARRAY(b->arena, Onnx__Type *, count);
        for (size_t i = 0; i < count; i++)
            types[i] = mt_message_type(b->arena, attr->types[i],
                                       i < message->n_type_protos ? message->type_protos[i] : NULL);
        message->type_protos = types;
        message->n_type_protos = count;
    }
}

static Onnx__Attribute *attr_message(builder *b, const mt_attr *attr, const char *owner)
{
    Onnx__Attribute *message = attr_frame(b, attr);
    set_text(&message->name, attr->name);
    set_text(&message->ref_attr_name, mt_import_text(attr->ref));
    switch (attr->ref ? MT_ATTR_NONE : attr->kind) {
    case MT_ATTR_FLOAT:
        message->has_f |= attr->f != 0;
        message->f = attr->f;
        break;
    case MT_ATTR_INT:
        message->has_i |= attr->i != 0;
        message->i = attr->i;
        break;
    case MT_ATTR_STRING:
        message->has_s |= attr->s.length != 0;
        message->s = bytes_of(attr->s);
        break;
    case MT_ATTR_TENSOR:
        message->t = mt_message_tensor(b->messages, attr->tensor, owner, NULL);
        break;
    case MT_ATTR_SPARSE:
        message->sparse_tensor = mt_message_sparse(b->messages, attr->tensor, owner, NULL);
        break;
    case MT_ATTR_GRAPH:
        message->g = graph_message(b, attr->body);
        break;
    case MT_ATTR_TYPE:
        message->tp = mt_message_type(b->arena, attr->type, message->tp);
        break;
    case MT_ATTR_FLOATS:
        message->n_floats = attr->count;
        message->floats = (float *)attr->floats;
        break;
    case MT_ATTR_INTS:
        message->n_ints = attr->count;
        message->ints = (int64_t *)attr->ints;
        break;
    case MT_ATTR_NONE:
        break;
    default:
        write_list(b, attr, owner, message);
    }
    return message;
}

static Onnx__Attribute **attr_messages(builder *b, const mt_attr *attrs, size_t count, const char *owner)
{
    Onnx__Attribute **messages = MT_NEW_ARRAY(b->arena, Onnx__Attribute *, count);
    for (size_t i = 0; i < count; i++)
        messages[i] = attr_message(b, &attrs[i], owner);
    return messages;
}

/* ---- Nodes */

static Onnx__Node *node_message(builder *b, const mt_node *node)
{
    Onnx__Node *message = mt_message_like(b->arena, &onnx__node__descriptor, node->origin);
    if (node->callee || strcmp(mt_import_text(message->op_type), node->op) != 0) {
        const mt_scope *callee = mt_graph_scope(b->graph, node->callee);
        set_text(&message->overload, callee ? callee->overload : "");
    }
    set_text(&message->name, node->name);
    set_text(&message->op_type, node->op);
    set_domain(&message->domain, node->domain);
    message->input = names_of(b, node->inputs, message->n_input = node->input_count);
    message->output = names_of(b, node->outputs, message->n_output = node->output_count);
    message->attribute = attr_messages(b, node->attrs, message->n_attribute = node->attr_count,
                                       node->output_count ? message->output[0] : node->name);
    return message;
}

/* An attribute may hold a body that has changed, or a tensor that needs a slot. */
static bool is_as_read(const builder *b, const mt_node *node)
{
    return !b->has_renamed && !node->attr_count && node == mt_graph_node(b->original, node->id);
}

static Onnx__Node **node_messages(builder *b, const mt_scope *scope, size_t *count)
{
    Onnx__Node **messages = MT_NEW_ARRAY(b->arena, Onnx__Node *, scope->node_count);
    *count = 0;
    MT_EACH_NODE_IN (node, b->graph, scope->id) {
        messages[(*count)++] = is_as_read(b, node) ? (Onnx__Node *)node->origin : node_message(b, node);
        if (++b->nodes_done % 4096 == 0)
            mt_progress("Encoding", b->nodes_done, mt_graph_node_count(b->graph));
    }
    return messages;
}

/* ---- Declarations */

/* Whether `origin` was written for this value, and no edit has changed what it should say. */
static bool still_describes(const builder *b, const Onnx__ValueInfo *origin, const mt_value *value)
{
    const mt_value *was = mt_graph_value(b->original, value->id);
    return origin && was && strcmp(mt_import_text(origin->name), was->name) == 0 &&
           was->declared == value->declared && mt_type_leaf(was->type) == mt_type_leaf(value->type);
}

static Onnx__ValueInfo *info_message(builder *b, const mt_scope *scope, const mt_value *value,
                                     const Onnx__ValueInfo *origin)
{
    Onnx__ValueInfo *message = mt_message_like(b->arena, &onnx__value_info__descriptor, origin);
    set_text(&message->name, value->name);
    if (!still_describes(b, origin, value))
        message->type =
            mt_message_type(b->arena, value->declared ? value->declared : value->type, message->type);
    b->described[value->id] |= value->scope == scope->id;
    return message;
}

static Onnx__ValueInfo **port_messages(builder *b, const mt_scope *scope, const mt_port *ports, size_t count)
{
    Onnx__ValueInfo **messages = MT_NEW_ARRAY(b->arena, Onnx__ValueInfo *, count);
    for (size_t i = 0; i < count; i++)
        messages[i] = info_message(b, scope, mt_graph_value(b->graph, ports[i].value), ports[i].origin);
    return messages;
}

static bool was_withdrawn(const builder *b, const mt_value *value)
{
    return !value->declared && mt_graph_value(b->original, value->id)->declared;
}

/* Nothing infers the subgraph of a vendor's operator, such as BeamSearch, so ONNX Runtime needs to be told
 * there the type of each outer value that it reads. These are the ones that edits have made. */
static mt_id_list undescribed_captures(const builder *b, const mt_scope *scope)
{
    const mt_node *owner = mt_graph_node(b->graph, scope->owner);
    mt_id_list captures = {0}, wanted = {0};
    if (owner && owner->domain[0])
        mt_node_captures(b->arena, b->graph, owner, &captures);
    mt_ids_sort_unique(&captures);
    for (size_t i = 0; i < captures.count; i++) {
        const mt_value *value = mt_graph_value(b->graph, captures.items[i]);
        const mt_value *was = mt_graph_value(b->original, value->id);
        if (value->type && (!was || (was->is_initializer && !value->is_initializer)) &&
            mt_graph_resolve(b->graph, scope->id, value->name) == value)
            MT_PUSH(b->arena, wanted, value->id);
    }
    return wanted;
}

/* The file's entries in their order, then those that edits added. An entry that named nothing stays while its
 * name is free. */
static void update_value_info(builder *b, const mt_scope *scope, Onnx__ValueInfo ***infos, size_t *count)
{
    const mt_id_list *own = &b->own_values[scope->id];
    size_t old_count = scope->described ? *count : 0;
    mt_id_list captures = undescribed_captures(b, scope);
    Onnx__ValueInfo **old = *infos;
    Onnx__ValueInfo **new =
        MT_NEW_ARRAY(b->arena, Onnx__ValueInfo *, old_count + own->count + captures.count);
    *infos = new;
    *count = 0;
    for (size_t i = 0; i < old_count; i++) {
        const mt_value *value = mt_graph_value(b->graph, scope->described[i]);
        if (value && mt_ids_contain(&captures, value->id))
            continue;
        if (value && !was_withdrawn(b, value))
            new[(*count)++] = info_message(b, scope, value, old[i]);
        else if (!scope->described[i] && !mt_graph_resolve(b->graph, scope->id, mt_import_text(old[i]->name)))
            new[(*count)++] = old[i];
    }
    bool allowed = scope->kind != MT_SCOPE_FUNCTION || mt_graph_ir_version(b->graph) >= 10;
    for (size_t i = 0; allowed && i < own->count; i++) {
        const mt_value *value = mt_graph_value(b->graph, own->items[i]);
        if (value->declared && !b->described[value->id] && (!value->is_initializer || value->is_input))
            new[(*count)++] = info_message(b, scope, value, NULL);
    }
    for (size_t i = 0; i < captures.count; i++)
        new[(*count)++] = info_message(b, scope, mt_graph_value(b->graph, captures.items[i]), NULL);
}

/* ---- Scopes */

static void write_initializers(builder *b, const mt_scope *scope, Onnx__Graph *message)
{
    const mt_id_list *own = &b->own_values[scope->id];
    message->initializer = MT_NEW_ARRAY(b->arena, Onnx__Tensor *, own->count);
    message->sparse_initializer = MT_NEW_ARRAY(b->arena, Onnx__SparseTensor *, own->count);
    message->n_initializer = message->n_sparse_initializer = 0;
    for (size_t i = 0; i < own->count; i++) {
        const mt_value *value = mt_graph_value(b->graph, own->items[i]);
        if (value->is_initializer && value->tensor->storage == MT_STORED_SPARSE)
            message->sparse_initializer[message->n_sparse_initializer++] =
                mt_message_sparse(b->messages, value->tensor, value->name, value);
        else if (value->is_initializer)
            message->initializer[message->n_initializer++] =
                mt_message_tensor(b->messages, value->tensor, value->name, value);
    }
}

static char *present_name(const builder *b, const mt_scope *scope, char *old_name)
{
    const mt_value *was =
        old_name && scope->described ? mt_graph_resolve(b->original, scope->id, old_name) : NULL;
    return was && mt_graph_value(b->graph, was->id) ? name_of(b, was->id) : old_name;
}

/* Quantisation annotations name values, so they follow a rename. */
static void update_annotations(const builder *b, const mt_scope *scope, Onnx__Graph *message)
{
    Onnx__TensorAnnotation **notes = message->quantization_annotation = mt_arena_copy(
        b->arena, message->quantization_annotation, message->n_quantization_annotation, sizeof(void *));
    for (size_t i = 0; i < message->n_quantization_annotation; i++) {
        Onnx__TensorAnnotation *note = notes[i] =
            mt_message_like(b->arena, &onnx__tensor_annotation__descriptor, notes[i]);
        note->tensor_name = present_name(b, scope, note->tensor_name);
        Onnx__StringStringEntry **entries = note->quant_parameter_tensor_names =
            mt_arena_copy(b->arena, note->quant_parameter_tensor_names, note->n_quant_parameter_tensor_names,
                          sizeof(void *));
        for (size_t k = 0; k < note->n_quant_parameter_tensor_names; k++) {
            char *old_name =
                mt_arena_strndup(b->arena, (const char *)entries[k]->value.data, entries[k]->value.len);
            char *name = present_name(b, scope, old_name);
            if (strcmp(name, old_name) != 0) {
                entries[k] = mt_message_like(b->arena, &onnx__string_string_entry__descriptor, entries[k]);
                entries[k]->value = bytes_of((mt_string){name, strlen(name)});
            }
        }
    }
}

static Onnx__Graph *graph_message(builder *b, mt_scope_id id)
{
    const mt_scope *scope = mt_graph_scope(b->graph, id);
    Onnx__Graph *message = mt_message_like(b->arena, &onnx__graph__descriptor, scope->origin);
    if (!scope->origin)
        message->name = (char *)scope->name;
    message->node = node_messages(b, scope, &message->n_node);
    write_initializers(b, scope, message);
    message->input = port_messages(b, scope, scope->inputs, message->n_input = scope->input_count);
    message->output = port_messages(b, scope, scope->outputs, message->n_output = scope->output_count);
    update_value_info(b, scope, &message->value_info, &message->n_value_info);
    update_annotations(b, scope, message);
    return message;
}

static void update_opsets(const builder *b, const mt_scope *scope, Onnx__OperatorSetId ***imports,
                          size_t *count)
{
    if (scope->opsets == mt_graph_scope(b->original, scope->id)->opsets)
        return;
    Onnx__OperatorSetId **new = MT_NEW_ARRAY(b->arena, Onnx__OperatorSetId *, scope->opset_count);
    for (size_t i = 0; i < scope->opset_count; i++) {
        const Onnx__OperatorSetId *origin = NULL;
        for (size_t k = 0; !origin && k < *count; k++)
            origin = strcmp(mt_import_domain((*imports)[k]->domain), scope->opsets[i].domain) == 0
                         ? (*imports)[k]
                         : NULL;
        new[i] = mt_message_like(b->arena, &onnx__operator_set_id__descriptor, origin);
        new[i]->domain = origin ? origin->domain : (char *)scope->opsets[i].domain;
        new[i]->has_version = true;
        new[i]->version = scope->opsets[i].version;
    }
    *imports = new;
    *count = scope->opset_count;
}

static char **port_names(const builder *b, const mt_port *ports, size_t count)
{
    char **names = MT_NEW_ARRAY(b->arena, char *, count);
    for (size_t i = 0; i < count; i++)
        names[i] = name_of(b, ports[i].value);
    return names;
}

static Onnx__Function *function_message(builder *b, const mt_scope *scope)
{
    Onnx__Function *message = mt_message_like(b->arena, &onnx__function__descriptor, scope->origin);
    message->input = port_names(b, scope->inputs, message->n_input = scope->input_count);
    message->output = port_names(b, scope->outputs, message->n_output = scope->output_count);
    message->node = node_messages(b, scope, &message->n_node);
    message->attribute_proto =
        attr_messages(b, scope->defaults, message->n_attribute_proto = scope->default_count, scope->name);
    update_opsets(b, scope, &message->opset_import, &message->n_opset_import);
    update_value_info(b, scope, &message->value_info, &message->n_value_info);
    return message;
}

mt_status mt_messages_build(mt_arena *arena, const mt_graph *graph, mt_messages *out, mt_error *err)
{
    Onnx__Model *model = mt_message_like(arena, &onnx__model__descriptor, mt_graph_source(graph)->origin);
    *out = (mt_messages){.arena = arena, .graph = graph, .model = model};
    builder b = {.messages = out, .arena = arena, .graph = graph, .original = mt_graph_original(graph)};
    b.own_values = MT_NEW_ARRAY(arena, mt_id_list, mt_graph_scope_limit(graph));
    b.described = MT_NEW_ARRAY(arena, bool, mt_graph_value_limit(graph));
    MT_EACH_VALUE (value, graph) {
        const mt_value *was = mt_graph_value(b.original, value->id);
        b.has_renamed |= was && was->name != value->name;
        if (value->is_initializer || value->declared)
            MT_PUSH(arena, b.own_values[value->scope], value->id);
    }

    model->has_ir_version |= model->ir_version != mt_graph_ir_version(graph);
    model->ir_version = mt_graph_ir_version(graph);
    model->graph = graph_message(&b, MT_MAIN);
    update_opsets(&b, mt_graph_scope(graph, MT_MAIN), &model->opset_import, &model->n_opset_import);
    model->functions = MT_NEW_ARRAY(arena, Onnx__Function *, model->n_functions);
    model->n_functions = 0;
    MT_EACH_SCOPE (scope, graph)
        if (scope->kind == MT_SCOPE_FUNCTION)
            model->functions[model->n_functions++] = function_message(&b, scope);
    return mt_messages_settle_data(out, err);
}
