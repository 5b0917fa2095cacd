/* What `measure` says of quantisers, and with --rank of each one's effect. */
#ifndef MT_COMMANDS_RANKING_H
#define MT_COMMANDS_RANKING_H

#include "tui/commands/command.h"

/* The `top` that lose most, or with --all every one. */
void mt_reply_quantisers(const mt_call *call, const mt_measurement *measurement, size_t top);

void mt_reply_ranking(const mt_call *call, const mt_measurement *measurement);

#endif
