/* test_model_bytes: from the text form of support.h to protobuf-c's messages, without the code under test. */
#include "core/numeric/convert.h"
#include "core/onnx/messages.h"
#include "tests/unit/support/support.h"

#include <stdlib.h>
#include <string.h>

#define NEW(name) mt_message_like(test_arena(), &onnx__##name##__descriptor, NULL)

/* Adds an item to a message's repeated field. */
#define APPEND(message, field, item)                                                                     \
    do {                                                                                                 \
        (message)->field = with_room((message)->field, (message)->n_##field, sizeof(*(message)->field)); \
        (message)->field[(message)->n_##field] = (item);                                                 \
        (message)->n_##field++;                                                                          \
    } while (0)

typedef struct {
    const char *at;
    Onnx__Model *model;
} parser;

typedef MT_LIST(char *) word_list;

/* Capacities are powers of two, so the count tells when an array is full. */
static void *with_room(void *items, size_t count, size_t size)
{
    if (count & (count - 1))
        return items;
    size_t capacity = count;
    return mt_arena_grow(test_arena(), items, &capacity, size);
}

static bool take(parser *p, char c)
{
    p->at += strspn(p->at, " \t");
    bool found = *p->at == c;
    p->at += found;
    return found;
}

static void expect(parser *p, char c)
{
    if (!take(p, c))
        fail_msg("model text: expected '%c' at: %.40s", c, p->at);
}

static bool at_end_of_statement(parser *p)
{
    p->at += strspn(p->at, " \t");
    return strchr(";\n}", *p->at) != NULL;
}

static char *word(parser *p)
{
    bool quoted = take(p, '\'');
    size_t length = strcspn(p->at, quoted ? "'" : " \t\n;,:=()[]{}");
    if (!length && !quoted)
        fail_msg("model text: expected a word at: %.40s", p->at);
    char *text = mt_arena_strndup(test_arena(), p->at, length);
    p->at += length + quoted;
    return text;
}

static word_list words_until(parser *p, char end)
{
    word_list words = {0};
    while (!take(p, end)) {
        MT_PUSH(test_arena(), words, word(p));
        take(p, ',');
    }
    return words;
}

static bool is_integer(const char *text)
{
    text += *text == '-';
    return *text && !text[strspn(text, "0123456789")];
}

static bool is_number(const char *text)
{
    char *end = NULL;
    (void)strtod(text, &end);
    return end != text && !*end;
}

static ProtobufCBinaryData bytes_of(const char *text)
{
    return (ProtobufCBinaryData){.len = strlen(text), .data = (uint8_t *)text};
}

static mt_dtype dtype_named(const char *name)
{
    mt_dtype dtype = mt_dtype_parse(name);
    if (!dtype)
        fail_msg("model text: '%s' is no type", name);
    return dtype;
}

static Onnx__TensorShape *parse_shape(parser *p)
{
    Onnx__TensorShape *shape = NEW(tensor_shape);
    word_list dims = words_until(p, ']');
    for (size_t i = 0; i < dims.count; i++) {
        Onnx__TensorShapeDimension *dim = NEW(tensor_shape_dimension);
        dim->has_dim_value = is_integer(dims.items[i]);
        dim->dim_value = strtoll(dims.items[i], NULL, 10);
        dim->dim_param = dim->has_dim_value || *dims.items[i] == '?' ? NULL : dims.items[i];
        APPEND(shape, dim, dim);
    }
    return shape;
}

static Onnx__Type *parse_type(parser *p)
{
    Onnx__Type *type = NEW(type);
    const char *name = word(p);
    if (!take(p, '(')) {
        type->tensor_type = NEW(type_tensor);
        type->tensor_type->has_elem_type = true;
        type->tensor_type->elem_type = (int32_t)dtype_named(name);
        type->tensor_type->shape = take(p, '[') ? parse_shape(p) : NULL;
        return type;
    }
    if (strcmp(name, "seq") == 0) {
        type->sequence_type = NEW(type_sequence);
        type->sequence_type->elem_type = parse_type(p);
    } else {
        type->optional_type = NEW(type_optional);
        type->optional_type->elem_type = parse_type(p);
    }
    expect(p, ')');
    return type;
}

static void put_element(mt_dtype dtype, const char *text, uint8_t *data, uint64_t index)
{
    uint64_t element = 0;
    int64_t whole = strtoll(text, NULL, 10);
    double real = strtod(text, NULL);
    if (strncmp(text, "0x", 2) == 0 && !strchr(text, 'p'))
        element = strtoull(text, NULL, 16);
    else if (dtype == MT_U64 && is_integer(text))
        element = strtoull(text, NULL, 10);
    else if (is_integer(text) && !mt_dtype_is_float(dtype))
        mt_convert(MT_I64, &whole, dtype, &element, 1, MT_OVERFLOW);
    else
        mt_convert(MT_F64, &real, dtype, &element, 1, MT_OVERFLOW);
    unsigned bits = mt_dtype_row(dtype)->bits;
    for (uint64_t bit = 0; bit < bits && bit < 64; bit++)
        data[(index * bits + bit) / 8] |= (uint8_t)((element >> bit & 1) << (index * bits + bit) % 8);
}

static Onnx__Tensor *make_tensor(mt_dtype dtype, const Onnx__TensorShape *shape, word_list numbers)
{
    Onnx__Tensor *tensor = NEW(tensor);
    tensor->has_data_type = true;
    tensor->data_type = (int32_t)dtype;
    uint64_t count = 1, size = 0;
    for (size_t i = 0; shape && i < shape->n_dim; i++) {
        APPEND(tensor, dims, shape->dim[i]->dim_value);
        count *= (uint64_t)shape->dim[i]->dim_value;
    }
    tensor->has_raw_data = mt_dtype_bytes(dtype, count, &size);
    tensor->raw_data = (ProtobufCBinaryData){.len = size, .data = mt_arena_alloc(test_arena(), size, 1)};
    for (uint64_t i = 0; i < count && numbers.count; i++) {
        const char *text = numbers.items[i < numbers.count ? i : numbers.count - 1];
        if (dtype == MT_STRING)
            APPEND(tensor, string_data, bytes_of(text));
        else
            put_element(dtype, text, tensor->raw_data.data, i);
    }
    return tensor;
}

static Onnx__Graph *parse_graph(parser *p, Onnx__Function *function);

static void parse_list(parser *p, Onnx__Attribute *attr)
{
    attr->type = take(p, '\'') ? MT_ATTR_STRINGS : MT_ATTR_INTS;
    p->at -= attr->type == MT_ATTR_STRINGS;
    word_list items = words_until(p, ']');
    for (size_t i = 0; i < items.count && attr->type == MT_ATTR_INTS; i++)
        attr->type = is_integer(items.items[i]) ? MT_ATTR_INTS : MT_ATTR_FLOATS;
    for (size_t i = 0; i < items.count; i++) {
        if (attr->type == MT_ATTR_STRINGS)
            APPEND(attr, strings, bytes_of(items.items[i]));
        else if (attr->type == MT_ATTR_INTS)
            APPEND(attr, ints, strtoll(items.items[i], NULL, 10));
        else
            APPEND(attr, floats, strtof(items.items[i], NULL));
    }
}

static void parse_tensor_attr(parser *p, mt_dtype dtype, Onnx__Attribute *attr)
{
    const Onnx__TensorShape *shape = parse_shape(p);
    word_list numbers = {0};
    for (bool more = take(p, ':'); more; more = take(p, ','))
        MT_PUSH(test_arena(), numbers, word(p));
    attr->type = MT_ATTR_TENSOR;
    attr->t = make_tensor(dtype, shape, numbers);
}

static void parse_scalar_attr(parser *p, Onnx__Attribute *attr)
{
    bool quoted = *p->at == '\'';
    char *text = word(p);
    if (quoted) {
        attr->type = MT_ATTR_STRING;
        attr->has_s = true;
        attr->s = bytes_of(text);
    } else if (*text == '@') {
        attr->has_type = false;
        attr->ref_attr_name = text + 1;
    } else if (take(p, '[')) {
        parse_tensor_attr(p, dtype_named(text), attr);
    } else if (is_number(text) && !is_integer(text)) {
        attr->type = MT_ATTR_FLOAT;
        attr->has_f = true;
        attr->f = strtof(text, NULL);
    } else {
        attr->type = MT_ATTR_INT;
        attr->has_i = true;
        attr->i = is_integer(text) ? strtoll(text, NULL, 10) : (int64_t)dtype_named(text);
    }
}

static Onnx__Attribute *parse_attr(parser *p)
{
    Onnx__Attribute *attr = NEW(attribute);
    attr->name = word(p);
    attr->has_type = true;
    expect(p, '=');
    if (take(p, '{')) {
        attr->type = MT_ATTR_GRAPH;
        attr->g = parse_graph(p, NULL);
    } else if (take(p, '[')) {
        parse_list(p, attr);
    } else {
        parse_scalar_attr(p, attr);
    }
    return attr;
}

static char *operand(char *name)
{
    return strcmp(name, "_") == 0 ? name + 1 : name;
}

/* Cuts "domain.Op" in two; returns the operator. */
static char *split_domain(char *text, char **domain)
{
    char *dot = strrchr(text, '.');
    if (!dot)
        return text;
    *dot = '\0';
    *domain = text;
    return dot + 1;
}

static Onnx__Node *parse_node(parser *p, char *first)
{
    Onnx__Node *node = NEW(node);
    if (take(p, ':')) {
        node->name = first;
        first = word(p);
    }
    APPEND(node, output, operand(first));
    while (take(p, ','))
        APPEND(node, output, operand(word(p)));
    expect(p, '=');
    node->op_type = split_domain(word(p), &node->domain);
    expect(p, '(');
    word_list inputs = words_until(p, ')');
    for (size_t i = 0; i < inputs.count; i++)
        APPEND(node, input, operand(inputs.items[i]));
    while (!at_end_of_statement(p))
        APPEND(node, attribute, parse_attr(p));
    return node;
}

static Onnx__ValueInfo *parse_info(parser *p)
{
    Onnx__ValueInfo *info = NEW(value_info);
    info->name = word(p);
    info->type = at_end_of_statement(p) ? NULL : parse_type(p);
    return info;
}

static Onnx__Tensor *parse_weight(parser *p)
{
    char *name = word(p);
    const Onnx__TypeTensor *type = parse_type(p)->tensor_type;
    word_list numbers = {0};
    while (!at_end_of_statement(p))
        MT_PUSH(test_arena(), numbers, word(p));
    Onnx__Tensor *tensor = make_tensor((mt_dtype)type->elem_type, type->shape, numbers);
    tensor->name = name;
    return tensor;
}

static Onnx__OperatorSetId *make_import(const char *domain, int64_t version)
{
    Onnx__OperatorSetId *import = NEW(operator_set_id);
    import->domain = (char *)domain;
    import->has_version = true;
    import->version = version;
    return import;
}

static Onnx__OperatorSetId *find_import(Onnx__OperatorSetId **imports, size_t count, const char *domain)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(imports[i]->domain, domain) == 0)
            return imports[i];
    return NULL;
}

