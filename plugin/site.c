#include "site.h"

#include <string.h>
#include <strings.h>

#include "options/sources.h"

/* What follows key, or NULL. */
static const char *value_of(const char *word, const char *key)
{
    return strncasecmp(word, key, strlen(key)) == 0 ? word + strlen(key) : NULL;
}

static int read_argument(struct site *site, const char *word, struct error *err)
{
    const char *path = value_of(word, "path=");
    const char *mode = value_of(word, "default=");

    if (path) {
        if (path[0] != '/' || ends_with(path, "/"))
            return fail(err, "plugstack.conf: path= takes the absolute path of rankup, not '%s'",
                        path);
        (void)format_into(site->path, sizeof(site->path), "%s", path);
    } else if (mode) {
        site->bind_by_default = strcasecmp(mode, "bind") == 0;
        if (!site->bind_by_default && strcasecmp(mode, "off") != 0)
            return fail(err, "plugstack.conf: default= takes off or bind, not '%s'", mode);
    } else if (word[0] == '-' || site->options.length) {
        text_add(&site->options, " %s", word);
    } else if (word[0]) {
        return fail(err,
                    "plugstack.conf: unknown argument '%s'; there are path=FILE, "
                    "default=off|bind, and rankup's options with their dashes",
                    word);
    }
    return 0;
}

int site_read(struct site *site, int count, char *const *arguments, struct error *err)
{
    struct options options;

    *site = (struct site){.path = RANKUP_PATH};
    for (int i = 0; i < count; i++) {
        char word[PATH_MAX];
        /* Slurm leaves the CR of a Windows line end. */
        int length = (int)strcspn(arguments[i], "\r");
        if (!format_into(word, sizeof(word), "%.*s", length, arguments[i]))
            return fail(err, "plugstack.conf: an argument is longer than %d bytes", PATH_MAX - 1);
        if (read_argument(site, word, err) < 0)
            return -1;
    }
    if (site->options.failed)
        return fail_no_memory(err);
    options_init(&options);
    int result = sources_read_words(&options, "plugstack.conf", text_view(&site->options), err);
    options_free(&options);
    return result;
}

void site_free(struct site *site)
{
    text_free(&site->options);
}
