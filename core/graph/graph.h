/* A snapshot of a model: immutable, reference-counted, and safe to read from any thread. It shares all that
 * did not change with the snapshot it was made from (edit.h) and keeps that one alive, so pointers read from
 * a snapshot stay valid as long as it, or any made from it, does.
 *
 * Nodes, values and scopes have ids that last across snapshots. Ids are small and dense, so an array of
 * mt_graph_node_limit entries is a map from nodes. Names are for files; none is NULL. */
#ifndef MT_GRAPH_GRAPH_H
#define MT_GRAPH_GRAPH_H

#include "core/graph/tensor.h"
#include "core/graph/type.h"

typedef uint32_t mt_node_id, mt_value_id, mt_scope_id;
enum { MT_NONE = 0, MT_MAIN = 1 }; /* no node, value or scope; the scope of the main graph */

typedef MT_LIST(uint32_t) mt_id_list;
typedef struct mt_graph mt_graph;

/* A list as a set: sort it once, then ask. */
void mt_ids_sort_unique(mt_id_list *ids);
bool mt_ids_contain(const mt_id_list *rising, uint32_t id);

/* The numbers are ONNX's. Where a file gives no type, the field that is present decides. */
typedef enum {
    MT_ATTR_NONE,
    MT_ATTR_FLOAT,
    MT_ATTR_INT,
    MT_ATTR_STRING,
    MT_ATTR_TENSOR,
    MT_ATTR_GRAPH,
    MT_ATTR_FLOATS,
    MT_ATTR_INTS,
    MT_ATTR_STRINGS,
    MT_ATTR_TENSORS,
    MT_ATTR_GRAPHS,
    MT_ATTR_SPARSE,
    MT_ATTR_SPARSES,
    MT_ATTR_TYPE,
    MT_ATTR_TYPES,
} mt_attr_kind;

typedef struct {
    const char *name;
    mt_attr_kind kind;
    uint32_t count; /* of a list */
    union {
        float f;
        int64_t i;
        mt_string s;
        const mt_tensor *tensor; /* dense or sparse */
        mt_scope_id body;
        const mt_type *type;
        const float *floats;
        const int64_t *ints;
        const mt_string *strings;
        const mt_tensor *const *tensors;
        const mt_scope_id *bodies;
        const mt_type *const *types;
    };
    const char *ref;    /* in a function: the call's attribute that gives the value. Otherwise NULL */
    const void *origin; /* the file's message */
} mt_attr;

/* What inference found wrong with a node. */
typedef enum { MT_FAULT_MISMATCH, MT_FAULT_UNSUPPORTED, MT_FAULT_UNKNOWN_OP, MT_FAULT_CYCLE } mt_fault_kind;

typedef struct {
    mt_fault_kind kind;
    mt_value_id value; /* the operand at fault, or MT_NONE */
    const char *message;
} mt_fault;

typedef struct {
    mt_node_id id, previous, next; /* its neighbours in the scope, in file order */
    mt_scope_id scope;
    uint64_t position; /* grows along the scope: compares two of its nodes in constant time */
    const char *name, *op;
    const char *domain; /* "" for the default one, however the file spells it */
    uint32_t input_count, output_count, attr_count, body_count;
    const mt_value_id *inputs, *outputs; /* MT_NONE where an optional one is left out */
    const mt_attr *attrs;
    const mt_scope_id *bodies; /* the subgraphs in its attributes */
    mt_scope_id callee;        /* the model-local function that it calls, or MT_NONE */
    uint32_t op_number;        /* what mt_op_number (core/ops/schema.h) gives for its domain and op */
    const mt_fault *fault;     /* or NULL */
    const uint32_t *use_index; /* for each input, where this node stands in that value's `uses` */
    const void *origin;        /* the file's message, or NULL for a new node */
} mt_node;

typedef struct {
    mt_node_id node;
    uint32_t slot;
} mt_use;

typedef struct {
    mt_value_id id;
    mt_scope_id scope; /* where it is defined; readers may be in scopes nested in it */
    const char *name;
    const mt_type *type;     /* all that is known, inferred or declared */
    const mt_type *declared; /* what the file says of it, as an input, an output or in value_info */
    const mt_tensor *tensor; /* the data of an initializer or of a Constant node, else NULL */
    mt_node_id producer;     /* MT_NONE for an input, an initializer, or a name that nothing defines */
    uint32_t slot;           /* among its producer's outputs */
    const mt_use *uses;      /* its readers at every depth, in no particular order */
    uint32_t use_count, use_capacity;
    uint32_t output_count;         /* how often a scope lists it as an output */
    bool is_input, is_initializer; /* it may be both */
    bool is_duplicate;             /* an earlier definition has the name; readers see that one */
} mt_value;

