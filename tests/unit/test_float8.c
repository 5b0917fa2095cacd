/* The float8 rules and passes. tests/oracle/test_float8.py checks the numbers that the results compute. */
#include "tests/unit/support/support.h"

#include <string.h>

#define PRODUCT(x, w, scale)                                  \
    "input x " x "[2,2]; weight w " w "[2,2] 1 2 3 4; " scale \
    "; product: y = MatMul(x, w, s); output y f16[2,2]"
#define FLOAT8_PRODUCT(scale) PRODUCT("e4m3fnuz", "e5m2fnuz", scale)
#define PAIR(zero)                                            \
    "input x f32[2]; weight s f32[] 0.5; weight z " zero "\n" \
    "q = QuantizeLinear(x, s, z); y = DequantizeLinear(q, s, z); output y f32[2]"
#define STORED(weight) "weight w " weight "; weight s f32[] 1; y = DequantizeLinear(w, s); output y"
#define CONVERTED(weight, scale)                                           \
    "weight w " weight "; weight s f32[] " scale "; weight z e4m3fn[] 0\n" \
    "q = QuantizeLinear(w, s, z); y = DequantizeLinear(q, s, z); output y"
#define NESTED(scales)                                                                                    \
    "input x e5m2[2,2]; " scales                                                                          \
    "; first: y = local.Outer(x, good); second: z = local.Outer(x, bad); output y; output z; function "   \
    "local.Outer { input a; input s; b = local.Inner(a, s); output b }; function local.Inner { input a; " \
    "input s; b = MatMul(a, a, s); output b }"
#define SHARED_SCALE(scale)                                                                                 \
    "weight w f32[4] 3 1 0.1; weight shared f32[] " scale                                                   \
    "; s = Identity(shared); weight z e4m3fn[] 0; q = QuantizeLinear(w, s, z); y = DequantizeLinear(q, s, " \
    "z); output y"
#define LINEAR(weight) "input x f32[2,2]; " weight "; y = MatMul(x, w); output y"

static const mt_findings *check(const mt_graph *graph)
{
    return test_check(graph, MT_UNKNOWN);
}

static const mt_graph *apply_fix(const mt_graph *graph, const mt_finding *finding)
{
    assert_non_null(finding->fix);
    return test_plan(graph, finding->fix + strlen("apply "))->result;
}

static const char *skip_reason(const char *text, const char *line)
{
    const mt_plan *plan = test_plan(test_graph(text), line);
    assert_ptr_equal(plan->result, plan->base);
    assert_int_equal(plan->skipped.count, 1);
    return plan->skipped.items[0].reason;
}

typedef struct {
    const char *model, *rule, *message;
    bool has_fix;
} faulty_model;

/* The model has one finding as grave as `severity`, and none once that is fixed. */
static void assert_sole_finding(const faulty_model *c, mt_severity severity)
{
    const mt_graph *graph = test_graph(c->model);
    const mt_findings *findings = check(graph);
    const mt_finding *finding = test_finding(findings, c->rule);
    if (!finding) {
        fail_msg("no %s in: %s", c->rule, c->model);
        return;
    }
    assert_contains(finding->message, c->message);
    if (findings->counts[severity] != 1)
        fail_msg("%zu findings in: %s", findings->counts[severity], c->model);
    assert_int_equal(finding->fix != NULL, c->has_fix);
    if (!finding->fix)
        return;
    graph = apply_fix(graph, finding);
    if (strstr(finding->fix, "inline-functions")) /* that only lays the fault open to the next fix */
        graph = apply_fix(graph, test_finding(check(graph), c->rule));
    assert_int_equal(check(graph)->counts[severity], 0);
}

