/* One piece of work on a thread of its own. Its context belongs to that thread from start to collection. */
#ifndef MT_MODEL_TASK_H
#define MT_MODEL_TASK_H

#include "core/base/error.h"

#include <pthread.h>
#include <stdatomic.h>

/* All zero is idle. */
typedef struct {
    bool running; /* started, and not yet collected */
    atomic_bool cancelled, finished;
    atomic_int percent; /* or -1 */
    void (*wake)(void); /* called on the job's thread when there is news; may be NULL */
    mt_status (*body)(void *context, mt_error *err);
    void *context;
    mt_status status;
    mt_error error;
    double next_report;
    pthread_t thread;
    bool has_thread;
} mt_task;

/* Runs the body under a guard. Where no thread can be had, it runs here and now. */
void mt_task_start(mt_task *job, mt_status (*body)(void *context, mt_error *err), void *context);

/* True, once, when the job has ended; `status` and `error` then say how. */
bool mt_task_collect(mt_task *job, bool wait);

double mt_seconds(void); /* on a clock that only goes forward */

#endif
