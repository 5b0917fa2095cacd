/* The part of a reply that tells of a run on a provider. */
#ifndef MT_COMMANDS_DEVICE_H
#define MT_COMMANDS_DEVICE_H

#include "tui/commands/command.h"

/* Where the nodes ran, and the Casts that the runtime added. Without a provider, only `on`, as null. */
void mt_reply_placement(const mt_call *call, const mt_measurement *measurement);

#endif
