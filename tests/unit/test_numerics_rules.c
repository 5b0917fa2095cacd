/* Each Numerics rule: where it fires, where it is quiet, and that its fix ends it. */
#include "tests/unit/support/support.h"

#include <string.h>

static const mt_finding *finding_of(const mt_graph *graph, mt_dtype target, const char *rule)
{
    return test_finding(test_check(graph, target), rule);
}

static void assert_quiet(const char *model, mt_dtype target, const char *rule)
{
    const mt_finding *finding = finding_of(test_graph(model), target, rule);
    assert_string_equal(finding ? finding->message : "", "");
}

static const mt_finding *assert_fires(const char *model, mt_dtype target, const char *rule,
                                      mt_severity severity, const char *words)
{
    const mt_graph *graph = test_graph(model);
    const mt_finding *finding = finding_of(graph, target, rule);
    assert_non_null(finding);
    assert_int_equal(finding->severity, severity);
    assert_contains(finding->message, words);
    if (finding->fix) {
        const mt_graph *fixed = test_plan(graph, finding->fix + strlen("apply "))->result;
        const mt_finding *left = finding_of(fixed, target, rule);
        assert_true(!left || (left->severity == MT_NOTE && !left->fix));
    }
    return finding;
}

/* Narrow work after the node under test, so that `convert` has something to do. */
#define THEN_MORE "; t = Tanh(y); u = Relu(t); v = Neg(u); output v"

static void an_overflowing_weight_is_one_error_with_a_target(void **state)
{
    const char *model = "input x f32[2]; weight w f32[2] 1 9.8e7; scale: y = Mul(x, w)" THEN_MORE;
    const mt_finding *finding = assert_fires(model, MT_F16, "weight-overflow", MT_ERROR,
                                             "up to 9.8e7, beyond f16's 65504 (1 of 2); read by Mul 'scale'");
    assert_string_equal(finding->fix, "apply convert --to f16");
    assert_int_equal(test_check(test_graph(model), MT_F16)->counts[MT_ERROR], 1);
    assert_quiet(model, MT_UNKNOWN, "weight-overflow");
    assert_quiet(model, MT_BF16, "weight-overflow");
    assert_quiet("input x f32[2]; weight w f32[2] 65519; y = Mul(x, w); output y", MT_F16, "weight-overflow");
}

static void weights_are_found_at_every_depth(void **state)
{
    assert_fires("input x f32[2]; input c bool[]; y = If(c) then_branch={ k = Constant() "
                 "value=f32[]:1048576; a = Mul(x, k); "
                 "l = Log(a); output l f32[2] } else_branch={ b = Abs(x); output b f32[2] }" THEN_MORE,
                 MT_F16, "weight-overflow", MT_ERROR, "'k' is 1048576");
    assert_fires("opset 21; opset local 1; input x f32[2]; y = local.F(x)" THEN_MORE
                 "; function local.F { input a; k = Constant() value=f32[]:1e5; b = Div(a, k); output b }",
                 MT_F16, "weight-overflow", MT_ERROR, "'k'");
    assert_fires("input x bf16[2]; weight w bf16[2] 1e6; y = Div(x, w)" THEN_MORE, MT_F16, "weight-overflow",
                 MT_ERROR, "'w'");
}

static void a_weight_that_the_model_itself_narrows_is_a_warning(void **state)
{
    const char *model = "input x f16[2]; weight w f32[2] 1e6; h = Cast(w) to=f16; y = Div(x, h); output y";
    assert_fires(model, MT_UNKNOWN, "weight-overflow", MT_WARNING, "read by Div");
    assert_int_equal(test_check(test_graph(model), MT_F16)->counts[MT_ERROR], 1);
}

#define NARROW_START "input x f16[2]; weight w f32[2] 1e6; a = Relu(x); b = Neg(a); c = Abs(b); "

static void a_weight_is_kept_wide_only_if_nothing_around_it_can_narrow(void **state)
{
    const char *rule = "weight-overflow";
    assert_non_null(assert_fires(NARROW_START "d = Cast(c) to=f32; y = Div(d, w)" THEN_MORE, MT_F16, rule,
                                 MT_ERROR, "beyond")
                        ->fix);
    assert_fires(NARROW_START "d = Cast(c) to=f32; e = Div(d, w); y = Cast(e) to=f16; output y", MT_F16, rule,
                 MT_NOTE, "is kept in f32");
    assert_null(assert_fires(NARROW_START "output c; input z f32[2]; y = Div(z, w); output y", MT_F16, rule,
                             MT_ERROR, "keep it in a wider type")
                    ->fix);
}

