libprograms_a_SOURCES += \
	src/cmd/bind_only.c \
	src/cmd/host.c src/cmd/host.h \
	src/cmd/ranks.c src/cmd/ranks.h
