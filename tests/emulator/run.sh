#!/usr/bin/env bash
# Runs a command with the emulator in place of NVIDIA's libraries, building it first if it has changed.
#   tests/emulator/run.sh target/release/xinhuo check --device cuda
# XINHUO_EMULATOR_SANITIZER=address or thread adds that sanitizer. Exits with 77 where the emulator cannot run.
set -euo pipefail
if [[ $(uname -sm) != "Linux x86_64" ]] || ! command -v g++ >/dev/null; then
    echo "the emulator needs g++ on x86-64 Linux" >&2
    exit 77
fi
source=$(cd "$(dirname "$0")" && pwd)
version=$(cat "$source"/*.{h,cpp} "$source/compile.sh" | sha256sum | cut -c1-16)
build=$(realpath -m "${CARGO_TARGET_DIR:-$source/../../target}/emulator/$version")
sanitizer=${XINHUO_EMULATOR_SANITIZER:-}
mkdir -p "$build/${sanitizer:-plain}"

(
    flock 9
    cd "$build"
    [[ -e libcublas.so ]] && exit
    g++ -std=c++20 -O3 -g1 -fPIC -shared -fno-semantic-interposition -Wall -Wl,-soname,libcuda.so \
        "$source"/*.cpp -o libcuda.so -ldl
    ln -sf libcuda.so libnvrtc.so
    ln -sf libcuda.so libcublas.so
) 9>"$build/lock"

export XINHUO_EMULATOR_SOURCE=$source XINHUO_EMULATOR_BUILD=$build/${sanitizer:-plain}
export XINHUO_CACHE=$XINHUO_EMULATOR_BUILD LD_LIBRARY_PATH=$build${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
export ASAN_OPTIONS=detect_leaks=0:detect_stack_use_after_return=0
# The Rust program is not instrumented, so only the kernels' own accesses can be judged.
export TSAN_OPTIONS=halt_on_error=1:ignore_interceptors_accesses=1
case $sanitizer in
    address) LD_PRELOAD=$(g++ -print-file-name=libasan.so) exec "$@" ;;
    thread) LD_PRELOAD=$(g++ -print-file-name=libtsan.so) exec "$@" ;;
    *) exec "$@" ;;
esac