static void a_fix_ends_its_finding_however_little_it_narrows(void **state)
{
    const char *model = "input x f32[2]; weight w f32[2] 1e6; a = Mul(x, w); b = Neg(a); c = Abs(b)\n"
                        "d = Add(c, a); e = Sub(d, b); f = Neg(e); g = Abs(f); h = Tanh(g); i = Exp(h); y = "
                        "Tanh(i); output y";
    assert_non_null(assert_fires(model, MT_F16, "weight-overflow", MT_ERROR, "beyond")->fix);
}

static void float8_weights_are_fixed_by_a_scale(void **state)
{
    const mt_finding *finding =
        assert_fires("input x f32[1,64]; weight w f32[64,64] 1 500; y = MatMul(x, w); output y", MT_E4M3FN,
                     "weight-overflow", MT_ERROR, "e4m3fn's 448");
    assert_contains(finding->fix, "fp8-quantize --format e4m3fn");
    assert_fires("input x f32[1,4]; weight w f32[4,4] 1e-4; y = MatMul(x, w); output y", MT_E4M3FN,
                 "weight-underflow", MT_WARNING, "becomes 0");
    assert_non_null(
        assert_fires(
            "input x f32[1,4]; weight w f32[4,4] 1 500; t = Transpose(w); y = MatMul(x, t); output y",
            MT_E4M3FN, "weight-overflow", MT_ERROR, "448")
            ->fix);
    assert_null(
        assert_fires(
            "input x f32[1,4]; weight w f32[4,4] 1 500; y = MatMul(x, w); n = Neg(w); output y; output n",
            MT_E4M3FN, "weight-overflow", MT_ERROR, "448")
            ->fix);
}

static void underflow_is_reported_only_where_it_matters(void **state)
{
    const char *rule = "weight-underflow";
    assert_fires("input x f32[4]; weight w f32[4] 1e-9 2e-9; y = Mul(x, w)" THEN_MORE, MT_F16, rule,
                 MT_WARNING, "only 2e-9");
    assert_fires("input x f32[4]; weight w f32[4] 1 1e-9; y = Mul(x, w)" THEN_MORE, MT_F16, rule, MT_WARNING,
                 "3 of 4");
    assert_fires("input x f32[4]; weight w f32[4] 1e-9 1; y = Div(x, w)" THEN_MORE, MT_F16, rule, MT_WARNING,
                 "gives inf");
    assert_fires("input x f32[4]; weight w f32[] 1e-7; y = Mul(x, w)" THEN_MORE, MT_F16, rule, MT_WARNING,
                 "changes by 19%");
    assert_quiet("input x f32[9]; weight w f32[9] 1e-9 1e-30 1; y = Mul(x, w); output y", MT_F16, rule);
    assert_quiet("input x f32[4]; weight w f32[4] 0; y = Mul(x, w); output y", MT_F16, rule);
    assert_quiet("input x f32[4]; weight w f32[] 1e-7; s = Add(x, w); y = Log(s); output y", MT_F16, rule);
}

static void epsilons_are_followed_to_what_they_guard(void **state)
{
    const char *rule = "epsilon-lost";
    assert_fires(
        "input x f32[4]; weight e f32[] 1e-12; n = ReduceL2(x); m = Max(n, e); d: y = Div(x, m)" THEN_MORE,
        MT_F16, rule, MT_WARNING, "Div 'd' may meet a zero");
    assert_fires("input x f32[4]; s = Shape(x); e = ConstantOfShape(s) value=f32[1]:1e-9; a = Add(x, e); y = "
                 "Log(a)" THEN_MORE,
                 MT_F16, rule, MT_WARNING, "'e' is 1e-9");
    assert_fires("opset 10; ir 5; input x f32[4]; c = Clip(x) min=1e-12; y = Log(c)" THEN_MORE, MT_F16, rule,
                 MT_WARNING, "min 1e-12");
    assert_quiet("input x f32[4]; weight e f32[] 1e-12; a = Add(x, e); y = Log(a); output y", MT_BF16, rule);
    assert_quiet("input x f32[4]; weight e f32[] 1e-5; a = Add(x, e); y = Log(a); output y", MT_F16, rule);
}

