#!/usr/bin/env bash
# Runs the CUDA kernels on the emulator under AddressSanitizer and, on small cases, ThreadSanitizer.
#   scripts/sanitize_kernels.sh [OP]
set -euo pipefail
cd "$(dirname "$0")/.."
[[ $# -gt 0 ]] && export XINHUO_TEST_OP=$1
cargo test --release --test suite -- --ignored --nocapture emulator::sanitizers
