#include "tests/unit/support/support.h"

#include "core/base/output.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static mt_arena shared_arena;

static void free_shared_arena(void)
{
    mt_arena_free(&shared_arena);
}

mt_arena *test_arena(void)
{
    if (!shared_arena.bytes)
        atexit(free_shared_arena);
    return &shared_arena;
}

static void expect_ok(mt_status status, const mt_error *err, const char *doing)
{
    if (status != MT_OK)
        fail_msg("%s: %s", doing, err->message);
}

static const mt_graph *parse(mt_string bytes)
{
    const mt_graph *graph = NULL;
    mt_error err;
    expect_ok(mt_onnx_parse(bytes.chars, bytes.length, &graph, &err), &err, "reading");
    return mt_graph_owned_by(test_arena(), graph);
}

const mt_graph *test_graph(const char *text)
{
    return parse(test_model_bytes(text));
}

mt_string test_encode(const mt_graph *graph)
{
    mt_string bytes = {0};
    mt_error err;
    expect_ok(mt_onnx_encode(test_arena(), graph, &bytes, &err), &err, "encoding");
    return bytes;
}

const mt_value *test_value(const mt_graph *graph, const char *name)
{
    mt_id_list ids = mt_graph_values_named(test_arena(), graph, name);
    if (!ids.count)
        fail_msg("no value '%s' in: %s", name, test_describe(graph));
    return ids.count ? mt_graph_value(graph, ids.items[0]) : NULL;
}

size_t test_count_op(const mt_graph *graph, const char *op)
{
    size_t count = 0;
    MT_EACH_NODE (node, graph)
        count += strcmp(node->op, op) == 0;
    return count;
}

static mt_status make_plan(const mt_graph *graph, const char *line, mt_plan **plan, mt_error *err)
{
    mt_words words;
    MT_TRY(mt_words_split(test_arena(), line, &words, err));
    MT_TRY(mt_plan_from_words(graph, words.items, words.count, plan, err));
    mt_plan_owned_by(test_arena(), *plan);
    return MT_OK;
}

static const char *findings_text(const mt_findings *findings)
{
    mt_text text = {.arena = test_arena()};
    for (size_t i = 0; i < findings->list.count; i++) {
        const mt_finding *finding = &findings->list.items[i];
        mt_text_printf(&text, "%s %s at %u, %u: %s => %s\n", mt_severity_name(finding->severity),
                       finding->rule->id, finding->node, finding->value, finding->message,
                       finding->fix ? finding->fix : "");
    }
    return mt_text_string(&text);
}

static const mt_findings *updated(const mt_findings *previous, const mt_graph *graph, mt_dtype target)
{
    mt_findings *findings = NULL;
    mt_error err;
    mt_check_options options = {.target = target};
    expect_ok(mt_check_update(previous, graph, &options, &findings, &err), &err, "checking");
    return mt_findings_owned_by(test_arena(), findings);
}

void test_assert_findings_follow(const mt_graph *before, const mt_graph *after, mt_dtype target)
{
    const mt_findings *first = test_check(before, target), *second = updated(first, after, target);
    assert_string_equal(findings_text(second), findings_text(test_check(after, target)));
    assert_string_equal(findings_text(updated(second, before, target)), findings_text(first));
}

const mt_plan *test_plan(const mt_graph *graph, const char *line)
{
    mt_string before = test_encode(graph);
    mt_plan *plan = NULL;
    mt_error err;
    if (make_plan(graph, line, &plan, &err) != MT_OK) {
        fail_msg("%s: %s", line, err.message);
        abort();
    }
    mt_string after = test_encode(graph);
    assert_int_equal(after.length, before.length);
    assert_memory_equal(after.chars, before.chars, before.length);
    const mt_findings *reread = test_check(parse(test_encode(plan->result)), MT_UNKNOWN);
    if (reread->counts[MT_ERROR] > test_check(graph, MT_UNKNOWN)->counts[MT_ERROR])
        fail_msg("after `%s`: %s\n%s", line, reread->list.items[0].message, test_describe(plan->result));
    test_assert_findings_follow(graph, plan->result, MT_F16);
    return plan;
}

const mt_graph *test_apply(const mt_graph *graph, const char *line)
{
    const mt_graph *result = test_plan(graph, line)->result;
    if (result == graph)
        fail_msg("`%s` changed nothing in: %s", line, test_describe(graph));
    const mt_graph *again = test_plan(result, line)->result;
    if (again != result)
        fail_msg("a second `%s` changed\n%s\ninto\n%s", line, test_describe(result), test_describe(again));
    return result;
}

const char *test_refusal(const mt_graph *graph, const char *line)
{
    mt_plan *plan = NULL;
    mt_error err = {0};
    if (make_plan(graph, line, &plan, &err) == MT_OK)
        fail_msg("`%s` should have failed, but gave: %s", line, test_describe(plan->result));
    return mt_arena_strdup(test_arena(), err.message);
}

const mt_findings *test_check(const mt_graph *graph, mt_dtype target)
{
    return updated(NULL, graph, target);
}

const mt_finding *test_finding(const mt_findings *findings, const char *rule)
{
    for (size_t i = 0; i < findings->list.count; i++)
        if (strcmp(findings->list.items[i].rule->id, rule) == 0)
            return &findings->list.items[i];
    return NULL;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    return remove(path);
}

static void remove_folder(void *path)
{
    nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

const char *test_path(const char *name)
{
    static char *folder;
    if (!folder) {
        const char *temporary = getenv("TMPDIR");
        folder = mt_arena_printf(test_arena(), "%s/mantissa-test-XXXXXX", temporary ? temporary : "/tmp");
        assert_non_null(mkdtemp(folder));
        mt_arena_own(test_arena(), remove_folder, folder);
    }
    return mt_arena_printf(test_arena(), "%s/%s", folder, name);
}

const char *test_write_file(const char *name, const void *bytes, size_t size)
{
    const char *path = test_path(name);
    mt_error err;
    expect_ok(mt_write_file(path, bytes, size, &err), &err, "writing");
    return path;
}

void test_assert_contains(const char *text, const char *part, const char *file, int line)
{
    if (text && strstr(text, part))
        return;
    print_error("\"%s\" is not in \"%s\"\n", part, text ? text : "(null)");
    _fail(file, line);
}