static void epsilons_of_a_narrow_model_are_found(void **state)
{
    const char *rule = "epsilon-lost";
    assert_fires(
        "input x f16[1,2,4]; weight g f16[2] 1; y = InstanceNormalization(x, g, g) epsilon=1e-9; output y",
        MT_UNKNOWN, rule, MT_WARNING, "epsilon 1e-9");
    assert_fires("input x f16[4]; weight e f16[] 0; a = Add(x, e); r = Sqrt(a); y = Div(x, r); output y",
                 MT_UNKNOWN, rule, MT_WARNING, "flushed");
    assert_quiet("input x f16[1,4]; weight g f16[4] 1; y = LayerNormalization(x, g) epsilon=1e-12; output y",
                 MT_UNKNOWN, rule);
    assert_quiet("input x f16[4]; weight z f16[] 0; a = Max(x, z); y = Sqrt(a); output y", MT_UNKNOWN, rule);
}

static void masks_are_told_from_factors(void **state)
{
    const char *rule = "mask-overflow";
    const char *product = "input x f32[4]; input m f32[4]; weight k f32[] -3.4028234e38; b = Mul(m, k); s = "
                          "Add(x, b); y = Softmax(s); output y";
    assert_contains(assert_fires(product, MT_F16, rule, MT_ERROR, "0 times inf")->fix, "clamp-constants");
    assert_fires(product, MT_BF16, rule, MT_ERROR, "bf16");
    assert_quiet(product, MT_F16, "weight-overflow");
    assert_fires("input x f32[4]; s = Shape(x); k = ConstantOfShape(s) value=f32[1]:-1e9; a = Add(x, k); y = "
                 "Softmax(a); output y",
                 MT_F16, rule, MT_WARNING, "-1e9");
    assert_fires("input m f16[4]; weight k f16[] -inf; y = Mul(m, k); output y", MT_UNKNOWN, rule, MT_WARNING,
                 "-inf");
    assert_fires(
        "input m f16[4]; weight k f32[] -1e9; h = Cast(k) to=f16; b = Mul(m, h); y = Softmax(b); output y",
        MT_UNKNOWN, rule, MT_WARNING, "-1e9");
    assert_quiet("input x f32[4]; weight k f32[] 1e5; s = Mul(x, k); y = Softmax(s); output y", MT_F16, rule);
}

static void squares_count_when_they_are_summed(void **state)
{
    const char *rule = "square-overflow";
    assert_fires(
        "input x f32[4]; weight two f32[] 2; p = Pow(x, two); m = ReduceMean(p); y = Sqrt(m)" THEN_MORE,
        MT_F16, rule, MT_WARNING, "from 256 on");
    assert_fires(
        "input a f16[4]; input b f16[4]; p = Mul(a, a); q = Mul(b, b); s = Add(p, q); y = Sqrt(s); output y",
        MT_UNKNOWN, rule, MT_WARNING, "'a'");
    assert_fires(
        "input x f32[4]; p = Mul(x, x); h = Cast(p) to=f16; m = ReduceMean(h); y = Sqrt(m); output y",
        MT_UNKNOWN, rule, MT_WARNING, "'x'");
    assert_fires("input x f16[4]; m = ReduceMean(x); a = Sub(x, m); b = Sub(x, m); p = Mul(a, b); y = "
                 "ReduceMean(p); output y",
                 MT_UNKNOWN, rule, MT_WARNING, "'a'");
    assert_quiet("input x f16[4]; input z f16[4]; a = Sub(x, z); b = Add(x, z); p = Mul(a, b); y = "
                 "ReduceMean(p); output y",
                 MT_UNKNOWN, rule);
    assert_quiet("input x f32[4]; p = Mul(x, x); y = ReduceSum(p); output y", MT_BF16, rule);
    assert_quiet("input x f32[4]; p = Mul(x, x); y = Tanh(p); output y", MT_F16, rule);
    assert_quiet("input x f32[4]; s = Sin(x); p = Mul(s, s); y = Add(x, p); output y", MT_F16, rule);
    assert_quiet("input x f32[4]; weight three f32[] 3; p = Pow(x, three); y = Add(x, p); output y", MT_F16,
                 rule);
}

