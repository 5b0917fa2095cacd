#include "core/onnx/import.h"

#include "core/base/progress.h"
#include "core/base/text.h"
#include "core/graph/draft.h"
#include "core/graph/query.h"
#include "core/onnx/limits.h"
#include "core/onnx/wire.h"
#include "core/ops/schema.h"

#include <stdlib.h>
#include <string.h>

enum { LOOK_AHEAD = 4 }; /* nodes; about as long as a read from memory takes */

typedef struct {
    const char *name, *domain, *overload;
    mt_scope_id scope;
} function_key;

typedef struct {
    mt_edit *edit;
    const mt_graph *graph;
    mt_arena *arena;
    mt_external_files files;
    mt_onnx_source *source;
    function_key *functions; /* sorted */
    size_t function_count;
    mt_id_list operands;        /* of the node at hand */
    const char *operators[256]; /* by hash, the name that nodes last shared */
    size_t nodes_done;
    mt_error *err;
} importer;

const char *mt_import_text(const char *text)
{
    return text ? text : "";
}

const char *mt_import_domain(const char *domain)
{
    return !domain || !*domain || strcmp(domain, "ai.onnx") == 0 ? "" : domain;
}

static int compare_functions(const void *a, const void *b)
{
    const function_key *x = a, *y = b;
    int order = strcmp(x->name, y->name);
    order = order ? order : strcmp(x->domain, y->domain);
    return order ? order : strcmp(x->overload, y->overload);
}

static mt_scope_id find_callee(const importer *in, const mt_node *node, const char *overload)
{
    function_key key = {.name = node->op, .domain = node->domain, .overload = mt_import_text(overload)};
    const function_key *found =
        bsearch(&key, in->functions, in->function_count, sizeof key, compare_functions);
    return found ? found->scope : MT_NONE;
}

/* ---- Values */

/* A name that nothing defines becomes an undefined value, so that a broken graph opens. */
static mt_value_id refer(importer *in, mt_scope_id scope, const char *name)
{
    const mt_value *value = mt_graph_resolve(in->graph, scope, name);
    return value ? value->id : mt_draft_new_value(in->edit, scope, name)->id;
}

static void define_initializer(importer *in, mt_scope_id scope, const char *name, const mt_tensor *tensor)
{
    mt_value *value = mt_draft_new_value(in->edit, scope, mt_import_text(name));
    value->tensor = tensor;
    value->is_initializer = true;
}

static mt_value *define_input(importer *in, mt_scope_id scope, const char *name)
{
    const mt_value *weight = mt_graph_local_value(in->graph, scope, name);
    mt_value *value = weight && !weight->is_input ? mt_draft_value(in->edit, weight->id)
                                                  : mt_draft_new_value(in->edit, scope, name);
    value->is_input = true;
    return value;
}

/* A value may be described several times. The first that gives an element type counts. */
static void declare(importer *in, mt_scope_id scope, mt_value_id id, const Onnx__ValueInfo *info)
{
    mt_value *value = mt_draft_value(in->edit, id);
    if (value->scope == scope && info->type && !mt_type_leaf(value->declared)) {
        const mt_type *type = mt_import_type(in->arena, info->type);
        value->declared = type ? type : value->declared;
    }
}

static void import_value_info(importer *in, mt_scope *scope, Onnx__ValueInfo *const *infos, size_t count)
{
    mt_value_id *described = MT_NEW_ARRAY(in->arena, mt_value_id, count);
    for (size_t i = 0; i < count; i++) {
        const mt_value *value = mt_graph_resolve(in->graph, scope->id, mt_import_text(infos[i]->name));
        if (value)
            declare(in, scope->id, described[i] = value->id, infos[i]);
    }
    scope->described = described;
}

/* ---- Attributes */

