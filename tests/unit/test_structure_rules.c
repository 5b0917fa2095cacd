/* The structure rules, and checking again after an edit. */
#include "tests/unit/support/support.h"

#include <string.h>

/* The model's one error, or its one finding if `rule` is a note's. */
static const mt_finding *only_finding(const char *text, const char *rule)
{
    const mt_findings *findings = test_check(test_graph(text), MT_UNKNOWN);
    const mt_finding *finding = test_finding(findings, rule);
    assert_non_null(finding);
    assert_int_equal(findings->counts[MT_ERROR], finding->severity == MT_ERROR);
    return finding;
}

static void a_sound_model_is_quiet(void **state)
{
    const mt_graph *graph = test_graph("input x f32[2]; input c bool[];"
                                       "y = If(c) then_branch={ y = Abs(x); output y } else_branch={ weight "
                                       "x f32[2] 1; y = Neg(x); output y };"
                                       "output y f32[2]");
    assert_int_equal(test_check(graph, MT_UNKNOWN)->list.count, 0);
}

static void each_fault_gives_one_finding(void **state)
{
    assert_contains(only_finding("input x f32; y = Add(x, nowhere); output y", "undefined-value")->message,
                    "'nowhere'");
    assert_contains(only_finding("input x f32; output y", "undefined-value")->message, "the output 'y'");
    assert_contains(only_finding("input x f32; y = Neg(x); y = Abs(x); output y", "duplicate-value")->message,
                    "Abs");
    const mt_graph *twice = test_graph("input x f32; y = Neg(x); y = Abs(x); output y");
    assert_null(test_finding(test_check(test_plan(twice, "rename y@2 y_abs --value")->result, MT_UNKNOWN),
                             "duplicate-value"));
    only_finding("input x f32; a = Add(x, y); y = Neg(a); output y", "cycle");
    only_finding("input x f32; h = Cast(x) to=f16; y = Add(x, h); z = Neg(y); output z", "type-mismatch");
    only_finding("input x i64; y = Sqrt(x); output y", "type-unsupported");
}

static void a_custom_operator_gets_only_notes(void **state)
{
    const mt_findings *findings =
        test_check(test_graph("opset acme 1; input x f32; y = acme.Magic(x); output y f32"), MT_UNKNOWN);
    assert_int_equal(findings->list.count, 2);
    assert_int_equal(test_finding(findings, "unknown-op")->severity, MT_NOTE);
    assert_int_equal(test_finding(findings, "will-not-load")->severity, MT_NOTE);
}

static void a_subgraph_may_not_make_an_outer_name_again(void **state)
{
    only_finding(
        "input x f32; input c bool[]; a = Neg(x);"
        "y = If(c) then_branch={ a = Abs(x); output a } else_branch={ e = Neg(a); output e }; output y",
        "duplicate-value");
}

static void a_subgraph_must_define_its_outputs(void **state)
{
    assert_contains(
        only_finding("input x f32; input c bool[];"
                     "y = If(c) then_branch={ output x } else_branch={ e = Neg(x); output e }; output y",
                     "undefined-value")
            ->message,
        "the outer 'x'");
}

static void a_weight_is_held_to_its_declaration(void **state)
{
    static const char *const models[] = {
        "input x f32[2]; input w f32[2]; weight w f16[2] 1; y = Add(x, w); output y",
        "input x f32[2]; input w f16[2]; weight w f32[2] 1; y = Add(x, w); output y",
        "input x f32[2]; weight w f32[2] 1; declare w f16[2]; y = Add(x, w); output y",
        "weight w f32[2] 1; output w f16[2]",
    };
    for (size_t i = 0; i < MT_COUNT(models); i++)
        assert_contains(only_finding(models[i], "type-mismatch")->message, "'w'");
}

static void only_a_function_that_reaches_itself_is_a_cycle(void **state)
{
#define CALLS                                                   \
    "opset local 1; input x f32; y = local.A(x); output y f32;" \
    "function local.B { input a; b = local.C(a); output b };"   \
    "function local.A { input a; t = local.C(a); b = local.B(t); output b };"
    assert_contains(
        only_finding(CALLS "function local.C { input a; b = local.C(a); output b }", "cycle")->message,
        "'C'");
    assert_null(test_finding(
        test_check(test_graph(CALLS "function local.C { input a; b = Neg(a); output b }"), MT_UNKNOWN),
        "cycle"));
}

static void fixes_mend_what_they_name(void **state)
{
    static const char *const cases[][2] = {
        {"input x f32; y = Neg(a); a = Abs(x); output y", "unsorted-nodes"},
        {"input x f32; input c bool[]; y = If(c) then_branch={ t = Abs(a); output t } else_branch={ e = "
         "Neg(x); output e }; a = Abs(x); output y",
         "unsorted-nodes"},
        {"input x f32; y = Neg(x); unread = Abs(x); output y", "dead-node"},
    };
    for (size_t i = 0; i < MT_COUNT(cases); i++) {
        const char *fix = only_finding(cases[i][0], cases[i][1])->fix + strlen("apply ");
        assert_int_equal(test_check(test_apply(test_graph(cases[i][0]), fix), MT_UNKNOWN)->list.count, 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_sound_model_is_quiet),
        cmocka_unit_test(each_fault_gives_one_finding),
        cmocka_unit_test(a_custom_operator_gets_only_notes),
        cmocka_unit_test(a_subgraph_may_not_make_an_outer_name_again),
        cmocka_unit_test(a_subgraph_must_define_its_outputs),
        cmocka_unit_test(a_weight_is_held_to_its_declaration),
        cmocka_unit_test(only_a_function_that_reaches_itself_is_a_cycle),
        cmocka_unit_test(fixes_mend_what_they_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
