{{- $hold := include "thorq.stamp" "hold" -}}
{{- $holdBefore := "(oldObject == null ? '' : oldObject.metadata.?annotations[?'thorq.dev/hold'].orValue(''))" -}}
{{- $queueBefore := include "thorq.queue" . | replace "object." "oldObject." -}}
# A hold can be placed and lifted while the operator is down, so it is judged here.
{{ include "thorq.admissionPolicy" (list . "thorq-hold") }}
spec:
  failurePolicy: Fail
  matchConstraints:
    objectSelector:
      matchExpressions: [{key: thorq.dev/managed, operator: Exists}]
    resourceRules:
      - {apiGroups: [batch], apiVersions: [v1], resources: [jobs], operations: [CREATE, UPDATE]}
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE, UPDATE]}
      {{- include "thorq.kindRules" (list . "CREATE, UPDATE") | indent 6 }}
  matchConditions:
    # The verb may have been granted for one queue, so a job must not take such a hold to another.
    - name: hold-changes-or-moves
      expression: >-
        {{ $hold }} != {{ $holdBefore }} || {{ $hold }} == 'admin' && {{ include "thorq.byOthers" . }}
        && {{ include "thorq.queue" . }} != {{ $queueBefore }}
    - name: of-a-task
      expression: >-
        !{{ include "thorq.stamp" "admission" }}.contains('"jobUid":')
  variables:
    - name: queue
      expression: >-
        {{ $holdBefore }} == 'admin' ? {{ $queueBefore }} : {{ include "thorq.queue" . }}
  validations:
    - expression: >-
        {{ $hold }} in ['', 'true', 'admin', 'false']
      message: 'thorq.dev/hold: use "true", "admin" or "false"'
    - expression: >-
        !('admin' in [{{ $hold }}, {{ $holdBefore }}]) || {{ include "thorq.onQueue" "variables.queue" }}.check('hold').allowed()
      reason: Forbidden
      messageExpression: >-
        request.userInfo.username + ' lacks the verb hold on thorqueues/' + variables.queue
        + ", which it takes to place or to lift an administrator's hold, or to move a job that has one"
---
{{ include "thorq.admissionPolicy" (list . "thorq-extend-walltime") }}
spec:
  failurePolicy: Fail
  # The policy thorq-admitted lets no walltime change through a status.
  matchConstraints:
    objectSelector:
      matchExpressions: [{key: thorq.dev/managed, operator: Exists}]
    resourceRules:
      - {apiGroups: [batch], apiVersions: [v1], resources: [jobs], operations: [UPDATE]}
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [UPDATE]}
      {{- include "thorq.kindRules" (list . "UPDATE") | indent 6 }}
  matchConditions:
    - name: by-others
      expression: {{ include "thorq.byOthers" . | quote }}
    # The webhook knows whether the job runs, and has said so in the stamp.
    - name: of-a-run
      expression: >-
        {{ include "thorq.stamp" "admission" }}.contains('"extendsRun":true')
  variables:
    - name: queue
      expression: {{ include "thorq.queue" . | quote }}
    {{- range $name, $object := dict "after" "object" "before" "oldObject" }}
    - name: {{ $name }}
      expression: >-
        int({{ $object }}.metadata.annotations['thorq.dev/admission'].find('"walltimeSec":[0-9]+').split(':')[1])
    {{- end }}
  validations:
    - expression: >-
        variables.after <= variables.before || {{ include "thorq.onQueue" "variables.queue" }}.check('extend-walltime').allowed()
      reason: Forbidden
      messageExpression: >-
        request.userInfo.username + ' lacks the verb extend-walltime on thorqueues/' + variables.queue
        + ', which it takes to raise the walltime of a running job; it may be lowered, and raised while the job waits'
