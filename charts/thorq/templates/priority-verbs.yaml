{{- /* Each question to the authorizer has a variable of its own, because of the limit on an expression's cost. */ -}}
{{- $queue := include "thorq.queue" . -}}
{{- $onQueue := include "thorq.onQueue" "variables.queue" -}}
{{- $onObject := "authorizer.group(request.resource.group).resource(request.resource.resource).namespace(request.namespace).name(object.metadata.name)" -}}
{{- $levels := include "thorq.levels" . -}}
{{- $aboveMedium := "['high', 'very-high', 'highest']" -}}
{{ include "thorq.admissionPolicy" (list . "thorq-create-at") }}
spec:
  failurePolicy: Fail
  matchConstraints:
    objectSelector:
      matchExpressions:
        - {key: thorq.dev/managed, operator: Exists}
        - {key: thorq.dev/priority, operator: In, values: {{ $aboveMedium }}}
    resourceRules:
      - {apiGroups: [batch], apiVersions: [v1], resources: [jobs], operations: [CREATE, UPDATE]}
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
      {{- include "thorq.kindRules" (list . "CREATE, UPDATE") | indent 6 }}
  # A level that comes from a Job, a group or a CronJob was checked when that was written.
  matchConditions:
    - name: is-new-to-a-queue
      expression: >-
        oldObject == null || {{ include "thorq.byOthers" . }}
        && (object.metadata.?labels[?'thorq.dev/queue'] != oldObject.metadata.?labels[?'thorq.dev/queue']
        || {{ include "thorq.annotationsChange" (list "fallback-queues") }})
    - name: stays-above-medium
      expression: {{ printf "%s in %s" (include "thorq.level" "object") $aboveMedium | quote }}
    - name: not-its-jobs
      expression: >-
        !{{ include "thorq.stamp" "admission" }}.contains('"jobUid":')
    - name: not-its-groups
      expression: >-
        !{{ include "thorq.stamp" "priority-edit" }}.contains('"inherited":true')
    - name: not-its-cronjobs
      expression: >-
        request.kind.group != 'batch' || !(request.userInfo.username in {{ toJson .Values.operator.cronJobControllerUsers }})
  variables:
    - name: queue
      expression: {{ quote $queue }}
    - name: verb
      expression: >-
        'create-at-' + {{ include "thorq.level" "object" }}
    - name: fallbacks
      expression: >-
        {{ include "thorq.stamp" "fallback-queues" }}.split(',').map(name, name.trim()).filter(name, name != '')
  validations:
    - expression: {{ $onQueue }}.check(variables.verb).allowed()
      reason: Forbidden
      messageExpression: >-
        request.userInfo.username + ' lacks the verb ' + variables.verb + ' on thorqueues/' + variables.queue
        + '; use medium or below, or join a TaskGroup that has this priority'
    {{- range until 8 }}
    - expression: >-
        size(variables.fallbacks) <= {{ . }}
        || {{ include "thorq.onQueue" (printf "variables.fallbacks[%d]" .) }}.check(variables.verb).allowed()
      reason: Forbidden
      messageExpression: >-
        request.userInfo.username + ' lacks the verb ' + variables.verb + ' on thorqueues/' + variables.fallbacks[{{ . }}]
        + ', which is among its fallback-queues; leave that out, or use medium or below'
    {{- end }}
---
{{ include "thorq.admissionPolicy" (list . "thorq-cronjob-create-at") }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [batch], apiVersions: [v1], resources: [cronjobs], operations: [CREATE, UPDATE]}
  matchConditions:
    - name: opts-in
      expression: {{ include "thorq.stamp" "admission" }} != ''
    - name: template-is-new
      expression: oldObject == null || object.spec.jobTemplate != oldObject.spec.jobTemplate
  variables:
    - name: queue
      expression: {{ quote $queue }}
    - name: level
      expression: >-
        object.spec.jobTemplate.?metadata.?labels[?'thorq.dev/priority']
        .or(object.spec.jobTemplate.spec.template.?metadata.?labels[?'thorq.dev/priority']).orValue('medium')
  validations:
    - expression: >-
        !(variables.level in {{ $aboveMedium }}) || {{ $onQueue }}.check('create-at-' + variables.level).allowed()
      reason: Forbidden
      messageExpression: >-
        request.userInfo.username + ' lacks the verb create-at-' + variables.level + ' on thorqueues/' + variables.queue
        + ', which it takes to write a CronJob template with this priority'
