libprograms_a_SOURCES += \
	src/bootstrap/ancestry.c src/bootstrap/ancestry.h \
	src/bootstrap/client.c src/bootstrap/client.h \
	src/bootstrap/launch.c src/bootstrap/launch.h \
	src/bootstrap/layout.c src/bootstrap/layout.h \
	src/bootstrap/prompt.c src/bootstrap/prompt.h \
	src/bootstrap/server.c src/bootstrap/server.h \
	src/bootstrap/siblings.c src/bootstrap/siblings.h
