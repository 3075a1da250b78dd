# What must hold even while the operator is down: only the operator can rewrite an admitted job's terms.
{{ include "thorq.admissionPolicy" (list . "thorq-admitted") }}
spec:
  failurePolicy: Fail
  matchConstraints: {{- include "thorq.editsOfAdmitted" . | nindent 4 }}
  matchConditions:
    - name: by-others
      expression: {{ include "thorq.byOthers" . | quote }}
    - name: more-than-a-status
      expression: >-
        request.?subResource.orValue('') == '' || object.metadata.?labels != oldObject.metadata.?labels
        || object.metadata.?annotations != oldObject.metadata.?annotations
  variables:
    - name: priority
      expression: {{ include "thorq.level" "object" }}
    - name: priorityChanged
      expression: variables.priority != {{ include "thorq.level" "oldObject" }}
    - name: isPart
      expression: >-
        oldObject.metadata.?annotations[?'thorq.dev/admission'].orValue('').contains('"jobUid":')
    # The webhook cannot be passed by on such an edit, and writes the stamps of the terms itself.
    - name: isJudgedAnew
      expression: >-
        oldObject.metadata.?annotations[?'thorq.dev/admission'].hasValue() && !variables.isPart
        && {{ include "thorq.admissionChanges" . }}
    - name: labels
      expression: >-
        (['task-group', 'workload', 'gang', 'managed', 'part-of', 'pod-set'] + (variables.isJudgedAnew ? [] : ['queue']))
        .map(name, 'thorq.dev/' + name)
        .filter(key, object.metadata.?labels[?key] != oldObject.metadata.?labels[?key])
    - name: terms
      expression: >-
        (['gang-size', 'container', 'resize', 'elastic', 'max-slowdown', 'executors', 'preemptible',
        'checkpoint-interval', 'within', 'within-wait'] + (variables.isPart ? ['walltime'] : [])).map(name, 'thorq.dev/' + name)
        .filter(key, object.metadata.?annotations[?key] != oldObject.metadata.?annotations[?key])
    # A workload's pod sets follow its spec, so there it is the webhook that keeps them.
    - name: stamps
      expression: >-
        (['user', 'node', 'attempt', 'runs', 'slots', 'ended', 'recommendation', 'recommended-queue', 'cost',
        'recommended-cost', 'advised-on', 'counted', 'preempted', 'devices']
        + (variables.isJudgedAnew ? [] : request.kind.group in ['', 'batch'] ? ['admission', 'pod-sets', 'fallbacks'] : ['admission'])
        + (variables.priorityChanged && request.?subResource.orValue('') == '' ? [] : ['priority-edit']))
        .map(name, 'thorq.dev/' + name)
        .filter(key, object.metadata.?annotations[?key] != oldObject.metadata.?annotations[?key])
  validations:
    - expression: >-
        !variables.priorityChanged || variables.priority in {{ include "thorq.levels" . }}
      message: >-
        thorq.dev/priority: unknown priority; use one of: highest, very-high, high, medium, low, very-low, lowest
    - expression: >-
        !variables.priorityChanged || !{{ include "thorq.stamp" "admission" }}.contains('"jobUid":')
      message: this has its Job's priority, or its workload's; change the label thorq.dev/priority on the Job or the workload
    - expression: >-
        !variables.priorityChanged || !(oldObject.?status.?phase.orValue('') in ['Succeeded', 'Failed']
        || oldObject.?status.?conditions.orValue([]).exists(each, each.?type.orValue('') in ['Complete', 'Completed', 'Succeeded', 'Failed']
        && each.?status.orValue('') == 'True'))
      message: the task has finished, so its priority can no longer be changed
    # No webhook sees a status update.
    - expression: >-
        request.?subResource.orValue('') == '' || !({{ include "thorq.termsChange" . }}
        || {{ include "thorq.annotationsChange" (list "hold" "requeue" "controls") }})
      message: thorq's labels and annotations cannot be changed through the status
    # A suspended Job's template can be edited, and this label is how its pods reach the webhook.
    - expression: >-
        request.kind.group != 'batch' || object.spec.template.?metadata.?labels[?'thorq.dev/managed'].hasValue()
      message: the label thorq.dev/managed on the pod template is written by thorq alone
    - expression: size(variables.labels) == 0
      messageExpression: >-
        'the label ' + variables.labels[0] + ' is fixed when a job is created; only a job\'s own thorq.dev/priority and thorq.dev/queue may change later'
    - expression: size(variables.terms) == 0
      messageExpression: >-
        'the annotation ' + variables.terms[0] + ' is fixed when a job is created; submit the job again to change it'
    - expression: size(variables.stamps) == 0
      messageExpression: >-
        'the annotation ' + variables.stamps[0] + ' is written by thorq alone'
    - expression: >-
        request.kind.kind != 'Pod' || !variables.isPart
        || !({{ include "thorq.termsChange" . }} || {{ include "thorq.annotationsChange" (list "hold" "requeue") }})
      message: this pod has the terms of its Job or its workload; make the change there
