#!/bin/bash
# Prints the address from which this machine gets Debian's own packages.
set -euo pipefail

# Guests are unpacked side by side, and apt-get fails rather than wait for its lists.
exec 9<"$0"
flock 9

# shellcheck source=/dev/null
release=$(. /etc/os-release && echo "$VERSION_CODENAME")
apt-get -qq update >&2
# shellcheck disable=SC2016
apt-get indextargets --format '$(REPO_URI)' "Release: $release" 'Label: Debian' | sed -n 1p
