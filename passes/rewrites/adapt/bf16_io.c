/* bf16-io: callers see f16, and the graph inside still sees bf16. */
#include "core/graph/build.h"
#include "core/graph/imports.h"
#include "core/graph/query.h"
#include "passes/rewrites/adapt/adapt.h"

typedef struct {
    mt_rewrite *rw;
    bool *visited;
    mt_value_id *inside;  /* by value: what stands for it in subgraphs from now on */
    mt_value_id *outside; /* by value: what stands for it among the model's outputs */
} adapter;

static bool is_fed(const mt_value *value)
{
    return value->is_input && !value->is_initializer;
}

mt_candidate mt_bf16_io_candidate(mt_arena *arena, const mt_graph *graph, const mt_value *value)
{
    if (value->scope != MT_MAIN || !(value->is_input || value->output_count) ||
        mt_type_leaf(value->type) != MT_BF16)
        return (mt_candidate){0};

    const char *end = !value->output_count ? "input" : is_fed(value) ? "input and output" : "output";
    mt_candidate candidate = {.subject = mt_arena_printf(arena, "%s '%s'", end, value->name)};
    int64_t opset = mt_standard_opset(graph, MT_MAIN);
    int64_t needed = mt_first_opset_taking("Cast", opset, MT_BF16);
    if (!is_fed(value) && !value->output_count) {
        candidate.refusal = "it has an initializer, so it is a weight that callers need not feed";
    } else if (mt_value_dtype(value) != MT_BF16) {
        candidate.refusal = mt_arena_printf(arena, "it is a %s, and Cast takes only dense tensors",
                                            mt_type_name(arena, value->type));
    } else if (!mt_value_is_defined(value)) {
        candidate.refusal = "nothing defines it";
    } else if (needed != opset) {
        candidate.refusal = mt_arena_printf(arena, "Cast takes bf16 from opset %lld on", (long long)needed);
        candidate.needed_opset = needed;
    }
    return candidate;
}

static void adapt_input(adapter *a, const mt_value *input, mt_place top)
{
    mt_edit *edit = a->rw->edit;
    mt_edit_retype(edit, input->id, MT_F16);
    if (!input->use_count)
        return;
    const char *hint = mt_arena_printf(a->rw->scratch, "%s_bf16", input->name);
    mt_value_id inside = mt_edit_add_value(edit, MT_MAIN, hint, input->type);
    mt_edit_replace_uses(edit, input->id, inside);
    mt_build_cast_into(edit, top, input->id, inside, MT_BF16);
    a->inside[input->id] = inside;
}

static void adapt_result(adapter *a, const mt_value *output)
{
    mt_edit *edit = a->rw->edit;
    mt_value_id inside = mt_build_detach_output(edit, output->producer, output->slot, MT_BF16);
    mt_edit_replace_uses(edit, output->id, inside);
    mt_edit_retype(edit, output->id, MT_F16);
    mt_build_cast_into(edit, mt_edit_after(edit, output->producer), inside, output->id, MT_F16);
    a->inside[output->id] = inside;
}

/* The weight gives its name up to the Cast's output. */
static void adapt_weight(adapter *a, const mt_value *weight, mt_place top)
{
    mt_edit *edit = a->rw->edit;
    const char *hint = mt_arena_printf(a->rw->scratch, "%s_bf16", weight->name);
    mt_edit_rename_value(edit, weight->id, mt_edit_fresh_name(edit, hint));
    const mt_type *type =
        mt_type_with_leaf(mt_edit_arena(edit), weight->declared ? weight->declared : weight->type, MT_F16);
    mt_value_id outside = mt_edit_add_value(edit, MT_MAIN, weight->name, type);
    mt_edit_rename_value(edit, outside, weight->name);
    mt_edit_declare(edit, outside, type);
    mt_build_cast_into(edit, top, weight->id, outside, MT_F16);
    a->outside[weight->id] = outside;
}

static const char *change_at(const mt_value *value)
{
    if (!is_fed(value))
        return "cast from bf16 just inside";
    return value->use_count ? "cast to bf16 just inside" : "with no Cast, as no node reads it";
}

static bool visit_port(adapter *a, const mt_port *port, mt_place top)
{
    const mt_value *value = mt_graph_value(a->rw->graph, port->value);
    if (!value || a->visited[value->id])
        return false;
    a->visited[value->id] = true;

    mt_candidate candidate = mt_bf16_io_candidate(a->rw->scratch, a->rw->graph, value);
    if (candidate.refusal)
        mt_skip_value(a->rw, value, "%s", candidate.refusal);
    if (!candidate.subject || candidate.refusal ||
        !mt_site_at_value(a->rw, value, "%s becomes f16, %s", candidate.subject, change_at(value)))
        return false;

    mt_standard_import(a->rw->edit, MT_MAIN);
    if (is_fed(value))
        adapt_input(a, value, top);
    else if (value->producer)
        adapt_result(a, value);
    else
        adapt_weight(a, value, top);
    return true;
}

static void redirect_outputs(const adapter *a)
{
    MT_EACH_SCOPE (scope, a->rw->graph) {
        const mt_value_id *stand_in = scope->id == MT_MAIN ? a->outside : a->inside;
        for (size_t i = 0; i < scope->output_count; i++)
            if (stand_in[scope->outputs[i].value])
                mt_edit_set_scope_output(a->rw->edit, scope->id, i, stand_in[scope->outputs[i].value]);
    }
}

static mt_status run(mt_rewrite *rw, mt_error *err)
{
    (void)err;
    uint32_t limit = mt_graph_value_limit(rw->graph);
    adapter a = {
        .rw = rw,
        .visited = MT_NEW_ARRAY(rw->scratch, bool, limit),
        .inside = MT_NEW_ARRAY(rw->scratch, mt_value_id, limit),
        .outside = MT_NEW_ARRAY(rw->scratch, mt_value_id, limit),
    };
    const mt_scope *model = mt_graph_scope(rw->graph, MT_MAIN);
    mt_place top = mt_edit_top(rw->edit, MT_MAIN);
    bool changed = false;
    for (size_t i = 0; i < model->input_count; i++)
        changed |= visit_port(&a, &model->inputs[i], top);
    for (size_t i = 0; i < model->output_count; i++)
        changed |= visit_port(&a, &model->outputs[i], top);
    if (!changed)
        return MT_OK;

    redirect_outputs(&a);
    rw->outputs_follow = true;
    mt_rewrite_note(rw, "f16 has less range than bf16: at the boundary, values beyond 65504 become inf and "
                        "those below 3e-8 become 0");
    return MT_OK;
}

const mt_pass mt_pass_bf16_io = {
    .name = "bf16-io",
    .summary = "Make bf16 inputs and outputs f16, with Casts just inside",
    .help = "NumPy has no bf16, so a model with bf16 inputs or outputs is hard to call. This pass declares "
            "them as f16 and casts just inside. Names, order and shapes stay, and every node, in subgraphs "
            "too, still sees bf16. The boundary loses range: values beyond 65504 become inf.\n\n"
            "An input that has an initializer is a weight and stays as it is. Sequences and optionals are "
            "skipped, because Cast does not take them.\n\n"
            "  mantissa apply block-bf16.onnx bf16-io -o callable.onnx",
    .run = run,
};