static void one_cause_gives_one_error(void **state)
{
    (void)state;
    static const faulty_model cases[] = {
        {PRODUCT("e4m3fnuz", "f16", "weight s i32[] 1"), "fp8-mixed-operands", "'w' is f16", true},
        {PRODUCT("f32", "e4m3fn", "weight s f32[1] 1"), "fp8-mixed-operands", "'x' is f32", false},
        {PRODUCT("e4m3fnuz", "u8", "weight s i32[] 1"), "fp8-mixed-operands", "fp8-reinterpret", false},
        {LINEAR("weight w e5m2[2,2] 1"), "fp8-mixed-operands", "'w' is e5m2", true},
        {"input x e5m2[2,2]; p = MatMul(x, x, _); y = Relu(p); output y", "fp8-scale-missing", "input 2",
         true},
        {PRODUCT("f16", "f16", "weight s i32[] 0"), "fp8-scale-unexpected", "'product'", true},
        {PRODUCT("f16", "f16", "input s i32[]"), "fp8-scale-unexpected", "'s'", true},
        {FLOAT8_PRODUCT("weight s f32[1] 0.25"), "fp8-scale-type", "'s' is f32; expected i32", true},
        {FLOAT8_PRODUCT("input s i64[1]"), "fp8-scale-type", "i64", true},
        {FLOAT8_PRODUCT("weight s f32[] 0.3"), "fp8-scale-type", "no exponent", false},
        {FLOAT8_PRODUCT("input s f32[]"), "fp8-scale-type", "run time", false},
        {"input x e5m2[1,2,3]; weight w e5m2[2,2,1] 1; weight b f16[2] 1; y = Conv(x, w, b); output y",
         "fp8-scale-type", "takes no bias", true},
        {FLOAT8_PRODUCT("weight s i32[1] 3"), "fp8-scale-rank", "[1]", true},
        {FLOAT8_PRODUCT("weight s i32[2] 3 4"), "fp8-scale-rank", "differ", false},
        {FLOAT8_PRODUCT("input s i32[N]"), "fp8-scale-rank", "several", false},
        {FLOAT8_PRODUCT("weight s i32[] 32"), "fp8-scale-range", "is 32", false},
        {FLOAT8_PRODUCT("s = Constant() value=i32[]:-33"), "fp8-scale-range", "is -33", false},
        {FLOAT8_PRODUCT("weight f f32[] 40.5; s = Cast(f) to=i32"), "fp8-scale-range", "is 40", false},
        {FLOAT8_PRODUCT("weight f f32[] 1e10; s = Cast(f) to=i32"), "fp8-scale-range", "is 10000000000",
         false},
        {FLOAT8_PRODUCT("weight f f16[] 33; g = Identity(f); n = Neg(g); s = Cast(n) to=i32"),
         "fp8-scale-range", "is -33", false},
        {NESTED("weight good i32[] 1; weight bad i32[] 50"), "fp8-scale-range",
         "is 50; expected -32 to 31 (when called by Outer 'second')", false},
        {NESTED("weight good i32[] 1; weight bad f32[] 1"), "fp8-scale-type", "'second'", true},
        {"weight q e4m3fn[2] 1; weight s f32[] 1; weight z e4m3fn[] 0x80; c = Identity(z); y = "
         "DequantizeLinear(q, s, c); output y f32[2]",
         "fp8-zero-point", "-0", true},
        {PAIR("e4m3fn[] 0x80"), "fp8-zero-point", "-0", true},
        {PAIR("e4m3fn[] 1"), "fp8-zero-point", "0x38", true},
        {"weight q e4m3fn[2] 1; weight s f32[] 1; weight z e4m3fn[] 0x80; y = local.Widen(q, s, z); output y "
         "f32[2];"
         "function local.Widen { input a; input b; input c; d = DequantizeLinear(a, b, c); output d }",
         "fp8-zero-point", "-0", true},
        {PAIR("e4m3fnuz[] 0x80"), "fp8-zero-point", "nan", true},
        {"opset 18; " PAIR("e5m2[] 0"), "fp8-opset", "opset 18", true},
        {STORED("e5m2[3] 0x7D 0x7C 1"), "fp8-nan", "1 NaN among 3", false},
        {STORED("e4m3fnuz[2] 0x80 1"), "fp8-nan", "0x80", false},
    };
    for (size_t i = 0; i < MT_COUNT(cases); i++)
        assert_sole_finding(&cases[i], MT_ERROR);
}

