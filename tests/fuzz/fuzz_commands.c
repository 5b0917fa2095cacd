/* Any text as a script: each line is split, completed and run. A first line "# NAME" opens that example.
 *
 * Commands write files, so they run in a folder of their own and no word can name a path out of it. */
#include "tests/fuzz/target.h"
#include "tui/commands/complete.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

enum { MOST_LINES = 24 };

static const char *const examples[] = {"ported-block", "block-bf16", "classifier-fp8", "cnn-opset8",
                                       "encoder"};

/* The first two start the runtime, as does calibration with --inputs; `script` would run lines unconfined. */
static const char *const never_run[] = {"measure", "tune", "script"};

typedef struct {
    const uint8_t *data;
    size_t size;
    mt_session session;
    mt_reply reply;
} trial;

/* Without a slash or two dots, a word can only name the current folder or something in it. */
static const char *confined(mt_arena *arena, const char *word)
{
    char *copy = mt_arena_strdup(arena, word);
    for (char *at = copy; *at; at++)
        if (*at == '/' || *at == '~' || (at[0] == '.' && at[1] == '.'))
            *at = '?'; /* which still matches it in a glob */
    return copy;
}

static bool may_run(const mt_words *words)
{
    for (size_t i = 0; i < MT_COUNT(never_run); i++)
        if (strcmp(words->items[0], never_run[i]) == 0)
            return false;
    for (size_t i = 0; i < words->count; i++)
        if (strncmp(words->items[i], "--in", 4) == 0)
            return false;
    return true;
}

static void only_parse(mt_arena *arena, const mt_words *words)
{
    mt_error err;
    mt_args args = {0};
    const mt_command *command;
    if (mt_command_find(words->items[0], &command, &err) != MT_OK)
        return;
    const mt_param *lists[] = {mt_command_common_params, mt_command_output_params, command->params, NULL};
    mt_args_parse(arena, command->name, lists, words->items + 1, words->count - 1, &args, &err);
}

/* Recipes depend on this. */
static void check_quoting(mt_arena *arena, const char *word)
{
    mt_error err;
    mt_words back = {0};
    const char *line = mt_arena_printf(arena, "x %s", mt_quote(arena, word));
    if (mt_words_split(arena, line, &back, &err) != MT_OK || back.count != 2 ||
        strcmp(back.items[1], word) != 0)
        fuzz_fault("a quoted word does not read back", line);
}

static void run_words(trial *t, const mt_words *words)
{
    mt_error err = {0};
    const mt_graph *before = mt_session_graph(&t->session);
    if (mt_run_words(&t->session, words->items, words->count, &t->reply, &err) != MT_OK) {
        if (!err.message[0])
            fuzz_fault("a failure names no cause", words->items[0]);
        if (mt_session_graph(&t->session) != before)
            fuzz_fault("a failed command changed the snapshot", err.message);
    }
    if (strchr(mt_text_string(&t->reply.text), '\x1b'))
        fuzz_fault("an escape code reached the reply", words->items[0]);
    mt_reply_free(&t->reply);
    t->reply = (mt_reply){0};
}

static void try_line(trial *t, mt_arena *arena, const char *line)
{
    mt_error err;
    mt_words words = {0};
    mt_line_usage(arena, NULL, line);
    mt_complete(arena, &t->session, NULL, confined(arena, line));
    if (mt_words_split(arena, line, &words, &err) != MT_OK || !words.count)
        return;
    for (size_t i = 0; i < words.count; i++) {
        check_quoting(arena, words.items[i]);
        words.items[i] = confined(arena, words.items[i]);
    }
    if (may_run(&words))
        run_words(t, &words);
    else
        only_parse(arena, &words);
}

static mt_status run_script(void *context, mt_error *err)
{
    trial *t = context;
    mt_scratch scratch;
    mt_arena *arena = mt_scratch_open(&scratch);
    char *rest = mt_arena_strndup(arena, (const char *)t->data, t->size);

    const char *example = examples[0];
    for (size_t i = 0; i < MT_COUNT(examples); i++)
        if (strncmp(rest, "# ", 2) == 0 && strncmp(rest + 2, examples[i], strlen(examples[i])) == 0)
            example = examples[i];
    if (mt_session_open(&t->session, mt_arena_printf(arena, "%s/%s.onnx", MT_EXAMPLES, example), err) !=
        MT_OK)
        fuzz_fault(example, err->message);

    for (int i = 0; rest && i < MOST_LINES; i++)
        try_line(t, arena, strsep(&rest, "\n"));
    mt_scratch_close(&scratch);
    return MT_OK;
}

static void empty_current_folder(void)
{
    DIR *folder = opendir(".");
    if (!folder)
        fuzz_fault("cannot list", "the temporary folder");
    for (const struct dirent *entry = readdir(folder); entry; entry = readdir(folder))
        unlink(entry->d_name);
    closedir(folder);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    /* Two levels, so that what is written beside "." stays inside too. */
    char folder[] = "/tmp/mantissa-fuzz-XXXXXX";
    int home = open(".", O_RDONLY);
    if (home < 0 || !mkdtemp(folder) || chdir(folder) != 0 || mkdir("work", 0700) != 0 || chdir("work") != 0)
        fuzz_fault("cannot enter", folder);

    mt_error err;
    trial t = {.data = data, .size = size};
    mt_guard(run_script, &t, &err);
    mt_reply_free(&t.reply);
    mt_session_close(&t.session);

    empty_current_folder();
    if (chdir(folder) != 0 || rmdir("work") != 0 || fchdir(home) != 0 || rmdir(folder) != 0)
        fuzz_fault("something was left in", folder);
    close(home);
    return 0;
}
