/* The screen's own commands. */
#include "tui/views/commands.h"
#include "core/base/progress.h"
#include "tui/commands/journal.h"
#include "tui/views/actions.h"
#include "tui/views/run.h"
#include "tui/views/screen.h"
#include "tui/views/tensor.h"
#include "tui/views/terminal.h"

#include <string.h>

typedef struct {
    mt_call call; /* first, so that a command can get from it to the app */
    mt_app *app;
} screen_call;

static mt_app *app_of(const mt_call *call)
{
    return ((const screen_call *)call)->app;
}

static mt_status run_quit(const mt_call *call, mt_error *err)
{
    (void)err;
    mt_app *app = app_of(call);
    mt_app_quit(app);
    if (app->question && mt_args_has(call->args, "--force")) {
        mt_journal_drop(&app->journal);
        app->done = true;
    }
    return MT_OK;
}

void mt_app_opened(mt_app *app)
{
    mt_journal_open(&app->journal, app->session);
    mt_app_sync(app);
    mt_outline_fold_to_fit(&app->display.outline);
    mt_outline_select(&app->display.outline, 0);
    mt_app_show(app, MT_VIEW_GRAPH);
    if (app->journal.offer.count)
        app->question = MT_ASKING_RECOVERY;
}

static mt_status run_open(const mt_call *call, mt_error *err)
{
    mt_app *app = app_of(call);
    const char *path = mt_args_text(call->args, "MODEL");
    if (!path) {
        mt_app_show(app, MT_VIEW_PICKER);
        return MT_OK;
    }
    bool unexported = mt_app_has_model(app) && mt_session_unexported(app->session);
    if (unexported && !mt_args_has(call->args, "--force"))
        return mt_fail(err, MT_ERR_USAGE, "this snapshot is not exported; export it, or open with --force");
    mt_session opened = {.on_screen = true, .target = app->session->target, .backend = app->session->backend};
    MT_TRY(mt_session_open(&opened, path, err));
    mt_observe((mt_observer){0});
    if (unexported)
        mt_journal_drop(&app->journal);
    mt_app_clear_display(app);
    mt_session_close(app->session);
    *app->session = opened;
    mt_app_opened(app);
    return MT_OK;
}

static mt_status replay(void *context, mt_error *err)
{
    mt_app *app = context;
    const mt_words *steps = &app->journal.offer;
    size_t count = steps->count;
    if (!count)
        return mt_fail(err, MT_ERR_USAGE, "no steps are left from an earlier run");
    mt_history_jump(&app->session->history, 0);
    mt_session_set_preview(app->session, NULL);
    for (size_t i = 0; i < count; i++) {
        mt_reply reply = {0};
        mt_status status = mt_run_line(app->session, steps->items[i], &reply, err);
        mt_reply_free(&reply);
        MT_TRY(status);
    }
    MT_TRY(mt_journal_update(&app->journal, app->session, err)); /* before their old record goes */
    mt_journal_discard_offer(&app->journal);
    mt_app_say(app, MT_GOOD, "Recovered %zu step%s.%s", count, mt_plural(count),
               steps->count ? " Another run left steps too; :recover brings those." : "");
    return MT_OK;
}

void mt_app_recover(mt_app *app)
{
    mt_app_work(app, replay, app);
}

static mt_status run_recover(const mt_call *call, mt_error *err)
{
    return replay(app_of(call), err);
}

static mt_status run_filter(const mt_call *call, mt_error *err)
{
    mt_display *display = &app_of(call)->display;
    mt_words terms = mt_args_all(call->arena, call->args, "TERM");
    mt_filter filter;
    MT_TRY(mt_filter_parse(call->arena, terms, &filter, err));
    mt_outline_set_filter(&display->outline, (mt_filter){0});
    display->filter_text = NULL;
    mt_arena_free(&display->filter_arena);
    if (terms.count) {
        MT_TRY(mt_filter_parse(&display->filter_arena, terms, &filter, err));
        display->filter_text = mt_args_line(&display->filter_arena, call->args) + 1;
        mt_outline_set_filter(&display->outline, filter);
    }
    mt_app_show(app_of(call), MT_VIEW_GRAPH);
    return MT_OK;
}

