/* What nodes are called, and shortening names and shapes to fit. */
#ifndef MT_VIEWS_MODEL_NAMES_H
#define MT_VIEWS_MODEL_NAMES_H

#include "core/base/text.h"
#include "core/graph/graph.h"
#include "tui/views/model/columns.h"

/* The same, after the path of its module where the exporter gave that apart from the name. */
const char *mt_scoped_name(mt_arena *arena, const mt_graph *graph, const mt_node *node);

/* `name` in at most `width` columns. What it shares with most of `others` goes first, its last part last.
 * Parts that alone tell it from one of them shrink before they go. */
const char *mt_shorten(mt_arena *arena, const char *name, const char *const *others, size_t other_count,
                       int width);

/* The shape in at most `width` columns: symbols shrink to their initials, and then the first sizes go. */
const char *mt_shorten_shape(mt_arena *arena, const mt_type *type, int width);

#endif
