#include "engine/exports.h"

#include <fcntl.h>
#include <link.h>
#include <string.h>
#include <unistd.h>

#include "util/file.h"

enum { OWN_CLASS = sizeof(void *) == 8 ? ELFCLASS64 : ELFCLASS32, SYMBOL_MAX = 64 };

static bool read_at(int fd, size_t offset, void *into, size_t size)
{
    return pread(fd, into, size, (off_t)offset) == (ssize_t)size;
}

static bool read_section(int fd, const ElfW(Ehdr) * file, size_t index, ElfW(Shdr) * section)
{
    return index < file->e_shnum &&
           read_at(fd, file->e_shoff + index * sizeof(*section), section, sizeof(*section));
}

static bool defines(int fd, const ElfW(Shdr) * symbols, const ElfW(Shdr) * names,
                    const char *wanted)
{
    size_t size = strlen(wanted) + 1;
    char name[SYMBOL_MAX];
    ElfW(Sym) symbol;

    for (size_t at = 0; size <= sizeof(name) && at < symbols->sh_size &&
                        read_at(fd, symbols->sh_offset + at, &symbol, sizeof(symbol));
         at += sizeof(symbol)) {
        if (symbol.st_shndx != SHN_UNDEF &&
            read_at(fd, names->sh_offset + symbol.st_name, name, size) &&
            memcmp(name, wanted, size) == 0)
            return true;
    }
    return false;
}

bool exports_include(const char *path, const char *symbol)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    ElfW(Ehdr) file;
    ElfW(Shdr) section, names;
    bool usable = fd >= 0 && read_at(fd, 0, &file, sizeof(file)) &&
                  memcmp(file.e_ident, ELFMAG, SELFMAG) == 0 && file.e_ident[EI_CLASS] == OWN_CLASS;
    bool found = false;

    for (size_t i = 0; usable && !found && read_section(fd, &file, i, &section); i++)
        found = section.sh_type == SHT_DYNSYM && read_section(fd, &file, section.sh_link, &names) &&
                defines(fd, &section, &names, symbol);
    fd_close(&fd);
    return found;
}
