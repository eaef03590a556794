libprograms_a_SOURCES += \
	src/report/report_file.c src/report/report_file.h
