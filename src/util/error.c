#include "util/error.h"

#include <stdarg.h>
#include <stdio.h>

#include "util/text.h"

void error_set(struct error *err, int status, const char *format, ...)
{
    char raw[ERROR_TEXT_MAX] = "";
    va_list arguments;

    va_start(arguments, format);
    (void)vsnprintf(raw, sizeof(raw), format, arguments);
    va_end(arguments);
    copy_printable(err->text, sizeof(err->text), raw);
    err->status = status;
}

void error_no_memory(struct error *err)
{
    error_set(err, STATUS_FAILED, "out of memory; ask for more with --mem");
}
