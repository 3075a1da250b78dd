#!/usr/bin/env bash
# Shows a backfill, a priority change, a recommendation and a report on a local cluster. Takes thorq-local's path.
set -euo pipefail

dir=$(mktemp -d)
programs=$(dirname "$(realpath "$1")")
"$1" --dir "$dir" --nodes 2 >/dev/null &
cluster=$!
trap 'kill "$cluster" 2>/dev/null; wait "$cluster" || true; rm -rf "$dir"' EXIT
cd "$(dirname "$0")/.."

say() { printf '\n== %s\n' "$*"; }
kubectl() { "$dir/bin/kubectl" --kubeconfig "$dir/kubeconfig" --cache-dir "$dir/cache" "$@"; }
show() {
  echo "\$ kubectl $*"
  kubectl "$@"
}
thorq() {
  printf '\n$ thorq %s\n' "$*"
  "$programs/thorq" --kubeconfig "$dir/kubeconfig" "$@"
}
pods() { kubectl get pods -o 'custom-columns=JOB:.metadata.labels.job-name,PRIORITY:.metadata.labels.thorq\.dev/priority,PHASE:.status.phase,NODE:.spec.nodeName'; }

# event JOB REASON WORDS: waits for such an event, and prints it.
event() {
  local messages
  for _ in $(seq 150); do
    messages=$(kubectl get events --field-selector "involvedObject.name=$1,reason=$2" \
      -o 'jsonpath={range .items[*]}{.message}{"\n"}{end}')
    if message=$(grep -m1 "$3" <<<"$messages"); then
      echo "job/$1: $2: $message"
      return
    fi
    sleep 0.2
  done
  echo "job/$1 did not get the event $2 with \"$3\"" >&2
  return 1
}

say "Starting a real control plane, with two simulated 8-CPU nodes"
until [ -e "$dir/kubeconfig" ]; do
  kill -0 "$cluster" 2>/dev/null || exit 1
  sleep 0.2
done
show apply -f examples/queues.yaml

say "Backfill: two jobs run, and a gang waits for both nodes"
show apply -f examples/jobs/running.yaml
event etl-2 Started "in order"
show apply -f examples/jobs/gang.yaml
event gang Waiting reservation
show apply -f examples/jobs/small.yaml
event short Started backfilled
event long Waiting ahead
thorq queue
thorq why long

say "Priority: raising the long job puts it ahead of the gang"
show label job long thorq.dev/priority=high --overwrite
event long TaskPriorityChanged high
event long Started "in order"
pods

say "Advice: a job on thor40 ends, and is told which queue would have been cheapest"
show apply -f examples/jobs/advice.yaml
show wait job/report '--for=jsonpath={.metadata.annotations.thorq\.dev/recommendation}' --timeout=30s
kubectl get job/report -o 'custom-columns=JOB:.metadata.name,COST:.metadata.annotations.thorq\.dev/cost,RECOMMENDED:.metadata.annotations.thorq\.dev/recommended-queue,ITS COST:.metadata.annotations.thorq\.dev/recommended-cost'
event report QueueRecommended thor20

say "The gang starts whole once both nodes are free"
event gang Started "in order"
pods

say "Accounting: a job's record outlives it, and the report adds up what all have cost so far"
show delete job report
thorq jobs
thorq report --by queue
