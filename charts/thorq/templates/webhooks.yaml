{{- $priorityChanged := "object.metadata.?labels[?'thorq.dev/priority'] != oldObject.metadata.?labels[?'thorq.dev/priority']" -}}
# The operator or cert-manager fills in each caBundle.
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
  # These four refuse while the operator is down, but see only what opts in.
  - name: jobs.thorq.dev
    {{- include "thorq.webhook" . | nindent 4 }}
    failurePolicy: Fail
    rules:
      - {apiGroups: [batch], apiVersions: [v1], resources: [jobs], operations: [CREATE]}
    matchConditions:
      - name: opts-in
        expression: >-
          {{ include "thorq.labelled" "object" }} || {{ include "thorq.optsIn" "object.spec.template" }}
  - name: pods.thorq.dev
    {{- include "thorq.webhook" . | nindent 4 }}
    failurePolicy: Fail
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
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
      - name: template-is-new
        expression: oldObject == null || object.spec.jobTemplate != oldObject.spec.jobTemplate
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

  # The rest never block a request.
  - name: job-edits.thorq.dev
    {{- include "thorq.webhook" . | nindent 4 }}
    failurePolicy: Ignore
    timeoutSeconds: 3
    rules:
      - {apiGroups: [batch], apiVersions: [v1], resources: [jobs], operations: [UPDATE]}
    objectSelector: &managed
      matchExpressions: [{key: thorq.dev/managed, operator: Exists}]
    matchConditions:
      - *by-others
      - name: priority-or-size
        expression: >-
          {{ $priorityChanged }}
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
      - name: priority-or-spec
        expression: >-
          {{ $priorityChanged }} || object.spec != oldObject.spec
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
