/* A histogram of magnitudes in a command's reply. */
#ifndef MT_COMMANDS_HISTOGRAM_H
#define MT_COMMANDS_HISTOGRAM_H

#include "core/numeric/scan.h"
#include "tui/commands/command.h"

/* A blank line and a bar for each range of exponents, with what `target` (or MT_UNKNOWN) would do to it. Says
 * nothing for a single element, or when none is finite and not zero. */
void mt_say_histogram(const mt_call *call, const mt_stats *stats, mt_dtype target);

/* `histogram`: the bins that are not empty. */
void mt_json_histogram(json_t *object, const mt_stats *stats);

#endif
