#!/usr/bin/env bash
# The first process in the namespaces that run.sh makes. When it ends, so does all that it started.
set -euo pipefail
root=$(realpath "$(dirname "$0")/../..")
# shellcheck source=scripts/node/cluster.sh
source "$root/scripts/node/cluster.sh"
cd "$DIR"
[ $$ = 1 ] || { echo "run make e2e-node" >&2 && exit 1; }

report_failure() {
  kubectl get nodes,pods,events --all-namespaces | tail -n 40 | cut -c -250 || true
  kubectl -n thorq-system logs --selector app.kubernetes.io/name=thorq --all-containers --tail 8 --prefix || true
  tail -n 8 containerd.log kubelet.log kube-proxy.log | cut -c -400
}
trap '[ $? = 0 ] || report_failure >&2' EXIT

# Takes a tag, a command and files. The loader and the C library come along, which kube-scheduler needs.
load() {
  mapfile -t libraries < <(ldd /bin/sh | grep -o '/[^ ]*' | sed 's/.*/&=&/')
  python3 "$root/scripts/pack_image.py" --tag "$1" --command "$2" --output image.tar "${@:3}" "${libraries[@]}"
  ctr --namespace k8s.io images import image.tar >/dev/null
}

# Takes a name, an image and a command.
submit() {
  kubectl apply --filename - <<EOT
{"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "$1", "labels": {"thorq.dev/queue": "large"}},
 "spec": {"backoffLimit": 0, "template": {"spec": {"restartPolicy": "Never",
   "containers": [{"name": "main", "image": "$2", "command": $3}]}}}}
EOT
}

# Takes a job, and the source that its advice must have. Its work holds 100 MiB.
is_advised() {
  ./thorq advice "$1" --wait --timeout 4m --output json | tee --append /dev/stderr | python3 -c '
import json, sys
advice = json.load(sys.stdin)
assert (advice["source"], advice["recommended"]) == (sys.argv[1], "small"), advice["reason"]
assert 100 <= advice["peakMemory"]["bytes"] / 2**20 < 130' "$2"
}

isolate
start_control_plane >/dev/null
start_node
# From here on, all of thorq comes from the release's files, as it would for a user who has downloaded them.
cp "$RELEASE"/* .
sha256sum --check SHA256SUMS
tar --extract --file thorq-*-linux-amd64.tar.gz
mkdir plugins-of-kubectl
tar --extract --file kubectl-thorq-*-linux-amd64.tar.gz --directory plugins-of-kubectl
PATH=$PATH:$DIR/plugins-of-kubectl
load local.test/busybox:1 "busybox sleep 86400" "$(command -v busybox)" thorq-measure
load "registry.k8s.io/kube-scheduler:$(kube-scheduler --version | grep -o 'v[0-9.]*')" kube-scheduler "$(command -v kube-scheduler)"
ctr --namespace k8s.io images import --base-name docker.io/library/thorq thorq-*-image-amd64.tar
ctr --namespace k8s.io images list --quiet | grep '^thorq:' | while read -r name; do
  ctr --namespace k8s.io images tag "$name" "docker.io/library/$name"
done
wait_for kubectl wait node/node --for condition=Ready --timeout 1s

kubectl create namespace thorq-system
kubectl label namespace thorq-system pod-security.kubernetes.io/enforce=restricted
install --directory --mode 777 records
kubectl apply --filename - <<EOT
{"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "records"},
 "spec": {"capacity": {"storage": "10Gi"}, "accessModes": ["ReadWriteOnce"], "hostPath": {"path": "$DIR/records"}}}
EOT
helm install thorq thorq-*.tgz --namespace thorq-system --set accounting.enabled=true --wait --timeout 120s
kubectl -n thorq-system get pods
for size in "large 200m 1Gi" "small 100m 256Mi"; do
  read -r name cpus memory <<<"$size"
  kubectl apply --filename - <<EOT
{"apiVersion": "thorq.dev/v1alpha1", "kind": "ThorQueue", "metadata": {"name": "$name"},
 "spec": {"workers": 1, "worker": {"cpus": "$cpus", "memory": "$memory"}}}
EOT
done
hold() { echo "\"busybox\", \"sh\", \"-c\", \"busybox dd if=/dev/zero bs=100M count=1 | busybox sleep $1\""; }
wait_for submit sampled local.test/busybox:1 "[$(hold 80)]"
submit measured local.test/busybox:1 "[\"thorq-measure\", \"--\", $(hold 20)]"
is_advised measured termination-message
for _ in $(seq 10); do ./thorq queue | grep 'sampled .* running'; done
kubectl get pods --selector job-name=measured --output 'jsonpath={..terminated.message}' | grep '"measuredBy":"cgroup"'

echo "Deleting both leaders' pods, which the standbys must take over from"
for lease in thorq-operator thorq-scheduler; do
  holder=$(kubectl -n thorq-system get lease "$lease" --output 'jsonpath={.spec.holderIdentity}')
  kubectl -n thorq-system delete pod "${holder%%_*}" --wait=false
done
is_advised sampled samples
submit afterwards local.test/busybox:1 '["busybox", "true"]'
kubectl wait job/afterwards --for condition=Complete --timeout 90s
kubectl thorq submit --queue small --image local.test/busybox:1 --wait -- busybox echo hello | grep hello
./thorq jobs | tee /dev/stderr | grep -q 'afterwards .* succeeded'
echo "e2e-node passed"
