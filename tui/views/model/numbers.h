/* The tensors behind a value. A weight's are recipes over the file; a computed value's come from a run. */
#ifndef MT_VIEWS_MODEL_NUMBERS_H
#define MT_VIEWS_MODEL_NUMBERS_H

#include "core/analysis/quant_data.h"
#include "passes/measure/measure.h"
#include "tui/views/model/survey.h"

typedef struct {
    mt_sides sides;
    mt_dtype dtype;      /* that the model's numbers are values of */
    const char *form;    /* "f16", "f32 as f16", "i4 in blocks of 32" */
    const char *note;    /* why there is no reference, or how the tensors are laid out; or NULL */
    mt_quant_data quant; /* of a quantised weight; else all zero */
} mt_numbers;

/* The weight, or the stored codes, that a value only copies, casts or decodes; else NULL. */
const mt_value *mt_weight_under(const mt_graph *graph, const mt_value *value);

/* What can be shown of a node: its measured results, its weights with the largest first, and its measured
 * inputs. `measurement` may be NULL. */
mt_id_list mt_node_numbers(mt_arena *arena, const mt_graph *graph, const mt_node *node,
                           const mt_measurement *measurement);

/* A weight as the numbers that it stands for, beside its counterpart in `original`. A float one is first
 * rounded to `as`, if that is set. Both graphs must outlive `arena`. */
mt_status mt_weight_numbers(mt_arena *arena, const mt_graph *graph, const mt_value *weight,
                            const mt_graph *original, mt_dtype as, mt_numbers *out, mt_error *err);

/* The value that `measurement` watched. That must outlive `arena`. */
mt_status mt_watched_numbers(mt_arena *arena, const mt_measurement *measurement, const mt_value *value,
                             mt_numbers *out, mt_error *err);

/* number = (code - zero) * scale */
typedef struct {
    double code, zero, scale;
} mt_coded_element;

mt_coded_element mt_coded_at(const mt_quant_data *quant, uint64_t element);

#endif
