#!/bin/bash
# Runs a command as PID 1 of an overlay on a root. The kernel's settings are read-only there, and its log is absent.
# Usage: unshare --mount --pid --cgroup --fork enter_root.sh ROOT SCRATCH_FOLDER [SHARED_FOLDER...] -- COMMAND...
set -euo pipefail

mkdir -p "$2"/{upper,work,root}
mount -t overlay overlay -o "lowerdir=$1,upperdir=$2/upper,workdir=$2/work" "$2/root"
cd "$2/root"
shift 2
mkdir -p dev proc sys tmp

bind_read_only() {
    mount --bind "$1" "$2"
    mount -o remount,bind,ro "$2"
}

while [ "$1" != -- ]; do
    mkdir -p ".$1"
    bind_read_only "$1" ".$1"
    shift
done
mount -t proc proc proc
bind_read_only proc/sys proc/sys
bind_read_only /sys sys
mount -t cgroup2 cgroup2 sys/fs/cgroup
mount -t tmpfs -o mode=755 tmpfs dev
cp -a /dev/{null,zero,full,random,urandom,tty} dev
mount --move . /
exec setpriv --bounding-set=-sys_module,-sys_time,-sys_boot,-sys_rawio,-syslog,-mknod,-audit_control,-audit_read,-audit_write \
    chroot . "${@:2}"
