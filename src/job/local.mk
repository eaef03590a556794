libshim_a_SOURCES += \
	src/job/client.c src/job/client.h \
	src/job/layout.c src/job/layout.h \
	src/job/server.c src/job/server.h
