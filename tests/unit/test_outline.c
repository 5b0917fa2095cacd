#include "tests/unit/support/support.h"
#include "tui/views/model/lanes.h"
#include "tui/views/model/search.h"

#include <stdio.h>
#include <string.h>

static const char LAYERS[] = "input x f32[N,4]; weight w f32[4,4] 1\n"
                             "/m/l.0/mul: a = MatMul(x, w); /m/l.0/act: b = Relu(a)\n"
                             "/m/l.1/shape: s = Shape(b); /m/l.1/view: c = Reshape(b, s)\n"
                             "/m/l.1/half: d = Cast(c) to=f16; head: y = Exp(d); output y";

static const char BRANCHES[] = "opset local 1; input c bool[]; input x f32[2]\n"
                               "pick: r = If(c) then_branch={ inner: t = Neg(x); output t } "
                               "else_branch={ e = Abs(x); output e }\n"
                               "call: y = local.Square(r); output y\n"
                               "function local.Square { input a; square: b = Mul(a, a); output b }";

static void free_outline(void *outline)
{
    mt_outline_free(outline);
}

static mt_outline *outline_of(const mt_graph *graph)
{
    mt_outline *outline = MT_NEW(test_arena(), mt_outline);
    mt_arena_own(test_arena(), free_outline, outline);
    mt_outline_show(outline, graph, NULL);
    return outline;
}

static const char *row_text(const mt_outline *outline, mt_row row)
{
    const mt_graph *graph = outline->index->graph;
    if (row.kind == MT_ROW_FOLD)
        return mt_arena_printf(test_arena(), "%s(%u)", outline->indexes.groups.items[row.id].path, row.count);
    if (row.kind == MT_ROW_NODE) {
        static const char *const signs[] = {"", "+", "-", "~", "~"};
        return mt_arena_printf(test_arena(), "%s%s", signs[outline->badges[row.id].change],
                               mt_outline_node(outline, row.id, NULL)->op);
    }
    return row.kind == MT_ROW_BODY ? mt_graph_scope(graph, row.id)->name
                                   : mt_graph_value(graph, row.id)->name;
}

static const char *rows(const mt_outline *outline)
{
    mt_text text = {.arena = test_arena()};
    for (uint32_t i = 0; i < outline->row_count; i++)
        mt_text_printf(&text, "%s%s", i ? " " : "", row_text(outline, outline->rows[i]));
    return mt_text_string(&text);
}

static const char *selected(const mt_outline *outline)
{
    return row_text(outline, mt_outline_selected(outline));
}

static void go_to(mt_outline *outline, const char *value)
{
    assert_true(mt_outline_go(
        outline, mt_spot_of_value(outline, test_value(outline->index->graph, value)->id), false));
}

static void shape_arithmetic_is_hidden_until_asked_for(void **state)
{
    (void)state;
    mt_outline *outline = outline_of(test_graph(LAYERS));
    assert_string_equal(rows(outline), "x MatMul Relu Reshape Cast Exp y");
    assert_int_equal(outline->hidden_count, 1);
    go_to(outline, "s");
    assert_string_equal(selected(outline), "Shape");
    go_to(outline, "a");
    outline->show_plumbing = true;
    mt_outline_build(outline);
    assert_string_equal(rows(outline), "x MatMul Relu Shape Reshape Cast Exp y");
}

static void folds_close_outwards_and_sum_their_nodes(void **state)
{
    (void)state;
    mt_outline *outline = outline_of(test_graph(LAYERS));
    go_to(outline, "b");
    assert_true(mt_outline_fold(outline));
    assert_string_equal(rows(outline), "x /m/l.0/(2) Reshape Cast Exp y");
    assert_true(mt_outline_fold(outline));
    assert_string_equal(selected(outline), "/m/(4)");
    assert_false(mt_outline_fold(outline));

    mt_row_sum sum = mt_outline_sum(outline, mt_outline_selected(outline));
    assert_int_equal(sum.by_dtype[MT_F32], 3);
    assert_int_equal(sum.by_dtype[MT_F16], 1);
    assert_int_equal(sum.weight_bytes, 64);

    assert_true(mt_outline_open(outline));
    assert_true(mt_outline_open(outline));
    assert_string_equal(selected(outline), "Relu");
}

