/* Inference after an edit: declarations follow, and the result is the one that inferring everything gives. */
#include "core/graph/build.h"
#include "core/graph/changes.h"
#include "core/graph/order.h"
#include "core/infer/infer.h"
#include "tests/unit/support/type_text.h"

#include <string.h>

static mt_edit *begin(const mt_graph *graph)
{
    return mt_edit_begin(test_arena(), graph);
}

static const mt_graph *finish(mt_edit *edit, bool outputs_follow)
{
    mt_infer_changes(edit, outputs_follow);
    return mt_graph_owned_by(test_arena(), mt_edit_finish(edit));
}

#define assert_declared(graph, name, text) \
    assert_string_equal(test_type_text(test_value(graph, name)->declared), text)

static const mt_fault *fault_at(const mt_graph *graph, const char *output)
{
    return mt_value_producer(graph, test_value(graph, output))->fault;
}

static const mt_graph *retyped(const mt_graph *graph, const char *input, mt_dtype dtype, bool outputs_follow)
{
    mt_edit *edit = begin(graph);
    mt_edit_retype(edit, test_value(graph, input)->id, dtype);
    return finish(edit, outputs_follow);
}

static const char chain[] = "input x f32[N]; declare a f32[N]; a = Neg(x); y = Abs(a); output y f32[M]";

static void declarations_follow_a_new_type(void **state)
{
    (void)state;
    const mt_graph *graph = retyped(test_graph(chain), "x", MT_F16, true);
    assert_declared(graph, "a", "f16[N]");
    assert_declared(graph, "y", "f16[M]");
    assert_null(fault_at(graph, "y"));
}

static void a_models_output_is_a_promise(void **state)
{
    (void)state;
    const mt_graph *graph = retyped(test_graph(chain), "x", MT_F16, false);
    assert_declared(graph, "y", "f32[M]");
    assert_int_equal(fault_at(graph, "y")->kind, MT_FAULT_MISMATCH);
    assert_null(fault_at(retyped(graph, "x", MT_F32, false), "y"));
}

static void a_fault_in_the_file_is_not_hidden_by_an_edit(void **state)
{
    (void)state;
    const mt_graph *graph = test_graph("input x f32[2]; declare a f16[2]; a = Neg(x)");
    mt_edit *edit = begin(graph);
    mt_edit_rename_node(edit, test_value(graph, "a")->producer, "renamed");
    assert_contains(fault_at(finish(edit, true), "a")->message, "renamed");
}

static void a_new_output_gets_a_declaration(void **state)
{
    (void)state;
    const mt_graph *graph = test_graph("input x f32[N]; s = Shape(x)");
    mt_edit *edit = begin(graph);
    mt_edit_set_scope_output(edit, MT_MAIN, 0, test_value(graph, "s")->id);
    graph = finish(edit, false);
    assert_declared(graph, "s", "i64[1]");
    assert_null(test_value(graph, "s")->declared->elements);
}

static void declared_sizes_go_when_an_input_loses_its_own(void **state)
{
    (void)state;
    const mt_graph *graph =
        test_graph("input x f32[1]; input z f32[N]; a = Neg(x); y = Abs(a); output y f32[1]");
    mt_edit *edit = begin(graph);
    mt_edit_set_input(edit, test_value(graph, "a")->producer, 0, test_value(graph, "z")->id);
    assert_declared(finish(edit, false), "y", "f32[N]");
}

static void declared_sizes_stay_when_they_are_only_no_longer_inferred(void **state)
{
    (void)state;
    const mt_graph *graph =
        test_graph("input x f32[2]; weight s f32[1] 2; r = Resize(x, _, s); y = Neg(r); output y f32[4]");
    mt_edit *edit = begin(graph);
    mt_node_id resize = test_value(graph, "r")->producer;
    mt_value_id scales =
        mt_build_cast(edit, mt_edit_before(edit, resize), test_value(graph, "s")->id, MT_F32);
    mt_edit_set_input(edit, resize, 2, scales);
    assert_declared(finish(edit, false), "y", "f32[4]");
}

