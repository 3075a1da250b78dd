{{- $priorityChanged := "object.metadata.?labels[?'thorq.dev/priority'] != oldObject.metadata.?labels[?'thorq.dev/priority']" -}}
{{- $switched := include "thorq.annotationsChange" (list "hold" "requeue") -}}
{{- $workloads := list }}
{{- $describedByChild := list }}
{{- $suspendFields := list }}
{{- range include "thorq.kinds" . | fromJsonArray }}
  {{- $workloads = append $workloads (printf "%s/%s" .group .kind) }}
  {{- if .podSetsFromChild }}{{ $describedByChild = append $describedByChild (printf "%s/%s" .group .kind) }}{{ end }}
  {{- with .suspend }}{{ $suspendFields = append $suspendFields (index (splitList "." .) 1) | uniq }}{{ end }}
{{- end }}
# The operator or cert-manager fills in each caBundle.
# The API server converts the whole object for each hook whose matchConditions it evaluates. A selector costs next
# to nothing, so each hook has the narrowest that it can.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
{{ include "thorq.clusterMetadata" (list . "thorq") }}
  annotations:
    # AKS would edit each namespaceSelector, and then conflict with the next server-side apply.
    admissions.enforcer/disabled: "true"
{{- if .Values.certificate.certManager.enabled }}
    cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/thorq-webhook
{{- end }}
webhooks:
  # These refuse while the operator is down, but see only what opts in.
  - name: jobs.thorq.dev
    {{- include "thorq.webhook" . | nindent 4 }}
    failurePolicy: Fail
    rules:
      - {apiGroups: [batch], apiVersions: [v1], resources: [jobs], operations: [CREATE]}
    matchConditions:
      - name: opts-in
        expression: >-
          {{ include "thorq.labelled" "object" }} || {{ include "thorq.optsIn" "object.spec.template" }}
  - name: marked-pods.thorq.dev
    {{- include "thorq.webhook" . | nindent 4 }}
    failurePolicy: Fail
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
    objectSelector: &managed
      matchExpressions: [{key: thorq.dev/managed, operator: Exists}]
  - name: pods.thorq.dev
    {{- include "thorq.webhook" . | nindent 4 }}
    failurePolicy: Fail
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
    objectSelector: &unmanaged
      matchExpressions: [{key: thorq.dev/managed, operator: DoesNotExist}]
    matchConditions:
      - name: opts-in
        expression: >-
          {{ include "thorq.optsIn" "object" }}
  - name: cronjobs.thorq.dev
    {{- include "thorq.webhook" . | nindent 4 }}
    failurePolicy: Fail
    rules:
      - {apiGroups: [batch], apiVersions: [v1], resources: [cronjobs], operations: [CREATE, UPDATE]}
    matchConditions:
      - name: opts-in
        expression: >-
          {{ include "thorq.labelled" "object" }} || {{ include "thorq.labelled" "object.spec.jobTemplate" }}
          || {{ include "thorq.optsIn" "object.spec.jobTemplate.spec.template" }}
      - &template-is-new
        name: template-is-new
        expression: oldObject == null || object.spec.jobTemplate != oldObject.spec.jobTemplate
  # A TrainJob's JobSet has no label of the TrainJob's, so the JobSets of all TrainJobs come here.
  - name: workloads.thorq.dev
    {{- include "thorq.webhook" . | nindent 4 }}
    failurePolicy: Fail
    rules: {{- include "thorq.kindRules" (list . "CREATE") | indent 6 }}
    matchConditions:
      - name: opts-in
        expression: >-
          {{ include "thorq.labelled" "object" }} || {{ include "thorq.controlledBy" $describedByChild }}
  - name: namespaces.thorq.dev
    {{- include "thorq.namespaceWebhook" . | nindent 4 }}
    failurePolicy: Fail
    rules:
      - {apiGroups: [batch], apiVersions: [v1], resources: [jobs], operations: [CREATE]}
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
      {{- include "thorq.kindRules" (list . "CREATE") | indent 6 }}
    objectSelector: *unmanaged
    matchConditions:
      - name: ends
        expression: >-
          !{{ include "thorq.controlledBy" (list "apps/ReplicaSet" "apps/StatefulSet" "apps/DaemonSet" "v1/ReplicationController" "v1/Node") }}
  - name: namespace-cronjobs.thorq.dev
    {{- include "thorq.namespaceWebhook" . | nindent 4 }}
    failurePolicy: Fail
    rules:
      - {apiGroups: [batch], apiVersions: [v1], resources: [cronjobs], operations: [CREATE, UPDATE]}
    matchConditions: [*template-is-new]
  # A priority edit may change this stamp, so only the webhook can tell its own from a forged one.
  # It must come before the hooks that write it.
  - name: stamps.thorq.dev
    {{- include "thorq.webhook" . | nindent 4 }}
    failurePolicy: Fail
    rules:
      - {apiGroups: [batch], apiVersions: [v1], resources: [jobs], operations: [UPDATE]}
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [UPDATE]}
      - {apiGroups: [thorq.dev], apiVersions: [v1alpha1], resources: [taskgroups], operations: [CREATE, UPDATE]}
    matchConditions:
      - name: stamp-is-touched
        expression: >-
          (request.kind.kind == 'TaskGroup' || object.metadata.?labels[?'thorq.dev/managed'].hasValue())
          && {{ include "thorq.stamp" "priority-edit" }}
          != (oldObject == null ? '' : oldObject.metadata.?annotations[?'thorq.dev/priority-edit'].orValue(''))
      - &by-others
        name: by-others
        expression: {{ include "thorq.byOthers" . | quote }}
  # These edits are judged, and change stamps. It too must come before the hooks that write those.
  - name: terms.thorq.dev
    {{- include "thorq.webhook" . | nindent 4 }}
    failurePolicy: Fail
    rules:
      - {apiGroups: [batch], apiVersions: [v1], resources: [jobs], operations: [UPDATE]}
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [UPDATE]}
      {{- include "thorq.kindRules" (list . "UPDATE") | indent 6 }}
    objectSelector: *managed
    matchConditions:
      - *by-others
      - name: terms-or-their-stamp
        expression: >-
          {{ include "thorq.termsChange" . }} || {{ include "thorq.annotationsChange" (list "controls") }}
  # A workload's stamps are kept in the same way. An edit of its spec may also change its pods, or drop their labels.
  - name: workload-pods.thorq.dev
    {{- include "thorq.webhook" . | nindent 4 }}
    failurePolicy: Fail
    rules: {{- include "thorq.kindRules" (list . "UPDATE") | indent 6 }}
    objectSelector: *managed
    matchConditions:
      - *by-others
      - name: pods-or-stamps
        expression: >-
          ['thorq.dev/priority-edit', 'thorq.dev/pod-sets', 'thorq.dev/fallbacks']
          .exists(key, object.metadata.?annotations[?key] != oldObject.metadata.?annotations[?key])
          || {{ include "thorq.specChangesBeyond" $suspendFields }}
  {{- if include "thorq.hasAccounting" . }}
  # It tells thorq's accounting who is asking.
  - name: tickets.thorq.dev
    {{- include "thorq.webhook" . | nindent 4 }}
    failurePolicy: Fail
    rules:
      - {apiGroups: [thorq.dev], apiVersions: [v1alpha1], resources: [recordtickets], operations: [CREATE]}
  {{- end }}

  # The rest never block a request.
  # What a controller makes with none of thorq's labels, such as a Spark executor, is known by its owner.
  # A workload that has the queue label only on a pod template is warned here too.
  - name: parts.thorq.dev
    {{- include "thorq.webhook" . | nindent 4 }}
    failurePolicy: Ignore
    timeoutSeconds: 3
    rules:
      - {apiGroups: [batch], apiVersions: [v1], resources: [jobs], operations: [CREATE]}
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
      {{- include "thorq.kindRules" (list . "CREATE") | indent 6 }}
    objectSelector: *unmanaged
    matchConditions:
      - name: is-a-workload-or-may-belong-to-one
        expression: >-
          !(request.kind.group in ['', 'batch']) || {{ include "thorq.controlledBy" $workloads }}
          || object.metadata.?labels[?'spark-role'].orValue('') == 'executor'
  - name: workload-edits.thorq.dev
    {{- include "thorq.webhook" . | nindent 4 }}
    failurePolicy: Ignore
    timeoutSeconds: 3
    rules: {{- include "thorq.kindRules" (list . "UPDATE") | indent 6 }}
    objectSelector: *managed
    matchConditions:
      - *by-others
      - name: priority-hold-or-spec
        expression: >-
          {{ $priorityChanged }} || {{ $switched }} || object.?spec != oldObject.?spec
  - name: job-edits.thorq.dev
    {{- include "thorq.webhook" . | nindent 4 }}
    failurePolicy: Ignore
    timeoutSeconds: 3
    rules:
      - {apiGroups: [batch], apiVersions: [v1], resources: [jobs], operations: [UPDATE]}
    objectSelector: *managed
    matchConditions:
      - *by-others
      - name: priority-hold-size-or-suspension
        expression: >-
          {{ $priorityChanged }} || {{ $switched }}
          || object.spec.?suspend != oldObject.spec.?suspend
          || object.spec.?parallelism != oldObject.spec.?parallelism
          || object.spec.?completions != oldObject.spec.?completions
  - name: pod-edits.thorq.dev
    {{- include "thorq.webhook" . | nindent 4 }}
    failurePolicy: Ignore
    timeoutSeconds: 3
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [UPDATE]}
    objectSelector: *managed
    matchConditions:
      - *by-others
      - name: priority-hold-or-spec
        expression: >-
          {{ $priorityChanged }} || {{ $switched }} || object.spec != oldObject.spec
  # It leaves an event that says who has cancelled a job.
  - name: deletions.thorq.dev
    {{- include "thorq.webhook" . | nindent 4 }}
    failurePolicy: Ignore
    timeoutSeconds: 1
    rules:
      - {apiGroups: [batch], apiVersions: [v1], resources: [jobs], operations: [DELETE]}
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [DELETE]}
      {{- include "thorq.kindRules" (list . "DELETE") | indent 6 }}
    objectSelector: *managed
    matchConditions:
      - *by-others
      - name: of-an-unfinished-task
        expression: >-
          !has(oldObject.metadata.deletionTimestamp) && !oldObject.metadata.?annotations[?'thorq.dev/advised-on'].hasValue()
          && !oldObject.metadata.?annotations[?'thorq.dev/admission'].orValue('').contains('"jobUid":')
  - name: group-edits.thorq.dev
    {{- include "thorq.webhook" . | nindent 4 }}
    failurePolicy: Ignore
    timeoutSeconds: 3
    rules:
      - {apiGroups: [thorq.dev], apiVersions: [v1alpha1], resources: [taskgroups], operations: [CREATE, UPDATE]}
    matchConditions: [*by-others]
  - name: endless.thorq.dev
    {{- include "thorq.webhook" . | nindent 4 }}
    failurePolicy: Ignore
    timeoutSeconds: 3
    rules:
      - apiGroups: [apps]
        apiVersions: [v1]
        resources: [deployments, replicasets, statefulsets, daemonsets]
        operations: [CREATE]
    matchConditions:
      - name: opts-in
        expression: >-
          {{ include "thorq.optsIn" "object.spec.template" }}
      # Those of a queued workload, as Dask's are, are queued with it.
      - name: of-no-workload
        expression: >-
          !object.spec.template.?metadata.?labels[?'thorq.dev/part-of'].hasValue()
