# The extender's read-only API, which the thorq command reaches through the API server's proxy.
apiVersion: v1
kind: Service
{{ include "thorq.metadata" (list . "thorq-api") }}
spec:
  {{- if not .Values.api.external }}
  selector: {app.kubernetes.io/name: thorq, app.kubernetes.io/component: scheduler}
  {{- end }}
  ports:
    - {name: api, port: 80, targetPort: api}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "thorq.metadata" (list . "thorq-api") }}
rules:
  - {apiGroups: [""], resources: [services/proxy], resourceNames: ["thorq-api:api"], verbs: [get]}
  {{- if include "thorq.hasAccounting" . }}
  # It answers only with the records that the caller may see.
  - {apiGroups: [""], resources: [services/proxy], resourceNames: ["thorq-accounting:api"], verbs: [create]}
  {{- end }}
---
# It tells a user who may read nothing else where thorq is installed, and which queues and kinds there are.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "thorq.clusterMetadata" (list . "thorq-api") }}
  annotations:
    thorq.dev/namespace: {{ quote .Release.Namespace }}
    thorq.dev/kinds: {{ include "thorq.kinds" . | quote }}
    {{- if include "thorq.hasAccounting" . }}
    thorq.dev/accounting: "true"
    {{- end }}
rules:
  - {apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles], resourceNames: [thorq-api], verbs: [get]}
  # A role in a namespace cannot give these. ProjectShares are left out, since they list namespaces.
  - {apiGroups: [thorq.dev], resources: [thorqueues, workerpools], verbs: [get, list, watch]}
  {{- if include "thorq.hasAccounting" . }}
  - {apiGroups: [thorq.dev], resources: [recordtickets], verbs: [create]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "thorq.metadata" (list . "thorq-api") }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: thorq-api}
subjects: {{ include "thorq.apiSubjects" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
{{ include "thorq.clusterMetadata" (list . "thorq-api") }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: thorq-api}
subjects: {{ include "thorq.apiSubjects" . }}
