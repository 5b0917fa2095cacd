/* The `:` and `/` prompts. libedit is a hidden editing engine: it gets a private pseudo-terminal, without
 * which it turns editing off, and takes its characters from us, while curses reads the keys and draws the
 * line. */
#include "tui/views/prompt.h"
#include "tui/commands/complete.h"
#include "tui/commands/journal.h"
#include "tui/views/screen.h"
#include "tui/views/terminal.h"

#include <errno.h>
#include <fcntl.h>
#include <histedit.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <wchar.h>

enum { REMEMBERED_LINES = 500 };

typedef struct mt_editor {
    EditLine *engine;
    HistoryW *history;
    FILE *nowhere;
    int master, slave;

    mt_arena arena; /* of the last line and its file, until it is saved */
    const wchar_t *unsaved;
    const char *unsaved_path;

    /* For the line being asked: */
    mt_app *app;
    const char *start, *reported;
    void (*changed)(mt_app *app, const char *line);
    bool cancelled;
} mt_editor;

static const char *narrow(mt_arena *arena, const wchar_t *from, const wchar_t *to)
{
    mt_text text = {.arena = arena};
    for (; from < to; from++) {
        char bytes[5];
        mt_utf8_encode(*from == '\n' ? ' ' : (uint32_t)*from,
                       bytes); /* Ctrl-R puts its pattern on a second line */
        mt_text_add(&text, bytes);
    }
    return mt_text_string(&text);
}

static wchar_t *widen(mt_arena *arena, const char *text)
{
    wchar_t *wide = MT_NEW_ARRAY(arena, wchar_t, strlen(text) + 1);
    for (size_t i = 0; *text; i++)
        wide[i] = (wchar_t)mt_char_next(&text);
    return wide;
}

static void replace_from(mt_editor *editor, size_t start, const char *text)
{
    mt_arena *arena = &editor->app->work;
    el_wdeletestr(editor->engine, (int)wcslen(widen(arena, editor->app->prompt.before + start)));
    if (*text)
        el_winsertstr(editor->engine, widen(arena, text));
}

/* The first Tab completes as far as is certain and lists the candidates; the next ones go through them. */
static mt_status complete(void *context, mt_error *err)
{
    (void)err;
    mt_editor *editor = context;
    mt_app *app = editor->app;
    mt_prompt *prompt = &app->prompt;
    if (prompt->candidates.count) {
        prompt->candidate = prompt->candidate % prompt->candidates.count + 1;
        replace_from(editor, prompt->completed_from, prompt->candidates.items[prompt->candidate - 1]);
        return MT_OK;
    }
    mt_completion completion = mt_complete(&app->work, app->session, &mt_screen_commands, prompt->before);
    if (completion.total)
        replace_from(editor, completion.start, completion.common);
    if (completion.total > 1) {
        prompt->candidates = completion.candidates;
        prompt->candidate_total = completion.total;
        prompt->completed_from = completion.start;
    }
    return MT_OK;
}

static mt_status read_line(void *context, mt_error *err)
{
    (void)err;
    mt_editor *editor = context;
    mt_app *app = editor->app;
    mt_prompt *prompt = &app->prompt;
    mt_app_sync(app);
    const char *start = editor->start;
    editor->start = "";
    if (*start)
        el_winsertstr(editor->engine, widen(&app->work, start));

    prompt->before = prompt->after = "";
    prompt->usage = NULL;
    mt_arena_free(&prompt->arena);
    const LineInfoW *info = el_wline(editor->engine);
    prompt->before = narrow(&prompt->arena, info->buffer, info->cursor);
    prompt->after = narrow(&prompt->arena, info->cursor, info->lastchar);
    const char *line = narrow(&prompt->arena, info->buffer, info->lastchar);
    if (prompt->sign == ':')
        prompt->usage = mt_line_hint(&prompt->arena, app->session, prompt->before);
    if (prompt->sign == ':' && !prompt->usage)
        prompt->usage = mt_line_usage(&prompt->arena, &mt_screen_commands, line);
    if (editor->changed && strcmp(line, editor->reported) != 0) {
        editor->reported = mt_arena_strdup(&app->work, line);
        editor->changed(app, editor->reported);
    }
    return MT_OK;
}

/* 0 for a key that libedit should not see. */
static wchar_t emacs_key(mt_key key)
{
    static const mt_key translations[][2] = {
        {MT_KEY_UP, MT_CTRL('P')},        {MT_KEY_DOWN, MT_CTRL('N')},   {MT_KEY_LEFT, MT_CTRL('B')},
        {MT_KEY_RIGHT, MT_CTRL('F')},     {MT_KEY_HOME, MT_CTRL('A')},   {MT_KEY_END, MT_CTRL('E')},
        {MT_KEY_BACKSPACE, MT_CTRL('H')}, {MT_KEY_DELETE, MT_CTRL('D')}, {MT_KEY_ENTER, '\n'},
    };
    for (size_t i = 0; i < MT_COUNT(translations); i++)
        if (translations[i][0] == key)
            return (wchar_t)translations[i][1];
    bool known = key >= ' ' ? key < MT_KEY_UP : strchr("ABDEFKNPRTUWY", (int)key + '@') != NULL;
    return known ? (wchar_t)key : 0;
}

