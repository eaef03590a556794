/* Prints the hwloc XML of a named fixture. */
#include "../unit/fixture.h"

int main(int argc, char **argv)
{
    const struct fixture *fixture = argc == 2 ? fixture_named(argv[1]) : NULL;

    if (!fixture)
        return 2;
    fixture_write(fixture, stdout);
    return fflush(stdout) != 0;
}
