# The probe is built into rankup, so that it is wherever rankup is.
probe_sources = src/probe/sitecustomize.py src/probe/_rankup_probe.py \
	src/probe/_rankup_observer.py src/probe/_rankup_recorder.py src/probe/_rankup_imports.py \
	src/probe/_rankup_preload.py src/probe/_rankup_replay.py src/probe/_rankup_standby.py
EXTRA_DIST += $(probe_sources)
BUILT_SOURCES = probe_sources.inc
CLEANFILES += probe_sources.inc

probe_sources.inc: $(probe_sources)
	$(AM_V_GEN)for source in $(probe_sources); do \
		echo "{\"$${source##*/}\", (const char[]){" && \
		od -An -v -td1 '$(srcdir)'/$$source | sed 's/[0-9][0-9]*/&,/g' && \
		echo '0}},' || exit; \
	done >$@.tmp && mv $@.tmp $@
