/* Snapshots, edits, orders, tensors and history. */
#include "core/graph/build.h"
#include "core/graph/census.h"
#include "core/graph/changes.h"
#include "core/graph/draft.h"
#include "core/graph/history.h"
#include "core/graph/order.h"
#include "core/infer/infer.h"
#include "tests/unit/support/support.h"

#include <string.h>

#define CHAIN "input x f32[2]; weight w f32[2] 1 2; a = Add(x, w); b = Neg(a); y = Mul(b, a); output y f32[2]"
#define BRANCHES                                                                                            \
    "input x f32[2]; input c bool[]; a = Neg(x);"                                                           \
    "y = If(c) then_branch={ t = Abs(a); output t } else_branch={ weight a f32[2] 3; t = Exp(a); output t " \
    "};"                                                                                                    \
    "z = Relu(y); output z"

static const mt_graph *finish(mt_edit *edit)
{
    mt_infer_changes(edit, false);
    return mt_graph_owned_by(test_arena(), mt_edit_finish(edit));
}

static const mt_graph *long_chain(int length)
{
    mt_text text = {.arena = test_arena()};
    mt_text_add(&text, "input v0 f32[2];");
    for (int i = 0; i < length; i++)
        mt_text_printf(&text, "v%d = Add(v%d, v0);", i + 1, i);
    mt_text_printf(&text, "output v%d", length);
    return test_graph(mt_text_string(&text));
}

static void an_edit_leaves_its_base_as_it_was(void **state)
{
    const mt_graph *base = test_graph(CHAIN);
    const char *before = test_describe(base);
    mt_edit *edit = mt_edit_begin(test_arena(), base);
    mt_edit_replace_uses(edit, test_value(base, "b")->id, test_value(base, "x")->id);
    mt_edit_remove_node(edit, test_value(base, "b")->producer);
    mt_edit_rename_value(edit, test_value(base, "a")->id, "sum");
    const mt_graph *result = finish(edit);
    assert_string_equal(
        test_describe(result),
        "input x f32; weight w f32 1 2; sum:f32 = Add(x, w); y:f32 = Mul(x, sum); output y f32");
    assert_string_equal(test_describe(base), before);
    assert_null(mt_graph_resolve(result, MT_MAIN, "a"));
    assert_null(mt_graph_resolve(base, MT_MAIN, "sum"));
    assert_int_equal(test_value(result, "sum")->use_count, 1);
    assert_int_equal(mt_node_change(base, result, test_value(base, "b")->producer), MT_REMOVED);
    assert_int_equal(mt_node_change(base, result, test_value(base, "y")->producer), MT_MODIFIED);
}

static void an_edit_that_changes_nothing_gives_its_base(void **state)
{
    const mt_graph *base = test_graph(CHAIN);
    mt_edit *edit = mt_edit_begin(test_arena(), base);
    mt_edit_set_input(edit, test_value(base, "a")->producer, 0, test_value(base, "x")->id);
    assert_ptr_equal(finish(edit), base);
}

static void a_small_edit_shares_nearly_everything(void **state)
{
    const mt_graph *base = long_chain(20000);
    mt_edit *edit = mt_edit_begin(test_arena(), base);
    mt_edit_rename_node(edit, test_value(base, "v777")->producer, "renamed");
    const mt_graph *result = finish(edit);
    assert_int_equal(mt_graph_changes(test_arena(), base, result).nodes.count, 1);
    assert_true(result->arena.bytes * 1000 < base->arena.bytes);
}

static void uses_stay_right_as_readers_come_and_go(void **state)
{
    const mt_graph *base = long_chain(300);
    mt_edit *edit = mt_edit_begin(test_arena(), base);
    for (mt_node_id id = 2; id <= 300; id += 3)
        mt_edit_set_input(edit, id, 1, test_value(base, "v1")->id);
    const mt_graph *result = finish(edit);
    assert_int_equal(test_value(result, "v0")->use_count, 201);
    assert_int_equal(test_value(base, "v0")->use_count, 301);
    MT_EACH_VALUE (value, result)
        for (uint32_t i = 0; i < value->use_count; i++)
            assert_int_equal(mt_graph_node(result, value->uses[i].node)->inputs[value->uses[i].slot],
                             value->id);
}

static void positions_rise_however_nodes_are_inserted(void **state)
{
    const mt_graph *base = test_graph(CHAIN);
    mt_edit *edit = mt_edit_begin(test_arena(), base);
    mt_value_id x = test_value(base, "x")->id;
    for (int i = 0; i < 3000; i++) {
        mt_place places[] = {mt_edit_top(edit, MT_MAIN), mt_edit_after(edit, 1), mt_edit_before(edit, 3)};
        mt_build_op(edit, places[i % 3], "Neg", MT_IDS(x), MT_NO_ATTRS, "extra");
    }
    const mt_graph *result = finish(edit);
    uint64_t last = 0;
    MT_EACH_NODE (node, result) {
        assert_true(node->position > last);
        assert_int_equal(mt_graph_value_namesakes(result, mt_node_output(result, node, 0)->name), 1);
        last = node->position;
    }
    assert_int_equal(mt_graph_node_count(result), 3003);
}

