#!/bin/sh
# Installs the Debian or Ubuntu packages that are missing. Usage: system-packages.sh run|test
set -eu

python=${PYTHON:-python3}
missing=""
need() { command -v "$1" >/dev/null 2>&1 || missing="$missing $2"; }
python_has() { "$python" -c "$1" >/dev/null 2>&1 || missing="$missing $2"; }

need "$python" python3
python_has "import ensurepip, venv" python3-venv
python_has "import os, sysconfig; os.stat(sysconfig.get_path('include') + '/Python.h')" python3-dev
need g++ g++
need verilator verilator
need riscv64-unknown-elf-gcc gcc-riscv64-unknown-elf
need yosys yosys
if [ "$1" = test ]; then
    need git git
    need tclsh tcl
    riscv64-unknown-elf-gcc -print-file-name=picolibc.specs 2>/dev/null | grep -q ^/ ||
        missing="$missing picolibc-riscv64-unknown-elf"
    need arm-none-eabi-gcc gcc-arm-none-eabi
    arm-none-eabi-gcc -print-file-name=nano.specs 2>/dev/null | grep -q ^/ ||
        missing="$missing libnewlib-arm-none-eabi"
    need iverilog iverilog
    need vcd2fst gtkwave
    need qemu-riscv32 qemu-user
    [ "$(uname -m)" = aarch64 ] || need aarch64-linux-gnu-g++ g++-aarch64-linux-gnu
    [ "$(uname -m)" != x86_64 ] || need bochs "bochs bochs-term bochsbios vgabios" # it runs AVX-512 code
    # Ubuntu's is a snap, which a container cannot install. The browser tests skip without it.
    grep -qs '^ID=ubuntu' /etc/os-release || need chromium chromium
fi

if [ -n "$missing" ]; then
    sudo=""
    [ "$(id -u)" = 0 ] || sudo=sudo
    echo "Installing:$missing"
    # shellcheck disable=SC2086
    if ! { command -v apt-get >/dev/null && $sudo apt-get update -qq &&
        $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing; }; then
        echo "error: could not install system packages. As root, on Debian or Ubuntu, run:" >&2
        echo "    apt-get install$missing" >&2
        exit 3
    fi
fi

if ! "$python" -c "import sys; sys.exit(sys.version_info < (3, 11))"; then
    echo "error: slhlab needs Python 3.11 or later (Debian 12, Ubuntu 24.04)." >&2
    echo "Install one, and name it: make setup PYTHON=python3.11" >&2
    exit 3
fi