mt_attr_kind mt_import_attr_kind(const Onnx__Attribute *message)
{
    const bool present[] = {
        [MT_ATTR_FLOAT] = message->has_f,
        [MT_ATTR_INT] = message->has_i,
        [MT_ATTR_STRING] = message->has_s,
        [MT_ATTR_TENSOR] = message->t,
        [MT_ATTR_GRAPH] = message->g,
        [MT_ATTR_FLOATS] = message->n_floats,
        [MT_ATTR_INTS] = message->n_ints,
        [MT_ATTR_STRINGS] = message->n_strings,
        [MT_ATTR_TENSORS] = message->n_tensors,
        [MT_ATTR_GRAPHS] = message->n_graphs,
        [MT_ATTR_SPARSE] = message->sparse_tensor,
        [MT_ATTR_SPARSES] = message->n_sparse_tensors,
        [MT_ATTR_TYPE] = message->tp,
        [MT_ATTR_TYPES] = message->n_type_protos,
    };
    if (message->type < 0 || (size_t)message->type >= MT_COUNT(present))
        return MT_ATTR_NONE;
    mt_attr_kind kind = (mt_attr_kind)message->type;
    for (size_t i = 0; !kind && i < MT_COUNT(present); i++)
        kind = present[i] ? (mt_attr_kind)i : MT_ATTR_NONE;
    bool needs_message = kind == MT_ATTR_TENSOR || kind == MT_ATTR_GRAPH || kind == MT_ATTR_SPARSE;
    return needs_message && !present[kind] && !*mt_import_text(message->ref_attr_name) ? MT_ATTR_NONE : kind;
}

static mt_status import_graph(importer *in, mt_scope *scope, const Onnx__Graph *message);

static mt_status import_bodies(importer *in, mt_scope_id parent, Onnx__Graph *const *graphs, size_t count,
                               mt_scope_id *out)
{
    for (size_t i = 0; i < count; i++) {
        mt_scope *body = mt_draft_new_scope(in->edit, MT_SCOPE_BODY, parent);
        out[i] = body->id;
        MT_TRY(import_graph(in, body, graphs[i]));
    }
    return MT_OK;
}

static void import_list(importer *in, const Onnx__Attribute *message, mt_attr *attr)
{
    if (attr->kind == MT_ATTR_STRINGS) {
        attr->count = (uint32_t)message->n_strings;
        attr->strings = mt_import_strings(in->arena, message->strings, message->n_strings);
    } else if (attr->kind == MT_ATTR_TYPES) {
        const mt_type **types = MT_NEW_ARRAY(in->arena, const mt_type *, message->n_type_protos);
        for (attr->types = types; attr->count < message->n_type_protos; attr->count++)
            types[attr->count] = mt_import_type(in->arena, message->type_protos[attr->count]);
    } else {
        bool dense = attr->kind == MT_ATTR_TENSORS;
        attr->count = (uint32_t)(dense ? message->n_tensors : message->n_sparse_tensors);
        const mt_tensor **tensors = MT_NEW_ARRAY(in->arena, const mt_tensor *, attr->count);
        for (size_t i = 0; i < attr->count; i++)
            tensors[i] = dense ? mt_import_tensor(&in->files, message->tensors[i])
                               : mt_import_sparse(&in->files, message->sparse_tensors[i]);
        attr->tensors = tensors;
    }
}

/* `scope` is MT_NONE for a function's default, which has no node to own a body: such a one is only carried.
 */
