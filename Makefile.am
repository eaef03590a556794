AM_CPPFLAGS = -D_GNU_SOURCE -DCONF_PATH='"$(sysconfdir)/rankup.conf"' -I$(srcdir)/src \
	$(PMIX_CFLAGS) $(HWLOC_CFLAGS) $(JANSSON_CFLAGS) $(CMOCKA_CFLAGS) $(NVIDIA_CPPFLAGS)
AM_CFLAGS = -std=c11 -pthread -Wall -Wextra -Wpedantic -Wshadow -Wformat=2 -Wstrict-prototypes \
	-Wmissing-prototypes -Wvla -fstack-protector-strong $(WERROR)
AM_LDFLAGS = -Wl,-z,relro -Wl,-z,now
LDADD = libshim.a $(PMIX_LIBS) $(HWLOC_LIBS) $(JANSSON_LIBS)
ARFLAGS = cr

bin_PROGRAMS = rankup
rankup_SOURCES = src/shim/main.c

# Everything but main, so that the unit tests can link it.
noinst_LIBRARIES = libshim.a
libshim_a_SOURCES = \
	src/util/clock.c src/util/clock.h \
	src/util/error.c src/util/error.h \
	src/util/file.c src/util/file.h \
	src/util/helper.c src/util/helper.h \
	src/util/inherited.c src/util/inherited.h \
	src/util/json.c src/util/json.h \
	src/util/library.h \
	src/util/number.c src/util/number.h \
	src/util/process.c src/util/process.h \
	src/util/say.c src/util/say.h \
	src/util/signals.c src/util/signals.h \
	src/util/strlist.c src/util/strlist.h \
	src/util/text.c src/util/text.h \
	src/util/thread.c src/util/thread.h \
	src/net/address.c src/net/address.h \
	src/net/channel.c src/net/channel.h \
	src/net/lines.c src/net/lines.h \
	src/net/local.c src/net/local.h \
	src/net/port.c src/net/port.h \
	src/net/routes.c src/net/routes.h \
	src/job/client.c src/job/client.h \
	src/job/layout.c src/job/layout.h \
	src/job/server.c src/job/server.h \
	src/keeper/backlog.c src/keeper/backlog.h \
	src/keeper/board.c src/keeper/board.h \
	src/keeper/gate.c src/keeper/gate.h \
	src/keeper/findings.c src/keeper/findings.h \
	src/keeper/head.c src/keeper/head.h \
	src/keeper/keeper.c src/keeper/keeper.h \
	src/keeper/lifeline.c src/keeper/lifeline.h \
	src/keeper/nccl.c src/keeper/nccl.h \
	src/keeper/post.h \
	src/keeper/relay.c src/keeper/relay.h \
	src/keeper/roll.c src/keeper/roll.h \
	src/keeper/root.c src/keeper/root.h \
	src/keeper/traits.c src/keeper/traits.h \
	src/keeper/watchers.c src/keeper/watchers.h \
	src/place/cores.c src/place/cores.h \
	src/place/devices.c src/place/devices.h \
	src/place/driver.c src/place/driver.h \
	src/place/explain.c src/place/explain.h \
	src/place/kernel.c src/place/kernel.h \
	src/place/machine.c src/place/machine.h \
	src/place/nics.c src/place/nics.h \
	src/place/place.c src/place/place.h \
	src/place/plan.c src/place/plan.h \
	src/place/runtime.c src/place/runtime.h \
	src/place/sketch.c src/place/sketch.h \
	src/place/svg.c src/place/svg.h \
	src/place/task.c src/place/task.h \
	src/place/topology.c src/place/topology.h \
	src/place/visible.c src/place/visible.h \
	src/watch/attempt.c src/watch/attempt.h \
	src/watch/child.c src/watch/child.h \
	src/watch/closing.c src/watch/closing.h \
	src/watch/hang.c \
	src/watch/ledger.h \
	src/watch/mailbox.c src/watch/mailbox.h \
	src/watch/options.h \
	src/watch/output.c src/watch/output.h \
	src/watch/protocol.h \
	src/watch/ranks.c src/watch/ranks.h \
	src/watch/referee.c src/watch/referee.h \
	src/watch/report.c src/watch/report.h \
	src/watch/requeue.c src/watch/requeue.h \
	src/watch/resume.c src/watch/resume.h \
	src/watch/stream.c src/watch/stream.h \
	src/watch/tagger.c src/watch/tagger.h \
	src/watch/tail.c src/watch/tail.h \
	src/watch/tap.c src/watch/tap.h \
	src/watch/verdict.c src/watch/verdict.h \
	src/watch/watcher.c src/watch/watcher.h \
	src/shim/alike.c \
	src/shim/bind_only.c \
	src/shim/command.c src/shim/command.h \
	src/shim/engine.c src/shim/engine.h \
	src/shim/environment.c src/shim/environment.h \
	src/shim/exchange.c \
	src/shim/facts.h \
	src/shim/guard.c src/shim/guard.h \
	src/shim/handover.c src/shim/handover.h \
	src/shim/host.c src/shim/host.h \
	src/shim/launch.c src/shim/launch.h \
	src/shim/launchers.c src/shim/launchers.h \
	src/shim/meeting.c src/shim/meeting.h \
	src/shim/network.c \
	src/shim/node.c \
	src/shim/offer.c \
	src/shim/options.c src/shim/options.h \
	src/shim/patience.c src/shim/patience.h \
	src/shim/placeholders.c src/shim/placeholders.h \
	src/shim/python.c src/shim/python.h \
	src/shim/roll_call.c \
	src/shim/route.c src/shim/route.h \
	src/shim/siblings.c src/shim/siblings.h \
	src/shim/sources.c src/shim/sources.h \
	src/shim/start.c src/shim/start.h \
	src/shim/summary.c \
	src/shim/watched.c

