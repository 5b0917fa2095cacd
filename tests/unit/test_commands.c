/* The command language: words, arguments, NODES, the frame around passes, scripts, completion and the
 * journal. */
#include "core/base/output.h"
#include "core/graph/build.h"
#include "passes/select.h"
#include "passes/sequence.h"
#include "tests/unit/support/support.h"
#include "tui/commands/complete.h"
#include "tui/commands/journal.h"

#include <stdlib.h>
#include <string.h>

#define MODEL                                                                                             \
    "input x f16[2]; /a/exp: e = Exp(x); 'odd, \"name*': s = Sin(x); c = Cos(x); /a/sum: y = Add(e, s); " \
    "/b/sum: z = Add(y, c); output z f16[2]"

static mt_session session;

static int open_session(void **state)
{
    mt_string bytes = test_model_bytes(MODEL);
    mt_error err;
    setenv("XDG_STATE_HOME", test_path("state"), 1);
    return (int)mt_session_open(&session, test_write_file("model.onnx", bytes.chars, bytes.length), &err);
}

static int close_session(void **state)
{
    mt_session_close(&session);
    return 0;
}

/* The reply's text, or the error's. */
static const char *run(const char *line, mt_status expected)
{
    mt_reply reply = {0};
    mt_error err = {0};
    mt_status status = mt_run_line(&session, line, &reply, &err);
    const char *text =
        mt_arena_strdup(test_arena(), status == MT_OK ? mt_text_string(&reply.text) : err.message);
    mt_reply_free(&reply);
    if (status != expected)
        fail_msg("`%s` gave status %d: %s", line, status, text);
    return text;
}

static const char *joined(mt_words words)
{
    mt_text text = {.arena = test_arena()};
    for (size_t i = 0; i < words.count; i++)
        mt_text_printf(&text, "<%s>", words.items[i]);
    return mt_text_string(&text);
}

static const char *split(const char *line)
{
    mt_words words;
    mt_error err;
    return mt_words_split(test_arena(), line, &words, &err) == MT_OK ? joined(words) : "refused";
}

static void words_are_split_like_a_shells(void **state)
{
    assert_string_equal(split("  a\t'b \\n' \"c\\n\\x41\"d '' e\\,f #3 # comment\r"),
                        "<a><b \\n><c\nAd><><e\\,f><#3>");
    assert_string_equal(split("#comment"), "");
    assert_string_equal(split("a 'b"), "refused");
    assert_string_equal(split("\"\\x00\""), "refused");
}

static void any_word_survives_quoting(void **state)
{
    static const char *const words[] = {"",   "#",   "plain",  "a b",        "it's",
                                        "\"", "a\\", "a\\n b", "\n\x1b\xff", "层 %s"};
    assert_string_equal(mt_printable(test_arena(), "no\xc2\xa0space"), "no\\xc2\\xa0space");
    for (size_t i = 0; i < MT_COUNT(words); i++)
        assert_string_equal(split(mt_arena_printf(test_arena(), "x %s", mt_quote(test_arena(), words[i]))),
                            mt_arena_printf(test_arena(), "<x><%s>", words[i]));
}

static void mistakes_are_named_and_change_nothing(void **state)
{
    static const char *const cases[][2] = {
        {"aply autocast", "did you mean 'apply'"},
        {"autocast", "is a pass"},
        {"apply autocats", "did you mean 'autocast'"},
        {"apply autocast --eahc", "did you mean '--each'"},
        {"apply autocast --only /a/epx", "did you mean '/a/exp'"},
        {"apply autocast --only Exp", "did you mean 'op:Exp'"},
        {"apply autocast --only #5", "the model has 5"},
        {"apply autocast --only /a/exp,", "empty term"},
        {"apply convert", "needs --to"},
        {"apply convert --to", "needs a value"},
        {"apply convert --to i8", "not 'i8'"},
        {"apply convert --to f16 --to f32", "twice"},
        {"apply raise-opset --to 2x", "whole number"},
        {"info extra", "one word too many"},
        {"check --ignore ded-node", "did you mean 'dead-node'"},
        {"apply --to f16 convert", "in this order: apply PASS"},
        {"export -", "standard output"},
        {"undo", "nothing to undo"},
        {"jump 9", "no step 9"},
    };
    for (size_t i = 0; i < MT_COUNT(cases); i++)
        assert_contains(run(cases[i][0], MT_ERR_USAGE), cases[i][1]);
    assert_int_equal(session.history.steps.count, 1);
}

