#!/usr/bin/env bash
# Runs what `cargo xtask bundle` has put beside this script.
set -u
shopt -s nullglob

dist=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
export CUDA_TEST_DATA=$dist/data

# For the OpenGL tests, where the machine has no EGL loader, or none that knows of NVIDIA's driver.
if ! PATH=$PATH:/sbin ldconfig -p | grep -q 'libEGL\.so\.1'; then
    export LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$dist/egl
fi
vendors=/usr/local/nvidia/share/glvnd/egl_vendor.d
if [[ -d $vendors ]]; then
    export __EGL_VENDOR_LIBRARY_DIRS=${__EGL_VENDOR_LIBRARY_DIRS-$vendors}
fi

usage() {
    cat >&2 <<TEXT
Usage: $0 test [FILTER]           Run the GPU tests.
       $0 sanitize [FILTER]       Run them under compute-sanitizer's memcheck, with \$SANITIZE_FLAGS.
       $0 bench [ID...]           Print "id<TAB>microseconds" for the ids that start with an ID.
       $0 example NAME [ARGS]     Run one of: $(ls -I '*.so' "$dist/examples" | xargs)
TEXT
    exit 2
}

# Runs every test binary under the command in $wrapper, and goes on after a failure.
run_tests() {
    local status=0 listed=0 binary
    for binary in "$dist"/tests/*; do
        listed=$((listed + $("$binary" --list "$@" | grep -c ': test$')))
        "${wrapper[@]}" "$binary" "$@" || status=1
    done
    if ((listed == 0)); then
        echo "error: no test matches: $*" >&2
        status=1
    fi
    return $status
}

run_benches() {
    local status=0 binary
    for binary in "$dist"/benches/*; do
        [[ ${binary##*/} == *.* || -d $binary ]] || "$binary" "$@" || status=1
    done
    return $status
}

command=${1-}
shift
case $command in
test)
    wrapper=(env)
    run_tests "$@"
    ;;
sanitize)
    # Tests of bad input make calls fail on purpose, so API errors are not reported.
    read -ra flags <<<"${SANITIZE_FLAGS-}"
    PATH=$PATH:${CUDA_HOME:-/usr/local/cuda}/bin
    wrapper=(compute-sanitizer --tool memcheck --error-exitcode 1 --report-api-errors no
        --require-cuda-init no "${flags[@]}")
    # The sanitizer serialises streams, so under it one stream does hold up another.
    run_tests --skip faults_on_purpose --skip hold_one_stream_up "$@"
    ;;
bench)
    set -o pipefail
    run_benches "$@" | awk '{ print; fflush() }
        END { if (!NR) { print "error: no benchmark printed a row" > "/dev/stderr"; exit 1 } }'
    ;;
example)
    [[ -f $dist/examples/${1-} ]] || usage
    exec "$dist/examples/$1" "${@:2}"
    ;;
*) usage ;;
esac
