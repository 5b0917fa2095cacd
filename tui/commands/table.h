/* The rows of the command table. Each is defined beside the code that runs it. */
#ifndef MT_COMMANDS_TABLE_H
#define MT_COMMANDS_TABLE_H

#include "tui/commands/command.h"

extern const mt_command mt_command_info, mt_command_values, mt_command_check, mt_command_weights,
    mt_command_diff;
extern const mt_command mt_command_preview, mt_command_apply, mt_command_fix, mt_command_undo,
    mt_command_redo, mt_command_history, mt_command_jump, mt_command_target;
extern const mt_command mt_command_measure, mt_command_tune, mt_command_record;
extern const mt_command mt_command_export, mt_command_recipe, mt_command_report, mt_command_script;
extern const mt_command mt_command_help, mt_command_passes, mt_command_rules, mt_command_manual;

#endif