static size_t count_selected(const char *nodes)
{
    mt_selection selection = {0};
    mt_error err;
    assert_int_equal(mt_select(test_arena(), mt_session_graph(&session), nodes, &selection, &err), MT_OK);
    return selection.nodes.count;
}

static void nodes_are_chosen_in_every_way(void **state)
{
    assert_int_equal(count_selected("/a/*"), 2);
    assert_int_equal(count_selected("op:Add, #2,/b/sum"), 3);
    assert_int_equal(count_selected("odd, \"name*"), 1);
    assert_int_equal(count_selected("value:c,e"), 2);
    const mt_graph *graph = mt_session_graph(&session);
    MT_EACH_NODE (node, graph) {
        const mt_node *found = NULL;
        mt_error err;
        const char *term = mt_node_term(test_arena(), graph, node);
        assert_int_equal(mt_select_node(test_arena(), graph,
                                        mt_arena_printf(test_arena(), "%s,%s", term, term), &found, &err),
                         MT_OK);
        assert_ptr_equal(found, node);
    }
}

static void a_recipe_replays_the_choice_of_sites(void **state)
{
    run("preview autocast", MT_OK);
    assert_int_equal(session.preview->sites.count, 3);
    mt_plan *plan = NULL;
    mt_error err;
    assert_int_equal(mt_plan_revise(session.preview, (const bool[]){false, true, true}, &plan, &err), MT_OK);
    mt_session_apply(&session, mt_plan_owned_by(test_arena(), plan));
    const char *chosen = test_describe(mt_session_graph(&session));
    assert_int_equal(test_count_op(mt_session_graph(&session), "Cast"), 2);
    run(mt_arena_printf(test_arena(), "recipe %s", test_path("steps")), MT_OK);
    run("undo", MT_OK);
    run(mt_arena_printf(test_arena(), "script %s", test_path("steps")), MT_OK);
    assert_int_equal(session.history.current, 2);
    assert_string_equal(test_describe(mt_session_graph(&session)), chosen);
}

static void a_recipe_names_the_nodes_that_were_typed_as_numbers(void **state)
{
    run("apply autocast --only '#0, #2,op:Sin'", MT_OK);
    assert_contains(run("recipe -", MT_OK), "\napply autocast --only /a/exp,value:c,op:Sin\n");
    run("undo", MT_OK);
    run("apply rename /b/sum z --node", MT_OK);
    run("apply rename #4 last", MT_OK);
    assert_contains(run("recipe -", MT_OK), "\napply rename value:z last\n");
}

static const char *run_script(const char *text, mt_status expected)
{
    return run(mt_arena_printf(test_arena(), "script %s", test_write_file("script", text, strlen(text))),
               expected);
}

static void scripts_are_read_as_people_save_them(void **state)
{
    assert_contains(run_script("\xEF\xBB\xBF# note\r\n\r\n  apply autocast # widen\r\n:undo\rredo", MT_OK),
                    "redone");
    assert_contains(run_script("info\r\n\r\nbogus\r\nundo", MT_ERR_USAGE),
                    "line 3: there is no command 'bogus'");
    assert_int_equal(session.history.current, 1);
    assert_contains(run_script("\xFF\xFEi", MT_ERR_USAGE), "UTF-16");
    assert_contains(run_script(mt_arena_printf(test_arena(), "script %s", test_path("script")), MT_ERR_LIMIT),
                    "line 1");
}

static void a_script_stops_where_the_answer_is_no(void **state)
{
    assert_contains(run_script("check --fail-on note\napply autocast", MT_OK), "line 1: the answer is no");
    assert_int_equal(session.history.steps.count, 1);
}

static void a_failed_export_takes_the_step_back(void **state)
{
    run(mt_arena_printf(test_arena(), "apply autocast -o %s", test_path("absent/out.onnx")), MT_ERR_IO);
    assert_int_equal(session.history.steps.count, 1); /* the pass did not even run */
    mt_fail_write(1);
    run(mt_arena_printf(test_arena(), "apply autocast -o %s", test_path("out.onnx")), MT_ERR_IO);
    assert_int_equal(session.history.current, 0);
    assert_contains(run(mt_arena_printf(test_arena(), "recipe %s", session.path), MT_ERR_USAGE),
                    "the opened model");
}

static mt_status break_types(mt_rewrite *rw, mt_error *err)
{
    const mt_node *sum = mt_value_producer(rw->graph, test_value(rw->graph, "y"));
    if (mt_site_at(rw, sum, "widen one operand only"))
        mt_edit_set_input(rw->edit, sum->id, 0,
                          mt_build_cast(rw->edit, mt_edit_before(rw->edit, sum->id), sum->inputs[0], MT_F32));
    return MT_OK;
}

