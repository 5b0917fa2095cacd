/* Inference of a model as it is read: types, shapes and faults. */
#include "core/infer/infer.h"
#include "core/infer/popart.h"
#include "core/ops/schema.h"
#include "tests/unit/support/type_text.h"

#include <string.h>

#define assert_type(graph, name, text) \
    assert_string_equal(test_type_text(test_value(graph, name)->type), text)

static size_t count_faults(const mt_graph *graph)
{
    size_t count = 0;
    MT_EACH_NODE (node, graph)
        count += node->fault != NULL;
    return count;
}

/* The message of the graph's one fault, which is of that kind. */
static const char *only_fault(const mt_graph *graph, mt_fault_kind kind)
{
    assert_int_equal(count_faults(graph), 1);
    MT_EACH_NODE (node, graph) {
        if (node->fault) {
            assert_int_equal(node->fault->kind, kind);
            return node->fault->message;
        }
    }
    return "";
}

static void the_table_knows_versions_and_types(void **state)
{
    (void)state;
    const mt_op *conv = mt_op_find("", "Conv", 21), *next = mt_op_next_version(conv);
    assert_int_equal(conv->since, 11);
    assert_int_equal(next->since, 22);
    assert_false(mt_op_accepts(conv, mt_op_input(conv, 0), NULL, MT_BF16));
    assert_true(mt_op_accepts(next, mt_op_input(next, 0), NULL, MT_BF16));
    assert_null(mt_op_input(conv, 3));
    assert_non_null(mt_op_input(mt_op_find("", "Concat", 13), 500));
    assert_null(mt_op_find("", "Gelu", 19));
    assert_null(mt_op_find("com.microsoft", "Conv", 1));
    assert_string_equal(mt_op_type_attr(mt_op_find("", "QuantizeLinear", 21), 0), "output_dtype");
    assert_null(mt_op_type_attr(mt_op_find("", "QuantizeLinear", 19), 0));
    assert_null(mt_op_type_attr(mt_op_find("", "LayerNormalization", 17), 0));
    assert_string_equal(mt_op_type_attr(mt_op_find("", "LayerNormalization", 17), 1), "stash_type");
}

typedef struct {
    const char *model, *expected; /* the type of y */
} type_case;

