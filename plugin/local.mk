# The SPANK plugin, and what else an admin installs.

# The plugin checks options with rankup's own code. The linker drops the rest of those files, so
# that it needs only libc.
if HAVE_SLURM
spankdir = $(pkglibdir)
spank_PROGRAMS = plugin/spank_rankup.so
pkgdata_DATA = plugin/plugstack.conf
endif
plugin_spank_rankup_so_SOURCES = plugin/spank.c plugin/step.h \
	plugin/site.c plugin/site.h \
	plugin/srun.c plugin/srun.h \
	plugin/submit.c plugin/submit.h \
	plugin/task.c plugin/task.h \
	src/options/options.c src/options/sources.c src/net/address.c \
	src/util/compare.c src/util/error.c src/util/file.c src/util/number.c src/util/log.c src/util/signals.c \
	src/util/log_base.c src/util/strlist.c src/util/text.c
plugin_spank_rankup_so_CPPFLAGS = $(AM_CPPFLAGS) -DSHARED_OBJECT $(SLURM_CPPFLAGS)
plugin_spank_rankup_so_CFLAGS = $(AM_CFLAGS) -fPIC -ffunction-sections -fdata-sections
plugin_spank_rankup_so_LDFLAGS = $(AM_LDFLAGS) -shared -Wl,--gc-sections -Wl,--as-needed \
	-Wl,--version-script=$(srcdir)/plugin/exports.map
plugin_spank_rankup_so_LDADD =
EXTRA_plugin_spank_rankup_so_DEPENDENCIES = plugin/exports.map
AM_CPPFLAGS += -DRANKUP_PATH='"$(bindir)/rankup"'

plugin/plugstack.conf: plugin/plugstack.conf.in Makefile
	$(AM_V_GEN)$(MKDIR_P) plugin && sed -e 's|@spankdir[@]|$(spankdir)|' -e 's|@bindir[@]|$(bindir)|' \
	    $(srcdir)/plugin/plugstack.conf.in >$@
CLEANFILES += plugin/plugstack.conf

completiondir = $(datadir)/bash-completion/completions
dist_completion_DATA = contrib/completion/rankup
# bash loads a completion by the name of its command.
completion_links = rankup-torchrun $$(echo $(bin_PROGRAMS) | grep -o 'rankup-[a-z]*')
install-data-local:
	$(MKDIR_P) '$(DESTDIR)$(completiondir)'
	for name in $(completion_links); do ln -sf rankup '$(DESTDIR)$(completiondir)'/$$name; done
uninstall-local:
	for name in $(completion_links); do rm -f '$(DESTDIR)$(completiondir)'/$$name; done

dist_examples_DATA += contrib/examples/train.sbatch contrib/examples/restart.sbatch
dist_man_MANS += man/rankup.1 man/spank_rankup.8
dist_doc_DATA += docs/admin.md docs/architecture.md docs/troubleshooting.md
dist_doc_DATA += docs/install.md

EXTRA_DIST += plugin/exports.map plugin/plugstack.conf.in contrib/packaging tests/plugin \
	tests/shipping