static void parse_opset(parser *p, Onnx__Function *function)
{
    const char *first = word(p), *domain = is_integer(first) ? "" : first;
    int64_t version = strtoll(is_integer(first) ? first : word(p), NULL, 10);
    Onnx__OperatorSetId *known = find_import(p->model->opset_import, p->model->n_opset_import, domain);
    if (function)
        APPEND(function, opset_import, make_import(domain, version));
    else if (known)
        known->version = version;
    else
        APPEND(p->model, opset_import, make_import(domain, version));
}

static void parse_function(parser *p)
{
    Onnx__Function *function = NEW(function);
    function->name = split_domain(word(p), &function->domain);
    if (function->domain && !find_import(p->model->opset_import, p->model->n_opset_import, function->domain))
        APPEND(p->model, opset_import, make_import(function->domain, 1));
    expect(p, '{');
    const Onnx__Graph *body = parse_graph(p, function);
    for (size_t i = 0; i < body->n_input; i++)
        APPEND(function, input, body->input[i]->name);
    for (size_t i = 0; i < body->n_output; i++)
        APPEND(function, output, body->output[i]->name);
    function->n_node = body->n_node;
    function->node = body->node;
    function->n_value_info = body->n_value_info;
    function->value_info = body->value_info;
    APPEND(p->model, functions, function);
}

