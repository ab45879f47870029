#!/bin/bash
# The first process of a test machine's namespaces: keeps its servers off the real machine's files, cgroups and
# settings, and then reaps until it is killed. Usage: machine.sh DIRECTORY ADDRESS NODE
set -euo pipefail

directory=$1

hostname "$3"
ip link set lo up
ip address add "$2/32" dev lo
for place in /run /var/log /var/lib; do mount -t tmpfs tmpfs $place; done

# Mounted afresh, each hierarchy has the test's own cgroup for its root.
hierarchies=$(awk '$3 ~ /^cgroup2?$/ { print $2, $3, $4 }' /proc/self/mounts)
umount -R /sys/fs/cgroup
mount -t sysfs sysfs /sys
mount -t tmpfs tmpfs /sys/fs/cgroup
while read -r place kind options; do
    mkdir -p "$place"
    mount -t "$kind" -o "$options" cgroup "$place"
done <<<"$hierarchies"

# The kubelet writes these unless they have its values already.
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    file=$(mktemp -p /run)
    echo "${setting#*=}" >"$file"
    mount --bind "$file" "/proc/sys/${setting%=*}"
done
for group in vm kernel fs; do
    mount --rbind /proc/sys/$group /proc/sys/$group
    mount -o remount,bind,ro /proc/sys/$group
done

mount --make-rshared /
touch "$directory/isolated"
sleep infinity &
wait
