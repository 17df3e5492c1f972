# Builds libraries against the old glibc, from this system's source packages. To be sourced.

# Each brings only what smolder uses.
declare -A configure_options=(
    [elfutils]='--disable-debuginfod --enable-libdebuginfod=dummy --disable-demangler --disable-nls
        --without-bzlib'
    [libmicrohttpd]='--disable-https --disable-doc --disable-examples --disable-curl --disable-static'
    [libunwind]='--disable-coredump --disable-setjmp --disable-zlibdebuginfo --disable-documentation
        --disable-tests --disable-static'
    [protobuf-c]='--disable-protoc --disable-static'
)

# download_sources FOLDER NAME...: with lists of its own, so it needs no root and no "deb-src" line.
download_sources() (
    mkdir -p "$1"/apt/{parts,lists/partial,cache}
    cd "$1" || return
    shift
    for file in /etc/apt/sources.list /etc/apt/sources.list.d/*.{list,sources}; do
        [[ ! -e $file ]] ||
            sed -E 's/^deb\s/deb-src /; s/^Types:.*/Types: deb-src/' "$file" >"apt/parts/${file##*/}"
    done
    apt=(apt-get -o Dir::Etc::sourcelist=- -o "Dir::Etc::sourceparts=$PWD/apt/parts"
        -o "Dir::State::lists=$PWD/apt/lists" -o "Dir::Cache=$PWD/apt/cache")
    # Another maker's repository may have no sources, which is no reason to stop.
    "${apt[@]}" update
    "${apt[@]}" source --only-source "$@"
)

# elfutils has no option for this, and some of its tools need a C++ compiler.
leave_out_tools() {
    [[ $1 != elfutils ]] || echo 'all install:' | tee src/Makefile >tests/Makefile
}

# build_source FOLDER NAME PREFIX SYSROOT: what bundle.py needs to credit it goes to PREFIX/credits.
build_source() (
    name=$2 prefix=$3 old=$4 credits=$3/credits/$2
    cd "$1/$name"-*/ || return
    # shellcheck disable=SC2086 # a list of options
    PKG_CONFIG_LIBDIR=$prefix/lib/pkgconfig ./configure --prefix="$prefix" --libdir="$prefix/lib" \
        --disable-dependency-tracking ${configure_options[$name]} \
        CC="gcc --sysroot=$old -B$old/usr/lib64" CFLAGS='-O2 -Wno-error' CPPFLAGS="-I$prefix/include" \
        LDFLAGS="-L$old/lib64 -L$old/usr/lib64 -L$prefix/lib -Wl,-rpath-link,$prefix/lib" &&
        leave_out_tools "$name" && make --jobs "$(nproc)" && make install && mkdir -p "$credits" &&
        find . debian -maxdepth 1 \( -name 'COPYING*' -o -name LICENSE -o -name copyright \) \
            -exec cp {} "$credits" \; &&
        dpkg-parsechangelog --show-field Version >"$credits/version"
)

# from_source PREFIX SYSROOT NAME...: adds each to PREFIX, unless it is there.
from_source() {
    local prefix=$1 old=$2 folder=$1.sources log=$1.log name missing=()
    shift 2
    for name; do
        [[ -s $prefix/credits/$name/version ]] || missing+=("$name")
    done
    ((${#missing[@]})) || return 0
    rm -rf "$folder"
    download_sources "$folder" "${missing[@]}" >"$log" 2>&1 || {
        tail "$log" >&2
        echo "This needs apt and the source packages ${missing[*]}." >&2
        return 1
    }
    for name in "${missing[@]}"; do
        echo "building $name from its source package" >&2
        build_source "$folder" "$name" "$prefix" "$old" >"$log" 2>&1 || {
            tail -n 30 "$log" >&2
            return 1
        }
    done
    rm -r "$folder"
}
