libshim_a_SOURCES += \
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
	src/util/thread.c src/util/thread.h
