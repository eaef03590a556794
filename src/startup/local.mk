libprograms_a_SOURCES += \
	src/startup/deadline.c src/startup/deadline.h \
	src/startup/exchange.c \
	src/startup/job_info.c \
	src/startup/network.c \
	src/startup/node.c \
	src/startup/node_group.c src/startup/node_group.h \
	src/startup/rank_settings.c \
	src/startup/rendezvous_client.c \
	src/startup/route.c src/startup/route.h \
	src/startup/run_check.c src/startup/run_check.h \
	src/startup/start.c src/startup/start.h \
	src/startup/summary.c \
	src/startup/watchdog.c src/startup/watchdog.h \
	src/startup/watched.c
