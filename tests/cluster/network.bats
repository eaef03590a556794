#!/usr/bin/env bats
# Finding the network, and nodes that differ. A test that changes the network makes its own cluster.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154 # engines expand their own variables; run sets stderr

load ../helpers

# One rank a node. Each ends with a gloo all-reduce, and shows what NCCL was told and where its root is.
REDUCE='srun --mpi=pmix -K -N$NODES rankup sh -c "echo \$GLOO_SOCKET_IFNAME nccl:\$NCCL_SOCKET_IFNAME \
    \$(python $PROGRAMS/nccl_root.py | cut -d \" \" -f 2-) \$(python $PROGRAMS/all_reduce.py)"'

# in_own_cluster NODES NETWORKS SCRIPT: Slurm itself runs on eth0.
in_own_cluster() {
    NODES=$1 PROGRAMS=$PROGRAMS launch "$ROOT/tests/throwaway-cluster" --nodes "$1" --networks "$2" --as-root bash -ec '
        # wall NODE RULE: a rule for what comes in at a node.
        wall() {
            ip netns exec "$1" nft "add table inet wall; add chain inet wall in { type filter hook input priority 0; }
                add rule inet wall in $2"
        }
        rename() {
            ip -n "$1" link set "$2" down; ip -n "$1" link set "$2" name "$3" up
        }
        '"$3"
}

