#include "tui/commands/table.h"

const mt_command mt_command_diff = {.name = "diff", .summary = "", .help = ""};
