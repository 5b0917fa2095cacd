/* The sizes of a run's symbolic dimensions. A name such as "past + 2*length - 1" is a sum of other names. */
#ifndef MT_INPUTS_SIZES_H
#define MT_INPUTS_SIZES_H

#include "core/graph/graph.h"
#include "passes/args.h"

typedef struct {
    const char *name;
    int64_t size;
} mt_symbol_size;

typedef struct {
    const char *name; /* of an input */
    MT_LIST(int64_t) sizes;
} mt_input_shape;

/* `mt_sizes sizes = {.arena = arena};` knows none. */
typedef struct {
    mt_arena *arena;
    MT_LIST(mt_symbol_size) symbols; /* sums among them */
    MT_LIST(mt_input_shape) shapes;  /* from --shape */
} mt_sizes;

/* Takes the words of --shape: "input=1,3,224,224" or "symbol=8". */
mt_status mt_sizes_parse(mt_sizes *sizes, const mt_graph *graph, mt_words words, mt_error *err);

/* The shape that --shape gave the input, or NULL. */
const mt_input_shape *mt_sizes_shape(const mt_sizes *sizes, const char *input);

/* The first size given to a name counts. A known sum with one unknown term gives that term its size. */
void mt_sizes_define(mt_sizes *sizes, const char *name, int64_t size);

/* Defines the symbols of `type` from a shape. */
void mt_sizes_learn(mt_sizes *sizes, const mt_type *type, size_t rank, const int64_t *dims);

/* Its fixed size, or what follows from the known names; negative if nothing does. */
int64_t mt_sizes_find(const mt_sizes *sizes, mt_dim dim);

/* The names that a dimension is a sum of: itself if it is no sum, and none if it has no name. */
mt_words mt_dim_symbols(mt_arena *arena, mt_dim dim);

#endif
