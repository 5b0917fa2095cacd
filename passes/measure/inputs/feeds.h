/* What a model is fed. */
#ifndef MT_INPUTS_FEEDS_H
#define MT_INPUTS_FEEDS_H

#include "core/runtime/arrays.h"
#include "passes/measure/measure.h"

/* The most that an input has which no file gave. */
#define MT_MOST_MADE_ELEMENTS ((uint64_t)1 << 31)

/* Reads or makes up samples, and binds them to `graph`. Integers are the bits of a bf16 or a float8 where
 * `graph`, its file or `reference` (or NULL) takes that type. Adds what the report must say to `notes`. */
mt_status mt_feeds_open(mt_arena *arena, const mt_graph *graph, const mt_graph *reference,
                        const mt_input_options *options, mt_samples *out, mt_words *notes, mt_error *err);

/* One sample of seeded inputs that suit each input's type, name and readers. */
mt_status mt_feeds_synthesise(mt_arena *arena, const mt_graph *graph, const mt_input_options *options,
                              mt_samples *out, mt_error *err);

/* For each sample, an array for each input that needs one, named after it and checked against its
 * declaration. What a sample lacks is derived where its role allows (derive.h), from a cache that is not
 * empty too. An input that some samples replace gets its default in the others. All samples then have the
 * same names in the same order. Arrays keep their types. */
mt_status mt_feeds_bind(mt_arena *arena, const mt_graph *graph, mt_samples samples, mt_samples *out,
                        mt_error *err);

/* The tensor type that an input takes, looking through an optional. Fails if arrays cannot feed it. */
mt_status mt_feed_type(mt_arena *arena, const mt_value *input, const mt_type **out, mt_error *err);

#endif
