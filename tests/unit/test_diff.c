#include "core/graph/diff.h"
#include "tests/unit/support/support.h"

#include <math.h>

static mt_diff diff_of(const mt_graph *before, const mt_graph *after)
{
    mt_diff diff;
    mt_error err;
    assert_int_equal(mt_diff_graphs(test_arena(), before, after, &diff, &err), MT_OK);
    return diff;
}

static mt_diff diff_texts(const char *before, const char *after)
{
    return diff_of(test_graph(before), test_graph(after));
}

static const mt_difference *only(const mt_diff *diff, mt_diff_subject subject)
{
    assert_int_equal(diff->of[subject].count, 1);
    return diff->of[subject].items;
}

static void equal_files_do_not_differ(void **state)
{
    const char *model =
        "opset local 1; input c bool[]; weight w f32[2] 1 2; k = Constant() value=f16[1]:3\n"
        "y = If(c) then_branch={ t = local.F(w); output t } else_branch={ e = Abs(w); output e }\n"
        "output y f32[2]; function local.F { input a; b = Neg(a); output b }";
    assert_int_equal(diff_texts(model, model).count, 0);
}

static void unnamed_nodes_are_matched_around_an_insertion(void **state)
{
    mt_diff diff = diff_texts("input x f32[2]; a = Neg(x); y = Abs(a); output y f32[2]",
                              "input x f32[2]; a = Neg(x); b = Exp(a); y = Abs(b); output y f32[2]");
    const mt_difference *nodes = diff.of[MT_DIFF_NODE].items;
    assert_int_equal(diff.count, 2);
    assert_int_equal(nodes[0].change, MT_DIFF_ADDED);
    assert_string_equal(nodes[0].kind, "Exp");
    assert_string_equal(nodes[1].detail, "input 0: a -> b");
}

static void errors_of_doubles_whose_squares_do_not_fit(void **state)
{
    static const char format[] = "weight w f64[3] 3e%d 0 %de%d; y = Neg(w); output y f64[3]";
    for (int exponent = -300; exponent <= 300; exponent += 300) {
        const mt_graph *before = test_graph(mt_arena_printf(test_arena(), format, exponent, 4, exponent));
        const mt_graph *after = test_graph(mt_arena_printf(test_arena(), format, exponent, 5, exponent));
        double error =
            mt_tensor_compare(test_value(before, "w")->tensor, test_value(after, "w")->tensor).error;
        assert_true(fabs(error - 0.2) < 1e-12);
    }
}

static void a_change_in_a_body_has_its_scope(void **state)
{
    static const char format[] =
        "input c bool[]; input x f32[2]; pick: y = If(c) then_branch={ t = Elu(x) alpha=%s; output t }"
        " else_branch={ e = Abs(x); output e }; output y f32[2]";
    mt_diff diff = diff_texts(mt_arena_printf(test_arena(), format, "0.5"),
                              mt_arena_printf(test_arena(), format, "0.1"));
    assert_string_equal(only(&diff, MT_DIFF_NODE)->scope, "pick.then_branch");
    assert_string_equal(only(&diff, MT_DIFF_NODE)->detail, "alpha: 0.5 -> 0.1");
}

static void versions_interface_and_types_are_listed(void **state)
{
    mt_diff diff = diff_texts("opset 19; input x f32[2]; y = Shape(x); a = Neg(x); output y i64[1]",
                              "input x f16[2]; y = Shape(x); a = Neg(x); output y i64[1]");
    assert_string_equal(only(&diff, MT_DIFF_MODEL)->detail, "19 -> 21");
    assert_string_equal(only(&diff, MT_DIFF_INTERFACE)->detail, "f32 -> f16");
    assert_string_equal(only(&diff, MT_DIFF_TYPE)->name, "a");
    assert_int_equal(diff.count, 3);
}

static void order_counts(void **state)
{
    mt_diff diff = diff_texts("input x f32[2]; a = Neg(x); b = Abs(x); output a f32[2]; output b f32[2]",
                              "input x f32[2]; b = Abs(x); a = Neg(x); output b f32[2]; output a f32[2]");
    assert_string_equal(only(&diff, MT_DIFF_MODEL)->kind, "order");
    assert_string_equal(only(&diff, MT_DIFF_INTERFACE)->detail, "place: 0 -> 1");
}

static void weights_come_worst_first(void **state)
{
    mt_diff diff =
        diff_texts("weight w f32[2] 3 4; c = Constant() value=f32[1]:1e9; y = Add(w, c); output y",
                   "weight v f32[2] 3 5; c = Constant() value=f32[1]:inf; y = Add(v, c); output y");
    const mt_difference *weights = diff.of[MT_DIFF_WEIGHT].items;
    assert_int_equal(diff.of[MT_DIFF_WEIGHT].count, 2);
    assert_true(isinf(weights[0].data->error));
    assert_contains(weights[1].detail, "w -> v");
    assert_true(fabs(weights[1].data->error - 0.2) < 1e-12);
    assert_int_equal(weights[1].data->differing, 1);
}

static void a_snapshot_keeps_track_of_a_node_through_renames(void **state)
{
    const mt_graph *graph = test_graph("input x f32[2]; y = Neg(x); output y f32[2]");
    mt_diff diff = diff_of(graph, test_plan(test_plan(graph, "rename x a")->result, "rename y b")->result);
    assert_string_equal(only(&diff, MT_DIFF_NODE)->detail, "input 0: x -> a; output 0: y -> b");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(equal_files_do_not_differ),
        cmocka_unit_test(unnamed_nodes_are_matched_around_an_insertion),
        cmocka_unit_test(errors_of_doubles_whose_squares_do_not_fit),
        cmocka_unit_test(a_change_in_a_body_has_its_scope),
        cmocka_unit_test(versions_interface_and_types_are_listed),
        cmocka_unit_test(order_counts),
        cmocka_unit_test(weights_come_worst_first),
        cmocka_unit_test(a_snapshot_keeps_track_of_a_node_through_renames),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
