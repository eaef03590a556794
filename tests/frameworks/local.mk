# The tests of the frameworks.
dist_doc_DATA += docs/rankup-torchrun.md docs/torchrun.md docs/programs.md
EXTRA_DIST += $(srcdir)/tests/frameworks/*.bats tests/frameworks/frameworks.bash \
	$(srcdir)/tests/frameworks/*.py $(srcdir)/tests/frameworks/programs/*.py \
	$(srcdir)/tests/frameworks/stand-ins/*.py
