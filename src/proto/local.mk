libprograms_a_SOURCES += \
	src/proto/agent.c src/proto/agent.h \
	src/proto/checkpoint.c src/proto/checkpoint.h \
	src/proto/consistency.c src/proto/consistency.h \
	src/proto/contact.c src/proto/contact.h \
	src/proto/diagnostics.c src/proto/diagnostics.h \
	src/proto/failover.c src/proto/failover.h \
	src/proto/handshake.c src/proto/handshake.h \
	src/proto/job.h \
	src/proto/job_info.c src/proto/job_info.h \
	src/proto/keeper_job.c src/proto/keeper_job.h \
	src/proto/node_plan.c src/proto/node_plan.h \
	src/proto/rank_info.h \
	src/proto/rendezvous.c src/proto/rendezvous.h \
	src/proto/routes.c src/proto/routes.h \
	src/proto/schema.c src/proto/schema.h \
	src/proto/snapshot.c src/proto/snapshot.h \
	src/proto/status.c src/proto/status.h \
	src/proto/watch.c src/proto/watch.h
