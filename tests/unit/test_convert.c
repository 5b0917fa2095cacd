#include "passes/rewrites/retype/region.h"
#include "tests/unit/support/support.h"

#include "core/graph/query.h"
#include "core/graph/tensor.h"
#include "passes/sequence.h"

#include <math.h>
#include <string.h>

#define X "input x f32[2]\n"

static const char *after(const char *model, const char *line)
{
    return test_describe(test_apply(test_graph(model), line));
}

static mt_dtype dtype_of(const mt_graph *graph, const char *name)
{
    return mt_type_leaf(test_value(graph, name)->type);
}

static const char *skip_reason(const mt_plan *plan, const char *output)
{
    for (size_t i = 0; i < plan->skipped.count; i++) {
        const mt_site *site = &plan->skipped.items[i];
        if (site->node == test_value(site->graph, output)->producer)
            return site->reason;
    }
    return "";
}

static const char *notes(const mt_plan *plan)
{
    mt_text text = {.arena = test_arena()};
    for (size_t i = 0; i < plan->notes.count; i++)
        mt_text_printf(&text, "%s\n", plan->notes.items[i]);
    return mt_text_string(&text);
}

static void casts_stand_only_at_the_edge_and_once_a_value(void **state)
{
    (void)state;
    const char *model = X "weight w f32[2] 1 2; a = Mul(x, w); y = Add(a, x); output y f32[2]";
    const mt_graph *graph = test_apply(test_graph(model), "convert --to f16");
    assert_int_equal(test_count_op(graph, "Cast"), 2);
    assert_int_equal(dtype_of(graph, "x"), MT_F32);
    assert_int_equal(dtype_of(graph, "y"), MT_F32);
    assert_int_equal(dtype_of(graph, "a"), MT_F16);
    assert_int_equal(test_value(graph, "w")->tensor->storage, MT_STORED_DERIVED);

    graph = test_apply(graph, "convert --to f16 --convert-io");
    assert_int_equal(test_count_op(graph, "Cast"), 0);
    assert_int_equal(dtype_of(graph, "y"), MT_F16);
}

static void converting_back_gives_the_graph_that_was(void **state)
{
    (void)state;
    const mt_graph *graph = test_graph(X "a = Tanh(x); y = Add(a, x); output a f32[2]; output y f32[2]");
    const mt_graph *back = test_apply(test_apply(graph, "convert --to bf16"), "convert --to f32");
    assert_string_equal(test_describe(back), test_describe(graph));
}

static void existing_casts_are_retargeted_or_absorbed(void **state)
{
    (void)state;
    assert_string_equal(after("input i i64[2]; input h f16[2]; f = Cast(i) to=f32; g = Cast(h) to=f32\n"
                              "m = Mul(f, g); y = Cast(m) to=f16; output y f16[2]",
                              "convert --to f16"),
                        "input i i64; input h f16; f:f16 = Cast(i) to=f16; y:f16 = Mul(f, h); output y f16");
}

static void kept_neighbours_stay_wide_between_them_with_their_constants(void **state)
{
    (void)state;
    const mt_graph *graph = test_apply(
        test_graph(
            X "weight w f32[2] 0.1; one: a = Mul(x, w); t = Transpose(a); two: b = Exp(t); y = Add(b, w)\n"
              "output y f32[2]"),
        "convert --to f16 --keep one,two");
    assert_int_equal(dtype_of(graph, "t"), MT_F32);
    assert_int_equal(dtype_of(graph, "w"), MT_F32);
    assert_int_equal(dtype_of(graph, "w_f16"), MT_F16);
    assert_int_equal(test_count_op(graph, "Cast"), 2);
}

static void a_large_shared_weight_is_stored_once(void **state)
{
    (void)state;
    const mt_graph *graph = test_apply(test_graph("input x f32[2000]; weight w f32[2000] 0.1; one: a = "
                                                  "Mul(x, w); y = Add(a, w); output y f32[2000]"),
                                       "convert --to f16 --keep one");
    assert_int_equal(dtype_of(graph, "w"), MT_F32);
    assert_null(test_value(graph, "w_f16")->tensor);
}