static void positions_and_sizes_are_followed_through_floats(void **state)
{
    const char *rule = "index-precision";
    assert_fires("input p i64[4,1]; weight f f32[1,2] 1 0.1; c = Cast(p) to=f32; a = MatMul(c, f); y = "
                 "Cos(a)" THEN_MORE,
                 MT_F16, rule, MT_WARNING, "only up to 2048");
    assert_fires("input p i64[4]; weight f bf16[] 0.1; c = Cast(p) to=bf16; a = Mul(c, f); y = Sin(a); "
                 "output y; opset 22",
                 MT_UNKNOWN, rule, MT_WARNING, "only up to 256");
    assert_fires("input x f32[N]; weight h f32[] 0.5; s = Shape(x); c = Cast(s) to=f32; m = Mul(c, h); f = "
                 "Floor(m); i = Cast(f) to=i64; y = Resize(x, _, _, i)" THEN_MORE,
                 MT_F16, rule, MT_WARNING, "'f' becomes an index or a size");
    assert_fires("input x f32[N]; input n i64[1]; weight h f32[] 64; c = Cast(n) to=f32; s = Div(c, h); y = "
                 "Resize(x, _, s)" THEN_MORE,
                 MT_F16, rule, MT_WARNING, "sets an output size");
    assert_fires(
        "input ids f32[3]; weight table f32[9000,2] 1; i = Cast(ids) to=i64; y = Gather(table, i)" THEN_MORE,
        MT_F16, rule, MT_WARNING, "'ids'");
    assert_fires("input m bool[N]; weight axis i64[] 0; c = Cast(m) to=f32; y = CumSum(c, axis)" THEN_MORE,
                 MT_F16, rule, MT_WARNING, "counts positions");
    assert_fires(
        "input x f32[N]; weight axis i64[] 0; e = Exp(x); d = Ceil(e); y = CumSum(d, axis)" THEN_MORE, MT_F16,
        rule, MT_WARNING, "counts positions");
    assert_fires("input x f32[N]; d = Round(x); s = ReduceSum(d); y = Cast(s) to=i64" THEN_MORE, MT_F16, rule,
                 MT_WARNING, "becomes an integer");
}

static void an_input_spread_over_frequencies_is_a_position(void **state)
{
    const char *rule = "index-precision";
    assert_fires("input t f32[N,1]; weight f f32[4] 1 0.1 0.01 0.001; a = Mul(t, f); y = Sin(a)" THEN_MORE,
                 MT_F16, rule, MT_WARNING, "angle");
    assert_fires("input t f32[N,1]; weight k f32[] -2; weight i f32[4] 0 1 2 3; m = Mul(k, i); f = Exp(m)\n"
                 "a = Mul(t, f); y = Cos(a)" THEN_MORE,
                 MT_F16, rule, MT_WARNING, "angle");
    assert_quiet("input x f32[5]; weight f f32[5] 1 0.01 2 0.3 0.9; a = Mul(x, f); y = Sin(a); output y",
                 MT_F16, rule);
}

static void a_range_counts_unless_the_type_holds_all_of_it(void **state)
{
#define RANGE_TO(limit) \
    "weight a f32[] 0; weight b f32[] " limit "; weight c f32[] 0.25; y = Range(a, b, c)" THEN_MORE
    assert_quiet(RANGE_TO("512"), MT_F16, "index-precision");
    assert_non_null(finding_of(test_graph(RANGE_TO("513")), MT_F16, "index-precision"));
}

static void ordinary_arithmetic_is_no_index(void **state)
{
    const char *rule = "index-precision";
    assert_quiet("input x f32[4]; weight a f32[] 0.1; m = Mul(x, a); y = Sin(m); output y", MT_F16, rule);
    assert_quiet("input x f32[N]; s = Shape(x); c = Cast(s) to=f32; r = Sqrt(c); y = Div(x, r); output y",
                 MT_F16, rule);
    assert_quiet("input x f32[4]; r = Round(x); y = Cast(r) to=i8; output y", MT_F16, rule);
    assert_quiet("input q u8[2,2]; weight k f32[] 0.1; i = MatMulInteger(q, q); c = Cast(i) to=f32; "
                 "m = Mul(c, k); y = Sin(m); output y",
                 MT_F16, rule);
    assert_quiet("input x f32[4]; weight s f32[1] 2; t = Identity(s); y = Resize(x, _, t); output y", MT_F16,
                 rule);
    assert_quiet(
        "input ids f16[3]; weight table f16[9,2] 1; i = Cast(ids) to=i64; y = Gather(table, i); output y",
        MT_UNKNOWN, rule);
}

