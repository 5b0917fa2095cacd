#include "passes/rewrites/tidy/tidy.h"
#include "tests/unit/support/support.h"

static const char *after(const char *model, const char *line)
{
    return test_describe(test_apply(test_graph(model), line));
}

static const char *refusal(const char *model, const char *line)
{
    return test_refusal(test_graph(model), line);
}

static const char DEAD_CHAIN[] = "input x f32[2]; weight w f32[2] 1; a: p = Add(x, w); b: q = Neg(p)\n"
                                 "y = Abs(x); output y f32[2]";

static void prune_removes_a_dead_chain_with_its_weight(void **state)
{
    assert_string_equal(after(DEAD_CHAIN, "prune"), "input x f32; y:f32 = Abs(x); output y f32");
}

static void prune_keeps_what_a_left_node_reads(void **state)
{
    const mt_plan *plan = test_plan(test_graph(DEAD_CHAIN), "prune --leave b");
    assert_ptr_equal(plan->result, plan->base);
    assert_contains(plan->skipped.items[0].reason, "'b' stays");
}

static void prune_enters_bodies_and_drops_uncalled_functions(void **state)
{
    const mt_graph *graph =
        test_apply(test_graph("opset local 1; input x f32[2]; input c bool[]; m = Exp(x); dead = local.F(x)\n"
                              "y = If(c) then_branch={ d = Sin(m); t = Neg(x); output t } else_branch={ e = "
                              "Abs(x); output e }\n"
                              "output y f32[2]; function local.F { input a; b = Cos(a); output b }"),
                   "prune");
    assert_int_equal(mt_graph_node_count(graph), 3);
}

static void prune_keeps_a_default_that_callers_may_feed(void **state)
{
    const mt_plan *plan = test_plan(
        test_graph("input x f32[2]; input w f32[2]; weight w f32[2] 1; y = Neg(x); output y f32[2]"),
        "prune");
    assert_ptr_equal(plan->result, plan->base);
    assert_int_equal(plan->skipped.count, 1);
}

static void sort_counts_what_a_body_captures(void **state)
{
    const mt_graph *graph = test_apply(
        test_graph("input x f32[2]; input c bool[]\n"
                   "y = If(c) then_branch={ t = Neg(m); output t } else_branch={ e = Abs(x); output e }\n"
                   "m = Exp(x); output y f32[2]"),
        "sort");
    assert_string_equal(mt_graph_next_node(graph, NULL)->op, "Exp");
}

static void sort_leaves_a_cycle(void **state)
{
    const mt_plan *plan = test_plan(test_graph("a = Neg(b); b = Neg(a); output b f32[2]"), "sort");
    assert_ptr_equal(plan->result, plan->base);
    assert_contains(plan->skipped.items[0].reason, "cycle");
}

static const char NESTED[] =
    "opset local 1; input x f32[2]; call: y = local.F(x) gain=0.5; output y f32[2]\n"
    "function local.F { input a; m = local.G(a) slope=@gain; b = local.G(m); output b }\n"
    "function local.G { input u; v = Elu(u) alpha=@slope; output v }";

static void inlining_passes_attributes_down(void **state)
{
    const mt_graph *graph = test_apply(test_graph(NESTED), "inline-functions");
    assert_string_equal(test_describe(graph),
                        "input x f32; call/m:f32 = Elu(x) alpha=0.5; y:f32 = Elu(call/m); output y f32");
    assert_int_equal(mt_scope_opset(graph, MT_MAIN, "local"), 0);
}

static void count_copy(void *context, mt_value_id original, mt_value_id copy)
{
    ((unsigned *)context)[original]++;
}

static void inlining_reports_each_copy(void **state)
{
    const mt_graph *graph = test_graph(NESTED);
    unsigned *copies = MT_NEW_ARRAY(test_arena(), unsigned, mt_graph_value_limit(graph));
    mt_error err;
    assert_int_equal(mt_inline_calls(mt_edit_begin(test_arena(), graph), count_copy, copies, &err), MT_OK);
    assert_int_equal(copies[test_value(graph, "v")->id], 2);
    assert_int_equal(copies[test_value(graph, "b")->id], 1);
    assert_int_equal(copies[test_value(graph, "a")->id], 0);
}

static void inlining_refuses_recursion(void **state)
{
    assert_contains(refusal("opset local 1; input x f32[2]; y = local.F(x); output y f32[2]\n"
                            "function local.F { input a; b = local.G(a); output b }\n"
                            "function local.G { input a; b = local.F(a); output b }",
                            "inline-functions"),
                    "recursive");
}

static void inlining_refuses_runaway_growth(void **state)
{
    mt_text text = {.arena = test_arena()};
    mt_text_add(&text, "opset local 1; input x f32[2]; y = local.F24(x); output y f32[2]\n"
                       "function local.F0 { input a; b = Neg(a); output b }\n");
    for (int i = 1; i <= 24; i++)
        mt_text_printf(&text,
                       "function local.F%d { input a; m = local.F%d(a); b = local.F%d(m); output b }\n", i,
                       i - 1, i - 1);
    assert_contains(refusal(mt_text_string(&text), "inline-functions"), "limit");
}

