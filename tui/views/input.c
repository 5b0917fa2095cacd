/* From a key or a click to an action, a command, or the answer to a question. */
#include "tui/commands/journal.h"
#include "tui/views/actions.h"
#include "tui/views/commands.h"
#include "tui/views/find.h"
#include "tui/views/run.h"
#include "tui/views/terminal.h"

enum { WHEEL_ROWS = 3 };

static void click(mt_app *app)
{
    int y, x;
    mt_terminal_click(&y, &x);
    for (mt_view_id tab = MT_VIEW_GRAPH; y == app->tab_line && tab < MT_TAB_COUNT; tab++)
        if (x < app->tab_ends[tab]) {
            mt_app_show(app, tab);
            return;
        }
    const mt_list *list = &app->lists[app->view];
    const mt_view *view = mt_views[app->view];
    if (!view->count || y < list->box.y || y >= list->box.y + list->box.height ||
        x >= list->box.x + list->box.width)
        return;
    size_t row = list->top + (size_t)(y - list->box.y);
    if (row == list->cursor)
        mt_app_act(app, MT_DO_CHOOSE);
    else if (row < view->count(app))
        mt_app_select(app, row);
}

/* True if the key was an answer. Any other withdraws the question and has its usual meaning. */
static bool answer(mt_app *app, mt_key key)
{
    mt_question question = app->question;
    app->question = MT_ASKING_NOTHING;
    if (question == MT_ASKING_QUIT && key == 'y') {
        mt_journal_drop(&app->journal);
        app->done = true;
    } else if (question == MT_ASKING_RECOVERY && (key == 'y' || key == MT_KEY_ENTER)) {
        mt_app_recover(app);
    } else if (question == MT_ASKING_RECOVERY && key == 'n') {
        mt_journal_discard_offer(&app->journal);
        if (app->journal.offer.count)
            app->question = MT_ASKING_RECOVERY;
    } else if (question == MT_ASKING_RECOVERY) {
        mt_app_say(app, MT_PLAIN, ":recover brings those steps back later.");
        return key == MT_KEY_ESC;
    } else {
        return question && (key == 'n' || key == MT_KEY_ESC || key == MT_KEY_ENTER);
    }
    return true;
}

void mt_app_press(mt_app *app, mt_key key)
{
    mt_find_finish(app);
    app->message[0] = '\0';
    if (answer(app, key))
        return;
    unsigned contexts =
        1u << mt_views[app->view]->context | (mt_app_is_previewing(app) ? 1u << MT_KEYS_PREVIEW : 0);
    const mt_binding *binding = mt_keymap_find(&app->keymap, key, contexts);
    if (key == MT_KEY_CLICK)
        click(app);
    else if (key == MT_KEY_WHEEL_UP || key == MT_KEY_WHEEL_DOWN)
        mt_app_move(app, key == MT_KEY_WHEEL_UP ? -WHEEL_ROWS : WHEEL_ROWS, true);
    else if (!binding)
        mt_app_say(app, MT_DIM, "%s does nothing here; ? lists the keys.", mt_key_name(key).chars);
    else if (binding->command)
        mt_app_run(app, binding->command);
    else
        mt_app_act(app, binding->action);
}
