/* The detail pane, whose parts other views show too. */
#ifndef MT_VIEWS_DETAIL_H
#define MT_VIEWS_DETAIL_H

#include "tui/views/app.h"

void mt_detail_draw(mt_app *app, mt_box box);
const char *mt_detail_title(const mt_node *node, int pane_width);
void mt_detail_node(mt_app *app, mt_page *page, const mt_graph *graph, const mt_node *node);
void mt_detail_weight(mt_app *app, mt_page *page, const mt_graph *graph, const mt_value *weight);
void mt_histogram_draw(mt_page *page, const mt_stats *stats, mt_loss loss, mt_dtype dtype,
                       mt_dtype trial_dtype);

#endif
