/* The state of the screen, and what its files ask of each other. */
#ifndef MT_VIEWS_APP_H
#define MT_VIEWS_APP_H

#include "tui/commands/command.h"
#include "tui/commands/journal.h"
#include "tui/views/canvas.h"
#include "tui/views/keys.h"
#include "tui/views/model/analysis.h"
#include "tui/views/model/finding_groups.h"
#include "tui/views/model/lanes.h"
#include "tui/views/model/priority_scan.h"
#include "tui/views/model/search.h"

typedef struct mt_app mt_app;

/* Those up to the overview are the tabs. */
typedef enum {
    MT_VIEW_GRAPH,
    MT_VIEW_FINDINGS,
    MT_VIEW_WEIGHTS,
    MT_VIEW_PASSES,
    MT_VIEW_HISTORY,
    MT_VIEW_MEASURED,
    MT_VIEW_OVERVIEW,
    MT_VIEW_DETAIL,
    MT_VIEW_HELP,
    MT_VIEW_REPORT,
    MT_VIEW_PICKER,
    MT_VIEW_COUNT,
    MT_TAB_COUNT = MT_VIEW_DETAIL,
} mt_view_id;

/* A view is a list, with a cursor, or a page, which scrolls. */
typedef struct {
    const char *title;
    mt_action opener; /* the action that shows a tab */
    mt_key_context context;
    const char *choose_hint, *open_hint; /* what those two actions do here; NULL for the usual */
    mt_action hints[16];                 /* for the footer, the most useful first; MT_DO_HELP ends them */
    void (*draw)(mt_app *app, mt_box box);
    void (*enter)(mt_app *app);                    /* or NULL */
    bool (*act)(mt_app *app, mt_action action);    /* false leaves it to the usual meaning; or NULL */
    size_t (*count)(const mt_app *app);            /* NULL for a page */
    const char *(*label)(mt_app *app, size_t row); /* what `/` searches; NULL to search the graph */
} mt_view;

extern const mt_view mt_graph_view, mt_findings_view, mt_weights_view, mt_passes_view, mt_history_view,
    mt_measured_view, mt_overview_view, mt_detail_view, mt_help_view, mt_report_view, mt_picker_view;
extern const mt_view *const mt_views[MT_VIEW_COUNT];

typedef struct {
    size_t cursor, top;
    mt_box box; /* where its rows were last drawn */
} mt_list;

typedef struct {
    const char *path;
    uint64_t bytes;
} mt_model_file;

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

/* All that belongs to one opened model. */
typedef struct {
    const mt_graph *graph;  /* what the outline is known to show: the snapshot, */
    const mt_graph *result; /* and the preview's result or NULL */
    mt_outline outline;
    mt_lanes lanes;
    mt_analysis analysis;
    mt_finding_groups grouped;
    mt_priority_scan priority_scan;
    int name_width, op_width, shape_width; /* the most seen so far, so that columns keep still */

    mt_arena filter_arena;
    const char *filter_text;

    mt_spot trail[64]; /* a ring of the places jumped from */
    size_t trail_end, trail_length;
    mt_arena edge_arena;
    mt_spots edges; /* the producers or consumers last asked for */
    size_t edge;
    const char *edge_kind;

    size_t site;          /* of the preview */
    mt_spot preview_from; /* the selection before it */
    mt_analysis forecast; /* of its result */

    size_t pinned; /* a step of the history, from 1; or 0 */
    struct {
        size_t step; /* from 1; or 0 */
        mt_census before, after;
    } effect;
    struct {
        mt_arena arena;
        const struct mt_operator_row *rows;
        uint64_t version; /* of the outline */
    } operators;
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
    mt_weight_order weight_order;
    int detail_scroll;
    bool overscrolled;          /* a page proved shorter than its scroll: draw again */
    int tab_ends[MT_TAB_COUNT]; /* the column after each tab; 0 while they are not shown */

    char message[1200];
    mt_style message_style;
    mt_question question;
    mt_prompt prompt;
    mt_search search;
    mt_spot search_from;      /* where it began, in the graph */
    size_t search_row;        /* or in a list */
    bool search_peeks;        /* the pattern is still being typed */
    bool search_prepares;     /* meanwhile there is work for idle moments */
    mt_key typed_ahead[1024]; /* during long work */
    size_t typed_count;

    struct {
        mt_arena arena;
        const char *title;
        mt_words lines;
        int shift;
    } report;
    MT_LIST(mt_model_file) models; /* for the picker */
};

static inline int mt_clamp(int value, int least, int most)
{
    return value > most ? most : value < least ? least : value;
}

/* ---- screen.c: the loop */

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

/* ---- input.c */

void mt_app_press(mt_app *app, mt_key key);

/* ---- actions.c */

bool mt_app_is_previewing(const mt_app *app); /* and the graph is on show */
void mt_app_act(mt_app *app, mt_action action);
void mt_app_select(mt_app *app, size_t row); /* of the current view */
void mt_app_quit(mt_app *app);               /* asks first, if it must */

/* Moves the cursor, or scrolls a page. With the window too, the cursor keeps its line. */
void mt_app_move(mt_app *app, long by, bool window_too);

/* Shows the spot in the graph, remembering the way back. False if there is no such place. */
bool mt_app_jump(mt_app *app, mt_spot spot);
void mt_app_leave_trail(mt_app *app, mt_spot from);

/* ---- find.c */

void mt_find_ask(mt_app *app);
void mt_find_again(mt_app *app, bool backward);
void mt_find_work(mt_app *app); /* for a few milliseconds, while no key waits */
void mt_find_finish(mt_app *app);

/* ---- run.c */

/* Runs a line of the command language and shows what comes of it. False if it failed. */
bool mt_app_run(mt_app *app, const char *line);

