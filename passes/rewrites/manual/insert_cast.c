#include "core/graph/build.h"
#include "core/graph/query.h"
#include "core/infer/popart.h"
#include "core/ops/traits.h"
#include "passes/rewrites/manual/manual.h"
#include "passes/select.h"

/* Whether the new type mends a float8 operator that has a wrong scale or mixed operands. */
static bool mends_scaled(const mt_rewrite *rw, const mt_node *node, const mt_value *value, mt_dtype to)
{
    const mt_type **types = MT_NEW_ARRAY(rw->scratch, const mt_type *, node->input_count);
    for (uint32_t i = 0; i < node->input_count; i++) {
        const mt_value *input = mt_node_input(rw->graph, node, i);
        if (input)
            types[i] = input == value ? mt_type_with_leaf(rw->scratch, input->type, to) : input->type;
    }
    return mt_scaled_judge(node, types) <= MT_SCALED_OK;
}

/* Whether the node can take `to` in this slot without another of its operands changing, or is broken without.
 */
static bool slot_takes(const mt_graph *graph, const mt_node *node, uint32_t slot, mt_dtype to)
{
    const mt_op *op = mt_op_of(graph, node);
    const mt_formal *formal = op ? mt_op_input(op, slot) : NULL;
    if (!formal || node->body_count || !mt_op_accepts(op, formal, NULL, to))
        return false;
    if (mt_node_is(node, "CastLike") && slot == 1)
        return false;
    bool tied = false;
    for (uint32_t i = 0; i < node->input_count; i++) {
        const mt_formal *other = mt_op_input(op, i);
        if (!node->inputs[i] || node->inputs[i] == node->inputs[slot] || !other || other->var != formal->var)
            continue;
        if (mt_value_dtype(mt_node_input(graph, node, i)) == to)
            return true;
        tied = true;
    }
    if (tied)
        return false;
    if (node->fault && node->fault->kind == MT_FAULT_UNSUPPORTED && node->fault->value == node->inputs[slot])
        return true;
    for (size_t i = 0; i < op->output_count; i++)
        if (op->outputs[i].var == formal->var)
            return false;
    /* Others may derive an output's type from this one, as QuantizeLinear does from its zero point. */
    mt_operand_role role = mt_node_role(node, slot);
    bool only_counts =
        (role == MT_INDEX || role == MT_EXPONENT) && !*node->domain && !mt_node_has(node, MT_SEQUENCES);
    return only_counts || mt_node_has(node, MT_CASTS | MT_INSPECTS) || mt_node_is(node, "OneHot");
}

static bool reader_takes(const mt_rewrite *rw, const mt_node *node, const mt_value *value, mt_dtype to)
{
    if (mt_args_has(rw->args, "--direct"))
        return true;
    mt_scaled_verdict verdict = mt_scaled_verdict_of(rw->graph, node);
    if (verdict != MT_SCALED_NO)
        return verdict != MT_SCALED_OK && mends_scaled(rw, node, value, to);
    for (uint32_t slot = 0; slot < node->input_count; slot++)
        if (node->inputs[slot] == value->id && !slot_takes(rw->graph, node, slot, to))
            return false;
    return true;
}

static bool has_reader_to_change(const mt_rewrite *rw, const mt_value *value, mt_dtype to)
{
    for (uint32_t i = 0; i < value->use_count; i++) {
        const mt_node *node = mt_graph_node(rw->graph, value->uses[i].node);
        if (!mt_casts_to(node, to) && mt_site_wanted(rw, node))
            return true;
    }
    return false;
}

typedef struct {
    mt_node_id node;
    bool direct; /* it takes the new type, with no Cast back */
} choice;
typedef MT_LIST(choice) choices;

static choices choose_readers(mt_rewrite *rw, const mt_value *value, mt_dtype to)
{
    choices chosen = {0};
    mt_id_list readers = mt_readers_of(rw->scratch, rw->graph, value);
    const char *new_name = mt_dtype_name(to), *old_name = mt_dtype_name(mt_value_dtype(value));
    for (size_t i = 0; i < readers.count; i++) {
        const mt_node *node = mt_graph_node(rw->graph, readers.items[i]);
        if (mt_casts_to(node, to))
            continue;
        bool direct = reader_takes(rw, node, value, to);
        if (direct ? mt_site_at(rw, node, "read '%s' as %s", value->name, new_name)
                   : mt_site_at(rw, node, "read '%s' through %s and back to %s", value->name, new_name,
                                old_name))
            MT_PUSH(rw->scratch, chosen, (choice){node->id, direct});
    }
    return chosen;
}

static void rewire(mt_rewrite *rw, const mt_value *value, mt_dtype to, const choices *chosen)
{
    mt_place place = mt_edit_after_value(rw->edit, value->id);
    mt_value_id cast = mt_build_cast(rw->edit, place, value->id, to), back = MT_NONE;
    for (size_t i = 0; i < chosen->count; i++) {
        const mt_node *node = mt_graph_node(rw->graph, chosen->items[i].node);
        if (!chosen->items[i].direct && !back)
            back = mt_build_cast(rw->edit, place, cast, mt_value_dtype(value));
        for (uint32_t slot = 0; slot < node->input_count; slot++)
            if (node->inputs[slot] == value->id)
                mt_edit_set_input(rw->edit, node->id, slot, chosen->items[i].direct ? cast : back);
    }
}

static mt_status select_value(const mt_rewrite *rw, const mt_value **out, mt_error *err)
{
    return mt_select_value(rw->scratch, rw->graph, mt_args_text(rw->args, "VALUE"), out, err);
}

static mt_status run(mt_rewrite *rw, mt_error *err)
{
    mt_dtype to = mt_args_dtype(rw->args, "--to", MT_UNKNOWN);
    const mt_value *value;
    MT_TRY(select_value(rw, &value, err));
    MT_TRY(mt_check_castable(rw, value, err));
    if (mt_value_dtype(value) == to)
        return MT_OK;
    if (!value->use_count) {
        mt_skip_value(rw, value, "no node reads it%s", value->output_count ? "; see set-io-type" : "");
        return MT_OK;
    }

    /* Raising the opset may rewire the readers, so they are chosen afterwards. */
    if (has_reader_to_change(rw, value, to)) {
        MT_TRY(mt_prepare_cast(rw, to, err));
        MT_TRY(select_value(rw, &value, err));
    }
    rw->outputs_follow = mt_args_has(rw->args, "--direct");
    choices chosen = choose_readers(rw, value, to);
    if (chosen.count)
        rewire(rw, value, to, &chosen);
    return MT_OK;
}

static const mt_param params[] = {
    {"VALUE", MT_ARG_VALUE, NULL, "the value to cast", .required = true},
    {"--to", MT_ARG_DTYPE, "T", "the type to cast it to", .required = true},
    {"--direct", MT_ARG_FLAG, NULL, "never cast back: the readers and all that follows take the new type"},
    {0},
};

const mt_pass mt_pass_insert_cast = {
    .name = "insert-cast",
    .summary = "Put a Cast between a value and its readers",
    .help =
        "Each reader is a site; --only chooses among them. A reader gets the new type itself where that "
        "mends a type error or changes nothing downstream. Any other gets it cast back, so that the value "
        "is rounded to the type and the model stays valid: a quick way to see what one value's precision "
        "is worth.\n\n"
        "With --direct nothing is cast back, and an edit that would give a node a type that it cannot take "
        "is refused. The opset is "
        "raised if no Cast has that type yet.\n\n"
        "  mantissa apply attention.onnx insert-cast /Mul_output_0 --to f16 -o out.onnx",
    .params = params,
    .run = run,
};
