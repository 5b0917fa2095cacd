/* The smaller models behind the views: keys, names, the groups of findings and the background analysis. */
#include "tests/unit/support/support.h"
#include "tui/views/keys.h"
#include "tui/views/model/analysis.h"
#include "tui/views/model/finding_groups.h"
#include "tui/views/model/names.h"

#include <sched.h>
#include <string.h>

static void every_action_has_a_key_that_reaches_it(void **state)
{
    (void)state;
    mt_keymap keymap = mt_keymap_default(test_arena());
    mt_action next = 0;
    for (const mt_key_section *section = mt_key_sections; section->title; next = section++->last + 1)
        assert_int_equal(section->first, next);
    assert_int_equal(next, MT_ACTION_COUNT);
    for (size_t i = 0; i < keymap.bindings.count; i++) {
        const mt_binding *binding = &keymap.bindings.items[i];
        assert_ptr_equal(mt_keymap_find(&keymap, binding->key, 1u << binding->context), binding);
    }
    for (mt_action action = 0; action < MT_ACTION_COUNT; action++)
        assert_string_equal(mt_keymap_keys(test_arena(), &keymap, action), mt_actions[action].keys);
}

static void keys_are_rebound_except_the_fixed_ones(void **state)
{
    (void)state;
    mt_keymap keymap = mt_keymap_default(test_arena());
    mt_error err;
    assert_int_equal(mt_keymap_bind(&keymap, "ctrl-n", "down", &err), MT_OK);
    assert_string_equal(mt_keymap_keys(test_arena(), &keymap, MT_DO_DOWN), "Ctrl-N j Down");
    assert_int_equal(mt_keymap_bind(&keymap, "s", ":check", &err), MT_OK);
    assert_string_equal(mt_keymap_find(&keymap, 's', 1u << MT_KEYS_GRAPH)->command, "check");
    assert_int_equal(mt_keymap_bind(&keymap, "D", "none", &err), MT_OK);
    assert_null(mt_keymap_find(&keymap, 'D', 1u << MT_KEYS_GRAPH));

    assert_int_equal(mt_keymap_bind(&keymap, "u", "mark", &err), MT_ERR_USAGE);
    assert_contains(err.message, "always means 'undo'");
    assert_int_equal(mt_keymap_bind(&keymap, "z", "wieghts", &err), MT_ERR_USAGE);
    assert_contains(err.message, "weights");
    assert_int_equal(mt_keymap_bind(&keymap, "F13", "help", &err), MT_ERR_USAGE);
}

static void names_lose_what_their_neighbours_share(void **state)
{
    (void)state;
    const char *names[] = {"/model/layers.3/self_attn/q_proj/MatMul",
                           "/model/layers.3/self_attn/k_proj/MatMul",
                           "/model/layers.4/self_attn/q_proj/MatMul"};
    assert_string_equal(mt_shorten(test_arena(), names[0], names, 3, 39), names[0]);
    assert_string_equal(mt_shorten(test_arena(), names[0], names, 3, 30), "…/layers.3/…/q_proj/MatMul");
    assert_string_equal(mt_shorten(test_arena(), names[0], names, 3, 10), "…/MatMul");
    assert_string_equal(mt_shorten(test_arena(), "abcdefghijklmnop12", NULL, 0, 10), "abc…mnop12");
    const char *casts[] = {"/self/query/MatMul_output_0_cast", "/self/key/MatMul_output_0_cast",
                           "/self/value/MatMul_output_0_cast"};
    assert_string_equal(mt_shorten(test_arena(), casts[1], casts, 3, 16), "…/key/Mat…0_cast");
    const char *blocks[8];
    for (int i = 0; i < 8; i++)
        blocks[i] = mt_arena_printf(test_arena(), "/decoder/block.%d/layer.1/EncDecAttention/%c/MatMul",
                                    9 + i / 2, "kv"[i % 2]);
    for (int width = 18; width < 60; width++)
        for (int i = 0; i < 8; i++)
            for (int other = 0; other < i; other++)
                assert_string_not_equal(mt_shorten(test_arena(), blocks[i], blocks, 8, width),
                                        mt_shorten(test_arena(), blocks[other], blocks, 8, width));
    assert_contains(mt_shorten(test_arena(), blocks[0], NULL, 0, 40), "block.9/");
    for (int width = -1; width < 40; width++)
        assert_true(mt_text_width(mt_shorten(test_arena(), names[1], names, 3, width)) <=
                    (width < 0 ? 0 : width));
}

