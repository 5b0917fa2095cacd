/* The state that all of the screen shares, and its loop. What one view alone needs is in that view's file. */
#ifndef MT_VIEWS_APP_H
#define MT_VIEWS_APP_H

#include "tui/commands/command.h"
#include "tui/commands/journal.h"
#include "tui/views/model/analysis.h"
#include "tui/views/model/finding_groups.h"
#include "tui/views/model/priority_scan.h"
#include "tui/views/model/search.h"
#include "tui/views/view.h"

typedef enum { MT_ASKING_NOTHING, MT_ASKING_QUIT, MT_ASKING_RECOVERY } mt_question;

/* The line being typed, as the footer shows it. */
typedef struct {
    char sign; /* ':' or '/'; 0 while there is no prompt */
    mt_arena arena;
    const char *before, *after; /* the cursor */
    const char *usage;          /* or NULL */
    mt_words candidates;
    size_t candidate_total, candidate; /* the one in the line, from 1; or 0 */
    size_t completed_from;
    struct mt_editor *editor;
} mt_prompt;

/* What the views know of the opened model. */
typedef struct {
    const mt_graph *graph;  /* what the outline is known to show: the snapshot, */
    const mt_graph *result; /* and the preview's result or NULL */
    mt_outline outline;
    mt_analysis analysis;
    mt_analysis forecast; /* of the preview's result */
    mt_finding_groups grouped;
    mt_priority_scan priority_scan;

    mt_arena filter_arena;
    const char *filter_text;
} mt_display;

struct mt_app {
    mt_session *session;
    mt_arena arena; /* lasts */
    mt_arena work;  /* freed after each key */
    mt_arena frame; /* freed after each drawing */
    mt_keymap keymap;
    mt_display display;
    mt_journal journal;
    bool done;

    mt_view_id view, under; /* `under` is the tab, or the picker, that closing returns to */
    mt_list lists[MT_VIEW_COUNT];
    void *states[MT_VIEW_COUNT]; /* each view's own */
    int detail_scroll;
    bool overscrolled; /* a page proved shorter than its scroll: draw again */
    int tab_line;
    int tab_ends[MT_TAB_COUNT]; /* the column after each tab; 0 while they are not shown */

    char message[1200];
    mt_style message_style;
    mt_question question;
    mt_prompt prompt;
    mt_outline_search search;
    mt_spot search_from;      /* where it began, in the graph */
    size_t search_row;        /* or in a list */
    bool search_peeks;        /* the pattern is still being typed */
    bool search_prepares;     /* meanwhile there is work for idle moments */
    mt_key typed_ahead[1024]; /* during long work */
    size_t typed_count;
};

static inline int mt_clamp(int value, int least, int most)
{
    return value > most ? most : value < least ? least : value;
}

/* Draws, and goes on drawing as background work ends, until a key comes. Never unwinds. */
mt_key mt_app_next_key(mt_app *app);

/* Runs `body` under a guard; a failure becomes the message. False if it failed. */
bool mt_app_try(mt_app *app, mt_status (*body)(void *context, mt_error *err), void *context);

/* Brings the display up to date with the session. */
void mt_app_sync(mt_app *app);
void mt_app_clear_display(mt_app *app);

/* Waits a moment for the background work, so that quick results come without a flicker. */
void mt_app_await_analysis(mt_app *app, double seconds);

void mt_app_say(mt_app *app, mt_style style, const char *format, ...) MT_PRINTF(3, 4);
void mt_app_show(mt_app *app, mt_view_id view);
bool mt_app_has_model(const mt_app *app);
mt_short_text mt_app_key(const mt_app *app, mt_action action);

#endif
