libprograms_a_SOURCES += \
	src/proto/facts.h \
	src/proto/findings.c src/proto/findings.h \
	src/proto/protocol.h \
	src/proto/routes.c src/proto/routes.h \
	src/proto/traits.c src/proto/traits.h
