/* Valid is not the same as loadable, nor as right. A back end is a row that says what one runtime does beyond
 * the standard: which kernels it lacks, which fail in a narrow type, which add up in it, and which spellings
 * its optimiser gets wrong. Nothing else in the program knows such facts. Each says whether it was seen in a
 * run or only read. */
#ifndef MT_BACKEND_BACKEND_H
#define MT_BACKEND_BACKEND_H

#include "core/analysis/flow.h"
#include "core/graph/edit.h"
#include "core/ops/schema.h"

typedef enum {
    MT_AS_READ,   /* in the runtime's source, its documents or its list of kernels */
    MT_AS_RUN,    /* a model showed it */
    MT_AS_FEARED, /* the worst that a device may do */
} mt_evidence;

typedef struct {
    const char *var; /* a type variable of the operator */
    mt_dtype_set types;
} mt_gap_operand;

enum { MT_MOST_GAP_OPERANDS = 3 };

/* Kernels that do not exist, from opset `first` to `last`: those in which each of `operands` has one of its
 * types. Without operands there is no kernel at all. */
typedef struct {
    const char *op, *domain;
    int first, last;
    mt_gap_operand operands[MT_MOST_GAP_OPERANDS];
} mt_kernel_gap;

/* An operator that a device has no kernel for, on floats, from opset `first` to `last`. */
typedef struct {
    const char *op;
    int first, last;
} mt_fallback;

/* An operator that must not be given a type: it would not load, would fail, or would compute wrongly. */
typedef struct {
    mt_evidence evidence;
    mt_dtype dtype;
    const char *domain, *op;
    const char *operand;                                         /* the one that is refused; NULL for all */
    bool (*applies)(const mt_graph *graph, const mt_node *node); /* NULL for always */
    int64_t longest_axis; /* if not 0, it is wrong only where a spatial axis of its result is longer */
} mt_kernel_limit;

/* Attributes that a standard operator may have, and that its kernel refuses as it is made. */
typedef struct {
    const char *op;
    bool (*applies)(const mt_graph *graph, const mt_node *node);
    const char *problem; /* follows the node's label */
} mt_attr_limit;

/* Among how many running sums a kernel deals out the terms of each result; at the end it adds them in pairs.
 * 1 is a plain loop, and 0 stands for a sum in f32. At most MT_MOST_SUM_LANES. */
typedef unsigned mt_sum_lanes(size_t results, size_t terms);

enum { MT_MOST_SUM_LANES = 1024 };

/* Operators that add up in the type of their operands. */
typedef struct {
    mt_evidence evidence;
    const char *domain; /* NULL for every operator that sums */
    const char *ops;    /* "MatMul Gemm"; of a vendor's domain, only one */
    mt_sum_lanes *lanes;
    /* With a transposed second factor, and sizes that are multiples of this, so many products are added to
     * each other before they join the sum. 0 for none. */
    unsigned dot;
} mt_narrow_sum;

typedef struct {
    mt_arena *arena;
    const mt_flow *flow;
    bool certain;     /* find only what is sure to be refused, and not all that may be */
    mt_id_list found; /* the nodes to mend; one may come more than once */
} mt_quirk_search;

/* A pattern that the runtime's optimiser turns into a model that it refuses, or crashes on. */
typedef struct {
    mt_evidence evidence;
    /* Whether a pattern may lie around this node. It looks no further than the node's operands. */
    bool (*anchors)(const mt_graph *graph, const mt_node *node);
    /* Looks no further than MT_QUIRK_REACH nodes upstream or downstream of the anchor. */
    void (*find)(mt_quirk_search *search, const mt_node *anchor);
    /* Spells a node that was found in another way, which computes the same. */
    void (*mend)(mt_edit *edit, mt_node_id node);
    const char *place;   /* a noun that takes an s: "normalisation" */
    const char *problem; /* follows the node's label */
    const char *remedy;  /* follows "in 2 normalisations" */
} mt_quirk;

enum { MT_QUIRK_REACH = 12 };

typedef struct mt_backend {
    const char *name;         /* as a user would choose it */
    const char *title;        /* for messages */
    const char *version;      /* of the runtime that the facts are from, for messages */
    mt_dtype_set computes_in; /* the float types in which whole models run */
    bool widens_f16;          /* a node that reads f16 and has no such kernel runs in f32, between Casts */
    mt_dtype_set no_defaults; /* the types that a weight which callers may override must not get */

    mt_evidence arithmetic_evidence;  /* for the next three, and that all other sums are wide */
    const mt_narrow_sum *narrow_sums; /* one without `lanes` ends them; NULL for none */
    bool flushes_subnormals;          /* of f16, in weights, results and sums */
    const char *arithmetic;           /* in words, after "with": "sums in f32" */

    const mt_kernel_limit *limits; /* an empty one ends them; NULL for none */
    const mt_fallback *fallbacks;  /* likewise */
    mt_evidence gap_evidence;      /* for `fallbacks` and `gaps` */

    /* Only the CPU's row has the rest. */
    int64_t newest_ir;
    const mt_opset *opsets;    /* the newest of each domain that it has kernels in; an empty one ends them */
    const mt_kernel_gap *gaps; /* sorted by operator */
    size_t gap_count;
    const mt_attr_limit *attr_limits; /* an empty one ends them */
    const mt_quirk *quirks;           /* likewise */

    /* For the passes that choose how to spell float8. An optimiser may take it for integers. */
    struct {
        mt_evidence evidence;
        /* It moves this reader before the DequantizeLinear, which then needs a zero point. */
        bool (*moves_past_dequantize)(const mt_node *reader);
        /* It fuses the product that reads this DequantizeLinear into an integer kernel. */
        bool (*fuses_as_integers)(const mt_graph *graph, const mt_node *dequantize);
        /* It drops the activation before this QuantizeLinear, as if float8 had no sign. */
        bool (*drops_activation)(const mt_graph *graph, const mt_node *quantize);
        const char *advice; /* for a model in which a product reads two DequantizeLinear nodes */
    } float8;
} mt_backend;

