#include "passes/rewrites/convert/retype.h"

#include "core/base/text.h"
#include "core/graph/build.h"
#include "core/graph/query.h"
#include "core/infer/runtime_limits.h"
#include "passes/rewrites/convert/integers.h"
#include "passes/rewrites/convert/operands.h"
#include "passes/rewrites/convert/typing.h"
#include "passes/rewrites/tidy/tidy.h"

#include <math.h>

/* Opset 22 gave bf16 to the last of the operators that compute, and runtimes lag behind newer ones. */
enum { BF16_LAST_OPSET = 22 };

/* Before opset 11 a Pad's fill is an attribute, which the runtime rounds to the type of the data. */
static void add_pad_fills(mt_arena *arena, const mt_graph *graph, mt_dtype target, mt_chains *chains)
{
    MT_EACH_NODE (node, graph) {
        double fill = mt_node_is(node, "Pad") ? mt_node_float(node, "value", 0) : 0;
        if (isfinite(fill) && fabs(fill) > mt_dtype_row(target)->max)
            mt_chains_add_node(chains, node, MT_FLOW_MASK,
                               mt_arena_printf(arena, "%s pads with %s, beyond %s's range",
                                               mt_node_label(arena, graph, node), mt_number_text(fill).chars,
                                               mt_dtype_name(target)));
    }
}

static const mt_chains *find_chains(mt_arena *arena, const mt_graph *graph, mt_dtype target)
{
    mt_chains *chains = mt_chains_new(arena, graph);
    mt_hazards hazards = mt_hazards_find(arena, graph, target);
    for (size_t i = 0; i < hazards.count; i++)
        mt_chains_add_hazard(chains, &hazards.items[i]);
    mt_chains_add_integers(arena, graph, target, chains);
    add_pad_fills(arena, graph, target, chains);
    return chains;
}

static mt_typing decide(mt_rewrite *rw, mt_arena *arena, const mt_retype_request *request, int opset_ceiling)
{
    mt_typing typing = {
        .rw = rw,
        .arena = arena,
        .graph = rw->graph,
        .request = request,
        .opset_ceiling = opset_ceiling,
        .extent = mt_extent_of(arena, rw->graph, request),
        .chains = request->avoid_hazards ? find_chains(arena, rw->graph, request->target) : NULL,
    };
    mt_typing_group(&typing);
    mt_typing_settle(&typing);
    return typing;
}

/* The opset that the nodes which would change need for bf16, or 0 if they have it. */
static int opset_for_bf16(mt_rewrite *rw, const mt_retype_request *request)
{
    mt_scratch scratch;
    mt_typing trial = decide(rw, mt_scratch_open(&scratch), request, BF16_LAST_OPSET);
    int64_t present = mt_scope_opset(rw->graph, MT_MAIN, "");
    int first = mt_dtype_row(MT_BF16)->first_opset;
    int needed = present && present < first && mt_typing_changes_any(&trial) ? first : 0;
    for (mt_group_id id = 1; id < trial.groups.count; id++) {
        const mt_group *group = &trial.groups.items[id];
        if (group->joined_to == id && mt_group_changed(group) && group->opset > needed)
            needed = group->opset;
    }
    mt_scratch_close(&scratch);
    return needed;
}

/* Raising replaces some operators by others, which may need more again. */
static mt_status make_room_for_bf16(mt_rewrite *rw, const mt_retype_request *request, mt_error *err)
{
    int64_t before = mt_scope_opset(rw->graph, MT_MAIN, "");
    int reached = 0;
    while (reached < BF16_LAST_OPSET && before < BF16_LAST_OPSET) {
        int needed = opset_for_bf16(rw, request);
        if (needed <= reached)
            break;
        mt_status status = mt_raise_opset(rw, needed > before ? needed : before, err);
        if (status != MT_OK) {
            mt_error_prefix(err, "bf16 needs opset %d here", needed);
            return status;
        }
        reached = needed;
    }
    if (reached > before)
        mt_rewrite_note(rw, "the opset rises from %lld to %d, where these operators take bf16",
                        (long long)before, reached);
    return MT_OK;
}

/* A site if any operand of the node changes or was left, and else a skip if one should have. */
static void report_node(const mt_typing *typing, const mt_node *node)
{
    const mt_group *changed = NULL, *kept = NULL;
    mt_dtype target = typing->request->target;
    size_t count = mt_operand_count(node);
    for (size_t i = 0; i < count && !changed; i++) {
        const mt_group *group =
            mt_typing_find(typing, mt_typing_slots(typing, node->id)[(node->input_count + i) % count]);
        if (group->stance != MT_FOLLOWS_MAKER && mt_group_changed(group))
            changed = group;
        else if (group->stance == MT_STAYS && group->before && group->before != target && !kept)
            kept = group;
    }
    const mt_group *group = changed ? changed : kept;
    if (!group || (!changed && !mt_typing_covers(typing, node)))
        return;
    const char *before = mt_dtype_name(group->before);
    bool would_change = !group->reason || mt_typing_wide_stance(typing, group) == MT_WIDENS;
    if (group->stance == MT_WIDENS)
        mt_site_at(typing->rw, node, "%s becomes f32: %s", before, group->reason);
    else if (changed || (would_change && !mt_site_wanted(typing->rw, node)))
        mt_site_at(typing->rw, node, "%s becomes %s", before,
                   mt_dtype_name(changed ? changed->after : target));
    else
        mt_skip(typing->rw, node, "stays %s: %s", before,
                group->reason ? group->reason : "it shares its type with a node that does not change");
}

