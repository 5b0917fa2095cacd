/* How text fills the columns of a terminal. */
#ifndef MT_VIEWS_MODEL_COLUMNS_H
#define MT_VIEWS_MODEL_COLUMNS_H

#include <stddef.h>
#include <stdint.h>

/* Takes one character off *text, which is not at its end. What cannot be shown comes back as '?'. */
uint32_t mt_char_next(const char **text);

/* In terminal columns. */
int mt_char_width(uint32_t code);
int mt_text_width(const char *text);

/* How many bytes from the start of `text` fit in `width` columns. */
size_t mt_text_fit(const char *text, int width);

#endif
