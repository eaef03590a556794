#include "agent/finder.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "agent/dialer.h"
#include "agent/pmi.h"
#include "keeper/slurm.h"
#include "net/port.h"
#include "util/clock.h"
#include "util/number.h"
#include "util/text.h"

enum {
    /* The last job's keeper may need a moment to let go of the port. */
    BUSY_TIMEOUT = 2 * SECOND,
    /* How long a node that is to serve an address of another host's looks for a root there. */
    RIVAL_TIMEOUT = 3 * SECOND,
    PAUSE_MAX = SECOND / 2,
};

static void set_obstacle(struct finder *finder, const char *text)
{
    (void)pthread_mutex_lock(&finder->lock);
    (void)format_into(finder->obstacle, sizeof(finder->obstacle), "%s", text);
    (void)pthread_mutex_unlock(&finder->lock);
}

void finder_copy_obstacle(struct finder *finder, char *copy, size_t size)
{
    (void)pthread_mutex_lock(&finder->lock);
    (void)format_into(copy, size, "%s", finder->obstacle);
    (void)pthread_mutex_unlock(&finder->lock);
}

/* The root takes the first that is free, and its greeting tells it from whatever has the others. */
static void list_step_ports(const char *job, struct dialer *dialer)
{
    port_list_named(job, dialer->ports);
    dialer->port_count = NAMED_PORTS;
}

static bool serve(struct finder *finder, int port)
{
    finder->port = port;
    finder->fd = port_listen(&finder->port, &finder->fault);
    return finder->is_root = finder->fd >= 0;
}

static int64_t pause_since(int64_t began)
{
    return earlier(2 + (clock_now() - began) / 10, PAUSE_MAX);
}

/* Gives whether the root was found. */
static bool dial(struct finder *finder, struct dialer *dialer, int64_t began)
{
    finder->fd = dialer_try(dialer, pause_since(began));
    set_obstacle(finder, dialer->obstacle.text);
    return finder->fd >= 0;
}

static void find_in_step(struct finder *finder, struct dialer *dialer)
{
    const char *host = finder->config->hosts.items[0];
    int64_t began = clock_now();
    char other[HOST_MAX];
    struct error why;

    list_step_ports(finder->config->job, dialer);
    for (int i = 0; finder->config->is_root && i < NAMED_PORTS; i++) {
        if (serve(finder, dialer->ports[i]))
            return;
    }
    if (finder->config->is_root) {
        error_set(&finder->fault, STATUS_FAILED,
                  "all %d ports on which this step's nodes could meet are busy, such as %d; start "
                  "the step again, since the next has others",
                  NAMED_PORTS, dialer->ports[0]);
        return;
    }
    /* A node's name in Slurm need not be one that resolves, or one that the nodes reach. */
    for (bool has_asked = false; !dialer->addresses.count || !dial(finder, dialer, began);) {
        if (!dialer->addresses.count && address_resolve(host, &dialer->addresses, &why) < 0)
            set_obstacle(finder, why.text);
        if (!has_asked && (!dialer->addresses.count || clock_now() > began + 5L * SECOND)) {
            has_asked = true;
            if (slurm_ask_address(host, other))
                (void)address_resolve(other, &dialer->addresses, &why);
        }
        if (!dialer->addresses.count)
            sleep_until(clock_now() + SECOND);
    }
}

/* As TOKEN,PORT,ADDRESS... */
static int publish(struct finder *finder, struct error *err)
{
    struct address best[ROUTES_MAX];
    struct addresses own;
    struct text value = {0};
    int count = addresses_list(&own, err) < 0
                    ? -1
                    : addresses_choose(&own, &(struct address_wish){0}, best, err);

    if (count < 0 || random_hex(finder->prover.token, sizeof(finder->prover.token), err) < 0 ||
        !serve(finder, 0))
        return -1;
    text_add(&value, "%s,%d", finder->prover.token, finder->port);
    for (int i = 0; i < count; i++)
        text_add(&value, ",%s", best[i].number);
    int result = pmi_publish(finder->config->pmi_fd, text_view(&value), err);
    text_free(&value);
    return result;
}

