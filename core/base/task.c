#include "core/base/task.h"

#include <signal.h>

enum { STACK_BYTES = 8 << 20 }; /* as much as a main thread has; some systems give threads far less */

static const double REPORT_EVERY = 0.25; /* seconds; each report costs a drawing */

static _Thread_local mt_task *threaded;

static bool report(void *context, const char *activity, uint64_t done, uint64_t total)
{
    (void)activity;
    mt_task *task = context;
    if (mt_seconds() < task->next_report)
        return !task->cancelled;
    task->next_report = mt_seconds() + REPORT_EVERY;
    int percent = total ? (int)(100 * (double)done / (double)total) : -1;
    if (atomic_exchange(&task->percent, percent) != percent && task->wake)
        task->wake();
    return !task->cancelled;
}

static void *work(void *context)
{
    mt_task *task = context;
    mt_observer outer = mt_observe((mt_observer){report, task});
    task->status = mt_guard(task->body, task->context, &task->error);
    mt_observe(outer);
    task->finished = true;
    if (task->wake)
        task->wake();
    return NULL;
}

/* Signals about the terminal must reach the thread that draws. */
static bool start_thread(mt_task *task)
{
    static const int terminal_signals[] = {SIGHUP, SIGINT, SIGTERM, SIGTSTP, SIGCONT, SIGWINCH};
    sigset_t blocked, before;
    sigemptyset(&blocked);
    for (size_t i = 0; i < MT_COUNT(terminal_signals); i++)
        sigaddset(&blocked, terminal_signals[i]);
    pthread_attr_t attributes;
    if (pthread_attr_init(&attributes) != 0)
        return false;
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    pthread_sigmask(SIG_BLOCK, &blocked, &before);
    bool started = pthread_create(&task->thread, &attributes, work, task) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return started;
}

void mt_task_start(mt_task *task, mt_status (*body)(void *context, mt_error *err), void *context)
{
    task->body = body;
    task->context = context;
    task->running = true;
    task->cancelled = false;
    task->finished = false;
    task->percent = -1;
    task->next_report = mt_seconds() + REPORT_EVERY;
    task->has_thread = start_thread(task);
    if (task->has_thread) {
        task->next = threaded;
        threaded = task;
    } else {
        work(task);
    }
}

static void join(mt_task *task)
{
    pthread_join(task->thread, NULL);
    task->has_thread = false;
    mt_task **link = &threaded;
    while (*link != task)
        link = &(*link)->next;
    *link = task->next;
}

bool mt_task_collect(mt_task *task, bool wait)
{
    if (!task->running || (!wait && !task->finished))
        return false;
    if (task->has_thread)
        join(task);
    task->running = false;
    return true;
}

void mt_tasks_stop(void)
{
    for (mt_task *task = threaded; task; task = task->next)
        task->cancelled = true;
    while (threaded)
        join(threaded);
}