# assert_met MASTER "INTERFACE nccl:SETTING"...: one for each node, in order.
assert_met() {
    local expected=() size=$(($# - 1)) rank=0 each
    for each in "${@:2}"; do
        expected+=("$each $1 alive n$((rank + 1)) rank $rank/$size local 0/1 node $rank/$size master $1 sum $((size * (size - 1) / 2))")
        rank=$((rank + 1))
    done
    assert_status 0
    assert_lines "${expected[@]}"
}

# bats test_tags=torch
@test "host names that resolve to 127.0.1.1 or not at all, and IPv6 disabled" {
    printf '127.0.0.1 localhost\n127.0.1.1 n1\n' >hosts
    in_own_cluster 2 1 'for node in n1 n2; do ip netns exec $node sysctl -qw net.ipv6.conf.all.disable_ipv6=1; done
        '"${REDUCE/rankup/unshare -m sh -c \'mount --bind hosts /etc/hosts \&\& exec \"\$@\"\' sh rankup}"
    assert_met 10.77.0.1 "eth0 nccl:" "eth0 nccl:"
    assert_said 0 warning
}

# bats test_tags=torch
@test "interfaces with other names on each node, behind a bridge with one address on all" {
    in_own_cluster 2 2 'rename n1 eth1 ib0; rename n2 eth1 enp5s0
        for node in n1 n2; do
            for bridge in docker0:172.17.0.1 ibr0:172.18.0.1; do
                ip -n $node link add ${bridge%:*} up type veth peer ${bridge%:*}p
                ip -n $node link set ${bridge%:*}p up
                ip -n $node address add ${bridge#*:}/16 dev ${bridge%:*}
            done
        done
        # The bridge comes first on rank 0, and is what NCCL would take on the other node.
        ip -n n1 link set ib0 down; ip -n n1 link set ib0 netns n2; ip -n n2 link set ib0 netns n1 index 99
        ip -n n1 address add 10.77.1.1/24 dev ib0; ip -n n1 link set ib0 up
        '"$REDUCE"
    assert_met 10.77.1.1 "ib0 nccl:=ib0" "enp5s0 nccl:=enp5s0"
    assert_said 0 warning
}

# The host names are on eth1, which is split between n2 and n3.
SPLIT='for n in 1 2 3 4; do echo 10.77.1.$n n$n; done >hosts; echo 127.0.0.1 localhost >>hosts
    for node in n1 n2; do wall $node "ip saddr { 10.77.1.3, 10.77.1.4 } drop"; done
    on_eth1() { srun --mpi=pmix -K "$1" unshare -m sh -c "mount --bind hosts /etc/hosts && exec \"\$@\"" sh "${@:2}"; }
    '

# bats test_tags=torch
@test "the host names' network is split in half, with packets dropped" {
    in_own_cluster 4 2 "$SPLIT${REDUCE/srun --mpi=pmix -K/on_eth1}"
    assert_met 10.77.0.1 "eth0 nccl:"{,,,}
    assert_said 1 "warning: on n3 and 1 more node: cannot reach rank 0 at 10.77.1.1 (eth1): no answer"
}

@test "NCCL is steered off a network that it would pick and that is split, also on part of an allocation" {
    in_own_cluster 4 2 'for node in n1 n2 n3; do rename $node eth1 ib0; done; wall n1 "ip saddr 10.77.1.3 reject"
        salloc -N4 srun --mpi=pmix -K -N3 -n3 rankup sh -c "echo \$MASTER_ADDR \$NCCL_SOCKET_IFNAME \$(python $PROGRAMS/nccl_root.py | cut -d \" \" -f 2-)
            touch done.\$RANK; until [ -e done.1 -a -e done.2 ]; do sleep 0.05; done"
        NCCL_SOCKET_IFNAME=ib,eth0 srun --mpi=pmix -K -w n1,n2,n3 rankup printenv NCCL_SOCKET_IFNAME'
    assert_status 0
    assert_lines "10.77.0.1 =eth0 10.77.0.1 alive"{,,} ib,eth0{,,}
}

# bats test_tags=torch
@test "IPv6 only" {
    # Slurm's PMIx needs IPv4, so that is left, and closed to all but slurmd's own port.
    in_own_cluster 2 2 'for n in 1 2; do
            ip -n n$n address flush dev eth1; ip -n n$n address add fd00::$n/64 dev eth1 nodad
        done
        wall n1 "ip saddr 10.77.0.2 tcp flags == syn tcp dport != 6818 reject with tcp reset"
        '"$REDUCE"
    assert_met fd00::1 "eth1 nccl:=eth1" "eth1 nccl:=eth1"
}

# move DEVICE: a routed fabric, where each node's only address is a /32 that is not on its link.
MOVE='move() {
        for n in 1 2; do
            ip -n n$n address add 10.77.0.$n/32 dev $1
            ip -n n$n address del 10.77.0.$n/24 dev eth0
            ip -n n$n route add 10.77.0.0/24 dev eth0 src 10.77.0.$n
        done
    }
    '

# bats test_tags=torch
@test "with the nodes' addresses on lo, nothing is sent to 127.0.0.1, and gloo works" {
    in_own_cluster 2 1 "$MOVE"'move lo
        srun --mpi=pmix -K -N2 rankup --strict sh -c "echo \$GLOO_SOCKET_IFNAME\$NCCL_SOCKET_IFNAME\$RANKUP_NCCL_ID \
            \$(python $PROGRAMS/all_reduce.py | cut -d \" \" -f 8-)"
        srun --mpi=pmix -N2 rankup --nccl on echo ran || echo $?'
    assert_lines "master 10.77.0.1 sum 1"{,} 125
    assert_said 1 "note: on n1 and 1 more node: NCCL cannot use this node's address on lo"
    assert_said 1 "--nccl on: NCCL cannot listen at 10.77.0.1"
}

# bats test_tags=torch
@test "with the nodes' addresses on a device that carries nothing, NCCL gets it only if it has a carrier" {
    in_own_cluster 2 1 "$MOVE"'for node in n1 n2; do ip -n $node link add own0 up type veth peer own1; done
        move own0
        srun --mpi=pmix -K -N2 rankup sh -c "echo \$GLOO_SOCKET_IFNAME\$RANKUP_NCCL_ID \$(python $PROGRAMS/all_reduce.py | cut -d \" \" -f 10-)"
        for node in n1 n2; do ip -n $node link set own1 up; done
        for node in n1 n2; do timeout 20 sh -c "until ip -n $node link show own0 | grep -q \"state UP\"; do sleep 0.05; done"; done
        srun --mpi=pmix -K -N2 rankup sh -c "echo \$GLOO_SOCKET_IFNAME \$(python $PROGRAMS/nccl_root.py | cut -d \" \" -f 2-)
            touch done.\$RANK; until [ -e done.1 ]; do sleep 0.05; done"'
    assert_status 0
    assert_lines "own0 sum 1"{,} "own0 10.77.0.1 alive"{,}
    assert_said 1 "NCCL cannot use this node's address on own0"
}

@test "nccl.conf chooses the network, below the environment, and stops no job" {
    mkdir home etc
    printf '# ours\nNCCL_SOCKET_IFNAME=eth1\n' >etc/nccl.conf
    echo NCCL_SOCKET_IFNAME=eth2 >home/.nccl.conf
    echo NCCL_SOCKET_IFNAME=none0 >named
    in_own_cluster 2 3 'show() { srun --mpi=pmix -K -N2 unshare -m sh -c "mount -t overlay overlay -o lowerdir=etc:/etc /etc && exec \"\$@\"" sh \
            rankup --strict "${@:2}" sh -c "echo $1 \$MASTER_ADDR \$NCCL_SOCKET_IFNAME" | uniq; }
        HOME=/none show site
        export HOME=$PWD/home
        show home
        NCCL_SOCKET_IFNAME=eth1 show variable
        NCCL_CONF_FILE=named show named
        show option --interface eth0
        wall n1 "ip saddr 10.77.2.2 reject"
        show split'
    assert_lines "site 10.77.1.1" "home 10.77.2.1" "variable 10.77.1.1 eth1" "named 10.77.0.1" \
        "option 10.77.0.1 =eth0" "split 10.77.0.1"
    assert_said 1 "NCCL_SOCKET_IFNAME=none0 in nccl.conf matches no usable address"
    assert_said 1 "--interface overrides NCCL_SOCKET_IFNAME=eth2 in nccl.conf"
    assert_said 1 "note: on n2: with nccl.conf's NCCL_SOCKET_IFNAME, NCCL meets at 10.77.2.1 (eth2), which is out of reach"
}

@test "with no common network, the node and the addresses tried are named" {
    in_own_cluster 3 3 'wall n1 "ip saddr { 10.77.0.2, 10.77.0.3 } tcp flags == syn tcp dport != 6818 reject with tcp reset"
        wall n1 "ip saddr { 10.77.1.2, 10.77.2.3 } drop"
        srun --mpi=pmix -N3 rankup --start-timeout 6 echo ran'
    assert_refused 124 "rank 2 on n3 cannot start: no network joins all nodes. This one cannot reach rank 0 at 10.77.2.1 (eth2): no answer, and n2"
}

@test "a node that reaches none of the addresses names them all" {
    in_own_cluster 2 2 'wall n1 "ip saddr 10.77.0.2 tcp flags == syn tcp dport != 6818 reject with tcp reset"
        wall n1 "ip saddr 10.77.1.2 drop"
        # Rank 0 waits longer, or it would speak first whenever n2 starts late.
        srun --mpi=pmix -N2 sh -c "exec rankup --start-timeout \$((SLURM_PROCID ? 3 : 30)) echo ran"'
    assert_refused 124 "n2 rank 1: cannot reach the keeper on n1"
    assert_said 1 "at 10.77.0.1 (eth0): Connection refused; 10.77.1.1 (eth1): no answer"
}

@test "an interface setting that matches nothing on a node names that node" {
    in_own_cluster 3 2 'rename n3 eth1 enp1
        srun --mpi=pmix -N3 rankup --interface eth1 echo ran || echo $?
        NCCL_SOCKET_IFNAME=eth1 srun --mpi=pmix -N3 rankup echo ran || echo $?
        GLOO_SOCKET_IFNAME=eth1 srun --mpi=pmix -N3 rankup true'
    assert_lines 125 125
    assert_said 1 "rank 2 on n3 cannot start: --interface eth1 matches no address"
    assert_said 1 "rank 2 on n3 cannot start: NCCL_SOCKET_IFNAME=eth1 matches no address"
    assert_said 1 "warning: on n3: GLOO_SOCKET_IFNAME names eth1, which is not up here"
}

# odd_one RANK SHELL-COMMAND OPTION...: three nodes, of which one runs the command first.
odd_one() {
    launch srun --mpi=pmix -K -N3 sh -c "[ \$SLURM_PROCID = $1 ] && $2; exec rankup ${*:3} echo ran"
}

@test "the rank whose options differ is named" {
    local options
    for options in "--store rankup" --watch --loopback "--seed 3"; do
        odd_one 1 "export RANKUP_OPTIONS='$options'"
        assert_refused 125 "the job has different options: rank 1 on n2 has"
        assert_said 1 "$options"
    done
    odd_one 0 "export RANKUP_OPTIONS=--watch"
    assert_refused 125 "rank 0 on n1 has"
}

@test "the node whose NCCL variables, libnccl or driver differ is named" {
    odd_one 2 "export NCCL_IB_DISABLE=1 NCCL_HOSTID=own"
    assert_status 0
    assert_said 1 "different NCCL variables: n3 has NCCL_IB_DISABLE=1, but n1 and 1 more node have no NCCL_IB_DISABLE;"
    mkdir other
    cc -shared -o other/libnccl.so.2 "$PROGRAMS/nccl_version_double.c"
    odd_one 1 "export RANKUP_OPTIONS=--nccl=other/libnccl.so.2" --strict
    assert_refused 125 "different libnccl versions: n2 has libnccl 2.3.4, but n1 and 1 more node have libnccl 2."
    in_own_cluster 3 1 'srun --mpi=pmix -N3 unshare -m sh -c "mount -t tmpfs tmpfs /sys/module; mkdir /sys/module/nvidia
        echo 580.\$((SLURM_PROCID / 2)) >/sys/module/nvidia/version; exec rankup true"'
    assert_said 1 "different GPU drivers: n3 has nvidia 580.1, but n1 and 1 more node have nvidia 580.0;"
}

@test "long values are compared whole" {
    local long
    long=$(printf 'folder/%.0s' {1..500})
    odd_one 1 "end=other" "--resume $long\${end-usual}"
    assert_refused 125 "folder/other, but rank 0 on n1 and 1 more rank have --resume folder/"
}

@test "settings of a node's own may differ, and those of nccl.conf and PyTorch earn a note" {
    echo NCCL_PROTO=LL >conf
    odd_one 2 "export NCCL_IB_HCA=mlx5_1 NCCL_TOPO_FILE=t NCCL_OOB_NET_IFNAME=a NCCL_DEBUG=WARN TORCH_NCCL_ENCRYPTION_PSK=k" --strict
    assert_status 0
    assert_said 0 different
    odd_one 2 "export NCCL_CONF_FILE=conf TORCH_NCCL_BLOCKING_WAIT=1" --strict
    assert_status 0
    assert_said 1 "note: the job has different NCCL variables: n3 has NCCL_PROTO=LL, TORCH_NCCL_BLOCKING_WAIT=1, but"
    NCCL_CONF_FILE=conf odd_one 2 "export NCCL_PROTO=LL" --strict
    assert_status 0
    assert_said 0 different
}

@test "the node whose rankup speaks another version is named" {
    # The one file that holds the nodes' handshake, with another number.
    sed 's/EXCHANGE_VERSION/99/' "$ROOT/src/proto/contact.c" >contact.c
    # shellcheck disable=SC2046 # lists of flags
    cc -D_GNU_SOURCE -I"$ROOT/src" $(pkg-config --cflags pmix) -o other contact.c "$RANKUP_BUILD/src/cmd/main.o" \
        "$RANKUP_BUILD/libprograms.a" $(pkg-config --libs pmix hwloc jansson libevent_core) -pthread
    odd_one 2 "exec ./other echo ran"
    assert_refused 125 "n3 rank 2: rankup on this node speaks exchange version 99, and that on n1 version"
}

@test "ports are found on a node whose own range has no four in a row" {
    in_own_cluster 1 1 'ip netns exec n1 sysctl -qw net.ipv4.ip_local_reserved_ports="$(seq -s , 40001 2 40399)" \
            net.ipv4.ip_local_port_range="40000 40399"
        ip netns exec n1 python -c "
import socket, subprocess
held = [socket.create_server((\"\", port)) for port in range(40001, 40403, 2)]
subprocess.run([\"rankup\", \"printenv\", \"MASTER_PORT\"], check=True)"'
    assert_status 0
    ((output < 30000))
}