---
{{ include "thorq.admissionPolicy" (list . "thorq-change-priority") }}
spec:
  failurePolicy: Fail
  matchConstraints: {{- include "thorq.editsOfAdmitted" . | nindent 4 }}
  matchConditions:
    - name: priority-changes
      expression: {{ include "thorq.level" "object" }} != {{ include "thorq.level" "oldObject" }}
    - name: by-others
      expression: {{ include "thorq.byOthers" . | quote }}
    # The policy thorq-admitted refuses the others, with the better reason.
    - name: of-a-task-to-a-level
      expression: >-
        {{ include "thorq.level" "object" }} in {{ $levels }} && !{{ include "thorq.stamp" "admission" }}.contains('"jobUid":')
  variables:
    - name: queue
      expression: {{ quote $queue }}
    - name: level
      expression: {{ include "thorq.level" "object" }}
    # A label can be behind its group's edit. The webhook's stamp knows better, if it was called.
    - name: stamped
      expression: >-
        {{ include "thorq.stamp" "priority-edit" }} == oldObject.metadata.?annotations[?'thorq.dev/priority-edit'].orValue('') ? ''
        : {{ include "thorq.stamp" "priority-edit" }}.find('"from":"[a-z-]*').replace('"from":"', '')
    - name: before
      expression: >-
        variables.stamped != '' ? variables.stamped : {{ include "thorq.level" "oldObject" }}
    - name: verb
      expression: >-
        {{ $levels }}.indexOf(variables.level) > {{ $levels }}.indexOf(variables.before)
        ? 'raise-priority' : 'lower-priority'
    - name: inThatDirection
      expression: {{ $onObject }}.check(variables.verb).allowed()
    - name: inThatQueue
      expression: {{ $onQueue }}.check('change-priority').allowed()
    - name: toThatLevel
      expression: {{ $onQueue }}.check('create-at-' + variables.level).allowed()
  validations:
    - expression: variables.inThatDirection || variables.inThatQueue || variables.toThatLevel
      reason: Forbidden
      messageExpression: >-
        request.userInfo.username + ' lacks the verb ' + variables.verb + ' on ' + request.resource.resource + '/'
        + object.metadata.name + '; change-priority or create-at-' + variables.level + ' on thorqueues/'
        + variables.queue + ' would do too'
---
{{ include "thorq.admissionPolicy" (list . "thorq-group-priority") }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [thorq.dev], apiVersions: [v1alpha1], resources: [taskgroups], operations: [CREATE, UPDATE]}
  matchConditions:
    - name: above-medium-or-changed
      expression: >-
        oldObject == null ? object.?spec.?priority.orValue('') in {{ $aboveMedium }}
        : object.?spec.?priority != oldObject.?spec.?priority
        || object.?spec.?priority.orValue('') in {{ $aboveMedium }} && object.spec.?deadline != oldObject.spec.?deadline
  variables:
    # A deadline decides whether a change of priority takes effect.
    - name: movesDeadline
      expression: >-
        oldObject != null && object.?spec.?priority.orValue('') in {{ $aboveMedium }} && object.spec.?deadline != oldObject.?spec.?deadline
    - name: before
      expression: >-
        oldObject == null ? 'medium' : oldObject.?spec.?priority.orValue('medium')
    - name: verb
      expression: >-
        variables.movesDeadline
        || {{ $levels }}.indexOf(object.?spec.?priority.orValue('medium')) > {{ $levels }}.indexOf(variables.before)
        ? 'raise-priority' : 'lower-priority'
  validations:
    - expression: {{ $onObject }}.check(variables.verb).allowed()
      reason: Forbidden
      messageExpression: >-
        request.userInfo.username + ' lacks the verb ' + variables.verb + ' on taskgroups/' + object.metadata.name
        + (variables.movesDeadline ? ', which it takes to move the deadline of a group above medium' : '')
