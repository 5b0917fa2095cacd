/* What a row of the graph says, before it is fitted to the columns. */
#ifndef MT_VIEWS_GRAPH_LINE_H
#define MT_VIEWS_GRAPH_LINE_H

#include "core/analysis/quant.h"
#include "tui/views/widgets.h"

typedef struct {
    mt_row row;
    mt_row_sum sum;
    const char *name, *op, *shape;
    const mt_value *value;  /* its result, or NULL */
    const mt_value *weight; /* the largest that it reads, or NULL */
    mt_quant stored, pair;  /* how that is quantised, and how its result is; each has a node if so */
    mt_dtype was;           /* in a preview, the type that its result had, if another */
    bool has_nan, has_mask, shapes_differ;
    mt_proof fit;
    double error, peak; /* measured, or NaN */
} mt_graph_line;

mt_graph_line mt_graph_line_at(mt_app *app, uint32_t index); /* lasts for this drawing */

#endif
