#!/bin/bash
# Makes a small Debian in which systemd can boot. Usage: systemd_root.sh DIRECTORY
set -euo pipefail

place=$1
recipe=$(sha256sum <"$0")
[ "$(cat "$place/.complete" 2>/dev/null)" != "$recipe" ] || exit 0

# shellcheck source=/dev/null
release=$(. /etc/os-release && echo "$VERSION_CODENAME")
mirror=$("$(dirname "$0")/../debian_mirror.sh")
# The released package depends on these.
libraries=libbpf1,libdw1,libcjson1,libsqlite3-0,libevent-extra-2.1-7,libyajl2,libcurl4

echo "Making a Debian root with systemd" >&2
rm -rf --one-file-system "$place"
unshare --mount mmdebstrap --quiet --variant=apt --include="systemd,gdb-minimal,rpm,$libraries" "$release" "$place" "$mirror"
# These would act on the whole machine, or on the network.
for unit in systemd-{sysctl,binfmt,modules-load,pstore,random-seed}.service systemd-journald-audit.socket \
    proc-sys-fs-binfmt_misc.automount {sys-kernel-{config,debug,tracing},sys-fs-fuse-connections,dev-hugepages}.mount \
    {getty,timers}.target; do
    ln -sf /dev/null "$place/etc/systemd/system/$unit"
done
echo "$recipe" >"$place/.complete"
