#!/usr/bin/env bash
# Installs the release in the folder $1 on a real kubelet and containerd, and checks that a real
# container is scheduled, sampled, advised and recorded. It all happens in new network, process, mount, cgroup,
# IPC and host-name namespaces, and ends with them. It needs root, and cgroup v1 on the host.
set -euo pipefail
here=$(dirname "$(realpath "$0")")

for program in containerd runc iptables ip busybox openssl /usr/lib/cni/bridge; do
  if ! command -v "$program" >/dev/null; then
    echo "$program is missing; on Debian: apt-get install containerd runc containernetworking-plugins iptables iproute2 busybox-static openssl" >&2
    exit 1
  fi
done
if [ "$(id -u)" != 0 ] || [ ! -d /sys/fs/cgroup/memory ]; then
  echo "this needs root, and the cgroup v1 hierarchies" >&2
  exit 1
fi
PATH=$(python3 "$here/../fetch_tools.py" control-plane):$(python3 "$here/../fetch_tools.py" node):$PATH
DIR=$(mktemp -d --tmpdir thorq-node.XXXXXX)
RELEASE=$(realpath "$1")
export PATH DIR RELEASE

# A cgroup of its own in each hierarchy, under the present one, so that all that the kubelet makes is
# within it and can be removed.
cgroups=()
while IFS=: read -r _ controllers path; do
  [ -z "$controllers" ] || cgroups+=("/sys/fs/cgroup/${controllers#name=}${path%/}/$(basename "$DIR")")
done </proc/self/cgroup
# shellcheck disable=SC2329 # The trap calls it.
clean_up() {
  # unshare takes the namespaces' first process with it, and that takes the rest.
  [ -z "${cluster:-}" ] || kill -KILL "$cluster" 2>/dev/null || true
  for _ in $(seq 20); do
    find "${cgroups[@]}" -depth -type d -delete 2>/dev/null || true
    [ -n "$(find "${cgroups[@]}" -maxdepth 0 2>/dev/null)" ] || break
    sleep 0.5
  done
  rm -rf "$DIR"
}
trap clean_up EXIT
mkdir "${cgroups[@]}"
(
  for cgroup in "${cgroups[@]}"; do
    if [ -f "$cgroup/cpuset.cpus" ]; then
      cp "$cgroup"/../cpuset.{cpus,mems} "$cgroup"
    fi
    echo "$BASHPID" >"$cgroup/cgroup.procs"
  done
  exec unshare --net --pid --mount --cgroup --ipc --uts --fork --kill-child --mount-proc "$here/check.sh"
) &
cluster=$!
status=0
wait "$cluster" || status=$?
cluster=
exit "$status"
