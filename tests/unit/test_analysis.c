/* The table of meaning, constants, routes and the solver. */
#include "tests/unit/support/support.h"

#include "core/analysis/constant.h"
#include "core/analysis/match.h"
#include "core/base/partition.h"
#include "core/ops/schema.h"

static const mt_node *producer_of(const mt_graph *graph, const char *name)
{
    return mt_value_producer(graph, test_value(graph, name));
}

static bool takes_floats(const mt_op *op)
{
    for (size_t i = 0; i < op->var_count; i++)
        if ((op->vars[i].tensor | op->vars[i].sequence) & MT_DTYPE_BIT(MT_F32))
            return true;
    return false;
}

static void every_standard_float_operator_has_a_row(void **state)
{
    mt_text missing = {.arena = test_arena()};
    size_t seen = 0;
    for (const mt_op *op; (op = mt_op_at(seen)); seen++)
        if (!*op->domain && takes_floats(op) &&
            !mt_meaning_of(&(mt_node){.op = op->name, .domain = "", .op_number = mt_op_number("", op->name)})
                 ->traits)
            mt_text_printf(&missing, "%s ", op->name);
    assert_true(seen > 500);
    assert_string_equal(mt_text_string(&missing), "");
}

static void a_row_is_found_by_domain_and_refined_by_attributes(void **state)
{
    const mt_graph *graph = test_graph(
        "opset 21; opset com.microsoft 1; opset other 1; input x f32[2]; input i i64[2]; weight s f32[] 1; "
        "a = com.microsoft.QuantizeLinear(x, s); b = other.QuantizeLinear(x, s); "
        "c = ScatterElements(x, i, x); d = ScatterElements(x, i, x) reduction='add'; output d");
    assert_int_equal(mt_node_role(producer_of(graph, "a"), 1), MT_SCALE);
    assert_int_equal(mt_meaning_of(producer_of(graph, "b"))->traits, 0);
    assert_true(mt_node_moves_data(producer_of(graph, "c")));
    assert_false(mt_node_moves_data(producer_of(graph, "d")));
    assert_false(mt_node_has(NULL, MT_MOVES));
}

static void a_constant_is_seen_only_through_what_is_asked(void **state)
{
    const mt_graph *graph = test_graph(
        "weight k f32[] 2.7; input d f32[]; weight d f32[] 3; input train bool[]; weight axes i64[1] 0; "
        "a = Unsqueeze(k, axes); b = Neg(a); c = Cast(b) to=i32; e = Cast(b) to=u8; f = Dropout(k, _, "
        "train); "
        "g = Concat(a, b) axis=0; output c");
    double number = 0;
    assert_true(mt_constant_number(graph, test_value(graph, "c"), MT_ANY_WAY, &number));
    assert_true(number == -2);
    assert_false(mt_constant_number(graph, test_value(graph, "c"), MT_KEEPS_ALL, &number));
    assert_false(mt_constant_number(graph, test_value(graph, "e"), MT_ANY_WAY, &number));
    assert_false(mt_constant_number(graph, test_value(graph, "f"), MT_ANY_WAY, &number));
    assert_false(mt_constant_number(graph, test_value(graph, "g"), MT_ANY_WAY, &number));
    assert_false(mt_constant_number(graph, test_value(graph, "d"), MT_ANY_WAY, &number));
    assert_true(mt_constant_number(graph, test_value(graph, "d"), MT_OR_DEFAULT, &number));
    assert_ptr_equal(mt_constant_of(graph, test_value(graph, "a"), MT_RESHAPES).source,
                     test_value(graph, "k"));
    assert_null(mt_constant_of(graph, test_value(graph, "a"), MT_COPIES).tensor);
}

static const char looping[] =
    "input x f32[2]; input z f32[2]; input n i64[]; a = Exp(x); "
    "b, c = Loop(n, _, a, z) body={ input i i64[]; input go bool[]; input p f32[2]; input q f32[2]; "
    "r = Identity(p); s = Neg(q); output go; output r; output s }; y = Log(b); output y; output c";

static void a_route_crosses_a_loop_both_ways(void **state)
{
    const mt_graph *graph = test_graph(looping);
    const mt_flow *flow = mt_flow_of(test_arena(), graph);
    assert_ptr_equal(mt_route_end(flow, test_value(graph, "a"), &(mt_pattern){MT_FORWARD, MT_EXPONENTIAL}),
                     producer_of(graph, "y"));
    assert_ptr_equal(mt_route_end(flow, test_value(graph, "b"), &(mt_pattern){MT_BACKWARD, MT_EXPONENTIAL}),
                     producer_of(graph, "a"));
    assert_null(
        mt_route_end(flow, test_value(graph, "z"), &(mt_pattern){MT_FORWARD, MT_EXPONENTIAL, MT_SIGNS}));
}

static void mark(mt_solver *solver, mt_value_id value)
{
    bool *reached = solver->context;
    if (!reached[value])
        mt_solver_push(solver, value);
    reached[value] = true;
}

static void mark_inputs(mt_solver *solver, const mt_node *node, size_t slot)
{
    for (size_t i = 0; i < node->input_count; i++)
        mark(solver, node->inputs[i]);
}

static void mark_across(mt_solver *solver, const mt_value *from, const mt_value *to)
{
    mark(solver, to->id);
}

static void the_solver_ends_on_a_loop_and_keeps_its_channels_apart(void **state)
{
    const mt_graph *graph = test_graph(looping);
    bool *reached = MT_NEW_ARRAY(test_arena(), bool, mt_graph_value_limit(graph));
    mt_solver solver = {
        mt_flow_of(test_arena(), graph), MT_BACKWARD, mark_inputs, mark_across, reached, test_arena()};
    mark(&solver, test_value(graph, "y")->id);
    mt_solver_run(&solver);
    assert_true(reached[test_value(graph, "x")->id] && reached[test_value(graph, "p")->id]);
    assert_false(reached[test_value(graph, "z")->id] || reached[test_value(graph, "q")->id]);
}

static void sets_join_under_the_first_leader(void **state)
{
    mt_partition sets = {0};
    mt_partition_join(test_arena(), &sets, 7, 2);
    mt_partition_join(test_arena(), &sets, 4, 2);
    assert_int_equal(mt_partition_find(&sets, 7), 4);
    assert_int_equal(mt_partition_find(&sets, 3), 3);
    assert_int_equal(mt_partition_find(&sets, 100), 100);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_standard_float_operator_has_a_row),
        cmocka_unit_test(a_row_is_found_by_domain_and_refined_by_attributes),
        cmocka_unit_test(a_constant_is_seen_only_through_what_is_asked),
        cmocka_unit_test(a_route_crosses_a_loop_both_ways),
        cmocka_unit_test(the_solver_ends_on_a_loop_and_keeps_its_channels_apart),
        cmocka_unit_test(sets_join_under_the_first_leader),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
