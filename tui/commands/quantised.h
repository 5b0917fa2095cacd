/* A quantised weight as `weights` shows it: by the numbers that it stands for. */
#ifndef MT_COMMANDS_QUANTISED_H
#define MT_COMMANDS_QUANTISED_H

#include "core/analysis/quant_data.h"
#include "tui/commands/command.h"

typedef struct {
    mt_quant quant;
    mt_quant_data data;
    const char *problem; /* why there are no numbers, and none of what follows; or NULL */
    mt_levels levels;
    double error; /* relative L2: exact where the file holds the wide weight, else what rounding explains */
} mt_quantised_weight;

/* NULL unless the weight holds codes, or a node makes codes of it. Reads it, so it may unwind. */
const mt_quantised_weight *mt_quantised_weight_of(mt_arena *arena, const mt_graph *graph,
                                                  const mt_value *weight);

#define MT_ESTIMATE_LEGEND \
    "~ is what rounding explains, without any clipping; `diff` with the original gives the true error"

/* "14 of 16", and "0.027" or for an estimate "~0.027"; "-" where there is none. */
const char *mt_levels_text(mt_arena *arena, const mt_quantised_weight *weight);
const char *mt_quantised_error_text(mt_arena *arena, const mt_quantised_weight *weight);

/* Adds all but the range of its numbers to `object`, which may be NULL. */
void mt_json_quantised(json_t *object, const mt_quantised_weight *weight);

/* Its format, its parts and its error, in a few lines. */
void mt_say_quantised(const mt_call *call, const mt_quantised_weight *weight);

#endif
