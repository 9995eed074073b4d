#!/usr/bin/env bash
# Put SwiftShader, a sound Vulkan driver in software, and a Vulkan loader into the folder $1.
# They come from Debian's chromium-common, which is only unpacked, so this needs no root.
set -euo pipefail
target=$1
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$work/lists/partial" "$work/cache"
apt() {
    apt-get -qq -o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work/cache" \
        -o "APT::Sandbox::User=$(id -un)" "$@"
}
apt update
(cd "$work" && apt download chromium-common && dpkg-deb --extract chromium-common_*.deb files)
mkdir -p "$target"
# The manifest goes last: it is the sign that the folder is complete.
cp "$work"/files/usr/lib/chromium/{libvulkan.so.1,libvk_swiftshader.so,vk_swiftshader_icd.json} "$target"
