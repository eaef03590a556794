libprograms_a_SOURCES += \
	src/watcher/attempt.c src/watcher/attempt.h \
	src/watcher/ending.c src/watcher/ending.h \
	src/watcher/line_filter.c src/watcher/line_filter.h \
	src/watcher/lines.c src/watcher/lines.h \
	src/watcher/oom.c src/watcher/oom.h \
	src/watcher/output.c src/watcher/output.h \
	src/watcher/pacer.c src/watcher/pacer.h \
	src/watcher/preparation.c src/watcher/preparation.h \
	src/watcher/probe_files.c src/watcher/probe_files.h \
	src/watcher/probe_link.c src/watcher/probe_link.h \
	src/watcher/runtime_dir.c src/watcher/runtime_dir.h \
	src/watcher/saves.c src/watcher/saves.h \
	src/watcher/setup.h \
	src/watcher/stacks.c src/watcher/stacks.h \
	src/watcher/standby.c src/watcher/standby.h \
	src/watcher/stream.c src/watcher/stream.h \
	src/watcher/symptom.c src/watcher/symptom.h \
	src/watcher/tagger.c src/watcher/tagger.h \
	src/watcher/tail.c src/watcher/tail.h \
	src/watcher/watcher.c src/watcher/watcher.h
