libprograms_a_SOURCES += \
	src/place/adapters.c src/place/adapters.h \
	src/place/cores.c src/place/cores.h \
	src/place/devices.c src/place/devices.h \
	src/place/driver.c src/place/driver.h \
	src/place/explain.c src/place/explain.h \
	src/place/inventory.h \
	src/place/kernel.c src/place/kernel.h \
	src/place/machine.c src/place/machine.h \
	src/place/nics.c src/place/nics.h \
	src/place/place.c src/place/place.h \
	src/place/plan.c src/place/plan.h \
	src/place/request.h \
	src/place/runtime.c src/place/runtime.h \
	src/place/sketch.c src/place/sketch.h \
	src/place/svg.c src/place/svg.h \
	src/place/task.c src/place/task.h \
	src/place/topology.c src/place/topology.h \
	src/place/visible.c src/place/visible.h
