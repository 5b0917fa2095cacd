/* Edges as a git log draws them, for a stretch of rows around the window. Each row's results run down one
 * lane to their last near reader. Short edges get lanes first; one that is long, or finds no room, is only
 * flagged at its ends, so that a mask which feeds every layer cannot drown the rest. */
#ifndef MT_VIEWS_MODEL_LANES_H
#define MT_VIEWS_MODEL_LANES_H

#include "tui/views/model/outline.h"

enum { MT_MOST_LANES = 10, MT_LONGEST_EDGE = 60 };

typedef struct {
    uint32_t source[MT_MOST_LANES]; /* the row whose results come down each lane, or MT_NO_ROW */
    uint16_t reads, ends;           /* a bit for each lane that this row reads, and that stops here */
    uint8_t lane;                   /* where the row's own node sits */
    uint8_t dtype;                  /* of what it sends on */
    bool far_input, far_reader;
} mt_lane_row;

/* All zero is empty. */
typedef struct {
    mt_arena arena;
    uint64_t version;
    uint32_t first, count; /* of the outline's rows */
    unsigned limit, width; /* lanes allowed, and used */
    mt_lane_row *rows;
} mt_edge_lanes;

/* Makes sure that rows first..first+count are laid out, in at most `limit` lanes. */
void mt_lanes_cover(mt_edge_lanes *lanes, const mt_outline *outline, uint32_t first, uint32_t count,
                    unsigned limit);

const mt_lane_row *mt_lanes_row(const mt_edge_lanes *lanes, uint32_t row);

typedef struct {
    const char *glyph;
    mt_dtype dtype;
    bool lit; /* part of an edge of the selected row */
} mt_lane_cell;

/* Fills two cells for each lane in use. `node` is the glyph of the row's own node, or NULL if it has none. */
void mt_lanes_draw(const mt_edge_lanes *lanes, uint32_t index, uint32_t selected, const char *node,
                   mt_lane_cell *cells);

#endif
