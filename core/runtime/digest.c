#include "core/runtime/digest.h"

#include "core/base/text.h"
#include "core/graph/query.h"

#include <string.h>

enum { BLOCK_BITS = 1 << 19 };

void mt_digest_word(mt_digest *digest, uint64_t word)
{
    uint64_t state = (digest->state ^ word) * 0x9e3779b97f4a7c15U + 1;
    state = (state ^ state >> 32) * 0xd6e8feb86659fd93U;
    digest->state = state ^ state >> 32;
}

static void add_bytes(mt_digest *digest, const void *bytes, size_t size)
{
    const uint8_t *at = bytes;
    uint64_t word = size;
    mt_digest_word(digest, word);
    for (; size >= sizeof word; size -= sizeof word, at += sizeof word) {
        memcpy(&word, at, sizeof word);
        mt_digest_word(digest, word);
    }
    for (word = 0; size; size--)
        word = word << 8 | *at++;
    mt_digest_word(digest, word);
}

void mt_digest_number(mt_digest *digest, double number)
{
    add_bytes(digest, &number, sizeof number);
}

/* ---- Tensors */

static bool is_mapped(const mt_digest *digest, const uint8_t *bytes)
{
    for (const mt_file *file = digest->files; file; file = file->next)
        if ((uintptr_t)bytes - (uintptr_t)file->bytes < file->size)
            return true;
    return false;
}

static void add_elements(mt_digest *digest, const mt_tensor *tensor)
{
    size_t most = BLOCK_BITS / mt_dtype_row(tensor->dtype)->bits;
    for (uint64_t first = 0, size; first < tensor->count; first += most) {
        uint64_t block[BLOCK_BITS / 64];
        size_t length = tensor->count - first < most ? (size_t)(tensor->count - first) : most;
        mt_dtype_bytes(tensor->dtype, length, &size);
        mt_tensor_read(tensor, first, length, tensor->dtype, block);
        add_bytes(digest, block, (size_t)size);
    }
}

static void add_recipe(mt_digest *digest, const mt_recipe *recipe)
{
    mt_slicing slicing = recipe->slicing;
    uint64_t words[] = {recipe->overflow, recipe->same_bits,   recipe->rows,       recipe->columns,
                        recipe->row_step, recipe->column_step, recipe->dequantize, slicing.outer,
                        slicing.length,   slicing.inner,       slicing.block};
    add_bytes(digest, words, sizeof words);
    mt_digest_number(digest, recipe->floor);
    mt_digest_number(digest, recipe->ceiling);
    mt_digest_tensor(digest, recipe->scales);
    mt_digest_tensor(digest, recipe->zero_points);
}

/* Recurses as deep as tensors derive from each other. */
void mt_digest_tensor(mt_digest *digest, const mt_tensor *tensor)
{
    mt_digest_word(digest, tensor ? (uint64_t)(tensor->storage + 1) << 32 | tensor->dtype : 0);
    if (!tensor)
        return;
    add_bytes(digest, tensor->dims, tensor->rank * sizeof *tensor->dims);
    if (tensor->recipe && tensor->recipe->make) {
        add_elements(digest, tensor);
    } else if (tensor->source) {
        mt_digest_tensor(digest, tensor->source);
        mt_digest_tensor(digest, tensor->indices);
        add_recipe(digest, tensor->recipe ? tensor->recipe : &(mt_recipe){0});
    } else if (tensor->strings) {
        for (size_t i = 0; i < tensor->count; i++)
            add_bytes(digest, tensor->strings[i].chars, tensor->strings[i].length);
    } else if (is_mapped(digest, tensor->bytes)) {
        mt_digest_word(digest, (uintptr_t)tensor->bytes);
    } else {
        add_bytes(digest, tensor->bytes, tensor->size);
    }
}

/* ---- Graphs */

struct mt_digester {
    mt_digest digest;
    const mt_graph *graph;
    const mt_job *job;
    uint32_t *numbers, count;  /* by value; 0 until it is met */
    const mt_tensor **weights; /* by value: what is fed in every run */
};

static bool is_ours(const mt_node *node, const char *op)
{
    return node && mt_node_is_in(node, MT_RUNTIME_DOMAIN, op);
}

static void add_value(mt_digester *d, mt_value_id id)
{
    if (id && !d->numbers[id]) {
        const mt_value *value = mt_graph_value(d->graph, id);
        const mt_node *producer = mt_value_producer(d->graph, value);
        d->numbers[id] = ++d->count;
        mt_digest_word(&d->digest, mt_type_leaf(value->type));
        mt_digest_tensor(&d->digest, d->weights[id] ? d->weights[id] : value->tensor);
        if (is_ours(producer, MT_LOAD_OP))
            mt_digest_tensor(&d->digest, d->job->loads[mt_node_int(producer, "id", 0)]);
    }
    mt_digest_word(&d->digest, d->numbers[id]);
}

static void add_values(mt_digester *d, const mt_value_id *ids, size_t count)
{
    mt_digest_word(&d->digest, count);
    for (size_t i = 0; i < count; i++)
        add_value(d, ids[i]);
}

