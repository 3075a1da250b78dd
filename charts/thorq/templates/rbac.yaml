{{- $declared := list "thorqueues" "workerpools" "projectshares" "taskgroups" | toJson -}}
{{- $hasAccounting := include "thorq.hasAccounting" . -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "thorq.clusterMetadata" (list . "thorq-operator") }}
rules:
  - {apiGroups: [thorq.dev], resources: {{ $declared }}, verbs: [list, watch]}
  - {apiGroups: [thorq.dev], resources: [taskgroups], verbs: [get, patch]}
  - {apiGroups: [thorq.dev], resources: [jobprofiles], verbs: [get, list, create, delete]}
  - {apiGroups: [thorq.dev], resources: [taskgroups/status, jobprofiles/status], verbs: [patch]}
  - {apiGroups: [batch], resources: [jobs], verbs: [get, list, watch, patch]}
  - {apiGroups: [batch], resources: [cronjobs], verbs: [get]}
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch, patch]}
  {{- include "thorq.kindRights" (list . "get, list, watch, patch") | indent 2 }}
  - {apiGroups: [""], resources: [limitranges, resourcequotas], verbs: [list, watch]}
  - {apiGroups: [""], resources: [namespaces], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  {{- if and .Values.defaults.create (include "thorq.isOffline" .) }}
  - {apiGroups: [thorq.dev], resources: [workerpools, projectshares], verbs: [create]}
  {{- end }}
  {{- if .Values.sampling.enabled }}
  - {apiGroups: [""], resources: [nodes, nodes/stats], verbs: [get]}
  {{- end }}
  {{- if $hasAccounting }}
  - {apiGroups: [thorq.dev], resources: [recordbatches], verbs: [create, list, watch]}
  {{- end }}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [thorq]
    verbs: [get, list, watch, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "thorq.metadata" (list . "thorq-operator") }}
rules:
  - {apiGroups: [""], resources: [secrets], resourceNames: [{{ include "thorq.secret" . }}], verbs: [get, list, watch, update]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [thorq-operator], verbs: [get, update]}
  {{- if $hasAccounting }}
  - {apiGroups: [""], resources: [secrets], resourceNames: [thorq-accounting], verbs: [get, update]}
  {{- end }}
---
# The extender's rights. kube-scheduler, which shares its pod, has Kubernetes' own roles.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "thorq.clusterMetadata" (list . "thorq-scheduler") }}
rules:
  - {apiGroups: [thorq.dev], resources: {{ $declared }}, verbs: [list, watch]}
  - {apiGroups: [thorq.dev], resources: [jobprofiles, nodewindows], verbs: [list, watch]}
  - apiGroups: [thorq.dev]
    resources: [thorqueues/status, workerpools/status, projectshares/status, nodewindows/status]
    verbs: [patch]
  # The admission policy thorq-scheduler-edits keeps these patches to suspending, resuming and moving.
  - {apiGroups: [batch], resources: [jobs], verbs: [get, list, watch, patch]}
  {{- include "thorq.kindRights" (list . "get, list, watch, patch") | indent 2 }}
  - {apiGroups: [""], resources: [nodes, resourcequotas, persistentvolumes, persistentvolumeclaims], verbs: [list, watch]}
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceslices, resourceclaims, resourceclaimtemplates]
    verbs: [list, watch]
  - {apiGroups: [""], resources: [namespaces], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch, patch, delete]}
  - {apiGroups: [""], resources: [pods/binding, events], verbs: [create]}
  {{- if $hasAccounting }}
  - {apiGroups: [thorq.dev], resources: [recordtickets], verbs: [create]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "thorq.metadata" (list . "thorq-scheduler") }}
rules:
  - {apiGroups: [""], resources: [configmaps], verbs: [list, watch]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [thorq-scheduler]
    verbs: [get, list, watch, update]
  {{- if $hasAccounting }}
  - {apiGroups: [""], resources: [services/proxy], resourceNames: ["thorq-accounting:api"], verbs: [create]}
  {{- end }}
{{- $clusterRoles := dict
  "thorq-operator" (list "thorq-operator")
  "thorq-scheduler" (list "thorq-scheduler" "system:kube-scheduler" "system:volume-scheduler") }}
{{- if $hasAccounting }}
{{- $_ := set $clusterRoles "thorq-accounting" (list "thorq-accounting") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "thorq.clusterMetadata" (list . "thorq-accounting") }}
rules:
  - {apiGroups: [thorq.dev], resources: [projectshares], verbs: [list, watch]}
  - {apiGroups: [thorq.dev], resources: [recordbatches], verbs: [list, watch, delete]}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  - {apiGroups: [""], resources: [namespaces], verbs: [get, list, watch]}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "thorq.metadata" (list . "thorq-accounting") }}
rules:
  - {apiGroups: [""], resources: [secrets], resourceNames: [thorq-accounting], verbs: [get]}
  - {apiGroups: [""], resources: [services/proxy], resourceNames: ["thorq-api:api"], verbs: [get]}
{{- end }}
{{- range $account, $roles := $clusterRoles }}
{{- $subjects := list (dict "kind" "ServiceAccount" "name" $account "namespace" $.Release.Namespace) | toJson }}
---
apiVersion: v1
kind: ServiceAccount
{{ include "thorq.metadata" (list $ $account) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "thorq.metadata" (list $ $account) }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $account }}}
subjects: {{ $subjects }}
{{- range $roles }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
{{ include "thorq.clusterMetadata" (list $ (replace "system:" "thorq-as-" .)) }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ quote . }}}
subjects: {{ $subjects }}
{{- end }}
{{- end }}
