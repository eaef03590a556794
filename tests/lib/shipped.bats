#!/usr/bin/env bats
# The installed library as its users build against it, and the build that is carried to a GPU.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154 # engines expand their own variables; run sets stderr

load ../helpers
load doubles

@test "it installs with pkg-config, exports only its own versioned names, and serves C and C++" {
    local flags
    make -s -C "$RANKUP_BUILD" install DESTDIR="$PWD/root" >/dev/null
    run ! grep -r 'is misused' root
    local libdir=$PWD/root/usr/local/lib
    assert_equal "$(nm -D --defined-only "$libdir/librankup.so" | awk '$2 != "A" { print $3 }' | xargs)" \
        "$(echo rankup_{get_job,heartbeat,nccl_comm,nccl_id,version}@@RANKUP_0.1)"
    # It neither prints nor exits, lacks nothing, and brings no MPI, PMIx or NCCL.
    run ! grep -E ' (_?exit|abort|[fd]?printf|f?puts|perror|f?write|stderr)@' <(nm -D -u "$libdir/librankup.so")
    run ! grep -E 'undefined|mpi|pmix|nccl|cuda' <(ldd -r "$libdir/librankup.so")
    cat >user.c <<'END'
#include <rankup.h>
#include <stdio.h>
int main(void)
{
    struct rankup_error error;
    struct ncclComm *comm;
    int result = rankup_nccl_comm(&comm, 0, &error) + rankup_nccl_id(NULL, 0, NULL);
    printf("%s %d %d %s\n", rankup_version(), rankup_get_job(NULL)->world_size, result, error.message);
    return 0;
}
END
    export PKG_CONFIG_PATH=$libdir/pkgconfig PKG_CONFIG_SYSROOT_DIR=$PWD/root
    read -ra flags <<<"$(pkg-config --cflags --libs rankup) -Wall -Wextra -pedantic -Werror"
    gcc -std=c99 user.c "${flags[@]}" -o user-c
    clang++ -x c++ -std=c++11 user.c "${flags[@]}" -o user-c++
    assert_has "$(readelf -d user-c)" "[librankup.so.0]"
    LD_LIBRARY_PATH=$libdir launch sh -c './user-c; ./user-c++'
    assert_has "${lines[0]}" "$(pkg-config --modversion rankup) 1 -2 rank 0 on $HOST: the program has not loaded libnccl.so.2"
    assert_all 2 "${lines[0]}"
}

@test "it finds the libraries that an interpreter has loaded for itself" {
    use_doubles
    launch rankup -n 2 --nccl "$DOUBLES/libnccl.so.2" python -S -c '
import ctypes
for name in "libcudart.so", "libnccl.so.2":
    ctypes.CDLL(name, ctypes.RTLD_LOCAL)
comm = ctypes.c_void_p()
assert ctypes.CDLL("librankup.so.0").rankup_nccl_comm(ctypes.byref(comm), 60, None) == 0 and comm'
    assert_status 0
    assert_has "$(<meeting/calls.1)" $'cudaDeviceGetPCIBusId 1\nncclCommInitRank 1 of 2 on 1, id by rankup.0'
}

@test "the GPU tests' build is small and whole, and runs where it is carried" {
    cp -r "$RANKUP_BUILD/../gpu" moved
    (($(du -sm moved | cut -f1) < 32))
    run ! grep -vE "$PWD/moved/|lib(c|m|dl|rt|pthread)\.so|ld-linux|vdso" \
        <(LD_LIBRARY_PATH=$PWD/moved/lib ldd moved/bin/rankup)
    # As on a machine without PMIx.
    launch unshare --map-root-user --mount sh -c 'mount -t tmpfs tmpfs "$1" && shift && exec "$@"' sh \
        "$(pkg-config --variable=libdir pmix)" python "$ROOT/tests/gpu/run.py" --pack moved \
        --output results --rehearse "$RANKUP_BUILD" two_ranks check
    assert_status 0
    assert_equal "$(grep -c '^ok ' <<<"$output")" 2
}
