AM_CPPFLAGS = -D_GNU_SOURCE -DCONF_PATH='"$(sysconfdir)/rankup.conf"' -I$(srcdir)/src \
	$(PMIX_CFLAGS) $(HWLOC_CFLAGS) $(JANSSON_CFLAGS) $(LIBEVENT_CFLAGS) $(CMOCKA_CFLAGS) \
	$(NVIDIA_CPPFLAGS)
AM_CFLAGS = -std=c11 -pthread -Wall -Wextra -Wpedantic -Wshadow -Wformat=2 -Wstrict-prototypes \
	-Wmissing-prototypes -Wvla -fstack-protector-strong $(WERROR)
AM_LDFLAGS = -Wl,-z,relro -Wl,-z,now
LDADD = libprograms.a $(PMIX_LIBS) $(HWLOC_LIBS) $(JANSSON_LIBS) $(LIBEVENT_LIBS)
ARFLAGS = cr

bin_PROGRAMS = rankup
rankup_SOURCES = src/cmd/main.c

# The same program, which takes torchrun's command line under this name.
rankup-torchrun:
	$(AM_V_GEN)ln -sf rankup $@
install-exec-local:
	$(MKDIR_P) '$(DESTDIR)$(bindir)'
	ln -sf rankup '$(DESTDIR)$(bindir)/rankup-torchrun'
uninstall-torchrun:
	rm -f '$(DESTDIR)$(bindir)/rankup-torchrun'
.PHONY: uninstall-torchrun

# Everything but main, so that the unit tests can link it.
noinst_LIBRARIES = libprograms.a
libprograms_a_SOURCES =

dist_doc_DATA = docs/diagnosis.md docs/failover.md docs/frameworks.md docs/recovery.md \
	docs/tutorial.md README.md docs/interface.md docs/placement.md docs/placement.svg \
	docs/checkpoints.md docs/hangs.md docs/speed.md docs/speed.svg docs/start-up.md docs/testing.md docs/watching.md

examplesdir = $(docdir)/examples
dist_examples_DATA = contrib/examples/train.py

# `make check` runs the unit tests. `./dev test` runs the bats tests too, which use these programs.
fixture = tests/unit/fixture.c tests/unit/fixture.h
standstill = tests/sim/standstill.c tests/sim/standstill.h
check_PROGRAMS = tests/programs/make_topology tests/programs/deny contrib/bench/plan \
	contrib/bench/bare_client contrib/bench/many_nodes contrib/bench/diagnosis $(TESTS)
TESTS =
tests_programs_make_topology_SOURCES = tests/programs/make_topology.c $(fixture)
tests_programs_deny_LDADD =
contrib_bench_bare_client_LDADD = $(PMIX_LIBS)
contrib_bench_diagnosis_SOURCES = contrib/bench/diagnosis.c $(standstill)
contrib_bench_plan_SOURCES = contrib/bench/plan.c $(fixture)

if HAVE_CMOCKA
TESTS += tests/unit/test_text tests/unit/test_options tests/unit/test_launch \
	tests/unit/test_engine tests/unit/test_net tests/unit/test_place \
	tests/unit/test_place_gpus tests/unit/test_place_nics \
	tests/unit/test_place_property tests/unit/test_keeper tests/unit/test_watch
TESTS += tests/unit/test_symptom tests/unit/test_task tests/unit/test_control_sim
TESTS += tests/unit/test_keeper_process tests/unit/test_resume tests/unit/test_agent
TESTS += tests/unit/test_diagnosis tests/unit/test_failover
endif
unit_libraries = $(LDADD) $(CMOCKA_LIBS)
tests_unit_test_text_LDADD = $(unit_libraries)
tests_unit_test_text_LDFLAGS = $(AM_LDFLAGS) -Wl,--wrap=realloc
tests_unit_test_options_LDADD = $(unit_libraries)
tests_unit_test_launch_LDADD = $(unit_libraries)
tests_unit_test_engine_LDADD = $(unit_libraries)
tests_unit_test_net_LDADD = $(unit_libraries)
tests_unit_test_keeper_LDADD = $(unit_libraries)
tests_unit_test_keeper_process_LDADD = $(unit_libraries)
tests_unit_test_watch_LDADD = $(unit_libraries)
tests_unit_test_resume_LDADD = $(unit_libraries)
tests_unit_test_agent_LDADD = $(unit_libraries)
tests_unit_test_symptom_LDADD = $(unit_libraries)
tests_unit_test_control_sim_LDADD = $(unit_libraries)
tests_unit_test_control_sim_SOURCES = tests/unit/test_control_sim.c tests/sim/world.c \
	tests/sim/world.h
tests_unit_test_diagnosis_LDADD = $(unit_libraries)
tests_unit_test_diagnosis_SOURCES = tests/unit/test_diagnosis.c $(standstill)
tests_unit_test_failover_LDADD = $(unit_libraries)
tests_unit_test_task_LDADD = $(unit_libraries)
tests_unit_test_task_LDFLAGS = $(AM_LDFLAGS) -Wl,--wrap=fork -Wl,--wrap=kill
tests_unit_test_place_LDADD = $(unit_libraries)
tests_unit_test_place_SOURCES = tests/unit/test_place.c tests/unit/planning.h $(fixture)
tests_unit_test_place_gpus_LDADD = $(unit_libraries)
tests_unit_test_place_gpus_SOURCES = tests/unit/test_place_gpus.c $(fixture)
tests_unit_test_place_nics_LDADD = $(unit_libraries)
tests_unit_test_place_nics_SOURCES = tests/unit/test_place_nics.c $(fixture)
tests_unit_test_place_property_LDADD = $(unit_libraries)
tests_unit_test_place_property_SOURCES = tests/unit/test_place_property.c $(fixture)

test-programs: all
	$(MAKE) $(AM_MAKEFLAGS) $(check_PROGRAMS)
.PHONY: test-programs

EXTRA_DIST = LICENSE dev scripts pyproject.toml .clang-format .clang-tidy tests/throwaway-cluster \
	tests/helpers.bash tests/alone tests/cli tests/cluster tests/hangs tests/install \
	tests/lose-node tests/recovery tests/unit/unit.h \
	$(srcdir)/tests/programs/*.py $(srcdir)/tests/programs/*.c $(srcdir)/contrib/bench/*.py

CLEANFILES = rankup-torchrun
dist_man_MANS =

include src/agent/local.mk
include src/bootstrap/local.mk
include src/cmd/local.mk
include src/control/local.mk
include src/engine/local.mk
include src/failover/local.mk
include src/gpu/local.mk
include src/keeper/local.mk
include src/net/local.mk
include src/options/local.mk
include src/place/local.mk
include src/probe/local.mk
include src/proc/local.mk
include src/proto/local.mk
include src/report/local.mk
include src/startup/local.mk
include src/util/local.mk
include src/watcher/local.mk
include src/status/local.mk
include src/store/local.mk
include src/lib/local.mk
include plugin/local.mk
include tests/frameworks/local.mk