static void nan_and_inf_are_reported_unless_they_are_meant(void **state)
{
    const char *rule = "weight-nonfinite";
    assert_fires("input x f32[3]; weight w f32[3] nan inf 1; y = Add(x, w); output y", MT_UNKNOWN, rule,
                 MT_WARNING, "1 NaN and 1 inf in 3");
    assert_string_equal(assert_fires("input x f32[2]; weight w f32[2] nan 1; y = Neg(x); output y",
                                     MT_UNKNOWN, rule, MT_WARNING, "nothing reads it")
                            ->fix,
                        "apply prune");
    assert_fires("input x f16[3]; weight w f16[] inf; y = Mul(x, w); output y", MT_UNKNOWN, rule, MT_WARNING,
                 "65504");
    assert_fires("input x f32[2]; weight w f32[2] 0 inf; y = Add(x, w); output y", MT_UNKNOWN, rule,
                 MT_WARNING, "1 inf in 2");
    assert_quiet("input x f32[2]; weight w f32[2] 0 -inf; y = Add(x, w); output y", MT_UNKNOWN, rule);
    assert_quiet("input x f32[2]; weight w f32[] inf; y = Clip(x, _, w); output y", MT_UNKNOWN, rule);
    assert_quiet("input x f32[2]; input c bool[2]; weight w f32[] nan; y = Where(c, x, w); output y",
                 MT_UNKNOWN, rule);
}

static void clamping_is_told_from_round_numbers(void **state)
{
    const char *rule = "weight-clamped";
    assert_fires("input x f16[4]; weight w f16[4] 3 10000; y = Div(x, w); output y", MT_UNKNOWN, rule,
                 MT_WARNING, "3 of 4 values at exactly 10000");
    assert_fires("input x f16[4]; weight w f16[] 65504; y = Mul(x, w); output y", MT_UNKNOWN, rule,
                 MT_WARNING, "is exactly 65504");
    assert_fires("input x f16[20]; weight w f16[20] 1 1e-7; y = Mul(x, w); output y", MT_UNKNOWN, rule,
                 MT_NOTE, "19 of 20 values at 1e-7");
    assert_quiet("input x f16[6]; weight w f16[6] 1 1e-7; y = Mul(x, w); output y", MT_UNKNOWN, rule);
    assert_quiet("input x f16[4]; weight w f16[] -10000; m = Mul(x, w); y = Softmax(m); output y", MT_UNKNOWN,
                 rule);
    assert_quiet("input x f16[4]; weight w f16[] 10000; y = Pow(w, x); output y", MT_UNKNOWN, rule);
    assert_quiet("input x f16[3]; weight w f16[3] 9984 9992 10000; y = Add(x, w); output y", MT_UNKNOWN,
                 rule);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_overflowing_weight_is_one_error_with_a_target),
        cmocka_unit_test(weights_are_found_at_every_depth),
        cmocka_unit_test(a_weight_that_the_model_itself_narrows_is_a_warning),
        cmocka_unit_test(a_weight_is_kept_wide_only_if_nothing_around_it_can_narrow),
        cmocka_unit_test(a_fix_ends_its_finding_however_little_it_narrows),
        cmocka_unit_test(an_input_spread_over_frequencies_is_a_position),
        cmocka_unit_test(float8_weights_are_fixed_by_a_scale),
        cmocka_unit_test(underflow_is_reported_only_where_it_matters),
        cmocka_unit_test(epsilons_are_followed_to_what_they_guard),
        cmocka_unit_test(epsilons_of_a_narrow_model_are_found),
        cmocka_unit_test(masks_are_told_from_factors),
        cmocka_unit_test(squares_count_when_they_are_summed),
        cmocka_unit_test(positions_and_sizes_are_followed_through_floats),
        cmocka_unit_test(a_range_counts_unless_the_type_holds_all_of_it),
        cmocka_unit_test(ordinary_arithmetic_is_no_index),
        cmocka_unit_test(nan_and_inf_are_reported_unless_they_are_meant),
        cmocka_unit_test(clamping_is_told_from_round_numbers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
