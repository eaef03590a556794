bin_PROGRAMS += rankup-status
rankup_status_SOURCES = src/status/main.c src/status/query.c src/status/query.h
rankup_status_LDADD = libprograms.a $(JANSSON_LIBS)
libprograms_a_SOURCES += src/status/screen.c src/status/screen.h
dist_man_MANS += man/rankup-status.1
