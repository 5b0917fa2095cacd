/* Scripts: text files with a command on each line. */
#ifndef MT_COMMANDS_SCRIPT_H
#define MT_COMMANDS_SCRIPT_H

#include "tui/commands/session.h"

/* The lines of a text file ("-" is standard input), without a byte-order mark and line ends of any kind. */
mt_status mt_script_read(mt_arena *arena, const char *path, mt_words *lines, mt_error *err);

/* The steps that lead to the current snapshot, as a commented script. */
const char *mt_recipe_text(mt_arena *arena, const mt_session *session);

#endif
