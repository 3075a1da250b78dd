{{- if hasPrefix "system-" .Values.priorityClassName -}}
# GKE admits pods of the system's priority classes only where a quota names the class.
apiVersion: v1
kind: ResourceQuota
{{ include "thorq.metadata" (list . "thorq-critical-pods") }}
spec:
  # Twice the replicas, for a rolling update, and some to spare for pods that are terminating.
  hard: {pods: {{ add .Values.operator.replicas .Values.scheduler.replicas 5 | mul 2 | quote }}}
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [{{ .Values.priorityClassName }}]}
{{- end }}