static void a_module_is_one_fold_whatever_cuts_it(void **state)
{
    (void)state;
    mt_outline *outline = outline_of(
        test_graph("input x f32[2]; /p/a: a = Relu(x); /q/a: b = Neg(x); Cast_7: h = Cast(a) to=f16\n"
                   "/p/b: c = Exp(h); /q/b: d = Abs(b); output c; output d"));
    go_to(outline, "a");
    assert_true(mt_outline_fold(outline));
    assert_string_equal(rows(outline), "x Neg /p/(3) Abs c d");
}

static const char QUANTISED[] =
    "input x f32[2,2]; weight w i8[2,2] 1; weight s f32[] 0.5; weight z i8[] 0\n"
    "dw: f = DequantizeLinear(w, s, z); /m/first: a = Relu(x); q: c = QuantizeLinear(a, s, z)\n"
    "dq: d = DequantizeLinear(c, s, z); /m/product: y = MatMul(d, f); output y";

static void quantisers_have_no_rows_and_edges_pass_them(void **state)
{
    (void)state;
    const mt_graph *graph = test_graph(QUANTISED);
    mt_outline *outline = outline_of(graph);
    assert_string_equal(rows(outline), "x Relu MatMul y");
    go_to(outline, "a");
    assert_int_equal(mt_outline_consumers(test_arena(), outline).items[0].id,
                     test_value(graph, "y")->producer);
    go_to(outline, "y");
    assert_int_equal(mt_outline_producers(test_arena(), outline).items[0].id,
                     test_value(graph, "a")->producer);
    assert_true(mt_outline_fold(outline));
    assert_string_equal(rows(outline), "x /m/(5) y");
    assert_int_equal(mt_outline_first_node(outline, outline->rows[1]), test_value(graph, "a")->producer);
    assert_string_equal(rows(outline_of(test_plan(graph, "add-output c")->result)),
                        "x Relu QuantizeLinear DequantizeLinear MatMul y c");
}

static void a_family_is_one_row_until_it_is_entered(void **state)
{
    (void)state;
    mt_outline *outline = outline_of(
        test_graph("input k0 f32; input k1 f32; input x f32; input k2 f32; input k3 f32; input k4 f32\n"
                   "input k5 f32; input k6 f16; y = Add(x, k3); output y"));
    assert_string_equal(rows(outline), "k0 x k6 Add y");
    assert_int_equal(mt_outline_ports(test_arena(), outline, outline->rows[0]).count, 6);
    assert_int_equal(mt_outline_consumers(test_arena(), outline).count, 1);
    go_to(outline, "k3");
    assert_string_equal(selected(outline), "k3");
    assert_true(mt_outline_fold(outline));
    assert_string_equal(selected(outline), "k0");
}

static void everything_folds_a_level_at_a_time(void **state)
{
    (void)state;
    mt_outline *outline = outline_of(test_graph(LAYERS));
    assert_true(mt_outline_fold_all(outline, true));
    assert_string_equal(rows(outline), "x /m/l.0/(2) /m/l.1/(2) Exp y");
    assert_true(mt_outline_fold_all(outline, true));
    assert_false(mt_outline_fold_all(outline, true));
    assert_string_equal(rows(outline), "x /m/(4) Exp y");
    assert_true(mt_outline_fold_all(outline, false));
    assert_true(mt_outline_fold_all(outline, false));
    assert_string_equal(rows(outline), "x MatMul Relu Reshape Cast Exp y");
}