---
# A job was judged, placed and charged by its requests, so they may fall and not rise.
{{ include "thorq.admissionPolicy" (list . "thorq-resize") }}
spec:
  failurePolicy: Fail
  matchConstraints:
    objectSelector:
      matchExpressions: [{key: thorq.dev/managed, operator: Exists}]
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods/resize], operations: [UPDATE]}
      {{- if semverCompare "<1.32.0-0" .Capabilities.KubeVersion.Version }}
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [UPDATE]}
      {{- end }}
      # From Kubernetes 1.36, a suspended Job's resources can be edited.
      - {apiGroups: [batch], apiVersions: [v1], resources: [jobs], operations: [UPDATE]}
  matchConditions:
    - name: spec-is-edited
      expression: object.spec != oldObject.spec
  variables:
    {{- range $name, $object := dict "after" "object" "before" "oldObject" }}
    - name: {{ $name }}Pod
      expression: "request.kind.kind == 'Job' ? {{ $object }}.spec.template.spec : {{ $object }}.spec"
    # The requests of the pod as a whole, and of each container. A limit with no request is the request.
    - name: {{ $name }}
      expression: >-
        ([variables.{{ $name }}Pod] + variables.{{ $name }}Pod.containers + variables.{{ $name }}Pod.?initContainers.orValue([]))
        .map(each, {'name': dyn(each.?name.orValue('')),
        'requests': dyn(each.?resources.?requests.orValue({})), 'limits': dyn(each.?resources.?limits.orValue({}))})
    {{- end }}
  validations:
    - expression: >-
        variables.after.all(new, variables.before.all(old, old.name != new.name || old == new
        || (new.requests.map(name, name) + new.limits.map(name, name)).all(name,
        !quantity(string(new.requests[?name].or(new.limits[?name]).orValue('0')))
        .isGreaterThan(quantity(string(old.requests[?name].or(old.limits[?name]).orValue('0')))))))
      message: >-
        thorq has queued this job by its requests, so they may be lowered and not raised; submit the job again with larger ones
---
# A pod that only thorq's webhook, or only its scheduler, knows of would stay pending for ever.
{{ include "thorq.admissionPolicy" (list . "thorq-scheduler-name") }}
spec:
  failurePolicy: Ignore
  matchConstraints:
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, {{ .Release.Namespace | quote }}]}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
  # As a condition, the test takes a third of the API server's time that it would as a validation.
  matchConditions:
    - name: only-one-knows-it
      expression: >-
        (object.spec.schedulerName == 'thorq') != object.metadata.?labels[?'thorq.dev/managed'].hasValue()
  validations:
    - expression: "false"
      messageExpression: >-
        "a webhook that runs after thorq's has set schedulerName to " + object.spec.schedulerName
        + ", so the pod would never start. Exempt the pod from that webhook, or give its configuration a name that sorts before thorq"
