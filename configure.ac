AC_INIT([rankup], [0.1.0])
AC_CONFIG_SRCDIR([src/cmd/main.c])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([1.13 foreign subdir-objects tar-ustar -Wall])
AM_SILENT_RULES([yes])

AC_PROG_CC
AM_PROG_AR
AC_PROG_RANLIB
AC_SEARCH_LIBS([dlopen], [dl])
m4_ifndef([PKG_PROG_PKG_CONFIG], [m4_fatal([install pkg-config, then run autoreconf again])])
PKG_PROG_PKG_CONFIG

# RANKUP_NEEDS(VARIABLE, MODULE, OLDEST VERSION, DEBIAN PACKAGE)
AC_DEFUN([RANKUP_NEEDS], [
    PKG_CHECK_MODULES([$1], [$2 >= $3], [],
        [AC_MSG_ERROR([$2 $3 or later is missing: install $4, or set PKG_CONFIG_PATH])])
    $1_FOUND=`$PKG_CONFIG --modversion $2 2>/dev/null || echo "from $1_LIBS"`
])
RANKUP_NEEDS([PMIX], [pmix], [3.2], [libpmix-dev])
RANKUP_NEEDS([HWLOC], [hwloc], [2.1], [libhwloc-dev])
RANKUP_NEEDS([JANSSON], [jansson], [2.11], [libjansson-dev])
RANKUP_NEEDS([LIBEVENT], [libevent_core], [2.1.8], [libevent-dev])
PKG_CHECK_MODULES([CMOCKA], [cmocka], [unit_tests=yes], [unit_tests="no: cmocka is missing"])
AM_CONDITIONAL([HAVE_CMOCKA], [test "$unit_tests" = yes])

# RANKUP_NVIDIA_HEADER(OPTION, HEADER, SYMBOL, DESCRIPTION)
# Only the header is needed: the library is loaded at run time.
AC_DEFUN([RANKUP_NVIDIA_HEADER], [
    AC_ARG_WITH([$1], [AS_HELP_STRING([--with-$1@<:@=DIR@:>@],
        [$4, with DIR/include/$2 @<:@default: if found@:>@])], [], [with_$1=check])
    AS_CASE([$with_$1],
        [no], [places=],
        [yes|check], [places="$2_is_on_the_path $NCCL_HOME $CUDA_HOME $CUDA_PATH /usr/local/cuda"],
        [places=$with_$1])
    AC_MSG_CHECKING([for $2])
    $1_found=no
    saved_CPPFLAGS=$CPPFLAGS
    for place in $places; do
        AS_IF([test "$place" = $2_is_on_the_path], [flags=],
              [test -f "$place/include/$2"], [flags="-isystem $place/include"],
              [continue])
        CPPFLAGS="$saved_CPPFLAGS $NVIDIA_CPPFLAGS $flags"
        AC_COMPILE_IFELSE([AC_LANG_PROGRAM([[#include <$2>]])], [
            AS_IF([test -z "$flags"], [$1_found=yes], [$1_found="yes, from $place"])
            NVIDIA_CPPFLAGS="$NVIDIA_CPPFLAGS $flags"
            break])
    done
    CPPFLAGS=$saved_CPPFLAGS
    AC_MSG_RESULT([$$1_found])
    AS_IF([test "$$1_found" != no], [have=1],
          [test "$with_$1" = no || test "$with_$1" = check], [have=0],
          [AC_MSG_ERROR([--with-$1 was given, but $2 is missing or does not compile])])
    AC_DEFINE_UNQUOTED([$3], [$have], [1 if $2 is there, else 0.])
])
RANKUP_NVIDIA_HEADER([cuda], [cuda_runtime_api.h], [HAVE_CUDA_RUNTIME], [the CUDA runtime])
RANKUP_NVIDIA_HEADER([nccl], [nccl.h], [HAVE_NCCL], [NCCL])
AC_SUBST([NVIDIA_CPPFLAGS])
AS_IF([test "$cuda_found" = no],
      [cuda_found="no: the place of MIG instances stays unknown; see --with-cuda"])
AS_IF([test "$nccl_found" = no],
      [nccl_found="no: jobs get no RANKUP_NCCL_ID, which PyTorch does without; see --with-nccl"])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [make compiler warnings errors])])
AS_IF([test "$enable_werror" = yes], [WERROR=-Werror])
AC_SUBST([WERROR])

m4_include([plugin/plugin.m4])

AC_CONFIG_FILES([Makefile rankup.pc:src/lib/rankup.pc.in])
AC_OUTPUT

eval "conf_folder=\"$sysconfdir\""
cat <<SUMMARY

rankup $PACKAGE_VERSION
  prefix:          $prefix
  site options:    $conf_folder/rankup.conf
  compiler:        $CC $CFLAGS
  PMIx:            $PMIX_FOUND
  hwloc:           $HWLOC_FOUND
  jansson:         $JANSSON_FOUND
  libevent:        $LIBEVENT_FOUND
  CUDA headers:    $cuda_found
  NCCL headers:    $nccl_found
  SPANK plugin:    $spank_found
  unit tests:      $unit_tests
SUMMARY
