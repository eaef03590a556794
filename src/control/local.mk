libprograms_a_SOURCES += \
	src/control/control.c src/control/control.h \
	src/control/diagnosis.c src/control/diagnosis.h \
	src/control/diagnosis_text.c src/control/diagnosis_text.h \
	src/control/events.h \
	src/control/failures.c src/control/failures.h \
	src/control/finalize.c src/control/finalize.h \
	src/control/hang.c src/control/hang.h \
	src/control/inquiry.c src/control/inquiry.h \
	src/control/interruption.c src/control/interruption.h \
	src/control/job_state.h \
	src/control/phase.c src/control/phase.h \
	src/control/report.c src/control/report.h \
	src/control/resuming.c src/control/resuming.h \
	src/control/settings.h \
	src/control/stall.c src/control/stall.h \
	src/control/status_report.c src/control/status_report.h \
	src/control/stop.c src/control/stop.h \
	src/control/verdict.c src/control/verdict.h \
	src/control/waits.c src/control/waits.h