/* Asks for a line, starting from `text`, and runs it. */
void mt_app_ask_command(mt_app *app, const char *text);

/* Runs `body` on this thread alone, showing its progress and letting Esc cancel it. */
bool mt_app_work(mt_app *app, mt_status (*body)(void *context, mt_error *err), void *context);

/* The marked nodes as one NODES word, or NULL. */
const char *mt_app_marked(mt_app *app);

/* " --only" and the marked nodes, where there are some and the pass does not choose its own; else "". */
const char *mt_app_only(mt_app *app, const mt_pass *pass);

void mt_app_say_step(mt_app *app, const char *verb, size_t index);

/* ---- commands.c: the screen's own commands */

const mt_command *mt_screen_command(const char *name); /* or NULL */
mt_status mt_screen_command_run(mt_app *app, const mt_command *command, mt_words words, mt_error *err);
void mt_app_opened(mt_app *app);
void mt_app_recover(mt_app *app);

/* ---- settings.c */

void mt_settings_load(mt_app *app);

/* ---- prompt.c */

/* The line, in the `work` arena; NULL if it was cancelled. `changed` (it may be NULL) hears of each edit. */
const char *mt_prompt_ask(mt_app *app, char sign, const char *text,
                          void (*changed)(mt_app *app, const char *line));
void mt_prompt_close(mt_prompt *prompt);

/* ---- frame.c: header, tabs and footer */

void mt_frame_draw(mt_app *app);
void mt_frame_draw_progress(const char *activity, uint64_t done, uint64_t total);
void mt_frame_draw_failure(const mt_app *app); /* only the message, which needs no memory */

/* ---- widgets.c */

/* Splits *box for a list and a pane about its selection, side by side where there is room. */
mt_box mt_split(mt_box *box, int stacked_height);

/* A page in a pane with a title, and its end, which keeps the scroll in range and shows that there is more.
 */
mt_page mt_pane_begin(mt_box box, const char *title, int scroll);
void mt_pane_end(mt_app *app, const mt_page *page);

/* Scrolls the current view's list to its cursor, and gives the number of rows to draw from its `top`. */
int mt_list_fit(mt_app *app, mt_box box, size_t count);
mt_pen mt_list_pen(const mt_app *app, int line); /* past the cursor's column */

/* The same as mt_pane_begin and mt_pane_end, for a view that is one page. */
mt_page mt_view_page(mt_app *app, mt_box box, const char *title);
void mt_view_page_end(mt_app *app, const mt_page *page);

/* For a view with nothing to list: why, and the key that changes that. */
void mt_draw_empty(mt_app *app, mt_box box, const char *text, mt_action action, const char *hint);

void mt_put_hint(const mt_app *app, mt_pen *pen, mt_action action, const char *hint);
void mt_put_type(mt_arena *arena, mt_pen *pen, const mt_type *type);
void mt_put_bar(mt_pen *pen, int width, mt_style style, double share);
void mt_put_count_change(mt_page *page, const char *label, uint64_t before, uint64_t after, mt_style style);
void mt_put_census_change(mt_page *page, const mt_census *before, const mt_census *after);
mt_short_text mt_percent_text(double share);
mt_short_text mt_brief_text(double number); /* two or three digits */
mt_short_text mt_error_cell(double error);
mt_style mt_error_style(double error);
mt_style mt_change_style(mt_change change);
const char *mt_change_glyph(mt_change change);
const char *mt_without_apply(const char *line); /* its pass and arguments; any other line as it is */
mt_severity mt_worst_severity(const uint32_t counts[MT_NOTE + 1]);
const char *mt_place_name(const mt_graph *graph, mt_node_id node, mt_value_id value);

/* The measurement of what the graph shows, or NULL. */
const mt_measurement *mt_app_measurement(const mt_app *app);
const mt_measured *mt_app_measured(const mt_app *app, const mt_value *value);

/* ---- Parts of views that others show too */

void mt_graph_rows_draw(mt_app *app, mt_box box);
bool mt_graph_edit(mt_app *app, mt_action action);

void mt_detail_draw(mt_app *app, mt_box box);
const char *mt_detail_title(const mt_node *node, int pane_width);
void mt_detail_node(mt_app *app, mt_page *page, const mt_graph *graph, const mt_node *node);
void mt_detail_weight(mt_app *app, mt_page *page, const mt_graph *graph, const mt_value *weight);
void mt_histogram_draw(mt_page *page, const mt_stats *stats, mt_loss loss, mt_dtype dtype,
                       mt_dtype trial_dtype);

void mt_findings_panel(mt_app *app, mt_box *box); /* takes its lines off the bottom */
void mt_findings_go(mt_app *app);                 /* to the current one */
void mt_findings_fix(mt_app *app);

/* A preview lists the sites, and after them the refusals. */
size_t mt_preview_entry_count(const mt_plan *plan);
const mt_site *mt_preview_entry(const mt_plan *plan, size_t index);

bool mt_preview_is_in_the_way(mt_app *app); /* if there is one, says to end it first */
void mt_preview_begin(mt_app *app);         /* of the session's new plan */
void mt_preview_show_origin(mt_app *app); /* goes to the site or refusal of the row where it began, if any */
void mt_preview_panel(mt_app *app, mt_box *box);
void mt_preview_follow(mt_app *app);               /* makes the selected row's site the current one */
const mt_site *mt_preview_site(const mt_app *app); /* the current site or refusal, or NULL */
mt_spot mt_preview_spot(const mt_app *app, const mt_site *site);
bool mt_preview_act(mt_app *app, mt_action action);

void mt_report_keep(mt_app *app, const char *title, const char *text); /* for when it is asked for */
void mt_report_show(mt_app *app, const char *title, const char *text);

#endif