/* A weight that changes its type stops being an input. Callers could no longer feed what they used to, and
 * ONNX Runtime 1.24 crashes on an f16 one at its default level of optimisation. */
static void unlist_converted_weights(const mt_typing *typing)
{
    mt_rewrite *rw = typing->rw;
    const mt_scope *model = mt_graph_scope(mt_edit_draft(rw->edit), MT_MAIN);
    mt_id_list inputs = {0};
    size_t unlisted = 0, kept = 0;
    for (size_t i = 0; i < model->input_count; i++) {
        const mt_value *input = mt_graph_value(typing->graph, model->inputs[i].value);
        bool is_default = input && input->tensor && mt_graph_ir_version(typing->graph) >= 4;
        const mt_group *group =
            mt_typing_find(typing, is_default ? mt_typing_origin(typing, input->id)->maker : MT_NONE);
        if (mt_group_changed(group))
            unlisted++;
        else
            MT_PUSH(typing->arena, inputs, model->inputs[i].value);
        kept += group->before && group->before != typing->request->target &&
                !mt_typing_input_is_weight(typing, input);
    }
    if (unlisted) {
        mt_edit_set_scope_inputs(rw->edit, MT_MAIN, (mt_ids){inputs.items, inputs.count});
        mt_rewrite_note(rw,
                        "weights that were also inputs: %zu converted and no longer listed as inputs, so "
                        "callers cannot override them",
                        unlisted);
    }
    if (kept)
        mt_rewrite_note(rw,
                        "small weights that callers may override as inputs: %zu left as they are; "
                        "--convert-io converts those too",
                        kept);
}

static void square_by_product(mt_edit *edit, const mt_node *pow)
{
    mt_node_id id = pow->id;
    mt_value_id base = pow->inputs[0], exponent = pow->inputs[1];
    mt_edit_set_op(edit, id, "", "Mul");
    mt_edit_set_input(edit, id, 1, base);
    mt_build_drop_unused_weight(edit, exponent);
}

/* The extent's nodes, and those downstream that could end a normalisation which begins among them. */
static mt_id_list with_ends_of_norms(const mt_typing *typing)
{
    enum { LONGEST_TAIL = 6 }; /* from the Sub, through Div and Mul to Add, with a Cast after each */
    if (typing->extent.is_whole)
        return typing->extent.nodes;
    mt_id_list nodes = {0};
    MT_EACH_TYPED_NODE (node, typing)
        MT_PUSH(typing->arena, nodes, node->id);
    for (int step = 0; step < LONGEST_TAIL; step++) {
        for (size_t i = 0, count = nodes.count; i < count; i++) {
            const mt_node *node = mt_graph_node(typing->graph, nodes.items[i]);
            const mt_value *output =
                mt_node_is_any(node, "Sub Div Mul Cast") ? mt_node_output(typing->graph, node, 0) : NULL;
            for (size_t k = 0; output && k < output->use_count; k++)
                MT_PUSH(typing->arena, nodes, output->uses[k].node);
        }
        mt_ids_sort_unique(&nodes);
    }
    return nodes;
}

/* Spells the nodes that set off a bad fusion in another way, which computes the same. */
static void avoid_bad_fusions(mt_rewrite *rw, mt_id_list nodes)
{
    const mt_graph *draft = mt_edit_draft(rw->edit);
    size_t sums = 0, squares = 0;
    for (size_t i = 0; i < nodes.count; i++) {
        const mt_node *node = mt_graph_node(rw->graph, nodes.items[i]);
        if (mt_node_is(node, "Add") && mt_runtime_misfuses(draft, mt_graph_node(draft, node->id))) {
            mt_edit_set_op(rw->edit, node->id, "", "Sum");
            sums++;
        } else if (mt_node_is(node, "Pow") &&
                   mt_runtime_misfuses_square(draft, mt_graph_node(draft, node->id))) {
            square_by_product(rw->edit, mt_graph_node(draft, node->id));
            squares++;
        }
    }
    const char *why = "because ONNX Runtime would fuse it wrongly and refuse the model";
    if (sums)
        mt_rewrite_note(rw, "in %zu normalisation%s of mixed types the last Add is written as Sum, %s", sums,
                        mt_plural(sums), why);
    if (squares)
        mt_rewrite_note(rw, "in %zu normalisation%s the f16 Pow by 2 is written as Mul, %s", squares,
                        mt_plural(squares), why);
}

mt_status mt_retype(mt_rewrite *rw, const mt_retype_request *request, mt_error *err)
{
    rw->outputs_follow = request->convert_io;
    if (request->target == MT_BF16)
        MT_TRY(make_room_for_bf16(rw, request, err));

    mt_scratch scratch;
    mt_typing typing = decide(rw, mt_scratch_open(&scratch), request, 0);
    MT_EACH_TYPED_NODE (node, &typing)
        if (mt_typing_slots(&typing, node->id))
            report_node(&typing, node);
    bool changes = mt_typing_changes_any(&typing);
    mt_typing_rewire(&typing);
    if (changes && request->whole_model)
        unlist_converted_weights(&typing);
    if (changes && request->target != MT_BF16)
        avoid_bad_fusions(rw, with_ends_of_norms(&typing));
    mt_scratch_close(&scratch);

    if (changes && request->target == MT_BF16)
        mt_edit_need_ir(rw->edit, mt_dtype_row(MT_BF16)->first_ir);
    if (changes && request->whole_model)
        mt_sort_nodes(rw);
    return MT_OK;
}
