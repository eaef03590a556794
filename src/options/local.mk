libprograms_a_SOURCES += \
	src/options/handover.c src/options/handover.h \
	src/options/meeting_options.h \
	src/options/options.c src/options/options.h \
	src/options/sources.c src/options/sources.h \
	src/options/torchrun.c src/options/torchrun.h \
	src/options/torchrun_values.c src/options/torchrun_values.h \
	src/options/watch_options.h
