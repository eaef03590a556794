#!/usr/bin/env bats
# rankup-failover on five nodes or more, as root, with a shell as the engine. n1 runs the batch script.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154 # engines expand their own variables; run sets stderr

load ../helpers
load recovery

UP='hostname >up.$TORCHELASTIC_RESTART_COUNT.$RANK'
UNTIL_END="$UP"'; until [ -e end ]; do sleep 0.1; done'
DROPPED='[.dropped_nodes[] | [.host, .reason, .replaced_by]]'

end_well() {
    touch end
    finish_job
    assert_status 0
    within 20 count_is 0 'rankup|rankup-keeper|sh'
}

@test "a spare takes the place of a node that is killed, of rank 0's without power, and of one that Slurm gives up" {
    submit 5 -- --spare-nodes 3 "${SRUN[@]}" "${RANKUP[@]}" --seed random --resume 'step-*' \
        sh -c "echo \$RANKUP_SEED \$TORCHELASTIC_RUN_ID \$SLURM_RANKUP_FAILOVER >>same; $UNTIL_END" - '--from=%{resume}'
    await_attempt 0 4
    assert_equal "$(hosts_of_attempt 0)" "n2 n3"
    echo saved >step-1
    lose kill n3
    await_attempt 1 4
    assert_equal "$(hosts_of_attempt 1)" "n2 n4"
    assert_report '[.status, .final]' '["running",false]'
    lose power n2
    await_attempt 2 4
    lose down n5
    await_attempt 3 4
    assert_equal "$(hosts_of_attempt 3)" "n1 n4"
    end_well
    assert_equal "$(sort -u same | wc -lw | xargs)" "1 2"
    assert_report "$DROPPED" '[["n3","node_lost","n4"],["n2","node_lost","n5"],["n5","node_lost","n1"]]'
    assert_report '[.attempts[] | [.attempt, .status, .resume, .first_failure.host]]' \
        '[[0,"failed",null,"n3"],[1,"failed","step-1","n2"],[2,"failed","step-1","n5"],[3,"ok","step-1",null]]'
    assert_report '[.status, .final, .exit_code, .dropped_nodes[1].time_lost_seconds >= 5]' '["ok",true,0,true]'
    assert_said 0 "no-kill"
}

@test "a node that is cut off has stopped writing before its successor starts, and a save elsewhere ends" {
    cat >engine.sh <<'END'
hostname >up.$TORCHELASTIC_RESTART_COUNT.$RANK
if [ "$RANK$TORCHELASTIC_RESTART_COUNT" = 00 ]; then
    exec 4>step-1
    until [ -e saved ]; do sleep 0.1; done
    echo whole >&4
    exit
fi
[ "$(hostname)" != n3 ] || trap '' TERM
(until [ -e end ]; do echo "$TORCHELASTIC_RESTART_COUNT" >>writes; sleep 0.05; done) &
wait
END
    submit 3 -- srun --mpi=none "${RANKUP[@]}" --resume 'step-*' sh engine.sh '--from=%{resume}'
    await_attempt 0 4
    lose cut n3
    within 60 grep -q 'is writing\|step-1' err
    touch saved
    await_attempt 1 4
    end_well
    assert_equal "$(uniq writes | xargs)" "0 1"
    assert_equal "$(<step-1)" whole
}

@test "a dead spare is passed over, and without spares the job shrinks to --min-nodes, and then ends" {
    submit 5 -- --spare-nodes 2 --min-nodes 2 "${SRUN[@]}" "${RANKUP[@]}" sh -c "$UNTIL_END"
    await_attempt 0 6
    lose blackhole n5
    lose kill n4
    await_attempt 1 6
    assert_equal "$(hosts_of_attempt 1)" "n1 n2 n3"
    lose kill n3
    await_attempt 2 4
    lose kill n2
    finish_job
    assert_status 124
    assert_report "$DROPPED" \
        '[["n4","node_lost","n5"],["n5","node_lost","n1"],["n3","node_lost",null],["n2","node_lost",null]]'
    assert_report '[.status, .reason, .final, .first_failure.host]' '["failed","node_lost",true,"n2"]'
    assert_said 1 "the job ends, with fewer than 2 sound nodes"
}

