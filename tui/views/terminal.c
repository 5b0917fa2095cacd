#include "tui/views/terminal.h"

#include <curses.h>
#include <errno.h>
#include <fcntl.h>
#include <locale.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#ifndef BUTTON5_PRESSED /* before ncurses 6 the wheel only turns one way */
#define BUTTON5_PRESSED 0
#endif

/* The first three ask the program to end, and are given the time to tidy up. */
static const int fatal_signals[] = {SIGHUP,  SIGINT, SIGTERM, SIGQUIT, SIGABRT,
                                    SIGSEGV, SIGILL, SIGFPE,  SIGXCPU};
enum { POLITE_SIGNALS = 3 };

/* Signal handlers need it, so there is one. */
static struct {
    SCREEN *screen;
    pid_t owner; /* a forked child inherits the handlers, and must leave the terminal alone */
    struct termios modes;
    char farewell[256]; /* the codes that undo what curses did */
    int wake[2];
    struct sigaction before[MT_COUNT(fatal_signals)];
    volatile sig_atomic_t ending, resized;
    bool hung_up;
    int click_y, click_x;
} terminal = {.wake = {-1, -1}};

void mt_terminal_wake(void)
{
    int saved = errno;
    ssize_t written = write(terminal.wake[1], "", 1); /* a full pipe wakes the reader as well */
    (void)written;
    errno = saved;
}

static void on_resize(int number)
{
    (void)number;
    terminal.resized = true;
    mt_terminal_wake();
}

static void on_fatal_signal(int number)
{
    size_t index = 0;
    while (fatal_signals[index] != number)
        index++;
    if (getpid() == terminal.owner) {
        if (index < POLITE_SIGNALS && !terminal.ending) {
            terminal.ending = number;
            mt_terminal_wake();
            return;
        }
        ssize_t written = write(STDOUT_FILENO, terminal.farewell, strlen(terminal.farewell));
        (void)written;
        tcsetattr(STDIN_FILENO, TCSANOW, &terminal.modes);
    }
    sigaction(number, &terminal.before[index], NULL);
    raise(number);
}

static void catch_signals(void)
{
    struct sigaction action = {.sa_handler = on_resize, .sa_flags = SA_RESTART};
    sigemptyset(&action.sa_mask);
    sigaction(SIGWINCH, &action, NULL);
    sigaction(SIGCONT, &action, NULL); /* the size may have changed meanwhile */
    action.sa_handler = on_fatal_signal;
    for (size_t i = 0; i < MT_COUNT(fatal_signals); i++)
        sigaction(fatal_signals[i], &action, &terminal.before[i]);
}

/* Adds a terminfo string without its delays, which only curses understands. */
static void add_farewell(const char *capability)
{
    const char *codes = tigetstr(capability);
    size_t length = strlen(terminal.farewell);
    if (codes && (intptr_t)codes != -1)
        snprintf(terminal.farewell + length, sizeof terminal.farewell - length, "%.*s",
                 (int)strcspn(codes, "$"), codes);
}

static mt_status open_wake_pipe(mt_error *err)
{
    if (pipe(terminal.wake) != 0)
        return mt_fail(err, MT_ERR_IO, "cannot make a pipe: %s", strerror(errno));
    for (size_t i = 0; i < 2; i++) {
        fcntl(terminal.wake[i], F_SETFL, O_NONBLOCK);
        fcntl(terminal.wake[i], F_SETFD, FD_CLOEXEC);
    }
    return MT_OK;
}

static void close_wake_pipe(void)
{
    for (size_t i = 0; i < 2; i++) {
        close(terminal.wake[i]);
        terminal.wake[i] = -1;
    }
}

mt_status mt_terminal_open(mt_error *err)
{
    setlocale(LC_CTYPE, ""); /* not LC_ALL: numbers in commands and recipes keep their point */
    if (tcgetattr(STDIN_FILENO, &terminal.modes) != 0)
        return mt_fail(err, MT_ERR_IO, "cannot read the terminal's modes: %s", strerror(errno));
    MT_TRY(open_wake_pipe(err));
    terminal.owner = getpid();
    catch_signals();
    terminal.screen = newterm(NULL, stdout, stdin);
    if (!terminal.screen || !tigetstr("cup")) {
        mt_terminal_close();
        const char *name = getenv("TERM");
        return mt_fail(err, MT_ERR_IO,
                       "the terminal type '%s' cannot show the screen; set TERM, or use the commands that "
                       "mantissa --help lists",
                       name ? name : "");
    }
    if (tigetstr("kmous"))
        snprintf(terminal.farewell, sizeof terminal.farewell, "\033[?1006;1000l");
    add_farewell("sgr0");
    add_farewell("cnorm");
    add_farewell("rmkx");
    add_farewell("rmcup");
    raw();
    noecho();
    nonl();
    keypad(stdscr, TRUE);
    nodelay(stdscr, TRUE);
    typeahead(-1);
    if (!getenv("ESCDELAY"))
        set_escdelay(25);
    return MT_OK;
}