static void a_peek_opens_folds_only_for_a_while(void **state)
{
    (void)state;
    const mt_graph *graph = test_graph(LAYERS);
    mt_outline *outline = outline_of(graph);
    mt_outline_fold_all(outline, true);
    mt_outline_select(outline, 1);
    mt_spot from = outline->spot;
    mt_outline_go(outline, mt_spot_of_value(outline, test_value(graph, "d")->id), true);
    assert_string_equal(rows(outline), "x /m/l.0/(2) Reshape Cast Exp y");
    mt_outline_return(outline, from);
    assert_string_equal(rows(outline), "x /m/l.0/(2) /m/l.1/(2) Exp y");
    assert_int_equal(outline->cursor, 1);
}

static void bodies_and_functions_are_entered_and_left(void **state)
{
    (void)state;
    mt_outline *outline = outline_of(test_graph(BRANCHES));
    assert_string_equal(rows(outline), "c x If then_branch else_branch Square y");
    mt_outline_select(outline, 4);
    assert_true(mt_outline_open(outline));
    assert_string_equal(rows(outline), "Abs e");
    assert_true(mt_outline_leave(outline));
    assert_string_equal(selected(outline), "else_branch");
    go_to(outline, "y");
    assert_true(mt_outline_open(outline));
    assert_string_equal(rows(outline), "a Mul b");
    assert_true(mt_outline_leave(outline));
    assert_string_equal(selected(outline), "Square");
    assert_false(mt_outline_leave(outline));
}

static const char *filtered(mt_outline *outline, const char *line)
{
    mt_words words = {0};
    mt_filter filter;
    mt_error err;
    assert_int_equal(mt_words_split(test_arena(), line, &words, &err), MT_OK);
    if (mt_filter_parse(test_arena(), words, &filter, &err) != MT_OK)
        return mt_arena_strdup(test_arena(), err.message);
    mt_outline_set_filter(outline, filter);
    return rows(outline);
}

static void filters_meet_every_term(void **state)
{
    (void)state;
    mt_outline *outline = outline_of(test_graph(LAYERS));
    assert_string_equal(filtered(outline, "dtype:fp16"), "Cast Exp");
    assert_string_equal(filtered(outline, "op:matmul,Re* !l.1"), "MatMul Relu");
    assert_string_equal(filtered(outline, "name:/m/*/act"), "Relu");
    assert_string_equal(filtered(outline, "finding:narrow-sensitive-op"), "");
    mt_outline_set_findings(outline, test_check(outline->index->graph, MT_UNKNOWN));
    assert_string_equal(rows(outline), "Exp");
    assert_contains(filtered(outline, "dtype:f17"), "'f17' is not a type");
    assert_contains(filtered(outline, "size:3"), "cannot filter by 'size'");
    assert_string_equal(filtered(outline_of(test_graph(BRANCHES)), "op:Neg"), "If then_branch else_branch");
}

static void a_preview_keeps_removed_nodes_in_place(void **state)
{
    (void)state;
    const mt_graph *graph = test_graph(LAYERS);
    mt_outline *outline = outline_of(graph);
    mt_outline_show(outline, test_plan(graph, "bypass /m/l.0/act")->result, graph);
    assert_contains(rows(outline), "MatMul -Relu ");
    mt_outline_show(outline, test_plan(graph, "autocast")->result, graph);
    assert_contains(rows(outline), "~Exp +Cast y");
    mt_outline_show(outline, graph, NULL);
    assert_string_equal(rows(outline), "x MatMul Relu Reshape Cast Exp y");
}

static void the_selection_stays_on_its_node_across_snapshots(void **state)
{
    (void)state;
    const mt_graph *graph = test_graph(LAYERS);
    mt_outline *outline = outline_of(graph);
    go_to(outline, "y");
    mt_outline_show(outline, test_plan(graph, "set-precision /m/l.0/mul --to f16")->result, NULL);
    assert_string_equal(selected(outline), "Exp");
    mt_outline_show(outline, graph, NULL);
    go_to(outline, "b");
    mt_outline_show(outline, test_plan(graph, "bypass /m/l.0/act")->result, NULL);
    mt_outline_show(outline, graph, NULL);
    assert_string_equal(selected(outline), "Relu");
}

