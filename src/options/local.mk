libprograms_a_SOURCES += \
	src/options/handover.c src/options/handover.h \
	src/options/options.c src/options/options.h \
	src/options/sources.c src/options/sources.h \
	src/options/watch_options.h
