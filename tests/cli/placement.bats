#!/usr/bin/env bats
# Binding as the kernel reports it, and --explain.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154 # engines expand their own variables; run sets stderr

load ../helpers

# Keeps the test to CPUs 0 and 1, which the two-cores fixture describes.
on_two_cores() {
    fixture two-cores
    unset CUDA_VISIBLE_DEVICES
    taskset -cp 0,1 "$BASHPID" >/dev/null
}

# explain FIXTURE JQ-FILTER OPTION...
explain() {
    fixture "$1"
    rankup --explain=json --topology "$1.xml" "${@:3}" | jq -rc "$2"
}

@test "ranks really run by their GPUs, with a memory policy" {
    on_two_cores
    launch rankup -n 2 --topology two-cores.xml sh -c "$SHOW_BINDING"
    assert_lines "0 1 prefer:0" "1 0 prefer:0"
    CUDA_VISIBLE_DEVICES=1,0 launch rankup -n 2 --topology two-cores.xml --membind strict sh -c "$SHOW_BINDING"
    assert_lines "0 0 bind:0" "1 1 bind:0"
    launch rankup -n 2 --topology two-cores.xml --bind none --membind none sh -c "$SHOW_BINDING"
    assert_lines "0 0-1 default" "1 0-1 default"
}

@test "inherited hwloc variables neither stop the binding nor get lost" {
    local variable
    fixture a100
    launch rankup -n 2 sh -c "$SHOW_BINDING"
    local plain=("${lines[@]}")
    [[ $(cut -d' ' -f2 <<<"$output" | sort -u | wc -l) == 2 ]]
    for variable in HWLOC_XMLFILE=a100.xml "HWLOC_SYNTHETIC=pu:1" HWLOC_FSROOT=/nowhere; do
        launch env "$variable" rankup -n 2 sh -c "$SHOW_BINDING; env | grep ^HWLOC_"
        assert_lines "${plain[@]}" "$variable" "$variable"
    done
}

@test "a refused binding warns once and runs, or fails under --strict" {
    launch "$DENY" set_mempolicy rankup -n 2 echo ran
    assert_lines ran ran
    assert_said 1 "warning: the kernel refuses the memory policy"
    launch "$DENY" sched_setaffinity rankup -n 2 echo ran
    assert_lines ran ran
    assert_said 1 "warning: the kernel refuses the CPU binding"
    launch "$DENY" set_mempolicy rankup -n 2 --strict echo ran
    assert_refused 125 "the kernel refuses the memory policy"
}

@test "the soft memlock limit is raised to the hard one" {
    launch bash -c 'ulimit -Sl 16; exec rankup bash -c "ulimit -Sl"'
    assert_lines "$(ulimit -Hl)"
}

@test "--explain plans for another machine, and runs nothing" {
    fixture a100
    CUDA_VISIBLE_DEVICES=6,2 launch rankup --explain --topology a100.xml -n 2 --bind near touch ran
    assert_status 0
    assert_equal "$output" "1 node: $HOSTNAME (ranks 0-1)
  local rank  cores  CPUs           NUMA node      GPU             NIC
  0           16     80-95,208-223  5 (preferred)  0=0000:40:00.0  mlx5_6
  1           16     16-31,144-159  1 (preferred)  1=0000:20:00.0  mlx5_2"
    assert_equal "$stderr" ""
    [[ ! -e ran ]]
}

@test "--explain=json has the documented fields" {
    unset CUDA_VISIBLE_DEVICES
    assert_equal "$(explain a100 '[.version, .warnings, (.ranks | length)]' -n auto)" "[1,[],8]"
    assert_equal "$(explain a100 '.ranks[2] | [.rank, .local_rank, .host, .cpus, .mems, .gpus[0].pci, .nics,
        .env.RANKUP_CPUS, .env.OMP_NUM_THREADS, .argv]' -n 8 --cpus 0-127 --bind near prog '%{device}' $'\xff"')" \
        '[2,2,"'"$HOSTNAME"'","16-23",[1],"0000:20:00.0",["mlx5_2"],"16-23","1",["prog","2","\\xff\""]]'
    assert_equal "$(explain a100 '[.ranks[].env.RANKUP_DEVICES]' -n auto --gpus-per-rank 4)" '["0,1,2,3","4,5,6,7"]'
    assert_equal "$(explain a100 '[.ranks[].env | .CUDA_VISIBLE_DEVICES + "/" + .LOCAL_RANK]' -n 2 --visible-gpus own)" '["0/0","1/0"]'
    assert_equal "$(explain no-gpu '[.ranks[].env.OMP_NUM_THREADS]' -n 2)" '["12","12"]'
}