static void a_pass_that_would_add_an_error_fails(void **state)
{
    mt_plan *plan = NULL;
    mt_error err;
    const mt_pass faulty = {.name = "faulty", .run = break_types};
    assert_int_equal(mt_plan_make(mt_session_graph(&session), &faulty, &(mt_args){0}, &plan, &err),
                     MT_ERR_MODEL);
    assert_contains(err.message, "type-mismatch");
    assert_null(plan);
}

static const char *completed(const char *line)
{
    mt_completion completion = mt_complete(test_arena(), &session, NULL, line);
    return mt_arena_printf(test_arena(), "%.*s%s", (int)completion.start, line, completion.common);
}

static void the_prompt_completes_every_kind_of_word(void **state)
{
    assert_string_equal(completed("app"), "apply ");
    assert_string_equal(completed("apply decomp"), "apply decompose-scalar ");
    assert_string_equal(completed("apply convert --ke"), "apply convert --keep ");
    assert_string_equal(completed("apply convert --to b"), "apply convert --to bf16 ");
    assert_string_equal(completed("apply convert --to=b"), "apply convert --to=bf16 ");
    assert_string_equal(completed("apply autocast --only /b/sum,/a/e"),
                        "apply autocast --only /b/sum,/a/exp ");
    assert_string_equal(completed("apply autocast --only op:S"), "apply autocast --only op:Sin ");
    assert_string_equal(completed("apply autocast --only od"),
                        "apply autocast --only \"odd\\\\, \\\"name\\\\*\" ");
    assert_string_equal(completed("check --ignore dead"), "check --ignore dead-node ");
    assert_string_equal(completed("nonsense x"), "nonsense x");
    assert_contains(completed(mt_arena_printf(test_arena(), "diff %s", test_path("mod"))), "/model.onnx ");
    assert_string_equal(joined(mt_complete(test_arena(), &session, NULL, "re").candidates),
                        "<recipe><redo><report>");
    assert_contains(mt_line_usage(test_arena(), NULL, "preview convert --t"), "preview convert --to");
}

static void unexported_steps_are_offered_back_for_the_same_file_only(void **state)
{
    mt_error err;
    run("apply autocast --each", MT_OK);
    mt_journal journal = {0};
    mt_journal_open(&journal, &session);
    assert_int_equal(mt_journal_update(&journal, &session, &err), MT_OK);
    assert_int_equal(mt_session_open(&session, session.path, &err), MT_OK);
    mt_journal_open(&journal, &session);
    assert_string_equal(joined(journal.offer), "<apply autocast --each>");
    mt_string other = test_model_bytes("input x f16; y = Exp(x); output y");
    assert_int_equal(
        mt_session_open(&session, test_write_file("model.onnx", other.chars, other.length), &err), MT_OK);
    mt_journal_open(&journal, &session);
    assert_int_equal(journal.offer.count, 0);
    mt_journal_close(&journal);
}

static void every_row_of_the_tables_is_explained(void **state)
{
    for (size_t i = 0; mt_command_at(i); i++)
        assert_contains(run(mt_arena_printf(test_arena(), "%s --help", mt_command_at(i)->name), MT_OK),
                        "usage: ");
    for (size_t i = 0; mt_pass_at(i); i++)
        assert_contains(run(mt_arena_printf(test_arena(), "apply %s --help", mt_pass_at(i)->name), MT_OK),
                        "--leave");
    for (size_t i = 0; mt_rule_at(i); i++)
        assert_true(strlen(run(mt_arena_printf(test_arena(), "rules %s", mt_rule_at(i)->id), MT_OK)) > 150);
}

#define IN_SESSION(test) cmocka_unit_test_setup_teardown(test, open_session, close_session)

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_SESSION(words_are_split_like_a_shells),
        IN_SESSION(any_word_survives_quoting),
        IN_SESSION(mistakes_are_named_and_change_nothing),
        IN_SESSION(nodes_are_chosen_in_every_way),
        IN_SESSION(a_recipe_replays_the_choice_of_sites),
        IN_SESSION(a_recipe_names_the_nodes_that_were_typed_as_numbers),
        IN_SESSION(scripts_are_read_as_people_save_them),
        IN_SESSION(a_script_stops_where_the_answer_is_no),
        IN_SESSION(a_failed_export_takes_the_step_back),
        IN_SESSION(a_pass_that_would_add_an_error_fails),
        IN_SESSION(the_prompt_completes_every_kind_of_word),
        IN_SESSION(unexported_steps_are_offered_back_for_the_same_file_only),
        IN_SESSION(every_row_of_the_tables_is_explained),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