static void parse_statement(parser *p, Onnx__Graph *graph, Onnx__Function *function)
{
    char *first = word(p);
    const char *keyword = at_end_of_statement(p) || strchr(":,=", *p->at) ? "" : first;
    if (strcmp(keyword, "ir") == 0)
        p->model->ir_version = strtoll(word(p), NULL, 10);
    else if (strcmp(keyword, "opset") == 0)
        parse_opset(p, function);
    else if (strcmp(keyword, "input") == 0)
        APPEND(graph, input, parse_info(p));
    else if (strcmp(keyword, "output") == 0)
        APPEND(graph, output, parse_info(p));
    else if (strcmp(keyword, "declare") == 0)
        APPEND(graph, value_info, parse_info(p));
    else if (strcmp(keyword, "weight") == 0)
        APPEND(graph, initializer, parse_weight(p));
    else if (strcmp(keyword, "function") == 0)
        parse_function(p);
    else
        APPEND(graph, node, parse_node(p, first));
}

/* Up to a closing brace, or the end of the text. */
static Onnx__Graph *parse_graph(parser *p, Onnx__Function *function)
{
    Onnx__Graph *graph = NEW(graph);
    graph->name = (char *)"graph";
    for (p->at += strspn(p->at, " \t\n;"); *p->at && !take(p, '}'); p->at += strspn(p->at, " \t\n;"))
        parse_statement(p, graph, function);
    return graph;
}

/* A function imports what the model does, unless it says otherwise. */
static void inherit_imports(const Onnx__Model *model, Onnx__Function *function)
{
    for (size_t i = 0; i < model->n_opset_import; i++)
        if (!find_import(function->opset_import, function->n_opset_import, model->opset_import[i]->domain))
            APPEND(function, opset_import, model->opset_import[i]);
}

mt_string test_model_bytes(const char *text)
{
    parser p = {.at = text, .model = NEW(model)};
    p.model->has_ir_version = true;
    p.model->ir_version = 10;
    APPEND(p.model, opset_import, make_import("", 21));
    p.model->graph = parse_graph(&p, NULL);
    for (size_t i = 0; i < p.model->n_functions; i++)
        inherit_imports(p.model, p.model->functions[i]);
    uint8_t *bytes = mt_arena_alloc(test_arena(), onnx__model__get_packed_size(p.model) + 1, 1);
    return (mt_string){(const char *)bytes, onnx__model__pack(p.model, bytes)};
}
