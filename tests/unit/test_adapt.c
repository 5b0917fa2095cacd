/* bf16-io, autocast, float-constants and decompose-scalar, with their rules. */
#include "tests/unit/support/support.h"

#include <math.h>
#include <string.h>

static mt_dtype dtype_of(const mt_graph *graph, const char *name)
{
    return mt_value_dtype(test_value(graph, name));
}

static const mt_value *operand(const mt_graph *graph, const char *result, size_t slot)
{
    return mt_node_input(graph, mt_value_producer(graph, test_value(graph, result)), slot);
}

static const mt_finding *finding(const mt_graph *graph, const char *rule)
{
    return test_finding(test_check(graph, MT_UNKNOWN), rule);
}

/* The reason for the one skip of a pass that changes nothing. */
static const char *skip_reason(const char *text, const char *line)
{
    const mt_plan *plan = test_plan(test_graph(text), line);
    assert_ptr_equal(plan->result, plan->base);
    assert_int_equal(plan->skipped.count, 1);
    return plan->skipped.items[0].reason;
}

static void bf16_io_casts_just_inside(void **state)
{
    (void)state;
    const mt_graph *graph =
        test_graph("input x bf16[2]; input idle bf16[2]; input c bool[]; h = Abs(x)\n"
                   "y = If(c) then_branch={ t = Add(x, h); output t } "
                   "else_branch={ e = Neg(x); output e }\n"
                   "output h bf16[2]; output y bf16[2]; output y bf16[2]; output x bf16[2]");
    assert_string_equal(finding(graph, "bf16-io")->fix, "apply bf16-io");
    const mt_graph *result = test_apply(graph, "bf16-io");
    const char *const ends[] = {"x", "idle", "h", "y"};
    for (size_t i = 0; i < MT_COUNT(ends); i++)
        assert_int_equal(dtype_of(result, ends[i]), MT_F16);
    assert_int_equal(dtype_of(result, "t"), MT_BF16);
    assert_int_equal(test_count_op(result, "Cast"), 3);
    assert_null(finding(result, "bf16-io"));
}

static void bf16_io_renames_a_weight_that_is_an_output(void **state)
{
    (void)state;
    const mt_graph *result = test_apply(test_graph("weight w bf16[2] 1 2; output w bf16[2]"), "bf16-io");
    assert_int_equal(dtype_of(result, "w"), MT_F16);
    assert_int_equal(operand(result, "w", 0)->tensor->dtype, MT_BF16);
}

static void bf16_io_refusals(void **state)
{
    (void)state;
    assert_contains(
        skip_reason("input w bf16[2]; weight w bf16[2] 1; y = Cast(w) to=f32; output y", "bf16-io"),
        "initializer");
    assert_contains(skip_reason("input s seq(bf16[2]); output s", "bf16-io"), "seq(bf16)");
    assert_contains(skip_reason("opset 12; input x bf16[2]; output x", "bf16-io"), "opset 13");
}

#define CHAIN "input x f16[4]; exp: e = Exp(x); sum: s = ReduceSum(e); y = Neg(s); output y f16[1]"

static void autocast_keeps_neighbours_wide(void **state)
{
    (void)state;
    const mt_graph *graph = test_graph(CHAIN);
    assert_string_equal(finding(graph, "narrow-sensitive-op")->fix, "apply autocast");
    const mt_graph *result = test_apply(graph, "autocast");
    assert_int_equal(test_count_op(result, "Cast"), 2);
    assert_int_equal(dtype_of(result, "e"), MT_F32);
    assert_null(finding(result, "narrow-sensitive-op"));
    assert_int_equal(test_count_op(test_apply(graph, "autocast --each"), "Cast"), 4);
    assert_int_equal(dtype_of(test_apply(graph, "autocast --only exp"), "e"), MT_F16);
    assert_int_equal(dtype_of(test_apply(graph, "autocast --ops Neg"), "s"), MT_F32);
}

static void autocast_narrows_pow_only_for_a_half_base(void **state)
{
    (void)state;
    const mt_graph *result =
        test_apply(test_graph("input d f64[2]; input h f16[2]; y = Pow(d, h); output y f64[2]"), "autocast");
    assert_int_equal(test_count_op(result, "Cast"), 1);
    assert_int_equal(mt_value_dtype(operand(result, "y", 0)), MT_F64);
    assert_int_equal(mt_value_dtype(operand(result, "y", 1)), MT_F32);
}

