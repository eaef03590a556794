#!/usr/bin/env bats
# One rank without a launcher: the environment, the arguments, and bad input.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154 # engines expand their own variables; run sets stderr

load ../helpers

@test "without a launcher the job is one rank, and a healthy start prints one line" {
    RANK=7 WORLD_SIZE=8 launch rankup sh -c 'echo $RANK $WORLD_SIZE $LOCAL_RANK $MASTER_ADDR'
    assert_status 0
    assert_lines "0 1 0 127.0.0.1"
    assert_equal "$(wc -l <<<"$stderr")" 1
    assert_said 1 "$HOSTNAME rank 0: starting 1 rank on 1 node"
    launch rankup -q sh -c 'exit 42'
    assert_status 42
    assert_equal "$stderr" ""
}

@test "arguments reach the engine byte for byte" {
    local words=('a b' '' "it's" '"q"' $'two\nlines' '${rank}' '{rank}' '%{nope}' '%s%n' '*' '$(x)'
        $'\xff\xfe' -n --help -- "\\")
    printf '%s\0' "${words[@]}" >wanted
    rankup printf '%s\0' "${words[@]}" >alone
    rankup -n 1 printf '%s\0' "${words[@]}" >hosted
    cmp wanted alone
    cmp wanted hosted
    rankup --env $'ODD=\xff\n x' printenv -0 ODD | cmp - <(printf '\xff\n x\0')
}

@test "placeholders are expanded in arguments and in --env" {
    launch rankup -n 2 --env 'TAG=r%{rank}' sh -c 'echo $TAG $1 $2 $#; [ "$3" = "$MASTER_PORT" ]' \
        sh '%{local_rank}/%{world_size}' '%%{rank}' '--from=%{resume}' '%{master_port}'
    assert_status 0
    assert_lines "r0 0/2 %{rank} 3" "r1 1/2 %{rank} 3"
    launch rankup -n 2 echo '%{device}'
    assert_refused 125 "--flag=%{device}"
}

@test "sbatch's pattern in a path gets one note, which --strict does not count" {
    launch rankup -q --strict --nccl off -n 2 --report r-%j.json true
    assert_status 0
    assert_said 1 "rank 0: note: --report r-%j.json: %j is sbatch's pattern"
}

@test "a tilde leads home, and --show-ranks that hides all says so" {
    mkdir -p home/step-1
    HOME=$PWD/home launch rankup -q --strict --nccl off -n 2 --show-ranks 2 --resume=~/'step-*' \
        --log-dir=~/logs --report=~/r.json echo '%{resume}'
    assert_status 0
    assert_said 1 "note: --show-ranks 2 hides all output"
    assert_equal "$(cat home/logs/*/attempt_0/1/stdout.log)" "$PWD/home/step-1"
    [[ -s home/r.json && ! -e '~' ]]
}

@test "an argument and a variable of the kernel's largest size arrive whole" {
    local long
    long=$(printf '%131060s' '%{rank}')
    launch rankup -q --nccl off -n 2 --env "A=$long" sh -c 'echo ${#A} ${#0} $A $0' "$long"
    assert_lines "131054 131054 0 0" "131054 131054 1 1"
}

@test "the command line outranks RANKUP_OPTIONS" {
    RANKUP_OPTIONS="--env 'A=x y' --env B=1 -v" launch rankup -q --unset B sh -c 'echo "$A/${B-}"'
    assert_lines "x y/"
    assert_equal "$stderr" ""
    RANKUP_OPTIONS=--bnd launch rankup true
    assert_refused 125 "RANKUP_OPTIONS: unknown option '--bnd'"
}

@test "the defaults of an outer rankup do not pass for the user's settings" {
    launch rankup env OMP_NUM_THREADS=77 rankup sh -c \
        'echo $OMP_NUM_THREADS $((${JAX_COORDINATOR_ADDRESS#*:} - MASTER_PORT))'
    assert_lines "77 3"
}

# bats test_tags=torch
@test "the manuals' line moves Triton's cache out of the home directory" {
    local line
    line=$(grep -x ' *--env TRITON_CACHE_DIR=.*' "$ROOT/docs/interface.md" | xargs)
    grep -qxF -- "${line//-/\\-}" "$ROOT/man/rankup.1"
    local store='from triton.runtime.cache import FileCacheManager as M; print(M("key").put(b"", "kernel"))'
    unset "${!TRITON_@}"
    HOME=$PWD/home SLURM_JOB_ID=7 launch rankup --nccl off python -c "$store"
    assert_lines "$PWD/home/.triton/cache/key/kernel"
    HOME=$PWD/home SLURM_JOB_ID=7 RANKUP_OPTIONS=${line/\/tmp/$PWD/tmp} launch rankup --nccl off python -c "$store"
    assert_lines "$PWD/tmp/triton-7/key/kernel"
}