static void find_by_pmi(struct finder *finder, struct dialer *dialer)
{
    int64_t began = clock_now();
    char value[PMI_VALUE_MAX];
    struct strlist fields = {0};
    long port = 0;
    int found;

    finder->prover.kind = PROOF_TOKEN;
    if (finder->config->is_root) {
        finder->fd = publish(finder, &finder->fault) < 0 ? -1 : finder->fd;
        return;
    }
    set_obstacle(finder, "it has not given the launcher its address");
    while ((found = pmi_look_up(finder->config->pmi_fd, value, &finder->fault)) == 0)
        sleep_until(clock_now() + pause_since(began));
    strlist_add_split(&fields, found > 0 ? value : NULL, ',');
    if (fields.count > 2 && parse_number(fields.items[1], 1, UINT16_MAX, &port)) {
        (void)format_into(finder->prover.token, sizeof(finder->prover.token), "%s",
                          fields.items[0]);
        strlist_add_all(&dialer->addresses, fields.items + 2);
        dialer->ports[dialer->port_count++] = (int)port;
        while (!dial(finder, dialer, began))
            continue;
    } else if (found > 0) {
        error_set(&finder->fault, STATUS_FAILED, "the launcher has garbled rank 0's address");
    }
    strlist_free(&fields);
}

static void refuse_busy(struct finder *finder, const struct dialer *dialer)
{
    const struct torchrun_meeting *torchrun = finder->config->torchrun;

    error_set(&finder->fault, STATUS_FAILED,
              "port %d of %s is busy on this node (%s); end what uses it, or choose another port",
              torchrun->port, torchrun->option,
              dialer->has_met_other ? dialer->obstacle.text : "another program or job holds it");
}

/* The endpoint may be a name that resolves only later, or an address that is forwarded here. */
static void find_at_endpoint(struct finder *finder, struct dialer *dialer)
{
    const struct torchrun_meeting *torchrun = finder->config->torchrun;
    int64_t began = clock_now(), busy_since = NEVER;
    struct error why;

    dialer->ports[dialer->port_count++] = torchrun->port;
    for (int64_t resolved_at = -SECOND;;) {
        if (clock_now() >= resolved_at + SECOND) {
            strlist_free(&dialer->addresses);
            if (address_resolve(torchrun->host, &dialer->addresses, &why) < 0)
                set_obstacle(finder, why.text);
            resolved_at = clock_now();
        }
        bool is_own = address_any_is_own(&dialer->addresses);
        bool serves = finder->config->is_root ? is_own || clock_now() > began + RIVAL_TIMEOUT
                                              : is_own && !torchrun->is_static && torchrun->is_host;
        if (serves && serve(finder, torchrun->port))
            return;
        busy_since = serves ? earlier(busy_since, clock_now()) : NEVER;
        if (!dialer->addresses.count)
            sleep_until(clock_now() + PAUSE_MAX);
        else if (dial(finder, dialer, began))
            return;
        if (dialer->is_refused) {
            error_set(&finder->fault, STATUS_FAILED, "cannot join the job at %s port %d (%s): %s",
                      torchrun->host, torchrun->port, torchrun->option, dialer->obstacle.text);
            return;
        }
        if (clock_now() - BUSY_TIMEOUT > busy_since) {
            refuse_busy(finder, dialer);
            return;
        }
    }
}

void finder_run(void *argument)
{
    struct finder *finder = argument;
    const struct agent_config *config = finder->config;
    struct dialer dialer = {.job = config->job, .prover = &finder->prover};

    finder->fd = -1;
    set_obstacle(finder, "munged or the name service does not answer");
    if (config->kind == MEET_BY_PMI)
        find_by_pmi(finder, &dialer);
    else if (prover_open(&finder->prover, config->auth, &finder->fault) == 0)
        (config->kind == MEET_IN_STEP ? find_in_step : find_at_endpoint)(finder, &dialer);
    dialer_close(&dialer);
}