static void the_audit_names_the_damage(void **state)
{
    (void)state;
    static const faulty_model cases[] = {
        {FLOAT8_PRODUCT("input s i32[]"), "fp8-scale-unchecked", "'s'", true},
        {STORED("e4m3fn[20] 1 2 3 4 5 6 7 8 9 10 448"), "fp8-saturated", "50%", false},
        {CONVERTED("f32[4] 3 1 0.1", "0.001"), "fp8-saturated", "up to 3000", true},
        {"weight w f32[2] 900 1; q = Cast(w) to=e4m3fn; y = Cast(q) to=f32; output y", "fp8-saturated",
         "with no scale", true},
        {STORED("e4m3fn[8] 0.0625 0.004"), "fp8-headroom", "2^12", false},
        {CONVERTED("f32[4] 0.02 0.001", "1"), "fp8-headroom", "75%", true},
        {CONVERTED("f32[4] 1", "0"), "quant-scale", "divides by", true},
        {"input x f32[2]; weight s f32[] 0; a = Identity(s); b = Identity(s); q = QuantizeLinear(x, a); y = "
         "DequantizeLinear(q, b); output y",
         "quant-scale", "from 's', holds 0", false},
        {"input q i8[2]; weight s f32[] 0; h = Cast(s) to=f16; y = DequantizeLinear(q, h); output y",
         "quant-scale", "'h', from 's', holds 0", false},
        {"input q i8[2]; weight s f32[] -1; y = local.Widen(q, s); output y; function local.Widen { input a; "
         "input b; d = DequantizeLinear(a, b); output d }",
         "quant-scale", "flips signs", false},
        {"input x f32[2]; weight a f32[] 2; weight b f32[] 0.5; c = Identity(b); q = QuantizeLinear(x, a); y "
         "= DequantizeLinear(q, c); output y",
         "quant-scale", "factor of 0.25", true},
        {SHARED_SCALE("0"), "quant-scale", "divides by", true},
        {SHARED_SCALE("0.001"), "fp8-saturated", "up to 3000", true},
        {CONVERTED("f32[4] 1", "-1"), "quant-scale", "flips signs", true},
        {"input q i8[2,3]; weight s f32[2] 1; y = DequantizeLinear(q, s); output y", "quant-scale", "axis 1",
         true},
        {"input q i8[2,3]; weight s f32[4] 1; y = DequantizeLinear(q, s); output y", "quant-scale", "axis 1",
         false},
        {"input x f32[2,3]; weight s f32[2] 1; q = QuantizeLinear(x, s); y = DequantizeLinear(q, s); output "
         "y",
         "quant-scale", "axis 1", true},
        {"input x f32[2]; weight s f32[] 0; q = QuantizeLinear(x, s); y = DequantizeLinear(q, s); output y",
         "quant-scale", "divides by", false},
        {"input x f32[2]; weight a f32[] 2; weight b f32[] nan; q = QuantizeLinear(x, a); y = "
         "DequantizeLinear(q, b); output y",
         "quant-scale", "NaN", true},
        {"weight w f32[2,2] 3 300 1 100; weight s f32[2] 0.01; weight z e4m3fn[2] 0\n"
         "q = QuantizeLinear(w, s, z); y = DequantizeLinear(q, s, z); output y",
         "fp8-saturated", "50%", true},
        {"weight w f32[2] 3; weight s f32[] 0.001; weight z e4m3fn[] 0; q = QuantizeLinear(w, s, z); output "
         "q",
         "fp8-saturated", "100%", false},
        {"opset 19; opset ai.graphcore 1; input x e4m3fnuz[2,2]; weight w f16[2,2] 300 100; weight s i32[] "
         "2\n"
         "q = ai.graphcore.Pow2ScaleThenCast(w, s) to='FLOAT8_143'; y = MatMul(x, q, s); output y",
         "fp8-saturated", "up to 1200", true},
        {"opset 19; opset ai.graphcore 1; input x f16[2]; weight s i32[] 3\n"
         "q = ai.graphcore.Pow2ScaleThenCast(x, s) to='FLOAT8_143'\n"
         "y = ai.graphcore.CastThenPow2Scale(q, s) to=10; output y",
         "quant-scale", "expected -3", true},
        {"input x f32[2]; weight a f32[] 2; weight b f32[] 0.5; q = QuantizeLinear(x, a)\n"
         "y = DequantizeLinear(q, b); output y",
         "quant-scale", "factor of 0.25", true},
        {"opset 19; opset ai.graphcore 1; input x f16[2]; weight a i32[] 3; weight b i32[] 3\n"
         "q = ai.graphcore.Pow2ScaleThenCast(x, a) to='FLOAT8_143'\n"
         "y = ai.graphcore.CastThenPow2Scale(q, b) to=10; output y",
         "quant-scale", "expected -3", true},
        {"opset 19; opset com.microsoft 1; input a e4m3fn[2,2]; weight s f32[] 1\n"
         "y = com.microsoft.GemmFloat8(a, a, _, s); output y",
         "quant-scale", "only scaleA", true},
    };
    for (size_t i = 0; i < MT_COUNT(cases); i++)
        assert_sole_finding(&cases[i], MT_WARNING);
}

