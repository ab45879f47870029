#!/bin/bash
# Copies the libraries that a program loads, except glibc's own. Usage: copy_libraries.sh PROGRAM DIRECTORY
set -euo pipefail

ldd "$1" | awk '$3 ~ /^\// && $1 !~ /^lib(c|m|dl|rt|util|pthread)\.so/ { print $3 }' | xargs -r cp -Lt "$2"
