#!/bin/bash
# Makes a Debian package of an installed tree. Without DEPENDS, it depends on this machine's libraries.
# Usage: make_deb.sh TREE VERSION RELEASE ARCH OUTPUT_FOLDER [DEPENDS]
set -euo pipefail
umask 022

tree=$(realpath "$1")
version=$2
release=$3
declare -A debian_names=([x86_64]=amd64 [aarch64]=arm64)
architecture=${debian_names[$4]}
here=$(dirname "$0")

# dpkg-shlibdeps runs only in what looks like a source package.
linked_packages() (
    scratch=$(mktemp -d)
    trap 'rm -r "$scratch"' EXIT
    cd "$scratch"
    install -D /dev/null debian/control
    dpkg-shlibdeps -O "$tree"/usr/{bin/faultline,lib/faultline/libfaultline_marks.so} 2>/dev/null |
        sed 's/^shlibs:Depends=//'
)

depends=${6:-$(linked_packages), libcurl4}
install -D -m 755 -t "$tree/DEBIAN" "$here"/debian/*
echo /etc/faultline.conf >"$tree/DEBIAN/conffiles"
cat >"$tree/DEBIAN/control" <<EOF
Package: faultline
Version: $version-$release
Architecture: $architecture
Maintainer: ${MAINTAINER:-The faultline authors <root@localhost>}
Section: admin
Priority: optional
Installed-Size: $(du -sk "$tree" | cut -f 1)
Depends: $depends
Recommends: ca-certificates, gdb-minimal | gdb, libcurl4
Description: flight recorder for GPU and NPU jobs
$(sed 's/^/ /' "$here/description")
EOF
# Older releases of dpkg cannot read zstd.
dpkg-deb --root-owner-group -Zxz --build "$tree" "$5/faultline_${version}_$architecture.deb"
