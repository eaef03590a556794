/* Keeps a site's web proxy from between the job's own processes. Pure. */
#ifndef RANKUP_ENGINE_PROXY_H
#define RANKUP_ENGINE_PROXY_H

#include "util/strlist.h"

/*
 * If env has a proxy, adds the edits that exempt these hosts from it. A variable that one of the
 * user's edits names is left alone.
 */
void proxy_exempt(const struct strlist *env, const struct strlist *hosts,
                  const struct strlist *users_edits, struct strlist *edits);

#endif
