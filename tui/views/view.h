/* What a view is, and the table of them. */
#ifndef MT_VIEWS_VIEW_H
#define MT_VIEWS_VIEW_H

#include "tui/views/canvas.h"
#include "tui/views/keys.h"

typedef struct mt_app mt_app;

/* Those up to the layers are the tabs. */
typedef enum {
    MT_VIEW_GRAPH,
    MT_VIEW_FINDINGS,
    MT_VIEW_WEIGHTS,
    MT_VIEW_PASSES,
    MT_VIEW_HISTORY,
    MT_VIEW_MEASURED,
    MT_VIEW_OVERVIEW,
    MT_VIEW_LAYERS,
    MT_VIEW_DETAIL,
    MT_VIEW_HELP,
    MT_VIEW_REPORT,
    MT_VIEW_DIFFERENCES,
    MT_VIEW_MENU,
    MT_VIEW_TENSOR,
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
    mt_action hints[20];                 /* for the footer, the most useful first; MT_DO_HELP ends them */
    size_t state_size;            /* of what it keeps in app->states; all zero whenever a model is opened */
    void (*release)(void *state); /* frees what that holds; or NULL */
    void (*forget)(void *state);  /* another snapshot or preview is on show; or NULL */
    void (*draw)(mt_app *app, mt_box box);
    void (*enter)(mt_app *app);                    /* or NULL */
    bool (*act)(mt_app *app, mt_action action);    /* false leaves it to the usual meaning; or NULL */
    size_t (*count)(const mt_app *app);            /* NULL for a page */
    const char *(*label)(mt_app *app, size_t row); /* what `/` searches; NULL to search the graph */
    mt_value_id (*selected)(mt_app *app); /* the row's weight, or its node's result, for the menu; or NULL */
} mt_view;

extern const mt_view mt_graph_view, mt_findings_view, mt_weights_view, mt_passes_view, mt_history_view,
    mt_measured_view, mt_overview_view, mt_layers_view, mt_detail_view, mt_help_view, mt_report_view,
    mt_differences_view, mt_menu_view, mt_numbers_view, mt_picker_view;
extern const mt_view *const mt_views[MT_VIEW_COUNT];

typedef struct {
    size_t cursor, top;
    mt_box box; /* where its rows were last drawn */
} mt_list;

#endif