/* An input or output of a scope. */
typedef struct {
    mt_value_id value;
    const void *origin; /* the file's message, or NULL for a new one */
} mt_port;

typedef struct {
    const char *domain; /* "" for the default one */
    int64_t version;
} mt_opset;

typedef enum { MT_SCOPE_MAIN, MT_SCOPE_BODY, MT_SCOPE_FUNCTION } mt_scope_kind;

/* The main graph, a subgraph, or the body of a model-local function. */
typedef struct {
    mt_scope_id id;
    mt_scope_kind kind;
    mt_scope_id parent; /* a body's enclosing scope, else MT_NONE */
    mt_scope_id root;   /* the main graph or function that it is in; itself for those */
    mt_node_id owner;   /* the node that holds a body */
    uint32_t index;     /* among its owner's bodies */
    const char *name;   /* a body's attribute ("then_branch"), or the function's or main graph's name */
    mt_node_id first, last;
    uint32_t node_count, input_count, output_count, opset_count, default_count;
    uint32_t input_capacity, output_capacity;
    bool unsorted; /* inference found a node before something that it reads */
    const mt_port *inputs, *outputs;
    const mt_opset *opsets;          /* of a root */
    const char *domain, *overload;   /* of a function */
    const mt_attr *defaults;         /* of a function's attributes */
    const mt_value_id *described;    /* the value of each of the file's value_info entries, or MT_NONE */
    const struct mt_member *members; /* of a body or a function: the values to remove with it */
    const void *origin;
} mt_scope;

/* What the file says about itself; the same in every snapshot. */
typedef struct {
    const char *producer, *producer_version;
    const mt_file *files; /* the model file, then the external data that it reads */
    const void *origin;
} mt_source;

const mt_graph *mt_graph_retain(const mt_graph *graph);
void mt_graph_release(const mt_graph *graph); /* accepts NULL */

/* Hands the caller's reference to `arena`, which releases it when freed. Returns `graph`. */
const mt_graph *mt_graph_owned_by(mt_arena *arena, const mt_graph *graph);

const mt_source *mt_graph_source(const mt_graph *graph);
const mt_graph *mt_graph_original(const mt_graph *graph); /* the first snapshot: the file as it was read */
int64_t mt_graph_ir_version(const mt_graph *graph);

/* NULL for MT_NONE, and for what this snapshot does not have. */
const mt_node *mt_graph_node(const mt_graph *graph, mt_node_id id);
const mt_value *mt_graph_value(const mt_graph *graph, mt_value_id id);
const mt_scope *mt_graph_scope(const mt_graph *graph, mt_scope_id id);

/* Every id is below its limit. */
uint32_t mt_graph_node_limit(const mt_graph *graph);
uint32_t mt_graph_value_limit(const mt_graph *graph);
uint32_t mt_graph_scope_limit(const mt_graph *graph);
uint32_t mt_graph_node_count(const mt_graph *graph); /* at every depth, functions included */

/* The next one that exists with an id above `after`, or NULL. */
const mt_value *mt_graph_next_value(const mt_graph *graph, mt_value_id after);
const mt_scope *mt_graph_next_scope(const mt_graph *graph, mt_scope_id after);

/* File order at every depth: a node, then its bodies; the main graph, then the functions. Start with NULL. */
const mt_node *mt_graph_next_node(const mt_graph *graph, const mt_node *node);

/* NOLINTBEGIN(bugprone-macro-parentheses): the first argument is a declarator */
#define MT_EACH_NODE(node, graph) \
    for (const mt_node *node = mt_graph_next_node(graph, NULL); node; node = mt_graph_next_node(graph, node))
#define MT_EACH_NODE_IN(node, graph, scope_id)                                                     \
    for (const mt_node *node = mt_graph_node(graph, mt_graph_scope(graph, scope_id)->first); node; \
         node = mt_graph_node(graph, node->next))
#define MT_EACH_VALUE(value, graph)                                    \
    for (const mt_value *value = mt_graph_next_value(graph, 0); value; \
         value = mt_graph_next_value(graph, value->id))
#define MT_EACH_SCOPE(scope, graph)                                    \
    for (const mt_scope *scope = mt_graph_next_scope(graph, 0); scope; \
         scope = mt_graph_next_scope(graph, scope->id))
/* NOLINTEND(bugprone-macro-parentheses) */

#endif