static void assert_as_fresh(const mt_outline *updated)
{
    mt_outline *fresh = outline_of(updated->index->graph);
    fresh->fold_depth = updated->fold_depth;
    fresh->scope = updated->scope;
    mt_outline_build(fresh);
    assert_string_equal(rows(updated), rows(fresh));
    assert_int_equal(updated->hidden_count, fresh->hidden_count);
    assert_int_equal(updated->member_count, fresh->member_count);
    assert_memory_equal(updated->members, fresh->members, fresh->member_count * sizeof(mt_node_id));
    for (uint32_t row = 0; row < fresh->row_count; row++)
        assert_int_equal(updated->rows[row].first, fresh->rows[row].first);
    for (mt_node_id id = 0; id < updated->node_capacity; id++)
        assert_int_equal(mt_outline_row_of(updated, id), mt_outline_row_of(fresh, id));

    assert_int_equal(updated->index->count, fresh->index->count);
    for (uint32_t number = 0; number < fresh->index->count; number++)
        assert_int_equal(updated->index->numbers[updated->index->nodes[number]],
                         fresh->index->numbers[fresh->index->nodes[number]]);
    assert_memory_equal(updated->index->nodes, fresh->index->nodes, fresh->index->count * sizeof(mt_node_id));
    mt_row all = {.count = fresh->member_count};
    mt_row_sum got = mt_outline_sum(updated, all), want = mt_outline_sum(fresh, all);
    assert_memory_equal(got.by_dtype, want.by_dtype, sizeof want.by_dtype);
    assert_int_equal(got.weight_bytes, want.weight_bytes);
}

/* Goes through the steps and back, in each scope and at each depth of folds. */
static void follow_steps(const char *model, const char *const *steps, size_t count)
{
    const mt_graph **graphs = MT_NEW_ARRAY(test_arena(), const mt_graph *, count + 1);
    graphs[0] = test_graph(model);
    for (size_t step = 0; step < count; step++)
        graphs[step + 1] = test_plan(graphs[step], steps[step])->result;
    MT_EACH_SCOPE (scope, graphs[0]) {
        for (uint32_t depth = 0; depth <= 2; depth++) {
            mt_outline *outline = outline_of(graphs[0]);
            outline->scope = scope->id;
            outline->fold_depth = depth;
            mt_outline_build(outline);
            for (size_t move = 1; move <= 2 * count; move++) {
                mt_outline_show(outline, graphs[move <= count ? move : 2 * count - move], NULL);
                assert_as_fresh(outline);
            }
        }
    }
}

static void rows_that_follow_edits_equal_fresh_ones(void **state)
{
    static const char *const in_layers[] = {"set-precision /m/l.0/act --to f16",
                                            "rename head /m/l.1/head",
                                            "add-output b",
                                            "autocast",
                                            "rename /m/l.0/act /m/l.1/act",
                                            "bypass /m/l.1/act",
                                            "convert --to f16 --convert-io",
                                            "convert --to f32"};
    follow_steps(LAYERS, in_layers, MT_COUNT(in_layers));
    static const char *const in_branches[] = {"set-precision inner --to f16", "set-precision square --to f16",
                                              "inline-functions", "convert --to f16", "extract --to r"};
    follow_steps(BRANCHES, in_branches, MT_COUNT(in_branches));
    static const char *const on_quantisers[] = {"rename /m/first /n/first", "rename /m/product /n/product",
                                                "add-output c"};
    follow_steps(QUANTISED, on_quantisers, MT_COUNT(on_quantisers));
    static const char *const on_constants[] = {"float-constants"};
    follow_steps("input x f32[4]; s = Constant() value=i64[2]:2,2; t = Neg(x); y = Reshape(t, s); output y",
                 on_constants, MT_COUNT(on_constants));
    static const char *const out_of_order[] = {"sort", "prune"};
    follow_steps(
        "input x f32; input c bool[]; y = Neg(r); dead = Abs(x); r = If(c) then_branch={ t = Neg(x); "
        "output t } else_branch={ e = Abs(x); output e }; output y",
        out_of_order, MT_COUNT(out_of_order));
}

