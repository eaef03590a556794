#!/usr/bin/env bats
# Starts without PMIx: any srun, MPICH's mpiexec, and one task a node. faults.bats runs so too.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154 # engines expand their own variables; run sets stderr

load ../helpers

WHO='echo $RANK/$WORLD_SIZE $LOCAL_RANK/$LOCAL_WORLD_SIZE $GROUP_RANK $(hostname)'
TWO_BY_TWO=(-N2 --ntasks-per-node=2)
FOUR=("0/4 0/2 0 n1" "1/4 1/2 0 n1" "2/4 0/2 1 n2" "3/4 1/2 1 n2")

build_mpich_sum() {
    mpicc.mpich -o mpi_sum "$PROGRAMS/mpi_sum.c"
}

# bats test_tags=torch
@test "any srun gives one job, with the check, the store, restarts and an NCCL id" {
    launch srun --mpi=none -N2 rankup --check --store rankup --restarts 1 sh -c '
        [ %{attempt}.$RANK = 0.1 ] && exit 3; [ %{attempt} = 0 ] && exec sleep 600
        echo id ${#RANKUP_NCCL_ID}; exec python "$0" --steps 5' "$TRAIN"
    assert_status 0
    assert_said 1 "attempt 0 failed: rank 1 on n2"
    assert_equal "$(grep -c '^id 256$' <<<"$output")" 2
    assert_has "$output" sha256
}

@test "a plain start is an exec that leaves no agent, and an MPI program keeps its PMI" {
    launch srun --mpi=none "${TWO_BY_TWO[@]}" rankup sh -c "$WHO"'; [ $$ = $SLURM_TASK_PID ] &&
        for _ in $(seq 100); do pgrep -x rankup-agent >/dev/null || exit 0; sleep 0.1; done; exit 1'
    assert_status 0
    assert_lines "${FOUR[@]}"
    build_mpich_sum
    launch srun --mpi=pmi2 "${TWO_BY_TWO[@]}" sh -c 'rankup true && exec rankup ./mpi_sum'
    assert_lines "world 4 sum 6"
}

@test "rank 0 may be on any node, also in a heterogeneous step" {
    launch salloc -N3 srun -N1 -n1 -w n3 rankup sh -c "$WHO" : -N2 -n2 -w n1,n2 rankup sh -c "$WHO"
    assert_lines "0/3 0/1 0 n3" "1/3 0/1 1 n1" "2/3 0/1 2 n2"
    launch srun -n3 --distribution=arbitrary -w n3,n1,n3 rankup sh -c "$WHO"
    assert_lines "0/3 0/2 0 n3" "1/3 0/1 1 n1" "2/3 1/2 0 n3"
}

@test "steps of one job, and elements of an array, start at once on the same nodes" {
    local show='echo $SLURM_JOB_ID.$SLURM_STEP_ID $TORCHELASTIC_RUN_ID $WORLD_SIZE'
    launch salloc -N2 sh -c 'for _ in 1 2 3 4; do srun --overlap -N2 rankup -q sh -c "$0" & done; wait' "$show"
    assert_equal "$(sort <<<"$output" | uniq -c | awk '$1 == 2 && index($3, $2) == 1 && $4 == 2' | wc -l)" 4
    sbatch --wait -N2 -w n1,n2 --array=1-3 -o 'out.%a' --wrap "srun --chdir=/ rankup -q sh -c ${show@Q}"
    assert_equal "$(sort out.* | uniq -c | awk '$1 == 2 && index($3, $2) == 1 && $4 == 2' | wc -l)" 3
}

@test "another user can neither pose as the root, nor join, nor stop a job by taking its port" {
    launch "$ROOT/tests/throwaway-cluster" --as-root python "$PROGRAMS/other_user.py"
    assert_status 0
    assert_lines "a silent program on the first port: passed by" "another user's root: passed by" \
        "another user's root without MUNGE: passed by" "another user's node: refused" \
        "another user at an endpoint: refused"
}

@test "without MUNGE on any node the job starts, and on only one it says so" {
    launch srun -N2 rankup --auth none sh -c "$WHO"
    assert_status 0
    launch srun -N2 sh -c '[ $SLURM_PROCID = 0 ] || set -- --auth none; exec rankup "$@" --start-timeout 2 true' sh
    assert_has "$stderr" "it asks for MUNGE, which does not work on this node"
    launch srun -N2 unshare -Urm sh -c 'mount -t tmpfs tmpfs /run/munge; exec rankup --auth munge true'
    assert_status 125
    assert_has "$stderr" "--auth munge: munged says"
}

@test "a container whose PMIx cannot join falls back with one warning, if all tasks do" {
    launch srun --mpi=pmix "${TWO_BY_TWO[@]}" unshare --map-user=5 env PMIX_MCA_psec=native rankup sh -c "$WHO"
    assert_status 0
    assert_lines "${FOUR[@]}"
    assert_said 1 "warning: "
    assert_said 1 "the job starts without PMIx"
    local some='[ $SLURM_PROCID = 1 ] && export PMIX_MCA_psec=absent; exec rankup --start-timeout 2 echo ran'
    launch srun --mpi=pmix -N1 -n2 sh -c "$some"
    assert_has "$stderr" "rank 0 has joined by PMIx, and rank 1 by rankup's agent"
    assert_equal "$output" ""
    launch srun --mpi=pmix -N2 sh -c "$some"
    assert_has "$stderr" "gave up after 2s"
    assert_equal "$output" ""
}

@test "MPICH's mpiexec starts one job, and its PMI is left to the engine and to the script" {
    build_mpich_sum
    launch salloc -N2 mpiexec.mpich -n 4 -ppn 1 rankup sh -c "$WHO; [ \$RANK -lt 2 ] || sleep 1"
    assert_status 0
    assert_lines "0/4 0/2 0 n1" "1/4 0/2 1 n2" "2/4 1/2 0 n1" "3/4 1/2 1 n2"
    launch salloc -N2 mpiexec.mpich -n 4 -ppn 2 rankup --watch ./mpi_sum
    assert_status 0
    assert_lines "world 4 sum 6"
    launch salloc -N2 mpiexec.mpich -n 2 sh -c 'rankup -q true && rankup -q true && ./mpi_sum'
    assert_lines "world 2 sum 1"
    assert_equal "$(grep -v ^salloc <<<"$stderr")" ""
    launch salloc -N2 mpiexec.mpich -n 2 sh -c '[ $PMI_RANK = 1 ] && exec sleep 600; exec rankup --start-timeout 1 true'
    assert_said 1 "waiting for rank 1;"
    launch mpiexec.mpich -n 2 rankup no-such-program
    assert_refused 127 "command not found"
}

@test "one task a node with -n is one job, placed and judged as one" {
    local flag
    for flag in --mpi=none --mpi=pmix; do
        launch srun "$flag" -N2 rankup -n 2 sh -c "$WHO"
        assert_lines "${FOUR[@]}"
    done
    fixture two-cores
    launch srun -N2 --gpus-per-node=2 sh -c '[ $SLURM_PROCID = 0 ] || export CUDA_VISIBLE_DEVICES=0
        exec rankup -n auto --topology two-cores.xml sh -c "echo \$RANK/\$WORLD_SIZE \$RANKUP_DEVICES"'
    assert_lines "0/3 0" "1/3 1" "2/3 0"
    launch srun -N2 rankup -n 2 --restarts 1 --report r.json sh -c '[ $RANK = 3 ] && exit 7; exec sleep 600'
    assert_status 7
    assert_said 1 "the job failed: rank 3 on n2 exited with status 7. 3 ranks are victims."
    assert_report '[(.attempts | length), .ranks[].host]' '[2,"n1","n1","n2","n2"]'
    within 5 count_is 0 'sleep|rankup.*|signal-witness'
}

@test "an MPI program under -n on several nodes fails, and is not N worlds of one" {
    build_mpich_sum
    launch srun -N2 rankup -n 2 ./mpi_sum
    assert_has "$stderr" "the job failed"
    assert_equal "$output" ""
}

TORCHRUN=(rankup-torchrun --no-python)

@test "rankup-torchrun meets at its endpoint in any order, with one srun for each node" {
    local order where
    for order in "n1 n2" "n2 n1"; do
        for where in "--rdzv-backend c10d --rdzv-endpoint n2" '--master-addr n1 --node-rank $((${node#n} - 1))'; do
            launch salloc -N2 bash -c 'for node in $1; do
                eval srun -N1 -w $node rankup-torchrun --no-python --nnodes 2 --nproc-per-node 2 $2 sh -c "${0@Q}" &
                sleep 0.3; done; wait' "$WHO" "$order" "$where"
            assert_lines "${FOUR[@]}"
        done
    done
}

@test "rankup-torchrun takes the nodes of its step, and names what does not fit them" {
    launch srun -N2 "${TORCHRUN[@]}" --nnodes 1:4 --nproc-per-node 2 --rdzv-backend c10d --rdzv-endpoint n1 sh -c "$WHO"
    assert_lines "${FOUR[@]}"
    launch srun -N3 "${TORCHRUN[@]}" --nnodes 4 echo ran
    assert_refused 125 "--nnodes is 4, but this step has 3 nodes"
    launch srun -N2 "${TORCHRUN[@]}" echo ran
    assert_refused 125 "For a job of its own on each node, give --standalone"
    launch srun -N2 "${TORCHRUN[@]}" --standalone printenv WORLD_SIZE
    assert_lines 1 1
    launch srun "${TWO_BY_TWO[@]}" "${TORCHRUN[@]}" --nnodes 2 echo ran
    assert_refused 125 "give srun --ntasks-per-node=1"
    launch srun -N2 "${TORCHRUN[@]}" --nnodes 2 --master-addr n1 echo ran
    assert_refused 125 "n1 and n2 both have --node-rank 0"
    launch srun -N2 sh -c 'exec "$@" --node-rank $SLURM_NODEID echo ran' sh "${TORCHRUN[@]}" --nnodes 2 --master-addr n3
    assert_refused 125 "--master-addr names n3, which nobody serves"
    launch srun -N2 sh -c 'exec "$@" --nproc-per-node $((SLURM_NODEID + 1)) echo ran' sh "${TORCHRUN[@]}" --nnodes 2 --rdzv-backend c10d
    assert_refused 125 "n1 has --nproc-per-node 1, and n2 has 2"
    launch srun -N2 sh -c 'exec "$@" --node-rank $SLURM_NODEID --master-addr $(hostname) echo ran' sh "${TORCHRUN[@]}" --nnodes 2
    assert_refused 125 "n2 cannot take part: --master-addr is n2, where this node would look for itself"
    launch srun -N2 sh -c 'exec "$@" --rdzv-id $(hostname) echo ran' sh "${TORCHRUN[@]}" --nnodes 2 --rdzv-backend c10d
    assert_refused 125 "n1 has port 29400 and --rdzv-id n1, and n2 has port 29400 and --rdzv-id n2"
    # slurmd's own port.
    launch srun -N2 sh -c 'exec "$@" --node-rank $SLURM_NODEID echo ran' sh "${TORCHRUN[@]}" --nnodes 2 --master-addr n1 --master-port 6818
    assert_refused 125 "port 6818 is busy on this node"
}

@test "a wrong option on one node or on all ends a job of one task a node at once, and is said once" {
    local mpi where wrong on='[ "${0#*$(hostname)}" = "$0" ] && extra= || extra=$1; shift; exec "$@" $extra echo ran'
    for mpi in none pmix; do
        for where in n1 n2 "n1 n2"; do
            for wrong in "--bogus:--bogus" "--nnodes=3:--nnodes is 3, but this step has 2" "--rdzv-endpoint=,:Is a shell variable empty"; do
                launch srun "--mpi=$mpi" -N2 sh -c "$on" "$where" "${wrong%%:*}" "${TORCHRUN[@]}" --nnodes 2 --rdzv-backend c10d
                assert_refused 125 "${wrong#*:}"
            done
        done
        launch srun "--mpi=$mpi" -N2 sh -c "$on" n2 --bogus rankup -n 2
        assert_refused 125 "n2 cannot take part: unknown option"
    done
    launch srun -N2 sh -c '[ $SLURM_NODEID = 1 ] || exec sleep 600; exec rankup -n 2 --bogus true'
    assert_has "$stderr" "unknown option"
}

@test "mpiexec -pmi-port is refused, and is not N worlds of one" {
    launch mpiexec.mpich -pmi-port -n 2 rankup echo ran
    assert_refused 125 "with -pmi-port"
    launch mpiexec.mpich -pmi-port -n 1 rankup --strict printenv WORLD_SIZE
    assert_lines 1
}

@test "rankup torchrun keeps its meaning where torchrun is a link to rankup-torchrun" {
    mkdir bin
    ln -s "$(command -v rankup-torchrun)" bin/torchrun
    PATH=$PWD/bin:$PATH launch srun --mpi=pmix -N2 rankup torchrun --nproc-per-node 2 --nnodes '%{nodes}' \
        --node-rank '%{node_rank}' --master-addr '%{master_addr}' --master-port '%{master_port}' --no-python sh -c "$WHO"
    assert_status 0
    assert_lines "${FOUR[@]}"
}
