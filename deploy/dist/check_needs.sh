#!/bin/bash
# Fails if a program or library in a tree needs anything but that glibc. Usage: check_needs.sh GLIBC_VERSION TREE
set -euo pipefail

glibc=$1
status=0

unmet_needs() {
    readelf -W --dynamic --version-info "$1" | awk -v most="${glibc#2.}" '
        /\(NEEDED\)/ && $NF !~ /^\[(lib(c|m|dl|rt|pthread)|ld-linux[-a-z0-9]*)\.so\.[0-9]\]$/ { print $NF }
        /\((RPATH|RUNPATH)\)/ { print $NF }
        $2 == "Name:" && (split($3, part, ".") < 2 || part[1] != "GLIBC_2" || part[2] > most + 0) { print $3 }'
}

while read -r file; do
    cmp -s -n 4 "$file" <(printf '\177ELF') || continue
    needs=$(unmet_needs "$file" | tr -d '[]' | sort -u | xargs)
    if [ -n "$needs" ]; then
        echo "$file needs more than glibc $glibc: $needs" >&2
        status=1
    fi
done < <(find "$2" -type f)
exit $status
