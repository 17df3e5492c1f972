# Sourced by run: the images at work. No pod has a network beyond its own loopback.
# shellcheck disable=SC2154

locked_down=(--pull=never --read-only --read-only-tmpfs=false --cap-drop=ALL
    --security-opt no-new-privileges)
profiled=(--user 1000:1000 -v shared:/smolder:ro -e LD_PRELOAD=/smolder/\$LIB/libsmolder.so
    -e SMOLDER_SIDECAR=/smolder/socket)

# Sets `in_network` to a prefix that runs a command in the container's network, and starts the
# stand-in for Pyroscope there.
start_server_beside() {
    in_network=(nsenter "--net=/proc/$(podman inspect --format '{{.State.Pid}}' "$1")/ns/net")
    "${in_network[@]}" "$standin" --port 4040 >"$work/pushes" 2>&1 &
    started+=($!)
}

stop_server() {
    kill "${started[-1]}"
    wait "${started[-1]}" || fail "the server would have lost data: $(cat "$work/pushes")"
    unset 'started[-1]'
}

sidecar_page() {
    "${in_network[@]}" curl --silent --show-error --fail --noproxy '*' "http://127.0.0.1:9464/$1"
}

serves_clients() {
    grep -x "smolder_clients $1" <<<"$(sidecar_page metrics)"
}

await_heap_push() {
    await "a heap profile with \"$1\"" grep -E "inuse_space:[a-z:]+ [1-9][0-9]* .*$1" "$work/pushes"
}

# expect_leak SERVICE: the sidecar could name the leak only from files that the program sent it.
expect_leak() {
    expect "$("$smolder" report "$work/profiles" --run all --process "$1")" \
        'place_order +/src/examples/leaky-service.c:[0-9]+'
}

start_pod() {
    rm -rf "$work/profiles"
    install -d -m 777 "$work/profiles"
    quietly podman pod create --name pod --network=none --share net,ipc,uts
    quietly podman run --rm "${locked_down[@]}" --network=none -v shared:/smolder \
        --entrypoint smolder-copy-library smolder:0.2.0 /smolder
    quietly podman create --name sidecar --pod pod "${locked_down[@]}" -v shared:/smolder \
        -v "$work/profiles:/profiles" smolder:0.2.0 sidecar --socket /smolder/socket \
        --output /profiles --server http://127.0.0.1:4040 --metrics 127.0.0.1:9464 "$@"
}

start_sidecar() {
    quietly podman start sidecar
    start_server_beside "$(podman pod inspect --format '{{.InfraContainerID}}' pod)"
    await "the sidecar's health check" sidecar_page healthz
}

stop_pod() {
    quietly podman stop --time 60 sidecar
    expect "$(podman inspect --format '{{.State.ExitCode}}' sidecar)" '^0$'
    stop_server
    quietly podman pod rm --force --time 0 pod
    quietly podman volume rm shared
}

