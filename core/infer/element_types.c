/* Element types from the operator table: operands bind type variables, and results take theirs. */
#include "core/infer/inference.h"

#include "core/base/text.h"
#include "core/infer/popart.h"

#include <inttypes.h>
#include <string.h>

enum { FIRST_FLOAT8_OPSET = 19, FIRST_INTEGER_CONSTANT_OPSET = 9, TYPES_WORTH_LISTING = 6 };

static const char *value_name(const mt_inference *it, mt_value_id value)
{
    return mt_graph_value(it->graph, value)->name;
}

/* Other vendors add operands without a new version, so only ONNX's own counts are final. */
static void check_operand_count(mt_inference *it)
{
    const mt_op *op = it->op;
    for (size_t slot = 0; slot < op->input_count; slot++) {
        mt_arity arity = op->inputs[slot].arity;
        if (!mt_has_input(it, slot) && (arity == MT_REQUIRED || (arity == MT_VARIADIC && slot == 0)))
            mt_inference_fault(it, MT_FAULT_MISMATCH, MT_NONE, "lacks input %zu (%s), which is required",
                               slot, op->inputs[slot].name);
    }
    for (size_t slot = op->input_count; slot < it->node->input_count; slot++)
        if (mt_has_input(it, slot) && !mt_op_input(op, slot) && mt_domain_is_standard(op->domain))
            mt_inference_fault(it, MT_FAULT_MISMATCH, it->node->inputs[slot],
                               "has %" PRIu32 " inputs, but takes at most %d at opset %" PRId64,
                               it->node->input_count, op->input_count, it->opset);
}

/* Tells why the result has no type, if the cause is in the node's attributes. */
static void check_attributes(mt_inference *it)
{
    const mt_op *op = it->op;
    for (const mt_op_attr *attr = op->attrs; attr && attr < op->attrs + op->attr_count; attr++)
        if (attr->required && !mt_node_attr(it->node, attr->name))
            mt_inference_fault(it, MT_FAULT_MISMATCH, MT_NONE, "lacks the attribute '%s', which is required",
                               attr->name);
    if (!it->node->attr_count && mt_node_is(it->node, "Constant"))
        mt_inference_fault(it, MT_FAULT_MISMATCH, MT_NONE, "lacks an attribute that holds its value");

    /* A larger number may be a type that is newer than the table. */
    const char *name = mt_op_type_attr(op, 0);
    const mt_attr *attr = name && mt_op_attribute(op, name)->required ? mt_node_attr(it->node, name) : NULL;
    if (attr && !attr->ref && (attr->kind == MT_ATTR_INT ? attr->i <= 0 : attr->kind != MT_ATTR_TENSOR))
        mt_inference_fault(it, MT_FAULT_MISMATCH, MT_NONE, "has an attribute '%s' that names no element type",
                           name);
}

/* The rules fp8-opset and constant-not-float say these better. */
static bool has_own_rule(const mt_inference *it, mt_dtype leaf)
{
    if (mt_dtype_is_float8(leaf))
        return mt_scope_opset(it->graph, it->node->scope, "") < FIRST_FLOAT8_OPSET;
    return it->opset < FIRST_INTEGER_CONSTANT_OPSET && mt_node_is(it->node, "Constant");
}

typedef const mt_formal *formal_finder(const mt_op *op, size_t slot);

/* The first later opset that takes the type, or else the types that this one takes. */
static const char *way_out(const mt_inference *it, formal_finder *find, size_t slot, const mt_type *type)
{
    mt_text text = {.arena = it->pool->scratch};
    for (const mt_op *op = mt_op_next_version(it->op); op && !op->removed; op = mt_op_next_version(op)) {
        const mt_formal *formal = find(op, slot);
        if (formal && mt_op_accepts(op, formal, type, mt_type_leaf(type)))
            return mt_arena_printf(text.arena, "; it can from opset %d on", op->since);
    }
    mt_dtype_set allowed = it->op->vars[find(it->op, slot)->var].tensor;
    if (!allowed || type->kind != MT_TENSOR || __builtin_popcount(allowed) > TYPES_WORTH_LISTING)
        return ", nor at any later one";
    for (mt_dtype dtype = MT_F32; dtype < MT_DTYPE_COUNT; dtype++) {
        if (!(allowed & MT_DTYPE_BIT(dtype)))
            continue;
        const char *joint = allowed >> dtype == 1 ? " or " : ", ";
        mt_text_printf(&text, "%s%s", text.length ? joint : "; it must be ", mt_dtype_name(dtype));
    }
    return mt_text_string(&text);
}

