/* What a measurement says of the outputs, in the user's own terms. `measure` and `tune` share it. */
#ifndef MT_COMMANDS_VERDICT_H
#define MT_COMMANDS_VERDICT_H

#include "tui/commands/command.h"

/* Each output's figures, then the samples, the steps, and how many values are known to fit f16. */
void mt_reply_outputs(const mt_call *call, const mt_measurement *measurement);

/* Whether the goal is met; if not, the reply's answer is no. */
void mt_reply_gate(const mt_call *call, const mt_measurement *measurement);

/* For right after a verdict: what the score leaves out, if it meets the goal. */
void mt_reply_caveats(const mt_call *call, const mt_measurement *measurement);

/* "error", "KL divergence": what a score is, after "the". */
const char *mt_metric_words(mt_metric metric);

#endif
