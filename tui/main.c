/* The program's entry: the screen, or one command with its output, progress and exit code. */
#include "core/base/progress.h"
#include "passes/measure/calibrate.h"
#include "tui/commands/command.h"
#include "tui/views/screen.h"

#include <errno.h>
#include <locale.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { EXIT_DONE, EXIT_NO, EXIT_COULD_NOT };
enum { QUIET_MS = 300 }; /* quicker work shows no progress */

static volatile sig_atomic_t stop_signal;

static struct {
    bool wanted, shown;
    struct timespec start;
} progress;

static void note_signal(int number)
{
    stop_signal = number;
}

/* The first signal cancels the command, which cleans up after itself; a second ends the program at once. */
static void catch_stop_signals(void)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
    struct sigaction action = {.sa_handler = note_signal, .sa_flags = (int)SA_RESETHAND}, before;
    for (size_t i = 0; i < MT_COUNT(numbers); i++)
        if (sigaction(numbers[i], NULL, &before) == 0 && before.sa_handler != SIG_IGN)
            sigaction(numbers[i], &action, NULL);
}

static void clear_progress(void)
{
    if (progress.shown)
        fprintf(stderr, "\r%60s\r", "");
    progress.shown = false;
}

static bool show_progress(void *context, const char *activity, uint64_t done, uint64_t total)
{
    (void)context;
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    long elapsed_ms =
        (now.tv_sec - progress.start.tv_sec) * 1000 + (now.tv_nsec - progress.start.tv_nsec) / 1000000;
    if (progress.wanted && elapsed_ms > QUIET_MS) {
        char share[8] = "...";
        if (total && done <= total)
            snprintf(share, sizeof share, " %.0f%%", 100.0 * (double)done / (double)total);
        int length = fprintf(stderr, "\r%.50s%s", activity, share);
        fprintf(stderr, "%*s", length < 60 ? 60 - length : 0, "");
        progress.shown = true;
    }
    return !stop_signal;
}

static void print_reply(mt_reply *reply)
{
    clear_progress();
    if (reply->text.length)
        fwrite(reply->text.chars, 1, reply->text.length, stdout);
    reply->text.length = 0;
    fflush(stdout);
}

static mt_status print_message(void *message, mt_error *err)
{
    (void)err;
    mt_scratch scratch;
    fprintf(stderr, "mantissa: %s\n", mt_printable(mt_scratch_open(&scratch), message));
    mt_scratch_close(&scratch);
    return MT_OK;
}

static int could_not(mt_error *err)
{
    mt_error second;
    clear_progress();
    if (mt_guard(print_message, err->message, &second) != MT_OK)
        fputs("mantissa: out of memory\n", stderr);
    return EXIT_COULD_NOT;
}

static int run_command(mt_session *session, const char *const *words, size_t count)
{
    catch_stop_signals();
    static mt_reply reply = {.flush = print_reply};
    mt_error err;
    mt_status status = mt_run_shell(session, words, count, &reply, &err);
    print_reply(&reply);
    if (stop_signal)
        raise(stop_signal);
    if (status == MT_OK && ferror(stdout))
        status = mt_fail(&err, MT_ERR_IO, "cannot write to standard output: %s", strerror(errno));
    return status != MT_OK ? could_not(&err) : reply.negative ? EXIT_NO : EXIT_DONE;
}

static int run_screen(mt_session *session, const char *path)
{
    mt_error err;
    if (path && mt_session_open(session, path, &err) != MT_OK)
        return could_not(&err);
    clear_progress();
    mt_observe((mt_observer){0});
    if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO)) {
        mt_error_set(&err, MT_ERR_USAGE,
                     "the screen needs a terminal. Without one, use `mantissa info MODEL`, `check`, `apply` "
                     "or `script`; `mantissa help` lists all commands");
        return could_not(&err);
    }
    return mt_screen_run(session, &err) == MT_OK ? EXIT_DONE : could_not(&err);
}

static bool looks_like_path(const char *word)
{
    return strpbrk(word, "./") || access(word, F_OK) == 0;
}

static bool is_pass(const char *word)
{
    const mt_pass *pass = NULL;
    mt_error ignored;
    return mt_pass_find(word, &pass, &ignored) == MT_OK;
}

int main(int argc, char **argv)
{
    static mt_session session; /* never closed: the system frees a large model faster than we could */
    setlocale(LC_CTYPE, "");   /* only that: numbers in scripts and JSON keep their point */
    signal(SIGXFSZ, SIG_IGN);  /* a file-size limit is then an ordinary failed write */
    progress.wanted = isatty(STDERR_FILENO);
    clock_gettime(CLOCK_MONOTONIC, &progress.start);
    mt_observe((mt_observer){.update = show_progress});
    mt_use_calibrator(mt_calibrate_by_running);

    const char **words = (const char **)argv + 1;
    size_t count = argc > 1 ? (size_t)argc - 1 : 0;
    if (!count)
        return run_screen(&session, NULL);
    if (strcmp(words[0], "--version") == 0 || strcmp(words[0], "-V") == 0)
        return puts("mantissa " MT_VERSION) < 0 ? EXIT_COULD_NOT : EXIT_DONE;
    if (strcmp(words[0], "--help") == 0 || strcmp(words[0], "-h") == 0)
        words[0] = "help";
    const mt_command *command = NULL;
    mt_error err;
    if (mt_command_find(words[0], &command, &err) == MT_OK)
        return run_command(&session, words, count);
    if (looks_like_path(words[0]) && count == 1)
        return run_screen(&session, words[0]);
    if (looks_like_path(words[0]))
        mt_error_set(&err, MT_ERR_USAGE,
                     "the command comes first: mantissa COMMAND MODEL [ARGS]; `mantissa help` lists them");
    else if (count == 1 && !mt_word_is_option(words[0]) && !is_pass(words[0]))
        mt_error_prefix(&err, "%s: no such file", words[0]);
    return could_not(&err);
}
