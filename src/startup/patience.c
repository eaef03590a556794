#include "startup/patience.h"

#include "util/number.h"
#include "util/say.h"

enum {
    FIRST_NOTICE = 10 * SECOND,
    NOTICE_INTERVAL = MINUTE,
    SHORTEST_WAIT = SECOND,
    EXTENSION = 10 * SECOND
};

void patience_init(struct patience *patience, int64_t timeout)
{
    patience->started = clock_now();
    patience->timeout = timeout;
    patience->deadline = patience->started + timeout;
    patience->next_notice = timeout > FIRST_NOTICE ? patience->started + FIRST_NOTICE : NEVER;
    patience->blocked_on = NULL;
}

void patience_extend(struct patience *patience)
{
    patience->deadline = later(patience->deadline, clock_now() + EXTENSION);
}

int64_t patience_begin(struct patience *patience, enum slack slack)
{
    int64_t soonest = clock_now() + SHORTEST_WAIT;

    patience->blocked_on = NULL;
    patience->next_notice = later(patience->next_notice, soonest);
    return later(patience->deadline, soonest) + slack;
}

bool patience_notice_due(struct patience *patience)
{
    if (clock_now() < patience->next_notice)
        return false;
    int64_t next = clock_now() + NOTICE_INTERVAL;
    patience->next_notice = next < patience->deadline ? next : NEVER;
    return true;
}

void patience_notice(const struct patience *patience, const char *awaited)
{
    int64_t waited = (clock_now() - patience->started) / SECOND * SECOND;

    say("still waiting after %s for %s; giving up at %s (--start-timeout)",
        format_duration(waited).text, awaited, format_duration(patience->timeout).text);
}

int patience_give_up(const struct patience *patience, const char *awaited, const char *advice,
                     struct error *err)
{
    return fail_with(err, STATUS_DEADLINE, "gave up after %s (--start-timeout) waiting for %s; %s",
                     format_duration(patience->timeout).text, awaited, advice);
}

void patience_block(struct patience *patience, const char *awaited, const char *advice)
{
    patience->advice = advice;
    patience->blocked_since = clock_now();
    patience->blocked_on = awaited;
}

void patience_unblock(struct patience *patience)
{
    patience->blocked_on = NULL;
}
