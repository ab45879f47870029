#!/bin/bash
# Unpacks a guest from Debian's packages, and installs nothing. Usage: unpack.sh amd64|arm64 DIRECTORY
# It leaves vmlinuz-RELEASE for each kernel, root.img for them to boot, and root/ to cross-build against.
set -euo pipefail

architecture=$1
guest=$2
declare -A kernels=([5.10]=linux-image-cloud-$architecture/bullseye [6.1]=linux-image-cloud-$architecture [6.12]=linux-image-6.12-cloud-$architecture)
packages=(base-files base-passwd bash dash coreutils grep sed findutils libc-bin util-linux mount kmod procps
    binutils criu iproute2 gdb strace runc python3-pytest libc6-dev libbpf-dev libelf-dev libdw-dev zlib1g-dev libcjson-dev
    libsqlite3-dev libevent-dev libseccomp-dev libiberty-dev libyajl-dev libcmocka-dev libcurl4-openssl-dev
    libzydis-dev libinih-dev libunistring-dev libarchive-dev liblzma-dev libzstd-dev libbz2-dev liblz4-dev
    nettle-dev)
# All but the first are for CRIU.
modules=(overlay {unix,inet,tcp,udp,netlink,af_packet}_diag nf_tables nfnetlink libcrc32c crc32c_generic veth)
recipe=$(sha256sum <"$0")

# The machine's sources and Debian 11's, with package lists of its own and nothing counted as installed.
apt() {
    "apt-$1" -qq -o "APT::Architecture=$architecture" -o "APT::Architectures=$architecture" \
        -o "Dir::State=$guest/apt" -o "Dir::State::status=$guest/apt/status" -o "Dir::Cache=$guest/apt" \
        -o "Dir::Etc::sourcelist=$guest/apt/sources.list" -o APT::Sandbox::User=root "${@:2}"
}

unpack_root() {
    local name package
    for name in bin sbin lib lib64; do
        mkdir -p "root/usr/$name"
        ln -s "usr/$name" "root/$name"
    done
    apt get install --download-only --no-install-recommends "${packages[@]}"
    for package in apt/archives/*.deb; do
        dpkg-deb --fsys-tarfile "$package" |
            tar -x -C root --keep-directory-symlink --exclude=./usr/share/{doc,man,locale,info}
    done
    # The linker would follow an absolute link out of the root.
    find root/usr/lib -name '*.so' -lname '/*' | while read -r name; do
        ln -sfr "root$(readlink "$name")" "$name"
    done
    cp root/usr/share/base-passwd/passwd.master root/etc/passwd
    cp root/usr/share/base-passwd/group.master root/etc/group
    mkdir root/project
    /usr/bin/python3 -m compileall -q -s root -p / root/usr/lib/python3*
}

unpack_kernel() {
    local image module
    image=$(apt cache depends "${kernels[$1]}" | sed -n 's/^ *Depends: \(linux-image-.*\)/\1/p')
    apt get download "$image"
    dpkg-deb -x "$image"_*.deb kernel
    mv kernel/boot/vmlinuz-* "vmlinuz-$1"
    mv kernel/boot/config-* "config-$1"
    for module in "${modules[@]}"; do
        find kernel -name "$module.ko*" -exec install -D -t "root/usr/lib/modules/${image#linux-image-}" {} +
    done
    rm -r kernel "$image"_*.deb
}

[ "$(cat "$guest/.complete" 2>/dev/null)" != "$recipe" ] || exit 0
echo "Unpacking Debian's kernels and packages for $architecture" >&2
mirror=$("$(dirname "$0")/../debian_mirror.sh")
mkdir -p "$guest"
cd "$guest"
rm -rf .complete apt kernel root root.img
mkdir -p apt/lists/partial apt/archives/partial
touch apt/status
{
    cat /etc/apt/sources.list 2>/dev/null || true
    echo "deb $mirror bullseye main"
} >apt/sources.list
apt get update
unpack_root
for release in "${!kernels[@]}"; do
    unpack_kernel "$release"
done
/usr/sbin/mke2fs -q -t ext4 -O ^has_journal -d root root.img 2G >/dev/null
rm -r apt
echo "$recipe" >.complete