static void moving_data_stays_wide_where_that_saves_casts(void **state)
{
    (void)state;
    const mt_graph *graph =
        test_graph(X "input z f32[2]; c = Concat(x, z) axis=0; y = Exp(c); output y f32[4]");
    const mt_plan *plan = test_plan(graph, "convert --to f16");
    assert_contains(skip_reason(plan, "c"), "fewer Casts");
    assert_int_equal(test_count_op(plan->result, "Cast"), 2);
    assert_int_equal(dtype_of(test_apply(graph, "convert --to f16 --all"), "c"), MT_F16);
}

static void a_table_is_narrowed_even_if_it_is_read_wide(void **state)
{
    (void)state;
    const char *model = "input i i64[2]; weight table f32[2000] 0.1; y = Gather(table, i); output y f32[2]";
    assert_int_equal(dtype_of(test_apply(test_graph(model), "convert --to f16"), "table"), MT_F16);
}

#define OVERFLOWING \
    X "weight w f32[2] 1e6 1; a = Mul(x, w); b = Add(a, x); c = Log(b); y = Neg(c); output y f32[2]"

static void a_chain_stays_wide_until_the_range_is_restored(void **state)
{
    (void)state;
    const mt_plan *plan = test_plan(test_graph(OVERFLOWING), "convert --to f16");
    assert_int_equal(plan->sites.count, 1);
    assert_int_equal(plan->skipped.count, 3);
    assert_contains(skip_reason(plan, "c"), "'w' holds values up to 1000000");
    assert_int_equal(dtype_of(plan->result, "w"), MT_F32);
}

static void losses_are_never_silent(void **state)
{
    (void)state;
    assert_contains(notes(test_plan(test_graph(OVERFLOWING), "convert --to f16 --all")),
                    "1 element of 'w' will overflow f16");
    const char *model = "input x f32[3]; weight w f32[3] 1 2 1e-9; y = Mul(x, w); output y f32[3]";
    assert_contains(notes(test_plan(test_graph(model), "convert --to f16")), "flush to zero");
}

static void an_output_that_is_out_of_range_keeps_its_type(void **state)
{
    (void)state;
    const mt_plan *plan = test_plan(test_graph(X "weight w f32[2] 1e6; y = Mul(x, w); output y f32[2]"),
                                    "convert --to f16 --convert-io");
    assert_int_equal(dtype_of(plan->result, "x"), MT_F16);
    assert_int_equal(dtype_of(plan->result, "y"), MT_F32);
    assert_contains(plan->skipped.items[0].reason, "the output stays f32");
}

static void each_refusal_has_its_reason(void **state)
{
    (void)state;
    const mt_plan *plan = test_plan(
        test_graph(
            "opset 17; opset mine 1; opset ai.onnx.ml 1; input x f32[2,2]\n"
            "a = Celu(x); b = mine.Op(x); c = EyeLike(x); d = ai.onnx.ml.Binarizer(x); kept: e = Neg(x)\n"
            "output a; output b; output c; output d; output e"),
        "convert --to f16 --keep kept");
    assert_ptr_equal(plan->result, plan->base);
    assert_contains(skip_reason(plan, "a"), "Celu takes no f16 at opset 17");
    assert_contains(skip_reason(plan, "b"), "operator is unknown");
    assert_contains(skip_reason(plan, "c"), "ONNX Runtime");
    assert_contains(skip_reason(plan, "d"), "attributes");
    assert_contains(skip_reason(plan, "e"), "as asked");
    assert_contains(test_refusal(plan->base, "convert --to f16 --keep kpet"), "kept");
}

static void a_site_that_is_left_stays_wide(void **state)
{
    (void)state;
    const mt_plan *plan =
        test_plan(test_graph(X "a = Exp(x); b = Neg(a); y = Abs(b); output y f32[2]"), "convert --to f16");
    assert_int_equal(plan->sites.count, 3);
    mt_plan *revised;
    mt_error err;
    assert_int_equal(mt_plan_revise(plan, (bool[]){false, true, false}, &revised, &err), MT_OK);
    mt_plan_owned_by(test_arena(), revised);
    assert_int_equal(revised->sites.count, 3);
    assert_true(revised->sites.items[1].left);
    assert_int_equal(dtype_of(revised->result, "a"), MT_F16);
    assert_int_equal(dtype_of(revised->result, "b"), MT_F32);
}

