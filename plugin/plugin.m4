dnl The SPANK plugin is built if Slurm's headers are found. It fits only that release of Slurm.
AC_ARG_WITH([slurm], [AS_HELP_STRING([--with-slurm@<:@=DIR@:>@],
    [the SPANK plugin, with DIR/include/slurm/spank.h @<:@default: if found@:>@])],
    [], [with_slurm=check])
AS_CASE([$with_slurm], [yes|no|check], [], [SLURM_CPPFLAGS="-isystem $with_slurm/include"])
AC_SUBST([SLURM_CPPFLAGS])

AC_MSG_CHECKING([for the Slurm release of the SPANK plugin])
slurm_version=
saved_CPPFLAGS=$CPPFLAGS
CPPFLAGS="$CPPFLAGS $SLURM_CPPFLAGS"
AS_IF([test "$with_slurm" = no], [],
      [test -n "$SLURM_CPPFLAGS" && test ! -f "$with_slurm/include/slurm/spank.h"], [],
      [AC_COMPUTE_INT([slurm_version], [SLURM_VERSION_NUMBER],
          [[#include <sys/types.h>
            #include <slurm/spank.h>]], [slurm_version=])])
CPPFLAGS=$saved_CPPFLAGS
AS_IF([test -n "$slurm_version"],
      [SLURM_RELEASE=`printf %d.%02d $((slurm_version / 65536)) $((slurm_version / 256 % 256))`
       spank_found="for Slurm $SLURM_RELEASE"],
      [test "$with_slurm" = no || test "$with_slurm" = check],
      [spank_found="no: srun gets no --rankup; see --with-slurm"],
      [AC_MSG_ERROR([--with-slurm was given, but slurm/spank.h is missing or does not compile])])
AC_MSG_RESULT([$spank_found])
AC_SUBST([SLURM_RELEASE])
AM_CONDITIONAL([HAVE_SLURM], [test -n "$slurm_version"])
