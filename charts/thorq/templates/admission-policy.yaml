# What must hold even while the operator is down: an admitted job's terms cannot be rewritten.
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
    - name: labels
      expression: >-
        ['queue', 'task-group', 'workload', 'gang', 'managed'].map(name, 'thorq.dev/' + name)
        .filter(key, object.metadata.?labels[?key] != oldObject.metadata.?labels[?key])
    - name: terms
      expression: >-
        ['walltime', 'gang-size', 'container', 'resize', 'elastic', 'max-slowdown'].map(name, 'thorq.dev/' + name)
        .filter(key, object.metadata.?annotations[?key] != oldObject.metadata.?annotations[?key])
    - name: stamps
      expression: >-
        (['admission', 'node', 'attempt', 'runs', 'recommendation', 'recommended-queue', 'cost', 'recommended-cost', 'advised-on', 'counted']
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
      message: this pod has its Job's priority; change the label thorq.dev/priority on the Job
    - expression: >-
        !variables.priorityChanged || !(oldObject.?status.?phase.orValue('') in ['Succeeded', 'Failed']
        || oldObject.?status.?conditions.orValue([]).exists(each, each.type in ['Complete', 'Failed'] && each.status == 'True'))
      message: the task has finished, so its priority can no longer be changed
    # A suspended Job's template can be edited, and this label is how its pods reach the webhook.
    - expression: >-
        request.kind.kind != 'Job' || object.spec.template.?metadata.?labels[?'thorq.dev/managed'].hasValue()
      message: the label thorq.dev/managed on the pod template is written by thorq alone
    - expression: size(variables.labels) == 0
      messageExpression: >-
        'the label ' + variables.labels[0] + ' is fixed when a job is created; only thorq.dev/priority may change later'
    - expression: size(variables.terms) == 0
      messageExpression: >-
        'the annotation ' + variables.terms[0] + ' is fixed when a job is created; submit the job again to change it'
    - expression: size(variables.stamps) == 0
      messageExpression: >-
        'the annotation ' + variables.stamps[0] + ' is written by thorq alone'