/* libedit's source of characters. Nothing may unwind through its frames, hence the guards. */
static int next_character(EditLine *engine, wchar_t *out)
{
    mt_editor *editor;
    el_wget(engine, EL_CLIENTDATA, &editor);
    mt_app *app = editor->app;
    mt_prompt *prompt = &app->prompt;
    for (*out = editor->cancelled ? '\n' : 0; !*out;) {
        mt_app_try(app, read_line, editor);
        mt_key key = mt_app_next_key(app);
        if (key == MT_KEY_TAB && prompt->sign == ':') {
            mt_app_try(app, complete, editor);
            continue;
        }
        prompt->candidates.count = prompt->candidate = 0;
        if (key == MT_CTRL('Z'))
            mt_terminal_suspend();
        editor->cancelled = key == MT_KEY_ESC || key == MT_CTRL('C') || key == MT_KEY_HANGUP ||
                            (key == MT_KEY_BACKSPACE && !*prompt->before && !*prompt->after);
        *out = editor->cancelled ? '\n' : emacs_key(key);
    }
    return 1;
}

static wchar_t *no_prompt(EditLine *engine)
{
    (void)engine;
    static wchar_t empty[1];
    return empty;
}

static void free_editor(mt_editor *editor)
{
    if (editor->engine)
        el_end(editor->engine);
    if (editor->history)
        history_wend(editor->history);
    if (editor->nowhere)
        fclose(editor->nowhere);
    if (editor->slave >= 0)
        close(editor->slave);
    if (editor->master >= 0)
        close(editor->master);
    mt_arena_free(&editor->arena);
    free(editor);
}

/* NULL, with errno set, if the system refuses something. */
static mt_editor *new_editor(void)
{
    mt_editor *editor = mt_calloc(1, sizeof *editor);
    editor->master = posix_openpt(O_RDWR | O_NOCTTY);
    bool unlocked = editor->master >= 0 && grantpt(editor->master) == 0 && unlockpt(editor->master) == 0;
    const char *name = unlocked ? ptsname(editor->master) : NULL;
    int slave = editor->slave = name ? open(name, O_RDWR | O_NOCTTY | O_CLOEXEC) : -1;
    FILE *nowhere = editor->nowhere = slave >= 0 ? fopen("/dev/null", "r+") : NULL;
    editor->history = nowhere ? history_winit() : NULL;
    editor->engine =
        editor->history ? el_init_fd("mantissa", nowhere, nowhere, nowhere, slave, slave, slave) : NULL;
    if (!editor->engine) {
        int cause = errno;
        free_editor(editor);
        errno = cause;
        return NULL;
    }
    EditLine *engine = editor->engine;
    el_wset(engine, EL_EDITOR, L"emacs");
    el_wset(engine, EL_SIGNAL, 0);
    el_wset(engine, EL_PROMPT, no_prompt);
    el_wset(engine, EL_CLIENTDATA, editor);
    el_wset(engine, EL_GETCFN, next_character);
    el_wset(engine, EL_HIST, history_w, editor->history);
    el_wset(engine, EL_BIND, L"^W", L"ed-delete-prev-word", NULL);
    el_wset(engine, EL_BIND, L"^D", L"ed-delete-next-char", NULL);
    el_wset(engine, EL_BIND, L"^R", L"em-inc-search-prev", NULL);
    HistEventW event;
    history_w(editor->history, &event, H_SETSIZE, REMEMBERED_LINES);
    history_w(editor->history, &event, H_SETUNIQUE, 1);
    return editor;
}

/* Read afresh for each line, so that two screens at once share one history. Without a file it lasts the run.
 */
static void load_history(mt_editor *editor, const char *path)
{
    HistEventW event;
    if (path && access(path, R_OK | W_OK) != 0 && errno != ENOENT)
        return;
    if (path) {
        history_w(editor->history, &event, H_CLEAR);
        history_w(editor->history, &event, H_LOAD, path);
    }
}

void mt_prompt_save(mt_prompt *prompt)
{
    mt_editor *editor = prompt->editor;
    if (!editor || !editor->unsaved)
        return;
    HistEventW event;
    load_history(editor, editor->unsaved_path);
    if (history_w(editor->history, &event, H_ENTER, editor->unsaved) >= 0 && editor->unsaved_path)
        history_w(editor->history, &event, H_SAVE, editor->unsaved_path);
    editor->unsaved = NULL;
    mt_arena_free(&editor->arena);
}

const char *mt_prompt_ask(mt_app *app, char sign, const char *text,
                          void (*changed)(mt_app *app, const char *line))
{
    mt_prompt *prompt = &app->prompt;
    if (!prompt->editor && !(prompt->editor = new_editor())) {
        mt_app_say(app, MT_BAD, "The prompt needs a pseudo-terminal: %s", strerror(errno));
        return NULL;
    }
    mt_editor *editor = prompt->editor;
    const char *path = mt_user_path(&app->work, MT_FOLDER_STATE, sign == ':' ? "commands" : "searches");
    mt_prompt_save(prompt);
    load_history(editor, path);
    editor->app = app;
    editor->start = text;
    editor->reported = "";
    editor->changed = changed;
    editor->cancelled = false;

    prompt->sign = sign;
    int length = 0;
    const wchar_t *typed = el_wgets(editor->engine, &length);
    prompt->sign = 0;
    prompt->candidates.count = 0;
    if (editor->cancelled || !typed)
        return NULL;
    while (length > 0 && (typed[length - 1] == '\n' || (sign == ':' && typed[length - 1] == ' ')))
        length--;
    const char *line = narrow(&app->work, typed, typed + length);
    if (*line) {
        editor->unsaved_path = path ? mt_arena_strdup(&editor->arena, path) : NULL;
        editor->unsaved = widen(&editor->arena, line);
    }
    return line;
}

void mt_prompt_close(mt_prompt *prompt)
{
    mt_prompt_save(prompt);
    if (prompt->editor)
        free_editor(prompt->editor);
    mt_arena_free(&prompt->arena);
    *prompt = (mt_prompt){0};
}
