#include "core/ops/schema.h"

#include "core/base/text.h"
#include "core/graph/query.h"

#include <assert.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

/* `ops`, by domain, name and version, and `newest_opsets`. */
#include "core/ops/op_table.inc"

_Static_assert(MT_COUNT(ops) < MT_OP_LIMIT, "the operator table has outgrown MT_OP_LIMIT");

/* Each operator's first version, by the hash of its name. */
static const mt_op *by_name[MT_OP_LIMIT];
static pthread_once_t indexed = PTHREAD_ONCE_INIT;

static bool is_named(const mt_op *op, const char *domain, const char *name)
{
    return strcmp(op->name, name) == 0 && strcmp(op->domain, domain) == 0;
}

static const mt_op **find_slot(const char *domain, const char *name)
{
    size_t at = mt_hash_text(name) % MT_OP_LIMIT;
    while (by_name[at] && !is_named(by_name[at], domain, name))
        at = (at + 1) % MT_OP_LIMIT;
    return &by_name[at];
}

/* Whether the next row is a later version of the same operator. */
static bool has_successor[MT_COUNT(ops)];

static void index_ops(void)
{
    for (size_t i = 0; i < MT_COUNT(ops); i++) {
        const mt_op **slot = find_slot(ops[i].domain, ops[i].name);
        if (*slot)
            has_successor[i - 1] = true;
        else
            *slot = &ops[i];
    }
}

const mt_op *mt_op_first_version(const char *domain, const char *name)
{
    pthread_once(&indexed, index_ops);
    return *find_slot(domain, name);
}

uint32_t mt_op_number(const char *domain, const char *name)
{
    const mt_op *op = mt_op_first_version(domain, name);
    return op ? (uint32_t)mt_op_index(op) + 1 : 0;
}

const mt_op *mt_op_first_version_of(const mt_node *node)
{
    return node && node->op_number && !node->callee ? &ops[node->op_number - 1] : NULL;
}

const mt_op *mt_op_take_name(const char *domain, const char **names)
{
    char name[64];
    size_t length = strcspn(*names, " ");
    snprintf(name, sizeof name, "%.*s", (int)length, *names);
    *names += length + strspn(*names + length, " ");
    const mt_op *op = mt_op_first_version(domain, name);
    assert(op);
    return op;
}

size_t mt_op_index(const mt_op *op)
{
    return (size_t)(op - ops);
}

const mt_op *mt_op_at(size_t index)
{
    return index < MT_COUNT(ops) ? &ops[index] : NULL;
}

const mt_op *mt_op_next_version(const mt_op *op)
{
    return has_successor[mt_op_index(op)] ? op + 1 : NULL;
}

static const mt_op *version_at(const mt_op *first, int64_t opset)
{
    const mt_op *found = NULL;
    for (const mt_op *op = first; op && op->since <= opset; op = mt_op_next_version(op))
        found = op;
    return found;
}

const mt_op *mt_op_find(const char *domain, const char *name, int64_t opset)
{
    return version_at(mt_op_first_version(domain, name), opset);
}

const mt_op *mt_op_version_of(const mt_node *node, int64_t opset)
{
    return version_at(mt_op_first_version_of(node), opset);
}

const mt_op *mt_op_of(const mt_graph *graph, const mt_node *node)
{
    return mt_op_version_of(node, mt_node_opset(graph, node));
}

bool mt_op_is_same(const mt_node *node, int64_t opset, int64_t other)
{
    return mt_op_find(node->domain, node->op, opset) == mt_op_find(node->domain, node->op, other);
}

int64_t mt_op_newest_opset(const char *domain)
{
    for (size_t i = 0; i < MT_COUNT(newest_opsets); i++)
        if (strcmp(newest_opsets[i].domain, domain) == 0)
            return newest_opsets[i].version;
    return 0;
}

const mt_op_attr *mt_op_attribute(const mt_op *op, const char *name)
{
    for (size_t i = 0; i < op->attr_count; i++)
        if (strcmp(op->attrs[i].name, name) == 0)
            return &op->attrs[i];
    return NULL;
}

static const mt_formal *formal_at(const mt_formal *formals, size_t count, size_t slot)
{
    if (slot < count)
        return &formals[slot];
    return count && formals[count - 1].arity >= MT_VARIADIC ? &formals[count - 1] : NULL;
}

const mt_formal *mt_op_input(const mt_op *op, size_t slot)
{
    return formal_at(op->inputs, op->input_count, slot);
}

const mt_formal *mt_op_output(const mt_op *op, size_t slot)
{
    return formal_at(op->outputs, op->output_count, slot);
}

static bool holds_tensor(const mt_type *type)
{
    return !type || mt_type_is_tensor(type);
}

bool mt_op_accepts(const mt_op *op, const mt_formal *formal, const mt_type *type, mt_dtype leaf)
{
    const mt_type_var *var = &op->vars[formal->var];
    mt_dtype_set bit = MT_DTYPE_BIT(leaf);
    if (holds_tensor(type))
        return var->tensor & bit;
    if (type->kind == MT_SEQUENCE && holds_tensor(type->inner))
        return var->sequence & bit;
    if (type->kind == MT_OPTIONAL && holds_tensor(type->inner))
        return var->optional & bit;
    if (type->kind == MT_OPTIONAL && type->inner->kind == MT_SEQUENCE && holds_tensor(type->inner->inner))
        return var->optional_sequence & bit;
    return var->other;
}

mt_dtype mt_op_sole_type(const mt_op *op, const mt_formal *formal)
{
    mt_dtype_set set = op->vars[formal->var].tensor;
    return set && !(set & (set - 1)) ? (mt_dtype)__builtin_ctz(set) : MT_UNKNOWN;
}

mt_type_naming mt_attr_type_naming(const char *name)
{
    static const struct {
        const char *name;
        mt_type_naming naming;
    } names[] = {
        {"to", MT_NAMES_OPERAND_TYPE},          {"output_datatype", MT_NAMES_OPERAND_TYPE},
        {"output_type", MT_NAMES_OPERAND_TYPE}, {"precision", MT_NAMES_INNER_TYPE},
        {"stash_type", MT_NAMES_INNER_TYPE},    {"softmax_precision", MT_NAMES_INNER_TYPE},
    };
    for (size_t i = 0; i < MT_COUNT(names); i++)
        if (strcmp(name, names[i].name) == 0)
            return names[i].naming;
    return strstr(name, "dtype") ? MT_NAMES_OPERAND_TYPE : MT_NAMES_NO_TYPE;
}
