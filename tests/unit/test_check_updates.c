/* Findings after an edit: the same as a fresh check gives, for the work of the edit. test_plan holds every
 * pass's tests to the first half; here the edit is far from the finding that it causes. */
#include "tests/unit/support/support.h"

#include "passes/touched.h"

/* From `from` to `far`, through nodes that hand their operand on. */
#define DETOUR(from)       \
    "t1 = Transpose(" from \
    "); t2 = Transpose(t1); t3 = Transpose(t2); t4 = Transpose(t3); far = Transpose(t4);"

static void an_edit_far_away_makes_and_ends_a_finding(void **state)
{
    static const struct {
        const char *model, *step, *rule;
    } cases[] = {
        {"weight w f32[2,2] 1e6;" DETOUR("w") "n: y = Neg(far); output y", "set-precision n --to f16",
         "weight-overflow"},
        {"input x f16[2,2]; s = Mul(x, x);" DETOUR("s") "n: a = Neg(far); y = ReduceSum(a); output y",
         "bypass n", "square-overflow"},
        {"input x f16[2,2]; weight e f16[] 0; g = Add(x, e);" DETOUR(
             "g") "n: a = Neg(far); y = Div(x, a); output y",
         "bypass n", "epsilon-lost"},
        {"input i i64[2,2]; p = Cast(i) to=f16; n: a = Tanh(p);" DETOUR("a") "y = Sin(far); output y",
         "bypass n", "index-precision"},
    };
    for (size_t i = 0; i < MT_COUNT(cases); i++) {
        const mt_graph *before = test_graph(cases[i].model),
                       *after = test_plan(before, cases[i].step)->result;
        assert_null(test_finding(test_check(before, MT_UNKNOWN), cases[i].rule));
        assert_non_null(test_finding(test_check(after, MT_UNKNOWN), cases[i].rule));
        test_assert_findings_follow(before, after, MT_UNKNOWN);
        test_assert_findings_follow(before, after, MT_BF16);
    }
}

#define BRANCH(statements) "r = If(c) then_branch={ " statements " } else_branch={ e = Abs(z); output e };"

static void undo_brings_back_a_finding_far_from_the_edit(void **state)
{
    static const struct {
        const char *model, *step, *rule;
    } cases[] = {
        {"t = Neg(x); output t;" BRANCH("t = Abs(z); u = Neg(t); output u") "output r",
         "rename t other --value", "duplicate-value"},
        {"t = Neg(x);" BRANCH("t = Abs(z); u = Neg(t); output u") "output r", "prune", "duplicate-value"},
        {"y = Neg(r); t = Neg(x); a = Neg(t); output a;" BRANCH(
             "t = Abs(z); u = Neg(t); output u") "output y",
         "sort", "duplicate-value"},
        {BRANCH("t = Abs(late); output t") "a = Neg(x); late = Neg(a); output r", "sort", "unsorted-nodes"},
    };
    for (size_t i = 0; i < MT_COUNT(cases); i++) {
        const mt_graph *before = test_graph(mt_arena_printf(
            test_arena(), "input x f32[2]; input z f32[2]; input c bool[]; %s", cases[i].model));
        const mt_graph *after = test_plan(before, cases[i].step)->result;
        assert_non_null(test_finding(test_check(before, MT_UNKNOWN), cases[i].rule));
        assert_null(test_finding(test_check(after, MT_UNKNOWN), cases[i].rule));
        test_assert_findings_follow(after, before, MT_UNKNOWN);
    }
}

/* With one scale for each row, a code at the limit in each is as it should be. */
static void a_stored_weight_is_judged_again_when_its_far_scale_changes(void **state)
{
    const mt_graph *before = test_graph(
        "weight w e4m3fn[8,1] 448; weight one f32[] 1; n: s = Neg(one); a = Identity(s); b = Identity(a);"
        "y = DequantizeLinear(w, b); output y");
    const mt_graph *after = test_plan(before, "bypass n")->result;
    assert_null(test_finding(test_check(before, MT_UNKNOWN), "fp8-saturated"));
    assert_non_null(test_finding(test_check(after, MT_UNKNOWN), "fp8-saturated"));
    test_assert_findings_follow(before, after, MT_UNKNOWN);
}