static const type_case type_cases[] = {
    {"input x f16[N,3]; y = Cast(x) to=bf16", "bf16[N,3]"},
    {"opset 5; input x f16[2]; y = Cast(x) to='DOUBLE'", "f64[2]"},
    {"input x f32[4]; input s f32[]; y = QuantizeLinear(x, s)", "u8[4]"},
    {"input x f32[4]; input s f32[]; input z e5m2[]; y = QuantizeLinear(x, s, z)", "e5m2[4]"},
    {"opset 23; input x i8[4]; input s f16[]; y = DequantizeLinear(x, s)", "f16[4]"},
    {"input x f16[N,8]; input g f16[8]; r, y = LayerNormalization(x, g)", "f32[N,1]"},
    {"input s i64[3]; y = ConstantOfShape(s)", "f32[?,?,?]"},
    {"input x f16[N,2]; s = SequenceConstruct(x, x); y = Optional(s)", "optional(seq(f16))"},
    {"opset ai.onnx.ml 3; input x f32[N,2]; y = ai.onnx.ml.ZipMap(x) classlabels_int64s=[1,2]",
     "seq(map(i64,f32))"},
    {"input a f32[N,1]; input b f32[M]; y = Add(a, b)", "f32[N,M]"},
    {"input a f32[N]; input b f32[M]; y = Add(a, b)", "f32[?]"},
    {"input a f32[2]; input b f32[3]; y = Add(a, b)", "f32[?]"},
    {"opset 6; input a f32[2,3,4]; input b f32[3]; y = Add(a, b) broadcast=1 axis=1", "f32[2,3,4]"},
    {"input x f32[0,3]; y = Relu(x)", "f32[?,3]"},
    {"input x f32[B,S,768]; weight s i64[4] 0 0 12 -1; y = Reshape(x, s)", "f32[B,S,12,64]"},
    {"input x f32[B,S,8]; weight s i64[2] -1 8; y = Reshape(x, s)", "f32[?,8]"},
    {"input x f32[B,S,8]; weight i i64[1] 1; weight rest i64[2] -1 8; s = Shape(x); n = Gather(s, i);"
     "t = Concat(n, rest) axis=0; y = Reshape(x, t)",
     "f32[S,B,8]"},
    {"input x f32[B,S]; weight one i64[] 1; weight zero i64[] 0; s = Shape(x); n = Gather(s, one);"
     "y = Range(zero, n, one)",
     "i64[S]"},
    {"input x f32[6]; input s i64[2]; weight s i64[2] 2 3; y = Reshape(x, s)", "f32[?,?]"},
    {"ir 3; opset 8; input x f32[6]; input s i64[2]; weight s i64[2] 2 3; y = Reshape(x, s)", "f32[2,3]"},
    {"opset 8; input x f32[6]; c = Constant() value=f64[2]:3,2; s = Cast(c) to=i64; y = Reshape(x, s)",
     "f32[3,2]"},
    {"input x f32[S]; weight table f32[512] 0; weight zero i64[1] 0; s = Shape(x); p = Slice(table, zero, s);"
     "y = Add(x, p)",
     "f32[S]"},
    {"input x f32[N,1]; y = Squeeze(x)", "f32"},
    {"input x f32[N,3,H,W]; weight w f32[8,3,3,3] 0; y = Conv(x, w) pads=[1,1,1,1] strides=[1,2]",
     "f32[N,8,H,?]"},
    {"input c bool[]; input a f32[N,2]; input b f32[N,3];"
     "y = If(c) then_branch={ t = Neg(a); output t } else_branch={ e = Neg(b); output e }",
     "f32[N,?]"},
    {"input n i64[]; input x f16[1];"
     "y = Loop(n, _, x) body={ input i i64[]; input c bool[]; input v f16; w = Concat(v, v) axis=0;"
     "output c; output w }",
     "f16"},
    {"input s f32[2]; input x f32[T,2];"
     "r, y = Scan(s, x) num_scan_inputs=1 body={ input a; input b; c = Add(a, b); d = Cast(c) to=f16;"
     "output c; output d }",
     "f16[T,2]"},
    {"input s seq(f32[2]); y = SequenceMap(s) body={ input a; b = Cast(a) to=f16; output b }", "seq(f16)"},
    {"input a e4m3fnuz[2,3]; input b e5m2fnuz[3,4]; input s i32[]; y = MatMul(a, b, s)", "f16[2,4]"},
    {"input a e4m3fnuz[2,3]; input b f16[3,4]; input s i32[]; y = MatMul(a, b, s)", "?[2,4]"},
    {"opset ai.graphcore 1; input x f16[2]; input s i32[];"
     "y = ai.graphcore.Pow2ScaleThenCast(x, s) to='FLOAT8_152'",
     "e5m2fnuz[2]"},
    {"opset trt 1; input x f16[2]; input s f16[]; q = trt.TRT_FP8QuantizeLinear(x, s);"
     "y = trt.TRT_FP8DequantizeLinear(q, s)",
     "f16[2]"},
    {"opset 8; y = Constant() value=i64[1]:4", "i64[1]"},
    {"opset 13; input x e4m3fn[2]; y = Identity(x)", "e4m3fn[2]"},
    {"input x f32[N]; declare y f32[7]; y = Neg(x)", "f32[7]"},
    {"input x f32[2]; declare y f32[7,7]; y = Neg(x)", "f32[2]"},
};

static void types_and_shapes_come_without_a_fault(void **state)
{
    (void)state;
    for (size_t i = 0; i < MT_COUNT(type_cases); i++) {
        const mt_graph *graph = test_graph(type_cases[i].model);
        const char *got = test_type_text(test_value(graph, "y")->type);
        if (strcmp(got, type_cases[i].expected) != 0 || count_faults(graph))
            fail_msg("%s\ngives %s with %zu faults", type_cases[i].model, got, count_faults(graph));
    }
}