static mt_status import_attr(importer *in, mt_scope_id scope, const Onnx__Attribute *message, mt_attr *attr)
{
    *attr = (mt_attr){
        .name = mt_import_text(message->name), .kind = mt_import_attr_kind(message), .origin = message};
    if (*mt_import_text(message->ref_attr_name)) {
        attr->ref = message->ref_attr_name;
        if (attr->kind == MT_ATTR_STRING)
            attr->s.chars = "";
        return MT_OK;
    }
    if (!scope && (attr->kind == MT_ATTR_GRAPH || attr->kind == MT_ATTR_GRAPHS))
        attr->kind = MT_ATTR_NONE;
    switch (attr->kind) {
    case MT_ATTR_NONE:
        break;
    case MT_ATTR_FLOAT:
        attr->f = message->f;
        break;
    case MT_ATTR_INT:
        attr->i = message->i;
        break;
    case MT_ATTR_STRING:
        attr->s = *mt_import_strings(in->arena, &message->s, 1);
        break;
    case MT_ATTR_TENSOR:
        attr->tensor = mt_import_tensor(&in->files, message->t);
        break;
    case MT_ATTR_SPARSE:
        attr->tensor = mt_import_sparse(&in->files, message->sparse_tensor);
        break;
    case MT_ATTR_TYPE:
        attr->type = mt_import_type(in->arena, message->tp);
        break;
    case MT_ATTR_FLOATS:
        attr->count = (uint32_t)message->n_floats;
        attr->floats = message->floats;
        break;
    case MT_ATTR_INTS:
        attr->count = (uint32_t)message->n_ints;
        attr->ints = message->ints;
        break;
    case MT_ATTR_GRAPH:
        return import_bodies(in, scope, &message->g, 1, &attr->body);
    case MT_ATTR_GRAPHS:
        attr->count = (uint32_t)message->n_graphs;
        attr->bodies = MT_NEW_ARRAY(in->arena, mt_scope_id, attr->count);
        return import_bodies(in, scope, message->graphs, attr->count, (mt_scope_id *)attr->bodies);
    default:
        import_list(in, message, attr);
    }
    return MT_OK;
}

static mt_status import_attrs(importer *in, mt_scope_id scope, Onnx__Attribute *const *messages, size_t count,
                              const mt_attr **out)
{
    if (count > MT_LIMIT_ATTRIBUTES)
        return mt_fail(in->err, MT_ERR_LIMIT, "is beyond the limit of %d attributes on a node",
                       MT_LIMIT_ATTRIBUTES);
    mt_attr *attrs = MT_NEW_ARRAY(in->arena, mt_attr, count);
    for (size_t i = 0; i < count; i++)
        MT_TRY(import_attr(in, scope, messages[i], &attrs[i]));
    *out = attrs;
    return MT_OK;
}

/* ---- Nodes */

static mt_ids operands(const importer *in)
{
    return (mt_ids){in->operands.items, in->operands.count};
}

/* Every pass reads every node's operator. One copy of the name stays in the cache. */
static const char *shared_operator(importer *in, const char *op)
{
    const char **known = &in->operators[mt_hash_text(op) % MT_COUNT(in->operators)];
    if (!*known || strcmp(*known, op) != 0)
        *known = op;
    return *known;
}

static void define_node(importer *in, mt_scope_id scope, const Onnx__Node *message)
{
    mt_node *node = mt_draft_new_node(in->edit, (mt_place){scope, MT_NONE}, mt_import_text(message->name));
    node->op = shared_operator(in, mt_import_text(message->op_type));
    node->domain = mt_import_domain(message->domain);
    node->op_number = mt_op_number(node->domain, node->op);
    node->callee = find_callee(in, node, message->overload);
    node->origin = message;
    in->operands.count = 0;
    for (size_t i = 0; i < message->n_output; i++)
        MT_PUSH(in->arena, in->operands,
                *message->output[i] ? mt_draft_new_value(in->edit, scope, message->output[i])->id : MT_NONE);
    mt_edit_set_outputs(in->edit, node->id, operands(in));
}