dist_doc_DATA = README.md docs/interface.md docs/placement.md docs/placement.svg \
	docs/speed.md docs/speed.svg docs/start-up.md docs/testing.md docs/watching.md

examplesdir = $(docdir)/examples
dist_examples_DATA = contrib/examples/train.py

# `make check` runs the unit tests. `./dev test` runs the bats tests too, which use these programs.
fixture = tests/unit/fixture.c tests/unit/fixture.h
check_PROGRAMS = tests/programs/make_topology tests/programs/deny contrib/bench/plan \
	contrib/bench/bare_client contrib/bench/many_nodes $(TESTS)
TESTS =
tests_programs_make_topology_SOURCES = tests/programs/make_topology.c $(fixture)
tests_programs_deny_LDADD =
contrib_bench_bare_client_LDADD = $(PMIX_LIBS)
contrib_bench_plan_SOURCES = contrib/bench/plan.c $(fixture)

if HAVE_CMOCKA
TESTS += tests/unit/test_text tests/unit/test_options tests/unit/test_launch \
	tests/unit/test_engine tests/unit/test_net tests/unit/test_place \
	tests/unit/test_place_property tests/unit/test_keeper tests/unit/test_watch
endif
unit_libraries = $(LDADD) $(CMOCKA_LIBS)
tests_unit_test_text_LDADD = $(unit_libraries)
tests_unit_test_options_LDADD = $(unit_libraries)
tests_unit_test_launch_LDADD = $(unit_libraries)
tests_unit_test_engine_LDADD = $(unit_libraries)
tests_unit_test_net_LDADD = $(unit_libraries)
tests_unit_test_keeper_LDADD = $(unit_libraries)
tests_unit_test_watch_LDADD = $(unit_libraries)
tests_unit_test_place_LDADD = $(unit_libraries)
tests_unit_test_place_SOURCES = tests/unit/test_place.c $(fixture)
tests_unit_test_place_property_LDADD = $(unit_libraries)
tests_unit_test_place_property_SOURCES = tests/unit/test_place_property.c $(fixture)

test-programs: all
	$(MAKE) $(AM_MAKEFLAGS) $(check_PROGRAMS)
.PHONY: test-programs

EXTRA_DIST = LICENSE dev scripts pyproject.toml .clang-format .clang-tidy tests/throwaway-cluster \
	tests/helpers.bash tests/alone tests/cli tests/cluster tests/install tests/unit/unit.h \
	tests/programs/all_reduce.py tests/programs/check_machines.py tests/programs/cudart_double.c \
	tests/programs/mpi_sum.c tests/programs/nccl_root.py tests/programs/nccl_version_double.c \
	tests/programs/count_signals.py tests/programs/one_fails.py tests/programs/resumable.py \
	tests/programs/campaign.py tests/programs/verdicts.py tests/programs/preloaded.py $(srcdir)/contrib/bench/*.py

CLEANFILES =
dist_man_MANS =

include src/store/local.mk
include src/lib/local.mk
include plugin/local.mk
include tests/frameworks/local.mk