static void rescaling_spares_other_readers_of_the_scale(void **state)
{
    (void)state;
    const mt_graph *result =
        test_apply(test_graph(CONVERTED("f32[2] 896 1", "1") "; n = Neg(s); output n"), "fp8-rescale");
    assert_true(mt_tensor_at(test_value(result, "s")->tensor, 0) == 1);
    assert_true(mt_tensor_at(test_value(result, "q_scale")->tensor, 0) == 2);
    assert_true(mt_tensor_at(test_value(result, "y_scale")->tensor, 0) == 2);
    assert_int_equal(test_count_op(test_apply(test_graph(SHARED_SCALE("0")), "fp8-rescale"), "Identity"), 0);
    assert_int_equal(test_plan(test_graph(STORED("e4m3fn[20] 448")), "fp8-rescale")->sites.count, 0);
}

static void unused_range_alone_is_a_note(void **state)
{
    (void)state;
    assert_int_equal(test_finding(check(test_graph(STORED("e4m3fn[16] 3 1"))), "fp8-headroom")->severity,
                     MT_NOTE);
    assert_null(test_finding(check(test_graph(STORED("e4m3fn[16] 30 1"))), "fp8-headroom"));
}

static void sound_models_are_quiet(void **state)
{
    (void)state;
    static const char *const models[] = {
        PAIR("e4m3fn[] 0"),
        STORED("e4m3fn[4] 0x80 448 1 -2"),
        CONVERTED("f32[4] 448 1 2 3", "1"),
        FLOAT8_PRODUCT("weight s i32[] -32"),
        FLOAT8_PRODUCT("weight s i32[] 31"),
        FLOAT8_PRODUCT("weight f f32[] 31.9; s = Cast(f) to=i32"),
        "input x f16[1,2,3]; weight w f16[2,2,1] 1; weight b f16[2] 1; y = Conv(x, w, b); output y",
        "input q i8[4]; weight s f32[2] -1 0; y = DequantizeLinear(q, s) axis=0 block_size=2; output y",
    };
    for (size_t i = 0; i < MT_COUNT(models); i++) {
        const mt_findings *findings = check(test_graph(models[i]));
        assert_int_equal(findings->counts[MT_ERROR] + findings->counts[MT_WARNING], 0);
    }
}

static void lowering_leaves_nothing_nonstandard(void **state)
{
    (void)state;
    static const char *const models[] = {
        FLOAT8_PRODUCT("weight s i32[] -2"),
        "opset 13; opset trt 1; input x f32[2]; weight s f32[] 1; q = trt.TRT_FP8QuantizeLinear(x, s)\n"
        "y = trt.TRT_FP8DequantizeLinear(q, s); output y f32[2]",
        "opset 19; opset com.microsoft 1; input a e4m3fn[2,2]; y = com.microsoft.GemmFloat8(a, a); output y",
    };
    for (size_t i = 0; i < MT_COUNT(models); i++) {
        const mt_graph *graph = test_graph(models[i]);
        assert_string_equal(test_finding(check(graph), "fp8-nonstandard")->fix, "apply fp8-lower");
        const mt_graph *result = test_apply(graph, "fp8-lower");
        assert_int_equal(check(result)->list.count, 0);
        assert_int_equal(test_value(result, "y")->id, test_value(graph, "y")->id);
    }
}

