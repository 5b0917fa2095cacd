/* shape-mismatch. tests/oracle/test_misfits.py holds its verdicts against ONNX Runtime's. */
#include "tests/unit/support/support.h"

#define BRANCHES(condition)                      \
    "input x f32[2]; input z f32[3]; " condition \
    "; y = If(c) then_branch={ t = Add(x, z); output t } else_branch={ e = Neg(x); output e }; output y"

static const mt_findings *check(const char *text)
{
    return test_check(test_graph(text), MT_UNKNOWN);
}

static void a_certain_misfit_is_one_error_with_the_shapes(void **state)
{
    static const struct {
        const char *model, *message;
    } cases[] = {
        {"input x f32[N,3]; weight w f32[4,5] 1; weight b f32[6] 1; h = MatMul(x, w); y = Add(h, b); output "
         "y",
         "cannot be multiplied, 'x' being [N,3], 'w' being [4,5]"},
        {"input x f32[2,3]; weight s i64[2] -1 4; y = Reshape(x, s); output y", "'s' holding [-1,4]"},
        {"input x f32[2,3]; input z f32[2]; y = Mul(x, z); output y", "do not broadcast"},
    };
    for (size_t i = 0; i < MT_COUNT(cases); i++) {
        const mt_findings *findings = check(cases[i].model);
        assert_int_equal(findings->list.count, 1);
        assert_int_equal(findings->counts[MT_ERROR], 1);
        assert_contains(test_finding(findings, "shape-mismatch")->message, cases[i].message);
    }
}

static void what_may_never_run_is_a_warning(void **state)
{
    assert_int_equal(test_finding(check(BRANCHES("input c bool[]")), "shape-mismatch")->severity, MT_WARNING);
    assert_non_null(test_finding(check(BRANCHES("weight c bool[] 1")), "shape-mismatch"));
}

static void what_may_fit_or_has_another_cause_is_quiet(void **state)
{
    static const char *const models[] = {
        (BRANCHES("weight c bool[] 0")),
        "input x f32[N]; input z f32[3]; y = Add(x, z); output y",
        "input x f32[2]; input z f16[3]; y = Add(x, z); output y",
        "opset 6; input x f32[2,3]; input z f32[2]; y = Add(x, z) broadcast=1 axis=0; output y",
        "input x f32[2,3]; input s i64[2]; y = Reshape(x, s); output y f32[1,10]",
        "input x f32[N,3]; weight s i64[2] 2 3; a = Relu(x); y = Reshape(a, s); output a f32[1,3]; output y",
        "input x f32[1,3,5,5]; weight w f32[4,3,1,1] 1; weight b f32[1,4,1,1] 1; y = Conv(x, w, b); output y",
        "input x f32[1,3,5]; weight w f32[3,4,1] 1; y = ConvTranspose(x, w) strides=[1,1]; output y",
        "input x e5m2[1,2,3]; weight w e5m2[2,2,1] 1; weight s i32[1] 1; y = Conv(x, w, s); output y",
        ("input x f32[2,3]; y = local.F(x) t=1; output y; function local.F { input a; b = Gemm(a, a) "
         "transB=@t; output b }"),
    };
    for (size_t i = 0; i < MT_COUNT(models); i++)
        assert_null(test_finding(check(models[i]), "shape-mismatch"));
}

static void a_stale_declaration_holds_no_edit_back(void **state)
{
    test_apply(test_graph("input x f32[N,3]; weight s i64[2] 1 3; a = Relu(x); y = Reshape(a, s); output a "
                          "f32[1,3]; output y"),
               "set-value s 2 3");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_certain_misfit_is_one_error_with_the_shapes),
        cmocka_unit_test(what_may_never_run_is_a_warning),
        cmocka_unit_test(what_may_fit_or_has_another_cause_is_quiet),
        cmocka_unit_test(a_stale_declaration_holds_no_edit_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
