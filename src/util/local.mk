libprograms_a_SOURCES += \
	src/util/clock.c src/util/clock.h \
	src/util/compare.c src/util/compare.h \
	src/util/error.c src/util/error.h \
	src/util/file.c src/util/file.h \
	src/util/json.c src/util/json.h \
	src/util/library.c src/util/library.h \
	src/util/log.c src/util/log.h \
	src/util/log_base.c src/util/log_base.h \
	src/util/memory.c src/util/memory.h \
	src/util/number.c src/util/number.h \
	src/util/signals.c src/util/signals.h \
	src/util/strlist.c src/util/strlist.h \
	src/util/text.c src/util/text.h \
	src/util/thread.c src/util/thread.h