void mt_terminal_close(void)
{
    if (terminal.screen) {
        endwin();
        delscreen(terminal.screen);
        terminal.screen = NULL;
    }
    signal(SIGWINCH, SIG_DFL);
    signal(SIGCONT, SIG_DFL);
    for (size_t i = 0; i < MT_COUNT(fatal_signals); i++)
        sigaction(fatal_signals[i], &terminal.before[i], NULL);
    close_wake_pipe();
    if (terminal.ending)
        raise(terminal.ending);
}

static mt_key mouse_key(void)
{
    MEVENT event;
    if (getmouse(&event) != OK)
        return MT_KEY_NONE;
    terminal.click_y = event.y;
    terminal.click_x = event.x;
    if (event.bstate & BUTTON5_PRESSED)
        return MT_KEY_WHEEL_DOWN;
    if (event.bstate & BUTTON4_PRESSED)
        return MT_KEY_WHEEL_UP;
    return event.bstate & BUTTON1_PRESSED ? MT_KEY_CLICK : MT_KEY_NONE;
}

static mt_key function_key(wint_t code)
{
    static const struct {
        wint_t code;
        mt_key key;
    } keys[] = {
        {KEY_UP, MT_KEY_UP},         {KEY_DOWN, MT_KEY_DOWN},       {KEY_LEFT, MT_KEY_LEFT},
        {KEY_RIGHT, MT_KEY_RIGHT},   {KEY_HOME, MT_KEY_HOME},       {KEY_END, MT_KEY_END},
        {KEY_PPAGE, MT_KEY_PAGE_UP}, {KEY_NPAGE, MT_KEY_PAGE_DOWN}, {KEY_DC, MT_KEY_DELETE},
        {KEY_BTAB, MT_KEY_BACK_TAB}, {KEY_ENTER, MT_KEY_ENTER},     {KEY_BACKSPACE, MT_KEY_BACKSPACE},
        {KEY_SUSPEND, MT_CTRL('Z')},
    };
    for (size_t i = 0; i < MT_COUNT(keys); i++)
        if (keys[i].code == code)
            return keys[i].key;
    if (code >= KEY_F(1) && code <= KEY_F(12))
        return MT_KEY_F1 + (code - KEY_F(1));
    return code == KEY_MOUSE ? mouse_key() : MT_KEY_NONE;
}

static mt_key waiting_key(void)
{
    for (;;) {
        wint_t code;
        int kind = get_wch(&code);
        if (kind == ERR)
            return MT_KEY_NONE;
        mt_key key = kind == KEY_CODE_YES ? function_key(code) : code;
        if (key)
            return key == '\n' ? MT_KEY_ENTER : key == '\b' ? MT_KEY_BACKSPACE : key;
    }
}

static void drain_wakes(void)
{
    char bytes[256];
    while (read(terminal.wake[0], bytes, sizeof bytes) > 0)
        continue;
}

static void follow_resize(void)
{
    if (!terminal.resized)
        return;
    terminal.resized = false;
    struct winsize size;
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_row && size.ws_col)
        resizeterm(size.ws_row, size.ws_col);
    mt_terminal_repaint();
}

mt_key mt_terminal_read(int milliseconds)
{
    if (terminal.ending || terminal.hung_up)
        return MT_KEY_HANGUP;
    mt_key key = waiting_key();
    if (!key) {
        struct pollfd sources[] = {{STDIN_FILENO, POLLIN, 0}, {terminal.wake[0], POLLIN, 0}};
        poll(sources, MT_COUNT(sources), terminal.resized ? 0 : milliseconds);
        terminal.hung_up = (sources[0].revents & (POLLHUP | POLLERR | POLLNVAL)) != 0;
        drain_wakes();
    }
    follow_resize();
    if (terminal.ending || terminal.hung_up)
        return MT_KEY_HANGUP;
    return key ? key : waiting_key();
}

void mt_terminal_await_wake(int milliseconds)
{
    struct pollfd source = {terminal.wake[0], POLLIN, 0};
    poll(&source, 1, milliseconds);
    drain_wakes();
}

void mt_terminal_click(int *y, int *x)
{
    *y = terminal.click_y;
    *x = terminal.click_x;
}

void mt_terminal_use_mouse(bool on)
{
    mouseinterval(0);
    mousemask(on ? BUTTON1_PRESSED | BUTTON4_PRESSED | BUTTON5_PRESSED : 0, NULL);
}

/* Curses' own handler gives the terminal back, and takes it again afterwards. */
void mt_terminal_suspend(void)
{
    kill(0, SIGTSTP);
}

void mt_terminal_repaint(void)
{
    clearok(curscr, TRUE);
}
