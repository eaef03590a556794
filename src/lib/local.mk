# librankup and rankup-check.
AM_CPPFLAGS += -I$(srcdir)/include

engine_sources = \
	src/lib/kvs_client.c src/lib/kvs_client.h \
	src/lib/bounded.c src/lib/bounded.h \
	src/lib/communicator.c src/lib/communicator.h \
	src/lib/identity.c src/lib/identity.h \
	src/lib/collective.c src/lib/collective.h

# Linux is the only target, so the library is linked as a program is, without libtool.
# Raise the last number with each release, the middle one with a new function, and never the first.
execlibdir = $(libdir)
execlib_PROGRAMS = librankup.so.0.1.0
librankup_so_0_1_0_SOURCES = src/lib/api.c $(engine_sources) src/gpu/cuda.c src/gpu/nccl.c \
	src/net/address.c src/net/channel.c src/net/port.c src/proto/handshake.c \
	src/util/clock.c src/util/error.c src/util/file.c src/util/number.c src/util/strlist.c \
	src/util/text.c src/util/thread.c
librankup_so_0_1_0_SHORTNAME = pic
librankup_so_0_1_0_CFLAGS = $(AM_CFLAGS) -DSHARED_OBJECT -fPIC -ffunction-sections -fdata-sections
# nodelete: a thread that was given up on may still return into the library.
librankup_so_0_1_0_LDFLAGS = $(AM_LDFLAGS) -shared -Wl,-soname,librankup.so.0 -Wl,-z,nodelete \
	-Wl,--gc-sections -Wl,--version-script,$(srcdir)/src/lib/librankup.map
librankup_so_0_1_0_LDADD = $(JANSSON_LIBS)
EXTRA_librankup_so_0_1_0_DEPENDENCIES = src/lib/librankup.map

include_HEADERS = include/rankup.h
pkgconfigdir = $(libdir)/pkgconfig
pkgconfig_DATA = rankup.pc

library_links = librankup.so.0 librankup.so
all-local: $(library_links) rankup-torchrun
$(library_links): librankup.so.0.1.0
	$(AM_V_GEN)ln -sf librankup.so.0.1.0 $@

install-exec-hook: install-library-links
install-library-links:
	ln -sf librankup.so.0.1.0 '$(DESTDIR)$(libdir)/librankup.so.0'
	ln -sf librankup.so.0 '$(DESTDIR)$(libdir)/librankup.so'
uninstall-hook: uninstall-library-links uninstall-torchrun
uninstall-library-links:
	rm -f '$(DESTDIR)$(libdir)/librankup.so.0' '$(DESTDIR)$(libdir)/librankup.so'
.PHONY: install-library-links uninstall-library-links

# rankup-check has the library's code linked in, so that it runs wherever rankup does.
bin_PROGRAMS += rankup-check
rankup_check_SOURCES = src/check/main.c src/check/gpu.c src/check/gpu.h src/check/hosts.c \
	src/check/hosts.h src/check/stages.c src/check/stages.h \
	src/check/check_run.c src/check/check_run.h
rankup_check_LDADD = libprograms.a $(JANSSON_LIBS)
libprograms_a_SOURCES += $(engine_sources) src/check/evaluate.c src/check/evaluate.h \
	src/check/suspect.c src/check/suspect.h

dist_man_MANS += man/rankup.3 man/rankup-check.1 man/rankup-torchrun.1
CLEANFILES += $(library_links)
EXTRA_DIST += src/lib/librankup.map contrib/python/pyproject.toml contrib/python/README.md \
	$(python_sources)
python_sources = contrib/python/src/rankup/py.typed contrib/python/src/rankup/__init__.py \
	contrib/python/src/rankup/_identity.py contrib/python/src/rankup/_logging.py \
	contrib/python/src/rankup/_torch.py contrib/python/src/rankup/_watch.py \
	contrib/python/src/rankup/_worker.py
EXTRA_DIST += tests/lib tests/gpu contrib/python/tests
dist_doc_DATA += docs/library.md docs/check.md docs/python.md
dist_examples_DATA += contrib/examples/all_reduce.c contrib/examples/worker.py

if HAVE_CMOCKA
TESTS += tests/unit/test_check
endif
tests_unit_test_check_LDADD = $(unit_libraries)

# Test doubles of NVIDIA's libraries, and engines that run on them or on the real ones. They need
# NVIDIA's headers, so only the tests ask for them. The runtime's soname is that of its headers.
doubles_folder = tests/doubles
doubles_compile = $(AM_V_CCLD)$(MKDIR_P) $(@D) && $(CC) $(AM_CPPFLAGS) $(AM_CFLAGS) $(CFLAGS) -o $@
doubles_link = -L$(doubles_folder) -Wl,-rpath-link,$(doubles_folder)
doubles_library = $(doubles_compile) -shared -fPIC $(doubles_link)
doubles_engine = $(doubles_link) -L. -lrankup -l:libnccl.so.2
doubles: $(doubles_folder)/engine $(doubles_folder)/engine-no-runtime $(doubles_folder)/all_reduce \
	$(doubles_folder)/old/libnccl.so.2
.PHONY: doubles

$(doubles_folder)/libcuda.so.1: tests/lib/cuda_double.c tests/lib/double.h
	$(doubles_library) $< -Wl,-soname,libcuda.so.1
$(doubles_folder)/libcudart.so: tests/lib/cudart_double.c $(doubles_folder)/libcuda.so.1
	$(AM_V_at)version=$$(echo CUDART_VERSION | \
		$(CC) $(NVIDIA_CPPFLAGS) -include cuda_runtime_api.h -E -P - | tail -n 1) && \
		$(CC) $(AM_CPPFLAGS) $(AM_CFLAGS) $(CFLAGS) -o $@ -shared -fPIC $(doubles_link) $< \
			-l:libcuda.so.1 -Wl,-soname,libcudart.so.$$((version / 1000)) && \
		ln -sf libcudart.so $@.$$((version / 1000))
$(doubles_folder)/libnccl.so.2: tests/lib/nccl_double.c $(doubles_folder)/libcuda.so.1
	$(doubles_library) $< -l:libcuda.so.1 -Wl,-soname,libnccl.so.2
$(doubles_folder)/old/libnccl.so.2: tests/lib/nccl_double.c $(doubles_folder)/libcuda.so.1
	$(doubles_library) $< -DOLD_RELEASE -l:libcuda.so.1 -Wl,-soname,libnccl.so.2

doubles_all = $(doubles_folder)/libnccl.so.2 $(doubles_folder)/libcudart.so $(library_links)
$(doubles_folder)/engine: tests/lib/engine.c $(doubles_all)
	$(doubles_compile) $< $(doubles_engine) -lcudart
$(doubles_folder)/engine-no-runtime: tests/lib/engine.c $(doubles_all)
	$(doubles_compile) $< $(doubles_engine) -DNO_RUNTIME
$(doubles_folder)/all_reduce: contrib/examples/all_reduce.c $(doubles_all)
	$(doubles_compile) $< $(doubles_engine) -lcudart
# With the real runtime linked in, as nvcc does it. CUDART_STATIC is the path of its archive.
$(doubles_folder)/engine-static: tests/lib/engine.c $(doubles_all)
	$(doubles_compile) $< $(doubles_engine) '$(CUDART_STATIC)' -ldl -lrt

clean-local: clean-doubles
clean-doubles:
	rm -rf $(doubles_folder)
.PHONY: clean-doubles
