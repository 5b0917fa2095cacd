/* Running commands from the screen, and choosing how to show what they did. */
#include "tui/views/run.h"
#include "core/base/progress.h"
#include "passes/measure/blame/diagnosis.h"
#include "passes/select.h"
#include "tui/views/actions.h"
#include "tui/views/commands.h"
#include "tui/views/differences.h"
#include "tui/views/frame.h"
#include "tui/views/preview.h"
#include "tui/views/prompt.h"
#include "tui/views/report.h"
#include "tui/views/terminal.h"
#include "tui/views/widgets.h"

#include <string.h>

static const double PATIENCE = 0.15; /* seconds before work shows its progress */

typedef struct {
    mt_app *app;
    double start;
} watcher;

static bool watch(void *context, const char *activity, uint64_t done, uint64_t total)
{
    const watcher *watching = context;
    mt_app *app = watching->app;
    if (mt_seconds() - watching->start < PATIENCE)
        return true;
    mt_frame_draw_progress(activity, done, total);
    for (mt_key key; (key = mt_terminal_read(0));) {
        if (key == MT_KEY_ESC || key == MT_CTRL('C') || key == MT_KEY_HANGUP) {
            app->typed_count = 0;
            return false;
        }
        if (key == MT_CTRL('Z'))
            mt_terminal_suspend();
        else if (app->typed_count < MT_COUNT(app->typed_ahead))
            app->typed_ahead[app->typed_count++] = key;
    }
    return true;
}

/* The work may free a measurement that a check is reading. */
bool mt_app_work(mt_app *app, mt_status (*body)(void *context, mt_error *err), void *context)
{
    mt_tasks_stop();
    watcher watching = {app, mt_seconds()};
    mt_observer outer = mt_observe((mt_observer){watch, &watching});
    bool succeeded = mt_app_try(app, body, context);
    mt_observe(outer);
    return succeeded;
}

const char *mt_app_marked(mt_app *app)
{
    mt_id_list marks = mt_outline_marks(&app->work, &app->display.outline);
    return marks.count ? mt_quote(&app->work, mt_nodes_word(&app->work, app->display.graph, marks)) : NULL;
}

const char *mt_app_only(mt_app *app, const mt_pass *pass)
{
    for (const mt_param *param = pass->params; param && param->name; param++)
        if (param->required &&
            (param->kind == MT_ARG_NODES || param->kind == MT_ARG_VALUE || param->name[0] != '-'))
            return "";
    const char *marked = mt_app_marked(app);
    return marked ? mt_arena_printf(&app->work, " --only %s", marked) : "";
}

/* "2 passes (sort, prune)", for a step of several lines. */
static const char *passes_of(mt_arena *arena, const char *lines)
{
    mt_text names = {.arena = arena};
    size_t count = 0;
    for (const char *line = lines; line; count++) {
        const char *pass = mt_without_apply(line);
        mt_text_printf(&names, "%s%.*s", count ? ", " : "", (int)strcspn(pass, " \n"), pass);
        line = strchr(line, '\n') ? strchr(line, '\n') + 1 : NULL;
    }
    return mt_arena_printf(arena, "%zu passes (%s)", count, names.chars);
}

void mt_app_say_step(mt_app *app, const char *verb, size_t index)
{
    const mt_history_step *step = &app->session->history.steps.items[index];
    const char *command =
        strchr(step->command, '\n') ? passes_of(&app->work, step->command) : mt_without_apply(step->command);
    size_t shown = mt_text_fit(command, 50);
    mt_app_say(app, MT_GOOD, "%s %.*s%s: %s", verb, (int)shown, command, command[shown] ? "…" : "",
               step->effect);
}

typedef struct {
    mt_app *app;
    const char *line;
    mt_words words;
    mt_reply reply;
} request;

static bool has_word(mt_words words, const char *start)
{
    for (size_t i = 0; i < words.count; i++)
        if (strncmp(words.items[i], start, strlen(start)) == 0)
            return true;
    return false;
}

/* A pass runs on the marked nodes, unless the line chooses others. */
static mt_status add_marks(request *asked, mt_error *err)
{
    mt_app *app = asked->app;
    const mt_command *command;
    const mt_pass *pass;
    mt_error ignored; /* running the line will say what is wrong with it */
    if (!app->display.outline.mark_count || asked->words.count < 2 || has_word(asked->words, "--only") ||
        mt_command_find(asked->words.items[0], &command, &ignored) != MT_OK || !command->takes_pass ||
        mt_pass_find(asked->words.items[1], &pass, &ignored) != MT_OK)
        return MT_OK;
    mt_words only = {0};
    MT_TRY(mt_words_split(&app->work, mt_app_only(app, pass), &only, err));
    for (size_t i = 0; i < only.count; i++)
        MT_PUSH(&app->work, asked->words, only.items[i]);
    return MT_OK;
}