static void raising_moves_axes_to_an_input(void **state)
{
    const mt_graph *graph = test_apply(
        test_graph("ir 6; opset 11; input x f32[2,3]; y = ReduceMean(x) axes=[1]; output y f32[2,1]"),
        "raise-opset --to 19");
    const mt_node *node = mt_value_producer(graph, test_value(graph, "y"));
    assert_null(mt_node_attr(node, "axes"));
    assert_int_equal(mt_tensor_int_at(mt_node_input(graph, node, 1)->tensor, 0), 1);
    assert_int_equal(mt_graph_ir_version(graph), 9);
}

static void raising_flattens_only_a_softmax_over_several_axes(void **state)
{
    const mt_graph *graph = test_apply(
        test_graph(
            "opset 11; input x f32[2,3,4]; a = Softmax(x) axis=2; y = Softmax(a); output y f32[2,3,4]"),
        "raise-opset --to 13");
    assert_int_equal(test_count_op(graph, "Flatten"), 1);
}

static void raising_never_lowers(void **state)
{
    const mt_plan *plan =
        test_plan(test_graph("input x f32[2]; y = Neg(x); output y f32[2]"), "raise-opset --to 13");
    assert_ptr_equal(plan->result, plan->base);
    assert_contains(plan->notes.items[0], "never lowered");
}

static void raising_leaves_scaled_float8_alone(void **state)
{
    const mt_graph *graph = test_graph("opset 11; input a e4m3fnuz[2,2]; input s i32[]; y = MatMul(a, a, s)\n"
                                       "output y f16[2,2]");
    assert_string_equal(test_describe(test_apply(graph, "raise-opset --to 21")), test_describe(graph));
}

static void raising_warns_of_casts_that_saturate_otherwise(void **state)
{
    const mt_graph *graph = test_graph("input x f32[2]; y = Cast(x) to=e4m3fnuz; output y e4m3fnuz[2]");
    assert_contains(test_plan(graph, "raise-opset --to 24")->notes.items[0], "FNUZ");
}

static void raising_warns_of_operators_that_the_runtime_lacks_there(void **state)
{
    const mt_graph *graph =
        test_graph("opset 15; a = RandomNormal() shape=[2]; b = RandomNormal() shape=[2]; y = "
                   "RandomUniformLike(a); output y f32[2]; output b f32[2]");
    const mt_plan *plan = test_plan(graph, "raise-opset --to 22");
    assert_int_equal(plan->notes.count, 2);
    assert_contains(plan->notes.items[1], "RandomUniformLike only up to opset 21");
    assert_int_equal(test_plan(graph, "raise-opset --to 21")->notes.count, 0);
}

static void raising_names_what_it_cannot_carry(void **state)
{
    static const struct {
        const char *model, *reason;
    } cases[] = {
        {"opset 9; input x i32[2]; odd: y = Erf(x); output y i32[2]", "no longer takes i32"},
        {"opset 9; input x f32[2]; odd: y = ATen(x); output y f32[2]", "not a standard operator"},
        {"opset 4; input x f32[2]; odd: y = Reshape(x) shape=[2]; output y f32[2]", "before opset 6"},
        {"opset 9; input x f32[2]; odd: y = Slice(x); output y f32[2]", "'starts'"},
        {"opset 10; opset my 1; x = my.Op(); odd: y = Clip(x) min=0.5; output y", "type of its input"},
        {"opset 9; input x f32[2,2]; input s f32[2]; odd: y, a, b, c, d = BatchNormalization(x, s, s, s, s)\n"
         "output d f32[2]",
         "saved mean"},
        {"opset 11; input x f32[2]; input s f32[1]\n"
         "odd: y = Resize(x, s, s) coordinate_transformation_mode='tf_half_pixel_for_nn'; output y f32[N]",
         "tf_half_pixel_for_nn"},
        {"opset 8; input x f32[2,3]\n"
         "odd: y = Scan(_, x) num_scan_inputs=1 body={ input e f32[]; n = Neg(e); output n f32[] }; output y",
         "batch"},
    };
    for (size_t i = 0; i < MT_COUNT(cases); i++) {
        const char *message = refusal(cases[i].model, "raise-opset --to 14");
        assert_contains(message, "'odd'");
        assert_contains(message, cases[i].reason);
    }
    assert_contains(refusal(DEAD_CHAIN, "raise-opset --to 999"), "newest known");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(prune_removes_a_dead_chain_with_its_weight),
        cmocka_unit_test(prune_keeps_what_a_left_node_reads),
        cmocka_unit_test(prune_enters_bodies_and_drops_uncalled_functions),
        cmocka_unit_test(prune_keeps_a_default_that_callers_may_feed),
        cmocka_unit_test(sort_counts_what_a_body_captures),
        cmocka_unit_test(sort_leaves_a_cycle),
        cmocka_unit_test(inlining_passes_attributes_down),
        cmocka_unit_test(inlining_reports_each_copy),
        cmocka_unit_test(inlining_refuses_recursion),
        cmocka_unit_test(inlining_refuses_runaway_growth),
        cmocka_unit_test(raising_moves_axes_to_an_input),
        cmocka_unit_test(raising_flattens_only_a_softmax_over_several_axes),
        cmocka_unit_test(raising_never_lowers),
        cmocka_unit_test(raising_leaves_scaled_float8_alone),
        cmocka_unit_test(raising_warns_of_casts_that_saturate_otherwise),
        cmocka_unit_test(raising_warns_of_operators_that_the_runtime_lacks_there),
        cmocka_unit_test(raising_names_what_it_cannot_carry),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
