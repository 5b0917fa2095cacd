#include "tui/commands/table.h"

const mt_command mt_command_measure = {.name = "measure", .summary = "", .help = ""};
