#!/usr/bin/env bash
# What a sidecar costs with 10 and with 100 workers of one binary, uploading to the stand-in.
# Each worker takes 100 heap samples and 100 wall samples a second.
# Usage: tests/sidecar/measure.sh BUILD [SECONDS]
set -euo pipefail

build=$(cd "${1:?Usage: tests/sidecar/measure.sh BUILD [SECONDS]}" && pwd)
seconds=${2-60}
work=$(mktemp -d)
mkfifo "$work/server"
"$build/tests/bin/standin" >"$work/server" &
server=$!
trap 'kill "$server" ${sidecar-}; rm -rf "$work"' EXIT
exec 3<"$work/server"
read -r url <&3
cat <&3 >/dev/null &

figures() {
    curl --silent --noproxy '*' http://127.0.0.1:19464/metrics >"$work/metrics"
    awk '/^smolder_samples_total/ { printf "%s ", $2 }' "$work/metrics"
    cat "/proc/$sidecar"/task/*/schedstat | awk '{ ns += $1 } END { printf "%.0f\n", ns }'
}

for workers in 10 100; do
    "$build/bin/smolder" sidecar --socket "$work/socket" --server "$url" --metrics 127.0.0.1:19464 &
    sidecar=$!
    sleep $((seconds + 25)) | LD_PRELOAD=$build/lib/libsmolder.so SMOLDER_SIDECAR=$work/socket \
        SMOLDER_PROFILES=memory,cpu,wall "$build/tests/bin/sidecar_service" crowd "$workers" &
    sleep 20 # past the first interval, in which the symbols are read
    before=$(figures)
    sleep "$seconds"
    echo "$before $(figures) $(awk '/^VmHWM/ { print $2 }' "/proc/$sidecar/status")" |
        awk -v workers="$workers" -v seconds="$seconds" '{
            printf "%d workers, each with %.0f heap and %.0f time samples a second: ", workers,
                ($4 - $1) / workers / seconds, ($5 - $2) / workers / seconds
            printf "%.2f%% of a core, %.0f MB at most\n", ($6 - $3) / seconds / 1e7, $7 * 1024 / 1e6
        }'
    wait $!
    kill "$sidecar"
    wait "$sidecar"
    unset sidecar
done
