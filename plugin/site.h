/* The plugin's arguments in plugstack.conf. */
#ifndef RANKUP_PLUGIN_SITE_H
#define RANKUP_PLUGIN_SITE_H

#include <limits.h>
#include <stdbool.h>

#include "util/error.h"
#include "util/text.h"

struct site {
    char path[PATH_MAX];  /* of rankup; absolute */
    bool bind_by_default; /* default=bind */
    struct text options;  /* in the form of RANKUP_OPTIONS */
};

/* site_free is due after a failure too. */
int site_read(struct site *site, int count, char *const *arguments, struct error *err);
void site_free(struct site *site);

#endif
