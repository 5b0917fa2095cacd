/* What `measure` and `tune` share. */
#ifndef MT_COMMANDS_MEASURING_H
#define MT_COMMANDS_MEASURING_H

#include "tui/commands/command.h"

/* How to run the model, and what to judge. The session remembers these. */
/* clang-format off */
#define MT_INPUT_PARAMS \
    {"--inputs", MT_ARG_PATH, "F", \
     "a .npz or .npy file, a test_data_set folder, or a folder of several samples"}, \
    {"--shape", MT_ARG_TEXT, "NAME=DIMS", \
     "the shape of a made-up input, or the size of a symbolic dimension", .repeats = true}, \
    {"--seed", MT_ARG_INT, "N", "the seed of made-up inputs (0)"}, \
    {"--steps", MT_ARG_INT, "N", "run each sample N times, feeding back a decoder's cache or --state"}, \
    {"--state", MT_ARG_TEXT, "OUT=IN,...", "the outputs to feed back, where names do not show them"}, \
    {"--time-limit", MT_ARG_NUMBER, "SECONDS", "stop a run over the samples that takes longer"}, \
    {"--for", MT_ARG_CHOICE, "BACKEND", "predict the arithmetic of this back end", MT_BACKEND_NAMES}, \
    {"--on", MT_ARG_TEXT, "PROVIDER", "really run there, in the model's own types: cpu, webgpu, cuda, ..."}, \
    {"--metric", MT_ARG_CHOICE, "M", "what the tolerance bounds (l2)", MT_METRIC_NAMES}, \
    {"--output", MT_ARG_VALUE, "NAMES", "judge only these outputs; takes globs"}, \
    {"--headroom", MT_ARG_NUMBER, "X", "how many times over a narrow value should fit its type (4)"}
/* clang-format on */

/* The call's MT_INPUT_PARAMS, --tolerance and --against, with their text in the session's arena. `gated`: the
 * answer is no if the tolerance is missed. */
mt_status mt_call_setup(const mt_call *call, bool gated, mt_measure_setup *out, mt_error *err);

/* Whether the run ended, and each sample had outputs to compare. If not, finding no bad value is no yes. */
bool mt_outputs_were_compared(const mt_measurement *measurement);

#define MT_UNCOMPARED_TEXT "The outputs could not all be compared, so a bad value may have gone unseen."

/* What its figures hold for, to follow "for". */
const char *mt_arithmetic_text(mt_arena *arena, const mt_measurement *measurement);

/* Where the inputs came from, and the notes. */
void mt_reply_inputs(const mt_call *call, const mt_measurement *measurement, const mt_input_options *inputs);

/* One row of a table of values, under MT_MEASURED_HEADING, and one object in a JSON list. */
#define MT_MEASURED_HEADING "%s\tType\tError\tMin\tMax\tNaN\tInf"
enum { MT_MEASURED_RIGHT = 0x7c };
void mt_measured_row(mt_table *table, const mt_measurement *measurement, const mt_value *value);
json_t *mt_json_measured(mt_arena *arena, json_t *list, const mt_measurement *measurement,
                         const mt_value *value);

/* A number, or null for NaN. */
void mt_json_figure(json_t *object, const char *key, double number);

/* "0.0012", or "~0.0012" for one from a sample; "-" for none. */
mt_short_text mt_error_text(double error, bool exact);

#endif
