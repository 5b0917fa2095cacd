/* The inputs that follow from the others: masks, positions, lengths and an empty cache. */
#ifndef MT_INPUTS_DERIVE_H
#define MT_INPUTS_DERIVE_H

#include "core/runtime/arrays.h"
#include "passes/measure/inputs/roles.h"
#include "passes/measure/inputs/sizes.h"

/* What a sample's own arrays say of its run. */
typedef struct {
    const mt_graph *graph;
    mt_sizes sizes;
    int64_t batch, count; /* of the new tokens; negative if unknown */
    int64_t past;
    const mt_tensor *mask;      /* or NULL */
    bool has_cache, has_switch; /* the model has */
    const mt_value
        *fixed_cache; /* the model's cache, if it cannot grow and so does not show how full it is */
} mt_deriver;

/* `sizes` is copied. Arrays are found by the names of `graph`'s inputs. */
mt_deriver mt_deriver_open(const mt_graph *graph, const mt_sample *sample, const mt_sizes *sizes);

bool mt_role_is_derivable(mt_input_role role);

/* `input` has a derivable role. A failure says, as a clause, what stands in the way. */
mt_status mt_derive(mt_deriver *deriver, const mt_value *input, mt_array *out, mt_error *err);

#endif
