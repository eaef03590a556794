#!/usr/bin/env bats
# rankup-torchrun on one machine. tests/frameworks compares it with the real torchrun.
# shellcheck disable=SC2016,SC2030,SC2031,SC2089,SC2090,SC2154 # engines expand their own variables; run sets stderr

load ../helpers

TORCHRUN=(rankup-torchrun --no-python)

free_port() {
    python -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])'
}

# nodes ARGUMENTS...: one rankup-torchrun for each word, which holds its own options. Their
# statuses end the output.
nodes() {
    launch bash -c 'for options; do
        (eval "rankup-torchrun --no-python $options sh -c ${0@Q}"; echo "status $?") & done; wait' \
        "${ENGINE-echo \$RANK/\$WORLD_SIZE}" "$@"
}

@test "what cannot be honoured is refused by name, and a mistake is explained" {
    local case
    for case in "--rdzv-backend etcd|--rdzv-backend takes static|c10d, not 'etcd'" \
        "--logs-specs mine|rankup runs no Python plug-in" "--event_log_handler console|--event-log-handler takes null" \
        "--rdzv-conf store_type=file|store_type=file cannot be honoured" "--nproc-per-node xpu|cannot count other devices" \
        "--nproc-per-node gpu|this node shows none" "--nnodes 3:2|--nnodes takes N or MIN:MAX" \
        "--nnodes 2 --node-rank 2|has only 0 to 1" "--rdzv-endpoint :29500|Is a shell variable empty there?" \
        "--master-addr --master-port 1|--master-addr needs a value" "--n 2|may be any of --nnodes," \
        "--max_restart5 2|did you mean '--max-restarts'?" "--use_env|torch.distributed.launch's" \
        "-t 4|--tee takes 0, 1" "-m|--module needs Python" "--rdzv-endpoint host|needs a port" \
        "--standalone --nnodes 2|--standalone is for one node"; do
        # shellcheck disable=SC2086 # several words
        launch "${TORCHRUN[@]}" ${case%%|*} echo ran
        assert_refused 125 "${case#*|}"
    done
    PET_STANDALONE=yes launch "${TORCHRUN[@]}" echo ran
    assert_refused 125 "PET_STANDALONE takes 0 or 1"
}

@test "a node that is alone against its options says so, and each backend has its own time-out" {
    launch "${TORCHRUN[@]}" --node-rank 1 printenv RANK
    assert_lines 0
    assert_said 1 "warning: --node-rank is 1, but without a larger --nnodes this node trains alone"
    launch unshare --map-root-user --net sh -c 'ip link set lo up && exec "$@"' - \
        "${TORCHRUN[@]}" --master-addr 192.0.2.1 --master-port 29500 true
    assert_said 1 "warning: --master-addr names 192.0.2.1, which nobody serves"
    launch "${TORCHRUN[@]}" --nnodes 2 --rdzv-backend c10d --rdzv-endpoint "localhost:$(free_port)" \
        --rdzv-conf join_timeout=1,timeout=0 true
    assert_refused 124 "gave up after 1s"
    launch "${TORCHRUN[@]}" --nnodes 2 --master-port "$(free_port)" --rdzv-conf timeout=1,join_timeout=600 true
    assert_refused 124 "gave up after 1s"
}

@test "a link named torchrun works, with the Python of the torchrun that it hides" {
    mkdir link real
    ln -s "$(command -v rankup-torchrun)" link/torchrun
    printf '#!%s\n' "$PWD/real/python" >real/torchrun
    printf '#!/bin/sh\necho "$@"\n' >real/python
    chmod +x real/*
    PATH=$PWD/link:$PWD/real:$PATH launch torchrun --nproc 2 -m pkg.train --device '${local_rank}'
    assert_lines "-u -m pkg.train --device "{0,1}
}

@test "rankup's own options come from RANKUP_OPTIONS, and a restart has a folder of its own" {
    echo whole >step-1
    RANKUP_OPTIONS="--report r.json --restarts 5 --resume 'step-*'" launch "${TORCHRUN[@]}" --max-restarts 1 \
        --log-dir logs --rdzv-id mine --rdzv-backend c10d -r 1 sh -c 'echo "$0"; exit 4' 'c=%{resume}'
    assert_status 4
    assert_report '[.status, (.attempts | length)]' '["failed",2]'
    assert_equal "$(cat logs/mine_????????/attempt_{0,1}/0/stdout.log | xargs)" "c=step-1 c=step-1"
}

@test "two nodes on one machine make one job, with one verdict and one status" {
    local meet
    meet="--nnodes 2 --nproc-per-node 2 --rdzv-backend c10d --rdzv-endpoint localhost:$(free_port)"
    nodes "$meet" "$meet"
    assert_lines {0,1,2,3}/4 "status 0" "status 0"
    ENGINE='[ $RANK = 3 ] && exit 7; exec sleep 600' nodes "$meet" "$meet"
    assert_lines "status 7" "status 7"
    assert_said 1 "the job failed: rank 3"
    assert_said 1 "rank 0's node has the verdict"
}

@test "MIN:MAX starts with the nodes that there are" {
    local meet
    launch "${TORCHRUN[@]}" --nnodes 1:2 printenv WORLD_SIZE
    assert_lines 1
    meet="--nnodes 2:3 --rdzv-backend c10d --rdzv-endpoint localhost:$(free_port) --rdzv-conf last_call_timeout=1"
    nodes "$meet" "$meet"
    assert_lines 0/2 1/2 "status 0" "status 0"
}

@test "nodes that do not fit are told so, each on its own console" {
    local meet
    meet="--nnodes 2 --master-port $(free_port)"
    nodes "$meet --node-rank 0" "$meet --node-rank 0"
    assert_lines "status 125" "status 125"
    assert_said 2 "both have --node-rank 0"
    nodes "$meet --node-rank 0" "$meet --node-rank 1 --nproc-per-node 2"
    # In the order of their coming.
    assert_equal "$(grep -cE "has --nproc-per-node (1, and .* has 2|2, and .* has 1);" <<<"$stderr")" 2
    nodes "$meet --rdzv-conf timeout=1"
    assert_lines "status 124"
    assert_said 1 "waiting for --node-rank 1 of --nnodes 2 (so far: $HOSTNAME)"
    nodes "$meet --node-rank 1 --rdzv-conf timeout=1"
    assert_lines "status 124"
    assert_said 1 "waiting for a node to serve --master-addr, 127.0.0.1 port"
    assert_said 1 "Connection refused"
}

@test "an endpoint that another program or another job holds is named" {
    local port meet
    in_background python -uc '
import socket, time
server = socket.create_server(("127.0.0.1", 0))
print(server.getsockname()[1])
time.sleep(600)'
    within 20 test -s out
    port=$(<out)
    launch "${TORCHRUN[@]}" --nnodes 2 --master-port "$port" echo ran
    assert_refused 125 "port $port of --master-addr is busy on this node"
    meet=(--nnodes 2 --rdzv-backend c10d --rdzv-endpoint "localhost:$(free_port)")
    in_background "${TORCHRUN[@]}" "${meet[@]}" --rdzv-id first echo ran
    within 20 eval 'ss -Hltn | grep -q ":${meet[-1]#*:} "'
    launch "${TORCHRUN[@]}" "${meet[@]}" --rdzv-id second echo ran
    assert_refused 125 "another job, --rdzv-id first, meets there"
    kill "$BACKGROUND"
    finish
    assert_status 143
    within 5 count_is 0 rankup-agent
}