static void autocast_handles_the_batch_norm_gradient(void **state)
{
    (void)state;
    const mt_graph *result =
        test_apply(test_graph("opset 21; opset com.microsoft 1; input x f16[2,3]; input p f32[3]\n"
                              "dx, ds, db = com.microsoft.BatchNormalizationGrad(x, x, p, p, p) epsilon=0.1\n"
                              "output dx f16[2,3]; output ds f32[3]; output db f32[3]"),
                   "autocast");
    assert_int_equal(test_count_op(result, "Cast"), 2);
    assert_int_equal(mt_value_dtype(operand(result, "dx", 0)), MT_F32);
}

#define CALLED_WITH(other)                                                                            \
    "opset 21; opset local 1; input h f16[2]; input o " other "[2]; y = local.F(h); z = local.F(o)\n" \
    "output y; output z; function local.F { input a; b = Exp(a); c = Sin(b); output c }"

static void autocast_serves_every_call_of_a_function(void **state)
{
    (void)state;
    const mt_graph *result = test_apply(test_graph(CALLED_WITH("f32")), "autocast");
    assert_int_equal(test_count_op(result, "CastLike"), 1);
    assert_string_equal(operand(result, "c", 1)->name, "a");
    assert_int_equal(dtype_of(result, "y"), MT_F16);

    const mt_plan *plan = test_plan(test_graph(CALLED_WITH("f64")), "autocast");
    assert_int_equal(plan->sites.count, 0);
    assert_contains(plan->skipped.items[0].reason, "inline-functions");
}

static void autocast_refusals(void **state)
{
    (void)state;
    assert_contains(test_refusal(test_graph(CHAIN), "autocast --ops Ngg"), "no operator 'Ngg'");
    assert_contains(skip_reason("input x f16[2]; y = Cast(x) to=f32; output y", "autocast --ops Cast"),
                    "converts");
    assert_contains(
        skip_reason("input x f16[2]; y = SplitToSequence(x); output y", "autocast --ops SplitToSequence"),
        "dense tensor");
    assert_contains(
        skip_reason("opset 21; opset my 1; input x f16[2]; y = my.Op(x); output y", "autocast --ops my.Op"),
        "unknown");
}

static mt_dtype stored_as(const char *attr)
{
    const mt_graph *graph = test_graph(mt_arena_printf(test_arena(), "k = Constant() %s; output k", attr));
    const mt_graph *result = test_apply(graph, "float-constants");
    assert_int_equal(dtype_of(result, "k"), dtype_of(graph, "k"));
    return operand(result, "k", 0)->tensor->dtype;
}

static void float_constants_picks_an_exact_type(void **state)
{
    (void)state;
    assert_int_equal(stored_as("value=bool[]:1"), MT_F32);
    assert_int_equal(stored_as("value=bf16[]:3"), MT_F32);
    assert_int_equal(stored_as("value=e4m3fn[]:3"), MT_F32);
    assert_int_equal(stored_as("value=i32[]:16777216"), MT_F32);
    assert_int_equal(stored_as("value=i32[]:16777217"), MT_F64);
    assert_int_equal(stored_as("value=i32[]:2147483647"), MT_F64);
    assert_int_equal(stored_as("value=u32[]:4294967295"), MT_F64);
    assert_int_equal(stored_as("value_ints=[1,2]"), MT_F64);
}

static void float_constants_refusals(void **state)
{
    (void)state;
    assert_contains(skip_reason("k = Constant() value_int=9007199254740993; output k", "float-constants"),
                    "9007199254740993");
    assert_contains(skip_reason("k = Constant() value_string='a'; output k", "float-constants"), "string");
}

static void constant_not_float_is_an_error_only_below_opset_9(void **state)
{
    (void)state;
    const char *body = "a = Constant() value=i64[]:1; b = Constant() value=i64[]:2; output a; output b";
    const mt_graph *old = test_graph(mt_arena_printf(test_arena(), "ir 3; opset 8; %s", body));
    assert_int_equal(test_check(old, MT_UNKNOWN)->counts[MT_ERROR], 2);
    assert_string_equal(finding(old, "constant-not-float")->fix, "apply float-constants");
    assert_int_equal(test_check(test_apply(old, "float-constants"), MT_UNKNOWN)->counts[MT_ERROR], 0);

    const mt_findings *findings = test_check(test_graph(body), MT_UNKNOWN);
    assert_int_equal(findings->list.count, 1);
    assert_int_equal(findings->list.items[0].severity, MT_NOTE);
}

