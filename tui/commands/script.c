/* `script` and `recipe`. */
#include "tui/commands/script.h"

#include "core/base/output.h"
#include "core/base/path.h"
#include "core/base/progress.h"
#include "tui/commands/recipe_fits.h"
#include "tui/commands/table.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

enum { LARGEST_SCRIPT = 64 << 20, DEEPEST_SCRIPT = 16, POLL_MILLISECONDS = 30 };

static void close_descriptor(void *descriptor)
{
    close(*(int *)descriptor);
}

/* A named pipe may keep us waiting for ever, so the wait shows as progress, which can be cancelled. */
static bool read_to_end(mt_text *text, int descriptor)
{
    char block[4096];
    while (text->length <= LARGEST_SCRIPT) {
        if (descriptor != STDIN_FILENO) {
            mt_progress("Waiting for the script", 0, 0);
            if (poll(&(struct pollfd){.fd = descriptor, .events = POLLIN}, 1, POLL_MILLISECONDS) <= 0)
                continue;
        }
        ssize_t got = read(descriptor, block, sizeof block);
        if (got > 0)
            mt_text_add_bytes(text, block, (size_t)got);
        else if (got == 0 || errno != EAGAIN || descriptor == STDIN_FILENO)
            return got == 0;
    }
    return true;
}

static mt_status read_all(mt_text *text, const char *path, mt_error *err)
{
    bool is_named = strcmp(path, "-") != 0;
    int descriptor = is_named ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : STDIN_FILENO;
    mt_cleanup closer;
    mt_cleanup_push(&closer, close_descriptor, &descriptor);
    bool whole = descriptor >= 0 && read_to_end(text, descriptor);
    mt_status status = whole ? MT_OK : mt_fail(err, MT_ERR_IO, "%s: %s", path, strerror(errno));
    mt_cleanup_pop(&closer, is_named && descriptor >= 0);
    return status;
}