static void a_loop_bodys_inputs_follow(void **state)
{
    (void)state;
    const mt_graph *graph = test_graph("input n i64[]; input x f32[2]; y = Loop(n, _, x) body={ input i "
                                       "i64[]; input c bool[]; input v f32[2];"
                                       "w = Neg(v); output c bool[]; output w f32[2] }");
    graph = retyped(graph, "x", MT_BF16, false);
    assert_declared(graph, "v", "bf16[2]");
    assert_declared(graph, "w", "bf16[2]");
    assert_null(fault_at(graph, "y"));
}

static void a_raised_opset_clears_a_fault(void **state)
{
    (void)state;
    const mt_graph *graph = test_graph("opset 13; input x bf16[2]; y = Sin(x)");
    assert_non_null(fault_at(graph, "y"));
    mt_edit *edit = begin(graph);
    mt_edit_set_opset(edit, MT_MAIN, "", 22);
    assert_null(fault_at(finish(edit, false), "y"));
}

static bool has_cycle_fault(const mt_graph *graph)
{
    MT_EACH_NODE (node, graph)
        if (node->fault && node->fault->kind == MT_FAULT_CYCLE)
            return true;
    return false;
}

static const mt_graph *rewired(const mt_graph *graph, const char *reader, const char *input)
{
    mt_edit *edit = begin(graph);
    mt_edit_set_input(edit, test_value(graph, reader)->producer, 0, test_value(graph, input)->id);
    return finish(edit, false);
}

static void a_cycle_is_noticed_and_forgotten(void **state)
{
    (void)state;
    const mt_graph *graph =
        rewired(test_graph("input x f32[2]; a = Neg(x); b = Abs(a); c = Exp(b)"), "a", "c");
    assert_true(has_cycle_fault(graph));
    assert_false(has_cycle_fault(rewired(graph, "c", "x")));
}

/* The new edge points forward, and no type changes; the edge that points back was there before. */
static void a_cycle_through_unsorted_nodes_is_noticed(void **state)
{
    (void)state;
    const mt_graph *graph = test_graph("input x f32[2]; a = Neg(c); b = Abs(x); c = Exp(b)");
    assert_true(has_cycle_fault(rewired(graph, "b", "a")));
}

static void a_small_edit_copies_few_records(void **state)
{
    (void)state;
    mt_text text = {.arena = test_arena()};
    mt_text_add(&text, "input v0 f32[N]\n");
    for (int i = 0; i < 2000; i++)
        mt_text_printf(&text, "v%d = Neg(v%d)\n", i + 1, i);
    const mt_graph *graph = test_graph(mt_text_string(&text));
    mt_changes changes = mt_graph_changes(test_arena(), graph, rewired(graph, "v1000", "v10"));
    assert_in_range(changes.nodes.count + changes.values.count, 1, 8);
}

static uint32_t random_below(uint64_t *seed, uint32_t limit)
{
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(*seed >> 33) % limit;
}

/* A value that `node` can read, wherever it is made; often that breaks the graph. */
static mt_value_id random_operand(const mt_graph *graph, const mt_node *node, uint64_t *seed)
{
    for (;;) {
        const mt_value *value = mt_graph_value(graph, random_below(seed, mt_graph_value_limit(graph)));
        if (value && mt_scope_contains(graph, value->scope, node->scope))
            return value->id;
    }
}