static void inner_names_hide_outer_ones(void **state)
{
    const mt_graph *graph = test_graph(BRANCHES);
    const mt_node *branch = mt_value_producer(graph, test_value(graph, "y"));
    assert_int_equal(mt_graph_resolve(graph, branch->bodies[0], "a")->scope, MT_MAIN);
    assert_int_equal(mt_graph_resolve(graph, branch->bodies[1], "a")->scope, branch->bodies[1]);
    assert_null(mt_graph_resolve(graph, MT_MAIN, "t"));
    assert_string_equal(mt_scope_path(test_arena(), graph, branch->bodies[1]), "If(y).else_branch");
    mt_id_list captures = {0};
    mt_node_captures(test_arena(), graph, branch, &captures);
    assert_int_equal(captures.count, 1);
    assert_int_equal(captures.items[0], mt_graph_resolve(graph, MT_MAIN, "a")->id);
    assert_string_equal(mt_edit_fresh_name(mt_edit_begin(test_arena(), graph), "t"), "t_2");
}

static void numbers_and_comparison_follow_the_file(void **state)
{
    const mt_graph *graph = test_graph(BRANCHES);
    mt_numbering numbering = mt_number_nodes(test_arena(), graph);
    static const char *const ops[] = {"Neg", "If", "Abs", "Exp", "Relu"};
    assert_int_equal(numbering.count, MT_COUNT(ops));
    for (uint32_t i = 0; i < numbering.count; i++) {
        const mt_node *node = mt_graph_node(graph, numbering.nodes[i]);
        assert_string_equal(node->op, ops[i]);
        assert_int_equal(mt_node_number(graph, node->id), i);
        for (uint32_t k = 0; k < numbering.count; k++)
            assert_int_equal(mt_node_compare(graph, node, mt_graph_node(graph, numbering.nodes[k])) < 0,
                             i < k);
    }
}

static void removing_a_node_takes_its_bodies(void **state)
{
    const mt_graph *base = test_graph(BRANCHES);
    mt_edit *edit = mt_edit_begin(test_arena(), base);
    mt_edit_replace_uses(edit, test_value(base, "y")->id, test_value(base, "x")->id);
    mt_edit_remove_node(edit, test_value(base, "y")->producer);
    const mt_graph *result = finish(edit);
    mt_census census = mt_census_update(mt_census_take(base), base, result), fresh = mt_census_take(result);
    assert_memory_equal(&census, &fresh, sizeof census);
    assert_int_equal(census.nodes, 2);
    assert_int_equal(census.values, 4);
    assert_int_equal(census.weights, 0);
}

static void sorting_moves_only_what_must_move_and_finds_cycles(void **state)
{
    const mt_graph *graph =
        test_graph("input x f32; p = Abs(x); y = Neg(a); q = Exp(x); a = Relu(x); output y");
    mt_sorted sorted = mt_sort_scope(test_arena(), graph, MT_MAIN);
    assert_memory_equal(sorted.nodes.items, ((uint32_t[]){1, 4, 2, 3}), 4 * sizeof(uint32_t));
    assert_int_equal(sorted.cycles.count, 0);
    graph = test_graph("input x f32; a = Add(x, y); y = Neg(a); s = Neg(s); output y");
    sorted = mt_sort_scope(test_arena(), graph, MT_MAIN);
    assert_int_equal(sorted.nodes.count, 3);
    assert_int_equal(sorted.cycles.count, 2);
}

static void a_new_weight_is_a_constant_node_where_it_must_be(void **state)
{
    const mt_graph *base = test_graph("ir 3; opset 8; input x f32[2]; y = Neg(x); output y");
    mt_edit *edit = mt_edit_begin(test_arena(), base);
    mt_build_constant(edit, mt_edit_top(edit, MT_MAIN), "k",
                      mt_tensor_scalar(mt_edit_arena(edit), MT_I64, 7));
    assert_contains(test_describe(finish(edit)),
                    "k:f64 = Constant() value=f64:7; k_i64:i64 = Cast(k) to=i64");
}

static void leaving_ir_3_unlists_initializers(void **state)
{
    const mt_graph *base = test_graph(
        "ir 3; opset 8; input x f32[1]; input w f32[1]; weight w f32[1] 2; y = Add(x, w); output y");
    assert_non_null(mt_value_constant(base, test_value(base, "w")));
    mt_edit *edit = mt_edit_begin(test_arena(), base);
    mt_edit_set_opset(edit, MT_MAIN, "", 13);
    const mt_graph *result = finish(edit);
    assert_int_equal(mt_graph_ir_version(result), 7);
    assert_int_equal(mt_graph_scope(result, MT_MAIN)->input_count, 1);
    assert_non_null(mt_value_constant(result, test_value(result, "w")));
}