static mt_status connect_node(importer *in, mt_scope_id scope, mt_node_id id, const Onnx__Node *message)
{
    in->operands.count = 0;
    for (size_t i = 0; i < message->n_input; i++)
        MT_PUSH(in->arena, in->operands, *message->input[i] ? refer(in, scope, message->input[i]) : MT_NONE);
    mt_edit_set_inputs(in->edit, id, operands(in));
    if (message->n_attribute) {
        const mt_attr *attrs = NULL;
        MT_TRY(import_attrs(in, scope, message->attribute, message->n_attribute, &attrs));
        mt_draft_set_attrs(in->edit, mt_draft_node(in->edit, id), attrs, message->n_attribute);
    }
    if (++in->nodes_done % 4096 == 0)
        mt_progress("Reading", in->nodes_done, mt_graph_node_count(in->graph));
    return MT_OK;
}

static void prefetch_values(const importer *in, char *const *names, size_t count)
{
    for (size_t i = 0; i < count; i++)
        mt_draft_prefetch_name(in->edit, names[i], false);
}

/* All outputs are defined before any input is looked up, because nodes may be in any order. */
static mt_status import_nodes(importer *in, mt_scope_id scope, Onnx__Node *const *messages, size_t count)
{
    mt_node_id first = mt_graph_node_limit(in->graph);
    for (size_t i = 0; i < count; i++) {
        if (i + LOOK_AHEAD < count) {
            const Onnx__Node *soon = messages[i + LOOK_AHEAD];
            mt_draft_prefetch_name(in->edit, mt_import_text(soon->name), true);
            prefetch_values(in, soon->output, soon->n_output);
        }
        define_node(in, scope, messages[i]);
    }
    for (size_t i = 0; i < count; i++) {
        if (i + LOOK_AHEAD < count)
            prefetch_values(in, messages[i + LOOK_AHEAD]->input, messages[i + LOOK_AHEAD]->n_input);
        MT_TRY(connect_node(in, scope, first + (mt_node_id)i, messages[i]));
    }
    return MT_OK;
}

/* ---- Scopes */

static mt_status import_graph(importer *in, mt_scope *scope, const Onnx__Graph *message)
{
    scope->origin = message;
    for (size_t i = 0; i < message->n_initializer; i++) {
        if (i + LOOK_AHEAD < message->n_initializer)
            mt_draft_prefetch_name(in->edit, mt_import_text(message->initializer[i + LOOK_AHEAD]->name),
                                   false);
        define_initializer(in, scope->id, message->initializer[i]->name,
                           mt_import_tensor(&in->files, message->initializer[i]));
    }
    for (size_t i = 0; i < message->n_sparse_initializer; i++) {
        const Onnx__SparseTensor *sparse = message->sparse_initializer[i];
        define_initializer(in, scope->id, sparse->values ? sparse->values->name : NULL,
                           mt_import_sparse(&in->files, sparse));
    }
    mt_port *inputs = MT_NEW_ARRAY(in->arena, mt_port, message->n_input);
    for (size_t i = 0; i < message->n_input; i++) {
        inputs[i] = (mt_port){define_input(in, scope->id, mt_import_text(message->input[i]->name))->id,
                              message->input[i]};
        declare(in, scope->id, inputs[i].value, message->input[i]);
    }
    scope->inputs = inputs;
    scope->input_count = (uint32_t)message->n_input;
    MT_TRY(import_nodes(in, scope->id, message->node, message->n_node));
    for (size_t i = 0; i < message->n_output; i++) {
        mt_value_id output = refer(in, scope->id, mt_import_text(message->output[i]->name));
        mt_edit_set_scope_output(in->edit, scope->id, i, output);
        ((mt_port *)scope->outputs)[i].origin = message->output[i];
        declare(in, scope->id, output, message->output[i]);
    }
    import_value_info(in, scope, message->value_info, message->n_value_info);
    return MT_OK;
}

static mt_status import_opsets(importer *in, mt_scope *scope, Onnx__OperatorSetId *const *messages,
                               size_t count)
{
    if (count > MT_LIMIT_OPSETS)
        return mt_fail(in->err, MT_ERR_LIMIT, "is beyond the limit of %d opset imports", MT_LIMIT_OPSETS);
    mt_opset *opsets = MT_NEW_ARRAY(in->arena, mt_opset, count);
    for (size_t i = 0; i < count; i++)
        opsets[i] = (mt_opset){mt_import_domain(messages[i]->domain), messages[i]->version};
    scope->opsets = opsets;
    scope->opset_count = (uint32_t)count;
    return MT_OK;
}

