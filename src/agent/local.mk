libprograms_a_SOURCES += \
	src/agent/agent.c src/agent/agent.h \
	src/agent/config.h \
	src/agent/dialer.c src/agent/dialer.h \
	src/agent/finder.c src/agent/finder.h \
	src/agent/pmi.c src/agent/pmi.h \
	src/agent/root.c src/agent/root.h \
	src/agent/roster.c src/agent/roster.h
