#include "util/library.h"

#include <unistd.h>

int library_load_first(char *const *paths, struct library *library, struct error *err)
{
    for (*library = (struct library){0}; paths && *paths && !library->handle; paths++) {
        bool is_file = strchr(*paths, '/') != NULL;
        if (is_file && access(*paths, F_OK) < 0)
            continue;
        *library = (struct library){dlopen(*paths, RTLD_LAZY | RTLD_LOCAL), *paths};
        if (!library->handle && is_file)
            return fail(err, "cannot load %s", dlerror());
    }
    return 0;
}
