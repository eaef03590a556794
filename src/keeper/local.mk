libprograms_a_SOURCES += \
	src/keeper/backlog.c src/keeper/backlog.h \
	src/keeper/board.c src/keeper/board.h \
	src/keeper/closing.c src/keeper/closing.h \
	src/keeper/gate.c src/keeper/gate.h \
	src/keeper/head.c src/keeper/head.h \
	src/keeper/keeper.c src/keeper/keeper.h \
	src/keeper/lifeline.c src/keeper/lifeline.h \
	src/keeper/post.h \
	src/keeper/relay.c src/keeper/relay.h \
	src/keeper/roll.c src/keeper/roll.h \
	src/keeper/root.c src/keeper/root.h \
	src/keeper/slurm.c src/keeper/slurm.h \
	src/keeper/watchers.c src/keeper/watchers.h