static void show_text(mt_app *app, const mt_reply *reply, mt_style style)
{
    if (reply->text.length)
        mt_app_say(app, style, "%.*s", (int)reply->text.length - 1, reply->text.chars);
}

static void show_measurement(mt_app *app, const mt_measurement *measurement)
{
    const char *error =
        mt_arena_printf(&app->work, "Output error %s%s", mt_error_cell(measurement->output_error).chars,
                        measurement->made_up_inputs ? " on made-up inputs" : "");
    mt_short_text report = mt_app_key(app, MT_DO_REPORT);
    mt_app_show(app, MT_VIEW_GRAPH);
    app->display.grouped.chosen =
        (mt_finding){0}; /* so that the worst of the coming findings is the current one */
    mt_causes causes = measurement->diagnosis->causes;
    if (causes.count && causes.items[0].harmful &&
        mt_app_jump(app, mt_spot_of_value(&app->display.outline, causes.items[0].value->id)))
        mt_app_say(app, MT_RISKY, "%s; its main cause is here. %s ranks the nodes, %s has the report.", error,
                   mt_app_key(app, MT_DO_MEASURED).chars, report.chars);
    else
        mt_app_say(app, mt_error_style(measurement->output_error), "%s. %s has the report.", error,
                   report.chars);
}

static void show_outcome(mt_app *app, const mt_reply *reply)
{
    const mt_session *session = app->session;
    const char *goal = session->setup.options.gated ? "tolerance" : "size";
    if (reply->outcome == MT_DID_PROPOSE && reply->partial)
        mt_app_say(
            app, reply->negative ? MT_BAD : MT_GOOD, "Stopped. The best so far %s the %s; %s has the report.",
            reply->negative ? "is not known to meet" : "meets", goal, mt_app_key(app, MT_DO_REPORT).chars);
    else if (reply->outcome == MT_DID_PROPOSE)
        mt_app_say(app, reply->negative ? MT_BAD : MT_GOOD, "The %s is %s; %s has the report.", goal,
                   reply->negative ? "missed" : "met", mt_app_key(app, MT_DO_REPORT).chars);
    if (reply->outcome == MT_DID_PREVIEW || reply->outcome == MT_DID_PROPOSE)
        mt_preview_begin(app, reply->outcome == MT_DID_PROPOSE);
    else if (reply->outcome == MT_DID_APPLY)
        mt_app_say_step(app, "Applied", session->history.current);
    else if (reply->outcome == MT_DID_MEASURE && !session->preview)
        show_measurement(app, session->measurement);
    else if (reply->outcome == MT_DID_WRITE)
        show_text(app, reply, MT_GOOD);
    else if (reply->text.length && mt_report_lines(app) > 2)
        mt_app_show(app, MT_VIEW_REPORT);
    else
        show_text(app, reply, MT_PLAIN);
}

static mt_status run_command(request *asked, mt_error *err)
{
    mt_app *app = asked->app;
    MT_TRY(add_marks(asked, err));
    mt_status status = mt_run_words(app->session, asked->words.items, asked->words.count, &asked->reply, err);
    mt_observe((mt_observer){0}); /* it is done: there is nothing left to cancel */
    MT_TRY(status);
    mt_app_sync(app);
    if (asked->reply.text.length) {
        mt_report_keep(app, asked->line, mt_text_string(&asked->reply.text));
        mt_differences_put_by(app);
    }
    if (asked->reply.comparison && strcmp(asked->words.items[0], "diff") == 0)
        mt_differences_show(app, &asked->reply);
    else
        show_outcome(app, &asked->reply);
    return MT_OK;
}

static mt_status run_request(void *context, mt_error *err)
{
    request *asked = context;
    MT_TRY(mt_words_split(&asked->app->work, asked->line, &asked->words, err));
    if (!asked->words.count)
        return MT_OK;
    if (has_word(asked->words, "--json"))
        return mt_fail(err, MT_ERR_USAGE, "--json is for scripts and the shell");
    asked->app->view = asked->app->under;
    const mt_command *own = mt_screen_command(asked->words.items[0]);
    return own ? mt_screen_command_run(asked->app, own, asked->words, err) : run_command(asked, err);
}

bool mt_app_run(mt_app *app, const char *line)
{
    request asked = {.app = app, .line = mt_arena_strdup(&app->work, line)};
    bool succeeded = mt_app_work(app, run_request, &asked);
    mt_reply_free(&asked.reply);
    return succeeded;
}

void mt_app_ask_command(mt_app *app, const char *text)
{
    const char *line = mt_prompt_ask(app, ':', text, NULL);
    if (line)
        mt_app_run(app, line);
}
