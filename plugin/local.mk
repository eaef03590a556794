# The SPANK plugin, and what else an admin installs.
