/* `/`, `n` and `N`: in the graph at every depth, or among the rows of a list. */
#include "tui/views/find.h"
#include "tui/views/actions.h"
#include "tui/views/prompt.h"

#include <stdio.h>

enum { SLICE = 1000 };

static const double TURN = 0.006; /* seconds of searching between looks at the keyboard */

static void say_not_found(mt_app *app)
{
    mt_app_say(app, MT_RISKY, "Nothing matches '%s'.", app->search.pattern);
}

static void search_list(mt_app *app, size_t from, bool backward)
{
    const mt_view *view = mt_views[app->view];
    size_t count = view->count(app);
    for (size_t i = 0; i < count; i++) {
        size_t row = (from + (backward ? count - i : i)) % count;
        if (mt_search_in(view->label(app, row), app->search.pattern)) {
            mt_app_select(app, row);
            return;
        }
    }
    say_not_found(app);
}

static void return_to_start(mt_app *app)
{
    app->search.remaining = 0;
    if (mt_views[app->view]->label)
        mt_app_select(app, app->search_row);
    else
        mt_outline_return(&app->display.outline, app->search_from);
}

static void arrive(mt_app *app)
{
    const mt_outline_search *search = &app->search;
    if (!search->found.kind) {
        return_to_start(app);
        say_not_found(app);
    } else if (app->search_peeks) {
        mt_outline_go(&app->display.outline, search->found, true);
    } else {
        app->display.outline.spot = app->search_from;
        mt_app_jump(app, search->found);
        if (search->wrapped)
            mt_app_say(app, MT_DIM, "The search went round the %s.", search->backward ? "top" : "end");
    }
}

static void search_graph(mt_app *app, bool to_the_end)
{
    double deadline = mt_seconds() + TURN;
    while (!mt_search_continue(&app->search, &app->display.outline, SLICE))
        if (!to_the_end && mt_seconds() > deadline)
            return;
    arrive(app);
}

void mt_find_work(mt_app *app)
{
    if (app->search.remaining) {
        search_graph(app, false);
        return;
    }
    app->search_prepares = false; /* stays so if memory runs out */
    for (double deadline = mt_seconds() + TURN / 2; mt_seconds() < deadline;)
        if (!mt_search_prepare(&app->search, &app->display.outline))
            return;
    app->search_prepares = true;
}

void mt_find_finish(mt_app *app)
{
    if (app->search.remaining)
        search_graph(app, true);
}

static void look_for(mt_app *app, const char *pattern)
{
    snprintf(app->search.pattern, sizeof app->search.pattern, "%s", pattern);
    app->message[0] = '\0';
    if (!*pattern) {
        return_to_start(app);
    } else if (mt_views[app->view]->label) {
        search_list(app, app->search_row, false);
    } else {
        mt_search_begin(&app->search, &app->display.outline, app->search_from);
        search_graph(app, false);
    }
}

static void note_start(mt_app *app)
{
    if (!mt_views[app->view]->label)
        mt_app_show(app, mt_app_has_model(app) ? MT_VIEW_GRAPH : MT_VIEW_PICKER);
    app->search_from = app->display.outline.spot;
    app->search_row = app->lists[app->view].cursor;
    app->search_peeks = false;
}

void mt_find_ask(mt_app *app)
{
    note_start(app);
    app->search_peeks = true;
    app->search_prepares = app->view == MT_VIEW_GRAPH;
    const char *pattern = mt_prompt_ask(app, '/', "", look_for);
    app->search_peeks = app->search_prepares = false;
    look_for(app, pattern ? pattern : "");
}

void mt_find_again(mt_app *app, bool backward)
{
    if (!*app->search.pattern) {
        mt_app_say(app, MT_PLAIN, "Nothing was searched for yet; / searches.");
        return;
    }
    note_start(app);
    const mt_view *view = mt_views[app->view];
    if (view->label) {
        size_t count = view->count(app);
        search_list(app, app->search_row + (backward ? count - 1 : 1), backward);
    } else {
        mt_search_again(&app->search, &app->display.outline, backward);
        search_graph(app, false);
    }
}
