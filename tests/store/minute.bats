#!/usr/bin/env bats
# What rankup says after a minute. The jobs run side by side, so that they share that minute.
# shellcheck disable=SC2016,SC2154 # engines expand their own variables; finish sets stderr

load ../helpers

@test "after a minute, an unused store and a held --loopback client are named, and a used store is not" {
    local two_nodes=(srun --mpi=pmix -K --overlap -w "n1,n2" -N2) start=$SECONDS
    local connect='exec 4<>"/dev/tcp/localhost/$MASTER_PORT" && echo connected && exec sleep 280'
    "${two_nodes[@]}" rankup -q --store=rankup --loopback bash -c "$connect" >used 2>&1 3>&- &
    within 60 eval '[[ $(<used) == connected?connected ]]'
    "${two_nodes[@]}" rankup -q --loopback bash -c "((RANK)) || exec sleep 280; $connect" >held 2>&1 3>&- &
    # The newest PyTorch, like older ones, would wait for this store until its time-out.
    in_background "${two_nodes[@]}" rankup -q --store=rankup python "$PROGRAMS/all_reduce.py" --own-port 29511
    within 200 grep -q '^rankup:.*--store=engine' err
    ((SECONDS - start >= 60))
    within 60 grep -q '^rankup: n2.*--loopback has waited a minute for a store at 10.77.0.1' held
    assert_equal "$(<used)" $'connected\nconnected'
    scancel --partition=all
    finish
    assert_said 1 "--store=engine"
}
