/* What a shared library defines, found without loading it. */
#ifndef RANKUP_ENGINE_EXPORTS_H
#define RANKUP_ENGINE_EXPORTS_H

#include <stdbool.h>

/* False too for a file that is absent, damaged, or of another word size. */
bool exports_include(const char *path, const char *symbol);

#endif