mt_status mt_script_read(mt_arena *arena, const char *path, mt_words *lines, mt_error *err)
{
    mt_text text = {.arena = arena};
    MT_TRY(read_all(&text, path, err));
    const char *at = mt_text_string(&text);
    if (strncmp(at, "\xFF\xFE", 2) == 0 || strncmp(at, "\xFE\xFF", 2) == 0)
        return mt_fail(err, MT_ERR_USAGE, "%s is saved as UTF-16; save it as UTF-8", path);
    if (strlen(at) != text.length)
        return mt_fail(err, MT_ERR_USAGE, "%s is not a script: it is not UTF-8 text (it holds a NUL byte)",
                       path);
    if (text.length > LARGEST_SCRIPT)
        return mt_fail(err, MT_ERR_LIMIT, "%s is beyond the limit of 64 MiB for a script", path);
    *lines = (mt_words){0};
    while (*at) {
        at += strncmp(at, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0; /* on any line: scripts get joined with cat */
        size_t length = strcspn(at, "\r\n");
        MT_PUSH(arena, *lines, mt_arena_strndup(arena, at, length));
        at += length;
        at += *at == '\r';
        at += *at == '\n';
    }
    return MT_OK;
}

/* It cannot count as a blank: a name in a recipe may hold one. */
void mt_script_explain(const char *line, mt_error *err)
{
    if (err->status == MT_ERR_USAGE && strstr(line, "\xC2\xA0"))
        mt_error_prefix(err, "its no-break spaces do not separate words");
}

/* Each line has a reply of its own, so that a long script's memory does not add up. */
static mt_status run_line(const mt_call *call, const char *line, json_t *steps, mt_error *err)
{
    mt_reply *outer = call->reply;
    const char *start = line + strspn(line, " \t");
    if (!*start || *start == '#')
        return MT_OK;
    mt_reply inner = {.json = mt_json_object(steps, NULL)};
    mt_json_text(inner.json, "line", line);
    mt_scratch scratch;
    mt_status status = mt_run_line(call->session, start + (*start == ':'), &inner, err);
    *mt_scratch_open(&scratch) = inner.arena;
    outer->negative |= inner.negative;
    if (inner.outcome == MT_DID_PREVIEW)
        outer->outcome = MT_DID_PREVIEW;
    else if (!call->session->preview)
        outer->outcome = MT_DID_ANSWER;
    if (!steps)
        mt_text_add(&outer->text, mt_text_string(&inner.text));
    mt_scratch_close(&scratch);
    if (outer->flush)
        outer->flush(outer);
    return status;
}

static mt_status run_lines(void *context, mt_error *err)
{
    const mt_call *call = context;
    const char *path = mt_args_text(call->args, "FILE"),
               *name = strcmp(path, "-") == 0 ? "standard input" : path;
    struct stat file;
    if (call->session->on_screen && (name != path || (stat(path, &file) == 0 && S_ISCHR(file.st_mode))))
        return mt_fail(err, MT_ERR_USAGE, "script: the screen is using standard input; name a file");
    mt_words lines;
    MT_TRY(mt_script_read(call->arena, path, &lines, err));
    json_t *steps = mt_json_array(call->reply->json, "steps");
    if (!lines.count)
        mt_say(call->reply, "%s is empty, so nothing was done to the model", name);
    for (size_t i = 0; i < lines.count; i++) {
        mt_progress("Running the script", i, lines.count);
        if (run_line(call, lines.items[i], steps, err) != MT_OK) {
            mt_script_explain(lines.items[i], err);
            mt_error_prefix(err, "%s, line %zu", name, i + 1);
            return err->status;
        }
        if (call->reply->negative) {
            mt_say(call->reply, "%s, line %zu: the answer is no, so the script stops here", name, i + 1);
            return MT_OK;
        }
    }
    const char *out = mt_args_text(call->args, "-o");
    return out ? mt_export_current(call, out, err) : MT_OK;
}

static mt_status run_script(const mt_call *call, mt_error *err)
{
    static unsigned depth;
    if (depth == DEEPEST_SCRIPT)
        return mt_fail(err, MT_ERR_LIMIT, "scripts run each other beyond the limit of %d deep",
                       DEEPEST_SCRIPT);
    depth++;
    mt_status status = mt_guard(run_lines, (void *)call, err);
    depth--;
    return status;
}

const mt_command mt_command_script = {
    .name = "script",
    .summary = "Run a file of commands, one on each line",
    .help = "It stops at the first line that fails, or whose answer is no, and exits with that line's code: "
            "a `check` before an `export` is a gate. Steps taken before that stay in the history.\n"
            "Words are split at blanks. '...' is literal, and \"...\" knows \\\", \\\\, \\n, \\t and \\xHH. "
            "A # begins a comment at the start of a line, or as a word of its own. Paths are relative to the "
            "working folder.\n"
            "JSON: `steps`, with each `line` and its command's own keys.",
    .params =
        (const mt_param[]){
            {"FILE", MT_ARG_PATH, .help = "the script; - is standard input", .required = true},
            {"-o", MT_ARG_PATH, "OUT", "export the result to OUT, if the script reaches its end",
             .use = MT_WRITES_MODEL},
            {"--external-data", MT_ARG_FLAG, NULL, "with -o: put the weights in OUT.data"},
            {"--verify", MT_ARG_FLAG, NULL, "with -o: write only if ONNX Runtime loads the result"},
            {"--force", MT_ARG_FLAG, NULL,
             "with -o: allow replacing the opened model, the script or an input"},
            {0}},
    .reads_no_weights = true,
    .run = run_script,
};

const char *mt_recipe_text(mt_arena *arena, const mt_session *session, mt_id_list path)
{
    mt_text text = {.arena = arena};
    mt_text_printf(&text, "# A mantissa recipe, made on %s.\n",
                   mt_printable(arena, mt_path_name(session->path)));
    mt_text_add(&text, "# To replay it: mantissa script MODEL FILE -o OUT\n");
    for (size_t i = 0; i < path.count; i++) {
        const mt_history_step *step = &session->history.steps.items[path.items[i]];
        mt_text_printf(&text, "\n# %s\n%s\n", mt_printable(arena, step->effect), step->command);
    }
    return mt_text_string(&text);
}

static mt_status run_recipe(const mt_call *call, mt_error *err)
{
    const mt_history *history = &call->session->history;
    mt_id_list taken = mt_history_path(call->arena, history, history->current);
    const char *path = mt_args_text(call->args, "FILE"),
               *text = mt_recipe_text(call->arena, call->session, taken);
    if (strcmp(path, "-") != 0)
        MT_TRY(mt_recipe_save_fits(call, path, taken, &text, err));
    size_t steps = taken.count;
    mt_json_count(call->reply->json, "steps", steps);
    mt_json_text(call->reply->json, "recipe", text);
    if (strcmp(path, "-") == 0) {
        mt_text_add(&call->reply->text, text);
        return MT_OK;
    }
    MT_TRY(mt_write_file(path, text, strlen(text), err));
    call->reply->outcome = MT_DID_WRITE;
    mt_say(call->reply, "wrote %s (%zu step%s)", path, steps, mt_plural(steps));
    return MT_OK;
}

const mt_command mt_command_recipe = {
    .name = "recipe",
    .summary = "Write the steps that lead to this snapshot as a script",
    .help = "Replayed on the same model, it gives the same bytes, with the same sites taken and left. Nodes "
            "are named, not numbered, wherever they or their results have a name of their own, so it also "
            "applies to a later export of the model.\n"
            "What `quantize --inputs` chose goes into FILE.1.fits, FILE.2.fits and so on, which the recipe "
            "names in place of the inputs. Those fit only the same weights.",
    .params = (const mt_param[]){{"FILE", MT_ARG_PATH, .help = "the script to write; - shows it",
                                  .required = true, .use = MT_WRITES},
                                 {"--force", MT_ARG_FLAG, NULL, "allow replacing a model or an input"},
                                 {0}},
    .needs_session = true,
    .reads_no_weights = true,
    .run = run_recipe,
};
