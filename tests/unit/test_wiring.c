/* set-shape, rewire, insert-node, remove-output and globs over the model's ends. */
#include "tests/unit/support/support.h"

static const char CHAIN[] =
    "input x f32[B,4]; input m i64[B]; weight w f32[4] 2; one: a = Mul(x, w); two: b = Relu(a);"
    "three: y = Add(b, a); late: z = Neg(x); output y f32[B,4]; output z f32[B,4]";
static const char BRANCHES[] =
    "input x f32[2]; input c bool[]; y = If(c) then_branch={ in: t = Neg(x); output t f32[2] } "
    "else_branch={ e = Abs(x); output e f32[2] }; last: z = Exp(x); output y f32[2]; output z f32[2]";

static const char *after(const char *model, const char *line)
{
    return test_describe(test_plan(test_graph(model), line)->result);
}

static const char *refusal(const char *model, const char *line)
{
    return test_refusal(test_graph(model), line);
}

static const char *declared(const mt_graph *graph, const char *name)
{
    return mt_shape_text(test_arena(), test_value(graph, name)->declared);
}

static void a_symbol_changes_wherever_it_stands(void **state)
{
    const mt_graph *fixed = test_apply(test_graph(CHAIN), "set-shape x 2,_");
    assert_string_equal(declared(fixed, "m"), "[2]");
    assert_string_equal(declared(fixed, "y"), "[2,4]");
    assert_string_equal(declared(test_apply(test_graph(CHAIN), "set-shape m batch"), "y"), "[batch,4]");
    const mt_graph *opaque = test_graph("opset my 1; input x f32[B]; y = my.Op(x); output y f32[B,7]");
    assert_string_equal(declared(test_apply(opaque, "set-shape x 3"), "y"), "[3,7]");
    assert_contains(refusal(CHAIN, "set-shape x 2,5"), "do not broadcast");
    assert_contains(refusal(CHAIN, "set-shape x 2"), "give 2 dimensions");
    assert_contains(refusal(CHAIN, "set-shape x -1,4"), "not a size");
    assert_contains(refusal(CHAIN, "set-shape y 2,4"), "not an input");
}

static void a_freed_size_leaves_no_stale_declaration(void **state)
{
    const mt_graph *freed = test_apply(
        test_graph("opset my 1; input x f32[1,4]; a = Relu(x); b = my.Op(a); y = Neg(b); declare a f32[1,4];"
                   "declare b f32[1,4]; output y f32[1,4]"),
        "set-shape x N,4");
    assert_string_equal(declared(freed, "a"), "[N,4]");
    assert_string_equal(declared(freed, "b"), "[?,?]");
    assert_string_equal(declared(freed, "y"), "[?,?]");
    assert_contains(refusal("input x f32[1,4]; weight s i64[3] 1 2 2; y = Reshape(x, s); output y f32[1,2,2]",
                            "set-shape x N,4"),
                    "with 'x' as [2,4], Reshape");
}

static void rewire_keeps_the_order_and_refuses_a_cycle(void **state)
{
    assert_contains(after(CHAIN, "rewire one 1 z"), "z:f32 = Neg(x); a:f32 = Mul(x, z)");
    assert_int_equal(mt_graph_value_namesakes(test_apply(test_graph(CHAIN), "rewire one 1 x"), "w"), 0);
    assert_contains(after(BRANCHES, "rewire in 0 z"), "Exp(x); y:f32 = If");
    assert_contains(refusal(CHAIN, "rewire one 0 y"), "cycle");
    assert_contains(refusal(CHAIN, "rewire one 1 m"), "type-mismatch");
    assert_contains(refusal(CHAIN, "rewire one 2 x"), "no input 2");
    assert_contains(refusal(BRANCHES, "rewire in 0 e"), "only inside");
}

static void insert_node_takes_operands_and_attributes(void **state)
{
    assert_contains(after(CHAIN, "insert-node a Clip _ 6 --only two"),
                    "Clip(a, _, a_max); b:f32 = Relu(a_Clip); y:f32 = Add(b, a)");
    assert_contains(after(CHAIN, "insert-node y Softmax --attr axis=0"),
                    "y:f32 = Softmax(y_before_Softmax) axis=0");
    assert_contains(after(CHAIN, "insert-node b Add z"), "Add(b, z)");
    assert_contains(after(CHAIN, "insert-node b com.microsoft.QuickGelu"), "QuickGelu(b)");
    assert_contains(after(BRANCHES, "insert-node t Tanh"), "t:f32 = Tanh(t_before_Tanh)");
    assert_string_equal(declared(test_plan(test_graph(CHAIN), "insert-node y Unsqueeze [0]")->result, "y"),
                        "[1,B,4]");
    static const char *const refused[][2] = {
        {"insert-node b Tan_h", "no operator"},        {"insert-node b Mul", "needs its input B"},
        {"insert-node b Tanh 1", "too many"},          {"insert-node b Cast", "needs --attr to"},
        {"insert-node b Mul 1e39", "beyond f32"},      {"insert-node b Add y", "cycle"},
        {"insert-node b TopK [1]", "several results"}, {"insert-node b Swish", "raise-opset"},
        {"insert-node b Elu --attr alfa=1", "alpha"},  {"insert-node b Mul [1,2,3]", "do not broadcast"},
    };
    for (size_t i = 0; i < MT_COUNT(refused); i++)
        assert_contains(refusal(CHAIN, refused[i][0]), refused[i][1]);
}

static void an_output_that_is_read_changes_only_when_asked(void **state)
{
    static const char both[] = "input x f32[2]; a = Neg(x); y = Abs(a); output a f32[2]; output y f32[2]";
    assert_contains(after(both, "insert-node a Exp"), "a:f32 = Neg(x)");
    assert_contains(after(both, "insert-node a Exp --output"), "a:f32 = Exp(a_before_Exp); y:f32 = Abs(a)");
}

static void outputs_are_removed_but_for_the_last(void **state)
{
    const mt_graph *graph = test_plan(test_graph(CHAIN), "remove-output y*")->result;
    assert_int_equal(test_value(graph, "y")->output_count, 0);
    assert_contains(test_refusal(graph, "remove-output z"), "no output left");
    assert_contains(refusal(CHAIN, "remove-output a"), "not an output");
    assert_contains(refusal(CHAIN, "remove-output q*"), "does not match");
}

static void a_glob_retypes_one_kind_of_number(void **state)
{
    const mt_plan *plan = test_plan(test_graph(CHAIN), "set-io-type * --to f16");
    assert_int_equal(plan->sites.count, 3);
    assert_int_equal(mt_value_dtype(test_value(plan->result, "m")), MT_I64);
    assert_int_equal(
        mt_value_dtype(test_value(test_apply(test_graph(CHAIN), "set-io-type *,m --to f16"), "m")), MT_F16);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_symbol_changes_wherever_it_stands),
        cmocka_unit_test(a_freed_size_leaves_no_stale_declaration),
        cmocka_unit_test(rewire_keeps_the_order_and_refuses_a_cycle),
        cmocka_unit_test(insert_node_takes_operands_and_attributes),
        cmocka_unit_test(an_output_that_is_read_changes_only_when_asked),
        cmocka_unit_test(outputs_are_removed_but_for_the_last),
        cmocka_unit_test(a_glob_retypes_one_kind_of_number),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
