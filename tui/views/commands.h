/* The screen's own commands, and the settings file, which is written in them. */
#ifndef MT_VIEWS_COMMANDS_H
#define MT_VIEWS_COMMANDS_H

#include "tui/views/app.h"

const mt_command *mt_screen_command(const char *name); /* or NULL */
mt_status mt_screen_command_run(mt_app *app, const mt_command *command, mt_words words, mt_error *err);
void mt_app_opened(mt_app *app);
void mt_app_recover(mt_app *app);

void mt_settings_load(mt_app *app);

#endif
