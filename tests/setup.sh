#!/bin/bash
# Installs whatever a make target needs and this machine lacks. Usage: setup.sh GROUP..., as named at the end
set -euo pipefail

cache=${FAULTLINE_CACHE:-/var/cache/faultline-tests}

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

debian() {
    local package missing=()
    if ! command -v dpkg-query >/dev/null; then
        echo "Not a Debian system; make sure that it has the like of: $*" >&2
        return
    fi
    for package; do
        [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || missing+=("$package")
    done
    [ ${#missing[@]} -gt 0 ] || return 0
    echo "Installing ${missing[*]}" >&2
    as_root apt-get -qq update
    as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends "${missing[@]}" >/dev/null
}

conda_environment() {
    local name=$1 micromamba
    shift
    [ "$(cat "$cache/$name/.complete" 2>/dev/null)" != "$*" ] || return 0
    if ! micromamba=$(command -v micromamba); then
        echo "This target takes $* from conda-forge: install micromamba first." >&2
        exit 1
    fi
    echo "Installing $*" >&2
    as_root mkdir -p "$cache"
    as_root "$micromamba" create -q -y -p "$cache/$name" -c conda-forge "$@" >/dev/null
    echo "$*" | as_root tee "$cache/$name/.complete" >/dev/null
}

# A virtual environment with packages from PyPI.
wheels() {
    local name=$1
    shift
    [ "$(cat "$cache/$name/.complete" 2>/dev/null)" != "$*" ] || return 0
    echo "Installing $*" >&2
    as_root "$cache/python-3.12/bin/python" -m venv --clear "$cache/$name"
    as_root "$cache/$name/bin/pip" install -q --no-cache-dir --no-compile "$@"
    echo "$*" | as_root tee "$cache/$name/.complete" >/dev/null
}

# Unpacked and not installed, because installing these would start their services.
debian_programs() {
    local name=$1 downloads package
    shift
    [ "$(cat "$cache/$name/.complete" 2>/dev/null)" != "$*" ] || return 0
    echo "Unpacking $*" >&2
    downloads=$(mktemp -d)
    chmod 777 "$downloads"
    as_root apt-get -qq update
    (cd "$downloads" && apt-get -qq download "$@")
    as_root mkdir -p "$cache/$name"
    for package in "$downloads"/*.deb; do as_root dpkg-deb -x "$package" "$cache/$name"; done
    rm -r "$downloads"
    echo "$*" | as_root tee "$cache/$name/.complete" >/dev/null
}

cuda() {
    conda_environment "cuda-$1" "cuda-gdb=$1" "cuda-compat=$1" "cuda-cudart=$1" "cuda-cudart-static=$1" \
        "cuda-nvdisasm=$1" "cuda-cuobjdump=$1"
}

cuda_headers() {
    conda_environment cuda-headers cuda-cudart-dev=13.2 cuda-crt=13.2
}

# A model's configuration and weights from Hugging Face.
model() {
    local folder=$cache/${1#*/}
    [ ! -e "$folder/.complete" ] || return 0
    echo "Downloading $1" >&2
    as_root "$cache/torch-wheel/bin/python" - "$1" "$folder" <<'END'
import sys
from huggingface_hub import snapshot_download
snapshot_download(sys.argv[1], local_dir=sys.argv[2], allow_patterns=["config.json", "model.safetensors"])
END
    as_root touch "$folder/.complete"
}

for group; do
    case $group in
    build)
        debian gcc libc6-dev clang bpftool pkg-config libbpf-dev libelf-dev libdw-dev zlib1g-dev libcjson-dev \
            libsqlite3-dev libevent-dev libseccomp-dev libiberty-dev libyajl-dev libcurl4-openssl-dev \
            libzydis-dev libinih-dev libunistring-dev libarchive-dev \
            liblzma-dev libzstd-dev libbz2-dev liblz4-dev nettle-dev gdb python3
        ;;
    test) debian g++ libcmocka-dev python3-pytest python3-pytest-xdist runc strace util-linux ;;
    fuzz) debian "libclang-rt-$(clang -dumpversion | cut -d. -f1)-dev" llvm ;;
    lint)
        debian clang-format clang-tidy shellcheck libcmocka-dev
        conda_environment lint ruff
        cuda_headers
        ;;
    real)
        debian binutils iproute2 chromium fonts-dejavu-core
        cuda 12.9
        cuda 13.2
        conda_environment cuda-12.1 cuda-gdb=12.1
        conda_environment cuda-12.4 cuda-gdb=12.4
        for version in 3.9 3.10 3.11 3.12 3.13 3.14; do
            conda_environment "python-$version" "python=$version"
        done
        conda_environment py-spy py-spy
        conda_environment torch python=3.12 'pytorch=*=cpu_generic*' numpy
        conda_environment nvtx cuda-nvtx-dev=13.2
        cuda_headers
        wheels torch-wheel torch==2.14.0 numpy transformers==5.27.1
        model distilbert/distilgpt2
        # Compiled once here, and not by the first test that imports them.
        [ -d "$cache/bytecode" ] || as_root env PYTHONPYCACHEPREFIX="$cache/bytecode" "$cache/torch-wheel/bin/python" \
            -c 'import torch._dynamo, torch.distributed.run; from transformers import AutoModelForCausalLM, GPT2Model'
        for version in 2.21.5 2.25.1 2.32.3 2.32.7; do
            wheels "nccl-$version" --no-deps "nvidia-nccl-cu12==$version"
        done
        wheels torch-npu --no-deps torch-npu==2.14.0
        wheels service-profiler --no-deps msserviceprofiler==1.2.3
        ;;
    fleet)
        debian buildah ca-certificates dpkg-dev git iproute2 man-db openssl systemd
        debian_programs servers containerd containernetworking-plugins docker.io gdb-minimal prometheus \
            prometheus-alertmanager
        conda_environment kubernetes kubernetes-{server,node,client}=1.34 kubernetes-helm etcd
        ;;
    slurm)
        debian iproute2 libdbus-1-3 libhwloc15 libjson-c5 libnuma1 libreadline8
        debian_programs slurm slurmctld slurmd slurm-client slurm-wlm-basic-plugins munge libmunge2
        ;;
    dist-x86_64 | dist-aarch64)
        arch=${group#dist-}
        debian binutils dpkg-dev rpm xz-utils
        [ "$arch" = "$(uname -m)" ] || debian "gcc-${arch/_/-}-linux-gnu"
        conda_environment "glibc-$arch" "sysroot_linux-${arch#x86_}=2.28"
        as_root "$(dirname "$0")/../deploy/dist/sysroot.sh" "$arch" "$cache/glibc-$arch/$arch-conda-linux-gnu/sysroot" \
            "$cache/$group"
        ;;
    packages)
        "$0" dist-x86_64 dist-aarch64
        debian git mmdebstrap qemu-user
        conda_environment old-tools gdb=8.3.1 libcurl=7.61.1
        conda_environment python-3.12 python=3.12
        as_root "$(dirname "$0")/rig/systemd_root.sh" "$cache/systemd-root"
        ;;
    nvcc)
        debian g++
        conda_environment nvcc cuda-nvcc-impl=12.9 cuda-cudart-static=12.9 cuda-cudart-dev=12.9
        ;;
    bench) debian bpftrace time ;;
    kernels)
        debian qemu-system-x86 qemu-system-arm gcc-aarch64-linux-gnu g++-aarch64-linux-gnu e2fsprogs
        printf '%s\n' amd64 arm64 | as_root xargs -P 2 -I ARCH "$(dirname "$0")/kernels/unpack.sh" ARCH "$cache/guest-ARCH"
        ;;
    new-qemu) as_root "$(dirname "$0")/kernels/unpack_qemu.sh" "$cache/qemu" ;;
    *)
        echo "unknown group: $group" >&2
        exit 2
        ;;
    esac
done
