#include "core/base/text.h"
#include "core/graph/build.h"
#include "core/graph/query.h"
#include "core/ops/schema.h"
#include "passes/rewrites/manual/manual.h"
#include "passes/select.h"

#include <inttypes.h>
#include <string.h>

/* "Tanh", or "com.microsoft.QuickGelu". */
static mt_status find_op(const mt_rewrite *rw, mt_scope_id scope, const mt_op **out, mt_error *err)
{
    const char *text = mt_args_text(rw->args, "OP"), *dot = strrchr(text, '.'), *name = dot ? dot + 1 : text;
    const char *domain = mt_arena_strndup(rw->scratch, text, dot ? (size_t)(dot - text) : 0);
    const mt_op *first = mt_op_first_version(domain, name);
    if (!first)
        return mt_fail(err, MT_ERR_USAGE,
                       "no operator is named '%s'; names are as ONNX spells them, such as LeakyRelu", text);
    int64_t opset = mt_scope_opset(rw->graph, scope, domain);
    if (!opset && *domain) {
        opset = first->since;
        mt_edit_set_opset(rw->edit, MT_MAIN, domain, opset);
        mt_edit_set_opset(rw->edit, mt_graph_scope(rw->graph, scope)->root, domain, opset);
    }
    *out = mt_op_find(domain, name, opset);
    if (!*out && opset < first->since)
        return mt_fail(err, MT_ERR_MODEL,
                       "%s came with opset %d, and the model has %" PRId64 "; see raise-opset", text,
                       first->since, opset);
    if (!*out || (*out)->removed)
        return mt_fail(err, MT_ERR_MODEL, "opset %" PRId64 " no longer has %s", opset, text);
    if ((*out)->output_count > 1 && (*out)->outputs[1].arity == MT_REQUIRED)
        return mt_fail(err, MT_ERR_USAGE, "%s gives several results, and one is needed", text);
    return MT_OK;
}

/* The value's own type where the operator ties the two or allows it, else the usual one for such an operand.
 */
static mt_dtype operand_type(const mt_op *op, size_t slot, mt_dtype own)
{
    const mt_formal *formal = mt_op_input(op, slot);
    const mt_dtype wanted[] = {own, MT_I64, MT_F32, MT_I32, MT_BOOL};
    for (size_t i = 0; i < MT_COUNT(wanted); i++)
        if (wanted[i] && mt_op_accepts(op, formal, NULL, wanted[i]))
            return wanted[i];
    return MT_UNKNOWN;
}

static mt_status add_operand(mt_rewrite *rw, const mt_op *op, const mt_value *value, const char *word,
                             mt_id_list *inputs, mt_error *err)
{
    const mt_formal *formal = mt_op_input(op, inputs->count);
    if (!formal)
        return mt_fail(err, MT_ERR_USAGE, "%s takes %d input%s, so '%s' is one too many", op->name,
                       op->input_count, mt_plural(op->input_count), word);
    bool is_name = mt_graph_value_namesakes(rw->graph, word), is_list = *word == '[';
    if (!is_name && strcmp(word, "_") == 0 && formal->arity == MT_OMITTABLE) {
        MT_PUSH(rw->scratch, *inputs, MT_NONE);
    } else if (is_name && mt_parse_real(word, &(double){0})) {
        return mt_fail(err, MT_ERR_USAGE,
                       "'%s' is a number and also a value's name; write '%s@1' for the value, or spell the "
                       "number another way",
                       word, word);
    } else if (is_name || !(is_list || mt_parse_real(word, &(double){0}))) {
        const mt_value *other;
        MT_TRY(mt_operand_visible(rw, word, value->scope, &other, err));
        MT_PUSH(rw->scratch, *inputs, other->id);
    } else {
        mt_words items = mt_items_of(rw->scratch, word);
        const mt_tensor *shape =
            mt_tensor_new(rw->scratch, operand_type(op, inputs->count, mt_value_dtype(value)), is_list,
                          (const int64_t[]){(int64_t)items.count});
        const mt_tensor *tensor;
        MT_TRY(mt_parse_tensor(rw, shape, items, &tensor, err));
        const char *hint = mt_arena_printf(rw->scratch, "%s_%s", value->name, formal->name);
        MT_PUSH(rw->scratch, *inputs,
                mt_build_constant(rw->edit, mt_edit_top(rw->edit, value->scope), hint, tensor));
    }
    return MT_OK;
}

static mt_status read_inputs(mt_rewrite *rw, const mt_op *op, const mt_value *value, mt_id_list *inputs,
                             mt_error *err)
{
    if (!op->input_count)
        return mt_fail(err, MT_ERR_USAGE, "%s takes no input", op->name);
    mt_words words = mt_args_all(rw->scratch, rw->args, "OPERANDS");
    MT_PUSH(rw->scratch, *inputs, value->id);
    for (size_t i = 0; i < words.count; i++)
        MT_TRY(add_operand(rw, op, value, words.items[i], inputs, err));
    for (size_t slot = inputs->count; slot < op->input_count; slot++)
        if (op->inputs[slot].arity == MT_REQUIRED)
            return mt_fail(err, MT_ERR_USAGE, "%s needs its input %s too; give a value or a number after it",
                           op->name, op->inputs[slot].name);
    return MT_OK;
}

