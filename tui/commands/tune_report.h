/* What `tune` says of a search's result, whichever search it was. */
#ifndef MT_COMMANDS_TUNE_REPORT_H
#define MT_COMMANDS_TUNE_REPORT_H

#include "passes/measure/tune/tune.h"
#include "tui/commands/command.h"

/* The verdict, how far it can be trusted, what was kept, and the figures. It has the result loaded and
 * checked first, and sets the reply's `negative`. The plan gets notes for its preview. Cancelling skips the
 * check that is running, and marks the tuning as stopped. */
mt_status mt_reply_tuning(const mt_call *call, mt_tuning *tuning, const mt_tune_options *options,
                          mt_error *err);

#endif