static const mt_graph *long_chain(int length)
{
    mt_text text = {.arena = test_arena()};
    mt_text_add(&text, "input v0 f16[2];");
    for (int i = 0; i < length; i++)
        mt_text_printf(&text, "n%d: v%d = %s(v%d); d%d = Abs(v%d);", i, i + 1, i % 2 ? "Exp" : "Neg", i, i,
                       i);
    mt_text_printf(&text, "output v%d f16[2]", length);
    return test_graph(mt_text_string(&text));
}

static const char *const steps[] = {"autocast --only n21", "add-output d7", "bypass n33", "rename v41 other",
                                    "prune --only value:d50"};

static void quick_updates_build_on_each_other(void **state)
{
    const mt_graph *graph = long_chain(60);
    const mt_check_options quick = {.quick = true};
    mt_findings *updated = NULL, *fresh = NULL;
    mt_error err;
    assert_int_equal(mt_check(graph, &quick, &updated, &err), MT_OK);
    for (size_t i = 0; i < MT_COUNT(steps); i++) {
        graph = test_plan(graph, steps[i])->result;
        assert_int_equal(
            mt_check_update(mt_findings_owned_by(test_arena(), updated), graph, &quick, &updated, &err),
            MT_OK);
        assert_int_equal(mt_check(graph, &quick, &fresh, &err), MT_OK);
        assert_int_equal(updated->list.count, mt_findings_owned_by(test_arena(), fresh)->list.count);
        for (size_t k = 0; k < fresh->list.count; k++)
            assert_string_equal(updated->list.items[k].message, fresh->list.items[k].message);
    }
    mt_findings_free(updated);
}

static void what_an_edit_touches_does_not_grow_with_the_model(void **state)
{
    const mt_graph *small = long_chain(60), *large = long_chain(600);
    for (size_t i = 0; i < MT_COUNT(steps); i++) {
        mt_touched few = mt_touched_between(test_arena(), small, test_plan(small, steps[i])->result);
        mt_touched many = mt_touched_between(test_arena(), large, test_plan(large, steps[i])->result);
        assert_false(many.everything);
        assert_int_equal(many.nodes.count, few.nodes.count);
        assert_int_equal(many.values.count, few.values.count);
    }
}

static void a_reader_of_many_changed_values_is_looked_at_once(void **state)
{
    enum { PARTS = 500 };
    mt_text text = {.arena = test_arena()}, parts = {.arena = test_arena()};
    mt_text_add(&text, "input v0 f32[2];");
    for (int i = 0; i < 16 * PARTS; i++)
        mt_text_printf(&text, "v%d = Neg(v%d);", i + 1, i);
    for (int i = 0; i < PARTS; i++) {
        mt_text_printf(&text, "weight w%d f32[1] 1e6;", i);
        mt_text_printf(&parts, "%sw%d", i ? ", " : "", i);
    }
    mt_text_printf(&text, "y = Concat(%s) axis=0; output y; output v%d", mt_text_string(&parts), 16 * PARTS);
    const mt_graph *before = test_graph(mt_text_string(&text));
    mt_edit *edit = mt_edit_begin(test_arena(), before);
    MT_EACH_VALUE (value, before)
        if (value->tensor)
            mt_edit_set_tensor(edit, value->id, mt_tensor_derive(test_arena(), value->tensor, MT_BF16, NULL));
    const mt_graph *after = mt_graph_owned_by(test_arena(), mt_edit_finish(edit));

    mt_touched part = mt_touched_between(test_arena(), before, after);
    assert_false(part.everything);
    assert_in_range(part.values.capacity, PARTS, 8 * PARTS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_edit_far_away_makes_and_ends_a_finding),
        cmocka_unit_test(undo_brings_back_a_finding_far_from_the_edit),
        cmocka_unit_test(a_stored_weight_is_judged_again_when_its_far_scale_changes),
        cmocka_unit_test(quick_updates_build_on_each_other),
        cmocka_unit_test(what_an_edit_touches_does_not_grow_with_the_model),
        cmocka_unit_test(a_reader_of_many_changed_values_is_looked_at_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
