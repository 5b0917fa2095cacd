/* Completion and usage for a line being typed, from the command table. */
#ifndef MT_COMMANDS_COMPLETE_H
#define MT_COMMANDS_COMPLETE_H

#include "tui/commands/command.h"

typedef struct {
    size_t start;        /* the candidates replace the line from this byte on */
    mt_words candidates; /* sorted, and quoted where they need it; at most 200 */
    size_t total;        /* how many there are in all */
    const char *common; /* what replaces the line from `start` now; ends in a space if the word is complete */
} mt_completion;

/* `line` is the text before the cursor. `extra` (it may be NULL) adds the screen's own commands. */
mt_completion mt_complete(mt_arena *arena, const mt_session *session, const mt_command_group *extra,
                          const char *line);

/* The usage of the command or pass that the line names so far, or NULL. */
const char *mt_line_usage(mt_arena *arena, const mt_command_group *extra, const char *line);

/* Before a word of an edit by hand: what the model has there now (present.h). Otherwise NULL. */
const char *mt_line_hint(mt_arena *arena, const mt_session *session, const char *line);

#endif