static const struct {
    const char *model;
    mt_fault_kind kind;
    const char *message;
} fault_cases[] = {
    {"input a f32[2]; input b f16[2]; s = Add(a, b); r = Relu(s); y = Mul(r, b); output y f16[2]",
     MT_FAULT_MISMATCH, "'a' is f32 and 'b' is f16"},
    {"input x f32[2]; declare h f32[2]; h = Cast(x) to=f16; y = Add(h, x); output y f32[2]",
     MT_FAULT_MISMATCH, "gives 'h' the type f16, but it is declared as f32"},
    {"input x f32[2]; y = Add(x)", MT_FAULT_MISMATCH, "lacks input 1 (B)"},
    {"input x f32[2]; h = Cast(x); y = Add(h, x)", MT_FAULT_MISMATCH, "lacks the attribute 'to'"},
    {"input x f32[2]; y = Cast(x) to=0", MT_FAULT_MISMATCH, "'to' that names no element type"},
    {"input c bool[]; y = If(c)", MT_FAULT_MISMATCH, "lacks the attribute 'else_branch'"},
    {"input x f32[2]; y = Neg(x, x)", MT_FAULT_MISMATCH, "takes at most 1"},
    {"input x f32[2]; input s f32[]; input z i8[]; y = QuantizeLinear(x, s, z) output_dtype=u8",
     MT_FAULT_MISMATCH, "output_dtype u8"},
    {"input s seq(f32[2]); input x f16[2]; y = SequenceInsert(s, x)", MT_FAULT_MISMATCH, "puts f16 into"},
    {"input c bool[]; input x f32[2];"
     "y = If(c) then_branch={ t = Neg(x); output t } else_branch={ e = Cast(x) to=f16; output e }",
     MT_FAULT_MISMATCH, "then_branch gives f32 and else_branch gives f16"},
    {"input n i64[]; input x f32[1];"
     "y = Loop(n, _, x) body={ input i; input c; input v; w = Cast(v) to=f16; output c; output w }",
     MT_FAULT_MISMATCH, "gets it back as f16"},
    {"opset 13; input x bf16[2]; y = Sin(x)", MT_FAULT_UNSUPPORTED, "from opset 22 on"},
    {"input x i64[2]; y = Sqrt(x)", MT_FAULT_UNSUPPORTED, "it must be f32, f16, f64 or bf16"},
    {"opset 11; input x f32[2]; y = Cast(x) to=bf16", MT_FAULT_UNSUPPORTED, "cannot give bf16"},
    {"input x f32[2]; y = Mystery(x)", MT_FAULT_UNKNOWN_OP, "not a known operator"},
    {"opset 17; input x f32[2]; y = Gelu(x)", MT_FAULT_UNKNOWN_OP, "needs opset 20"},
    {"opset 999; input x i64[2]; r = Sqrt(x); y = Neg(r); output y f32[2]", MT_FAULT_UNKNOWN_OP, "opset 999"},
    {"input x f32[2]; a = Add(x, y); y = Neg(a)", MT_FAULT_CYCLE, "cycle"},
};

static void one_cause_gives_one_fault(void **state)
{
    (void)state;
    for (size_t i = 0; i < MT_COUNT(fault_cases); i++)
        assert_contains(only_fault(test_graph(fault_cases[i].model), fault_cases[i].kind),
                        fault_cases[i].message);
}

static void declarations_carry_on_past_an_unknown_operator(void **state)
{
    (void)state;
    assert_type(test_graph("input x f32[2]; declare m f16[N]; m = Mystery(x); y = Neg(m)"), "y", "f16[N]");
}

static void unsorted_nodes_are_typed(void **state)
{
    (void)state;
    assert_type(test_graph("input x f32[2]; y = Neg(a); a = Cast(x) to=f16"), "y", "f16[2]");
}