@test "a node whose ranks use up the restarts is dropped, but a failure that follows them is the program's" {
    submit 4 -- --spare-nodes 2 "${SRUN[@]}" "${RANKUP[@]}" --restarts 1 \
        sh -c "$UP"'; [ $(hostname) != n3 ] || exit 7; [ $TORCHELASTIC_RESTART_COUNT = 2 ] || sleep 600'
    finish_job
    assert_status 0
    assert_report "[$DROPPED, [.attempts[].status], .dropped_nodes[0].cleared]" \
        '[[["n3","failures","n4"]],["failed","failed","ok"],false]'
    rm status
    submit 5 -- --spare-nodes 3 "${SRUN[@]}" "${RANKUP[@]}" --restarts 1 sh -c '[ $RANK != 2 ] || exit 7; sleep 600'
    finish_job
    assert_status 7
    assert_report "[$DROPPED, [.attempts[].attempt], .dropped_nodes[0].cleared]" '[[["n3","failures","n4"]],[0,1,2,3],true]'
    assert_report '[.status, .reason, .exit_code, .suspect_node]' '["failed","engine",7,"n4"]'
    assert_said 1 "the failure has followed its ranks from n3 to another node"
}

@test "a node that fails --check is dropped" {
    echo n3 >lost
    ip netns exec n3 nft 'add table ip wall; add chain ip wall in { type filter hook input priority 0; };
        add rule ip wall in ip saddr { 10.77.0.2, 10.77.0.4 } tcp dport > 10000 tcp flags syn / syn,ack reject with tcp reset'
    submit 4 -- srun --mpi=none "${RANKUP[@]}" --check true
    finish_job
    ip netns exec n3 nft flush ruleset
    assert_status 0
    assert_report "$DROPPED" '[["n3","check","n1"]]'
    assert_has "$(jq -r '.dropped_nodes[0].message' r.json)" "cannot reach n3"
}

@test "a spare that cannot start its ranks is dropped, also under --export=NONE, and srun's file keeps all steps" {
    mkdir n1 n2 n3
    printf '#!/bin/sh\necho attempt $TORCHELASTIC_RESTART_COUNT; %s' "$UNTIL_END" | tee n1/engine n2/engine >n3/engine
    chmod +x n?/engine
    submit 4 -- --spare-nodes 2 "${SRUN[@]}" --export=NONE -o steps.log /bin/sh -c 'export PATH="$0"; exec "$@" "$(hostname)/engine"' \
        "$PATH" "${RANKUP[@]}"
    await_attempt 0 4
    lose kill n3
    await_attempt 1 4
    end_well
    assert_report "$DROPPED" '[["n3","node_lost","n4"],["n4","startup","n1"]]'
    assert_equal "$(grep ^attempt steps.log | uniq | xargs)" "attempt 0 attempt 1"
}

@test "no node is blamed when the batch script's own is cut off for a while" {
    submit 3 -- "${SRUN[@]}" "${RANKUP[@]}" sh -c "$UNTIL_END"
    await_attempt 0 4
    lose cut n1
    within 60 count_is 0 rankup
    ip link set n1-0 up
    # Or the guard has been quicker, and the job is requeued.
    within 120 eval '[[ -e up.1.3 ]] || has_restarts "$JOB" 1'
    assert_report .dropped_nodes '[]'
}

@test "a cancelled job's ranks may save for longer than --link-timeout, though the supervisor is gone" {
    submit 2 -- "${SRUN[@]}" "${RANKUP[@]}" sh -c "trap 'until [ -e end ]; do sleep 0.1; done; touch saved.\$RANK' TERM; $UNTIL_END"
    await_attempt 0 2
    for pid in $(marked rankup); do kill -TERM "$pid"; done
    # As Slurm does to the batch script's processes, all at once.
    for signal in STOP KILL; do
        marked 'srun|rankup-failover' | grep -xFf <(ip netns pids n1) | sort -rn | xargs kill -s "$signal" || :
    done
    # For longer than --link-timeout.
    sleep 7
    touch end
    within 30 test -e saved.0 -a -e saved.1
    within 90 eval '[[ $(jq -c "[.status, .final]" r.json) == "[\"cancelled\",true]" ]]'
}