@test "a command that is missing gives 127" {
    touch train.py
    launch rankup no-such-program
    assert_refused 127 "cannot run 'no-such-program': command not found"
    launch rankup -n 3 ./no/such
    assert_refused 127 "no such file"
    launch rankup train.py
    assert_refused 127 "write python train.py"
    launch rankup ""
    assert_refused 127 "cannot run ''"
}

@test "a command that cannot run gives 126" {
    printf '#!/bin/sh\necho ran\n' >plain
    printf '#!/bin/sh\r\necho ran\r\n' >windows
    printf '#!/no/python\n' >orphan
    printf 'echo ran\n' >bare
    printf '\177ELF\0\0' >damaged
    chmod +x windows orphan bare damaged
    local case
    for case in "plain:chmod +x" "windows:dos2unix" "orphan:/no/python" "bare:start with #!" \
        "damaged:Exec format error" ".:Is a directory"; do
        launch rankup -q "./${case%%:*}"
        assert_refused 126 "${case#*:}"
    done
}

@test "the command is looked up in the PATH that the engine gets" {
    mkdir first second
    touch first/engine
    printf '#!/bin/sh\necho second\n' >second/engine
    chmod +x second/engine
    launch rankup --env "PATH=$PWD/first:$PWD/second" engine
    assert_lines second
}

@test "misuse gives 125 and one message" {
    launch rankup --start-timout 5 echo ran
    assert_refused 125 "did you mean '--start-timeout'?"
    launch rankup -n two echo ran
    assert_refused 125 "not 'two'"
    launch rankup
    assert_refused 125 "no command given"
    launch rankup --interface nosuch0 echo ran
    assert_refused 125 "--interface nosuch0 matches no usable address"
    launch rankup $'--\e[2J' echo ran
    assert_refused 125 '--\x1b[2J'
}

@test "--help names every option of the manual, and --version the version" {
    launch rankup --help
    assert_status 0
    assert_equal "$(grep -oE '^  (-., |    )--[a-z-]+' <<<"$output" | grep -oE -- '--.*' | sort)" \
        "$(sed -n '/^## Options/,/^##/p' "$ROOT/docs/interface.md" | grep '^| `' | cut -d'`' -f2 |
            grep -oE -- '--[a-z-]+' | sort)"
    launch rankup --version
    [[ $output =~ ^rankup\ [0-9]+\.[0-9]+\.[0-9]+$ ]]
    launch sh -c 'rankup --help >/dev/full'
    assert_refused 125 "cannot write to stdout"
}

@test "a busy --port is refused, and is free again when its job ends" {
    in_background rankup sh -c 'echo $MASTER_PORT; exec sleep 60'
    within 20 test -s out
    launch rankup --port "$(<out)" echo ran
    assert_refused 125 "cannot reserve port $(<out): Address already in use"
    kill "$BACKGROUND"
    within 2 count_is 0 rankup-keeper
    launch rankup --port "$(<out)" printenv MASTER_PORT
    assert_lines "$(<out)"
    # Without pidfd, each run finds the last one's keeper still there.
    for _ in 1 2 3; do "$DENY" pidfd_open rankup --port "$(<out)" sleep 0.1; done
}

@test "the keeper reserves four ports, on which the engine can still listen" {
    launch rankup python -c '
import os, socket
for port in range(int(os.environ["MASTER_PORT"]), int(os.environ["MASTER_PORT"]) + 4):
    try:
        socket.socket().bind(("127.0.0.1", port))
    except OSError:
        socket.create_server(("127.0.0.1", port))
        print("held")'
    assert_lines held held held held
}

@test "the engine inherits exactly the signal state and files that rankup did" {
    local prelude='trap "" HUP CHLD; exec 7</dev/null 0<&- "$@"' n
    local block=(env --block-signal=USR1)
    for n in "" -n1; do
        assert_equal "$(bash -c "$prelude" - "${block[@]}" rankup -q $n grep '^S[ih][gd][BIP]' /proc/self/status)" \
            "$(bash -c "$prelude" - "${block[@]}" grep '^S[ih][gd][BIP]' /proc/self/status)"
        assert_equal "$(bash -c "$prelude" - rankup -q $n ls /proc/self/fd)" \
            "$(bash -c "$prelude" - ls /proc/self/fd)"
    done
}

