# PyTorch's store.
libprograms_a_SOURCES += \
	src/store/session.c src/store/session.h \
	src/store/acceptor.c src/store/acceptor.h \
	src/store/hosts.c src/store/hosts.h \
	src/store/outbox.c src/store/outbox.h \
	src/store/owner.c src/store/owner.h \
	src/store/request.c src/store/request.h \
	src/store/store.c src/store/store.h \
	src/store/table.c src/store/table.h

dist_doc_DATA += docs/store.md

check_PROGRAMS += tests/store/serve tests/store/no_diag
tests_store_no_diag_LDADD =

EXTRA_DIST += contrib/bench/store.py tests/fuzz tests/store/differential.py tests/store/harness.py \
	tests/store/jobs.bats tests/store/minute.bats tests/store/network.py tests/store/outlive.py \
	tests/store/wire.py
