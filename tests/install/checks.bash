# What a user does with an installed smolder. Sourced here and by tests/packages, whose containers
# have little but bash. The caller sets `work` to a scratch folder, and has `smolder` in its PATH.
# shellcheck disable=SC2154

consumer=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)/consumer
unset "${!SMOLDER_@}" "${!PYROSCOPE_@}" LD_PRELOAD LD_LIBRARY_PATH DESTDIR

fail() {
    echo "FAILED: $*" >&2
    exit 1
}

# quietly COMMAND...: shows the output only if it fails.
quietly() {
    local output
    output=$("$@" 2>&1) || fail "$*:"$'\n'"$(tail -n 40 <<<"$output")"
}

# expect TEXT PATTERN
expect() {
    grep -Eq -- "$2" <<<"$1" || fail "\"$2\" is missing from:"$'\n'"$1"
}

# expect_profiled COMMAND...: the command runs consumer/program.c. Reaching main shows that the
# stack was unwound.
expect_profiled() {
    local profiles
    profiles=$(mktemp -d -p "$work")
    SMOLDER_OUTPUT=$profiles SMOLDER_EXIT_TIMEOUT=2m quietly "$@"
    expect "$(smolder report "$profiles" --type inuse_space --format folded)" \
        'main;hold_memory.* 67108864$'
}

# expect_whole_tree PREFIX PROGRAM: the command finds the library, and the library its agent.
expect_whole_tree() {
    local links
    links=$(mktemp -d -p "$work")
    ln -s "$1/bin/smolder" "$(find "$1"/lib* -name libsmolder.so -print -quit)" "$links"
    expect_profiled "$1/bin/smolder" run -- "$2"
    expect_profiled "$links/smolder" run -- "$2"
    expect_profiled env LD_PRELOAD="$links/libsmolder.so" "$2"
}

expect_pkg_config_works() {
    # shellcheck disable=SC2046
    quietly "${CC-cc}" -Wl,--as-needed -include smolder.h "$consumer/program.c" \
        -o "$work/linked" $(pkg-config --cflags --libs smolder)
    expect_profiled "$work/linked"
}

# expect_cmake_project_works FOLDER [CMAKE OPTIONS]
expect_cmake_project_works() {
    mkdir -p "$1"
    cp -r "$consumer" "$1/source"
    quietly cmake -S "$1/source" -B "$1/build" "${@:2}"
    quietly cmake --build "$1/build" --parallel "$(nproc)"
    expect_profiled "$1/build/program"
}