static const char *scalar_model(int opset, const char *dtype, const char *attrs)
{
    return mt_arena_printf(test_arena(),
                           "opset %d; opset ai.graphcore 1; input x %s[2]\n"
                           "y = ai.graphcore.BinaryConstScalar(x) %s; output y %s[2]",
                           opset, dtype, attrs, dtype);
}

static void decompose_scalar_converts_the_number(void **state)
{
    (void)state;
    const mt_graph *graph = test_graph(scalar_model(15, "i32", "op='Sub' value=2.0 scalar_in_index=0"));
    assert_contains(finding(graph, "scalar-op")->message, "2 - x");
    const mt_graph *result = test_apply(graph, "decompose-scalar");
    assert_int_equal(test_count_op(result, "Sub"), 1);
    assert_int_equal(operand(result, "y", 0)->tensor->dtype, MT_I32);
    assert_int_equal(mt_tensor_int_at(operand(result, "y", 0)->tensor, 0), 2);
    assert_int_equal(mt_scope_opset(result, MT_MAIN, "ai.graphcore"), 0);
    assert_null(finding(result, "scalar-op"));
}

static void decompose_scalar_reports_what_a_float_loses(void **state)
{
    (void)state;
    const mt_plan *plan = test_plan(
        test_graph(scalar_model(15, "f16", "op='Mul' value=100000.0 scalar_in_index=1")), "decompose-scalar");
    assert_contains(plan->sites.items[0].reason, "overflows f16");
    assert_true(isinf(mt_tensor_at(operand(plan->result, "y", 1)->tensor, 0)));
}

static void decompose_scalar_refusals(void **state)
{
    (void)state;
    static const struct {
        int opset;
        const char *dtype, *attrs, *reason;
    } cases[] = {
        {15, "i32", "op='Add' value=0.5 scalar_in_index=1", "not a value of i32"},
        {15, "i32", "op='Add' value=2147483648.0 scalar_in_index=1", "not a value of i32"},
        {15, "u32", "op='Add' value=-1.0 scalar_in_index=1", "not a value of u32"},
        {15, "i32", "op='Div' value=0.0 scalar_in_index=1", "by zero"},
        {15, "f32", "op='add' value=1.0 scalar_in_index=1", "'add'"},
        {15, "f32", "op='Add' value=1.0 scalar_in_index=2", "scalar_in_index is 2"},
        {15, "f32", "op='Add' scalar_in_index=1", "'value' is missing"},
        {6, "f32", "op='Add' value=1.0 scalar_in_index=1", "opset 7"},
        {11, "i32", "op='Pow' value=2.0 scalar_in_index=1", "opset 12"},
        {13, "i8", "op='Add' value=2.0 scalar_in_index=1", "opset 14"},
        {14, "bf16", "op='Pow' value=2.0 scalar_in_index=1", "opset 15"},
        {15, "u32", "op='Pow' value=2.0 scalar_in_index=1", "in any opset"},
    };
    for (size_t i = 0; i < MT_COUNT(cases); i++)
        assert_contains(
            skip_reason(scalar_model(cases[i].opset, cases[i].dtype, cases[i].attrs), "decompose-scalar"),
            cases[i].reason);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bf16_io_casts_just_inside),
        cmocka_unit_test(bf16_io_renames_a_weight_that_is_an_output),
        cmocka_unit_test(bf16_io_refusals),
        cmocka_unit_test(autocast_keeps_neighbours_wide),
        cmocka_unit_test(autocast_narrows_pow_only_for_a_half_base),
        cmocka_unit_test(autocast_handles_the_batch_norm_gradient),
        cmocka_unit_test(autocast_serves_every_call_of_a_function),
        cmocka_unit_test(autocast_refusals),
        cmocka_unit_test(float_constants_picks_an_exact_type),
        cmocka_unit_test(float_constants_refusals),
        cmocka_unit_test(constant_not_float_is_an_error_only_below_opset_9),
        cmocka_unit_test(decompose_scalar_converts_the_number),
        cmocka_unit_test(decompose_scalar_reports_what_a_float_loses),
        cmocka_unit_test(decompose_scalar_refusals),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
