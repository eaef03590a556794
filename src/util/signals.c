#include "util/signals.h"

#include <signal.h>
#include <string.h>
#include <strings.h>

#include "util/number.h"
#include "util/text.h"

#define NAMED(name) [SIG##name] = #name

static const char *const names[NSIG] = {
    NAMED(HUP),  NAMED(INT),  NAMED(QUIT), NAMED(ILL),  NAMED(TRAP),  NAMED(ABRT), NAMED(BUS),
    NAMED(FPE),  NAMED(KILL), NAMED(USR1), NAMED(SEGV), NAMED(USR2),  NAMED(PIPE), NAMED(ALRM),
    NAMED(TERM), NAMED(CHLD), NAMED(CONT), NAMED(STOP), NAMED(TSTP),  NAMED(TTIN), NAMED(TTOU),
    NAMED(URG),  NAMED(XCPU), NAMED(XFSZ), NAMED(PROF), NAMED(WINCH), NAMED(SYS),
};

int signal_parse(const char *string)
{
    long number;

    if (parse_number(string, 1, NSIG - 1, &number))
        return (int)number;
    string += strspn(string, " \t");
    string += strncasecmp(string, "SIG", 3) == 0 ? 3 : 0;
    size_t length = strcspn(string, " \t\r");
    if (string[length + strspn(string + length, " \t\r")])
        return 0;
    for (int i = 1; i < NSIG; i++) {
        if (names[i] && strlen(names[i]) == length && strncasecmp(names[i], string, length) == 0)
            return i;
    }
    return 0;
}

struct signal_text signal_name(int number)
{
    struct signal_text out;

    if (number > 0 && number < NSIG && names[number])
        (void)format_into(out.text, sizeof(out.text), "SIG%s", names[number]);
    else
        (void)format_into(out.text, sizeof(out.text), "signal %d", number);
    return out;
}
