#!/bin/bash
# Unpacks the QEMU of Debian's backports, which has Enhanced PAN, and installs nothing. Usage: unpack_qemu.sh DIRECTORY
set -euo pipefail

place=$1
recipe=$(sha256sum <"$0")
[ "$(cat "$place/.complete" 2>/dev/null)" != "$recipe" ] || exit 0

# shellcheck source=/dev/null
release=$(. /etc/os-release && echo "$VERSION_CODENAME")
mirror=$("$(dirname "$0")/../debian_mirror.sh")

apt() {
    apt-get -qq -o "Dir::Etc::sourcelist=$place/apt/sources.list" -o "Dir::Etc::sourceparts=$place/apt/none" \
        -o "Dir::State::lists=$place/apt/lists" -o "Dir::Cache=$place/apt" -o APT::Sandbox::User=root "$@"
}

echo "Unpacking QEMU from $release-backports" >&2
rm -rf "${place:?}"/{apt,usr,.complete}
mkdir -p "$place"/apt/{lists/partial,archives/partial,none}
printf "deb $mirror %s main\n" "$release" "$release-backports" >"$place/apt/sources.list"
apt update
apt install --download-only --reinstall --no-install-recommends -t "$release-backports" qemu-system-arm
for package in "$place"/apt/archives/*.deb; do dpkg-deb -x "$package" "$place"; done
rm -r "$place/apt"
echo "$recipe" >"$place/.complete"