static mt_status set_attrs(mt_rewrite *rw, const mt_op *op, mt_node_id id, mt_error *err)
{
    mt_words words = mt_args_all(rw->scratch, rw->args, "--attr");
    for (size_t i = 0; i < words.count; i++) {
        const char *equals = strchr(words.items[i], '=');
        if (!equals)
            return mt_fail(err, MT_ERR_USAGE, "--attr takes NAME=VALUE, not '%s'", words.items[i]);
        mt_attr attr;
        MT_TRY(mt_parse_attr(rw, op,
                             mt_arena_strndup(rw->scratch, words.items[i], (size_t)(equals - words.items[i])),
                             equals + 1, &attr, err));
        mt_edit_set_attr(rw->edit, id, attr);
    }
    const mt_node *node = mt_graph_node(mt_edit_draft(rw->edit), id);
    for (size_t i = 0; i < op->attr_count; i++)
        if (op->attrs[i].required && !mt_node_attr(node, op->attrs[i].name))
            return mt_fail(err, MT_ERR_USAGE, "%s needs --attr %s=VALUE", op->name, op->attrs[i].name);
    return MT_OK;
}

static void redirect(mt_rewrite *rw, const mt_node *reader, mt_value_id from, mt_value_id to)
{
    for (uint32_t slot = 0; slot < reader->input_count; slot++)
        if (reader->inputs[slot] == from)
            mt_edit_set_input(rw->edit, reader->id, slot, to);
}

/* An output keeps its name, so there the new node makes the old value, and its producer a new one. */
static mt_status insert(mt_rewrite *rw, const mt_value *value, const mt_id_list *readers, bool as_output,
                        mt_error *err)
{
    const mt_op *op;
    mt_id_list inputs = {0};
    MT_TRY(find_op(rw, value->scope, &op, err));
    MT_TRY(read_inputs(rw, op, value, &inputs, err));
    const char *hint =
        mt_arena_printf(rw->scratch, as_output ? "%s_before_%s" : "%s_%s", value->name, op->name);
    mt_value_id added = mt_edit_add_value(rw->edit, value->scope, hint, as_output ? value->type : NULL);
    mt_place place = mt_edit_after_value(rw->edit, value->id);
    if (as_output) {
        mt_edit_set_output(rw->edit, value->producer, value->slot, added);
        mt_edit_replace_uses(rw->edit, value->id, added);
        for (size_t i = 0; i < inputs.count; i++)
            inputs.items[i] = inputs.items[i] == value->id ? added : inputs.items[i];
    }
    mt_value_id result = as_output ? value->id : added;
    mt_node_id node = mt_edit_add_node(rw->edit, place,
                                       &(mt_node_spec){.op = op->name,
                                                       .domain = op->domain,
                                                       .inputs = {inputs.items, inputs.count},
                                                       .outputs = MT_IDS(result)});
    for (size_t i = 0; i < readers->count; i++)
        redirect(rw, mt_graph_node(rw->graph, readers->items[i]), value->id, result);
    return set_attrs(rw, op, node, err);
}

static mt_status run(mt_rewrite *rw, mt_error *err)
{
    const mt_value *value;
    MT_TRY(mt_select_value(rw->scratch, rw->graph, mt_args_text(rw->args, "VALUE"), &value, err));
    const char *op = mt_args_text(rw->args, "OP");
    bool as_output = !value->use_count || mt_args_has(rw->args, "--output");
    if (as_output && !value->output_count)
        return mt_fail(err, MT_ERR_USAGE, "'%s' is not an output%s", value->name,
                       value->use_count ? "" : ", and no node reads it");
    if (as_output && (!value->producer || value->tensor))
        return mt_fail(err, MT_ERR_MODEL,
                       "the output '%s' is an input or a weight, so no node can stand before it",
                       value->name);

    mt_id_list all = mt_readers_of(rw->scratch, rw->graph, value), readers = {0};
    for (size_t i = 0; i < all.count; i++)
        if (mt_site_at(rw, mt_graph_node(rw->graph, all.items[i]), "read '%s' through %s", value->name, op))
            MT_PUSH(rw->scratch, readers, all.items[i]);
    if (value->output_count && !as_output)
        mt_rewrite_note(rw, "the output '%s' stays as it was; --output takes it through %s too", value->name,
                        op);
    as_output = as_output && mt_site_at_value(rw, value, "the output '%s' goes through %s", value->name, op);
    if (!readers.count && !as_output)
        return MT_OK;
    MT_TRY(insert(rw, value, &readers, as_output, err));
    return mt_finish_wiring(rw, err);
}

static const mt_param params[] = {
    {"VALUE", MT_ARG_VALUE, NULL, "the new node's first input", .required = true},
    {"OP", MT_ARG_TEXT, NULL, "its operator, such as Tanh or com.microsoft.QuickGelu", .required = true},
    {"OPERANDS", MT_ARG_TEXT, NULL,
     "its further inputs: a value, a number, a list such as [0,1], or _ for none", .repeats = true},
    {"--attr", MT_ARG_TEXT, "NAME=VALUE", "one of its attributes", .repeats = true},
    {"--output", MT_ARG_FLAG, NULL,
     "where the value is read and is an output, the output gets the result too"},
    MT_ALLOW_MISFIT,
    {0},
};

const mt_pass mt_pass_insert_node = {
    .name = "insert-node",
    .summary = "Put an operator between a value and its readers",
    .help =
        "Each reader is a site; --only chooses among them. An output that no node reads gets the result, and "
        "keeps its name. A number takes the value's type where the operator allows, and is refused if it "
        "does "
        "not fit. Types and shapes downstream follow, those of the model's outputs too.\n\n"
        "The edit is refused if the model's opset lacks the operator, if an input or an attribute that it "
        "needs "
        "is missing, or if a type or a shape would not fit.\n\n"
        "  mantissa apply attention.onnx insert-node /Mul_output_0 Clip -6e4 6e4 -o out.onnx",
    .params = params,
    .run = run,
};