static mt_status import_function(importer *in, mt_scope *scope, const Onnx__Function *message)
{
    MT_TRY(import_opsets(in, scope, message->opset_import, message->n_opset_import));
    MT_TRY(import_attrs(in, MT_NONE, message->attribute_proto, message->n_attribute_proto, &scope->defaults));
    scope->default_count = (uint32_t)message->n_attribute_proto;
    mt_port *inputs = MT_NEW_ARRAY(in->arena, mt_port, message->n_input);
    for (size_t i = 0; i < message->n_input; i++)
        inputs[i].value = define_input(in, scope->id, message->input[i])->id;
    scope->inputs = inputs;
    scope->input_count = (uint32_t)message->n_input;
    MT_TRY(import_nodes(in, scope->id, message->node, message->n_node));
    for (size_t i = 0; i < message->n_output; i++)
        mt_edit_set_scope_output(in->edit, scope->id, i, refer(in, scope->id, message->output[i]));
    import_value_info(in, scope, message->value_info, message->n_value_info);
    return MT_OK;
}

/* Their scopes come first, in file order, so that any node can name its callee. */
static void announce_functions(importer *in, const Onnx__Model *model)
{
    in->function_count = model->n_functions;
    in->functions = MT_NEW_ARRAY(in->arena, function_key, model->n_functions);
    for (size_t i = 0; i < model->n_functions; i++) {
        const Onnx__Function *message = model->functions[i];
        mt_scope *scope = mt_draft_new_scope(in->edit, MT_SCOPE_FUNCTION, MT_NONE);
        scope->name = mt_import_text(message->name);
        scope->domain = mt_import_domain(message->domain);
        scope->overload = mt_import_text(message->overload);
        scope->origin = message;
        in->functions[i] = (function_key){scope->name, scope->domain, scope->overload, scope->id};
    }
    qsort(in->functions, in->function_count, sizeof *in->functions, compare_functions);
}

static void import_training_data(void *context, Onnx__Tensor *message)
{
    importer *in = context;
    if (message->data_location == MT_LOCATION_EXTERNAL)
        MT_PUSH(in->arena, in->source->training_data, mt_import_tensor(&in->files, message));
}

mt_status mt_import_model(mt_edit *edit, const Onnx__Model *model, mt_file *file, mt_error *err)
{
    mt_arena *arena = mt_edit_arena(edit);
    importer in = {.edit = edit,
                   .graph = mt_edit_draft(edit),
                   .arena = arena,
                   .files = {.arena = arena, .model = file},
                   .err = err};
    mt_onnx_source *source = in.source = MT_NEW(arena, mt_onnx_source);
    source->source = (mt_source){mt_import_text(model->producer_name),
                                 mt_import_text(model->producer_version), file, model};
    edit->draft->source = &source->source;
    edit->draft->ir_version = model->ir_version;

    mt_scope *main_graph = mt_draft_new_scope(edit, MT_SCOPE_MAIN, MT_NONE);
    main_graph->name = mt_import_text(model->graph->name);
    announce_functions(&in, model);
    MT_TRY(import_opsets(&in, main_graph, model->opset_import, model->n_opset_import));
    MT_TRY(import_graph(&in, main_graph, model->graph));
    for (size_t i = 0; i < model->n_functions; i++)
        MT_TRY(import_function(&in, mt_draft_scope(edit, MT_MAIN + 1 + (mt_scope_id)i), model->functions[i]));
    for (size_t i = 0; i < model->n_training_info; i++)
        mt_wire_each_tensor(&model->training_info[i]->base, import_training_data, &in);
    return MT_OK;
}