static void an_edit_changes_a_span_of_its_own_size(void **state)
{
    mt_text text = {.arena = test_arena()};
    mt_text_add(&text, "input v0 f32[2]; output v500;");
    for (int i = 0; i < 500; i++)
        mt_text_printf(&text, "n%d: v%d = Tanh(v%d);", i, i + 1, i);
    const mt_graph *graph = test_graph(mt_text_string(&text));
    mt_outline *outline = outline_of(graph);
    mt_number_span changed;
    assert_true(mt_index_follow(&outline->indexes, outline->index,
                                test_plan(graph, "set-precision n250 --to f16")->result, &changed));
    assert_in_range(changed.first, 248, 250);
    assert_in_range(changed.end, 253, 255);
}

static void edges_lead_to_each_row_once_and_to_hidden_nodes_last(void **state)
{
    (void)state;
    const mt_graph *graph = test_graph(LAYERS);
    mt_outline *outline = outline_of(graph);
    go_to(outline, "b");
    mt_spots readers = mt_outline_consumers(test_arena(), outline);
    assert_int_equal(readers.count, 2);
    assert_int_equal(readers.items[0].id, test_value(graph, "c")->producer);
    assert_int_equal(readers.items[1].id, test_value(graph, "s")->producer);

    outline = outline_of(test_graph(BRANCHES));
    go_to(outline, "r");
    assert_int_equal(mt_outline_producers(test_arena(), outline).count, 2); /* c, and x for both branches */
}

static const char *find(mt_outline *outline, const char *pattern, int again)
{
    mt_outline_search search = {0};
    snprintf(search.pattern, sizeof search.pattern, "%s", pattern);
    mt_search_begin(&search, outline, (mt_spot){0});
    for (;; again -= again > 0 ? 1 : -1) {
        while (!mt_search_continue(&search, outline, 1))
            continue;
        if (!mt_outline_go(outline, search.found, false) || !again)
            return search.found.kind ? selected(outline) : "nothing";
        mt_search_again(&search, outline, again < 0);
    }
}

static void search_reaches_every_depth_and_goes_round(void **state)
{
    (void)state;
    mt_outline *outline = outline_of(test_graph(BRANCHES));
    assert_string_equal(find(outline, "inn", 0), "Neg");
    assert_string_equal(find(outline, "mul", 0), "Mul");
    assert_string_equal(find(outline, "MUL", 0), "nothing");
    assert_string_equal(find(outline, "#2", 0), "Abs");
    outline = outline_of(test_graph(LAYERS));
    assert_string_equal(find(outline, "l.0", 1), "Relu");
    assert_string_equal(find(outline, "l.0", 2), "MatMul");
    assert_string_equal(find(outline, "l.0", -1), "Relu");
    assert_string_equal(find(outline, "d", 0), "Cast"); /* the value called d, before the node "head" */
    assert_string_equal(find(outline, "w", 0), "MatMul");
}

static void sieves_skip_blocks_and_lose_no_match(void **state)
{
    (void)state;
    mt_text model = {.arena = test_arena()};
    mt_text_add(&model, "input v0 f32[2]\n");
    for (int i = 1; i <= 2000; i++)
        mt_text_printf(&model, "Node%dx: v%d = Relu(v%d)\n", i, i, i - 1);
    mt_text_add(&model, "output v2000");
    mt_outline *outline = outline_of(test_graph(mt_text_string(&model)));
    mt_outline_search search = {0};
    while (mt_search_prepare(&search, outline))
        continue;
    for (int i = 1; i <= 2000; i++) {
        snprintf(search.pattern, sizeof search.pattern, "node%dx", i);
        mt_search_again(&search, outline, i % 2);
        assert_true(mt_search_continue(&search, outline, i % 100 == 55 ? 1000 : UINT32_MAX));
        assert_int_equal(mt_outline_row_of(outline, search.found.id), i);
    }
    mt_search_forget(&search);
}

