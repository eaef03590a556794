#!/usr/bin/env bats
# The most ranks that a node may have. They would starve any test beside them.
# shellcheck disable=SC2016,SC2154 # engines expand their own variables; run sets stderr

load ../helpers

@test "1024 ranks run under the usual soft limit on open files, and 1025 are refused" {
    DEADLINE=280 launch prlimit --nofile=1024:1080 rankup -q --nccl off -n 1024 printenv RANK
    assert_status 0
    assert_equal "$(sort -n <<<"$output")" "$(seq 0 1023)"
    launch rankup -n 1025 echo ran
    assert_refused 125 1024
}
