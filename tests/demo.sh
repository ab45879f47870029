#!/bin/bash
# Runs the agent on a job that frees memory under a running kernel, on the stand-in driver. Usage: demo.sh BUILD
set -euo pipefail

build=$1
state=$(mktemp -d)
trap 'rm -rf "$state"' EXIT

echo "\$ faultline run -- job"
status=0
"$build/faultline" run --state-dir "$state" --library "$build/sim/libcuda.so.1" -- "$build/sim/job" \
    init workers=3 alloc=536870912 launch=busy:20 sync free sleep=40 launch=fault:700 sync || status=$?
echo "(the job exited with its own status, $status)"
echo
echo "\$ faultline why"
"$build/faultline" why --state-dir "$state"
