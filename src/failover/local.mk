libprograms_a_SOURCES += \
	src/failover/decision.c src/failover/decision.h \
	src/failover/history.c src/failover/history.h \
	src/failover/pool.c src/failover/pool.h \
	src/failover/request.c src/failover/request.h \
	src/failover/slurm_job.c src/failover/slurm_job.h \
	src/failover/srun.c src/failover/srun.h \
	src/failover/step.c src/failover/step.h

bin_PROGRAMS += rankup-failover
rankup_failover_SOURCES = src/failover/main.c \
	src/failover/guard.c src/failover/guard.h \
	src/failover/guard_link.c src/failover/guard_link.h \
	src/failover/node_tests.c src/failover/node_tests.h \
	src/failover/step_run.c src/failover/step_run.h \
	src/failover/steps.c src/failover/steps.h \
	src/failover/supervisor.c src/failover/supervisor.h \
	src/failover/writer.c src/failover/writer.h
rankup_failover_LDADD = libprograms.a $(JANSSON_LIBS) $(LIBEVENT_LIBS)
dist_man_MANS += man/rankup-failover.1