static mt_status run_bind(const mt_call *call, mt_error *err)
{
    return mt_keymap_bind(&app_of(call)->keymap, mt_args_text(call->args, "KEY"),
                          mt_args_text(call->args, "ACTION"), err);
}

static mt_status run_theme(const mt_call *call, mt_error *err)
{
    (void)err;
    static const char *const names[] = {
        [MT_THEME_AUTO] = "auto",   [MT_THEME_DARK] = "dark", [MT_THEME_LIGHT] = "light",
        [MT_THEME_BASIC] = "basic", [MT_THEME_NONE] = "none",
    };
    for (size_t theme = 0; theme < MT_COUNT(names); theme++)
        if (strcmp(names[theme], mt_args_text(call->args, "NAME")) == 0)
            mt_canvas_use_theme((mt_theme)theme);
    mt_terminal_repaint();
    return MT_OK;
}

static mt_status run_glyphs(const mt_call *call, mt_error *err)
{
    (void)err;
    mt_canvas_use_ascii(strcmp(mt_args_text(call->args, "SET"), "ascii") == 0);
    return MT_OK;
}

static mt_status run_mouse(const mt_call *call, mt_error *err)
{
    (void)err;
    mt_terminal_use_mouse(strcmp(mt_args_text(call->args, "STATE"), "on") == 0);
    return MT_OK;
}

static mt_status run_tensor(const mt_call *call, mt_error *err)
{
    return mt_tensor_open_named(app_of(call), mt_args_text(call->args, "VALUE"), err);
}

static mt_status run_element(const mt_call *call, mt_error *err)
{
    return mt_tensor_go(app_of(call), mt_args_text(call->args, "INDEX"), err);
}

static mt_status run_save(const mt_call *call, mt_error *err)
{
    return mt_tensor_save(app_of(call), call, err);
}

static const mt_command tensor_command = {
    .name = "tensor",
    .summary = "Show the numbers of a weight or a measured value",
    .help = "As V does for the selected row. A computed value takes one more run, on the worst sample.",
    .params = (const mt_param[]){{"VALUE", MT_ARG_VALUE, .help = "its name", .required = true}, {0}},
    .run = run_tensor,
};

static const mt_command element_command = {
    .name = "element",
    .summary = "Go to an element of the tensor on show",
    .help = "A negative index counts from the end of its axis.\n\n  element 0,3,-1",
    .params = (const mt_param[]){{"INDEX", MT_ARG_TEXT, .help = "a number for each axis, with commas between",
                                  .required = true},
                                 {0}},
    .run = run_element,
};

static const mt_command save_command = {
    .name = "save",
    .summary = "Save the tensor on show for numpy",
    .help =
        "Writes all of the side that is shown: the model's numbers, the reference or the difference. Floats "
        "that numpy lacks become f32, and a difference is f64.",
    .params =
        (const mt_param[]){{"FILE", MT_ARG_PATH, .help = "a .npy file", .required = true, .use = MT_WRITES},
                           {"--force", MT_ARG_FLAG, .help = "replace a file that is in use"},
                           {0}},
    .run = run_save,
};

static const mt_command quit_command = {
    .name = "quit",
    .summary = "Leave the screen",
    .help = "Asks first if the snapshot is not exported. `q` is short for it.",
    .params =
        (const mt_param[]){{"--force", MT_ARG_FLAG, .help = "drop unexported steps without asking"}, {0}},
    .needs_no_model = true,
    .run = run_quit,
};

static const mt_command open_command = {
    .name = "open",
    .summary = "Open another model",
    .help = "Without a path, lists the models under the current folder.",
    .params = (const mt_param[]){{"MODEL", MT_ARG_PATH, .help = "an ONNX file"},
                                 {"--force", MT_ARG_FLAG, .help = "drop unexported steps"},
                                 {0}},
    .needs_no_model = true,
    .run = run_open,
};

static const mt_command recover_command = {
    .name = "recover",
    .summary = "Bring back the unexported steps of an earlier run",
    .help =
        "The screen offers this when it opens an unchanged file whose last run ended in a hang-up or a kill. "
        "The steps start from the model as opened, as a branch of the history.",
    .run = run_recover,
};

