#!/usr/bin/env bash
# Run `vyre conform` on two emulated AArch64 processors. $1 is the Python of get_aarch64.sh, and the
# other arguments go to `vyre conform`.
set -euo pipefail
python=$1
options=("${@:2}")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export PYTHONPATH=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../src")
export VYRE_CACHE_DIR=$work/cache LLVM_CPUINFO=$work/cpuinfo

# Takes qemu's name for a processor, then its part number and features as Linux lists them.
# LLVM would otherwise read those of the machine that runs qemu.
check() {
    printf 'CPU implementer\t: 0x41\nCPU part\t: %s\nFeatures\t: %s\n' "$2" "$3" >"$LLVM_CPUINFO"
    QEMU_CPU=$1 "$python" -P -m vyre conform --device cpu "${options[@]}"
}

status=0
# The Neoverse V2, as in Graviton 4 and Grace, has atomic instructions and SVE2.
check max,sve128=on,pauth-impdef=on 0xd4f "fp asimd crc32 atomics sve sve2" || status=1
# The Cortex-A72 has only the first version of the architecture, so its atomics are loops.
check cortex-a72 0xd08 "fp asimd crc32" || status=1
exit $status
