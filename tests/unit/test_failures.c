/* The first allocation or write fails, then the second, and so on until none does. Each failure must leave
 * the session and the folder as they were; under ASan, it must leak nothing either. */
#include "core/base/output.h"
#include "tests/unit/support/support.h"
#include "tui/commands/command.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#define MODEL                                                                                           \
    "opset 17; input x f32[1,32]; input c bool[]; weight w f32[32,32] 0.5 0.25; weight big f32[] 1e6;"  \
    "m = MatMul(x, w); s = local.Square(m);"                                                            \
    "y = If(c) then_branch={ t = Mul(s, big); output t f32[1,32] } else_branch={ e = Exp(s); output e " \
    "f32[1,32] };"                                                                                      \
    "output y f32[1,32]; function local.Square { input a; b = Mul(a, a); output b }"

static mt_session session;

static const char *model_path(void)
{
    mt_string bytes = test_model_bytes(MODEL);
    return test_write_file("model.onnx", bytes.chars, bytes.length);
}

static int open_session(void **state)
{
    mt_error err;
    return (int)mt_session_open(&session, model_path(), &err);
}

static int close_session(void **state)
{
    mt_session_close(&session);
    return 0;
}

static mt_status run_failing(const char *line, size_t (*arm)(size_t nth), size_t nth)
{
    mt_reply reply = {0};
    mt_error err;
    arm(nth);
    mt_status status = mt_run_line(&session, line, &reply, &err);
    arm(0);
    mt_reply_free(&reply);
    return status;
}

static void a_failed_open_keeps_the_open_model(void **state)
{
    const mt_graph *before = mt_session_graph(&session);
    const char *path = model_path();
    size_t nth = 1;
    for (mt_status status = MT_ERR_MEMORY; status != MT_OK; nth++) {
        assert_int_equal(status, MT_ERR_MEMORY);
        assert_ptr_equal(mt_session_graph(&session), before);
        mt_error err;
        mt_fail_allocation(nth);
        status = mt_session_open(&session, path, &err);
        mt_fail_allocation(0);
    }
    assert_true(nth > 100);
    assert_int_equal(mt_graph_node_count(mt_session_graph(&session)), 6);
}

static void a_failed_command_keeps_the_snapshot(void **state)
{
    static const char *const lines[] = {
        "info",
        "values --json",
        "check --target f16",
        "weights w",
        "apply convert --to f16",
        "apply autocast",
        "apply convert --to bf16",
        "apply inline-functions",
        "apply convert --to f32",
        "apply fp8-quantize",
        "diff @0",
    };
    for (size_t i = 0; i < MT_COUNT(lines); i++) {
        const mt_graph *before = mt_session_graph(&session);
        const char *described = test_describe(before);
        size_t steps = session.history.steps.count, nth = 1;
        for (mt_status status; (status = run_failing(lines[i], mt_fail_allocation, nth)) != MT_OK; nth++) {
            assert_int_equal(status, MT_ERR_MEMORY);
            assert_ptr_equal(mt_session_graph(&session), before);
            assert_int_equal(session.history.steps.count, steps);
        }
        assert_true(nth > 5);
        assert_string_equal(test_describe(before), described);
    }
}

/* Work that is too dear to repeat for each of its allocations fails at this many, spread over all of them. */
static size_t tries(void)
{
    const char *given = getenv("MANTISSA_TRIES");
    return given ? strtoul(given, NULL, 10) : 16;
}

static mt_status open_failing(const char *path, size_t nth, size_t *left)
{
    mt_error err;
    mt_fail_allocation(nth);
    mt_status status = mt_session_open(&session, path, &err);
    *left = mt_fail_allocation(0);
    return status;
}

static void a_worker_that_fails_to_read_keeps_the_open_model(void **state)
{
    mt_text text = {.arena = test_arena()};
    mt_text_add(&text, "input v0 f32[1]; output v0;");
    for (int i = 0; i < 5000; i++) /* several batches */
        mt_text_printf(&text, "v%d = Neg(v%d);", i + 1, i);
    mt_string bytes = test_model_bytes(mt_text_string(&text));
    const char *path = test_write_file("long.onnx", bytes.chars, bytes.length);
    size_t left = 0;
    assert_int_equal(open_failing(path, SIZE_MAX, &left), MT_OK);
    const mt_graph *before = mt_session_graph(&session);
    for (size_t all = SIZE_MAX - left, i = 0; i < 4 * tries(); i++) {
        assert_int_equal(open_failing(path, 1 + all * i / (4 * tries() + 1), &left), MT_ERR_MEMORY);
        assert_ptr_equal(mt_session_graph(&session), before);
    }
}

/* *left is 0 if the failure came. */
static mt_status measure_failing(const char *line, size_t nth, size_t *left)
{
    mt_reply reply = {0};
    mt_error err;
    mt_fail_allocation(nth);
    mt_status status = mt_run_line(&session, line, &reply, &err);
    *left = mt_fail_allocation(0);
    mt_reply_free(&reply);
    return status;
}

