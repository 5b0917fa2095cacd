#include "core/base/progress.h"

#include <time.h>

static const double REPORT_EVERY = 1.0 / 30; /* seconds */

static _Thread_local mt_observer observer;
static _Thread_local double next_report;

mt_observer mt_observe(mt_observer new_observer)
{
    mt_observer before = observer;
    observer = new_observer;
    next_report = 0;
    return before;
}

void mt_progress(const char *activity, uint64_t done, uint64_t total)
{
    if (!observer.update)
        return;
    double now = mt_seconds();
    if (now < next_report)
        return;
    next_report = now + REPORT_EVERY;
    if (!observer.update(observer.context, activity, done, total))
        mt_unwind(MT_ERR_CANCELLED);
}

mt_status mt_barrier(mt_status (*body)(void *context, mt_error *err), void *context, mt_error *err)
{
    mt_observer outer = observer;
    observer = (mt_observer){0};
    mt_status status = mt_guard(body, context, err);
    observer = outer;
    return status;
}

double mt_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}
