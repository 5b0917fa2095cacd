/* The selected row of any view: what it is, and the words that name it in a command. */
#ifndef MT_VIEWS_SELECTION_H
#define MT_VIEWS_SELECTION_H

#include "tui/views/app.h"

/* What holds of the selection, and of the model. Each is a bit. */
typedef enum {
    MT_ON_NODE = 1 << 0,        /* one node, and there are no marks */
    MT_ON_NODES = 1 << 1,       /* a node, a fold or marks */
    MT_ON_NAME = 1 << 2,        /* one thing with a name */
    MT_ON_NUMBERS = 1 << 3,     /* a weight, a node that reads one, or a measured value */
    MT_ON_INNER = 1 << 4,       /* a value that is computed in the main graph, and is no output */
    MT_ON_READ = 1 << 5,        /* a value that a node reads */
    MT_ON_CONSTANT = 1 << 6,    /* it is one, or reads one */
    MT_ON_BITS = 1 << 7,        /* that constant, or the input, has one or two bytes to an element */
    MT_ON_INPUT = 1 << 8,       /* one of the model's */
    MT_ON_OUTPUT = 1 << 9,      /* one or more of the model's */
    MT_ON_PORT = 1 << 10,       /* one or more of either */
    MT_ON_FLOAT = 1 << 11,      /* some float is computed there */
    MT_ON_ATTRIBUTES = 1 << 12, /* it could have some */
    MT_ON_MATRIX = 1 << 13,     /* a product with a float weight, or such a weight */
    MT_ON_QUANTISED = 1 << 14,
    MT_ON_FIX = 1 << 15,   /* the current finding is here, and has a fix */
    MT_ON_FIXES = 1 << 16, /* and so has another of its rule */

    MT_HAS_FIXES = 1 << 17, /* of errors or warnings */
    MT_HAS_CLASHES = 1 << 18,
    MT_HAS_F32 = 1 << 19,
    MT_HAS_I64 = 1 << 20,
    MT_HAS_NARROW = 1 << 21,  /* types, or a target */
    MT_HAS_WEIGHTS = 1 << 22, /* in a type that models compute in */
    MT_HAS_STATE = 1 << 23,   /* several inputs and several outputs, so some may be fed back */
    MT_HAS_STEPS = 1 << 24,
    MT_IS_NARROW = 1 << 25, /* it has such types itself */
} mt_selection_fact;

typedef struct {
    mt_app *app;
    mt_arena *arena; /* for the words */
    const mt_graph *graph;
    mt_row row;            /* of the graph view; MT_ROW_NONE in another */
    const mt_node *node;   /* NULL on a port, a weight or a fold */
    const mt_value *value; /* the port or the weight, or what the row gives; or NULL */
    bool in_findings;
} mt_selected;

mt_selected mt_selected_in(mt_app *app, mt_view_id view, mt_arena *arena);

/* A set of mt_selection_fact. Of a fold it looks at the first thousand nodes. */
unsigned mt_selected_facts(const mt_selected *at);

/* For a title: its name, or "12 marked nodes". NULL if nothing is selected. */
const char *mt_selected_title(const mt_selected *at);

/* Quoted words, or NULL if the row has no such thing. Those of a fold or of marks cost their size. */
const char *mt_selected_nodes(const mt_selected *at);
const char *mt_selected_sites(const mt_selected *at); /* the same, or a weight: for --only */
const char *mt_selected_value(const mt_selected *at);
const char *mt_selected_ports(const mt_selected *at);
const char *mt_selected_name(const mt_selected *at);
const char *mt_selected_constant(const mt_selected *at); /* the current finding's, else the smallest */
const char *mt_selected_bits(const mt_selected *at);
const char *mt_selected_cut(const mt_selected *at); /* extract's options */

#endif