static void add_ports(mt_digester *d, const mt_port *ports, size_t count)
{
    mt_digest_word(&d->digest, count);
    for (size_t i = 0; i < count; i++)
        add_value(d, ports[i].value);
}

/* Bodies follow their node. */
static void add_attribute(mt_digest *digest, const mt_attr *attr)
{
    mt_attr_kind kind = attr->kind;
    mt_digest_word(digest, mt_hash_text(attr->name));
    mt_digest_word(digest, (uint64_t)kind << 32 | attr->count);
    if (kind == MT_ATTR_FLOAT)
        mt_digest_number(digest, attr->f);
    else if (kind == MT_ATTR_INT)
        mt_digest_word(digest, (uint64_t)attr->i);
    else if (kind == MT_ATTR_STRING)
        add_bytes(digest, attr->s.chars, attr->s.length);
    else if (kind == MT_ATTR_TENSOR || kind == MT_ATTR_SPARSE)
        mt_digest_tensor(digest, attr->tensor);
    else if (kind == MT_ATTR_TYPE)
        mt_digest_word(digest, mt_type_leaf(attr->type));
    else if (kind == MT_ATTR_FLOATS)
        add_bytes(digest, attr->floats, attr->count * sizeof *attr->floats);
    else if (kind == MT_ATTR_INTS)
        add_bytes(digest, attr->ints, attr->count * sizeof *attr->ints);
    for (size_t i = 0; kind == MT_ATTR_STRINGS && i < attr->count; i++)
        add_bytes(digest, attr->strings[i].chars, attr->strings[i].length);
    for (size_t i = 0; (kind == MT_ATTR_TENSORS || kind == MT_ATTR_SPARSES) && i < attr->count; i++)
        mt_digest_tensor(digest, attr->tensors[i]);
    for (size_t i = 0; kind == MT_ATTR_TYPES && i < attr->count; i++)
        mt_digest_word(digest, mt_type_leaf(attr->types[i]));
}

static void add_sum(mt_digest *digest, const mt_sum *sum)
{
    uint64_t words[] = {(uint64_t)sum->opset, (uintptr_t)sum->narrow, sum->arithmetic, sum->has_fixed_weight};
    add_bytes(digest, words, sizeof words);
}

/* Recurses as deep as bodies nest. The `id` of our own operators differs from job to job. */
void mt_digester_add_node(mt_digester *d, const mt_node *node, mt_arena *arena, mt_stage *stage)
{
    mt_digest_word(&d->digest, mt_hash_text(node->domain));
    mt_digest_word(&d->digest, mt_hash_text(node->op));
    add_values(d, node->inputs, node->input_count);
    add_values(d, node->outputs, node->output_count);
    if (mt_node_is_probe(node))
        MT_PUSH(arena, stage->probes, (uint32_t)mt_node_int(node, "id", 0));
    if (is_ours(node, MT_SUM_OP))
        add_sum(&d->digest, &d->job->sums[mt_node_int(node, "id", 0)]);
    for (size_t i = 0; i < node->attr_count && !is_ours(node, node->op); i++)
        add_attribute(&d->digest, &node->attrs[i]);
    for (size_t i = 0; i < node->body_count; i++) {
        const mt_scope *body = mt_graph_scope(d->graph, node->bodies[i]);
        add_ports(d, body->inputs, body->input_count);
        MT_EACH_NODE_IN (inner, d->graph, body->id)
            mt_digester_add_node(d, inner, arena, stage);
        add_ports(d, body->outputs, body->output_count);
    }
}

void mt_digester_end_stage(mt_digester *d, mt_stage *stage)
{
    add_values(d, stage->outputs.items, stage->outputs.count);
    stage->digest = d->digest.state;
}

mt_digester *mt_digester_new(mt_arena *scratch, const mt_graph *graph, const mt_job *job)
{
    mt_digester *d = MT_NEW(scratch, mt_digester);
    *d = (mt_digester){{.files = mt_graph_source(graph)->files}, graph, job};
    d->numbers = MT_NEW_ARRAY(scratch, uint32_t, job->value_limit);
    d->weights = MT_NEW_ARRAY(scratch, const mt_tensor *, job->value_limit);
    for (size_t i = 0; i < job->weights.count; i++)
        d->weights[job->inputs.items[i]] = job->weights.items[i].tensor;

    const mt_scope *main = mt_graph_scope(graph, MT_MAIN);
    for (size_t i = 0; i < main->opset_count; i++) {
        mt_digest_word(&d->digest, mt_hash_text(main->opsets[i].domain));
        mt_digest_word(&d->digest, (uint64_t)main->opsets[i].version);
    }
    for (size_t i = job->weights.count; i < job->inputs.count; i++) {
        add_value(d, job->inputs.items[i]);
        for (size_t s = 0; s < job->samples.count; s++)
            mt_digest_tensor(&d->digest, job->samples.items[s].arrays.items[i - job->weights.count].tensor);
    }
    return d;
}