@test "the keeper holds only stderr, sits out signals, and ends with its rank" {
    local keeper signal
    in_background rankup sleep 60 </dev/zero
    within 20 count_is 1 sleep
    keeper=$(marked rankup-keeper)
    assert_equal "$(readlink "/proc/$keeper/fd/"* | grep -v '^socket:\|^anon_inode:\|^pidfd' | sort -u)" \
        "$(printf '%s\n' /dev/null "$PWD/err" | sort)"
    for signal in TERM INT HUP USR1 USR2 QUIT; do kill -"$signal" "$keeper"; done
    RANKUP_NCCL_ID=$(grep -z ^RANKUP_NCCL_ID "/proc/$BACKGROUND/environ" | tr -d '\0' | cut -d= -f2) \
        python "$PROGRAMS/nccl_root.py" | grep alive
    kill -KILL "$BACKGROUND"
    within 2 count_is 0 rankup-keeper
}

@test "the keeper outlives rank 0 and ends with the last rank, also without pidfd" {
    in_background "$DENY" pidfd_open rankup -n 2 sh -c '[ $RANK = 0 ] && echo $$ || exec sleep 60'
    within 20 count_is 1 sleep
    within 20 test -s out
    within 20 has_ended "$(<out)"
    RANKUP_NCCL_ID=$(grep -z ^RANKUP_NCCL_ID "/proc/$(marked sleep)/environ" | tr -d '\0' | cut -d= -f2) \
        python "$PROGRAMS/nccl_root.py" | grep alive
    kill -KILL "$BACKGROUND"
    within 2 count_is 0 rankup-keeper
}

@test "the NCCL id comes from the libnccl of the command's Python environment" {
    local version
    version=$(python -c 'import importlib.metadata as m
print(*[d.version for d in m.distributions() if d.name.startswith("nvidia-nccl")])')
    printf '#!/usr/bin/env python\n' >script
    chmod +x script
    unset VIRTUAL_ENV
    launch rankup -v python -c 'import os; print(len(os.environ["RANKUP_NCCL_ID"]))'
    assert_lines 256
    assert_said 1 "NCCL $version from $(realpath "$ROOT/.venv")/"
    launch rankup -v ./script
    assert_said 1 "NCCL $version from $(realpath "$ROOT/.venv")/"
    python -m venv --without-pip layer
    printf '# a comment\r\nimport os\r\n%s\r\n' "$(realpath "$ROOT/.venv")"/lib/*/site-packages \
        >"$(echo layer/lib/*/site-packages)/base.pth"
    launch rankup -v layer/bin/python -c pass
    assert_said 1 "NCCL $version from $(realpath "$ROOT/.venv")/"
}

@test "NCCL is loaded in the engine's environment" {
    mkdir lib
    ln -s "$(find "$VIRTUAL_ENV/" -name libnccl.so.2)" lib/
    launch rankup -v --unset VIRTUAL_ENV --env "LD_LIBRARY_PATH=$PWD/lib" true
    assert_said 1 "from $PWD/lib/libnccl.so.2"
    echo NCCL_COMM_ID=127.0.0.1:1 >nccl-0.conf
    launch rankup --env 'NCCL_CONF_FILE=nccl-%{rank}.conf' true
    assert_said 1 "NCCL_COMM_ID is set"
}

@test "--nccl decides what a bad library costs" {
    mkdir lib
    echo junk >lib/libnccl.so.2
    unset VIRTUAL_ENV
    RANKUP_NCCL_ID=stale LD_LIBRARY_PATH=lib launch rankup sh -c 'echo ${RANKUP_NCCL_ID-none}'
    assert_lines none
    assert_said 1 "warning: the job gets no NCCL id: cannot load lib/libnccl.so.2"
    LD_LIBRARY_PATH=lib launch rankup --nccl on echo ran
    assert_refused 125 "--nccl on: cannot load"
    launch rankup --nccl ./missing.so echo ran
    assert_refused 125 "no such library"
    launch rankup --nccl libm.so.6 echo ran
    assert_refused 125 "not an NCCL library"
    launch rankup --nccl off true
    assert_said 1 "no NCCL id"
}

@test "a libnccl that never loads costs only the deadline, and leaves no keeper" {
    mkfifo stuck.so
    launch rankup --start-timeout 1 --nccl ./stuck.so echo ran
    assert_refused 124 "waiting for the keeper to load libnccl"
    within 2 count_is 0 rankup-keeper
}

@test "an NCCL_SOCKET_IFNAME that matches nothing does not stop a job on one node" {
    NCCL_SOCKET_IFNAME=nosuch0 launch rankup printenv MASTER_ADDR
    assert_lines 127.0.0.1
    assert_said 1 "warning: NCCL_SOCKET_IFNAME=nosuch0 matches no usable address"
}

@test "NCCL_COMM_ID reaches neither the keeper nor the engine" {
    NCCL_COMM_ID=127.0.0.1:1 launch rankup python "$PROGRAMS/nccl_root.py"
    assert_has "$output" alive
    assert_said 1 "warning: NCCL_COMM_ID"
    NCCL_COMM_ID=127.0.0.1:1 launch rankup --strict echo ran
    assert_refused 125 "--strict makes this warning an error"
}
