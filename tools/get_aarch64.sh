#!/usr/bin/env bash
# Put an AArch64 Python with vyre's dependencies into the folder $1. The command $1/bin/python runs
# it under qemu-user. Debian's packages are only unpacked, so this needs no root.
# $2 is a pip of this machine's own, which fetches the wheels.
set -euo pipefail
mkdir -p "$1/bin"
target=$(realpath "$1") pip=$2
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$work/lists/partial" "$work/cache/archives/partial"
touch "$work/status"
native=$(dpkg --print-architecture)
apt() {
    apt-get -qq -o "Dir::State::Lists=$work/lists" -o "Dir::State::Status=$work/status" \
        -o "Dir::Cache=$work/cache" -o "APT::Sandbox::User=$(id -un)" -o APT::Architecture=arm64 \
        -o "APT::Architectures=arm64,$native" "$@"
}
apt update
apt install --download-only --no-install-recommends python3 libstdc++6
(cd "$work/cache/archives" && apt download "qemu-user-static:$native")
for package in "$work"/cache/archives/*.deb; do
    dpkg-deb --extract "$package" "$target/root"
done

emulated=("$target/root/usr/bin/qemu-aarch64-static" -L "$target/root")
ask() { "${emulated[@]}" "$target/root/usr/bin/python3" -c "$1"; }
version=$(ask 'import sysconfig; print(sysconfig.get_python_version())')
glibc=$(ask 'import platform; print(platform.libc_ver()[1].split(".")[1])')
ask 'import tomllib; print(*tomllib.load(open(0, "rb"))["project"]["dependencies"], sep="\n")' \
    <"$(dirname "${BASH_SOURCE[0]}")/../pyproject.toml" >"$work/requirements.txt"
"$pip" install --quiet --disable-pip-version-check --upgrade --only-binary=:all: \
    --python-version "$version" --platform=manylinux2014_aarch64 \
    $(seq -f --platform=manylinux_2_%g_aarch64 17 "$glibc") \
    --target "$target/root/usr/lib/python3/dist-packages" --requirement "$work/requirements.txt"

# The command goes last: it is the sign that the folder is complete. Python is told that the
# command is its own executable, so that the processes that it starts are emulated too.
printf '#!/usr/bin/env bash\nPYTHONHOME=%q exec %s-0 "$0" %q "$@"\n' "$target/root/usr" \
    "$(printf '%q ' "${emulated[@]}")" "$target/root/usr/bin/python3" >"$target/bin/python"
chmod +x "$target/bin/python"
