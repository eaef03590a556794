libshim_a_SOURCES += \
	src/shim/alike.c \
	src/shim/ancestry.c src/shim/ancestry.h \
	src/shim/bind_only.c \
	src/shim/command.c src/shim/command.h \
	src/shim/engine.c src/shim/engine.h \
	src/shim/environment.c src/shim/environment.h \
	src/shim/exchange.c \
	src/shim/facts.h \
	src/shim/guard.c src/shim/guard.h \
	src/shim/handover.c src/shim/handover.h \
	src/shim/host.c src/shim/host.h \
	src/shim/launch.c src/shim/launch.h \
	src/shim/launchers.c src/shim/launchers.h \
	src/shim/meeting.c src/shim/meeting.h \
	src/shim/nccl_conf.c src/shim/nccl_conf.h \
	src/shim/network.c \
	src/shim/node.c \
	src/shim/offer.c \
	src/shim/options.c src/shim/options.h \
	src/shim/patience.c src/shim/patience.h \
	src/shim/placeholders.c src/shim/placeholders.h \
	src/shim/prompt.c src/shim/prompt.h \
	src/shim/proxy.c src/shim/proxy.h \
	src/shim/python.c src/shim/python.h \
	src/shim/roll_call.c \
	src/shim/route.c src/shim/route.h \
	src/shim/siblings.c src/shim/siblings.h \
	src/shim/slips.c src/shim/slips.h \
	src/shim/sources.c src/shim/sources.h \
	src/shim/start.c src/shim/start.h \
	src/shim/summary.c \
	src/shim/watched.c \
	src/shim/wrappers.c src/shim/wrappers.h
