#!/bin/bash
# Makes a Debian package of an installed tree. Usage: package.sh TREE VERSION OUTPUT_FOLDER
set -euo pipefail
umask 022

tree=$(realpath "$1")
version=$2
here=$(dirname "$0")
architecture=$(dpkg --print-architecture)
binaries=("$tree/usr/bin/faultline" "$tree/usr/lib/faultline/libfaultline_marks.so")

# dpkg-shlibdeps runs only in what looks like a source package.
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
mkdir "$scratch/debian"
touch "$scratch/debian/control"
libraries=$(cd "$scratch" && dpkg-shlibdeps -O "${binaries[@]}" 2>/dev/null | sed 's/^shlibs:Depends=//')

strip --strip-debug "${binaries[@]}"
gzip -9n "$tree/usr/share/man/man1/faultline.1"
install -D -m 644 -t "$tree/etc" "$here/faultline.conf"
install -D -m 755 -t "$tree/DEBIAN" "$here"/debian/{postinst,prerm,postrm}
echo /etc/faultline.conf >"$tree/DEBIAN/conffiles"
cat >"$tree/DEBIAN/control" <<EOF
Package: faultline
Version: $version
Architecture: $architecture
Maintainer: ${MAINTAINER:-The faultline authors <root@localhost>}
Section: admin
Priority: optional
Installed-Size: $(du -sk "$tree" | cut -f 1)
Depends: $libraries, libcurl4
Recommends: ca-certificates, gdb-minimal | gdb
Description: flight recorder for GPU and NPU jobs
 One agent a node watches every process that uses CUDA or AscendCL, and explains
 a fault, hang, leak or kill from its first occurrence.
EOF
chmod -R go-w "$tree"
dpkg-deb --root-owner-group --build "$tree" "$3/faultline_${version}_$architecture.deb"
