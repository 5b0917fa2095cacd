#include "tui/commands/table.h"

const mt_command mt_command_weights = {.name = "weights", .summary = "", .help = ""};
