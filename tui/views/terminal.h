/* The terminal: taking it over, reading keys, and giving it back on every exit and fatal signal. */
#ifndef MT_VIEWS_TERMINAL_H
#define MT_VIEWS_TERMINAL_H

#include "tui/views/keys.h"

mt_status mt_terminal_open(mt_error *err);

/* If a signal asked the program to end, this does not return. */
void mt_terminal_close(void);

/* The next key. MT_KEY_NONE when the time is up (-1 waits for good), or on a resize or a wake. */
mt_key mt_terminal_read(int milliseconds);

/* Ends a read early. Any thread may call it. */
void mt_terminal_wake(void);

/* Waits for a wake, leaving keys unread. */
void mt_terminal_await_wake(int milliseconds);

/* Where the last MT_KEY_CLICK was. */
void mt_terminal_click(int *y, int *x);

void mt_terminal_use_mouse(bool on);
void mt_terminal_suspend(void);
void mt_terminal_repaint(void); /* the next drawing assumes nothing of what is there */

#endif
