libprograms_a_SOURCES += \
	src/startup/exchange.c src/startup/exchange.h \
	src/startup/job_info.c src/startup/job_info.h \
	src/startup/membership.c src/startup/membership.h \
	src/startup/network.c src/startup/network.h \
	src/startup/node.c src/startup/node.h \
	src/startup/node_group.c src/startup/node_group.h \
	src/startup/peers.c src/startup/peers.h \
	src/startup/rank_settings.c src/startup/rank_settings.h \
	src/startup/rank_setup.c src/startup/rank_setup.h \
	src/startup/ready.c src/startup/ready.h \
	src/startup/rendezvous_client.c src/startup/rendezvous_client.h \
	src/startup/route.c src/startup/route.h \
	src/startup/start.c src/startup/start.h \
	src/startup/summary.c src/startup/summary.h \
	src/startup/watchdog.c src/startup/watchdog.h
