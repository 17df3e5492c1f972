#!/usr/bin/env bash
# The part of run that happens in a clean container, as root. Usage: inside.sh FUNCTION [SERVER]
set -euo pipefail

server=${2-}
work=$(mktemp -d)
cd "$work"
# shellcheck source=tests/install/checks.bash
source /tests/install/checks.bash

apt_install() {
    DEBIAN_FRONTEND=noninteractive quietly apt-get install -y --no-install-recommends "$@"
}

# do_main_job LIBRARY: before any compiler is installed, as that could bring a missing library.
do_main_job() {
    LD_PRELOAD=$1 PYROSCOPE_SERVER_ADDRESS=$server PYROSCOPE_APPLICATION_NAME=packaged \
        SMOLDER_EXIT_TIMEOUT=2m quietly /shared/program
    expect_profiled env LD_PRELOAD="$1" /shared/program
    expect "$(smolder run -- /shared/program 2>&1)" hold_memory
    expect "$(smolder report --format folded)" 'main;hold_memory'
}

build_programs() {
    apt_install g++ make cmake pkg-config
    expect_pkg_config_works
    expect_cmake_project_works "$work/project" "$@"
}

use_deb() {
    apt_install /shared/packages/*.deb
    expect "$(ldconfig -p)" libsmolder.so.0
    do_main_job libsmolder.so.0
    ls /usr/share/{man/man1/smolder.1.gz,man/man3/smolder.3.gz,zsh/vendor-completions/_smolder} \
        /usr/share/bash-completion/completions/smolder >/dev/null
    build_programs
    [[ $(pkg-config --libs smolder) != *rpath* ]] || fail "smolder.pc adds a run path"
    quietly apt-get purge -y smolder
    [[ $(ldconfig -p) != *smolder* ]] || fail "the loader's cache still has the library"
    [[ -z $(find /usr -iname '*smolder*') ]] || fail "left behind: $(find /usr -iname '*smolder*')"
}

# The packages are those that docs/install.md names.
use_tarball() {
    apt_install libunwind8 libcurl4 libdw1 libprotobuf-c1
    tar -xf /shared/packages/*.tar.gz
    mv smolder-* /opt/smolder
    ln -s /opt/smolder/bin/smolder /usr/local/bin
    local library
    library=$(find /opt/smolder -name libsmolder.so)
    do_main_job "$library"
    expect_whole_tree /opt/smolder /shared/program
    PKG_CONFIG_PATH=${library%/*}/pkgconfig build_programs -DCMAKE_PREFIX_PATH=/opt/smolder
}

use_fresh_clone() {
    apt_install sudo
    rm -rf /var/lib/apt/lists/*
    useradd --create-home user
    echo 'user ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/user
    local said
    said=$(su - user -c 'tar -xf /shared/clone.tar --one-top-level && cd clone && ./dev run' 2>&1) ||
        fail "./dev run: $said"
    expect "$said" 'leaky-service\.c:[0-9]+'
}

quietly apt-get update
"$1"
