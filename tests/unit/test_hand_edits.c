#include "tests/unit/support/support.h"

static const char CHAIN[] =
    "input x f32[2]; weight k f32[] 2; scale: h = Mul(k, x); r: r = LeakyRelu(h) alpha=0.5\n"
    "y = Neg(r); output y f32[2]";

static const mt_graph *result(const char *model, const char *line)
{
    return test_plan(test_graph(model), line)->result;
}

static const char *after(const char *model, const char *line)
{
    return test_describe(test_apply(test_graph(model), line));
}

static const mt_node *maker(const mt_graph *graph, const char *value)
{
    return mt_value_producer(graph, test_value(graph, value));
}

static void rename_tells_nodes_from_values(void **state)
{
    assert_contains(test_describe(result(CHAIN, "rename h scaled")), "LeakyRelu(scaled)");
    assert_string_equal(maker(result(CHAIN, "rename scale twice"), "h")->name, "twice");
    assert_string_equal(maker(result(CHAIN, "rename #2 last"), "y")->name, "last");
    assert_string_equal(maker(result(CHAIN, "rename r z --node"), "r")->name, "z");
    assert_string_equal(maker(result(CHAIN, "rename r z --value"), "z")->name, "r");
    assert_contains(test_plan(test_graph(CHAIN), "rename x image")->notes.items[0], "callers");
}

static void set_attr_takes_its_kind_from_the_operator(void **state)
{
    const mt_graph *graph = test_apply(test_graph(CHAIN), "set-attr r alpha 2");
    assert_int_equal(mt_node_attr(maker(graph, "r"), "alpha")->kind, MT_ATTR_FLOAT);
    assert_int_equal(maker(test_apply(graph, "set-attr r alpha --remove"), "r")->attr_count, 0);
    assert_contains(after("input x f32[2,2]; y = Transpose(x); output y f32[2,2]", "set-attr #0 perm [0, 1]"),
                    "perm=[0,1]");
    assert_contains(after("input x f32[2]; y = Cast(x) to=f16; output y f16[2]", "set-attr #0 to bf16"),
                    "y:bf16");
}

static void set_attr_guesses_for_an_unknown_operator(void **state)
{
    static const struct {
        const char *line;
        mt_attr_kind kind;
    } cases[] = {
        {"set-attr #0 a -1", MT_ATTR_INT},
        {"set-attr #0 a 1,2.5", MT_ATTR_FLOATS},
        {"set-attr #0 a same", MT_ATTR_STRING},
        {"set-attr #0 a 1 --kind ints", MT_ATTR_INTS},
        {"set-attr #0 a p,q --kind strings", MT_ATTR_STRINGS},
    };
    const mt_graph *graph = test_graph("opset my 1; y = my.Op(); output y f32[2]");
    for (size_t i = 0; i < MT_COUNT(cases); i++)
        assert_int_equal(mt_node_attr(maker(test_apply(graph, cases[i].line), "y"), "a")->kind,
                         cases[i].kind);
}

static void set_value_keeps_the_type_and_every_digit(void **state)
{
    const mt_graph *graph = test_graph("c = Constant() value=i64[2]:1,2; output c i64[2]");
    const mt_tensor *tensor = test_value(test_apply(graph, "set-value c -9007199254740993"), "c")->tensor;
    assert_int_equal(tensor->dtype, MT_I64);
    assert_true(mt_tensor_int_at(tensor, 1) == -9007199254740993);
}

static void set_value_reaches_a_fill(void **state)
{
    const mt_graph *graph =
        test_graph("input s i64[1]; y = ConstantOfShape(s) value=f16[1]:1; output y f16[N]");
    const mt_attr *fill = mt_node_attr(maker(test_apply(graph, "set-value y -1e4"), "y"), "value");
    assert_true(mt_tensor_at(fill->tensor, 0) == -1e4);
    assert_contains(test_refusal(graph, "set-value y -1e9"), "65504");
    assert_contains(test_refusal(graph, "set-value y 1e-12"), "become 0");
}

static void set_io_type_casts_just_inside(void **state)
{
    const char *model = "input x f32[2]; y = Neg(x); z = Abs(y); output y f32[2]; output z f32[2]";
    assert_contains(after(model, "set-io-type x --to f16"), "x_f32:f32 = Cast(x)");
    const mt_graph *graph = test_apply(test_graph(model), "set-io-type y --to f16");
    assert_int_equal(mt_value_dtype(test_value(graph, "y")), MT_F16);
    assert_int_equal(mt_value_dtype(mt_node_input(graph, maker(graph, "z"), 0)), MT_F32);
}

