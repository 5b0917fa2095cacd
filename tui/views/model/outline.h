/* The rows of the graph view: one scope's inputs, nodes, folds and outputs, with the selection among them.
 * After a small edit the rows around it are listed again. Any other change ends in mt_outline_build, one pass
 * over a packed index (index.h). */
#ifndef MT_VIEWS_MODEL_OUTLINE_H
#define MT_VIEWS_MODEL_OUTLINE_H

#include "core/graph/changes.h"
#include "tui/views/model/families.h"
#include "tui/views/model/filter.h"
#include "tui/views/model/index.h"

#define MT_NO_ROW UINT32_MAX

enum { MT_MOST_PASSED_OVER = 8 }; /* quantisers in a row that an edge is followed through */

typedef enum { MT_ROW_NONE, MT_ROW_INPUT, MT_ROW_NODE, MT_ROW_FOLD, MT_ROW_BODY, MT_ROW_OUTPUT } mt_row_kind;

typedef struct {
    uint8_t kind;          /* an mt_row_kind */
    bool is_family;        /* an input or an output that stands for all of its family */
    bool is_run;           /* a fold of nodes that follow each other in an open group */
    uint32_t id;           /* of its value, node, group or scope */
    uint32_t first, count; /* its nodes, in the outline's `members`, in file order */
} mt_row;

/* A place that outlasts the rows: an input, a node, a body or an output. */
typedef struct {
    mt_row_kind kind;
    uint32_t id;
    mt_scope_id scope; /* the one that has its row */
} mt_spot;

typedef struct {
    uint16_t findings[MT_NOTE + 1]; /* by severity; those in its bodies too */
    uint8_t change;                 /* in a preview, an mt_change */
    bool marked : 1, filtered_out : 1;
} mt_badge;

typedef enum { MT_FOLD_BY_DEPTH, MT_FOLD_OPEN, MT_FOLD_CLOSED } mt_fold;

/* What a listing counts of a closed group. Quantisers go into a fold, but do not make one, or place it. */
typedef struct {
    uint32_t size, solid, seen, row;
} mt_group_tally;

/* All zero is empty. */
typedef struct {
    mt_indexes indexes;
    const mt_index *index; /* of the snapshot shown */
    const mt_index *base;  /* in a preview, of the snapshot that it starts from; else NULL */
    const mt_findings *findings;
    bool findings_add_rows; /* one of them is on a node that would otherwise be hidden */
    bool badges_add_rows;   /* a hidden node has a row for a finding, a mark or a change */
    mt_scope_id scope;

    mt_arena list_arena;
    mt_id_list callers;                     /* the calls through which functions were entered */
    mt_id_list open_families[2];            /* a member of each: inputs, outputs */
    mt_id_list with_findings, with_changes; /* the nodes whose badges have them */

    mt_arena arena;
    uint32_t node_capacity, row_capacity, group_capacity;
    mt_badge *badges;             /* by node id */
    uint32_t *row_of;             /* by node id; ask mt_outline_row_of */
    mt_node_id *members, *listed; /* by row; in file order, on the way there */
    mt_row *rows;
    uint8_t *folds;          /* by group, an mt_fold */
    uint32_t *folded_in;     /* by group: the outermost closed group around it, or 0 */
    bool *runs_open;         /* by group */
    mt_group_tally *tallies; /* by group */
    bool has_folds;          /* some group is closed */
    uint32_t row_count, member_count, hidden_count, mark_count;
    uint64_t version; /* changes with the rows */

    uint32_t fold_depth; /* groups this deep are closed unless opened; 0 for none */
    uint32_t run_depth;  /* while `fold_depth` is no more than this, long runs fold too */
    bool show_plumbing, show_asides;
    mt_filter filter;
    mt_node_id revealed; /* has a row even if it is plumbing or filtered out */
    bool peeking;        /* the folds around it are open for now */

    uint32_t cursor;
    mt_spot spot;       /* what the user chose; the cursor is on it, or near it while it is absent */
    mt_value_id anchor; /* its result, by which a node that replaces it is found */
} mt_outline;

