/* What a model is fed. */
#ifndef MT_INPUTS_FEEDS_H
#define MT_INPUTS_FEEDS_H

#include "core/runtime/arrays.h"
#include "passes/measure/measure.h"

/* One sample of seeded inputs that suit each input's type, name and readers. */
mt_status mt_feeds_synthesise(mt_arena *arena, const mt_graph *graph, const mt_input_options *options,
                              mt_samples *out, mt_error *err);

/* For each sample, an array for each input that needs one, named after it and checked against its
 * declaration. All samples then have the same names in the same order. Arrays keep their types. */
mt_status mt_feeds_bind(mt_arena *arena, const mt_graph *graph, mt_samples samples, mt_samples *out,
                        mt_error *err);

/* The main graph's inputs that have no default. */
mt_id_list mt_required_inputs(mt_arena *arena, const mt_graph *graph);

/* The tensor type that an input takes, looking through an optional. Fails if arrays cannot feed it. */
mt_status mt_feed_type(mt_arena *arena, const mt_value *input, const mt_type **out, mt_error *err);

#endif