@test "a list of GPUs from --env is the plan's input, and does not undo it" {
    local shown='[.ranks[].env.CUDA_VISIBLE_DEVICES]' list=--env=CUDA_VISIBLE_DEVICES
    assert_equal "$(explain a100 "$shown" -n 2 "$list=4,5" --visible-gpus own --interface nosuch0)" '["4","5"]'
    assert_equal "$(explain a100 "$shown" -n 2 "$list=4,5" --visible-gpus none)" '["",""]'
    assert_equal "$(explain a100 "$shown" -n 2 --unset CUDA_VISIBLE_DEVICES --visible-gpus own)" '["0","1"]'
    assert_equal "$(explain a100 "$shown" -n 2 --unset CUDA_VISIBLE_DEVICES --visible-gpus none)" '[null,null]'
    assert_has "$(explain a100 .warnings -n 2 "$list=%{local_rank}")" "changes the GPUs after the plan is made"
}

@test "the picture in the docs is what --explain=svg draws, and is valid XML" {
    fixture a100
    CUDA_VISIBLE_DEVICES=0,1,2,3,4,5,6,7 rankup --explain=svg --topology a100.xml -n 8 >plan.svg
    python -c 'import xml.dom.minidom; xml.dom.minidom.parse("plan.svg")'
    diff <(grep -v 'ranks 0-7' plan.svg) <(grep -v 'ranks 0-7' "$ROOT/docs/placement.svg")
}

@test "a job with 8 of 96 cores, none near its GPU, gets those 8 and one warning" {
    export CUDA_VISIBLE_DEVICES=0
    assert_equal "$(explain 96-cores '[.ranks[0].cpus, (.warnings | map(test("no core near")))]' --cpus 0-7)" \
        '["0-7",[true]]'
}

@test "a topology that was cut down to a job's CPUs keeps its GPUs' memory" {
    fixture a100
    lstopo-no-graphics -i a100.xml --restrict 0xffff --restrict-flags adapt_io --of xml cut.xml
    CUDA_VISIBLE_DEVICES=0,2 launch rankup --explain=json --topology cut.xml -n 2
    assert_equal "$(jq -c '[.ranks[].mems]' <<<"$output")" "[[3],[1]]"
}

@test "a bad topology file gets a message that names the cause" {
    local case
    fixture a100
    : >empty
    mkfifo pipe
    echo 'Machine (1TB total)' >text
    echo '<svg/>' >other
    head -c 5000 a100.xml >short
    sed 's/topology version="2.0"/topology version="9.0"/' a100.xml >new
    sed 's/type="Package"/type="Pizza"/' a100.xml >damaged
    for case in "empty:is empty" "text:is not XML" "other:not an hwloc topology" "short:is truncated" \
        "new:too new" "damaged:is damaged" "missing:No such file" "pipe:is a pipe"; do
        launch rankup --topology "${case%%:*}" -n 2 echo ran
        assert_refused 125 "${case#*:}"
    done
    { printf '\xef\xbb\xbf' && sed 's/$/\r/' a100.xml; } >windows
    assert_equal "$(rankup --explain --topology windows)" "$(rankup --explain --topology a100.xml)"
}

@test "a topology file may have 64 MiB" {
    fixture two-cores
    { head -c $(((64 << 20) - $(wc -c <two-cores.xml))) /dev/zero | tr '\0' '\n' && cat two-cores.xml; } >large
    launch rankup --explain --topology large
    assert_status 0
    echo >>large
    launch rankup --explain --topology large
    assert_refused 125 "larger than the limit of 67108864 bytes; make it with"
}

@test "--cpus is checked" {
    fixture a100
    launch rankup --explain --topology a100.xml --cpus 0-65535
    assert_has "$output" " 0-255 "
    launch rankup --explain --topology a100.xml --cpus 0-65536
    assert_refused 125 "not a list of CPUs from 0 to 65535"
    launch rankup --explain --topology a100.xml --cpus 7-3
    assert_refused 125 "not a list of CPUs"
    launch rankup --explain --topology a100.xml --cpus 900-901
    assert_refused 125 "names none of the machine's CPUs"
    launch rankup --cpus 0 echo ran
    assert_refused 125 "only goes with --explain"
}

@test "the place of MIG instances comes from the CUDA runtime (a test double), in other processes" {
    on_two_cores
    mkdir lib
    cc -shared -fPIC -o lib/libcudart.so.13 "$PROGRAMS/cudart_double.c"
    unset VIRTUAL_ENV
    export LD_LIBRARY_PATH=$PWD/lib CUDA_VISIBLE_DEVICES=MIG-a@0000:10:00.0,MIG-b@0000:18:00.0
    launch rankup -n 2 --topology two-cores.xml sh -c "$SHOW_BINDING"'; echo "$LOCAL_RANK $CUDA_VISIBLE_DEVICES"'
    assert_lines "0 1 prefer:0" "1 0 prefer:0" "0 MIG-a@0000:10:00.0" "0 MIG-b@0000:18:00.0"
    assert_said 0 "cannot tell"
    # A runtime that hangs.
    CUDA_VISIBLE_DEVICES=MIG-a,MIG-b launch rankup -n 2 --start-timeout 4 --topology two-cores.xml \
        --visible-gpus own sh -c "$SHOW_BINDING"
    assert_lines "0 0 prefer:0" "1 1 prefer:0"
    assert_said 1 "cannot tell where GPU MIG-a sits"
}

