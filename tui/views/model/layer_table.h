/* Repeated layers as tables: a stack has a row for each numbered name scope, such as /layers.11/, and a
 * column for each module or operator in it. Finding them costs a pass over the packed index; names are read
 * only for a sample of layers, and for the rows that are asked for. */
#ifndef MT_VIEWS_MODEL_LAYER_TABLE_H
#define MT_VIEWS_MODEL_LAYER_TABLE_H

#include "passes/measure/measure.h"
#include "tui/views/model/outline.h"

typedef struct {
    const char *title;     /* "/model/layers.*" */
    uint32_t first, count; /* of the table's layers */
    uint32_t outer_depth;  /* of the scope that is its layers' outermost numbered one */
    mt_words columns;      /* "mlp/down_proj", "Add_1"; ask mt_layer_columns */
    bool has_columns;
} mt_stack;

typedef struct {
    uint32_t group, stack;
    uint32_t first, count; /* of the table's nodes */
} mt_layer;

/* All zero is empty. It is of the outline's present snapshot. */
typedef struct {
    mt_arena arena;
    const mt_outline *outline; /* NULL until it is made */
    MT_LIST(mt_stack) stacks;
    MT_LIST(mt_layer) layers; /* by stack, each in file order */
    mt_node_id *nodes;
} mt_layer_table;

void mt_layer_table_make(mt_layer_table *table, const mt_outline *outline);
void mt_layer_table_free(mt_layer_table *table);

const char *mt_layer_number(mt_arena *arena, const mt_layer_table *table, size_t layer); /* "11" or "2.3" */
mt_words mt_layer_columns(mt_layer_table *table, size_t layer);
size_t mt_layer_column_of(mt_layer_table *table, size_t layer, mt_node_id node); /* SIZE_MAX if it has none */

typedef enum { MT_SHOW_ERROR, MT_SHOW_PEAK, MT_SHOW_HEADROOM, MT_SHOW_FORMAT, MT_FIGURE_COUNT } mt_figure;

typedef struct {
    mt_figure figure;
    const mt_measurement *measurement; /* of the snapshot; may be NULL only for formats */
    mt_dtype target;                   /* what a wide value's headroom is in; MT_UNKNOWN for f16 */
} mt_layer_question;

/* The node that stands for a cell: its worst, or for formats the one with a quantised weight or the widest
 * result. */
typedef struct {
    mt_node_id node; /* or MT_NONE */
    double figure;   /* error, peak, or limit over peak; NaN if it is not measured */
    double rank;     /* the higher, the worse */
    mt_dtype dtype;  /* of its format or its limit */
} mt_layer_cell;

/* One for each of its columns. */
const mt_layer_cell *mt_layer_cells(mt_arena *arena, mt_layer_table *table, size_t layer,
                                    const mt_layer_question *question);

/* Where to look first: the first node of all layers whose figure is bad, or else the worst. For peaks, the
 * first within a factor of two of the highest. Start with all zero. */
typedef struct {
    mt_layer_cell cell;
    size_t layer;
    bool is_found; /* until then `cell` is only the best so far */
    size_t next;
    double enough; /* the rank that counts as bad; 0 before the first turn */
} mt_layer_lead;

/* Looks at about MT_LAYER_TURN more nodes, which takes a few milliseconds. */
void mt_layer_seek_lead(mt_layer_table *table, const mt_layer_question *question, mt_layer_lead *lead);

#define MT_LAYER_TURN 10000

#define MT_SCANT_HEADROOM 4

#endif
