#!/usr/bin/env bash
# Compiles the .cu file named, in the current folder, into module.so for the emulator.
set -euo pipefail
[[ -f module.so ]] && exit
emulator=$(dirname "$0")
compiler=(g++ -std=c++20 -x c++ -I"$emulator" -include host_cuda.h)

# Kernels may come from macros, so they are listed from the preprocessed source.
{
    echo "#include \"$1\""
    "${compiler[@]}" -E -P -DLIST_KERNELS "$1" | tr '\n' ' ' | sed 's/@kernel/\n&/g' | sed -nE \
        -e 's/^@kernel\s+void\s+(\w+)\s*\(.*/EXPORT_KERNEL(\1, 1024)\n/p' \
        -e 's/^@kernel\s+(void\s+)?@bound([^@]*)@\s*(void\s+)?(\w+)\s*\(.*/EXPORT_KERNEL(\4, (\2))\n/p'
} >module.cpp

checks=-fsanitize=alignment${XINHUO_EMULATOR_SANITIZER:+,$XINHUO_EMULATOR_SANITIZER}
"${compiler[@]}" -O1 -g1 -fPIC -fwhole-program -fno-strict-aliasing -fno-math-errno "$checks" -c module.cpp
# Without the C start-up files, the only zero-initialised data is the kernels' shared memory.
g++ -shared -nostartfiles module.o -o draft.so -L"$XINHUO_EMULATOR_BUILD/.." -lcuda
mv draft.so module.so
