#include "core/graph/build.h"
#include "core/graph/query.h"
#include "passes/rewrites/manual/manual.h"
#include "passes/select.h"

/* Readers get the old type through a Cast. One that only cast the input to its new type has no work left. */
static void retype_input(mt_rewrite *rw, const mt_value *input, mt_dtype to)
{
    mt_dtype old = mt_value_dtype(input);
    mt_id_list readers = mt_readers_of(rw->scratch, rw->graph, input);
    mt_edit_retype(rw->edit, input->id, to);
    mt_value_id restored = MT_NONE;
    for (size_t i = 0; i < readers.count; i++) {
        const mt_node *reader = mt_graph_node(rw->graph, readers.items[i]);
        if (mt_casts_to(reader, to))
            continue;
        if (!restored)
            restored = mt_build_cast(rw->edit, mt_edit_top(rw->edit, MT_MAIN), input->id, old);
        for (uint32_t slot = 0; slot < reader->input_count; slot++)
            if (reader->inputs[slot] == input->id)
                mt_edit_set_input(rw->edit, reader->id, slot, restored);
    }
    for (size_t i = 0; i < readers.count; i++)
        if (mt_casts_to(mt_graph_node(rw->graph, readers.items[i]), to))
            mt_short_circuit(rw, readers.items[i], input->id);
}

/* Callers who ask for the type before the last Cast want to be spared its rounding, but not its truncation.
 */
static bool only_rounds(mt_dtype from, mt_dtype to)
{
    return (mt_dtype_is_float(from) && mt_dtype_is_float(to)) || mt_dtype_holds_all(to, from);
}

/* The value stays what it is for the nodes that read it, under another name; a new one is the output. */
static void retype_output(mt_rewrite *rw, const mt_value *inner, mt_dtype to)
{
    mt_arena *arena = mt_edit_arena(rw->edit);
    const char *hint =
        mt_arena_printf(rw->scratch, "%s_%s", inner->name, mt_dtype_name(mt_value_dtype(inner)));
    mt_edit_rename_value(rw->edit, inner->id, mt_edit_fresh_name(rw->edit, hint));
    mt_value_id outer = mt_edit_add_value(rw->edit, MT_MAIN, hint, mt_type_with_leaf(arena, inner->type, to));
    mt_edit_rename_value(rw->edit, outer, inner->name);
    mt_edit_declare(rw->edit, outer,
                    mt_type_with_leaf(arena, inner->declared ? inner->declared : inner->type, to));
    const mt_scope *scope = mt_graph_scope(rw->graph, MT_MAIN);
    for (uint32_t i = 0; i < scope->output_count; i++)
        if (scope->outputs[i].value == inner->id)
            mt_edit_set_scope_output(rw->edit, MT_MAIN, i, outer);

    const mt_node *producer = mt_value_producer(rw->graph, inner);
    bool undoes_cast = mt_casts_to(producer, mt_value_dtype(inner)) && !inner->use_count &&
                       mt_value_dtype(mt_node_input(rw->graph, producer, 0)) == to &&
                       only_rounds(to, mt_value_dtype(inner));
    mt_place place = mt_edit_after_value(rw->edit, inner->id);
    if (!undoes_cast) {
        mt_build_cast_into(rw->edit, place, inner->id, outer, to);
        return;
    }
    mt_edit_set_output(rw->edit, producer->id, 0, outer);
    mt_edit_remove_value(rw->edit, inner->id);
    mt_short_circuit(rw, producer->id, producer->inputs[0]);
}

static mt_status check_port(const mt_rewrite *rw, const mt_value *value, mt_error *err)
{
    if (value->is_input && value->output_count)
        return mt_fail(err, MT_ERR_MODEL, "'%s' is both an input and an output, so no Cast can stand between",
                       value->name);
    if (value->is_input && value->is_initializer)
        return mt_fail(err, MT_ERR_MODEL, "'%s' is a weight that is listed as an input; see set-precision",
                       value->name);
    return mt_check_castable(rw, value, err);
}

/* A glob is meant for the floats or for the integers: token ids must not become f16 by accident. */
static bool suits_glob(mt_rewrite *rw, const mt_value *value, mt_dtype to)
{
    mt_dtype from = mt_value_dtype(value);
    if (mt_dtype_is_float(from) != mt_dtype_is_float(to) ||
        mt_dtype_is_integer(from) != mt_dtype_is_integer(to))
        return false;
    mt_error refusal;
    if (check_port(rw, value, &refusal) == MT_OK)
        return true;
    mt_skip_value(rw, value, "%s", refusal.message);
    return false;
}

static mt_status run(mt_rewrite *rw, mt_error *err)
{
    mt_dtype to = mt_args_dtype(rw->args, "--to", MT_UNKNOWN);
    mt_port_list ports;
    MT_TRY(mt_operand_ports(rw, "VALUE", MT_INPUTS | MT_OUTPUTS, &ports, err));
    for (size_t i = 0; i < ports.count; i++) {
        const mt_value *value = mt_graph_value(rw->graph, ports.items[i].value);
        if (!ports.items[i].by_glob)
            MT_TRY(check_port(rw, value, err));
        else if (!suits_glob(rw, value, to))
            continue;
        if (mt_value_dtype(value) == to ||
            !mt_site_at_value(rw, value, "the %s '%s': %s -> %s", value->is_input ? "input" : "output",
                              value->name, mt_dtype_name(mt_value_dtype(value)), mt_dtype_name(to)))
            continue;
        MT_TRY(mt_prepare_cast(rw, to, err));
        value = mt_graph_value(rw->graph, ports.items[i].value);
        if (value->is_input)
            retype_input(rw, value, to);
        else
            retype_output(rw, value, to);
        if (i + 1 < ports.count)
            mt_rewrite_stage(rw); /* the next may be wired to this one */
    }
    return MT_OK;
}

static const mt_param params[] = {
    {"VALUE", MT_ARG_VALUE, NULL, "an input or an output of the model or a glob, or several with commas",
     .required = true},
    {"--to", MT_ARG_DTYPE, "T", "the type that callers will see", .required = true},
    {0},
};

const mt_pass mt_pass_set_io_type = {
    .name = "set-io-type",
    .summary = "Change the type of an input or an output, with a Cast just inside",
    .help =
        "The input or output keeps its name, shape and place, and the nodes compute as before. Where a Cast "
        "at the edge already leads to or from the new type, it is removed instead of gaining another, unless "
        "an output needs it to truncate. The "
        "opset is raised if no Cast has that type yet.\n\nA glob takes only the floats, or only the "
        "integers, as T is.\n\n"
        "  mantissa apply encoder.onnx set-io-type input_ids,attention_mask --to i32 -o out.onnx",
    .params = params,
    .run = run,
};
