/* The fits (passes/fits.h) of a session's steps, and the files in which a recipe keeps them. */
#ifndef MT_COMMANDS_RECIPE_FITS_H
#define MT_COMMANDS_RECIPE_FITS_H

#include "tui/commands/command.h"

/* Remembers those of the plan that has just made the current step. */
void mt_session_keep_fits(mt_session *session, const mt_plan *plan);

/* Writes RECIPE.N.fits for each line of these steps that has fits, and makes *text, their recipe, name the
 * files in place of the inputs. */
mt_status mt_recipe_save_fits(const mt_call *call, const char *recipe, mt_id_list steps, const char **text,
                              mt_error *err);

#endif
