/* The graph view's parts. */
#ifndef MT_VIEWS_GRAPH_H
#define MT_VIEWS_GRAPH_H

#include "tui/views/app.h"
#include "tui/views/model/lanes.h"

/* Private to the graph's files and to the preview, which is a mode of it. */
typedef struct {
    mt_edge_lanes lanes;
    int name_width, op_width, shape_width, mark_width,
        format_width; /* the most seen so far, so that columns keep still */

    mt_spot trail[64]; /* a ring of the places jumped from */
    size_t trail_end, trail_length;
    mt_arena edge_arena;
    mt_spots edges; /* the producers or consumers last asked for */
    size_t edge;
    const char *edge_kind;

    size_t site;          /* of the preview */
    mt_spot preview_from; /* the selection before it */
    bool was_searched;    /* a search made it, so what it skips is what was kept */
} mt_graph_state;

static inline mt_graph_state *mt_graph_state_of(const mt_app *app)
{
    return app->states[MT_VIEW_GRAPH];
}

void mt_graph_leave_trail(mt_app *app, mt_spot from);
void mt_graph_rows_draw(mt_app *app, mt_box box);

#endif