static void scaled_faults_are_judged_in_order(void **state)
{
    (void)state;
    static const struct {
        const char *node;
        mt_scaled_verdict verdict;
    } cases[] = {
        {"MatMul(h, h)", MT_SCALED_NO},
        {"Conv(h, h, h)", MT_SCALED_NO},
        {"MatMul(q, q, s)", MT_SCALED_OK},
        {"MatMul(q, h, h)", MT_SCALED_MIXED_OPERANDS},
        {"MatMul(q, q, _)", MT_SCALED_MISSING},
        {"Conv(h, h, s)", MT_SCALED_UNEXPECTED},
        {"MatMul(h, h, h)", MT_SCALED_UNEXPECTED},
        {"Conv(q, q, h)", MT_SCALED_TYPE},
        {"MatMul(q, q, v)", MT_SCALED_RANK},
    };
    for (size_t i = 0; i < MT_COUNT(cases); i++) {
        const mt_graph *graph = test_graph(mt_arena_printf(
            test_arena(), "input q e4m3fnuz; input h f16; input s i32[]; input v i32[1]; y = %s",
            cases[i].node));
        assert_int_equal(mt_scaled_verdict_of(graph, mt_graph_next_node(graph, NULL)), cases[i].verdict);
        assert_int_equal(count_faults(graph), 0);
    }
}

static void keep_type_of_b(void *context, const mt_value *value, const mt_type *type)
{
    if (strcmp(value->name, "b") == 0)
        *(const mt_type **)context = type;
}

static void functions_have_types_per_call(void **state)
{
    (void)state;
    const mt_graph *graph = test_graph(
        "opset local 1; input x f32[N,2]; input h f16[N,3]; p = local.F(x) to=f64; q = local.F(h) to=bf16;"
        "function local.F { input a; b = Mul(a, a); c = Cast(b) to=@to; output c }");
    assert_type(graph, "p", "f64[N,2]");
    assert_type(graph, "q", "bf16[N,3]");
    assert_type(graph, "b", "?[N,?]");

    const mt_type *type = NULL;
    mt_infer_call(test_arena(), graph, mt_value_producer(graph, test_value(graph, "q")), keep_type_of_b,
                  &type);
    assert_string_equal(test_type_text(type), "f16[N,3]");
}

static void a_fault_in_one_call_is_on_the_functions_node(void **state)
{
    (void)state;
    const mt_graph *graph = test_graph("opset local 1; input x f32[2]; input i i64[2]; p = local.F(x);"
                                       "q = local.F(i); function local.F { input a; b = Sqrt(a); output b }");
    assert_contains(only_fault(graph, MT_FAULT_UNSUPPORTED), "Sqrt");
}

static void a_recursive_function_ends(void **state)
{
    (void)state;
    const mt_graph *graph =
        test_graph("opset local 1; input x f32[2]; y = local.F(x);"
                   "function local.F { input a; b = local.F(a); c = Cast(b) to=f16; output c }");
    assert_type(graph, "y", "f16");
}

/* Each level calls the next twice, with shapes that no other call has: 2^40 calls in all. */
static void an_exponential_call_tree_ends(void **state)
{
    (void)state;
    mt_text text = {.arena = test_arena()};
    mt_text_add(&text, "opset local 1; input x f32[1]; y = local.F0(x); function local.F40 { input a; b = "
                       "Neg(a); output b }\n");
    for (int level = 0; level < 40; level++)
        mt_text_printf(
            &text,
            "function local.F%d { input a; one = Constant() value=f32[1]:0; even = Concat(a, a) axis=0;"
            "odd = Concat(even, one) axis=0; p = local.F%d(even); q = local.F%d(odd);"
            "b = Concat(p, q, a) axis=0; output b }\n",
            level, level + 1, level + 1);
    const mt_graph *graph = test_graph(mt_text_string(&text));
    assert_type(graph, "y", "f32[?]");
    assert_int_equal(count_faults(graph), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_table_knows_versions_and_types),
        cmocka_unit_test(types_and_shapes_come_without_a_fault),
        cmocka_unit_test(one_cause_gives_one_fault),
        cmocka_unit_test(declarations_carry_on_past_an_unknown_operator),
        cmocka_unit_test(unsorted_nodes_are_typed),
        cmocka_unit_test(scaled_faults_are_judged_in_order),
        cmocka_unit_test(functions_have_types_per_call),
        cmocka_unit_test(a_fault_in_one_call_is_on_the_functions_node),
        cmocka_unit_test(a_recursive_function_ends),
        cmocka_unit_test(an_exponential_call_tree_ends),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
