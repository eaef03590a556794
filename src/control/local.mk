libprograms_a_SOURCES += \
	src/control/control.c src/control/control.h \
	src/control/hang.c \
	src/control/job_state.h \
	src/control/verdict.c src/control/verdict.h
