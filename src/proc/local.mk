libprograms_a_SOURCES += \
	src/proc/child.c src/proc/child.h \
	src/proc/helper.c src/proc/helper.h \
	src/proc/inherited.c src/proc/inherited.h \
	src/proc/process.c src/proc/process.h \
	src/proc/signal_relay.c src/proc/signal_relay.h \
	src/proc/task.c src/proc/task.h
