/* The part of tune's report that is particular to mixing formats, and to repairing a quantised model. */
#ifndef MT_COMMANDS_TUNE_CURVE_H
#define MT_COMMANDS_TUNE_CURVE_H

#include "passes/measure/tune/tune.h"
#include "tui/commands/command.h"

/* "at 1.4 MB, with 9 of 64 weights wider than i4" */
const char *mt_mix_text(mt_arena *arena, const mt_tuning *tuning, const mt_tune_options *options);

/* How the search went, the curve of size against error, and what was raised. */
void mt_reply_mix(const mt_call *call, const mt_tuning *tuning, const mt_tune_options *options);

#endif
