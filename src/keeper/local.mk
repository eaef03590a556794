libprograms_a_SOURCES += \
	src/keeper/auth.c src/keeper/auth.h \
	src/keeper/conns.c src/keeper/conns.h \
	src/keeper/executor.c src/keeper/executor.h \
	src/keeper/forwarder.c src/keeper/forwarder.h \
	src/keeper/head.c src/keeper/head.h \
	src/keeper/job_clock.c src/keeper/job_clock.h \
	src/keeper/keeper.c src/keeper/keeper.h \
	src/keeper/keeper_config.h \
	src/keeper/kvs.c src/keeper/kvs.h \
	src/keeper/lease.c src/keeper/lease.h \
	src/keeper/log_queue.c src/keeper/log_queue.h \
	src/keeper/loop.c src/keeper/loop.h \
	src/keeper/nccl_root.c src/keeper/nccl_root.h \
	src/keeper/proof.c src/keeper/proof.h \
	src/keeper/relay.c src/keeper/relay.h \
	src/keeper/rendezvous.c src/keeper/rendezvous.h \
	src/keeper/sender.c src/keeper/sender.h \
	src/keeper/slurm.c src/keeper/slurm.h \
	src/keeper/status_server.c src/keeper/status_server.h \
	src/keeper/task_monitor.c src/keeper/task_monitor.h \
	src/keeper/watchers.c src/keeper/watchers.h
