/* The full-screen program. */
#ifndef MT_VIEWS_SCREEN_H
#define MT_VIEWS_SCREEN_H

#include "tui/commands/command.h"

/* Runs until the user quits, and always restores the terminal. A session without a model starts at the
 * picker. The caller has seen that standard input and output are terminals. */
mt_status mt_screen_run(mt_session *session, mt_error *err);

/* The commands that only the prompt and the settings file know. */
extern const mt_command_group mt_screen_commands;

#endif