static void edit_at_random(mt_edit *edit, const mt_graph *graph, uint64_t *seed)
{
    static const mt_dtype dtypes[] = {MT_F32, MT_F32, MT_F16, MT_BF16, MT_I64};
    mt_numbering all = mt_number_nodes(test_arena(), graph);
    const mt_node *node = mt_graph_node(graph, all.nodes[random_below(seed, all.count)]);
    mt_dtype dtype = dtypes[random_below(seed, MT_COUNT(dtypes))];
    size_t slot = random_below(seed, node->input_count);
    switch (random_below(seed, 8)) {
    case 0:
        mt_edit_set_input(edit, node->id, slot, random_operand(graph, node, seed));
        break;
    case 1:
        mt_edit_move_node(edit, node->id, (mt_place){node->scope, MT_NONE});
        break;
    case 2:
    case 3:
        mt_edit_retype(edit, test_value(graph, "x")->id, dtype);
        break;
    default:
        if (node->inputs[slot] != MT_NONE)
            mt_edit_set_input(edit, node->id, slot,
                              mt_build_cast(edit, mt_edit_before(edit, node->id), node->inputs[slot], dtype));
    }
}

static void assert_full_inference_agrees(const mt_graph *graph)
{
    mt_edit *edit = begin(graph);
    MT_EACH_VALUE (value, graph)
        mt_edit_set_type(edit, value->id, NULL);
    mt_infer_all(edit);
    const mt_graph *full = mt_edit_draft(edit);
    MT_EACH_VALUE (value, graph)
        if (!mt_type_equal(value->type, mt_graph_value(full, value->id)->type))
            fail_msg("'%s' is %s, not %s, in\n%s", value->name, test_type_text(value->type),
                     test_type_text(mt_graph_value(full, value->id)->type), test_describe(graph));
    MT_EACH_NODE (node, graph) {
        const mt_fault *fault = mt_graph_node(full, node->id)->fault;
        assert_string_equal(node->fault ? node->fault->message : "", fault ? fault->message : "");
    }
}

static void random_edits_agree_with_full_inference(void **state)
{
    (void)state;
    const mt_graph *start = test_graph(
        "opset local 1; input x f32[N,4]; input c bool[]; input n i64[]; weight w f32[4,4] 1; declare m "
        "f32[N,4];"
        "m = MatMul(x, w); s = Shape(m); r = Reshape(x, s); f = local.F(r); g = local.F(x); a = Add(f, g);"
        "b = If(c) then_branch={ t = Relu(a); output t f32[N,4] } else_branch={ output m };"
        "l = Loop(n, _, b) body={ input i i64[]; input k bool[]; input v f32[N,4];"
        "  u = If(k) then_branch={ p = Mul(v, r); output p } else_branch={ q = Sqrt(v); output q };"
        "  output k bool[]; output u f32[N,4] };"
        "y = Concat(l, a) axis=1; output y f32[N,8];"
        "function local.F { input d; e = Exp(d); h = Sub(e, d); output h }");
    for (uint64_t run = 0; run < 500; run++) {
        const mt_graph *graph = start;
        uint64_t seed = run;
        for (int step = 0; step < 6; step++) {
            mt_edit *edit = begin(graph);
            edit_at_random(edit, graph, &seed);
            graph = finish(edit, run % 2);
            assert_full_inference_agrees(graph);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(declarations_follow_a_new_type),
        cmocka_unit_test(a_models_output_is_a_promise),
        cmocka_unit_test(a_fault_in_the_file_is_not_hidden_by_an_edit),
        cmocka_unit_test(a_new_output_gets_a_declaration),
        cmocka_unit_test(declared_sizes_go_when_an_input_loses_its_own),
        cmocka_unit_test(declared_sizes_stay_when_they_are_only_no_longer_inferred),
        cmocka_unit_test(a_loop_bodys_inputs_follow),
        cmocka_unit_test(a_raised_opset_clears_a_fault),
        cmocka_unit_test(a_cycle_is_noticed_and_forgotten),
        cmocka_unit_test(a_cycle_through_unsorted_nodes_is_noticed),
        cmocka_unit_test(a_small_edit_copies_few_records),
        cmocka_unit_test(random_edits_agree_with_full_inference),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
