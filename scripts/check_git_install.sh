#!/usr/bin/env bash
# Installs thorq from the git URL $1 into an empty folder, and runs a gang on a local cluster with only that.
set -euo pipefail

dir=$(mktemp -d)
trap '[ -z "${cluster:-}" ] || { kill "$cluster"; wait "$cluster" || true; }; rm -rf "$dir"' EXIT
cd "$dir"
# One build folder for all five packages, or each would build the same dependencies again.
cargo install --locked --git "$1" --root "$dir" --target-dir "${CARGO_TARGET_DIR:-$dir/target}" \
  thorq thorq-operator thorq-extender thorq-accounting thorq-e2e

export KUBECONFIG=$dir/cluster/kubeconfig KUBECACHEDIR=$dir/cache PATH=$dir/bin:$dir/cluster/bin:$PATH
thorq-local --dir "$dir/cluster" --nodes 2 &
cluster=$!
until [ -e "$KUBECONFIG" ]; do
  kill -0 "$cluster"
  sleep 0.2
done
kubectl apply --filename - <<EOT
{"apiVersion": "thorq.dev/v1alpha1", "kind": "ThorQueue", "metadata": {"name": "small"},
 "spec": {"workers": 4, "worker": {"cpus": 4, "memory": "4Gi"}}}
EOT
kubectl wait thorqueue/small --for condition=Ready
timeout 120 kubectl thorq submit --name gang --queue small --pods 4 --image busybox --wait -- sleep 2
thorq advice gang --wait --timeout 1m
thorq jobs | tee /dev/stderr | grep -q 'gang .* succeeded'
echo "e2e-git passed"
