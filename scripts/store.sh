# shellcheck shell=bash
# The tests of the store. Sourced by ./dev.
