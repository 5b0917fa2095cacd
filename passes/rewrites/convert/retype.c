#include "passes/rewrites/convert/retype.h"

#include "core/base/text.h"
#include "core/graph/build.h"
#include "core/graph/query.h"
#include "core/infer/runtime_limits.h"
#include "passes/rewrites/convert/operands.h"
#include "passes/rewrites/convert/quantised.h"
#include "passes/rewrites/convert/typing.h"
#include "passes/rewrites/tidy/tidy.h"

/* Opset 22 gave bf16 to the last of the operators that compute, and runtimes lag behind newer ones. */
enum { BF16_LAST_OPSET = 22 };

static bool *mark_with_contents(mt_arena *arena, const mt_graph *graph, mt_id_list nodes)
{
    bool *marked = MT_NEW_ARRAY(arena, bool, mt_graph_node_limit(graph));
    bool *entered = MT_NEW_ARRAY(arena, bool, mt_graph_scope_limit(graph));
    mt_id_list stack = {0};
    for (size_t i = 0; i < nodes.count; i++)
        MT_PUSH(arena, stack, nodes.items[i]);
    while (stack.count) {
        const mt_node *node = mt_graph_node(graph, stack.items[--stack.count]);
        if (!node)
            continue;
        marked[node->id] = true;
        for (size_t i = 0; i <= node->body_count; i++) {
            mt_scope_id scope = i < node->body_count ? node->bodies[i] : node->callee;
            if (!scope || entered[scope])
                continue;
            entered[scope] = true;
            MT_EACH_NODE_IN (inner, graph, scope)
                MT_PUSH(arena, stack, inner->id);
        }
    }
    return marked;
}

static const mt_chains *find_chains(mt_arena *arena, const mt_graph *graph, mt_dtype target)
{
    mt_chains *chains = mt_chains_new(arena, graph);
    mt_hazards hazards = mt_hazards_find(arena, graph, target);
    for (size_t i = 0; i < hazards.count; i++)
        mt_chains_add_hazard(chains, &hazards.items[i]);
    mt_chains_add_quantised(arena, graph, target, chains);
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
        .named = mark_with_contents(arena, rw->graph, request->nodes),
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
            mt_typing_find(typing, typing->slots[node->id][(node->input_count + i) % count]);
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

static void note_overridable_weights(const mt_typing *typing)
{
    size_t count = 0;
    const mt_scope *model = mt_graph_scope(typing->graph, MT_MAIN);
    for (size_t i = 0; i < model->input_count; i++) {
        const mt_value *input = mt_graph_value(typing->graph, model->inputs[i].value);
        const mt_group *group = mt_typing_find(typing, typing->makers[model->inputs[i].value]);
        count += group->before && group->before != typing->request->target && input->tensor &&
                 mt_tensor_readable(input->tensor) && group->stance == MT_STAYS;
    }
    if (count)
        mt_rewrite_note(typing->rw,
                        "%zu weight%s can be overridden as an input, so the file keeps its type; "
                        "--convert-io converts such weights too",
                        count, mt_plural(count));
}

static void square_by_product(mt_edit *edit, const mt_node *pow)
{
    mt_node_id id = pow->id;
    mt_value_id base = pow->inputs[0], exponent = pow->inputs[1];
    mt_edit_set_op(edit, id, "", "Mul");
    mt_edit_set_input(edit, id, 1, base);
    mt_build_drop_unused_weight(edit, exponent);
}

/* Spells the nodes that set off a bad fusion in another way, which computes the same. */
static void avoid_bad_fusions(mt_rewrite *rw)
{
    const mt_graph *draft = mt_edit_draft(rw->edit);
    size_t sums = 0, squares = 0;
    MT_EACH_NODE (node, rw->graph) {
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
    MT_EACH_NODE (node, typing.graph)
        if (typing.slots[node->id])
            report_node(&typing, node);
    bool changes = mt_typing_changes_any(&typing);
    if (changes && request->whole_model && !request->convert_io)
        note_overridable_weights(&typing);
    mt_typing_rewire(&typing);
    mt_scratch_close(&scratch);

    if (changes && request->target != MT_BF16)
        avoid_bad_fusions(rw);
    if (changes && request->target == MT_BF16)
        mt_edit_need_ir(rw->edit, mt_dtype_row(MT_BF16)->first_ir);
    if (changes && request->whole_model)
        mt_sort_nodes(rw);
    return MT_OK;
}
