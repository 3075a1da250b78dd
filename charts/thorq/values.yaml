# The image with thorq's programs on its PATH.
image:
  repository: thorq
  tag: ""  # default: the chart's appVersion
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The address on which the webhook, the read-only API, the probes and the metrics listen; "::" for IPv6.
# The extender's verbs are always on loopback.
bindAddress: 0.0.0.0

operator:
  replicas: 2
  webhookPort: 9443
  probePort: 8081
  # For an operator that runs outside the cluster: the name or address at which the API server
  # reaches it. Default: the Service thorq-webhook.
  externalHost: ""
  # Who the Job controller is, with and without --use-service-account-credentials.
  jobControllerUsers:
    - system:serviceaccount:kube-system:job-controller
    - system:kube-controller-manager
  # The same for the CronJob controller, whose Jobs need no verb for their priority.
  cronJobControllerUsers:
    - system:serviceaccount:kube-system:cronjob-controller
    - system:kube-controller-manager
  resources:
    requests: {cpu: 100m, memory: 128Mi}

# An unmodified kube-scheduler. Its pod also runs the extender.
scheduler:
  replicas: 2
  image:
    repository: registry.k8s.io/kube-scheduler
    tag: ""  # default: the cluster's version
  securePort: 10259
  # kube-scheduler's own limit on API requests.
  qps: 500
  burst: 1000
  resources:
    requests: {cpu: 100m, memory: 128Mi}

extender:
  port: 8888
  probePort: 8082
  resources:
    requests: {cpu: 100m, memory: 128Mi}

# The read-only API behind thorq queue, why and dashboard. It holds no job's or namespace's name.
api:
  port: 8083
  # For an extender that runs outside the cluster: the Service thorq-api gets no selector.
  external: false
  # Who may ask it, through the API server.
  subjects:
    - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}

# Other projects' job kinds. kinds.yaml has the built-in ones, and docs/users/workloads.md explains both values.
workloads:
  # By kind, further users that its controller acts as, such as
  # RayJob: ["system:serviceaccount:kuberay:kuberay-operator"]. A * at the end stands for any ending.
  controllerUsers: {}
  # Further kinds, in the form of kinds.yaml. One with the group and resource of a built-in kind replaces it.
  extra: []

# json, or text.
logFormat: json
# error, warn, info or debug; or a filter as RUST_LOG takes it.
logLevel: info

# The webhook's certificate. The operator makes it, and renews it after two thirds of its lifetime.
certificate:
  lifetime: 365d
  # Leave that to cert-manager, with a CA of its own unless you name an Issuer.
  certManager:
    enabled: false
    issuerRef: {}

# For the Prometheus operator. The metrics are served on the probe ports in any case.
monitoring:
  serviceMonitor: false
  alerts: false
  labels: {}

# The operator reads the statistics of the kubelets that run thorq's pods, for the advice.
sampling:
  enabled: true
  interval: 15s
  # For kubelets whose certificates the cluster's CA has not signed, as metrics-server's
  # --kubelet-insecure-tls. The operator's token then goes to a server that it cannot verify.
  insecureTLS: false

profiles:
  # A JobProfile is deleted this long after its workload's last run.
  expireAfter: 90d

# A record of every run of every job, for thorq jobs and thorq report. docs/users/accounting.md explains it.
accounting:
  enabled: false
  # A job's record is deleted this long after its end.
  retention: 400d
  # Where SQLite keeps the records. The claim stays when thorq is uninstalled.
  volume:
    size: 10Gi
    storageClassName: ""  # default: the cluster's
    # Mount it beside PostgreSQL too, to move its records there.
    keepMounted: false
  # PostgreSQL instead: a Secret in thorq's namespace, and the key in it whose value is
  # postgres://USER:PASSWORD@HOST/DATABASE.
  postgres:
    secret: ""
    key: url
  # How often the planner is asked for the expected starts, which the report compares with the real ones.
  planInterval: 30s
  # 1; or 0 to stop it for a while, or to run it outside the cluster.
  replicas: 1
  port: 8084
  probePort: 8085
  resources:
    requests: {cpu: 100m, memory: 128Mi}

shares:
  # What projects' usage is averaged over.
  window: 7d
  # The compute units in a CPU, and in any extended resource that is not named here itself, as
  # nvidia.com/gpu could be.
  weights:
    cpu: 1
    accelerator: 10

# The WorkerPool and the ProjectShare named "default" are made if they are missing. After that they
# are yours: an upgrade does not change them.
defaults:
  create: true
  policy: EASY_BACKFILL

# Where thorq's own pods run.
nodeSelector: {}
tolerations: []
affinity: {}
podAnnotations: {}
# On nodes that batch jobs fill, give them a class that can preempt, such as system-cluster-critical.
priorityClassName: ""