static void lowering_refusals(void **state)
{
    (void)state;
    assert_contains(skip_reason(FLOAT8_PRODUCT("weight s i32[] 40"), "fp8-lower"), "float8 error");
    assert_contains(skip_reason("opset 19; opset trt 1; input x f32[2]; weight s f32[] 1\n"
                                "q = trt.TRT_FP8QuantizeLinear(x, s); output q u8[2]",
                                "fp8-lower"),
                    "is an output");
    assert_contains(skip_reason("opset 19; opset com.microsoft 1; input a e4m3fn[2,2]\n"
                                "y = com.microsoft.GemmFloat8(a, a) activation='GELU'; output y",
                                "fp8-lower"),
                    "GELU");
}

static void readers_of_one_scale_share_a_guard(void **state)
{
    (void)state;
    const mt_graph *graph = test_graph(FLOAT8_PRODUCT("input s i32[]") "; z = MatMul(x, x, s); output z");
    assert_int_equal(test_count_op(test_apply(graph, "fp8-guard"), "Gather"), 1);
    assert_int_equal(test_plan(test_graph(FLOAT8_PRODUCT("weight s i32[] 1")), "fp8-guard")->sites.count, 0);
}

static void reinterpreting_adds_to_a_products_scale(void **state)
{
    (void)state;
    const mt_graph *graph = test_graph(PRODUCT("u8", "u8", "weight s i32[] 1"));
    assert_contains(test_refusal(graph, "fp8-reinterpret w --format 143"), "name both");
    assert_contains(test_refusal(graph, "fp8-reinterpret x,w --format 143 --log2-scale 16"), "would be 33");

    const mt_graph *result = test_apply(graph, "fp8-reinterpret x,w --format 143 --log2-scale -2");
    assert_int_equal(check(result)->counts[MT_ERROR], 0);
    const mt_node *product = mt_value_producer(result, test_value(result, "y"));
    assert_int_equal(mt_tensor_int_at(mt_node_input(result, product, 2)->tensor, 0), -3);
    uint8_t buffer[4];
    assert_memory_equal(mt_tensor_view(test_value(result, "w")->tensor, 0, 4, buffer), "\1\2\3\4", 4);
}

static void reinterpreting_refusals(void **state)
{
    (void)state;
    const mt_graph *graph =
        test_graph("weight w u8[2] 1; weight s f32[] 1; weight z u8[] 128; t = Identity(w)\n"
                   "y = DequantizeLinear(w, s, z); output y; output t");
    assert_contains(test_refusal(graph, "fp8-reinterpret s --format e5m2"), "'s' is f32");
    assert_contains(test_refusal(graph, "fp8-reinterpret t --format e5m2"), "neither a weight nor an input");
    assert_contains(test_refusal(graph, "fp8-reinterpret w --format e5m2 --log2-scale 32"),
                    "32 is out of range");
    assert_contains(test_refusal(graph, "fp8-reinterpret w --format e5m2 --log2-scale s"), "i32 scalar");
    assert_contains(test_refusal(graph, "fp8-reinterpret w --format e5m2"), "zero point 'z'");
}

static void quantizing_scales_each_output_channel(void **state)
{
    (void)state;
    const mt_graph *graph = test_graph(
        "opset 13; input x f32[2,3]; weight w f32[2,3] 448 1 1 896 2 2; y = Gemm(x, w) transB=1; output y");
    const mt_graph *result = test_apply(graph, "fp8-quantize --per-channel");
    const mt_tensor *scales = test_value(result, "w_scale")->tensor;
    assert_int_equal(scales->count, 2);
    assert_true(mt_tensor_at(scales, 0) == 1 && mt_tensor_at(scales, 1) == 2);
    assert_int_equal(test_value(result, "w_e4m3fn")->tensor->storage, MT_STORED_DERIVED);
    assert_int_equal(mt_scope_opset(result, MT_MAIN, ""), 19);
}

