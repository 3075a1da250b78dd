# Whoever may edit a namespace's Jobs may manage its task groups, and start a workload's profile afresh.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "thorq.clusterMetadata" (list . "thorq-edit") }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - {apiGroups: [thorq.dev], resources: [taskgroups], verbs: [create, update, patch, delete, deletecollection]}
  - {apiGroups: [thorq.dev], resources: [jobprofiles], verbs: [delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "thorq.clusterMetadata" (list . "thorq-view") }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [thorq.dev]
    resources: [thorqueues, workerpools, projectshares, taskgroups, jobprofiles, nodewindows]
    verbs: [get, list, watch]
{{- /* These add verbs to a right to create or patch, which they do not give. */}}
{{- range $verb := list "raise-priority" "lower-priority" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "thorq.clusterMetadata" (list $ (print "thorq-" $verb)) }}
{{- if eq $verb "lower-priority" }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
{{- end }}
rules:
  - {apiGroups: [batch], resources: [jobs], verbs: [{{ $verb }}]}
  - {apiGroups: [""], resources: [pods], verbs: [{{ $verb }}]}
  - {apiGroups: [thorq.dev], resources: [taskgroups], verbs: [{{ $verb }}]}
  {{- include "thorq.kindRights" (list $ $verb) | indent 2 }}
{{- end }}
{{- range $name, $verbs := dict
  "change-priority" "change-priority"
  "hold" "hold"
  "extend-walltime" "extend-walltime"
  "create-at-high" "create-at-high"
  "create-at-very-high" "create-at-high, create-at-very-high"
  "create-at-highest" "create-at-high, create-at-very-high, create-at-highest" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "thorq.clusterMetadata" (list $ (print "thorq-" $name)) }}
rules:
  - {apiGroups: [thorq.dev], resources: [thorqueues], verbs: [{{ $verbs }}]}
{{- end }}
---
# Enough on its own to steer a namespace's task groups.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "thorq.clusterMetadata" (list . "thorq-release-manager") }}
rules:
  - apiGroups: [thorq.dev]
    resources: [taskgroups]
    verbs: [get, list, watch, create, update, patch, delete, raise-priority, lower-priority]
  - {apiGroups: [batch], resources: [jobs], verbs: [get, list, watch]}
  {{- include "thorq.kindRights" (list . "get, list, watch") | indent 2 }}
  - {apiGroups: [""], resources: [pods, events], verbs: [get, list, watch]}