static const char *picture(const mt_outline *outline, unsigned limit, uint32_t cursor, mt_edge_lanes *lanes)
{
    mt_text text = {.arena = test_arena()};
    mt_lanes_cover(lanes, outline, 0, outline->row_count, limit);
    for (uint32_t row = 0; row < outline->row_count; row++) {
        mt_lane_cell cells[2 * MT_MOST_LANES];
        mt_lanes_draw(lanes, row, cursor, "o", cells);
        for (unsigned cell = 0; cell + 1 < 2 * lanes->width; cell++)
            mt_text_add(&text, cells[cell].glyph);
        mt_text_add(&text, mt_lanes_row(lanes, row)->far_input ? "^\n" : "\n");
    }
    mt_arena_free(&lanes->arena);
    *lanes = (mt_edge_lanes){0};
    return mt_text_string(&text);
}

static void lanes_fork_and_join_and_light_the_selection(void **state)
{
    (void)state;
    const mt_outline *outline =
        outline_of(test_graph("input x f32[2]; a = Relu(x); b = Exp(a); y = Add(x, b); output y"));
    mt_edge_lanes lanes = {0};
    assert_string_equal(picture(outline, 4, MT_NO_ROW, &lanes), "o  \n├─o\n│ o\no─╯\no  \n");
    assert_string_equal(picture(outline, 4, 3, &lanes), "o  \n┣─o\n┃ o\no━┛\no  \n");
    assert_string_equal(picture(outline, 1, MT_NO_ROW, &lanes), "o\no\no\no^\no\n");
}

static void a_long_edge_takes_no_lane(void **state)
{
    (void)state;
    mt_text model = {.arena = test_arena()};
    mt_text_add(&model, "input v0 f32[2]\n");
    for (int i = 1; i <= MT_LONGEST_EDGE; i++)
        mt_text_printf(&model, "v%d = Relu(v%d)\n", i, i - 1);
    mt_text_printf(&model, "y = Add(v0, v%d); output y", MT_LONGEST_EDGE);
    mt_edge_lanes lanes = {0};
    const char *drawn = picture(outline_of(test_graph(mt_text_string(&model))), 4, MT_NO_ROW, &lanes);
    assert_null(strstr(drawn, "│"));
    assert_contains(drawn, "o\no^\no\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(shape_arithmetic_is_hidden_until_asked_for),
        cmocka_unit_test(folds_close_outwards_and_sum_their_nodes),
        cmocka_unit_test(a_module_is_one_fold_whatever_cuts_it),
        cmocka_unit_test(quantisers_have_no_rows_and_edges_pass_them),
        cmocka_unit_test(a_family_is_one_row_until_it_is_entered),
        cmocka_unit_test(everything_folds_a_level_at_a_time),
        cmocka_unit_test(a_peek_opens_folds_only_for_a_while),
        cmocka_unit_test(bodies_and_functions_are_entered_and_left),
        cmocka_unit_test(filters_meet_every_term),
        cmocka_unit_test(a_preview_keeps_removed_nodes_in_place),
        cmocka_unit_test(the_selection_stays_on_its_node_across_snapshots),
        cmocka_unit_test(rows_that_follow_edits_equal_fresh_ones),
        cmocka_unit_test(an_edit_changes_a_span_of_its_own_size),
        cmocka_unit_test(edges_lead_to_each_row_once_and_to_hidden_nodes_last),
        cmocka_unit_test(search_reaches_every_depth_and_goes_round),
        cmocka_unit_test(sieves_skip_blocks_and_lose_no_match),
        cmocka_unit_test(lanes_fork_and_join_and_light_the_selection),
        cmocka_unit_test(a_long_edge_takes_no_lane),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
