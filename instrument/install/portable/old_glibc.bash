# Builds against glibc 2.28 and conda-forge's libraries, which need no newer one. To be sourced, with
# $root the repository and $work a folder for it all.
# shellcheck disable=SC2154

glibc_floor=2.28
machine=$(uname -m)

# shellcheck source=instrument/install/portable/from_source.bash
source "$(dirname "${BASH_SOURCE[0]}")/from_source.bash"

have_micromamba() {
    command -v micromamba >/dev/null && return
    echo "This needs micromamba, which fetches an old glibc and libraries for it from conda-forge." \
        "It is one file; see \"Micromamba Installation\" in the mamba documentation, and put it" \
        "on the PATH." >&2
    return 1
}

# environment NAME PACKAGE...: makes $work/NAME, unless it was made from the same list. Paths that
# are built into the libraries lead to a folder that only root can make.
environment() {
    local folder=$work/$1
    shift
    [[ -e $folder/wanted && $(<"$folder/wanted") == "$*" ]] && return
    rm -rf "$folder"
    mkdir -p "$work"
    CONDA_OVERRIDE_GLIBC=$glibc_floor micromamba create --yes --prefix "$folder" \
        --relocate-prefix /opt/smolder --override-channels --channel conda-forge "$@" >"$folder.log" 2>&1 || {
        tail "$folder.log" >&2
        return 1
    }
    sed -i "s|/opt/smolder|$folder|g" "$folder"/lib/pkgconfig/*.pc 2>/dev/null || true
    echo "$*" >"$folder/wanted"
}

# sysroot VERSION: prints the root of that glibc.
sysroot() {
    environment "glibc-$1" "sysroot_linux-${machine/x86_/}=$1"
    echo "$work/glibc-$1/$machine-conda-linux-gnu/sysroot"
}

# get_libraries SYSROOT: into $work/libraries. For arm64, not every mirror of conda-forge has them all.
get_libraries() {
    local common=(libcurl zlib liblzma-devel zstd) rare=(libunwind elfutils protobuf-c libmicrohttpd)
    if [[ $machine == x86_64 ]]; then
        environment libraries "${common[@]}" "${rare[@]}"
    else
        environment libraries "${common[@]}" && from_source "$work/libraries" "$1" "${rare[@]}"
    fi
}

# configure PROGRAM_LINK_FLAGS [CMAKE OPTIONS]: of $work/product.
configure() {
    local libraries=$work/libraries program_flags=$1 old triplet name
    shift
    old=$(sysroot "$glibc_floor")
    get_libraries "$old"
    triplet=$(gcc -dumpmachine)
    # The old kernel headers lack calls that are tried at run time.
    mkdir -p "$work/include"
    for name in linux asm-generic "$triplet/asm" libiberty Zydis Zycore cjson; do
        [[ ! -d /usr/include/$name ]] || ln -sfn "/usr/include/$name" "$work/include/"
    done
    local linking="-L$old/lib64 -L$old/usr/lib64 -L$libraries/lib -Wl,-rpath-link,$libraries/lib"
    linking+=" -Wl,--disable-new-dtags"
    local compiling="-B$old/usr/lib64 -isystem $work/include -isystem $libraries/include"
    PKG_CONFIG_LIBDIR=$libraries/lib/pkgconfig:$work/test-libraries/lib/pkgconfig PKG_CONFIG_SYSROOT_DIR=/ \
        cmake -S "$root" -B "$work/product" -G Ninja --log-level=WARNING --no-warn-unused-cli \
        -DCMAKE_SYSROOT="$old" -DCMAKE_PREFIX_PATH="$libraries;$work/test-libraries" \
        -DCMAKE_INSTALL_LIBDIR=lib \
        -DCMAKE_C_FLAGS="$compiling" -DCMAKE_{SHARED,MODULE}_LINKER_FLAGS="$linking" \
        -DCMAKE_CXX_FLAGS="$compiling -include $root/tests/platforms/clock_waits.h" \
        -DCMAKE_EXE_LINKER_FLAGS="$linking $program_flags" \
        -Dzydis_DIR="/usr/lib/$triplet/cmake/zydis" -DZycore_DIR="/usr/lib/$triplet/cmake/zycore" \
        -DIBERTY_INCLUDE_DIR="$work/include/libiberty" \
        -DIBERTY_LIBRARY="/usr/lib/$triplet/libiberty.a" "$@" >&2
}