@test "the real CUDA runtime, which cannot place an unknown MIG name, leads to an even split" {
    on_two_cores
    CUDA_VISIBLE_DEVICES=MIG-a,MIG-b launch rankup -n 2 --topology two-cores.xml sh -c "$SHOW_BINDING"
    assert_lines "0 0 prefer:0" "1 1 prefer:0"
    assert_said 1 "cannot tell where GPU MIG-a sits"
}

@test "the driver's files (a test double) and the device files decide which GPU an index is" {
    on_two_cores
    mkdir -p driver/nvidia/gpus/{a,b} dev
    printf 'Bus Location: 0000:10:00.0\nDevice Minor: 1\n' >driver/nvidia/gpus/a/information
    printf 'Bus Location: 0000:18:00.0\nDevice Minor: 0\n' >driver/nvidia/gpus/b/information
    touch dev/null dev/nvidia0
    launch unshare --map-root-user --mount sh -ec 'mount --bind driver /proc/driver
        mount --bind /dev/null dev/null; mount --rbind dev /dev
        rankup --topology two-cores.xml --gpus-per-rank 1 --bind near sh -c "$0"
        rankup --explain=json | jq -c "[.ranks[].gpus[].pci]"' "$SHOW_BINDING"
    assert_lines "0 0 prefer:0" '["0000:18:00.0"]'
}

@test "AMD's driver (a test double) shows each task only its own GPU, and each keeps it" {
    local rank
    fixture amd
    for rank in 0 1; do
        mkdir -p "$rank"/{dev/dri,"class/kfd/kfd/topology/nodes/$((5 - rank))"}
        printf 'simd_count 4\nlocation_id %d\ndrm_render_minor %d\n' $((0x1000 + 0x800 * rank)) $((128 + rank)) \
            >"$rank/class/kfd/kfd/topology/nodes/$((5 - rank))/properties"
        touch "$rank"/dev/{null,urandom,"dri/renderD$((128 + rank))"}
    done
    export ROCR_VISIBLE_DEVICES=0 CUDA_VISIBLE_DEVICES=0
    launch unshare --map-root-user mpirun --oversubscribe -n 2 unshare --mount sh -ec 'cd "$OMPI_COMM_WORLD_RANK"
        mount --bind class /sys/class; mount --bind /dev/null dev/null; mount --bind /dev/urandom dev/urandom
        mount --rbind dev /dev
        exec rankup --topology ../amd.xml --bind none --membind none sh -c "$0"' \
        'echo $RANK $RANKUP_GPUS $ROCR_VISIBLE_DEVICES ${HIP_VISIBLE_DEVICES-unset}'
    assert_lines "0 0000:10:00.0 0 unset" "1 0000:18:00.0 0 unset"
}

@test "a lone rank's further GPUs get a note, which --strict does not count" {
    CUDA_VISIBLE_DEVICES=0,1,2 launch rankup -n 1 --bind none --strict echo ran
    assert_lines ran
    assert_said 1 "note: 1 rank has 3 GPUs, so no rank drives 2"
}

# bats test_tags=torch
@test "with blocks, PyTorch's NCCL backend picks a rank's own GPU only if it sees no other" {
    local visible
    unset CUDA_VISIBLE_DEVICES
    for visible in all own; do
        CUDA_VISIBLE_DEVICES=0,1,2,3 explain a100 '.ranks[1].env' -n 2 --gpus-per-rank 2 --visible-gpus "$visible"
    done >environments 2>notes
    assert_equal "$(grep -c 'note: .*--visible-gpus own.*device_id' notes)" 1
    launch python -c '
import json, os, torch
from types import SimpleNamespace
for line in open("environments"):
    os.environ.update({"CUDA_VISIBLE_DEVICES": "0,1,2,3"} | json.loads(line))
    gpus = os.environ["CUDA_VISIBLE_DEVICES"].split(",")
    torch.cuda.device_count = gpus.__len__
    options = SimpleNamespace(enable_reconfigure=False, process_group=None)
    print(gpus[torch.distributed.distributed_c10d._nccl2_device(options).index])'
    assert_equal "${lines[*]}" "1 2"
}

@test "--bind-only changes no variable and no argument" {
    assert_equal "$(env -u _ rankup --bind-only env -u _)" "$(env -u _ env -u _)"
    launch rankup --bind-only echo '%{rank}'
    assert_lines '%{rank}'
    assert_equal "$stderr" ""
    launch rankup --bind-only --topology missing echo ran
    assert_lines ran
    assert_said 1 "warning: running unbound"
}