static void check_allowed(mt_inference *it, formal_finder *find, size_t slot, mt_value_id value,
                          const mt_type *type)
{
    const mt_formal *formal = find(it->op, slot);
    mt_dtype leaf = mt_type_leaf(type);
    if (!formal || leaf == MT_UNKNOWN || mt_op_accepts(it->op, formal, type, leaf) || has_own_rule(it, leaf))
        return;
    mt_inference_fault(it, MT_FAULT_UNSUPPORTED, value, "cannot %s %s as %s ('%s') at opset %" PRId64 "%s",
                       find == mt_op_input ? "take" : "give", mt_inference_type_text(it, type), formal->name,
                       value_name(it, value), it->opset, way_out(it, find, slot, type));
}

/* The element type on which the operands of a variable agree, or MT_UNKNOWN. */
static mt_dtype bind(mt_inference *it, uint8_t var)
{
    const mt_node *node = it->node;
    const mt_type *bound = NULL;
    size_t binder = 0;
    for (size_t slot = 0; slot < node->input_count; slot++) {
        const mt_formal *formal = mt_op_input(it->op, slot);
        const mt_type *type = it->inputs[slot];
        if (!formal || formal->var != var || formal->arity == MT_VARIADIC_MIXED ||
            mt_type_leaf(type) == MT_UNKNOWN)
            continue;
        if (!bound) {
            bound = type;
            binder = slot;
        } else if (!mt_types_agree(bound, type)) {
            mt_inference_fault(it, MT_FAULT_MISMATCH, node->inputs[slot],
                               "needs one type for inputs %zu and %zu, but '%s' is %s and '%s' is %s", binder,
                               slot, value_name(it, node->inputs[binder]), mt_inference_type_text(it, bound),
                               value_name(it, node->inputs[slot]), mt_inference_type_text(it, type));
            return MT_UNKNOWN;
        }
    }
    return mt_type_leaf(bound);
}

/* `bound` has an element type for each variable. */
static void give_element_types(mt_inference *it, const uint8_t *bound)
{
    for (size_t slot = 0; slot < it->node->output_count; slot++) {
        const mt_formal *formal = mt_op_output(it->op, slot);
        if (!formal || formal->arity == MT_VARIADIC_MIXED)
            continue;
        mt_dtype dtype = mt_op_sole_type(it->op, formal);
        if (dtype == MT_UNKNOWN)
            dtype = mt_inference_chosen_type(it, slot, bound[formal->var]);
        it->outputs[slot] = mt_pool_tensor(it->pool, dtype);
    }
}

/* Whether the float8 rules judge this node instead of the table; if so, gives its result a type. */
static bool type_scaled(mt_inference *it)
{
    mt_dtype first = mt_type_dtype(mt_input_type(it, 0)), second = mt_type_dtype(mt_input_type(it, 1));
    bool has_float8 = mt_dtype_is_float8(first) || mt_dtype_is_float8(second);
    if (!has_float8 && it->node->input_count <= 2 && !*it->node->domain)
        return false;

    mt_scaled_verdict verdict = mt_scaled_judge(it->node, it->inputs);
    bool undecided =
        has_float8 && (first == MT_UNKNOWN || second == MT_UNKNOWN) && mt_scaled_slot(it->node) >= 0;
    if (verdict == MT_SCALED_NO && !undecided)
        return false;

    if (verdict == MT_SCALED_OK) {
        bool narrows = strcmp(it->node->op, "Pow2ScaleThenCast") == 0;
        mt_dtype dtype = narrows ? mt_inference_chosen_type(it, 0, MT_UNKNOWN) : MT_F16;
        mt_give_type(it, 0, mt_pool_tensor(it->pool, dtype));
        if (dtype == MT_UNKNOWN)
            check_attributes(it);
    }
    it->faultless = true;
    return true;
}

void mt_inference_element_types(mt_inference *it)
{
    if (type_scaled(it))
        return;

    check_operand_count(it);
    uint8_t bound[UINT8_MAX];
    for (uint8_t var = 0; var < it->op->var_count; var++)
        bound[var] = (uint8_t)bind(it, var);
    for (size_t slot = 0; slot < it->node->input_count; slot++)
        check_allowed(it, mt_op_input, slot, it->node->inputs[slot], it->inputs[slot]);
    give_element_types(it, bound);
}

static bool loses_type(const mt_inference *it)
{
    if (!it->node->output_count || mt_type_leaf(it->outputs[0]) != MT_UNKNOWN)
        return false;
    for (size_t slot = 0; slot < it->node->input_count; slot++)
        if (mt_has_input(it, slot) && mt_type_leaf(it->inputs[slot]) == MT_UNKNOWN)
            return false;
    return true;
}

void mt_inference_check_results(mt_inference *it)
{
    if (loses_type(it))
        check_attributes(it);
    for (size_t slot = 0; slot < it->node->output_count; slot++)
        if (it->node->outputs[slot] != MT_NONE)
            check_allowed(it, mt_op_output, slot, it->node->outputs[slot], it->outputs[slot]);
}
