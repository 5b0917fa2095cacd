/* Scripts: text files with a command on each line. */
#ifndef MT_COMMANDS_SCRIPT_H
#define MT_COMMANDS_SCRIPT_H

#include "tui/commands/session.h"

/* The lines of a text file ("-" is standard input), without a byte-order mark and line ends of any kind. */
mt_status mt_script_read(mt_arena *arena, const char *path, mt_words *lines, mt_error *err);

/* Adds to the error of a line what cannot be seen in it, as in text pasted from a web page. */
void mt_script_explain(const char *line, mt_error *err);

/* Those steps of the history, as a commented script. */
const char *mt_recipe_text(mt_arena *arena, const mt_session *session, mt_id_list path);

#endif
