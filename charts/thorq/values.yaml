# The image that has thorq's programs on its PATH. `make image` builds it.
image:
  repository: thorq
  tag: ""  # If empty, the chart's appVersion.
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The address on which the webhook, the read-only API, the health probes and the metrics listen. Use "::" for
# IPv6. The extender's endpoints for kube-scheduler always listen on loopback, whatever this value is.
bindAddress: 0.0.0.0

# The operator serves the admission webhook and runs thorq's controllers.
operator:
  # Every replica serves the webhook. One replica at a time runs the controllers.
  replicas: 2
  webhookPort: 9443
  # The port for the health probes and the metrics.
  probePort: 8081
  # Set this only if the operator runs outside the cluster. It is the host name or address at which the API
  # server reaches the webhook. If empty, the API server uses the Service `thorq-webhook`.
  externalHost: ""
  # The user names under which Kubernetes' Job controller acts. thorq believes that a pod belongs to a Job
  # only if one of these users created the pod. The first name applies if kube-controller-manager runs with
  # `--use-service-account-credentials`, and the second applies if it does not.
  jobControllerUsers:
    - system:serviceaccount:kube-system:job-controller
    - system:kube-controller-manager
  # The user names under which the CronJob controller acts, with and without that flag. A Job that one of
  # these users creates needs no RBAC verb for its priority, since thorq checks the CronJob's author instead.
  cronJobControllerUsers:
    - system:serviceaccount:kube-system:cronjob-controller
    - system:kube-controller-manager
  resources:
    requests: {cpu: 100m, memory: 128Mi}

# The unmodified kube-scheduler that schedules thorq's pods. Each of its pods also runs thorq's extender.
scheduler:
  # One replica at a time is the leader, and the others stand by.
  replicas: 2
  image:
    repository: registry.k8s.io/kube-scheduler
    tag: ""  # If empty, the cluster's Kubernetes version.
  securePort: 10259
  # kube-scheduler's own limit on its requests to the API server: `qps` requests a second on average, and up
  # to `burst` requests at once.
  qps: 500
  burst: 1000
  resources:
    requests: {cpu: 100m, memory: 128Mi}

# The extender decides which jobs start, and on which nodes. It runs in kube-scheduler's pod.
extender:
  # The loopback port on which kube-scheduler calls the extender.
  port: 8888
  # The port for the health probes and the metrics.
  probePort: 8082
  resources:
    requests: {cpu: 100m, memory: 128Mi}

# The extender's read-only API, which `thorq queue`, `thorq why` and `thorq dashboard` use. The API gives out
# no names of jobs or of namespaces.
api:
  port: 8083
  # Set this to true only if the extender runs outside the cluster. The Services `thorq-api` and
  # `thorq-accounting` then get no selector, and you provide their endpoints.
  external: false
  # The RBAC subjects that may call the read-only API, through the API server's proxy.
  subjects:
    - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}

# Job kinds of other projects, such as JobSet and RayJob. The chart's `kinds.yaml` lists the built-in kinds,
# and docs/administrators/workload-kinds.md explains the two values below.
workloads:
  # For each kind, more user names under which that kind's controller acts. A `*` at the end of a name matches
  # any ending. For example:
  #   RayJob: ["system:serviceaccount:kuberay:kuberay-operator"]
  controllerUsers: {}
  # More kinds, in the same form as the entries of `kinds.yaml`. An entry that has the group and the resource
  # of a built-in kind replaces that kind.
  extra: []

# The format of thorq's logs: `json` or `text`.
logFormat: json
# How much thorq logs: `error`, `warn`, `info` or `debug`, or a filter in the syntax of `RUST_LOG`.
logLevel: info

# The webhook's TLS certificate. By default the operator creates the certificate, and renews it when two
# thirds of its lifetime have passed.
certificate:
  # How long a certificate that the operator creates is valid.
  lifetime: 365d
  certManager:
    # If true, cert-manager creates and renews the certificate in place of the operator.
    enabled: false
    # The cert-manager Issuer that signs the certificate. If empty, the chart sets up a CA of its own.
    issuerRef: {}

# Objects for the Prometheus operator. thorq serves its metrics on the probe ports whether or not you turn
# these on.
monitoring:
  # If true, the chart creates a ServiceMonitor for thorq's metrics.
  serviceMonitor: false
  # If true, the chart creates a PrometheusRule with thorq's alerts.
  alerts: false
  # More labels for those two objects, so that your Prometheus selects them.
  labels: {}

# To advise each job on its cheapest queue, the operator samples the job's use of memory, CPU and disk. It
# reads the statistics of the kubelets that run thorq's pods.
sampling:
  enabled: true
  # The time between two samples from one kubelet.
  interval: 15s
  # If true, the operator does not verify the kubelets' certificates, like metrics-server with
  # `--kubelet-insecure-tls`. Set it only if the cluster's CA has not signed those certificates. The operator
  # then sends its token to servers that it cannot verify.
  insecureTLS: false

# A JobProfile holds the last runs of one workload (a recurring job).
profiles:
  # thorq deletes a JobProfile this long after the last run of its workload.
  expireAfter: 90d

# Accounting keeps a record of every run of every job, for `thorq jobs` and `thorq report`.
# docs/users/accounting.md explains the records, and docs/administrators/database.md explains their storage.
accounting:
  enabled: false
  # thorq deletes a job's record this long after the job has ended.
  retention: 400d
  # The PersistentVolumeClaim on which SQLite keeps the records. Uninstalling thorq does not delete the claim.
  volume:
    size: 10Gi
    storageClassName: ""  # If empty, the cluster's default StorageClass.
    # If true, the volume stays mounted even when PostgreSQL is in use. Set it while you move the records from
    # SQLite to PostgreSQL.
    keepMounted: false
  # Keeps the records in PostgreSQL in place of SQLite.
  postgres:
    # The name of a Secret in thorq's namespace that holds the database's URL. If empty, thorq uses SQLite.
    secret: ""
    # The key in that Secret whose value is the URL, in the form `postgres://USER:PASSWORD@HOST/DATABASE`.
    key: url
  # How often accounting asks the extender for the expected starts of waiting jobs. `thorq report` compares
  # the expected starts with the real starts.
  planInterval: 30s
  # Either 1 or 0. Use 0 to stop accounting for a while, or to run it outside the cluster.
  replicas: 1
  # The port on which accounting answers the `thorq` command. The API server must be able to reach this port.
  port: 8084
  # The port for the health probes and the metrics.
  probePort: 8085
  resources:
    requests: {cpu: 100m, memory: 128Mi}

# How thorq counts each project's usage, for shares and guarantees.
shares:
  # The time over which a project's usage is averaged.
  window: 7d
  # Usage is counted in compute units. `cpu` is the number of units in one CPU. `accelerator` is the number of
  # units in one of any extended resource that has no weight of its own. To give a resource its own weight,
  # add its name here, such as `nvidia.com/gpu: 40`.
  weights:
    cpu: 1
    accelerator: 10

# The WorkerPool and the ProjectShare that are named `default`.
defaults:
  # If true, thorq creates each of the two if it is missing. You can then edit them: an upgrade does not
  # change them.
  create: true
  # The scheduling policy with which the WorkerPool `default` is created.
  policy: EASY_BACKFILL

# The next five values apply to thorq's own pods, and not to the pods of jobs.
nodeSelector: {}
tolerations: []
affinity: {}
podAnnotations: {}
# The PriorityClass of thorq's own pods. If they run on nodes that batch jobs fill, choose a class that can
# preempt other pods, such as `system-cluster-critical`.
priorityClassName: ""
