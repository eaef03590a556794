/*
 * The agent: a process on each node that stands in for a PMIx server during start-up. It lays the
 * job out with the other nodes' agents, carries rank 0's records and an abort, and ends when its
 * ranks have left it.
 */
#ifndef RANKUP_AGENT_AGENT_H
#define RANKUP_AGENT_AGENT_H

#include "agent/config.h"

/*
 * Forks it, to serve the listener, which it takes; the caller must have connected. Under
 * MEET_BY_PMI it takes over pmi_fd, and puts a socket in its place that leads to the same launcher.
 */
int agent_start(const struct agent_config *config, int listener, struct error *err);

#endif