static void a_failed_run_keeps_the_snapshot_and_the_measurement(void **state)
{
    if (!getenv("MANTISSA_ORT"))
        skip(); /* tests/run sets it */
    static const char *const lines[] = {"measure --as f16", "tune --to f16 --runs 6",
                                        "tune --to i8 --tolerance 1e-4 --runs 6"};
    for (size_t i = 0; i < MT_COUNT(lines); i++) {
        size_t left = 0;
        assert_int_equal(measure_failing(lines[i], SIZE_MAX, &left), MT_OK);
        mt_history_jump(&session.history, 0);
        const mt_graph *before = mt_session_graph(&session);
        const mt_measurement *measurement = session.measurement;
        size_t steps = session.history.steps.count;
        for (size_t all = SIZE_MAX - left, k = 0; k < tries(); k++) {
            size_t nth = 1 + all * k / tries();
            mt_status status = measure_failing(lines[i], nth, &left);
            if (left && k > tries() / 2)
                break; /* a second run may need a little less */
            if (status != MT_ERR_MEMORY)
                fail_msg("allocation %zu of `%s` failed, and it ended with status %d", nth, lines[i], status);
            assert_ptr_equal(mt_session_graph(&session), before);
            assert_ptr_equal(session.measurement, measurement);
            assert_int_equal(session.history.steps.count, steps);
            assert_int_equal(waitpid(-1, NULL, WNOHANG), -1); /* no child is left */
        }
    }
}

static size_t count_files(const char *folder)
{
    size_t count = 0;
    DIR *entries = opendir(test_path(folder));
    while (entries && readdir(entries))
        count++;
    if (entries)
        closedir(entries);
    return count - 2;
}

/* What the file's first weight is, having checked that all its data is there. */
static mt_dtype exported_type(const char *path)
{
    const mt_graph *graph = NULL;
    mt_error err;
    assert_int_equal(mt_onnx_open(path, &graph, &err), MT_OK);
    const mt_tensor *w = test_value(mt_graph_owned_by(test_arena(), graph), "w")->tensor;
    assert_null(w->problem);
    assert_true(mt_tensor_at(w, 0) == 0.5 && mt_tensor_at(w, 1023) == 0.25);
    return w->dtype;
}

static const char *export_line(const char *folder, const char *options)
{
    mkdir(test_path(folder), 0700);
    return mt_arena_printf(test_arena(), "export %s/out.onnx %s", test_path(folder), options);
}

static void a_failed_export_leaves_no_file(void **state)
{
    static size_t (*const arms[])(size_t) = {mt_fail_write, mt_fail_allocation};
    for (size_t i = 0; i < 2 * MT_COUNT(arms); i++) {
        const char *folder = mt_arena_printf(test_arena(), "fresh%zu", i),
                   *line = export_line(folder, i % 2 ? "--external-data" : "");
        size_t nth = 1;
        for (; run_failing(line, arms[i / 2], nth) != MT_OK && !count_files(folder); nth++)
            continue;
        assert_true(nth > 2);
        assert_int_equal(count_files(folder), 1 + i % 2); /* nothing, until it is all there */
        assert_int_equal(exported_type(mt_arena_printf(test_arena(), "%s/out.onnx", test_path(folder))),
                         MT_F32);
    }
}

static void a_model_and_its_weights_are_replaced_as_a_pair(void **state)
{
    const char *line = export_line("pair", "--external-data"), *path = test_path("pair/out.onnx");
    assert_int_equal(run_failing("apply convert --to f16", mt_fail_write, 0), MT_OK);
    size_t untouched = 0;
    for (size_t nth = 1; nth < 16; nth++) {
        mt_history_jump(&session.history, 0);
        assert_int_equal(run_failing(line, mt_fail_write, 0), MT_OK);
        size_t files = count_files("pair");
        mt_history_jump(&session.history, 1);
        mt_status status = run_failing(line, mt_fail_write, nth);
        if (exported_type(path) == MT_F32) {
            assert_int_equal(status, MT_ERR_IO);
            untouched++;
        }
        if (exported_type(path) == MT_F32 || status == MT_OK)
            assert_int_equal(count_files("pair"), files);
    }
    assert_in_range(untouched, 5, 14);
}

#define IN_SESSION(test) cmocka_unit_test_setup_teardown(test, open_session, close_session)

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_SESSION(a_failed_open_keeps_the_open_model),
        IN_SESSION(a_failed_command_keeps_the_snapshot),
        IN_SESSION(a_worker_that_fails_to_read_keeps_the_open_model),
        IN_SESSION(a_failed_run_keeps_the_snapshot_and_the_measurement),
        IN_SESSION(a_failed_export_leaves_no_file),
        IN_SESSION(a_model_and_its_weights_are_replaced_as_a_pair),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
