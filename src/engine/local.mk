libprograms_a_SOURCES += \
	src/engine/checkpoint.c src/engine/checkpoint.h \
	src/engine/checkpoint_names.c src/engine/checkpoint_names.h \
	src/engine/command.c src/engine/command.h \
	src/engine/engine.c src/engine/engine.h \
	src/engine/environment.c src/engine/environment.h \
	src/engine/exports.c src/engine/exports.h \
	src/engine/launchers.c src/engine/launchers.h \
	src/engine/nccl_conf.c src/engine/nccl_conf.h \
	src/engine/option_notes.c src/engine/option_notes.h \
	src/engine/placeholder_notes.c src/engine/placeholder_notes.h \
	src/engine/placeholders.c src/engine/placeholders.h \
	src/engine/proxy.c src/engine/proxy.h \
	src/engine/python.c src/engine/python.h \
	src/engine/resume.c src/engine/resume.h \
	src/engine/torchrun_worker.c src/engine/torchrun_worker.h \
	src/engine/wrappers.c src/engine/wrappers.h