@test "a mistake in the command costs no spare, and keeps its status" {
    for case in "127 no-such-program" "125 --no-such-option true" "2 python3 no-such-script.py"; do
        rm -f status
        # shellcheck disable=SC2086 # the words of the command
        submit 3 -- "${SRUN[@]}" "${RANKUP[@]}" ${case#* }
        finish_job
        assert_status "${case%% *}"
        assert_report '[.status, .final, .dropped_nodes]' '["failed",true,[]]'
    done
}

@test "a job is suspended, requeued at a warning, and cancelled, as without the supervisor" {
    submit 3 -- "${SRUN[@]}" "${RANKUP[@]}" --requeue-on USR1 sh -c "$UNTIL_END"
    await_attempt 0 4
    scontrol suspend "$JOB"
    # For longer than --link-timeout.
    sleep 8
    scontrol resume "$JOB"
    rm up.*
    scancel --signal=USR1 "$JOB"
    within 60 job_is "$JOB" PENDING
    assert_report '[.status, .dropped_nodes, (.attempts | length)]' '["requeued",[],1]'
    release_requeued "$JOB"
    await_attempt 0 4
    lose kill n3
    await_attempt 1 4
    scancel "$JOB"
    within 60 eval '[[ $(jq -c "[.status, .final]" r.json) == "[\"cancelled\",true]" ]]'
    assert_report "[$DROPPED, [.attempts[].status]]" '[[["n3","node_lost","n1"]],["failed","cancelled"]]'
    within 60 count_is 0 'rankup.*|sh'
}

has_guard_on() {
    [[ $(squeue --noheader --steps --format='%j %N') == *"rankup-guard $1"* ]] &&
        ip netns exec "$1" ss -tnp | grep -q rankup-failover
}

@test "a job whose batch script's node dies is requeued, or else cancelled, also after its guard was lost" {
    submit 4 -- --spare-nodes 2 "${SRUN[@]}" "${RANKUP[@]}" sh -c "$UNTIL_END"
    await_attempt 0 4
    within 60 has_guard_on n4
    lose cut n4
    within 60 has_guard_on n3
    lose power n1
    within 90 has_restarts "$JOB" 1
    assert_report '[.status, .reason, .first_failure.host]' '["failed","node_lost","n1"]'
    teardown
    rm lost up.*
    submit 2 --no-requeue -- "${SRUN[@]}" "${RANKUP[@]}" sh -c "$UNTIL_END"
    await_attempt 0 2
    within 60 has_guard_on n2
    lose kill n1
    within 90 eval '[[ $(squeue -h -t all -j $JOB -o %T) != RUNNING ]]'
}

@test "each of four kinds of fault in the campaign is got over" {
    DEADLINE=380 launch python3 "$PROGRAMS/failover_campaign.py" --faults 4
    assert_status 0
    assert_has "$output" "4 faults, 0 wrong"
}

@test "too few nodes, a missing --no-kill and a step without rankup are said" {
    launch salloc -Q -N2 --no-kill rankup-failover --spare-nodes 2 srun rankup true
    assert_refused 125 "the job has 2 nodes, too few for 2 spares and 1 to train on; give sbatch --nodes=3"
    launch salloc -Q -N3 -n4 --no-kill rankup-failover srun rankup true
    assert_refused 125 "the job's 4 tasks do not divide among its 3 nodes"
    launch sbatch -Q --wait -N2 -o out --wrap "rankup-failover srun rankup -q true"
    assert_status 0
    assert_has "$(<out)" "warning: found no --no-kill for this job"
    launch salloc -Q -N3 --no-kill rankup-failover srun hostname
    assert_lines n1 n2
    assert_said 1 "no rankup in the step has called"
    assert_said 0 no-kill
    launch salloc -Q -N3 --no-kill rankup-failover srun rankup -q -n 2 printenv WORLD_SIZE
    assert_lines 4 4 4 4
    launch rankup-failover srun rankup true
    assert_refused 125 "this is no Slurm job"
}
