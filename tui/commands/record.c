/* `record`: runs the user's program with python/recorder.py as its sitecustomize. */
#include "core/base/path.h"
#include "tui/commands/table.h"

#include <errno.h>
#include <ftw.h>
#include <inttypes.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { USUAL_CALLS = 32, MOST_OPEN_FOLDERS = 4, EXIT_OF_SIGNAL = 128 };

extern char **environ; /* NOLINT(readability-redundant-declaration): not every system's headers have it */

static const unsigned char recorder[] = {
#include "recorder.inc"
};

static const int forwarded[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2};
static volatile sig_atomic_t program; /* its process id, while it runs */

static mt_status make_folder(mt_arena *arena, const char *path, mt_error *err)
{
    const char *parent = mt_path_folder(arena, path);
    if (access(parent, F_OK) != 0 && errno == ENOENT && strlen(parent) < strlen(path))
        MT_TRY(make_folder(arena, parent, err));
    if ((mkdir(path, 0777) != 0 && errno != EEXIST) ||
        access(mt_arena_printf(arena, "%s/.", path), X_OK) != 0)
        return mt_fail(err, MT_ERR_IO, "cannot make the folder %s: %s", path, strerror(errno));
    return MT_OK;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    remove(path);
    return 0;
}

static void remove_home(void *home)
{
    nftw(home, remove_entry, MOST_OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
}

/* A folder with the recorder in it, which lasts as long as `arena`. */
static mt_status make_home(mt_arena *arena, const char **out, mt_error *err)
{
    const char *chosen = getenv("TMPDIR"), *temporary = chosen ? mt_path_resolve(arena, chosen) : NULL;
    temporary = temporary && !strchr(temporary, ':') ? temporary : "/tmp"; /* it goes into PYTHONPATH */
    char *home = mt_arena_printf(arena, "%s/mantissa-record-XXXXXX", temporary);
    if (!mkdtemp(home))
        return mt_fail(err, MT_ERR_IO, "cannot make a folder in %s: %s", temporary, strerror(errno));
    mt_arena_own(arena, remove_home, home);
    FILE *file = fopen(mt_arena_printf(arena, "%s/sitecustomize.py", home), "w");
    bool written = file && fwrite(recorder, sizeof recorder, 1, file) == 1;
    if ((file && fclose(file) != 0) || !written)
        return mt_fail(err, MT_ERR_IO, "cannot write in %s: %s", home, strerror(errno));
    *out = home;
    return MT_OK;
}

static mt_status prepare(const mt_call *call, mt_arena *arena, const char **home, mt_error *err)
{
    int64_t calls = mt_args_int(call->args, "--calls", USUAL_CALLS);
    if (calls < 1)
        return mt_fail(err, MT_ERR_USAGE, "--calls must be 1 or more");
    const char *given = mt_args_text(call->args, "-o");
    MT_TRY(make_folder(arena, given, err));
    const char *folder = mt_path_resolve(arena, given), *others = getenv("PYTHONPATH");
    if (!folder || access(folder, W_OK) != 0)
        return mt_fail(err, MT_ERR_IO, "cannot write in %s: %s", given, strerror(errno));
    MT_TRY(make_home(arena, home, err));
    if (setenv("PYTHONPATH", others && *others ? mt_arena_printf(arena, "%s:%s", *home, others) : *home, 1) ||
        setenv("MANTISSA_RECORD_FOLDER", folder, 1) ||
        setenv("MANTISSA_RECORD_CALLS", mt_arena_printf(arena, "%" PRId64, calls), 1))
        mt_unwind(MT_ERR_MEMORY);
    return MT_OK;
}

/* A terminal's signals reach the program by themselves; those that a process sent may be for us alone. */
static void forward(int number, siginfo_t *info, void *context)
{
    (void)context;
    int saved = errno;
    if (program && (info->si_pid || number == SIGHUP) && info->si_pid != program)
        kill(program, number);
    errno = saved;
}

static mt_status run_program(mt_words words, int *status, mt_error *err)
{
    sigset_t held, before, defaults;
    sigemptyset(&held);
    for (size_t i = 0; i < MT_COUNT(forwarded); i++)
        sigaddset(&held, forwarded[i]);
    sigemptyset(&defaults);
    sigaddset(&defaults, SIGXFSZ); /* which main ignores */
    signal(SIGCHLD, SIG_DFL);      /* or there would be no status to wait for */
    sigprocmask(SIG_BLOCK, &held, &before);

    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &before);
    posix_spawnattr_setsigdefault(&attributes, &defaults);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    pid_t child;
    int failure =
        posix_spawnp(&child, words.items[0], NULL, &attributes, (char *const *)words.items, environ);
    posix_spawnattr_destroy(&attributes);

    program = failure ? 0 : child;
    for (size_t i = 0; program && i < MT_COUNT(forwarded); i++)
        sigaction(forwarded[i], &(struct sigaction){.sa_sigaction = forward, .sa_flags = SA_SIGINFO}, NULL);
    sigprocmask(SIG_SETMASK, &before, NULL);
    if (failure)
        return mt_fail(err, MT_ERR_IO, "cannot run '%s': %s%s", words.items[0], strerror(failure),
                       strstr(words.items[0], ".py") ? "; put `python` before it" : "");
    while (waitpid(child, status, 0) < 0 && errno == EINTR)
        continue;
    program = 0;
    return MT_OK;
}

