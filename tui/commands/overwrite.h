/* No command replaces, unasked, a file that the work depends on. Dispatch asks for each path whose parameter
 * has a `use` that writes, before the command runs; such a command also takes --force. */
#ifndef MT_COMMANDS_OVERWRITE_H
#define MT_COMMANDS_OVERWRITE_H

#include "tui/commands/command.h"

/* Without --force, fails if `path` leads, by any name or link, to
 * - a path that the call or a script around it reads, a sample in such a folder, or the weights of such a
 * model;
 * - samples or a reference that the session has used, unless it exported them itself;
 * - for MT_WRITES, any model or a file of the opened one. An export guards the opened model itself. */
mt_status mt_may_write(const mt_call *call, const char *path, mt_path_use use, mt_error *err);

/* Asks that for each of the call's outputs, and has the session remember what its options read. */
mt_status mt_check_outputs(const mt_call *call, mt_error *err);

#endif
