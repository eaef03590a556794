libprograms_a_SOURCES += \
	src/net/address.c src/net/address.h \
	src/net/channel.c src/net/channel.h \
	src/net/local.c src/net/local.h \
	src/net/port.c src/net/port.h