static void set_io_type_raises_the_opset_for_a_new_type(void **state)
{
    const mt_graph *graph = test_apply(test_graph("opset 11; input x f32[2]; y = Neg(x); output y f32[2]"),
                                       "set-io-type x --to bf16");
    assert_int_equal(mt_scope_opset(graph, MT_MAIN, ""), 13);
}

static void insert_cast_rounds_and_casts_back(void **state)
{
    const mt_graph *graph = test_apply(test_graph(CHAIN), "insert-cast h --to f16");
    assert_int_equal(test_count_op(graph, "Cast"), 2);
    assert_int_equal(mt_value_dtype(test_value(graph, "r")), MT_F32);
    assert_contains(after(CHAIN, "insert-cast h --to f16 --direct"), "y:f16");
}

static void insert_cast_mends_a_mismatch_at_one_reader(void **state)
{
    const mt_graph *graph =
        test_apply(test_graph("input a f32[2]; input b f16[2]; add: y = Add(a, b); z = Neg(b)\n"
                              "output y f32[2]; output z f16[2]"),
                   "insert-cast b --to f32 --only add");
    assert_int_equal(test_count_op(graph, "Cast"), 1);
    assert_int_equal(test_check(graph, MT_UNKNOWN)->counts[MT_ERROR], 0);
    assert_string_equal(mt_node_input(graph, maker(graph, "z"), 0)->name, "b");
}

static void bypass_passes_the_data_on_and_keeps_output_names(void **state)
{
    assert_string_equal(test_describe(result(CHAIN, "bypass scale,op:Neg")),
                        "input x f32; y:f32 = LeakyRelu(x) alpha=0.5; output y f32");
    assert_contains(test_describe(result(CHAIN, "bypass scale,r,op:Neg")), "y:f32 = Identity(x)");
}

static void bypass_skips_a_node_whose_other_output_is_used(void **state)
{
    const mt_plan *plan = test_plan(
        test_graph("input x f32[2]; y, m = Dropout(x); output y f32[2]; output m bool[2]"), "bypass #0");
    assert_ptr_equal(plan->result, plan->base);
    assert_contains(plan->skipped.items[0].reason, "'m'");
}

static void bypass_changes_a_shape_only_when_told(void **state)
{
    const mt_graph *graph = test_graph("input x f32[2,3]; t = Transpose(x); y = Neg(t); output y f32[3,2]");
    assert_contains(test_plan(graph, "bypass #0")->skipped.items[0].reason, "[2,3] into [3,2]");
    graph = test_plan(graph, "bypass #0 --any-shape")->result;
    assert_string_equal(mt_shape_text(test_arena(), test_value(graph, "y")->declared), "[2,3]");
}

static void an_edit_that_makes_shapes_clash_is_refused(void **state)
{
    static const struct {
        const char *line, *reason;
    } cases[] = {
        {"set-attr #0 perm 0,1", "cannot be multiplied"},
        {"set-attr #0 perm 1,1", "each axis once"},
        {"bypass #0 --any-shape", "cannot be multiplied"},
        {"set-value b 1 --shape 3", "do not broadcast"},
        {"set-attr #3 axis 2", "an axis that its input lacks"},
    };
    const mt_graph *graph = test_graph("input x f32[2,3]; weight w f32[2,2] 1 2 3 4; weight b f32[2] 1 2; t "
                                       "= Transpose(x); h = MatMul(t, w); "
                                       "a = Add(h, b); y = Softmax(a); output y f32[3,2]");
    for (size_t i = 0; i < MT_COUNT(cases); i++)
        assert_contains(test_refusal(graph, cases[i].line), cases[i].reason);

    static const char *const words[] = {"set-value", "w", "1", "--shape", "2,5", "--allow-misfit"};
    mt_plan *first;
    mt_error err;
    assert_int_equal(mt_plan_from_words(graph, words, MT_COUNT(words), &first, &err), MT_OK);
    assert_contains(mt_plan_owned_by(test_arena(), first)->notes.items[0], "do not broadcast");
    assert_int_equal(test_finding(test_check(first->result, MT_UNKNOWN), "shape-mismatch")->severity,
                     MT_ERROR);
    test_assert_findings_follow(graph, first->result, MT_UNKNOWN);
    graph = test_apply(first->result, "set-value b 1 --shape 5");
    assert_int_equal(test_check(graph, MT_UNKNOWN)->counts[MT_ERROR], 0);
    assert_string_equal(mt_shape_text(test_arena(), test_value(graph, "y")->type), "[3,5]");
}