static const mt_command filter_command = {
    .name = "filter",
    .summary = "Show only the nodes that meet every term",
    .help =
        "A term is name:PART, op:TYPE, dtype:T or finding:WHAT, where WHAT is error, warning, note, any or a "
        "rule id. A bare word is part of a name, and names and operators may be globs. Commas give a choice, "
        "and ! before a term reverses it. Without terms, all nodes are shown again.\n\n"
        "  filter dtype:f32 op:MatMul,Gemm !lm_head",
    .params =
        (const mt_param[]){{"TERM", MT_ARG_TEXT, .help = "dtype:f32, op:MatMul, finding:error or name:attn",
                            .repeats = true},
                           {0}},
    .run = run_filter,
};

static const mt_command bind_command = {
    .name = "bind",
    .summary = "Give a key another meaning",
    .help = "The keys that never change cannot be bound, though their actions can be given more keys.\n\n"
            "  bind Ctrl-N down\n  bind F5 \":preview convert --to f16\"\n  bind D none",
    .params =
        (const mt_param[]){{"KEY", MT_ARG_TEXT, .help = "x, Ctrl-X, Space, PageUp, F5", .required = true},
                           {"ACTION", MT_ARG_TEXT, .help = "an action, a colon and a command line, or none",
                            .required = true},
                           {0}},
    .needs_no_model = true,
    .run = run_bind,
};

static const mt_command theme_command = {
    .name = "theme",
    .summary = "Choose the colours",
    .help =
        "auto reads on dark and light backgrounds alike; dark and light have more contrast on theirs; basic "
        "uses the terminal's own eight colours. NO_COLOR overrides them all.",
    .params = (const mt_param[]){{"NAME", MT_ARG_CHOICE, .help = "the theme",
                                  .choices = "auto|dark|light|basic|none", .required = true},
                                 {0}},
    .needs_no_model = true,
    .run = run_theme,
};

static const mt_command glyphs_command = {
    .name = "glyphs",
    .summary = "Draw with Unicode or with ASCII",
    .help =
        "ascii is for fonts that lack the line-drawing characters. Outside a UTF-8 locale it is always used.",
    .params = (const mt_param[]){{"SET", MT_ARG_CHOICE, .help = "the characters", .choices = "unicode|ascii",
                                  .required = true},
                                 {0}},
    .needs_no_model = true,
    .run = run_glyphs,
};

static const mt_command mouse_command = {
    .name = "mouse",
    .summary = "Click rows and tabs, and scroll with the wheel",
    .help = "Off by default, since it takes selecting and copying text away from the terminal.",
    .params = (const mt_param[]){{"STATE", MT_ARG_CHOICE, .help = "whether to use it", .choices = "on|off",
                                  .required = true},
                                 {0}},
    .needs_no_model = true,
    .run = run_mouse,
};

const mt_command_group mt_screen_commands = {
    "On the screen",
    (const mt_command *const[]){&open_command, &filter_command, &tensor_command, &element_command,
                                &save_command, &recover_command, &quit_command, &bind_command, &theme_command,
                                &glyphs_command, &mouse_command, NULL},
};

const mt_command *mt_screen_command(const char *name)
{
    for (const mt_command *const *command = mt_screen_commands.commands; *command; command++)
        if (strcmp((*command)->name, name) == 0)
            return *command;
    return strcmp(name, "q") == 0 ? &quit_command : NULL;
}

mt_status mt_screen_command_run(mt_app *app, const mt_command *command, mt_words words, mt_error *err)
{
    if (!command->needs_no_model && !mt_app_has_model(app))
        return mt_fail(err, MT_ERR_USAGE, "%s needs a model; open one first", command->name);
    mt_args args = {0};
    MT_TRY(mt_args_parse(&app->work, command->name, (const mt_param *const[]){command->params, NULL},
                         words.items + 1, words.count - 1, &args, err));
    screen_call call = {{.session = app->session, .args = &args, .arena = &app->work}, app};
    return command->run(&call.call, err);
}
