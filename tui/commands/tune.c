#include "tui/commands/table.h"

const mt_command mt_command_tune = {.name = "tune", .summary = "", .help = ""};
