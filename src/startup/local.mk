libprograms_a_SOURCES += \
	src/startup/alike.c \
	src/startup/check.c src/startup/check.h \
	src/startup/exchange.c \
	src/startup/guard.c src/startup/guard.h \
	src/startup/meeting.c src/startup/meeting.h \
	src/startup/network.c \
	src/startup/node.c \
	src/startup/offer.c \
	src/startup/patience.c src/startup/patience.h \
	src/startup/roll_call.c \
	src/startup/route.c src/startup/route.h \
	src/startup/start.c src/startup/start.h \
	src/startup/summary.c \
	src/startup/watched.c