/* ONNX Runtime's CPU provider. Every result must load there, since the others leave it the nodes that they
 * have no kernel for, and share its optimiser. */
extern const mt_backend mt_backend_ort_cpu;
extern const mt_backend mt_backend_webgpu, mt_backend_cuda, mt_backend_strict;

#define MT_BACKEND_NAMES "cpu|webgpu|cuda|strict"
extern const mt_backend *const mt_backends[]; /* in that order; NULL ends it */

/* NULL for another name, and for NULL. */
const mt_backend *mt_backend_named(const char *name);

/* These two take NULL for no back end, which has wide sums and keeps subnormals. The first gives NULL if the
 * node, computing in `dtype`, adds up in a wider type or adds nothing up. */
const mt_narrow_sum *mt_backend_narrow_sum(const mt_backend *backend, const mt_node *node, mt_dtype dtype);
bool mt_backend_flushes(const mt_backend *backend, mt_dtype dtype);

/* Whether it cannot load the node, or run it rightly, with this operand in `dtype`. */
bool mt_backend_refuses(const mt_backend *backend, const mt_graph *graph, const mt_node *node,
                        const mt_formal *formal, mt_dtype dtype);

/* Whether it refuses any of the node's inputs, if those that hold floats are in `dtype`. */
bool mt_backend_fails(const mt_backend *backend, const mt_graph *graph, const mt_node *node, mt_dtype dtype);

/* The limit's `longest_axis`, or 0. Where the file leaves sizes open, the two above take a sequence, such as
 * audio, to be longer, and an image to be shorter. Only a run can tell. */
int64_t mt_backend_longest_axis(const mt_backend *backend, const mt_node *node, mt_dtype dtype);

/* Whether the node reads floats, and is left to the CPU, where it sums wide. `backend` may be NULL. */
bool mt_backend_falls_back(const mt_backend *backend, const mt_graph *graph, const mt_node *node);

/* ---- What the CPU's row will not load (refusals.c) */

/* "reads opsets only up to 25, and the model has 27"; NULL if it reads the model's versions. */
const char *mt_backend_version_problem(mt_arena *arena, const mt_backend *backend, const mt_graph *graph);

/* Whether it does not even know the operator, unless a plug-in adds that. */
bool mt_backend_lacks_operator(const mt_backend *backend, const mt_graph *graph, const mt_node *node);

/* The first limit that the node breaks, or NULL. */
const mt_attr_limit *mt_backend_refused_attr(const mt_backend *backend, const mt_graph *graph,
                                             const mt_node *node);

typedef struct {
    const char *name; /* in the operator's schema */
    mt_dtype dtype;
} mt_typed_operand;

typedef struct {
    const mt_kernel_gap *gap; /* NULL if there is a kernel, or there may be one */
    mt_dtype dtype;           /* of the operand that has none; MT_UNKNOWN if no type has */
    mt_typed_operand with[MT_MOST_GAP_OPERANDS - 1]; /* the others, if it is a combination that has none */
} mt_missing_kernel;

/* For the node as it stands. It looks no further than the node's operands. */
mt_missing_kernel mt_backend_missing_kernel(const mt_backend *backend, const mt_graph *graph,
                                            const mt_node *node);

/* Whether the model is plainly meant for another back end, by a type or a vendor's operator. */
bool mt_missing_kernel_is_expected(const mt_backend *backend, mt_missing_kernel missing);

/* "has no f64 kernel for Conv", "has RoiAlign only up to opset 21". */
const char *mt_missing_kernel_text(mt_arena *arena, mt_missing_kernel missing);

/* ---- Quirks and ports */

bool mt_anchors_a_quirk(const mt_backend *backend, const mt_graph *graph, const mt_node *node);

/* The nodes to mend around the anchors among `nodes`, by rising id. *flow starts as NULL, and is made when an
 * anchor is met. */
mt_id_list mt_quirk_find(mt_arena *arena, const mt_quirk *quirk, const mt_graph *graph, const mt_flow **flow,
                         mt_id_list nodes, bool certain);

/* A vendor's operator, such as BeamSearch, finds the outputs of its subgraphs by name. This gives the names
 * that they had in `before` to the values that have taken their places in the draft. */
void mt_keep_port_names(mt_edit *edit, const mt_graph *before);

#endif
