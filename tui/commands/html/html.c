#include "tui/commands/html/html.h"

#include <string.h>

static void add_escaped(mt_text *page, const char *text)
{
    static const char special[] = "&<>\"'";
    static const char *const entities[] = {"&amp;", "&lt;", "&gt;", "&quot;", "&#39;"};
    while (*text) {
        size_t plain = strcspn(text, special);
        mt_text_add_bytes(page, text, plain);
        text += plain;
        if (*text)
            mt_text_add(page, entities[strchr(special, *text++) - special]);
    }
}

void mt_html(mt_text *page, const char *markup, ...)
{
    va_list args;
    va_start(args, markup);
    for (const char *hole; (hole = strstr(markup, "{}")); markup = hole + 2) {
        mt_text_add_bytes(page, markup, (size_t)(hole - markup));
        add_escaped(page, mt_printable(page->arena, va_arg(args, const char *)));
    }
    va_end(args);
    mt_text_add(page, markup);
}

void mt_html_lines(mt_text *page, const char *lines)
{
    mt_text_add(page, "<pre>");
    add_escaped(page, lines);
    mt_text_add(page, "</pre>\n");
}
