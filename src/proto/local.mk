libprograms_a_SOURCES += \
	src/proto/consistency.c src/proto/consistency.h \
	src/proto/diagnostics.c src/proto/diagnostics.h \
	src/proto/job.h \
	src/proto/rank_info.h \
	src/proto/routes.c src/proto/routes.h \
	src/proto/schema.c src/proto/schema.h \
	src/proto/watch.c src/proto/watch.h
