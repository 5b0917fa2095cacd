#include "tui/commands/table.h"

const mt_command mt_command_manual = {.name = "manual", .summary = "", .help = ""};