static void bf16_raises_the_opset_only_as_far_as_it_must(void **state)
{
    (void)state;
    const mt_plan *plan =
        test_plan(test_graph("opset 11\n" X "y = Exp(x); output y f32[2]"), "convert --to bf16");
    assert_int_equal(mt_scope_opset(plan->result, MT_MAIN, ""), 13);
    assert_contains(notes(plan), "from 11 to 13");
    const mt_graph *graph = test_graph("opset 13\n" X "a = Exp(x); sine: y = Sin(a); output y f32[2]");
    assert_int_equal(mt_scope_opset(test_apply(graph, "convert --to bf16"), MT_MAIN, ""), 22);
    assert_int_equal(mt_scope_opset(test_apply(graph, "convert --to bf16 --keep sine"), MT_MAIN, ""), 13);
}

static void old_opsets_name_the_type_in_words(void **state)
{
    (void)state;
    assert_contains(
        after("ir 3; opset 5; input i i32[2]; f = Cast(i) to='FLOAT'; y = Neg(f); output y f32[2]",
              "convert --to f16"),
        "to='FLOAT16'");
}

static void a_function_is_converted_in_place_if_its_calls_agree(void **state)
{
    (void)state;
    const char *twice = "function local.Twice { input a; b = Add(a, a); output b }\nopset local 1\n" X;
    const mt_graph *graph = test_graph(
        mt_arena_printf(test_arena(), "%s h = local.Twice(x); y = local.Twice(h); output y f32[2]", twice));
    assert_int_equal(dtype_of(test_apply(graph, "convert --to f16"), "b"), MT_F16);
    assert_int_equal(test_count_op(test_apply(graph, "convert --to f16"), "Add"), 1);

    graph = test_graph(mt_arena_printf(test_arena(),
                                       "%s input i i64[2]; whole: j = local.Twice(i); y = local.Twice(x)\n"
                                       "output y f32[2]; output j i64[2]",
                                       twice));
    assert_contains(notes(test_plan(graph, "convert --to f16")), "inlined");
    assert_contains(skip_reason(test_plan(graph, "convert --to f16 --keep whole"), "y"), "inline-functions");
}

static void broken_graphs_get_no_worse(void **state)
{
    (void)state;
    static const char *const models[] = {
        X "declare a f32[2]; declare b f32[2]; a = Cast(b) to=f32; b = Cast(a) to=f32; y = Add(a, x); output "
          "y f32[2]",
        X "y = Add(x, missing); output y f32[2]",
        X "input h f16[2]; a = Add(x, h); y = Neg(a); output y f32[2]",
        X "y = Neg(x, x, x); z = Cast(); output y f32[2]",
        X "y = Loop(x) body={ t = Neg(x); output t }; output y f32[2]",
        X "y = Neg(a); a = Exp(x); output y f32[2]",
    };
    for (size_t i = 0; i < MT_COUNT(models); i++) {
        const mt_graph *graph = test_graph(models[i]);
        const mt_graph *result = test_plan(graph, "convert --to f16")->result;
        assert_true(test_check(result, MT_UNKNOWN)->counts[MT_ERROR] <=
                    test_check(graph, MT_UNKNOWN)->counts[MT_ERROR]);
        test_plan(graph, "fold-casts");
    }
}

static void set_precision_changes_only_its_nodes_and_restores_their_weights(void **state)
{
    (void)state;
    const mt_graph *narrow = test_apply(test_graph(OVERFLOWING), "convert --to f16 --all");
    assert_true(isinf(mt_tensor_at(test_value(narrow, "w")->tensor, 0)));
    const mt_graph *graph = test_apply(narrow, "set-precision op:Mul,op:Add,op:Log --to f32");
    assert_true(mt_tensor_at(test_value(graph, "w")->tensor, 0) == 1e6);
    assert_int_equal(dtype_of(graph, "c"), MT_F32);
    assert_int_equal(test_count_op(graph, "Cast"), 2);
}