test_locked_down_pod() {
    say "a locked-down pod: a late sidecar, a restart, and SIGKILL"
    start_pod --interval 1s --label pod=test
    quietly podman run -d --name service --pod pod "${locked_down[@]}" "${profiled[@]}" \
        -e SMOLDER_SAMPLE_BYTES=16KiB leaky-service:0.2.0
    start_sidecar
    local status
    status=$(cat "/proc/$(podman inspect --format '{{.State.Pid}}' sidecar)/status")
    expect "$status" '^Uid:\s+65532\s'
    expect "$status" '^NSpid:.*\s1$'
    expect "$status" '^CapEff:\s+0+$'
    expect "$status" '^Seccomp:\s+2$'
    await_heap_push 'pod=test,.*service_name=leaky-service'
    expect "$(cat "/proc/$(podman inspect --format '{{.State.Pid}}' service)/status")" '^Threads:\s+1$'

    quietly podman kill sidecar
    quietly podman wait sidecar
    rm -f "$work"/profiles/*
    quietly podman start sidecar
    await "the program to reconnect" serves_clients 1
    quietly podman kill service
    await "the program to be found dead" serves_clients 0
    stop_pod
    expect_leak leaky-service
}

test_program_without_shell() {
    say "a program with no shell and no libunwind, and the path of release 0.1, until it runs out of memory"
    start_pod --interval 30m
    start_sidecar
    local status=0
    podman run --pod pod "${locked_down[@]}" "${profiled[@]}" --memory 24m --memory-swap 24m \
        -e LD_PRELOAD=/smolder/libsmolder.so \
        -e PYROSCOPE_APPLICATION_NAME=bare bare >"$work/bare.log" 2>&1 || status=$?
    ((status == 137)) || fail "it was not killed, but gave $status: $(cat "$work/bare.log")"
    await_heap_push service_name=bare
    stop_pod
    expect_leak bare
}

# run_alone NAME: runs $work/NAME/program, in a container that has only that folder.
run_alone() {
    podman run --pod pod "${locked_down[@]}" "${profiled[@]}" -e "PYROSCOPE_APPLICATION_NAME=$1" \
        -e SMOLDER_SAMPLE_BYTES=16KiB --rootfs "$work/$1" /program 2>&1
}

test_other_libcs() {
    say "images with musl and with the oldest glibc"
    start_pod --interval 30m
    start_sidecar
    install -D "$build/tests/bin/attach_musl" "$work/musl/program"
    cp -L --parents /lib/ld-musl-*.so.1 "$work/musl"
    local output
    output=$(run_alone musl) || true
    [[ $output == ready ]] || fail "the musl program was harmed: $output"
    await "the sidecar to name the musl program" \
        sh -c 'podman logs sidecar 2>&1 | grep "/program is built for musl"'

    mkdir -p "$work/old/lib64"
    ln -s lib64 "$work/old/lib" # where arm64 has its loader
    cp -a "$(work=$build/portable sysroot "$glibc_floor")"/lib64/*.so* "$work/old/lib64"
    podman run --rm --pull=never --network=none leaky-service:0.2.0 cat /usr/local/bin/leaky-service |
        install /dev/stdin "$work/old/program"
    quietly run_alone old
    await_heap_push service_name=old
    stop_pod
    expect_leak old
}

test_launcher_as_process_one() {
    say "the launcher as process 1"
    # shellcheck disable=SC2016
    local script='trap "exit 7" TERM
        orphan=$(sleep 0 >/dev/null & echo $!)
        while [ -e "/proc/$orphan" ]; do sleep 0.1; done
        echo reaped
        sleep 1000 & wait'
    quietly podman run -d --name launcher "${locked_down[@]}" --network=none \
        -v "$work/profiles:/profiles" smolder:0.2.0 run --output /profiles --sample-bytes 1 \
        --name shell -- sh -c "$script"
    await "the orphan to be reaped" sh -c 'podman logs launcher | grep reaped'
    quietly podman stop --time 60 launcher
    expect "$(podman inspect --format '{{.State.ExitCode}}' launcher)" '^7$'
    expect "$(podman logs launcher 2>&1)" '^smolder: flame graph: /profiles/'
    quietly podman rm launcher
}

test_kubernetes_manifest() {
    say "the Kubernetes manifest, under podman"
    # Podman 4.3 knows no namespace and expands no variables. It would also publish the port,
    # restart the init container for ever, and need systemd for the probes. It has no native
    # sidecars, so ours becomes an ordinary container.
    # shellcheck disable=SC2016
    sed -e 's|http://pyroscope.monitoring:4040|http://127.0.0.1:4040|' -e '/ports:/,+1d' \
        -e 's|\(image: \)\(.*\)|\1localhost/\2|' -e 's|$(POD)|one|; s|$(NAMESPACE)|shop|' \
        -e 's|enableServiceLinks: false|restartPolicy: Never|' -e '/livenessProbe:/,+2d' \
        -e '/startupProbe:/,+3d' -e '/restartPolicy: Always/d' -e '/^      containers:/d' \
        -e '/^      initContainers:/,$s|^        - name: smolder$|      containers:\n&|' \
        -e 's|valueFrom:.*|value: unused|' "$root/docker/kubernetes.yaml" >"$work/kubernetes.yaml"
    quietly podman kube play --network=none "$work/kubernetes.yaml"
    start_server_beside "$(podman ps --quiet --filter 'name=-smolder$')"
    await_heap_push 'namespace=shop,pod=one,.*service_name=leaky-service'
    expect "$(sidecar_page healthz)" '^ok$'
    quietly podman exec "$(podman ps --quiet --filter 'name=-smolder$')" test -S /smolder/socket
    stop_server
    quietly podman pod rm --all --force --time 0
}

test_compose_services() {
    ((${#compose[@]})) || return 0
    say "our three Compose services, under podman"
    cat >"$work/offline.yaml" <<END
services:
  library: {image: "localhost/smolder:0.2.0"}
  leaky-service: {image: "localhost/leaky-service:0.2.0"}
  sidecar:
    image: localhost/smolder:0.2.0
    network_mode: none
    ports: !reset []
    depends_on: !reset []
    environment: {PYROSCOPE_SERVER_ADDRESS: "http://127.0.0.1:4040"}
END
    podman system service --time 0 "unix://$work/podman.socket" 2>"$work/service.log" &
    started+=($!)
    await "podman's socket" test -S "$work/podman.socket"
    quietly env DOCKER_HOST="unix://$work/podman.socket" "${compose[@]}" \
        -f "$root/docker/compose.yaml" -f "$work/offline.yaml" up -d --no-build --pull never \
        leaky-service
    start_server_beside smolder-sidecar-1
    await_heap_push service_name=leaky-service
    stop_server
}
