#include "core/base/error.h"

#include <assert.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct guard {
    jmp_buf landing;
    mt_cleanup *cleanups; /* those that were there before it */
    struct guard *outer;
} guard;

static _Thread_local guard *innermost;
static _Thread_local mt_cleanup *cleanups;

void mt_error_set(mt_error *err, mt_status status, const char *format, ...)
{
    char message[sizeof err->message]; /* an argument may be the old message */
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    memcpy(err->message, message, sizeof message);
    err->status = status;
}

void mt_error_prefix(mt_error *err, const char *format, ...)
{
    char context[sizeof err->message / 2]; /* a long name must leave room for the cause */
    va_list args;
    va_start(args, format);
    vsnprintf(context, sizeof context, format, args);
    va_end(args);
    mt_error_set(err, err->status, "%s: %s", context, err->message);
}

mt_status mt_guard(mt_status (*body)(void *context, mt_error *err), void *context, mt_error *err)
{
    guard frame = {.cleanups = cleanups, .outer = innermost};
    innermost = &frame;
    switch (setjmp(frame.landing)) {
    case 0:
        break;
    case MT_ERR_CANCELLED:
        innermost = frame.outer;
        return mt_fail(err, MT_ERR_CANCELLED, "cancelled");
    default:
        innermost = frame.outer;
        return mt_fail(err, MT_ERR_MEMORY, "out of memory");
    }
    mt_status status = body(context, err);
    assert(cleanups == frame.cleanups);
    innermost = frame.outer;
    return status;
}

_Noreturn void mt_unwind(mt_status status)
{
    if (!innermost)
        abort();
    while (cleanups != innermost->cleanups)
        mt_cleanup_pop(cleanups, true);
    longjmp(innermost->landing, (int)status);
}

mt_status mt_rethrow(mt_status status)
{
    if (status == MT_ERR_MEMORY || status == MT_ERR_CANCELLED)
        mt_unwind(status);
    return status;
}

void mt_cleanup_push(mt_cleanup *cleanup, void (*release)(void *resource), void *resource)
{
    *cleanup = (mt_cleanup){.release = release, .resource = resource, .outer = cleanups};
    cleanups = cleanup;
}

void mt_cleanup_pop(mt_cleanup *cleanup, bool release_now)
{
    assert(cleanup == cleanups);
    cleanups = cleanup->outer;
    if (release_now)
        cleanup->release(cleanup->resource);
}
