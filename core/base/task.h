/* One piece of work on a thread of its own. Its context belongs to that thread from start to collection. */
#ifndef MT_BASE_TASK_H
#define MT_BASE_TASK_H

#include "core/base/progress.h"

#include <pthread.h>
#include <stdatomic.h>

/* All zero is idle. From start to collection it must not be moved. */
typedef struct mt_task {
    bool running; /* started, and not yet collected */
    atomic_bool cancelled, finished;
    atomic_int percent; /* or -1 */
    void (*wake)(void); /* called on the task's thread when there is news; may be NULL */
    mt_status (*body)(void *context, mt_error *err);
    void *context;
    mt_status status;
    mt_error error;
    double next_report;
    pthread_t thread;
    bool has_thread;
    struct mt_task *next; /* among those of its starter that have a thread */
} mt_task;

/* Runs the body under a guard. Where no thread can be had, it runs here and now. */
void mt_task_start(mt_task *task, mt_status (*body)(void *context, mt_error *err), void *context);

/* True, once, when the task has ended; `status` and `error` then say how. */
bool mt_task_collect(mt_task *task, bool wait);

/* Cancels every task that this thread started, and waits for them. Their owners collect them as usual. */
void mt_tasks_stop(void);

#endif