/* From the state that the recorder keeps. */
static void sum_up(const mt_call *call, const char *home)
{
    json_t *state = json_load_file(mt_arena_printf(call->arena, "%s/state.json", home), 0, NULL);
    json_t *models = json_object_get(state, "models");
    for (void *at = json_object_iter(models); at; at = json_object_iter_next(models, at)) {
        const json_t *model = json_object_iter_value(at);
        const char *folder = json_string_value(json_object_get(model, "folder"));
        mt_say(call->reply, "mantissa: kept %zu of %lld calls in %s",
               json_array_size(json_object_get(model, "kept")),
               (long long)json_integer_value(json_object_get(model, "calls")), folder ? folder : "?");
    }
    if (json_array_size(json_object_get(state, "problems")))
        mt_say(call->reply, "mantissa: %s/problems.txt lists what could not be saved",
               mt_args_text(call->args, "-o"));
    else if (!json_object_size(models))
        mt_say(call->reply,
               "mantissa: nothing was recorded: no Python that heeds PYTHONPATH ran an ONNX Runtime session");
    json_decref(state);
    fputs(mt_text_string(&call->reply->text), stderr);
}

static _Noreturn void end_as(int status)
{
    if (WIFEXITED(status))
        exit(WEXITSTATUS(status));
    setrlimit(RLIMIT_CORE, &(struct rlimit){0}); /* ours would replace the program's */
    signal(WTERMSIG(status), SIG_DFL);
    raise(WTERMSIG(status));
    exit(EXIT_OF_SIGNAL + WTERMSIG(status));
}

static mt_status run_record(const mt_call *call, mt_error *err)
{
    mt_words words = mt_args_all(call->arena, call->args, "COMMAND");
    MT_PUSH(call->arena, words, NULL);
    mt_scratch scratch;
    const char *home = NULL;
    int ended = 0;
    mt_status status = prepare(call, mt_scratch_open(&scratch), &home, err);
    if (status == MT_OK)
        status = run_program(words, &ended, err);
    if (status == MT_OK && isatty(STDERR_FILENO))
        sum_up(call, home);
    mt_scratch_close(&scratch);
    if (status == MT_OK)
        end_as(ended);
    return status;
}

const mt_command mt_command_record = {
    .name = "record",
    .summary = "Run a Python program, and save what it feeds ONNX Runtime",
    .help =
        "Put `--` before COMMAND. Each model gets a folder, FOLDER/STEM, named after its file, with an .npz "
        "for "
        "each call that is kept: give that folder to `measure` or `tune` as --inputs. The first call is "
        "kept, "
        "and the others are spread over the whole run, up to --calls and 2 GiB for each model. Files that "
        "are "
        "there already stay.\n"
        "It sees `run`, `run_async`, `run_with_ort_values` and I/O binding, in subprocesses too. What cannot "
        "be saved is listed in FOLDER/problems.txt.\n"
        "The program's streams and exit code pass through, so there is no JSON. If standard error is a "
        "terminal, a summary follows there.",
    .params =
        (const mt_param[]){
            {"-o", MT_ARG_PATH, "FOLDER", "where to save the calls", .required = true},
            {"--calls", MT_ARG_INT, "N", "the most calls to keep for each model (32)"},
            {"COMMAND", MT_ARG_TEXT, .help = "the program and its arguments", .required = true,
             .repeats = true},
            {0},
        },
    .needs_no_model = true,
    .needs_shell = true,
    .run = run_record,
};
