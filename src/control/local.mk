libprograms_a_SOURCES += \
	src/control/hang.c \
	src/control/ledger.h \
	src/control/referee.c src/control/referee.h \
	src/control/verdict.c src/control/verdict.h
