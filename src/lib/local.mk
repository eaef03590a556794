# librankup and rankup-check.
