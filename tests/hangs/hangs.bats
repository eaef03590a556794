#!/usr/bin/env bats
# Hangs of scripts that know nothing of rankup, with real PyTorch on two nodes.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154 # engines expand their own variables; run sets stderr
# bats file_tags=torch

load ../helpers

THREE=(srun --mpi=pmix -N2 -n3 rankup -q --nccl off --threads 1 --report r.json)

# catalogue PATTERN: the scripts of tests/hangs whose names match.
catalogue() {
    local names
    mapfile -t names < <(cd "$ROOT/tests/hangs" && grep -rl --include="$1.py" '# culprit: [0-9]' | xargs basename -s .py)
    DEADLINE=280 launch python "$ROOT/tests/hangs/run.py" --runs 1 --jobs 4 --stall-timeout 8 "${names[@]}"
    assert_status 0
    assert_equal "$(grep -c 'right in 1 of 1' <<<"$output")" "${#names[@]}"
}

@test "the catalogue of hangs, a to o: each names its rank and its line" {
    catalogue '[a-o]*'
}

@test "the catalogue of hangs, p to z: each names its rank and its line" {
    catalogue '[p-z]*'
}

@test "a long save gets one true notice, and the job goes on" {
    in_background "${THREE[@]}" --stall-timeout 24 python "$PROGRAMS/waits.py" saves
    within 200 grep -q "have waited" err
    touch saved-0
    within 60 test -e saving-1
    # The second wait gets as long as the first.
    within 60 eval '[[ $(rankup-status --json | jq ".diagnosis.waits[0].seconds > 13") == true ]]'
    touch saved-1
    finish
    assert_status 0
    assert_said 1 "in barrier 2 for rank 0 on n1, which is at:"
    assert_said 1 "have waited"
    assert_report '[.status, .diagnosis]' '["ok",null]'
}

@test "operations that stay unfinished beside other work are no stall" {
    DEADLINE=200 launch "${THREE[@]}" --stall-timeout 10 python "$PROGRAMS/waits.py" overlaps
    assert_status 0
    assert_said 0 "has waited"
}

@test "PyTorch's own time-out gets the diagnosis, and torchfrtrace reads the records" {
    DEADLINE=200 launch "${THREE[@]}" --log-dir logs python "$PROGRAMS/waits.py" times_out
    assert_said 1 "in different collectives: rank 1 on n1 has called barrier 1 of group 1, at:"
    assert_said 1 "rank 1 on n1 is in another collective"
    assert_report '[.status, .first_failure.rank, .diagnosis.kind, .attempts[0].diagnosis.culprit]' \
        '["failed",1,"different_collectives",1]'
    assert_has "$(cat logs/*/attempt_0/0/stacks.txt)" "in times_out"
    launch torchfrtrace logs/*/attempt_0/flight_gloo
    assert_status 0
    assert_has "$output$stderr" barrier
}

status_says() {
    launch rankup-status "${@:2}"
    [[ $output == *"$1"* ]]
}

@test "rankup-status names the slow rank and then the missing one, and answers without a node" {
    local job pid
    in_background "${THREE[@]}" python "$PROGRAMS/waits.py" lags
    within 200 test -s pid-2
    job=$(jq -r .job r.json)
    within 100 status_says "Rank 2 on n2 is waited for most often" "$job"
    assert_has "$output" "job $job.0, attempt 0, running"
    assert_has "$output" "n2, rank 2: 1 running; "
    touch hang
    within 60 status_says "for rank 2 on n2, which is at:" --stacks
    assert_has "$output" "The stack of 2 ranks (0-1):"
    for pid in $(marked rankup-keeper); do
        if grep -qzx SLURMD_NODENAME=n2 "/proc/$pid/environ"; then kill -STOP "$pid"; fi
    done
    within 30 status_says "n2, rank 2: 1 not answering" "$job.0"
    marked rankup-keeper | xargs kill -STOP
    launch rankup-status "$job"
    assert_status 124
    assert_has "$stderr" "job $job.0: n1 does not answer"
    marked rankup-keeper | xargs kill -CONT
    within 30 status_says '"status": "running"' --json
    assert_equal "$(grep -c 'rankup:' err)" 0
}

@test "a network that drops packets is suspected, and rankup-status tells another user nothing" {
    DEADLINE=280 PROGRAMS=$PROGRAMS launch "$ROOT/tests/throwaway-cluster" --networks 2 --as-root bash -ec '
        srun --mpi=pmix -N2 rankup -q --nccl off --env GLOO_SOCKET_IFNAME=eth1 --interface eth0 \
            --stall-timeout 8 --report r.json python "$PROGRAMS/waits.py" is_cut_off &
        until [[ -e up-0 && -e up-1 ]]; do sleep 0.1; done
        python "$PROGRAMS/status_stranger.py" "$(jq -r .job r.json)"
        ip netns exec n1 nft "add table ip wall; add chain ip wall in { type filter hook input priority 0; }
            add rule ip wall in ip saddr 10.77.1.2 drop"
        ip netns exec n2 nft "add table ip wall; add chain ip wall in { type filter hook input priority 0; }
            add rule ip wall in ip saddr 10.77.1.1 drop"
        touch cut
        wait $!'
    assert_status 124
    assert_lines "its owner: told" "another user: not told" "another user who knows the port: not told" \
        "another user on its node: not told"
    assert_said 2 "in all_reduce 2, and no rank is missing. Suspect the network"
    assert_report '[.status, .diagnosis.kind, .diagnosis.culprit]' '["hung","all_inside",null]'
}
