/* What `measure` and `tune` share. */
#ifndef MT_COMMANDS_MEASURING_H
#define MT_COMMANDS_MEASURING_H

#include "tui/commands/command.h"

#define MT_INPUT_PARAMS                                                                         \
    {"--inputs", MT_ARG_PATH, "F",                                                              \
     "a .npz or .npy file, a test_data_set folder, or a folder of several samples"},            \
        {"--shape", MT_ARG_TEXT, "NAME=DIMS",                                                   \
         "the shape of a made-up input, or the size of a symbolic dimension", .repeats = true}, \
    {                                                                                           \
        "--seed", MT_ARG_INT, "N", "the seed of made-up inputs (0)"                             \
    }

/* The call's --inputs, --shape and --seed, with their text in the session's arena. */
mt_input_options mt_call_inputs(const mt_call *call);

/* The same as a setup, with the call's --against. */
mt_measure_setup mt_call_setup(const mt_call *call);

/* Where the inputs came from, and the notes. */
void mt_reply_inputs(const mt_call *call, const mt_measurement *measurement, const mt_input_options *inputs);

/* Each output's error. */
void mt_reply_outputs(const mt_call *call, const mt_measurement *measurement);

/* One row of a table of values, under MT_MEASURED_HEADING, and one object in a JSON list. */
#define MT_MEASURED_HEADING "%s\tType\tError\tMin\tMax\tNaN\tInf"
enum { MT_MEASURED_RIGHT = 0x7c };
void mt_measured_row(mt_table *table, const mt_measurement *measurement, const mt_value *value);
json_t *mt_json_measured(mt_arena *arena, json_t *list, const mt_measurement *measurement,
                         const mt_value *value);

/* "0.0012", or "~0.0012" for one from a sample; "-" for none. */
mt_short_text mt_error_text(double error, bool exact);

#endif
