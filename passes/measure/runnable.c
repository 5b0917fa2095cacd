#include "passes/measure/runnable.h"

#include "core/graph/query.h"
#include "core/infer/infer.h"
#include "core/infer/popart.h"
#include "passes/rewrites/adapt/adapt.h"
#include "passes/rewrites/float8/dialects.h"
#include "passes/rewrites/float8/float8.h"
#include "passes/rewrites/tidy/tidy.h"

typedef struct {
    mt_arena *arena;
    mt_runnable *runnable;
} copy_log;

static void log_copy(void *context, mt_value_id original, mt_value_id copy)
{
    copy_log *log = context;
    MT_PUSH(log->arena, log->runnable->copies, (mt_value_copy){original, copy});
}

static void finish_step(mt_arena *arena, mt_runnable *runnable, mt_edit *edit)
{
    mt_infer_changes(edit, false);
    runnable->graph = mt_graph_owned_by(arena, mt_edit_finish(edit));
}

static mt_status inline_functions(mt_arena *arena, mt_runnable *runnable, mt_error *err)
{
    bool has_functions = false;
    MT_EACH_SCOPE (scope, runnable->graph)
        has_functions |= scope->kind == MT_SCOPE_FUNCTION;
    if (!has_functions)
        return MT_OK;
    mt_edit *edit = mt_edit_begin(arena, runnable->graph);
    MT_TRY(mt_inline_calls(edit, log_copy, &(copy_log){arena, runnable}, err));
    finish_step(arena, runnable, edit);
    return MT_OK;
}

static bool has_foreign_operators(const mt_graph *graph)
{
    MT_EACH_NODE (node, graph)
        if (mt_fp8_dialect(graph, node) || mt_is_scalar_op(node) ||
            mt_node_is_in(node, MT_GRAPHCORE, node->op))
            return true;
    return false;
}

static void lower_foreign_operators(mt_arena *arena, mt_runnable *runnable)
{
    static void (*const steps[])(mt_edit * edit) = {mt_decompose_scalars, mt_fp8_guard_all, mt_fp8_lower_all};
    for (size_t i = 0; i < MT_COUNT(steps); i++) {
        mt_edit *edit = mt_edit_begin(arena, runnable->graph);
        steps[i](edit);
        finish_step(arena, runnable, edit);
    }
}

static void prepare_quantisers(mt_arena *arena, mt_runnable *runnable)
{
    mt_edit *edit = mt_edit_begin(arena, runnable->graph);
    runnable->emulated = mt_emulate_quantisers(arena, edit);
    finish_step(arena, runnable, edit);
    edit = mt_edit_begin(arena, runnable->graph);
    runnable->results = mt_decode_results(arena, edit);
    runnable->doubled = mt_double_signed_products(arena, edit);
    finish_step(arena, runnable, edit);
}

/* ONNX Runtime has few kernels below opset 7. If the model cannot be raised, it will say what it misses. */
static void raise_ancient_opset(mt_arena *arena, mt_runnable *runnable)
{
    static const char *const words[] = {"raise-opset", "--to", "7"};
    int64_t opset = mt_scope_opset(runnable->graph, MT_MAIN, "");
    if (opset == 0 || opset >= 7)
        return;
    mt_plan *plan;
    mt_error err;
    if (mt_rethrow(mt_plan_from_words(runnable->graph, words, MT_COUNT(words), &plan, &err)) == MT_OK)
        runnable->graph = mt_plan_owned_by(arena, plan)->result;
}

static mt_status check_runnable(mt_arena *arena, const mt_graph *graph, mt_error *err)
{
    if (mt_graph_scope(graph, MT_MAIN)->output_count == 0)
        return mt_fail(err, MT_ERR_MODEL, "the model has no outputs");
    MT_EACH_VALUE (value, graph) {
        if (!mt_value_is_used(value))
            continue;
        if (!mt_value_is_defined(value))
            return mt_fail(err, MT_ERR_MODEL, "the model cannot run: nothing defines '%s'", value->name);
        const char *problem = value->tensor ? mt_tensor_verify(value->tensor) : NULL;
        if (problem)
            return mt_fail(err, MT_ERR_MODEL, "the model cannot run: weight '%s': %s", value->name, problem);
    }
    MT_EACH_NODE (node, graph) {
        if (mt_scaled_verdict_of(graph, node) != MT_SCALED_NO)
            return mt_fail(err, MT_ERR_MODEL,
                           "the model cannot run: %s has a float8 error, which `check` explains",
                           mt_node_label(arena, graph, node));
        if (node->fault && node->fault->kind == MT_FAULT_CYCLE)
            return mt_fail(err, MT_ERR_MODEL, "the model cannot run: %s is on a cycle",
                           mt_node_label(arena, graph, node));
    }
    return MT_OK;
}

mt_status mt_make_runnable(mt_arena *arena, const mt_graph *source, mt_runnable *out, mt_error *err)
{
    *out = (mt_runnable){.source = source, .graph = source};
    MT_TRY(inline_functions(arena, out, err));
    raise_ancient_opset(arena, out);
    if (has_foreign_operators(out->graph))
        lower_foreign_operators(arena, out);
    MT_TRY(check_runnable(arena, out->graph, err));
    prepare_quantisers(arena, out);

    MT_EACH_VALUE (value, source)
        if (mt_graph_value(out->graph, value->id))
            MT_PUSH(arena, out->copies, (mt_value_copy){value->id, value->id});
    mt_value_id *originals = MT_NEW_ARRAY(arena, mt_value_id, mt_graph_value_limit(out->graph));
    for (size_t i = 0; i < out->copies.count; i++)
        originals[out->copies.items[i].copy] = out->copies.items[i].original;
    out->originals = originals;
    return MT_OK;
}

const mt_value *mt_runnable_copy(const mt_runnable *runnable, mt_value_id original)
{
    const mt_value *same = mt_graph_value(runnable->graph, original);
    for (size_t i = 0; i < runnable->copies.count && !same; i++)
        if (runnable->copies.items[i].original == original)
            same = mt_graph_value(runnable->graph, runnable->copies.items[i].copy);
    return same;
}

bool mt_graphs_related(const mt_graph *a, const mt_graph *b)
{
    return mt_graph_source(a)->origin == mt_graph_source(b)->origin;
}