/* Shows `graph`; with `base`, as a preview of the change from that. Drops the findings. */
void mt_outline_show(mt_outline *outline, const mt_graph *graph, const mt_graph *base);

/* `findings` may be NULL. They, and the filter's memory, must last until they are replaced. */
void mt_outline_set_findings(mt_outline *outline, const mt_findings *findings);
void mt_outline_set_filter(mt_outline *outline, mt_filter filter);

void mt_outline_free(mt_outline *outline);

/* In a preview these also find what it removes. *graph, if given, gets the snapshot that has the node. */
const mt_node *mt_outline_node(const mt_outline *outline, mt_node_id id, const mt_graph **graph);
const mt_entry *mt_outline_entry(const mt_outline *outline, mt_node_id id);

uint32_t mt_outline_row_of(const mt_outline *outline, mt_node_id node); /* or MT_NO_ROW */
uint32_t mt_outline_find(const mt_outline *outline, mt_spot spot);      /* or MT_NO_ROW */
mt_row mt_outline_selected(const mt_outline *outline);                  /* MT_ROW_NONE if there are no rows */

/* The node that stands for a row: its first, quantisers aside. MT_NONE for a row without nodes. */
mt_node_id mt_outline_first_node(const mt_outline *outline, mt_row row);

/* The value that a reader's edge comes from: this one, or the one before the quantisers that have no row. */
const mt_value *mt_outline_source(const mt_outline *outline, const mt_value *value);
bool mt_outline_passes_over(const mt_outline *outline, mt_node_id node); /* it is such a quantiser */

/* For the row of an input or an output: all that it stands for. */
mt_port_values mt_outline_ports(mt_arena *arena, const mt_outline *outline, mt_row row);

/* The sums that a row shows of its nodes. */
typedef struct {
    uint32_t by_dtype[MT_DTYPE_COUNT], findings[MT_NOTE + 1], changes[MT_MODIFIED + 1], marked;
    uint64_t weight_bytes;
    mt_node_id heaviest; /* the node with most of those bytes, or MT_NONE */
} mt_row_sum;

mt_row_sum mt_outline_sum(const mt_outline *outline, mt_row row);

/* ---- Listing (rows.c) */

void mt_outline_build(mt_outline *outline);

/* The same, where only these nodes of the index differ from those that were last listed. */
void mt_outline_rebuild(mt_outline *outline, mt_number_span changed);

/* ---- Moving (navigate.c) */

mt_spot mt_spot_of_node(const mt_outline *outline, mt_node_id id);

/* Where a value is best seen: its input row, its producer, or a weight's reader. MT_ROW_NONE if nowhere. */
mt_spot mt_spot_of_value(const mt_outline *outline, mt_value_id id);

void mt_outline_select(mt_outline *outline, uint32_t index);

/* Selects the spot, entering its scope and opening its folds; with `peek`, only until the next such move.
 * False if the snapshot has no such place. */
bool mt_outline_go(mt_outline *outline, mt_spot spot, bool peek);

/* Ends a peek: selects the spot, or the fold that holds it. */
void mt_outline_return(mt_outline *outline, mt_spot spot);

/* Each is false when there was nothing to do. */
bool mt_outline_open(mt_outline *outline);  /* the selected fold, family, body or call */
bool mt_outline_fold(mt_outline *outline);  /* the name scope around the selection, or its family */
bool mt_outline_leave(mt_outline *outline); /* this body or function */
bool mt_outline_fold_all(mt_outline *outline, bool more);

/* For a first look at a long scope: folds it to about a screenful, if its names allow. */
void mt_outline_fold_to_fit(mt_outline *outline);

void mt_outline_mark(mt_outline *outline, mt_row row, bool marked);
void mt_outline_clear_marks(mt_outline *outline);
mt_id_list mt_outline_marks(mt_arena *arena, const mt_outline *outline); /* in file order */

typedef MT_LIST(mt_spot) mt_spots;

/* What makes the selected row's inputs, or reads its results: each row once, hidden nodes last. */
mt_spots mt_outline_producers(mt_arena *arena, const mt_outline *outline);
mt_spots mt_outline_consumers(mt_arena *arena, const mt_outline *outline);

#endif
