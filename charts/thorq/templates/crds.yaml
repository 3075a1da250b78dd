# Generated from crds/src/resources by `make crds`. Do not edit.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: thorqueues.thorq.dev
spec:
  group: thorq.dev
  names:
    categories:
    - thorq
    kind: ThorQueue
    plural: thorqueues
    shortNames:
    - tq
    singular: thorqueue
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.pool
      name: Pool
      type: string
    - jsonPath: .spec.workers
      name: Workers
      type: integer
    - jsonPath: .spec.worker.cpus
      name: CPUs
      type: string
    - jsonPath: .status.waitingJobs
      name: Waiting
      type: integer
    - jsonPath: .status.runningJobs
      name: Running
      type: integer
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          A queue that jobs are submitted to. It sets how large a job may be, and what
          its workers cost.
        properties:
          spec:
            description: The size and the price of the queue's jobs, and the rules for running them.
            properties:
              cost:
                description: "The queue's hourly prices. Use the same currency in all queues: budgets, advice and reports are in that currency. Default: 1 for each CPU-hour."
                nullable: true
                properties:
                  jobHour:
                    description: "The price of one job for one hour, on top of the price of its workers. Use it for a fixed overhead, such as the manager of an HPCC Thor. Default: 0."
                    format: double
                    minimum: 0.0
                    nullable: true
                    type: number
                  workerHour:
                    description: "The price of one worker for one hour. Default: 1 for each of the worker's CPUs."
                    format: double
                    minimum: 0.0
                    nullable: true
                    type: number
                type: object
              default:
                default: false
                description: "If true, this queue takes the jobs that name no queue and match no queue's `podSelector`. If several queues set this field, the first by name takes the jobs. Default: false."
                type: boolean
              maxRunningJobs:
                description: "The largest number of this queue's jobs that may run at once. Default: no limit."
                format: int32
                minimum: 1.0
                nullable: true
                type: integer
              paused:
                default: false
                description: "If true, the queue still accepts jobs, but starts none. Running jobs go on. Default: false."
                type: boolean
              podSelector:
                description: "This queue takes the jobs that name no queue and whose pods match this label selector. If the selectors of several queues match, the first queue by name takes the job. An empty selector matches no job. Default: no selector."
                nullable: true
                properties:
                  matchExpressions:
                    description: The requirements that an object's labels must all meet.
                    items:
                      description: A requirement on one label.
                      properties:
                        key:
                          description: The key of the label that the requirement tests.
                          maxLength: 317
                          minLength: 1
                          type: string
                        operator:
                          description: "How the label is tested: `In`, `NotIn`, `Exists` or `DoesNotExist`."
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          description: >-
                            The label values for the operators `In` and `NotIn`. Leave this field out for
                            `Exists` and `DoesNotExist`.
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-validations:
                      - message: In and NotIn need values; Exists and DoesNotExist take none
                        rule: >-
                          (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) >
                          0)
                    maxItems: 64
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: The labels that an object must have, each with the given value.
                    type: object
                type: object
              pool:
                default: default
                description: "The name of the WorkerPool whose nodes run this queue's jobs. Default: `default`."
                maxLength: 253
                minLength: 1
                type: string
              preemptible:
                description: "If true, thorq may stop this queue's jobs for the preemption reasons `Priority` and `Ownership`, where the queue's pool lists those reasons. A stopped job later starts again from its beginning. Default: false."
                type: boolean
              spillPenalty:
                description: "For advice on queues: how many times as long a subgraph (one phase of a job) is expected to take when its data does not fit in `worker.rowMemory` and spills to disk. Default: 10."
                format: double
                minimum: 1.0
                nullable: true
                type: number
              startTimeout:
                description: "The time that a job's pods have to reach Running after they are bound to nodes, such as `10m`. If a pod is still Pending after this time, thorq stops the job and queues it again. Default: no limit."
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a time above zero, such as 90s, 1h30m, 2d, 01:30:00 or 1-00:00:00
                  rule: >-
                    self.matches('[1-9]') &&
                    self.matches('^(([0-9]+d)?([0-9]+([.][0-9]+)?[hms])*|[0-9]+:[0-5][0-9]:[0-5][0-9]|[0-9]+-[0-9]+(:[0-5][0-9]){0,2})$')
              waitAs:
                description: "How a Job waits for its turn. With `Pods`, the Job's pods are created and wait behind a scheduling gate. With `Suspended`, the Job is suspended and has no pods. A suspended Job uses no ResourceQuota, and starts only if the ResourceQuota has room for all its pods. Default: `Pods`."
                enum:
                - Pods
                - Suspended
                type: string
              walltime:
                description: >-
                  The rules for the walltimes of this queue's jobs. A job's walltime is the
                  longest time that its pods are expected to run.
                nullable: true
                properties:
                  default:
                    description: "The walltime of a job that states none and has no prediction from earlier runs, such as `30m`. Default: `1h`, or `max` if `max` is shorter."
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a walltime above zero, such as 90s, 1h30m, 2d, 01:30:00 or 1-00:00:00
                      rule: >-
                        self.matches('[1-9]') &&
                        self.matches('^(([0-9]+d)?([0-9]+([.][0-9]+)?[hms])*|[0-9]+:[0-5][0-9]:[0-5][0-9]|[0-9]+-[0-9]+(:[0-5][0-9]){0,2})$')
                  enforce:
                    default: Never
                    description: "Which jobs thorq ends when they reach their walltime. `Never` ends no job. `Backfilled` ends only the jobs that were backfilled, that is, started ahead of a waiting job. `Always` ends any job. Default: `Never`."
                    enum:
                    - Never
                    - Backfilled
                    - Always
                    type: string
                  extendable:
                    description: "If true, a running job whose walltime is enforced can still be given a longer walltime. In return, such a job is ended at its walltime only while thorq's operator is up. Default: false."
                    type: boolean
                  max:
                    description: "The longest walltime that a job may state, such as `12h`. A job that states a longer walltime is refused. Default: no limit."
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a walltime above zero, such as 90s, 1h30m, 2d, 01:30:00 or 1-00:00:00
                      rule: >-
                        self.matches('[1-9]') &&
                        self.matches('^(([0-9]+d)?([0-9]+([.][0-9]+)?[hms])*|[0-9]+:[0-5][0-9]:[0-5][0-9]|[0-9]+-[0-9]+(:[0-5][0-9]){0,2})$')
                type: object
                x-kubernetes-validations:
                - message: default must not be longer than max
                  rule: "!has(self.default) || !has(self.max) || (self.default.contains('-') ? int(self.default.split('-')[0]) * 86400 + duration(self.default.replace('-', 'ns').replace(':', 'h', 1).replace(':', 'm', 1) + (!self.default.contains(':') ? 'h' : self.default.indexOf(':') == self.default.lastIndexOf(':') ? 'm' : 's')).getSeconds() : self.default.contains(':') ? duration(self.default.replace(':', 'h', 1).replace(':', 'm', 1) + 's').getSeconds() : self.default.contains('d') ? int(self.default.split('d')[0]) * 86400 + duration(self.default.replace('d', 'ns')).getSeconds() : duration(self.default).getSeconds()) <= (self.max.contains('-') ? int(self.max.split('-')[0]) * 86400 + duration(self.max.replace('-', 'ns').replace(':', 'h', 1).replace(':', 'm', 1) + (!self.max.contains(':') ? 'h' : self.max.indexOf(':') == self.max.lastIndexOf(':') ? 'm' : 's')).getSeconds() : self.max.contains(':') ? duration(self.max.replace(':', 'h', 1).replace(':', 'm', 1) + 's').getSeconds() : self.max.contains('d') ? int(self.max.split('d')[0]) * 86400 + duration(self.max.replace('d', 'ns')).getSeconds() : duration(self.max).getSeconds())"
              worker:
                description: >-
                  The CPUs, memory and other resources of one worker. A job's work container gets
                  this size if it has no requests or limits of its own.
                properties:
                  cpus:
                    description: The CPUs of one worker, as a quantity such as `4`, `0.5` or `500m`.
                    exclusiveMinimum: true
                    maxItems: 0
                    maxProperties: 0
                    minimum: 0.0
                    pattern: ^\+?([0-9]*[1-9][0-9]*(\.[0-9]*)?|[0-9]*\.[0-9]*[1-9][0-9]*)[mk]?$
                    x-kubernetes-preserve-unknown-fields: true
                  limitMemory:
                    description: "If true, a container to which thorq gives the worker's size gets `memory` as its memory limit as well as its request. If false, the container gets only the request. Default: true."
                    nullable: true
                    type: boolean
                  memory:
                    description: "The memory of one worker's container, such as `4Gi`. Set `memory`, `rowMemory` or both. Default: `rowMemory` / 0.9, rounded up to a whole Mi."
                    maxLength: 32
                    minimum: 1.0
                    nullable: true
                    pattern: >-
                      ^\+?([0-9]*[1-9][0-9]*(\.[0-9]*)?|[0-9]*\.[0-9]*[1-9][0-9]*)([KMGTPE]i|[kMGTPE]|[eE][0-9]+)?$
                    x-kubernetes-int-or-string: true
                  resources:
                    additionalProperties:
                      minimum: 1.0
                      pattern: ^[1-9][0-9]*([KMGT]i|[kMGT])?$
                      x-kubernetes-int-or-string: true
                    description: "The extended resources of one worker, by name, such as `nvidia.com/gpu: 1`. Default: none."
                    maxProperties: 32
                    type: object
                    x-kubernetes-validations:
                    - message: >-
                        only extended resources, such as nvidia.com/gpu, go here; use cpus, memory and
                        tempDisk for the others
                      rule: self.all(name, name.contains('/') || name.startsWith('hugepages-'))
                  rowMemory:
                    description: "The memory for data, beyond which HPCC Thor spills to disk, such as `3Gi`. It is the part of one worker's `memory` that can hold rows. Default: 0.9 × `memory`."
                    maxLength: 32
                    minimum: 1.0
                    nullable: true
                    pattern: >-
                      ^\+?([0-9]*[1-9][0-9]*(\.[0-9]*)?|[0-9]*\.[0-9]*[1-9][0-9]*)([KMGTPE]i|[kMGTPE]|[eE][0-9]+)?$
                    x-kubernetes-int-or-string: true
                  tempDisk:
                    description: "The disk space of one worker for spills and scratch files, such as `100Gi`. Pods request this space as `ephemeral-storage`. Default: no limit."
                    maxLength: 32
                    minimum: 1.0
                    nullable: true
                    pattern: >-
                      ^\+?([0-9]*[1-9][0-9]*(\.[0-9]*)?|[0-9]*\.[0-9]*[1-9][0-9]*)([KMGTPE]i|[kMGTPE]|[eE][0-9]+)?$
                    x-kubernetes-int-or-string: true
                required:
                - cpus
                type: object
                x-kubernetes-validations:
                - message: one of memory and rowMemory is required
                  rule: has(self.memory) || has(self.rowMemory)
                - message: rowMemory must not be more than memory
                  rule: "!has(self.memory) || !has(self.rowMemory) || !quantity(string(self.rowMemory)).isGreaterThan(quantity(string(self.memory)))"
              workers:
                description: >-
                  The largest number of workers that one job in this queue may have. It must be a
                  multiple of `workersPerPod`.
                format: int32
                maximum: 1000000.0
                minimum: 1.0
                type: integer
              workersPerPod:
                default: 1
                description: "The number of workers that one pod counts as, for the job's size and for its price. Default: 1."
                format: int32
                minimum: 1.0
                type: integer
            required:
            - worker
            - workers
            type: object
            x-kubernetes-validations:
            - message: workers must be a multiple of workersPerPod
              rule: self.workersPerPod < 1 || self.workers % self.workersPerPod == 0
          status:
            description: The queue's present jobs, and whether the queue can be used.
            nullable: true
            properties:
              conditions:
                default: []
                description: "`Ready` is False if the queue is malformed or its pool is missing. `Ready` is also False if another queue takes the jobs that this queue claims with `default` or `podSelector`."
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              runningJobs:
                default: 0
                description: The number of the queue's jobs that have pods on nodes.
                format: int32
                type: integer
              waitingJobs:
                default: 0
                description: The number of the queue's jobs that have not started.
                format: int32
                type: integer
            type: object
        required:
        - spec
        title: ThorQueue
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: workerpools.thorq.dev
spec:
  group: thorq.dev
  names:
    categories:
    - thorq
    kind: WorkerPool
    plural: workerpools
    singular: workerpool
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.policy
      name: Policy
      type: string
    - jsonPath: .status.nodes
      name: Nodes
      type: integer
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A set of nodes that thorq schedules together, under one scheduling policy.
        properties:
          spec:
            description: Which nodes belong to the pool, and how jobs are scheduled on them.
            properties:
              autoscaling:
                description: "How the pool works with a node autoscaler. Default: an autoscaler sees none of the pool's waiting jobs."
                nullable: true
                properties:
                  exposedJobs:
                    default: 0
                    description: "The number of waiting jobs that thorq shows to a node autoscaler, from among the jobs that wait only for nodes. The pods of those jobs become Unschedulable, so that the autoscaler adds nodes. thorq still holds the pods until the whole job has room. Default: 0."
                    format: int32
                    minimum: 0.0
                    type: integer
                type: object
              keywords:
                description: "Which projects the pool prefers or excludes, by the `keywords` in their ProjectShares. Default: the pool treats all projects alike."
                nullable: true
                properties:
                  exclude:
                    description: "If a project has any of these keywords, none of its jobs starts in this pool. Default: none."
                    items:
                      type: string
                    type: array
                  prefer:
                    description: "Projects with these keywords rank higher in this pool. thorq adds to a project's fair-share score the fraction of the project's keywords that are in this list, such as 0.5 for one keyword of two. Default: none."
                    items:
                      type: string
                    type: array
                type: object
              nodeSelector:
                default: {}
                description: "The label selector for the pool's nodes. A node that several pools select belongs to the first of those pools by name. Default: an empty selector, which gets the nodes that no other pool claims."
                properties:
                  matchExpressions:
                    description: The requirements that an object's labels must all meet.
                    items:
                      description: A requirement on one label.
                      properties:
                        key:
                          description: The key of the label that the requirement tests.
                          maxLength: 317
                          minLength: 1
                          type: string
                        operator:
                          description: "How the label is tested: `In`, `NotIn`, `Exists` or `DoesNotExist`."
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          description: >-
                            The label values for the operators `In` and `NotIn`. Leave this field out for
                            `Exists` and `DoesNotExist`.
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-validations:
                      - message: In and NotIn need values; Exists and DoesNotExist take none
                        rule: >-
                          (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) >
                          0)
                    maxItems: 64
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: The labels that an object must have, each with the given value.
                    type: object
                type: object
              policy:
                default: EASY_BACKFILL
                description: "The id of the scheduling policy, which decides which waiting jobs start. A change takes effect at once. Default: `EASY_BACKFILL`."
                pattern: ^[A-Z][A-Z0-9_]{2,63}$
                type: string
              preemption:
                description: "When thorq may stop a preemptible job, so that another job can start. Default: never."
                nullable: true
                properties:
                  maxGrace:
                    description: "The longest time that a preempted job has to shut down. After this time, thorq deletes the job's remaining pods. Default: `2m`."
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a time above zero, such as 90s, 1h30m, 2d, 01:30:00 or 1-00:00:00
                      rule: >-
                        self.matches('[1-9]') &&
                        self.matches('^(([0-9]+d)?([0-9]+([.][0-9]+)?[hms])*|[0-9]+:[0-5][0-9]:[0-5][0-9]|[0-9]+-[0-9]+(:[0-5][0-9]){0,2})$')
                  maxPerJob:
                    description: "Once a job has been preempted this many times, for any reason, it is no longer stopped for the reason `ShortJobs`. Default: 3."
                    format: int32
                    minimum: 0.0
                    nullable: true
                    type: integer
                  minRuntime:
                    description: "A job is not preempted until its present run has lasted this long. Default: `0s`."
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a time, such as 90s, 1h30m, 2d, 01:30:00 or 1-00:00:00
                      rule: >-
                        self.matches('[0-9]') &&
                        self.matches('^(([0-9]+d)?([0-9]+([.][0-9]+)?[hms])*|[0-9]+:[0-5][0-9]:[0-5][0-9]|[0-9]+-[0-9]+(:[0-5][0-9]){0,2})$')
                  patience:
                    description: "If a waiting job is expected to get room within this time anyway, the job waits, and thorq stops nothing for it. Default: `2m`."
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a time, such as 90s, 1h30m, 2d, 01:30:00 or 1-00:00:00
                      rule: >-
                        self.matches('[0-9]') &&
                        self.matches('^(([0-9]+d)?([0-9]+([.][0-9]+)?[hms])*|[0-9]+:[0-5][0-9]:[0-5][0-9]|[0-9]+-[0-9]+(:[0-5][0-9]){0,2})$')
                  reasons:
                    description: "The reasons for which a preemptible job may be stopped. `Priority` stops it for a job of a higher priority. `Ownership` stops it for a job whose project owns the resources that it has borrowed. `ShortJobs` stops a long job that has volunteered, for a much shorter job. Default: none, so no job is stopped."
                    items:
                      enum:
                      - Priority
                      - Ownership
                      - ShortJobs
                      type: string
                    maxItems: 3
                    type: array
                type: object
              tolerations:
                description: "Tolerations that thorq adds to the pool's pods, so that the pods can use dedicated nodes that have taints. The pods get the pool's `nodeSelector` too. Default: none."
                items:
                  description: >-
                    The pod this Toleration is attached to tolerates any taint that matches the
                    triple <key,value,effect> using the matching operator <operator>.
                  properties:
                    effect:
                      description: >-
                        Effect indicates the taint effect to match. Empty means match all taint
                        effects. When specified, allowed values are NoSchedule, PreferNoSchedule and NoExecute.
                      type: string
                    key:
                      description: >-
                        Key is the taint key that the toleration applies to. Empty means match all
                        taint keys. If the key is empty, operator must be Exists; this combination means to
                        match all values and all keys.
                      type: string
                    operator:
                      description: >-
                        Operator represents a key's relationship to the value. Valid operators are
                        Exists and Equal. Defaults to Equal. Exists is equivalent to wildcard for value, so
                        that a pod can tolerate all taints of a particular category.
                      type: string
                    tolerationSeconds:
                      description: >-
                        TolerationSeconds represents the period of time the toleration (which must be
                        of effect NoExecute, otherwise this field is ignored) tolerates the taint. By
                        default, it is not set, which means tolerate the taint forever (do not evict). Zero
                        and negative values will be treated as 0 (evict immediately) by the system.
                      format: int64
                      type: integer
                    value:
                      description: >-
                        Value is the taint value the toleration matches to. If the operator is Exists,
                        the value should be empty, otherwise just a regular string.
                      type: string
                  type: object
                type: array
              topology:
                description: "The keys of the node labels that say how close nodes are to each other, from coarse to fine, such as a block's label and then a rack's. The nodes of one block or one rack form a domain. thorq places a gang in as few domains as it can, and a job can ask for a single domain with the annotation `thorq.dev/within`. Default: no topology."
                items:
                  maxLength: 317
                  minLength: 1
                  type: string
                maxItems: 8
                type: array
            type: object
          status:
            description: The pool's present nodes, and whether the pool can be used.
            nullable: true
            properties:
              allocatable:
                default: []
                description: >-
                  The sum of the allocatable resources of the pool's nodes, including nodes that
                  are not ready.
                items:
                  properties:
                    quantity:
                      description: >-
                        The amount of the resource on all the pool's nodes together, as a Kubernetes
                        quantity.
                      type: string
                    resource:
                      description: The name of a resource, such as `cpu`.
                      type: string
                  required:
                  - quantity
                  - resource
                  type: object
                type: array
              conditions:
                default: []
                description: "`Ready` is False if the pool is malformed, if its policy is unknown, or if another pool has taken nodes that this pool selects."
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              gateWaivers:
                description: >-
                  The kinds of pod that thorq's webhook may at present create with no scheduling
                  gate. thorq sets a waiver during a burst of similar pods, when the pool has room
                  to start them at once.
                items:
                  description: >-
                    Lets the webhook create some pods with no scheduling gate. The pods are
                    similar, come in a burst, and all have room to start at once.
                  properties:
                    podDigest:
                      default: ""
                      description: >-
                        Identifies the pods that the waiver covers. It is a digest of their namespace,
                        user, queue, gang size, requests and rules for nodes.
                      type: string
                    pods:
                      default: 0
                      description: >-
                        The number of such pods that each replica of the webhook may create with no
                        scheduling gate.
                      format: uint32
                      minimum: 0.0
                      type: integer
                    until:
                      default: "1970-01-01T00:00:00Z"
                      description: The time at which the waiver expires.
                      format: date-time
                      type: string
                  type: object
                type: array
              nodes:
                default: 0
                description: The number of nodes that belong to the pool.
                format: int32
                type: integer
            type: object
        required:
        - spec
        title: WorkerPool
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: projectshares.thorq.dev
spec:
  group: thorq.dev
  names:
    categories:
    - thorq
    kind: ProjectShare
    plural: projectshares
    singular: projectshare
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.share
      name: Share
      type: number
    - jsonPath: .spec.guarantee
      name: Guarantee
      type: number
    - jsonPath: .spec.limit
      name: Limit
      type: number
    - jsonPath: .status.averageUsage
      name: Average
      type: number
    - jsonPath: .status.currentUsage
      name: Current
      type: number
    - jsonPath: .status.conditions[?(@.type=='GuaranteeFeasible')].status
      name: Feasible
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.parent
      name: Parent
      priority: 1
      type: string
    - jsonPath: .spec.budget.amount
      name: Budget
      priority: 1
      type: number
    - jsonPath: .status.spent
      name: Spent
      priority: 1
      type: number
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: "A project: a set of namespaces with a share of the cluster, and optionally quotas and a budget."
        properties:
          spec:
            description: >-
              Which namespaces make up the project, and how much of the cluster the project
              may use.
            properties:
              accelerators:
                description: "The extended resources that the project's work can use, such as `nvidia.com/gpu`. Only CPUs and these resources can count towards the project's guarantee. The list does not keep any job from running. Default: none."
                items:
                  pattern: ^.+/.+$
                  type: string
                type: array
              budget:
                description: "The most that the project's jobs may cost in a day, a week or a month. Default: no budget."
                nullable: true
                properties:
                  amount:
                    description: >-
                      The most that the jobs of this project and the projects below it may cost in
                      one period, in the currency of the queues' prices.
                    format: double
                    maximum: 1000000000000.0
                    minimum: 0.0
                    type: number
                  period:
                    description: "How often the budget renews: each `Day`, `Week` or `Month`. A period begins at midnight UTC, and a week begins on Monday."
                    enum:
                    - Day
                    - Week
                    - Month
                    type: string
                required:
                - amount
                - period
                type: object
              guarantee:
                description: "The compute units that are promised to the project, as an average over the chart's `shares.window`. By default a CPU is 1 compute unit and an accelerator is 10. Default: no guarantee."
                format: double
                minimum: 0.0
                nullable: true
                type: number
              keywords:
                description: "Words that describe the project's work, such as `biology`. A WorkerPool can prefer or exclude projects by their keywords. Default: none."
                items:
                  type: string
                type: array
              limit:
                description: "The most compute units that the project and the projects below it may use at once. Use this field in place of a ResourceQuota, which also counts pods that are only waiting. Default: no limit."
                format: double
                minimum: 0.0
                nullable: true
                type: number
              namespaces:
                description: "The namespaces whose jobs belong to this project. A namespace that several projects list belongs to the first of those projects by name. A namespace that no project lists belongs to the project named `default`. Default: none."
                items:
                  pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
                  type: string
                type: array
              parent:
                description: "The name of the ProjectShare that this project is part of, such as its department. Default: none, so the project is at the top of the tree of projects."
                maxLength: 253
                minLength: 1
                nullable: true
                type: string
              quotas:
                description: "The project's quotas on single resources, such as GPUs: how much of each the project owns, and how much it may use at once. Default: none."
                items:
                  properties:
                    limit:
                      description: "The most of the resource that the project and the projects below it may use at once. Default: no limit."
                      maxItems: 0
                      maxProperties: 0
                      maximum: 1000000000000000.0
                      minimum: 0.0
                      pattern: ^\+?([0-9]{1,15}(\.[0-9]{0,9})?|\.[0-9]{1,9})([KMGT]i|[mkMGT])?$
                      x-kubernetes-preserve-unknown-fields: true
                    owned:
                      description: "The amount of the resource that the project owns. Other projects may borrow the part that is idle. This field has an effect only in pools that preempt for the reason `Ownership`. Default: the sum of what the projects below this one own."
                      maxItems: 0
                      maxProperties: 0
                      maximum: 1000000000000000.0
                      minimum: 0.0
                      pattern: ^\+?([0-9]{1,15}(\.[0-9]{0,9})?|\.[0-9]{1,9})([KMGT]i|[mkMGT])?$
                      x-kubernetes-preserve-unknown-fields: true
                    perUser:
                      description: "The most of the resource that one user may use at once, in this project and the projects below it together. Default: no limit."
                      maxItems: 0
                      maxProperties: 0
                      maximum: 1000000000000000.0
                      minimum: 0.0
                      pattern: ^\+?([0-9]{1,15}(\.[0-9]{0,9})?|\.[0-9]{1,9})([KMGT]i|[mkMGT])?$
                      x-kubernetes-preserve-unknown-fields: true
                    pool:
                      description: "The name of the WorkerPool in which the quota applies. Default: the quota counts all pools together."
                      maxLength: 253
                      minLength: 1
                      nullable: true
                      type: string
                    resource:
                      description: >-
                        The resource that the quota counts. It is either a resource that pods request,
                        such as `nvidia.com/gpu`, `cpu` or `memory`, or `compute-units`.
                      maxLength: 317
                      type: string
                      x-kubernetes-validations:
                      - message: >-
                          must be cpu, memory, ephemeral-storage, pods, compute-units, hugepages-SIZE, or
                          an extended resource such as nvidia.com/gpu, with no requests. before it
                        rule: >-
                          self.matches('^(cpu|memory|ephemeral-storage|pods|compute-units|hugepages-.+|.+/.+)$') && !self.matches('^(requests|limits)[.]')
                  required:
                  - resource
                  type: object
                maxItems: 64
                type: array
                x-kubernetes-validations:
                - message: >-
                    two quotas have the same resource and pool; give that one quota, with all of
                    its owned, limit and perUser
                  rule: "self.all(a, self.exists_one(b, a.resource == b.resource && (has(a.pool) ? has(b.pool) && a.pool == b.pool : !has(b.pool))))"
              share:
                default: 1.0
                description: "The project's weight relative to the other projects with the same parent, on any scale. Two busy projects with shares of 3 and 1 get three quarters and one quarter. Default: 1."
                exclusiveMinimum: true
                format: double
                maximum: 1000000000000.0
                minimum: 0.0
                type: number
              users:
                description: "Rules that apply to each of the project's users: whether users take turns, and how many jobs one user may have."
                nullable: true
                properties:
                  fair:
                    description: "If true, the project's users take turns, and a user with less recent usage goes first. If false, the project's jobs go in order of submission. Default: the setting of the parent project, or else false."
                    nullable: true
                    type: boolean
                  maxRunningJobs:
                    description: "The largest number of jobs that one user may have running, in this project and the projects below it together. Default: no limit."
                    format: int32
                    minimum: 1.0
                    nullable: true
                    type: integer
                  maxWaitingJobs:
                    description: "The largest number of jobs that one user may have waiting for their first start, in this project and the projects below it together. A further job is refused when it is submitted. Default: no limit."
                    format: int32
                    minimum: 1.0
                    nullable: true
                    type: integer
                type: object
            type: object
          status:
            description: >-
              The project's usage, in compute units. By default a CPU is 1 compute unit and
              an accelerator is 10.
            nullable: true
            properties:
              averageUsage:
                default: 0.0
                description: >-
                  The compute units that the running pods of this project and the projects below
                  it have requested, averaged over the chart's `shares.window`.
                format: double
                type: number
              budget:
                description: How much of the project's budget is left, and when the budget renews.
                nullable: true
                properties:
                  hourlyCost:
                    default: 0.0
                    description: The cost for one hour of the pods that are running now.
                    format: double
                    type: number
                  left:
                    default: 0.0
                    description: >-
                      The part of the budget that is free for new jobs. It is the budget's amount,
                      minus what has been spent, minus what the running jobs will still cost if they run
                      to the end of their walltimes.
                    format: double
                    type: number
                  renews:
                    default: "1970-01-01T00:00:00Z"
                    description: The time at which the next period begins.
                    format: date-time
                    type: string
                  since:
                    default: "1970-01-01T00:00:00Z"
                    description: "The time from which spending is counted: the start of the present period, or the time at which the budget was set, if that is later."
                    format: date-time
                    type: string
                type: object
              conditions:
                default: []
                description: "`Ready` is False if the project is malformed, if another project has taken one of its namespaces, or if its parent is missing or part of a cycle. `GuaranteeFeasible` is False if the project's guarantee cannot be kept in full. `QuotasFeasible` is False if the project owns more than there is, or if a quota names a pool or a resource that does not exist."
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              currentUsage:
                default: 0.0
                description: >-
                  The compute units that the running pods of this project and the projects below
                  it request now.
                format: double
                type: number
              keptGuarantee:
                default: 0.0
                description: >-
                  The guarantee that thorq acts on, in compute units, including the guarantees of
                  the projects below this one. It is less than was asked for if the guarantees
                  cannot be kept in full.
                format: double
                type: number
              ledger:
                description: >-
                  thorq's saved record of the usage of the project's own jobs. After a restart,
                  thorq continues to count usage from this record.
                nullable: true
                properties:
                  at:
                    default: "1970-01-01T00:00:00Z"
                    description: >-
                      The time at which the ledger was taken. The rest of the status is from the same
                      time.
                    format: date-time
                    type: string
                  average:
                    default: 0.0
                    description: The average usage of the project's own jobs, in compute units and not rounded.
                    format: double
                    type: number
                  current:
                    description: >-
                      The compute units that the project's own running pods requested at the time
                      `at`. If this field is missing, thorq uses `status.currentUsage` in its place.
                    format: double
                    nullable: true
                    type: number
                  users:
                    default: []
                    description: >-
                      The average usage of each user. It is kept only if the project's users take
                      turns (`spec.users.fair`).
                    items:
                      description: One user's average usage.
                      properties:
                        average:
                          default: 0.0
                          description: The user's average usage, in compute units.
                          format: double
                          type: number
                        user:
                          default: ""
                          description: A digest of the user's name.
                          type: string
                      type: object
                    type: array
                  weights:
                    default: ""
                    description: >-
                      The compute units in each resource. They are the chart's `shares.weights`, in
                      the form that the flag `--weights` of `thorq replay` takes.
                    type: string
                  windowSeconds:
                    default: 0
                    description: >-
                      The time over which usage was averaged, in seconds. It is the chart's
                      `shares.window`.
                    format: int64
                    type: integer
                type: object
              maxGuarantee:
                default: 0.0
                description: >-
                  The largest guarantee, in compute units, that this project could be given while
                  the other projects keep their guarantees.
                format: double
                type: number
              quotas:
                description: How much of each of the project's quotas is in use.
                items:
                  description: How much of one quota is in use.
                  properties:
                    pool:
                      description: >-
                        The WorkerPool in which the quota applies. It is absent if the quota counts all
                        pools together.
                      nullable: true
                      type: string
                    resource:
                      default: ""
                      description: The resource that the quota counts.
                      type: string
                    used:
                      default: ""
                      description: >-
                        The amount of the resource that is in use, as a quantity. It is the sum of the
                        requests of the pods that have been given room, in this project and the projects
                        below it.
                      type: string
                  type: object
                type: array
              spent:
                description: >-
                  The part of the project's budget that has been spent in the present period, in
                  the currency of the queues' prices.
                format: double
                nullable: true
                type: number
            type: object
        required:
        - spec
        title: ProjectShare
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: taskgroups.thorq.dev
spec:
  group: thorq.dev
  names:
    categories:
    - thorq
    kind: TaskGroup
    plural: taskgroups
    singular: taskgroup
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.priority
      name: Priority
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.waiting
      name: Waiting
      type: integer
    - jsonPath: .status.running
      name: Running
      type: integer
    - jsonPath: .status.succeeded
      name: Succeeded
      type: integer
    - jsonPath: .status.failed
      name: Failed
      type: integer
    - jsonPath: .status.cost
      name: Cost
      type: number
    - jsonPath: .spec.sealed
      name: Sealed
      type: boolean
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          Jobs and pods whose priority is changed together. They join by the label
          thorq.dev/task-group.
        properties:
          spec:
            description: >-
              The settings for all the group's tasks. A task is a Job, a workload of another
              kind, or a pod that belongs to neither.
            properties:
              deadline:
                description: "The time after which the priorities of the group's tasks can no longer change, such as `2030-01-01T00:00:00Z`. Default: no deadline."
                format: date-time
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: it is too far off; for no deadline, leave it out
                  rule: self < timestamp('9000-01-01T00:00:00Z')
              priority:
                description: "The priority of the group's tasks. Changing this field sets the priority of every unfinished task in the group. A new task that names no priority takes this one. Default: none, so each task keeps its own priority."
                enum:
                - highest
                - very-high
                - high
                - medium
                - low
                - very-low
                - lowest
                type: string
              sealed:
                default: false
                description: "If true, the group admits no new task. A sealed group cannot be unsealed. Default: false."
                type: boolean
                x-kubernetes-validations:
                - message: a sealed group cannot be unsealed
                  rule: self || !oldSelf
            type: object
          status:
            description: How the group's tasks are doing.
            nullable: true
            properties:
              conditions:
                default: []
                description: "`Ready` is False if the group is malformed. `Complete` is True once the group is sealed and all its tasks have ended. The reason of `Complete` is then `Succeeded`, `Failed` or `NoTasks`."
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              cost:
                default: 0.0
                description: >-
                  The total cost of the group's finished tasks, in the currency of the queues'
                  prices.
                format: double
                type: number
              failed:
                default: 0
                description: >-
                  The number of the group's tasks that failed, including tasks that have since
                  been deleted.
                format: int32
                type: integer
              justCounted:
                default: []
                description: >-
                  The finished tasks that thorq has added to the group's totals, but has not yet
                  marked as counted. The list keeps thorq from counting a task twice after a
                  restart.
                items:
                  description: A finished task.
                  properties:
                    cost:
                      default: 0.0
                      description: The cost that was added to the group's total for this task.
                      format: double
                      type: number
                    uid:
                      default: ""
                      description: The task's UID.
                      type: string
                  type: object
                type: array
              phase:
                default: ""
                description: "`Pending` until one of the group's tasks has started, and then `Running` while any task is unfinished. After that, `Failed` if any task failed, and otherwise `Succeeded`."
                type: string
              running:
                default: 0
                description: The number of the group's tasks that have started and not ended.
                format: int32
                type: integer
              succeeded:
                default: 0
                description: >-
                  The number of the group's tasks that succeeded, including tasks that have since
                  been deleted.
                format: int32
                type: integer
              waiting:
                default: 0
                description: The number of the group's tasks that have not started.
                format: int32
                type: integer
            type: object
        required:
        - spec
        title: TaskGroup
        type: object
        x-kubernetes-validations:
        - message: a label can name a group of up to 63 characters
          rule: size(self.metadata.name) <= 63
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: jobprofiles.thorq.dev
spec:
  group: thorq.dev
  names:
    categories:
    - thorq
    kind: JobProfile
    plural: jobprofiles
    singular: jobprofile
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.recommendedQueue
      name: Recommended
      type: string
    - jsonPath: .status.runs[-1:].cost
      name: Last cost
      type: number
    - jsonPath: .status.runs[-1:].queue
      name: Last queue
      type: string
    - jsonPath: .status.runs[-1:].runtimeSeconds
      name: Last seconds
      type: integer
    - jsonPath: .status.runs[-1:].finished
      name: Last run
      type: date
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          The last runs of a recurring job, and the queue that suits them all. Only thorq
          writes it.
        properties:
          spec:
            description: Which workload (a recurring job) the profile is about.
            properties:
              workload:
                default: ""
                description: >-
                  The name of the workload (a recurring job), as in the label
                  `thorq.dev/workload`. The JobProfile has the same name, if that is a valid name for a Kubernetes
                  object.
                type: string
            type: object
          status:
            description: The workload's last runs, and the queue that thorq recommends for it.
            nullable: true
            properties:
              conditions:
                default: []
                description: "`Ready` is True once the profile has a run."
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              reason:
                default: ""
                description: Why thorq recommends the queue in `recommendedQueue`.
                type: string
              recommendedQueue:
                description: "The cheapest queue that suits all the runs in this profile. A job of this workload goes to that queue if it has the label `thorq.dev/queue: auto`."
                nullable: true
                type: string
              runs:
                default: []
                description: The workload's last runs, at most 20, with the oldest first.
                items:
                  description: One finished job of the workload.
                  properties:
                    advice:
                      default: ""
                      description: >-
                        The advice that the job was given, as JSON. Only the estimates for the best few
                        queues are kept.
                      type: string
                    cost:
                      default: 0.0
                      description: The cost of the job, in the currency of the queues' prices.
                      format: double
                      type: number
                    finished:
                      default: "1970-01-01T00:00:00Z"
                      description: The time at which the job ended.
                      format: date-time
                      type: string
                    milliCpus:
                      default: 0
                      description: The total CPUs of the pods that started together, in thousandths of a CPU.
                      format: int64
                      type: integer
                    model:
                      default: ""
                      description: >-
                        The job's run, in the form that thorq's cost model needs. The contents are
                        internal to thorq, and may change.
                      type: string
                    name:
                      default: ""
                      description: The job's name.
                      type: string
                    pods:
                      default: 0
                      description: The number of the job's pods that started together.
                      format: int32
                      type: integer
                    pool:
                      default: ""
                      description: The WorkerPool in which the job ran.
                      type: string
                    priority:
                      default: ""
                      description: The job's priority when it ended.
                      type: string
                    queue:
                      default: ""
                      description: The ThorQueue in which the job ran.
                      type: string
                    requests:
                      additionalProperties:
                        type: string
                      default: {}
                      description: >-
                        The resource requests of the job's longest-running pod. If the job declared
                        sets of pods, they are the requests of one pod of the set that asks for the most
                        CPUs.
                      type: object
                    runtimeSeconds:
                      default: 0
                      description: The time for which the job's longest-running pod held a node, in seconds.
                      format: int64
                      type: integer
                    submitted:
                      description: The time at which the job was submitted.
                      format: date-time
                      nullable: true
                      type: string
                    succeeded:
                      default: false
                      description: True if the job succeeded.
                      type: boolean
                    uid:
                      default: ""
                      description: The job's UID.
                      type: string
                    usage:
                      default:
                        outOfMemory: false
                        spilled: false
                      description: >-
                        The memory and the CPU time that the job's busiest worker used. A figure that
                        was not measured is left out.
                      properties:
                        cpuSeconds:
                          description: The worker's CPU time, in seconds.
                          format: double
                          nullable: true
                          type: number
                        outOfMemory:
                          default: false
                          description: True if the worker was killed for lack of memory.
                          type: boolean
                        peakMemory:
                          description: The worker's peak memory, in bytes.
                          format: int64
                          nullable: true
                          type: integer
                        spilled:
                          default: false
                          description: True if the worker spilled data to disk.
                          type: boolean
                      type: object
                    walltimeSeconds:
                      description: >-
                        The walltime that the job stated, in seconds. It is absent if the job stated
                        none.
                      format: int64
                      nullable: true
                      type: integer
                  type: object
                type: array
            type: object
        required:
        - spec
        title: JobProfile
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: nodewindows.thorq.dev
spec:
  group: thorq.dev
  names:
    categories:
    - thorq
    kind: NodeWindow
    plural: nodewindows
    singular: nodewindow
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.opens
      name: Opens
      type: string
    - jsonPath: .spec.duration
      name: Duration
      type: string
    - jsonPath: .spec.every
      name: Every
      type: string
    - jsonPath: .status.nodes
      name: Nodes
      type: integer
    - jsonPath: .status.jobsInTheWay
      name: In the way
      type: integer
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Nodes that are set aside for a time, for maintenance or for some projects.
        properties:
          spec:
            description: Which nodes are set aside, at what times, and for which projects.
            properties:
              duration:
                description: How long the window stays open each time, such as `4h`.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a time above zero, such as 90s, 1h30m, 2d, 01:30:00 or 1-00:00:00
                  rule: >-
                    self.matches('[1-9]') &&
                    self.matches('^(([0-9]+d)?([0-9]+([.][0-9]+)?[hms])*|[0-9]+:[0-5][0-9]:[0-5][0-9]|[0-9]+-[0-9]+(:[0-5][0-9]){0,2})$')
              every:
                description: "The time from one opening of the window to the next, such as `7d`. It must be longer than `duration`. A day is always 24 hours, even when the clocks change. Default: the window opens only once."
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a time above zero, such as 90s, 1h30m, 2d, 01:30:00 or 1-00:00:00
                  rule: >-
                    self.matches('[1-9]') &&
                    self.matches('^(([0-9]+d)?([0-9]+([.][0-9]+)?[hms])*|[0-9]+:[0-5][0-9]:[0-5][0-9]|[0-9]+-[0-9]+(:[0-5][0-9]){0,2})$')
              nodeSelector:
                default: {}
                description: "The label selector for the nodes that the window sets aside. Default: all nodes."
                properties:
                  matchExpressions:
                    description: The requirements that an object's labels must all meet.
                    items:
                      description: A requirement on one label.
                      properties:
                        key:
                          description: The key of the label that the requirement tests.
                          maxLength: 317
                          minLength: 1
                          type: string
                        operator:
                          description: "How the label is tested: `In`, `NotIn`, `Exists` or `DoesNotExist`."
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          description: >-
                            The label values for the operators `In` and `NotIn`. Leave this field out for
                            `Exists` and `DoesNotExist`.
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-validations:
                      - message: In and NotIn need values; Exists and DoesNotExist take none
                        rule: >-
                          (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) >
                          0)
                    maxItems: 64
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: The labels that an object must have, each with the given value.
                    type: object
                type: object
              projects:
                description: "The names of the projects whose jobs may run on the nodes while the window is open. The projects below those are included. Default: none, which suits maintenance."
                items:
                  type: string
                maxItems: 1000
                type: array
              start:
                description: >-
                  The time at which the window first opens, such as `2027-01-09T08:00:00Z`. The
                  nodes are set aside while the window is open.
                format: date-time
                type: string
                x-kubernetes-validations:
                - message: it is too far off
                  rule: self < timestamp('9000-01-01T00:00:00Z')
            required:
            - duration
            - start
            type: object
            x-kubernetes-validations:
            - message: every must be longer than duration, as 7d is than 4h
              rule: "!has(self.every) || (self.duration.contains('-') ? int(self.duration.split('-')[0]) * 86400 + duration(self.duration.replace('-', 'ns').replace(':', 'h', 1).replace(':', 'm', 1) + (!self.duration.contains(':') ? 'h' : self.duration.indexOf(':') == self.duration.lastIndexOf(':') ? 'm' : 's')).getSeconds() : self.duration.contains(':') ? duration(self.duration.replace(':', 'h', 1).replace(':', 'm', 1) + 's').getSeconds() : self.duration.contains('d') ? int(self.duration.split('d')[0]) * 86400 + duration(self.duration.replace('d', 'ns')).getSeconds() : duration(self.duration).getSeconds()) < (self.every.contains('-') ? int(self.every.split('-')[0]) * 86400 + duration(self.every.replace('-', 'ns').replace(':', 'h', 1).replace(':', 'm', 1) + (!self.every.contains(':') ? 'h' : self.every.indexOf(':') == self.every.lastIndexOf(':') ? 'm' : 's')).getSeconds() : self.every.contains(':') ? duration(self.every.replace(':', 'h', 1).replace(':', 'm', 1) + 's').getSeconds() : self.every.contains('d') ? int(self.every.split('d')[0]) * 86400 + duration(self.every.replace('d', 'ns')).getSeconds() : duration(self.every).getSeconds())"
          status:
            description: The window's present opening, or its next opening if the window is not open now.
            nullable: true
            properties:
              closes:
                description: The time at which the present or next opening ends.
                format: date-time
                nullable: true
                type: string
              conditions:
                default: []
                description: "`Ready` is False if the window is malformed, covers no node, or names a project that does not exist."
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              inTheWay:
                default: []
                description: The first 100 of the running jobs that `jobsInTheWay` counts.
                items:
                  description: >-
                    A running job that is expected to be on the window's nodes while the window is
                    open.
                  properties:
                    kind:
                      default: ""
                      description: The job's kind, such as `Job`.
                      type: string
                    name:
                      default: ""
                      description: The job's name.
                      type: string
                    namespace:
                      default: ""
                      description: The job's namespace.
                      type: string
                    preemptible:
                      default: false
                      description: >-
                        If true, thorq stops the job when the window opens. If false, the job keeps
                        running.
                      type: boolean
                  type: object
                type: array
              jobsInTheWay:
                default: 0
                description: >-
                  The number of running jobs that are expected to be on the window's nodes during
                  the present or next opening. Jobs of the window's own `projects` are not counted.
                format: int32
                type: integer
              nodes:
                default: 0
                description: The number of nodes in thorq's pools that the window covers.
                format: int32
                type: integer
              opens:
                description: >-
                  The time at which the window next opens. If the window is open now, the time at
                  which it opened.
                format: date-time
                nullable: true
                type: string
              phase:
                default: ""
                description: "`Upcoming` before an opening, `Open` during an opening, and `Over` when the window will not open again."
                type: string
            type: object
        required:
        - spec
        title: NodeWindow
        type: object
    served: true
    storage: true
    subresources:
      status: {}