static void set_precision_takes_a_subgraph_along(void **state)
{
    (void)state;
    const mt_graph *graph = test_apply(
        test_graph(X "input c bool[]; a = Exp(x); r = If(c) then_branch={ t = Neg(a); output t f32[2] } "
                     "else_branch={ e = Abs(a); output e f32[2] }; y = Neg(r); output y f32[2]"),
        "set-precision op:If --to f16");
    assert_int_equal(dtype_of(graph, "a"), MT_F32);
    assert_int_equal(dtype_of(graph, "t"), MT_F16);
    assert_int_equal(dtype_of(graph, "r"), MT_F16);
    assert_int_equal(test_count_op(graph, "Cast"), 2);
}

static void clamping_moves_masks_and_epsilons_and_nothing_else(void **state)
{
    (void)state;
    const mt_graph *graph =
        test_graph(X "weight fill f32[] -1e9; weight eps f32[] 1e-12; weight w f32[2] 1e6 1\n"
                     "m = Mul(x, fill); p = Softmax(m); s = Add(p, eps); q = Div(w, s); output q f32[2]");
    const mt_graph *result = test_apply(graph, "clamp-constants --to f16");
    assert_true(mt_tensor_at(test_value(result, "fill")->tensor, 0) == -16384);
    assert_true(mt_tensor_at(test_value(result, "eps")->tensor, 0) == ldexp(1, -24));
    assert_true(mt_tensor_at(test_value(result, "w")->tensor, 0) == 1e6);
    assert_contains(test_plan(graph, "clamp-constants --to f16")->skipped.items[0].reason, "no mask fill");
}

static void clamping_reaches_attributes(void **state)
{
    (void)state;
    const mt_graph *graph = test_apply(test_graph("input x f32[1,2,2]; weight s f32[2] 1; y = "
                                                  "InstanceNormalization(x, s, s) epsilon=1e-12; output y"),
                                       "clamp-constants --to f16");
    assert_true(mt_node_float(mt_value_producer(graph, test_value(graph, "y")), "epsilon", 0) ==
                ldexp(1, -24));

    graph = test_apply(
        test_graph(X "s = Shape(x); m = ConstantOfShape(s) value=f32[1]:-1e38; y = Add(x, m); output y"),
        "clamp-constants --to f16");
    const mt_attr *fill = mt_node_attr(mt_value_producer(graph, test_value(graph, "m")), "value");
    assert_true(mt_tensor_at(fill->tensor, 0) == -16384);
}

static void folding_removes_what_is_exact(void **state)
{
    (void)state;
    assert_string_equal(after("input h f16[2]; a = Cast(h) to=f32; b = Cast(a) to=f64; c = Cast(b) to=f16\n"
                              "d = Neg(c); y = CastLike(d, h); output y f16[2]",
                              "fold-casts"),
                        "input h f16; y:f16 = Neg(h); output y f16");
    assert_contains(after(X "a = Cast(x) to=f16; b = Cast(x) to=f16; y = Add(a, b); output y", "fold-casts"),
                    "Add(a, a)");
    assert_contains(after(X "y = Cast(x) to=f32; output y f32[2]", "fold-casts"), "Identity(x)");
}

static void folding_leaves_what_rounds(void **state)
{
    (void)state;
    const mt_plan *plan = test_plan(test_graph(X "input e e5m2[2]; a = Cast(x) to=f16; b = Cast(a) to=f32; i "
                                                 "= Cast(x) to=i32; j = Cast(i) to=bool\n"
                                                 "s = Cast(e) to=e5m2; output b; output j; output s"),
                                    "fold-casts");
    assert_ptr_equal(plan->result, plan->base);
    assert_contains(skip_reason(plan, "b"), "changes values");
}

static const mt_finding *finding(const mt_graph *graph, const char *rule)
{
    return test_finding(test_check(graph, MT_UNKNOWN), rule);
}

static void each_finding_about_casts_has_a_fix_that_ends_it(void **state)
{
    (void)state;
    static const struct {
        const char *model, *rule;
        mt_severity severity;
    } cases[] = {
        {X "a = Cast(x) to=f32; y = Neg(a); output y", "cast-redundant", MT_NOTE},
        {X "a = Cast(x) to=f64; b = Cast(a) to=f32; y = Neg(b); output y", "cast-round-trip", MT_NOTE},
        {X "a = Cast(x) to=f16; b = Cast(a) to=f32; y = Neg(b); output y", "cast-round-trip", MT_WARNING},
        {X "n = Neg(x); a = Cast(n) to=bf16; y = Cast(a) to=f32; output y", "cast-round-trip", MT_WARNING},
    };
    for (size_t i = 0; i < MT_COUNT(cases); i++) {
        const mt_graph *graph = test_graph(cases[i].model);
        const mt_finding *found = finding(graph, cases[i].rule);
        assert_non_null(found);
        assert_int_equal(found->severity, cases[i].severity);
        assert_int_equal(test_count_op(test_plan(graph, found->fix + strlen("apply "))->result, "Cast"), 0);
    }
}

