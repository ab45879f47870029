#!/bin/bash
# Makes the root that `make dist` compiles against: glibc 2.28, and Debian's build of each library as a static one.
# It installs nothing. Usage: sysroot.sh x86_64|aarch64 GLIBC_SYSROOT DIRECTORY
# It leaves root/, the libraries' licences in licenses/, and the source packages of some in sources/.
set -euo pipefail
umask 022

arch=$1
glibc=$2
place=$3
here=$(realpath "$(dirname "$0")")
triplet=$arch-linux-gnu
declare -A debian_names=([x86_64]=amd64 [aarch64]=arm64)
under_lgpl=(libelf-dev libdw-dev libiberty-dev libseccomp-dev libunistring-dev nettle-dev)
# Debian has these only as shared libraries, so they are compiled here.
compiled=(libcjson-dev)
# libbz2-dev has its licence in libbz2-1.0.
others=(libbpf-dev zlib1g-dev libsqlite3-dev libevent-dev libyajl-dev libinih-dev libarchive-dev liblzma-dev libzstd-dev
    libbz2-dev libbz2-1.0 liblz4-dev linux-libc-dev libcurl4-openssl-dev)
[ "$arch" != x86_64 ] || compiled+=(libzydis-dev) others+=(libzycore-dev)
recipe=$(cat "$0" "$here/arc4random.c" | sha256sum)

apt() {
    apt-get -qq -o "APT::Architecture=${debian_names[$arch]}" -o "APT::Architectures=${debian_names[$arch]}" \
        -o "Dir::Etc::sourcelist=$place/work/sources.list" -o "Dir::Etc::sourceparts=$place/work/none" \
        -o "Dir::State=$place/work" -o "Dir::State::status=$place/work/status" -o "Dir::Cache=$place/work" \
        -o APT::Sandbox::User=root "$@"
}

download() {
    # The Debian suites of this machine, with their source packages too.
    apt-get -qq update
    # shellcheck disable=SC2016
    apt-get indextargets --format '$(REPO_URI) $(RELEASE) main' 'Origin: Debian' 'Component: main' | sort -u |
        sed 's/.*/deb &\ndeb-src &/' >work/sources.list
    apt update
    (cd work && apt download "${under_lgpl[@]}" "${compiled[@]}" "${others[@]}")
    (cd sources && apt source --download-only "${under_lgpl[@]}" "${compiled[@]}" >/dev/null)
}

unpack_libraries() {
    local package
    for package in work/*.deb; do dpkg-deb -x "$package" work/debian; done
    cp -a "$glibc" root
    # glibc's come with those of Linux 4.18.
    rm -r root/usr/include/{linux,asm,asm-generic}
    cp -a work/debian/usr/include/. "work/debian/usr/include/$triplet/." root/usr/include
    cp work/debian/usr/lib/"$triplet"/*.a root/usr/lib64
}

copy_licenses() {
    local licence
    find work/debian/usr/share/doc -name copyright | while read -r licence; do
        cp "$licence" "licenses/$(basename "$(dirname "$licence")" -dev)"
    done
    # Only the headers of these two are used.
    rm licenses/{linux-libc,libcurl4-openssl}
    # Debian's summaries refer to these for the full texts.
    mkdir licenses/common-licenses
    cp /usr/share/common-licenses/* licenses/common-licenses
}

unpack_source() {
    dpkg-source -q --no-check --no-copy -x "sources/$1"_*.dsc "work/$1" >/dev/null
}

# Usage: compile LIBRARY SOURCE_OR_FLAG...
compile() {
    "$triplet-gcc" --sysroot=root -isystem root/usr/include -O2 -fPIC -DNDEBUG -fstack-protector-strong \
        -D_FORTIFY_SOURCE=2 -r -nostdlib "${@:2}" -o "work/$1.o"
    "$triplet-ar" rcs "root/usr/lib64/lib$1.a" "work/$1.o"
}

[ "$(cat "$place/.complete" 2>/dev/null)" != "$recipe" ] || exit 0
echo "Gathering static libraries for $arch" >&2
mkdir -p "$place"
cd "$place"
rm -rf .complete root licenses sources work
mkdir -p licenses sources work/{none,lists/partial,archives/partial}
touch work/status
download
unpack_libraries
copy_licenses
compile arc4random "$here/arc4random.c"
unpack_source cjson
compile cjson work/cjson/cJSON.c
if [ "$arch" = x86_64 ]; then
    unpack_source zydis
    compile Zydis -DZYDIS_STATIC_BUILD -Iwork/zydis/{include,src} work/zydis/src/{Decoder,DecoderData,Register,SharedData,String}.c
fi
rm -r work
echo "$recipe" >.complete