---
# A CronJob's Jobs are its user's. The webhook stamps that, but does not see every edit.
{{ include "thorq.admissionPolicy" (list . "thorq-cronjob-user") }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [batch], apiVersions: [v1], resources: [cronjobs, cronjobs/status], operations: [CREATE, UPDATE]}
  matchConditions:
    - name: user-is-new
      expression: >-
        object.metadata.?annotations[?'thorq.dev/user'].hasValue()
        && (oldObject == null || oldObject.metadata.?annotations[?'thorq.dev/user'] != object.metadata.?annotations[?'thorq.dev/user'])
  validations:
    - expression: >-
        object.metadata.annotations['thorq.dev/user'] == (request.userInfo.username.startsWith('system:serviceaccount:')
        ? 'system:serviceaccounts:' + request.userInfo.username.split(':')[2] : request.userInfo.username)
      message: the annotation thorq.dev/user is written by thorq alone
---
# The extender may patch Jobs, but only to suspend, resume and move those that thorq has admitted.
{{ include "thorq.admissionPolicy" (list . "thorq-scheduler-edits") }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [batch], apiVersions: [v1], resources: [jobs], operations: [UPDATE]}
      {{- include "thorq.kindRules" (list . "UPDATE") | indent 6 }}
  matchConditions:
    - name: by-the-extender
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:thorq-scheduler'
  validations:
    - expression: oldObject.metadata.?labels[?'thorq.dev/managed'].hasValue()
      message: thorq's scheduler may edit only what thorq has admitted
    - expression: >-
        request.kind.group != 'batch' || [object, oldObject].all(either, either.metadata.labels.all(key,
        key == 'thorq.dev/queue' || object.metadata.labels[?key] == oldObject.metadata.labels[?key]))
        && !{{ include "thorq.specChangesBeyond" (list "suspend") }}
      message: thorq's scheduler may only suspend and resume a Job, and move it to a fallback queue
---
# Nothing that is given the queue label passes by in silence.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "thorq.clusterMetadata" (list . "thorq-not-queued") }}
spec:
  policyName: thorq-not-queued
  validationActions: [Warn]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "thorq.clusterMetadata" (list . "thorq-not-queued") }}
spec:
  failurePolicy: Ignore
  matchConstraints:
    objectSelector:
      matchExpressions:
        - {key: thorq.dev/queue, operator: Exists}
        - {key: thorq.dev/managed, operator: DoesNotExist}
    resourceRules:
      - {apiGroups: ["*"], apiVersions: ["*"], resources: ["*"], operations: [CREATE, UPDATE], scope: Namespaced}
    # The webhook speaks for a CronJob. The others run nothing, and get labels from tools that label everything.
    excludeResourceRules:
      - {apiGroups: [batch], apiVersions: ["*"], resources: [cronjobs], operations: ["*"]}
      - {apiGroups: [apps], apiVersions: ["*"], resources: [replicasets, controllerrevisions], operations: ["*"]}
      - apiGroups: ["", thorq.dev, discovery.k8s.io]
        apiVersions: ["*"]
        resources: [configmaps, secrets, services, endpoints, endpointslices, serviceaccounts, persistentvolumeclaims, taskgroups]
        operations: ["*"]
  matchConditions:
    - name: label-is-new
      expression: oldObject == null || !oldObject.metadata.?labels[?'thorq.dev/queue'].hasValue()
    # The webhook has warned of these pods already.
    - name: ends
      expression: >-
        !{{ include "thorq.controlledBy" (list "apps/ReplicaSet" "apps/StatefulSet" "apps/DaemonSet" "apps/Deployment") }}
  validations:
    - expression: "!(request.namespace in ['kube-system', '{{ .Release.Namespace }}'])"
      messageExpression: "'thorq queues nothing in the namespace ' + request.namespace + '; use another'"
    - expression: oldObject == null
      message: thorq queues a job only when it is created, so this one is not queued; submit it again with the label
    - expression: "oldObject != null || request.namespace in ['kube-system', '{{ .Release.Namespace }}']"
      messageExpression: >-
        request.kind.group == 'apps' ? 'a ' + request.kind.kind + ' never ends, so thorq does not queue it' :
        'thorq does not queue the kind ' + request.kind.kind + ' as one job. Its pods are queued singly if they get the label
        thorq.dev/queue and come to an end. An administrator can add the kind with the chart value workloads.extra'