static void truncating_and_quantising_are_no_findings(void **state)
{
    (void)state;
    const mt_graph *graph = test_graph(X "i = Cast(x) to=i32; a = Cast(i) to=f32; q = Cast(x) to=e4m3fn\n"
                                         "b = Cast(q) to=f32; output a; output b");
    assert_null(finding(graph, "cast-round-trip"));
    assert_null(finding(graph, "cast-redundant"));
}

static void one_node_is_retyped_by_looking_only_around_it(void **state)
{
    const mt_graph *graph = test_graph("input x f32[2]; a = Neg(x); b = Neg(a); c = Cast(b) to=10; d = "
                                       "Neg(c); e = Neg(d); y = Neg(e); output y f16[2]");
    mt_retype_request request = {.target = MT_F32};
    MT_PUSH(test_arena(), request.nodes, test_value(graph, "d")->producer);
    mt_region region = mt_region_of(test_arena(), graph, &request);
    assert_false(region.is_whole);
    assert_int_equal(region.values.count, 3);
    assert_int_equal(region.nodes.count, 4);
    assert_int_equal(region.nodes.items[0], test_value(graph, "b")->producer);
    assert_int_equal(region.nodes.items[3], test_value(graph, "e")->producer);
}

static void a_call_is_retyped_by_looking_only_at_it_and_its_function(void **state)
{
    const char *start = "function local.Twice { input a; b = Add(a, a); output b }\nopset local 1\n" X
                        "p = Neg(x); q = Neg(p); r = local.Twice(q); s = Neg(r); t = Neg(s)\n";
    const mt_graph *graph = test_graph(mt_arena_printf(test_arena(), "%s output t f32[2]", start));
    mt_retype_request request = {.target = MT_F16};
    MT_PUSH(test_arena(), request.nodes, test_value(graph, "r")->producer);
    assert_int_equal(mt_region_of(test_arena(), graph, &request).nodes.count, 4);
    assert_int_equal(dtype_of(test_apply(graph, "set-precision value:r --to f16"), "r"), MT_F16);

    /* Another call, however far away, keeps the function's inputs and outputs as they are. */
    graph = test_graph(mt_arena_printf(test_arena(), "%s y = local.Twice(t); output y f32[2]", start));
    graph = test_apply(graph, "set-precision value:r --to f16");
    assert_int_equal(dtype_of(graph, "r"), MT_F32);
    assert_int_equal(test_count_op(graph, "Cast"), 2);
}

static void a_vanishing_weight_stays_wide_until_something_ordinary_joins_it(void **state)
{
    const mt_graph *graph = test_apply(
        test_graph("input x f32[2,2]; weight w f32[2,2] 1e-9; weight v f32[2,2] 2; weight b f32[2] 1\n"
                   "g = Gemm(x, w); r = Relu(g); h = Gemm(r, v, b); y = Relu(h); a = Add(r, x); z = Relu(a)\n"
                   "n = Gemm(z, v); output y f32[2,2]; output n f32[2,2]"),
        "convert --to f16 --convert-io");
    assert_int_equal(dtype_of(graph, "r"), MT_F32);
    assert_int_equal(dtype_of(graph, "y"), MT_F16);
    assert_int_equal(dtype_of(graph, "n"), MT_F16);
}

static void a_transpose_stays_wide_only_where_the_runtime_would_crash(void **state)
{
#define TURNED(perm, other)                                                                      \
    test_plan(test_graph("input x f32[2,2,2]; input w f32" other "; t = Transpose(x) perm=" perm \
                         "; y = MatMul(t, w); output y"),                                        \
              "convert --to f16 --all")
    assert_contains(skip_reason(TURNED("[1,0,2]", "[2,2]"), "t"), "ONNX Runtime");
    assert_string_equal(skip_reason(TURNED("[0,2,1]", "[2,2]"), "t"), "");
    assert_string_equal(skip_reason(TURNED("[2,1,0]", "[2,2]"), "t"), "");
}

