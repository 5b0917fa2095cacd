#include "core/diff/diff.h"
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
    assert_string_equal(weights[1].name, "v");
    assert_string_equal(only(&diff, MT_DIFF_NAME)->detail, "was w");
    assert_true(fabs(weights[1].data->error - 0.2) < 1e-12);
    assert_int_equal(weights[1].data->differing, 1);
}

static void a_snapshot_keeps_track_of_a_node_through_renames(void **state)
{
    const mt_graph *graph = test_graph("input x f32[2]; y = Neg(x); output y f32[2]");
    mt_diff diff = diff_of(graph, test_plan(test_plan(graph, "rename x a")->result, "rename y b")->result);
    assert_int_equal(diff.count, 2);
    assert_string_equal(diff.of[MT_DIFF_INTERFACE].items[0].detail, "name: x -> a");
    assert_string_equal(diff.of[MT_DIFF_INTERFACE].items[1].detail, "name: y -> b");
}

static void a_renamed_copy_differs_in_names_only(void **state)
{
    mt_diff diff = diff_texts("input x f32[2]; input c bool[]; weight w f32[2] 1 2; n1: a = Mul(x, w); n2: b "
                              "= Relu(a); dead = Abs(b); y = If(c) then_branch={ t = Add(a, b); output t } "
                              "else_branch={ e = Neg(b); output e }; output y f32[2]",
                              "input x f32[2]; input c bool[]; weight v f32[2] 1 2; n2: p = Mul(x, v); n3: q "
                              "= Relu(p); r = Abs(q); y = If(c) then_branch={ s = Add(p, q); output s } "
                              "else_branch={ u = Neg(q); output u }; output y f32[2]");
    assert_int_equal(diff.of[MT_DIFF_NAME].count, 8);
    assert_int_equal(diff.count, 8);
}

static void unread_constants_are_matched_by_their_numbers(void **state)
{
    mt_diff diff = diff_texts("a = Constant() value=f32[]:1; b = Constant() value=f32[]:2",
                              "b = Constant() value=f32[]:1; c = Constant() value=f32[]:2");
    assert_int_equal(diff.of[MT_DIFF_NAME].count, 2);
    assert_int_equal(diff.count, 2);
}

static void names_do_not_hide_a_rewiring(void **state)
{
    mt_diff diff =
        diff_texts("input x f32[2]; n: a = Neg(x); m: b = Abs(x); output a f32[2]; output b f32[2]",
                   "input x f32[2]; n: b = Neg(x); m: a = Abs(x); output a f32[2]; output b f32[2]");
    assert_int_equal(diff.of[MT_DIFF_NODE].count, 2);
    diff = diff_texts("input x f32[2]; n: a = Neg(x); m: b = Abs(x); s: y = Sub(a, b); output y f32[2]",
                      "input x f32[2]; n: b = Neg(x); m: a = Abs(x); s: y = Sub(a, b); output y f32[2]");
    assert_int_not_equal(diff.of[MT_DIFF_NODE].count, 0);
}

static void a_quantised_weight_is_compared_as_it_is_read(void **state)
{
    mt_diff diff = diff_texts("input x f32[2]; weight w f32[2] 3 4; y = Mul(x, w); output y",
                              "input x f32[2]; weight q u8[2] 16 20; weight s f32[] 0.5; weight z u8[] 10; w "
                              "= DequantizeLinear(q, s, z); y = Mul(x, w); output y");
    const mt_difference *weight = diff.of[MT_DIFF_WEIGHT].items;
    assert_string_equal(weight->detail, "f32[2] -> u8[2] scaled");
    assert_true(fabs(weight->data->error - 0.2) < 1e-12);
    assert_string_equal(only(&diff, MT_DIFF_NODE)->kind, "DequantizeLinear");

    diff = diff_texts("input i i64[1]; weight w f32[2] 3 4; y = Gather(w, i); output y",
                      "input i i64[1]; weight q u8[2] 6 10; weight s f32[] 0.5; g = Gather(q, i); y = "
                      "DequantizeLinear(g, s); output y");
    assert_true(fabs(diff.of[MT_DIFF_WEIGHT].items[0].data->error - 0.2) < 1e-12);
}

static void attributes_that_look_alike_are_told_apart(void **state)
{
    mt_diff diff = diff_texts("input s i64[1]; y = Op(s) table=f32[2]:1,2; output y",
                              "input s i64[1]; y = Op(s) table=f32[2]:1,3; output y");
    assert_string_equal(only(&diff, MT_DIFF_NODE)->detail, "table: f32[2] -> other contents");
}

static void broken_graphs_are_compared(void **state)
{
    static const char *const models[] = {
        "input x f32; a = Cast(b) to=f16; b = Cast(a) to=f32; y = Add(a, nowhere); output y",
        "input x f32; p = Cast(q) to=f16; q = Identity(p); q = Neg(); z = Add(p, _); output z; output "
        "missing",
        "y = DequantizeLinear(); weight w i8[2] 1; z = DequantizeLinear(w, w) axis=7; output y",
        "weight w f32[2] 1; y = local.F(w); output y; function local.F { input a; b = local.F(a); output b }",
    };
    for (size_t i = 0; i < MT_COUNT(models); i++)
        for (size_t j = 0; j < MT_COUNT(models); j++)
            assert_int_equal(diff_texts(models[i], models[j]).count == 0, i == j);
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
        cmocka_unit_test(a_renamed_copy_differs_in_names_only),
        cmocka_unit_test(unread_constants_are_matched_by_their_numbers),
        cmocka_unit_test(names_do_not_hide_a_rewiring),
        cmocka_unit_test(a_quantised_weight_is_compared_as_it_is_read),
        cmocka_unit_test(attributes_that_look_alike_are_told_apart),
        cmocka_unit_test(broken_graphs_are_compared),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