static void shapes_lose_their_symbols_and_then_their_first_sizes(void **state)
{
    (void)state;
    const mt_type *type = test_value(test_graph("input x f32[batch,tokens,12,64]; output x"), "x")->type;
    assert_string_equal(mt_shorten_shape(test_arena(), type, 20), "[batch,tokens,12,64]");
    assert_string_equal(mt_shorten_shape(test_arena(), type, 19), "[b,t,12,64]");
    assert_string_equal(mt_shorten_shape(test_arena(), type, 10), "[…,12,64]");
    type = test_value(test_graph("input x f32[dynamic_0,3,dynamic_12]; output x"), "x")->type;
    assert_string_equal(mt_shorten_shape(test_arena(), type, 12), "[d0,3,d12]");
}

static void what_could_steer_a_terminal_is_not_passed_on(void **state)
{
    (void)state;
    const char *text = "\033\xff\xc2\x9b\xe2\x80\x8f"
                       "é";
    for (int i = 0; i < 4; i++)
        assert_int_equal(mt_char_next(&text), '?');
    assert_int_equal(mt_char_next(&text), 0xe9);
}

static const char RISKY[] =
    "input x f32[2]; input h f16[2]; weight small f32[2] 1 2; weight large f32[2] 1 1e6\n"
    "a = Mul(x, small); y = Mul(a, large); e = Exp(h); s = Sqrt(e); output y; output s";

static void findings_are_stepped_through_by_rule_and_keep_their_place(void **state)
{
    (void)state;
    const mt_graph *graph = test_graph(RISKY);
    mt_finding_groups grouped = {0};
    mt_finding_groups_set(&grouped, test_check(graph, MT_UNKNOWN));
    assert_int_equal(grouped.groups.count, 1);
    assert_int_equal(grouped.count, 2);
    mt_finding_groups_step(&grouped, false);
    assert_int_equal(mt_finding_groups_current(&grouped)->node, test_value(graph, "e")->producer);
    mt_finding_groups_step(&grouped, false);

    mt_finding_groups_set(&grouped, test_check(graph, MT_F16));
    assert_string_equal(grouped.list[0]->rule->id, "weight-overflow");
    assert_int_equal(mt_finding_groups_current(&grouped)->node, test_value(graph, "s")->producer);
    mt_finding_groups_set(&grouped, NULL);
    assert_null(mt_finding_groups_current(&grouped));
}

static void finish(mt_analysis *analysis)
{
    for (mt_analysis_step(analysis); analysis->task.running; mt_analysis_step(analysis))
        sched_yield();
}

static void the_analysis_follows_its_subject(void **state)
{
    (void)state;
    const mt_graph *graph = test_graph(RISKY);
    mt_analysis analysis = {.wants_weights = true, .wants_passes = true};
    mt_analysis_set(&analysis, (mt_subject){graph, MT_BF16});
    mt_analysis_step(&analysis);
    assert_true(mt_analysis_set(&analysis, (mt_subject){graph, MT_F16})); /* while the first is under way */
    const char *lines[] = {"autocast", NULL, "raise-opset --to 7"};
    mt_analysis_count_passes(&analysis, (mt_words){lines, MT_COUNT(lines)});
    finish(&analysis);
    assert_true(analysis.complete);
    assert_non_null(test_finding(analysis.findings, "weight-overflow"));
    assert_string_equal(analysis.weights->rows.items[0].value->name, "large");
    assert_int_equal(analysis.weights->rows.items[0].loss.overflow, 1);
    assert_int_equal(analysis.passes.items[0].sites, 2);
    assert_false(analysis.passes.items[1].counted);
    assert_true(analysis.passes.items[2].counted);

    mt_analysis_set(&analysis, (mt_subject){test_apply(graph, "autocast"), MT_F16});
    analysis.stopped = true;
    finish(&analysis);
    assert_false(analysis.complete);
    assert_null(test_finding(analysis.findings, "narrow-sensitive-op"));
    mt_analysis_free(&analysis);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_action_has_a_key_that_reaches_it),
        cmocka_unit_test(keys_are_rebound_except_the_fixed_ones),
        cmocka_unit_test(names_lose_what_their_neighbours_share),
        cmocka_unit_test(shapes_lose_their_symbols_and_then_their_first_sizes),
        cmocka_unit_test(what_could_steer_a_terminal_is_not_passed_on),
        cmocka_unit_test(findings_are_stepped_through_by_rule_and_keep_their_place),
        cmocka_unit_test(the_analysis_follows_its_subject),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
