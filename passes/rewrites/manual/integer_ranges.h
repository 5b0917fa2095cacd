/* The numbers that each integer value can hold, given stated limits on inputs and sizes. */
#ifndef MT_REWRITES_INTEGER_RANGES_H
#define MT_REWRITES_INTEGER_RANGES_H

#include "core/analysis/bounds.h"

typedef struct {
    mt_span range;
    bool known;   /* else `range` is that of the type */
    bool is_size; /* a constant, or a few numbers worked out from shapes and constants alone */
} mt_integer_fact;

/* Fills `facts`, by value id, in one sweep over `order`, which has each node after what it reads. The caller
 * has set those of the model's inputs. No axis that the inputs' shapes leave open is longer than `longest`.
 * What enters or leaves a subgraph or a function is unknown. */
void mt_integer_ranges(mt_arena *arena, const mt_graph *graph, mt_id_list order, double longest,
                       mt_integer_fact *facts);

/* What `facts` says of an integer or boolean value; all numbers for any other. */
mt_span mt_integer_range(const mt_integer_fact *facts, const mt_value *value);

#endif
