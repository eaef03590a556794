libprograms_a_SOURCES += \
	src/bootstrap/agent_backend.c src/bootstrap/agent_backend.h \
	src/bootstrap/agent_client.c src/bootstrap/agent_client.h \
	src/bootstrap/ancestry.c src/bootstrap/ancestry.h \
	src/bootstrap/backend.h \
	src/bootstrap/backends.c src/bootstrap/backends.h \
	src/bootstrap/deadline.c src/bootstrap/deadline.h \
	src/bootstrap/launch.c src/bootstrap/launch.h \
	src/bootstrap/layout.c src/bootstrap/layout.h \
	src/bootstrap/meeting.c src/bootstrap/meeting.h \
	src/bootstrap/node_list.c src/bootstrap/node_list.h \
	src/bootstrap/pmix_backend.c src/bootstrap/pmix_backend.h \
	src/bootstrap/pmix_client.c src/bootstrap/pmix_client.h \
	src/bootstrap/pmix_server.c src/bootstrap/pmix_server.h \
	src/bootstrap/prompt.c src/bootstrap/prompt.h \
	src/bootstrap/siblings.c src/bootstrap/siblings.h