static void recipes_make_elements_when_they_are_read(void **state)
{
    const mt_tensor *w = test_value(test_graph("weight w f32[2,2] 8 -1e-9 0 1e9"), "w")->tensor;
    float got[4];
    const mt_tensor *scaled =
        mt_tensor_derive(test_arena(), w, MT_E4M3FN,
                         &(mt_recipe){.overflow = MT_SATURATE,
                                      .scales = mt_tensor_ints(test_arena(), 2, (const int64_t[]){2, 4}),
                                      .slicing = mt_slicing_along(2, w->dims, 0, 0)});
    mt_tensor_read(scaled, 0, 4, MT_F32, got);
    assert_memory_equal(got, ((float[]){4, -0.0F, 0, 448}), sizeof got);
    const mt_tensor *clamped =
        mt_tensor_derive(test_arena(), w, MT_F32, &(mt_recipe){.floor = 0.5, .ceiling = 100});
    mt_tensor_read(clamped, 0, 4, MT_F32, got);
    assert_memory_equal(got, ((float[]){8, -0.5F, 0, 100}), sizeof got);
    const mt_tensor *half = mt_tensor_derive(test_arena(), w, MT_F16, NULL);
    assert_ptr_equal(
        mt_tensor_derive(test_arena(), mt_tensor_derive(test_arena(), half, MT_F32, NULL), MT_F16, NULL),
        half);
}

static void sub_byte_elements_are_read_from_any_index(void **state)
{
    const mt_tensor *w = test_value(test_graph("weight w i4[5] 1 -2 3 -4 5"), "w")->tensor;
    int32_t got[3];
    mt_tensor_read(w, 1, 3, MT_I32, got);
    assert_memory_equal(got, ((int32_t[]){-2, 3, -4}), sizeof got);
}

static void varints_are_read_from_any_index(void **state)
{
    enum { COUNT = 5000 };
    static uint8_t bytes[COUNT * 2];
    size_t size = 0;
    for (unsigned i = 0; i < COUNT; i++) {
        bytes[size++] = (uint8_t)(i < 128 ? i : i | 0x80);
        if (i >= 128)
            bytes[size++] = (uint8_t)(i >> 7);
    }
    mt_tensor *tensor = mt_tensor_new(test_arena(), MT_U16, 1, (const int64_t[]){COUNT});
    tensor->storage = MT_STORED_VARINTS;
    tensor->bytes = bytes;
    tensor->size = size;
    assert_null(mt_tensor_verify(tensor));
    for (unsigned i = 0; i < COUNT; i += 31)
        assert_int_equal(mt_tensor_int_at(tensor, i), i);
}

static void history_keeps_every_branch(void **state)
{
    const mt_graph *graphs[] = {test_graph(CHAIN), test_graph(CHAIN), test_graph(CHAIN)};
    mt_history history = {0};
    mt_history_push(&history, graphs[0], "", "");
    assert_false(mt_history_undo(&history));
    assert_false(mt_history_redo(&history));
    mt_history_push(&history, graphs[1], "first", "");
    assert_true(mt_history_undo(&history));
    mt_history_push(&history, graphs[2], "second", "");
    assert_true(mt_history_undo(&history) && mt_history_redo(&history));
    assert_ptr_equal(mt_history_graph(&history), graphs[2]);
    assert_true(mt_history_jump(&history, 1) && mt_history_undo(&history) && mt_history_redo(&history));
    assert_ptr_equal(mt_history_graph(&history), graphs[1]);
    assert_false(mt_history_jump(&history, 3));
    assert_int_equal(mt_history_path(test_arena(), &history, 2).count, 1);
    mt_history_free(&history);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_edit_leaves_its_base_as_it_was),
        cmocka_unit_test(an_edit_that_changes_nothing_gives_its_base),
        cmocka_unit_test(a_small_edit_shares_nearly_everything),
        cmocka_unit_test(uses_stay_right_as_readers_come_and_go),
        cmocka_unit_test(positions_rise_however_nodes_are_inserted),
        cmocka_unit_test(inner_names_hide_outer_ones),
        cmocka_unit_test(numbers_and_comparison_follow_the_file),
        cmocka_unit_test(removing_a_node_takes_its_bodies),
        cmocka_unit_test(sorting_moves_only_what_must_move_and_finds_cycles),
        cmocka_unit_test(a_new_weight_is_a_constant_node_where_it_must_be),
        cmocka_unit_test(leaving_ir_3_unlists_initializers),
        cmocka_unit_test(recipes_make_elements_when_they_are_read),
        cmocka_unit_test(sub_byte_elements_are_read_from_any_index),
        cmocka_unit_test(varints_are_read_from_any_index),
        cmocka_unit_test(history_keeps_every_branch),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
