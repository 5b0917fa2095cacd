/* Writing a page in which a model's text stays text. */
#ifndef MT_HTML_HTML_H
#define MT_HTML_HTML_H

#include "core/base/text.h"

/* Adds `markup`, with each {} in it replaced by the next argument, a string, which is escaped for an
 * element's content or a quoted attribute. */
void mt_html(mt_text *page, const char *markup, ...);

/* Adds lines that are already safe for a terminal, as they are laid out there. */
void mt_html_lines(mt_text *page, const char *lines);

#endif