static void quantizing_gives_the_saving_and_passes_the_audit(void **state)
{
    (void)state;
    const mt_plan *plan =
        test_plan(test_graph(LINEAR("weight w f32[2,50] 1")), "fp8-quantize --pow2 --format e5m2");
    assert_contains(plan->sites.items[0].reason, "saves 296 B, error 0.0%");
    assert_int_equal(check(test_apply(plan->base, "fp8-quantize"))->list.count, 0);
}

static void given_peaks_quantize_activations(void **state)
{
    (void)state;
    const mt_graph *graph = test_graph(LINEAR("weight w f32[2,2] 1 2 3 4") "; z = MatMul(x, w); output z");
    const mt_graph *result = test_apply(graph, "fp8-quantize --peaks x=896");
    assert_int_equal(test_count_op(result, "QuantizeLinear"), 1);
    assert_int_equal(test_count_op(result, "DequantizeLinear"), 2);
    assert_true(mt_tensor_at(test_value(result, "x_scale")->tensor, 0) == 2);
    assert_contains(test_refusal(graph, "fp8-quantize --peaks x"), "VALUE=NUMBER");
}

static void a_tied_embedding_is_quantized_once(void **state)
{
    (void)state;
    const mt_graph *graph = test_graph("input ids i64[2]; weight w f32[3,2] 1 2 3; e = Gather(w, ids)\n"
                                       "t = Transpose(w); y = MatMul(e, t); output y");
    assert_contains(test_plan(graph, "fp8-quantize")->sites.items[0].reason, "lookups");
    assert_int_equal(test_count_op(test_apply(graph, "fp8-quantize"), "DequantizeLinear"), 1);
}

static void quantizing_refusals(void **state)
{
    (void)state;
    assert_contains(skip_reason(LINEAR("weight h f16[2,2] 1; w = Cast(h) to=f32"), "fp8-quantize"),
                    "through Cast");
    assert_contains(skip_reason(LINEAR("weight w f32[2,2] 1 inf"), "fp8-quantize"), "NaN or inf");
    assert_contains(skip_reason(LINEAR("weight w f32[2,2] 1 nan"), "fp8-quantize --per-channel"),
                    "NaN or inf");
    assert_contains(skip_reason(LINEAR("input w f32[2,2]; weight w f32[2,2] 1"), "fp8-quantize"), "an input");
    assert_contains(skip_reason(LINEAR("weight w f32[2,2] 1; output w"), "fp8-quantize"), "an output");
    assert_contains(skip_reason(LINEAR("weight w f32[2,2] 1; n = Neg(w); output n"), "fp8-quantize"), "Neg");
    assert_contains(
        skip_reason("input x f64[2]; weight w f64[2] 1; y = MatMul(x, w); output y", "fp8-quantize"), "f64");
    assert_contains(skip_reason("input x f16[2]; weight w f16[2] 65504; y = MatMul(x, w); output y",
                                "fp8-quantize --pow2"),
                    "round past");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_cause_gives_one_error),
        cmocka_unit_test(the_audit_names_the_damage),
        cmocka_unit_test(rescaling_spares_other_readers_of_the_scale),
        cmocka_unit_test(a_tied_embedding_is_quantized_once),
        cmocka_unit_test(unused_range_alone_is_a_note),
        cmocka_unit_test(sound_models_are_quiet),
        cmocka_unit_test(lowering_leaves_nothing_nonstandard),
        cmocka_unit_test(lowering_refusals),
        cmocka_unit_test(readers_of_one_scale_share_a_guard),
        cmocka_unit_test(reinterpreting_adds_to_a_products_scale),
        cmocka_unit_test(reinterpreting_refusals),
        cmocka_unit_test(quantizing_scales_each_output_channel),
        cmocka_unit_test(quantizing_gives_the_saving_and_passes_the_audit),
        cmocka_unit_test(given_peaks_quantize_activations),
        cmocka_unit_test(quantizing_refusals),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