static void set_io_type_keeps_a_cast_that_truncates(void **state)
{
    const mt_graph *graph = test_graph("input x f32[2]; a = Neg(x); y = Cast(a) to=i64; output y i64[2]");
    assert_int_equal(test_count_op(test_apply(graph, "set-io-type y --to f32"), "Cast"), 2);
}

static void set_attr_refuses_what_only_looks_right(void **state)
{
    const mt_graph *graph = test_graph(
        "input x f32[2,2]; k: c = Constant() value_float=2.0; s: y = Softmax(x); z = Mul(y, c); output z");
    assert_contains(test_refusal(graph, "set-attr s axis float"), "not an integer");
    assert_contains(test_refusal(graph, "set-attr k value_floats 3"), "only one");
    assert_true(mt_tensor_at(test_value(test_apply(graph, "set-attr k value_float 3"), "c")->tensor, 0) == 3);
}

static void add_output_declares_the_value(void **state)
{
    const mt_graph *graph = test_apply(test_graph(CHAIN), "add-output h");
    assert_int_equal(mt_graph_scope(graph, MT_MAIN)->output_count, 2);
    assert_int_equal(mt_type_rank(test_value(graph, "h")->declared), 1);

    graph = test_graph("opset my 1; h = my.Op(); y = my.Op(h); output y f32[2]");
    assert_contains(test_refusal(graph, "add-output h"), "--type T --rank N");
    assert_int_equal(
        mt_type_rank(test_value(test_apply(graph, "add-output h --type f16 --rank 3"), "h")->type), 3);
}

static void extract_cuts_at_values_and_weights(void **state)
{
    assert_string_equal(after(CHAIN, "extract --from h --to r"),
                        "input h f32; r:f32 = LeakyRelu(h) alpha=0.5; output r f32");
    assert_string_equal(after(CHAIN, "extract --from k --to h"),
                        "input k f32; input x f32; h:f32 = Mul(k, x); output h f32");
}

static void bad_requests_say_why(void **state)
{
    static const struct {
        const char *line, *reason;
    } cases[] = {
        {"rename r z", "--node or --value"},
        {"rename scael z", "did you mean 'scale'"},
        {"rename h y", "already"},
        {"rename scale r", "already"},
        {"set-attr r alpah 1", "did you mean 'alpha'"},
        {"set-attr r alpha", "--remove"},
        {"set-attr r alpha much", "not a number"},
        {"set-attr r alpha 1e60", "range of f32"},
        {"set-attr r alpha 1 2", "one float"},
        {"set-value h 1", "not a weight"},
        {"set-value k 1 2", "1 element, not 2"},
        {"set-value k 1 --shape 1000,1000", "limit"},
        {"set-io-type h --to f16", "insert-cast"},
        {"insert-cast h --to c64", "no Cast"},
        {"insert-cast x --to bool --direct", "Mul"},
        {"bypass scael", "did you mean 'scale'"},
        {"extract", "--from"},
        {"extract --from y --to h", "depends on 'y'"},
    };
    const mt_graph *graph = test_graph(CHAIN);
    for (size_t i = 0; i < MT_COUNT(cases); i++)
        assert_contains(test_refusal(graph, cases[i].line), cases[i].reason);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rename_tells_nodes_from_values),
        cmocka_unit_test(set_attr_takes_its_kind_from_the_operator),
        cmocka_unit_test(set_attr_guesses_for_an_unknown_operator),
        cmocka_unit_test(set_value_keeps_the_type_and_every_digit),
        cmocka_unit_test(set_value_reaches_a_fill),
        cmocka_unit_test(set_io_type_casts_just_inside),
        cmocka_unit_test(set_io_type_raises_the_opset_for_a_new_type),
        cmocka_unit_test(insert_cast_rounds_and_casts_back),
        cmocka_unit_test(insert_cast_mends_a_mismatch_at_one_reader),
        cmocka_unit_test(bypass_passes_the_data_on_and_keeps_output_names),
        cmocka_unit_test(bypass_skips_a_node_whose_other_output_is_used),
        cmocka_unit_test(bypass_changes_a_shape_only_when_told),
        cmocka_unit_test(an_edit_that_makes_shapes_clash_is_refused),
        cmocka_unit_test(set_io_type_keeps_a_cast_that_truncates),
        cmocka_unit_test(set_attr_refuses_what_only_looks_right),
        cmocka_unit_test(add_output_declares_the_value),
        cmocka_unit_test(extract_cuts_at_values_and_weights),
        cmocka_unit_test(bad_requests_say_why),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
