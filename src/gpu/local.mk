libprograms_a_SOURCES += \
	src/gpu/cuda.c src/gpu/cuda.h \
	src/gpu/nccl.c src/gpu/nccl.h \
	src/gpu/nccl_id.c src/gpu/nccl_id.h
