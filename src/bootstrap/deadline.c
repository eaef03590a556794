#include "bootstrap/deadline.h"

#include "util/log.h"
#include "util/number.h"

enum {
    FIRST_NOTICE = 10 * SECOND,
    NOTICE_INTERVAL = MINUTE,
    SHORTEST_WAIT = SECOND,
    EXTENSION = 10 * SECOND,
    TURNS = 10,
};

void deadline_init(struct deadline *deadline, int64_t timeout)
{
    deadline->started = clock_now();
    deadline->timeout = timeout;
    deadline->deadline = deadline->started + timeout;
    deadline->next_notice = timeout > FIRST_NOTICE ? deadline->started + FIRST_NOTICE : NEVER;
    deadline->blocked_on = NULL;
}

void deadline_extend(struct deadline *deadline)
{
    deadline->deadline = later(deadline->deadline, clock_now() + EXTENSION);
}

int64_t deadline_begin(struct deadline *deadline, enum slack slack)
{
    int64_t soonest = clock_now() + SHORTEST_WAIT;

    deadline->blocked_on = NULL;
    deadline->next_notice = later(deadline->next_notice, soonest);
    return later(deadline->deadline, soonest) + slack;
}

bool deadline_notice_due(struct deadline *deadline)
{
    if (clock_now() < deadline->next_notice)
        return false;
    int64_t next = clock_now() + NOTICE_INTERVAL;
    deadline->next_notice = next < deadline->deadline ? next : NEVER;
    return true;
}

void deadline_notice(const struct deadline *deadline, const char *awaited)
{
    int64_t waited = (clock_now() - deadline->started) / SECOND * SECOND;

    log_message("still waiting after %s for %s; giving up at %s (--start-timeout)",
                format_duration(waited).text, awaited, format_duration(deadline->timeout).text);
}

int deadline_give_up(const struct deadline *deadline, const char *awaited, const char *advice,
                     struct error *err)
{
    return fail_with(err, STATUS_DEADLINE, "gave up after %s (--start-timeout) waiting for %s; %s",
                     format_duration(deadline->timeout).text, awaited, advice);
}

void deadline_block(struct deadline *deadline, const char *awaited, const char *advice)
{
    deadline->advice = advice;
    deadline->blocked_since = clock_now();
    deadline->blocked_on = awaited;
}

void deadline_unblock(struct deadline *deadline)
{
    deadline->blocked_on = NULL;
}

void deadline_take_turn(int node)
{
    sleep_until(clock_now() + earlier(node + 1, TURNS) * TURN_LENGTH);
}
