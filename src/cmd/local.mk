libprograms_a_SOURCES += \
	src/cmd/arguments.c src/cmd/arguments.h \
	src/cmd/bind_only.c src/cmd/bind_only.h \
	src/cmd/failure.c src/cmd/failure.h \
	src/cmd/help.c src/cmd/help.h \
	src/cmd/host.c src/cmd/host.h \
	src/cmd/ranks.c src/cmd/ranks.h \
	src/cmd/run_check.c src/cmd/run_check.h \
	src/cmd/watched.c src/cmd/watched.h