static void the_opset_goes_back_only_where_that_is_needed_and_exact(void **state)
{
#define OPSET_AFTER(nodes, options)                                                             \
    mt_scope_opset(test_apply(test_graph("opset 22; input x bf16[1,1,3]; " nodes "; output y"), \
                              "convert --to f32 --convert-io" options),                         \
                   MT_MAIN, "")
    assert_int_equal(OPSET_AFTER("s = Sin(x); y = LpNormalization(s)", ""), 21);
    assert_int_equal(OPSET_AFTER("y = Sin(x)", ""), 22);
    assert_int_equal(OPSET_AFTER("s = Sin(x); y = LpNormalization(s)", " --keep op:Sin"), 22);
    assert_int_equal(OPSET_AFTER("s = MaxPool(x) kernel_shape=[2] ceil_mode=1; y = LpNormalization(s)", ""),
                     22);
}

static void a_quantised_model_gets_a_warning(void **state)
{
    const mt_graph *graph = test_graph(X "a = Tanh(x); q, s, z = DynamicQuantizeLinear(a); output q");
    assert_contains(notes(test_plan(graph, "convert --to f16")), "1 DynamicQuantizeLinear node will magnify");
    assert_string_equal(notes(test_plan(test_apply(graph, "convert --to f16"), "convert --to f16")), "");
}

static void f16_comes_with_what_to_run_next(void **state)
{
    const mt_graph *graph = test_graph(X "y = Tanh(x); output y");
    assert_contains(notes(test_plan(graph, "convert --to f16")), "not proved to fit f16: 'x'");
    assert_string_equal(notes(test_plan(graph, "convert --to f16 --all")), "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_node_is_retyped_by_looking_only_around_it),
        cmocka_unit_test(a_call_is_retyped_by_looking_only_at_it_and_its_function),
        cmocka_unit_test(a_vanishing_weight_stays_wide_until_something_ordinary_joins_it),
        cmocka_unit_test(a_transpose_stays_wide_only_where_the_runtime_would_crash),
        cmocka_unit_test(the_opset_goes_back_only_where_that_is_needed_and_exact),
        cmocka_unit_test(a_quantised_model_gets_a_warning),
        cmocka_unit_test(f16_comes_with_what_to_run_next),
        cmocka_unit_test(casts_stand_only_at_the_edge_and_once_a_value),
        cmocka_unit_test(converting_back_gives_the_graph_that_was),
        cmocka_unit_test(existing_casts_are_retargeted_or_absorbed),
        cmocka_unit_test(kept_neighbours_stay_wide_between_them_with_their_constants),
        cmocka_unit_test(a_large_shared_weight_is_stored_once),
        cmocka_unit_test(moving_data_stays_wide_where_that_saves_casts),
        cmocka_unit_test(a_table_is_narrowed_even_if_it_is_read_wide),
        cmocka_unit_test(a_chain_stays_wide_until_the_range_is_restored),
        cmocka_unit_test(losses_are_never_silent),
        cmocka_unit_test(an_output_that_is_out_of_range_keeps_its_type),
        cmocka_unit_test(each_refusal_has_its_reason),
        cmocka_unit_test(a_site_that_is_left_stays_wide),
        cmocka_unit_test(bf16_raises_the_opset_only_as_far_as_it_must),
        cmocka_unit_test(old_opsets_name_the_type_in_words),
        cmocka_unit_test(a_function_is_converted_in_place_if_its_calls_agree),
        cmocka_unit_test(broken_graphs_get_no_worse),
        cmocka_unit_test(set_precision_changes_only_its_nodes_and_restores_their_weights),
        cmocka_unit_test(set_precision_takes_a_subgraph_along),
        cmocka_unit_test(clamping_moves_masks_and_epsilons_and_nothing_else),
        cmocka_unit_test(clamping_reaches_attributes),
        cmocka_unit_test(folding_removes_what_is_exact),
        cmocka_unit_test(folding_leaves_what_rounds),
        cmocka_unit_test(each_finding_about_casts_has_a_fix_that_ends_it),
        cmocka_unit_test(truncating_and_quantising_are_no_findings),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
