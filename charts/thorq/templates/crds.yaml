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
        description: A size of job, and its price.
        properties:
          spec:
            description: The size and price of the queue's jobs.
            properties:
              cost:
                description: Prices, in any one currency.
                nullable: true
                properties:
                  jobHour:
                    description: "The price of a job for an hour besides its workers, such as Thor's manager. Default: 0."
                    format: double
                    minimum: 0.0
                    nullable: true
                    type: number
                  workerHour:
                    description: "The price of one worker for an hour. Default: 1 for each of its CPUs."
                    format: double
                    minimum: 0.0
                    nullable: true
                    type: number
                type: object
              default:
                default: false
                description: Take the jobs that name no queue. Of several, the first by name does.
                type: boolean
              maxRunningJobs:
                description: "The most jobs that run at once. Default: no limit."
                format: int32
                minimum: 1.0
                nullable: true
                type: integer
              paused:
                default: false
                description: Accept jobs, but start none.
                type: boolean
              podSelector:
                description: |-
                  Take the jobs that name no queue and whose pods have these labels. Of several that match,
                  the first by name does. An empty selector takes none.
                nullable: true
                properties:
                  matchExpressions:
                    description: Requirements that its labels must meet.
                    items:
                      description: A requirement on one label.
                      properties:
                        key:
                          description: The label's key.
                          maxLength: 317
                          minLength: 1
                          type: string
                        operator:
                          description: In, NotIn, Exists or DoesNotExist.
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          description: The values for In and NotIn.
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
                    description: Labels that an object must have.
                    type: object
                type: object
              pool:
                default: default
                description: The WorkerPool whose nodes run its jobs.
                maxLength: 253
                minLength: 1
                type: string
              preemptible:
                description: >-
                  Its jobs may be stopped for Priority and Ownership, where their pool preempts.
                  They then start over.
                type: boolean
              spillPenalty:
                description: "How many times as long a subgraph takes when it spills to disk. Default: 10."
                format: double
                minimum: 1.0
                nullable: true
                type: number
              startTimeout:
                description: "A run whose pods are not all running after this long is stopped, and queued again. Default: no limit."
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a time above zero, such as 90s, 1h30m, 2d, 01:30:00 or 1-00:00:00
                  rule: >-
                    self.matches('[1-9]') &&
                    self.matches('^(([0-9]+d)?([0-9]+([.][0-9]+)?[hms])*|[0-9]+:[0-5][0-9]:[0-5][0-9]|[0-9]+-[0-9]+(:[0-5][0-9]){0,2})$')
              waitAs:
                description: |-
                  How a Job waits: as Pods behind a gate, or Suspended with no pods. A suspended Job uses no
                  ResourceQuota, and starts only if the quota has room for all its pods. Default: Pods.
                enum:
                - Pods
                - Suspended
                type: string
              walltime:
                description: How long its jobs may run.
                nullable: true
                properties:
                  default:
                    description: "The walltime of a job that states none. Default: 1h, or max if that is less."
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a walltime above zero, such as 90s, 1h30m, 2d, 01:30:00 or 1-00:00:00
                      rule: >-
                        self.matches('[1-9]') &&
                        self.matches('^(([0-9]+d)?([0-9]+([.][0-9]+)?[hms])*|[0-9]+:[0-5][0-9]:[0-5][0-9]|[0-9]+-[0-9]+(:[0-5][0-9]){0,2})$')
                  enforce:
                    default: Never
                    description: "Which jobs are ended at their walltime: Never, Backfilled or Always."
                    enum:
                    - Never
                    - Backfilled
                    - Always
                    type: string
                  extendable:
                    description: >-
                      A running job that is to be ended so can be given more time. It is then ended
                      only while the operator is up.
                    type: boolean
                  max:
                    description: "A job that states a longer walltime is refused. Default: no limit."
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
                description: The size of one worker.
                properties:
                  cpus:
                    description: "CPUs, as a quantity: 4, 0.5 or 500m."
                    exclusiveMinimum: true
                    maxItems: 0
                    maxProperties: 0
                    minimum: 0.0
                    pattern: ^\+?([0-9]*[1-9][0-9]*(\.[0-9]*)?|[0-9]*\.[0-9]*[1-9][0-9]*)[mk]?$
                    x-kubernetes-preserve-unknown-fields: true
                  limitMemory:
                    description: "Whether a container that thorq gives this size gets the memory as its limit too. Default: true."
                    nullable: true
                    type: boolean
                  memory:
                    description: "The container's memory. Default: rowMemory / 0.9, rounded up to a whole Mi."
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
                    description: Extended resources, such as nvidia.com/gpu.
                    maxProperties: 32
                    type: object
                    x-kubernetes-validations:
                    - message: >-
                        only extended resources, such as nvidia.com/gpu, go here; use cpus, memory and
                        tempDisk for the others
                      rule: self.all(name, name.contains('/') || name.startsWith('hugepages-'))
                  rowMemory:
                    description: "Memory for data, beyond which Thor spills to disk. Default: 0.9 × memory."
                    maxLength: 32
                    minimum: 1.0
                    nullable: true
                    pattern: >-
                      ^\+?([0-9]*[1-9][0-9]*(\.[0-9]*)?|[0-9]*\.[0-9]*[1-9][0-9]*)([KMGTPE]i|[kMGTPE]|[eE][0-9]+)?$
                    x-kubernetes-int-or-string: true
                  tempDisk:
                    description: "Disk for spills and scratch files, requested as ephemeral-storage. Default: no limit."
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
                description: The most workers that one job may have.
                format: int32
                maximum: 1000000.0
                minimum: 1.0
                type: integer
              workersPerPod:
                default: 1
                description: How many workers one pod counts as.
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
            description: What the queue holds now.
            nullable: true
            properties:
              conditions:
                default: []
                description: >-
                  Ready is False if the queue is malformed, its pool is missing, or it loses to
                  another queue.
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
                description: Jobs with pods on nodes.
                format: int32
                type: integer
              waitingJobs:
                default: 0
                description: Jobs that have not started.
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
        description: Nodes that are planned together, and their policy.
        properties:
          spec:
            description: Which nodes the pool has, and how they are shared out.
            properties:
              autoscaling:
                description: How the pool works with a node autoscaler.
                nullable: true
                properties:
                  exposedJobs:
                    default: 0
                    description: |-
                      How many jobs that lack only nodes are shown to an autoscaler. Their pods become
                      Unschedulable, and thorq holds them until the whole job has room.
                    format: int32
                    minimum: 0.0
                    type: integer
                type: object
              keywords:
                description: Which projects the pool is for.
                nullable: true
                properties:
                  exclude:
                    description: No job of a project with any of these keywords starts here.
                    items:
                      type: string
                    type: array
                  prefer:
                    description: >-
                      The part of a project's keywords that are among these is added to its score
                      here.
                    items:
                      type: string
                    type: array
                type: object
              nodeSelector:
                default: {}
                description: |-
                  The pool's nodes. A node that several pools select belongs to the first by name. An empty
                  selector gets the nodes that no other pool claims.
                properties:
                  matchExpressions:
                    description: Requirements that its labels must meet.
                    items:
                      description: A requirement on one label.
                      properties:
                        key:
                          description: The label's key.
                          maxLength: 317
                          minLength: 1
                          type: string
                        operator:
                          description: In, NotIn, Exists or DoesNotExist.
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          description: The values for In and NotIn.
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
                    description: Labels that an object must have.
                    type: object
                type: object
              policy:
                default: EASY_BACKFILL
                description: The scheduling policy. A change takes effect at once.
                pattern: ^[A-Z][A-Z0-9_]{2,63}$
                type: string
              preemption:
                description: "When a preemptible job is stopped, so that another can start. Default: never."
                nullable: true
                properties:
                  maxGrace:
                    description: "So long after its stop, a victim's remaining pods are deleted. Default: 2m."
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a time above zero, such as 90s, 1h30m, 2d, 01:30:00 or 1-00:00:00
                      rule: >-
                        self.matches('[1-9]') &&
                        self.matches('^(([0-9]+d)?([0-9]+([.][0-9]+)?[hms])*|[0-9]+:[0-5][0-9]:[0-5][0-9]|[0-9]+-[0-9]+(:[0-5][0-9]){0,2})$')
                  maxPerJob:
                    description: "ShortJobs leaves a job alone once it has been preempted so often. Default: 3."
                    format: int32
                    minimum: 0.0
                    nullable: true
                    type: integer
                  minRuntime:
                    description: "A younger run is left alone. Default: 0s."
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a time, such as 90s, 1h30m, 2d, 01:30:00 or 1-00:00:00
                      rule: >-
                        self.matches('[0-9]') &&
                        self.matches('^(([0-9]+d)?([0-9]+([.][0-9]+)?[hms])*|[0-9]+:[0-5][0-9]:[0-5][0-9]|[0-9]+-[0-9]+(:[0-5][0-9]){0,2})$')
                  patience:
                    description: "If room is expected this soon, it is waited for instead. Default: 2m."
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a time, such as 90s, 1h30m, 2d, 01:30:00 or 1-00:00:00
                      rule: >-
                        self.matches('[0-9]') &&
                        self.matches('^(([0-9]+d)?([0-9]+([.][0-9]+)?[hms])*|[0-9]+:[0-5][0-9]:[0-5][0-9]|[0-9]+-[0-9]+(:[0-5][0-9]){0,2})$')
                  reasons:
                    description: "Why a job may be stopped for another: any of Priority, Ownership and ShortJobs. With none, no job is."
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
                description: >-
                  Given to the pool's pods, as is the selector, so that they can use dedicated
                  nodes.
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
                description: |-
                  The node labels that say how close nodes are, from coarse to fine, such as a block and then a rack.
                  A gang goes in as few domains as it can, and may ask for one with thorq.dev/within.
                items:
                  maxLength: 317
                  minLength: 1
                  type: string
                maxItems: 8
                type: array
            type: object
          status:
            description: What the pool holds now.
            nullable: true
            properties:
              allocatable:
                default: []
                description: What those offer to pods together, whether or not they are ready.
                items:
                  properties:
                    quantity:
                      description: How much of it there is.
                      type: string
                    resource:
                      description: The name of a resource, such as cpu.
                      type: string
                  required:
                  - quantity
                  - resource
                  type: object
                type: array
              conditions:
                default: []
                description: >-
                  Ready is False if the pool is malformed, its policy is unknown, or it loses
                  nodes to another.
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
                description: "During a burst: the pods that are created with no gate, since they can start at once."
                items:
                  description: Similar pods come in a burst, and there is room to start them all at once.
                  properties:
                    podDigest:
                      default: ""
                      description: A digest of their namespace, user, queue, gang size and needs.
                      type: string
                    pods:
                      default: 0
                      description: How many of them each replica of the webhook may create with no gate.
                      format: uint32
                      minimum: 0.0
                      type: integer
                    until:
                      default: "1970-01-01T00:00:00Z"
                      description: When the waiver lapses.
                      format: date-time
                      type: string
                  type: object
                type: array
              nodes:
                default: 0
                description: How many nodes belong to it.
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
        description: "A project: some namespaces, and their part of the cluster."
        properties:
          spec:
            description: Who the project is, and what it may use.
            properties:
              accelerators:
                description: >-
                  The accelerators that its work can use, and that so can count towards its
                  guarantee.
                items:
                  pattern: ^.+/.+$
                  type: string
                type: array
              budget:
                description: What it may spend.
                nullable: true
                properties:
                  amount:
                    description: >-
                      What its jobs may cost in one period, with those of the projects below it, in
                      the queues' cost units.
                    format: double
                    maximum: 1000000000000.0
                    minimum: 0.0
                    type: number
                  period:
                    description: How often it renews, at midnight UTC. A week begins on Monday.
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
                description: Compute units promised to it, averaged over the window.
                format: double
                minimum: 0.0
                nullable: true
                type: number
              keywords:
                description: What its work is about; pools prefer and exclude by these.
                items:
                  type: string
                type: array
              limit:
                description: |-
                  The most compute units that it may have at once, with the projects below it. Use it in place of
                  a ResourceQuota, which counts waiting pods too.
                format: double
                minimum: 0.0
                nullable: true
                type: number
              namespaces:
                description: |-
                  The project's namespaces. One that several list belongs to the first by name; one that none
                  lists belongs to the project named default.
                items:
                  pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
                  type: string
                type: array
              parent:
                description: "The ProjectShare that it is part of, such as its department. Default: it stands at the top."
                maxLength: 253
                minLength: 1
                nullable: true
                type: string
              quotas:
                description: What it owns and may have of single resources.
                items:
                  properties:
                    limit:
                      description: The most that it may have at once, with the projects below it.
                      maxItems: 0
                      maxProperties: 0
                      maximum: 1000000000000000.0
                      minimum: 0.0
                      pattern: ^\+?([0-9]{1,15}(\.[0-9]{0,9})?|\.[0-9]{1,9})([KMGT]i|[mkMGT])?$
                      x-kubernetes-preserve-unknown-fields: true
                    owned:
                      description: How much is the project's own. Others may use that while it is idle.
                      maxItems: 0
                      maxProperties: 0
                      maximum: 1000000000000000.0
                      minimum: 0.0
                      pattern: ^\+?([0-9]{1,15}(\.[0-9]{0,9})?|\.[0-9]{1,9})([KMGT]i|[mkMGT])?$
                      x-kubernetes-preserve-unknown-fields: true
                    perUser:
                      description: The most that one user may have at once, here and in the projects below.
                      maxItems: 0
                      maxProperties: 0
                      maximum: 1000000000000000.0
                      minimum: 0.0
                      pattern: ^\+?([0-9]{1,15}(\.[0-9]{0,9})?|\.[0-9]{1,9})([KMGT]i|[mkMGT])?$
                      x-kubernetes-preserve-unknown-fields: true
                    pool:
                      description: "The WorkerPool in which it counts. Default: all together."
                      maxLength: 253
                      minLength: 1
                      nullable: true
                      type: string
                    resource:
                      description: What pods request, such as nvidia.com/gpu, cpu or memory; or compute-units.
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
                description: Its weight against its siblings, on any scale.
                exclusiveMinimum: true
                format: double
                maximum: 1000000000000.0
                minimum: 0.0
                type: number
              users:
                description: Rules for each of its users.
                nullable: true
                properties:
                  fair:
                    description: "Users take turns by their recent usage, and not by submission. Default: as in the parent, else false."
                    nullable: true
                    type: boolean
                  maxRunningJobs:
                    description: The most jobs that one user may have running, here and in the projects below.
                    format: int32
                    minimum: 1.0
                    nullable: true
                    type: integer
                  maxWaitingJobs:
                    description: |-
                      The most jobs that one user may have waiting for their first start, here and in the projects below.
                      One more is refused.
                    format: int32
                    minimum: 1.0
                    nullable: true
                    type: integer
                type: object
            type: object
          status:
            description: "The project's usage, in compute units: by default 1 for a CPU and 10 for an accelerator."
            nullable: true
            properties:
              averageUsage:
                default: 0.0
                description: >-
                  What its pods have requested, with those of the projects below it, averaged
                  over the window.
                format: double
                type: number
              budget:
                description: What is left of its budget, and until when.
                nullable: true
                properties:
                  hourlyCost:
                    default: 0.0
                    description: What the pods that run cost in an hour.
                    format: double
                    type: number
                  left:
                    default: 0.0
                    description: >-
                      Its amount, less what is spent, less the cost of the rest of running jobs'
                      walltimes.
                    format: double
                    type: number
                  renews:
                    default: "1970-01-01T00:00:00Z"
                    description: When the next period begins.
                    format: date-time
                    type: string
                  since:
                    default: "1970-01-01T00:00:00Z"
                    description: When the present period began, or the budget was set.
                    format: date-time
                    type: string
                type: object
              conditions:
                default: []
                description: |-
                  Ready is False if the project is malformed, loses a namespace to another, or cannot have its parent.
                  GuaranteeFeasible is False if its guarantee cannot be kept whole. QuotasFeasible is False if it owns
                  more than there is, or a quota names a pool or a resource that does not exist.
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
                description: What its running pods request, with those of the projects below it.
                format: double
                type: number
              keptGuarantee:
                default: 0.0
                description: As much of its guarantee as is acted on, with those of the projects below it.
                format: double
                type: number
              ledger:
                description: What its usage is taken up from after a restart.
                nullable: true
                properties:
                  at:
                    default: "1970-01-01T00:00:00Z"
                    description: The time. The rest of the status is from then too.
                    format: date-time
                    type: string
                  average:
                    default: 0.0
                    description: The average, unrounded.
                    format: double
                    type: number
                  current:
                    description: >-
                      What the running pods requested. If it is missing, that is the status's
                      currentUsage.
                    format: double
                    nullable: true
                    type: number
                  users:
                    default: []
                    description: The average of each user, if they take turns.
                    items:
                      description: One user's average usage.
                      properties:
                        average:
                          default: 0.0
                          description: The average.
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
                    description: The chart's weights, as they would be given to --weights.
                    type: string
                  windowSeconds:
                    default: 0
                    description: The window.
                    format: int64
                    type: integer
                type: object
              maxGuarantee:
                default: 0.0
                description: The most that it could be promised beside the other projects' guarantees.
                format: double
                type: number
              quotas:
                description: The use of each of its quotas.
                items:
                  description: How much of one quota is in use.
                  properties:
                    pool:
                      description: The quota's pool.
                      nullable: true
                      type: string
                    resource:
                      default: ""
                      description: The quota's resource.
                      type: string
                    used:
                      default: ""
                      description: What the pods that have room request, with those of the projects below.
                      type: string
                  type: object
                type: array
              spent:
                description: What has been spent of its budget in this period.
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
          Jobs and pods that are steered together. They join by the label
          thorq.dev/task-group.
        properties:
          spec:
            description: What the group's tasks have in common.
            properties:
              deadline:
                description: After this time its tasks' priorities no longer change.
                format: date-time
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: it is too far off; for no deadline, leave it out
                  rule: self < timestamp('9000-01-01T00:00:00Z')
              priority:
                description: |-
                  A change sets the priority of all its unfinished tasks. A new task that names no priority
                  takes this one.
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
                description: Admit no new task. It cannot be undone.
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
                description: |-
                  Ready is False if the group is malformed. Complete is True once it is sealed and all its
                  tasks have ended, with the reason Succeeded, Failed or NoTasks.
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
                description: What the finished tasks cost.
                format: double
                type: number
              failed:
                default: 0
                description: Tasks that failed, whether or not they still exist.
                format: int32
                type: integer
              justCounted:
                default: []
                description: |-
                  Tasks that are in these totals and do not say so yet themselves. It keeps a restart from
                  counting one twice.
                items:
                  description: A finished task.
                  properties:
                    cost:
                      default: 0.0
                      description: The cost that was added for it.
                      format: double
                      type: number
                    uid:
                      default: ""
                      description: Its UID.
                      type: string
                  type: object
                type: array
              phase:
                default: ""
                description: >-
                  Pending until a task has started; Running while any is unfinished; then
                  Succeeded or Failed.
                type: string
              running:
                default: 0
                description: Tasks that have started and not ended.
                format: int32
                type: integer
              succeeded:
                default: 0
                description: Tasks that succeeded, whether or not they still exist.
                format: int32
                type: integer
              waiting:
                default: 0
                description: Tasks that have not started.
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
          A workload's last runs, and the queue that suits them all. thorq alone writes
          it.
        properties:
          spec:
            description: Which workload it is about.
            properties:
              workload:
                default: ""
                description: The workload. The profile has the same name, where that is a valid one.
                type: string
            type: object
          status:
            description: What the workload has done.
            nullable: true
            properties:
              conditions:
                default: []
                description: Ready is True once it has a run.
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
                description: Why that queue.
                type: string
              recommendedQueue:
                description: "The queue that suits all these runs, and that the label thorq.dev/queue: auto takes."
                nullable: true
                type: string
              runs:
                default: []
                description: Its last runs, the oldest first.
                items:
                  description: One finished Job or pod.
                  properties:
                    advice:
                      default: ""
                      description: Its advice as JSON, with only the best few estimates.
                      type: string
                    cost:
                      default: 0.0
                      description: What it cost.
                      format: double
                      type: number
                    finished:
                      default: "1970-01-01T00:00:00Z"
                      description: When it ended.
                      format: date-time
                      type: string
                    milliCpus:
                      default: 0
                      description: The CPUs of the pods that started together, in thousandths.
                      format: int64
                      type: integer
                    model:
                      default: ""
                      description: The run as the cost model needs it. The contents are not an interface.
                      type: string
                    name:
                      default: ""
                      description: Its name.
                      type: string
                    pods:
                      default: 0
                      description: How many pods started together.
                      format: int32
                      type: integer
                    pool:
                      default: ""
                      description: The pool that it ran in.
                      type: string
                    priority:
                      default: ""
                      description: Its priority at its end.
                      type: string
                    queue:
                      default: ""
                      description: The queue that it ran on.
                      type: string
                    requests:
                      additionalProperties:
                        type: string
                      default: {}
                      description: What its longest pod asked for.
                      type: object
                    runtimeSeconds:
                      default: 0
                      description: How long its longest pod held a node.
                      format: int64
                      type: integer
                    submitted:
                      description: When it was submitted.
                      format: date-time
                      nullable: true
                      type: string
                    succeeded:
                      default: false
                      description: Whether it succeeded.
                      type: boolean
                    uid:
                      default: ""
                      description: Its UID.
                      type: string
                    usage:
                      default:
                        outOfMemory: false
                        spilled: false
                      description: What its busiest worker used.
                      properties:
                        cpuSeconds:
                          description: Its CPU time.
                          format: double
                          nullable: true
                          type: number
                        outOfMemory:
                          default: false
                          description: It was killed for lack of memory.
                          type: boolean
                        peakMemory:
                          description: Its peak memory, in bytes.
                          format: int64
                          nullable: true
                          type: integer
                        spilled:
                          default: false
                          description: It spilled to disk.
                          type: boolean
                      type: object
                    walltimeSeconds:
                      description: The walltime that it stated, if any.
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
            description: Which nodes are set aside, when, and for whom.
            properties:
              duration:
                description: How long it stays open.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a time above zero, such as 90s, 1h30m, 2d, 01:30:00 or 1-00:00:00
                  rule: >-
                    self.matches('[1-9]') &&
                    self.matches('^(([0-9]+d)?([0-9]+([.][0-9]+)?[hms])*|[0-9]+:[0-5][0-9]:[0-5][0-9]|[0-9]+-[0-9]+(:[0-5][0-9]){0,2})$')
              every:
                description: "From one opening to the next. A day is 24 hours, also when the clocks change. Default: it opens once."
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a time above zero, such as 90s, 1h30m, 2d, 01:30:00 or 1-00:00:00
                  rule: >-
                    self.matches('[1-9]') &&
                    self.matches('^(([0-9]+d)?([0-9]+([.][0-9]+)?[hms])*|[0-9]+:[0-5][0-9]:[0-5][0-9]|[0-9]+-[0-9]+(:[0-5][0-9]){0,2})$')
              nodeSelector:
                default: {}
                description: "Its nodes. Default: all."
                properties:
                  matchExpressions:
                    description: Requirements that its labels must meet.
                    items:
                      description: A requirement on one label.
                      properties:
                        key:
                          description: The label's key.
                          maxLength: 317
                          minLength: 1
                          type: string
                        operator:
                          description: In, NotIn, Exists or DoesNotExist.
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          description: The values for In and NotIn.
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
                    description: Labels that an object must have.
                    type: object
                type: object
              projects:
                description: "The projects that may run in it, with all below them. Default: none, as for maintenance."
                items:
                  type: string
                maxItems: 1000
                type: array
              start:
                description: When it first opens, such as 2027-01-09T08:00:00Z.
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
            description: The window's present or next opening.
            nullable: true
            properties:
              closes:
                description: When it closes again.
                format: date-time
                nullable: true
                type: string
              conditions:
                default: []
                description: >-
                  Ready is False if the window is malformed, covers no node, or names a project
                  that does not exist.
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
                description: The first 100 of those.
                items:
                  description: A running job.
                  properties:
                    kind:
                      default: ""
                      description: Its kind.
                      type: string
                    name:
                      default: ""
                      description: Its name.
                      type: string
                    namespace:
                      default: ""
                      description: Its namespace.
                      type: string
                    preemptible:
                      default: false
                      description: It is stopped when the window opens. Any other runs on.
                      type: boolean
                  type: object
                type: array
              jobsInTheWay:
                default: 0
                description: >-
                  How many running jobs are expected to be on those nodes then, without being of
                  its projects.
                format: int32
                type: integer
              nodes:
                default: 0
                description: How many nodes of thorq's pools it covers.
                format: int32
                type: integer
              opens:
                description: When it opens, or has opened.
                format: date-time
                nullable: true
                type: string
              phase:
                default: ""
                description: Upcoming, Open or Over.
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
