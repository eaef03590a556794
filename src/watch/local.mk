libshim_a_SOURCES += \
	src/watch/attempt.c src/watch/attempt.h \
	src/watch/child.c src/watch/child.h \
	src/watch/closing.c src/watch/closing.h \
	src/watch/hang.c \
	src/watch/ledger.h \
	src/watch/mailbox.c src/watch/mailbox.h \
	src/watch/oom.c src/watch/oom.h \
	src/watch/options.h \
	src/watch/output.c src/watch/output.h \
	src/watch/protocol.h \
	src/watch/ranks.c src/watch/ranks.h \
	src/watch/referee.c src/watch/referee.h \
	src/watch/report.c src/watch/report.h \
	src/watch/resume.c src/watch/resume.h \
	src/watch/slurm.c src/watch/slurm.h \
	src/watch/stream.c src/watch/stream.h \
	src/watch/symptom.c src/watch/symptom.h \
	src/watch/tagger.c src/watch/tagger.h \
	src/watch/tail.c src/watch/tail.h \
	src/watch/tap.c src/watch/tap.h \
	src/watch/verdict.c src/watch/verdict.h \
	src/watch/watcher.c src/watch/watcher.h
