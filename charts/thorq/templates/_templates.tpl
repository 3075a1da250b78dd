{{- define "thorq.labels" -}}
app.kubernetes.io/name: thorq
app.kubernetes.io/instance: {{ .Release.Name }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* Takes (list . name): the metadata of an object in thorq's namespace. */}}
{{- define "thorq.metadata" -}}
metadata:
  name: {{ index . 1 }}
  namespace: {{ (index . 0).Release.Namespace }}
  labels: {{- include "thorq.labels" (index . 0) | nindent 4 }}
{{- end }}

{{/* Takes (list . name): the metadata of a cluster-scoped object. */}}
{{- define "thorq.clusterMetadata" -}}
metadata:
  name: {{ index . 1 }}
  labels: {{- include "thorq.labels" (index . 0) | nindent 4 }}
{{- end }}

{{- define "thorq.container" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* What the operator's and the extender's containers have in common. */}}
{{- define "thorq.ownContainer" -}}
env: [{name: RUST_LOG, value: {{ quote .Values.logLevel }}}]
{{ include "thorq.ownProgram" . }}
{{- end }}

{{/* The same, for a container that has an environment of its own. */}}
{{- define "thorq.ownProgram" -}}
image: {{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
livenessProbe:
  httpGet: {path: /healthz, port: probes}
readinessProbe:
  httpGet: {path: /readyz, port: probes}
  periodSeconds: 2
{{ include "thorq.container" . }}
{{- end }}

{{/* Takes (list . component): spreads its replicas over the nodes. */}}
{{- define "thorq.spread" -}}
topologySpreadConstraints:
  - maxSkew: 1
    topologyKey: kubernetes.io/hostname
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels: {app.kubernetes.io/name: thorq, app.kubernetes.io/component: {{ index . 1 }}}
{{- end }}

{{- define "thorq.pod" -}}
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
nodeSelector: {{ toJson .Values.nodeSelector }}
tolerations: {{ toJson .Values.tolerations }}
affinity: {{ toJson .Values.affinity }}
{{- with .Values.priorityClassName }}
priorityClassName: {{ . }}
{{- end }}
{{- end }}

{{/* bindAddress, ready for a port to follow. */}}
{{- define "thorq.listenOn" -}}
{{ contains ":" .Values.bindAddress | ternary "[%s]" "%s" | replace "%s" .Values.bindAddress }}
{{- end }}

{{/* cert-manager's Secret has a name of its own, as Helm would not take over one that it left behind. */}}
{{- define "thorq.secret" -}}
thorq-webhook{{ if .Values.certificate.certManager.enabled }}-issued{{ end }}
{{- end }}

{{/* CEL: the request is not thorq's own. */}}
{{- define "thorq.byOthers" -}}
!(request.userInfo.username in ['system:serviceaccount:{{ .Release.Namespace }}:thorq-operator', 'system:serviceaccount:{{ .Release.Namespace }}:thorq-scheduler'])
{{- end }}

{{/* What the webhooks for single objects have in common. */}}
{{- define "thorq.webhook" -}}
{{ include "thorq.webhookAt" (list . "/admit") }}
{{- end }}

{{/* The same for those that see every job in a namespace that has the queue label. */}}
{{- define "thorq.namespaceWebhook" -}}
{{ include "thorq.webhookAt" (list . "/admit/namespace") }}
    - {key: thorq.dev/queue, operator: Exists}
{{- end }}

{{/* Takes (list . path). An outage of thorq must not stop thorq, or the cluster. */}}
{{- define "thorq.webhookAt" -}}
{{- $path := index . 1 -}}
{{- with index . 0 -}}
admissionReviewVersions: [v1]
sideEffects: NoneOnDryRun
clientConfig:
  {{- if .Values.operator.externalHost }}
  url: https://{{ .Values.operator.externalHost }}:{{ .Values.operator.webhookPort }}{{ $path }}
  {{- else }}
  service: {name: thorq-webhook, namespace: {{ .Release.Namespace }}, path: {{ $path }}}
  {{- end }}
namespaceSelector:
  matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, {{ .Release.Namespace | quote }}]}
{{- end }}
{{- end }}

{{/* CEL, from the path of an object or template: it has the queue label, or claims to be admitted. */}}
{{- define "thorq.labelled" -}}
{{ . }}.?metadata.?labels.orValue({}).exists(key, key in ['thorq.dev/queue', 'thorq.dev/managed'])
{{- end }}

{{/* CEL, from the path of a pod or pod template: it opts in. */}}
{{- define "thorq.optsIn" -}}
{{ . }}.?spec.?schedulerName.orValue('') == 'thorq' || {{ include "thorq.labelled" . }}
{{- end }}

{{/* Takes (list . name): a binding, and the head of the admission policy that it puts in force. */}}
{{- define "thorq.admissionPolicy" -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "thorq.clusterMetadata" . }}
spec:
  policyName: {{ index . 1 }}
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "thorq.clusterMetadata" . }}
{{- end }}

{{/* CEL: the levels, rising. */}}
{{- define "thorq.levels" -}}
['lowest', 'very-low', 'low', 'medium', 'high', 'very-high', 'highest']
{{- end }}

{{/* CEL, from the path of an object: its level. */}}
{{- define "thorq.level" -}}
{{ . }}.metadata.?labels[?'thorq.dev/priority'].orValue('medium')
{{- end }}

{{/* CEL: the webhook's stamp of this name on the object, which is JSON; or nothing. */}}
{{- define "thorq.stamp" -}}
object.metadata.?annotations[?'thorq.dev/{{ . }}'].orValue('')
{{- end }}

{{/* CEL, from a list of names: whether an edit changes any of thorq's annotations of those names. */}}
{{- define "thorq.annotationsChange" -}}
{{ toJson . | replace "\"" "'" }}.map(name, 'thorq.dev/' + name).exists(key, object.metadata.?annotations[?key] != oldObject.metadata.?annotations[?key])
{{- end }}

{{/* CEL: whether an edit changes what only the operator can judge. */}}
{{- define "thorq.termsChange" -}}
({{ include "thorq.annotationsChange" (list "after" "not-before") }} || {{ include "thorq.admissionChanges" . }})
{{- end }}

{{/* CEL: whether it is one of those edits for which the operator writes the job's terms anew. */}}
{{- define "thorq.admissionChanges" -}}
({{ include "thorq.annotationsChange" (list "walltime" "fallback-queues") }} || object.metadata.?labels[?'thorq.dev/queue'] != oldObject.metadata.?labels[?'thorq.dev/queue'])
{{- end }}

{{/* CEL: the queue that the object was admitted to. */}}
{{- define "thorq.queue" -}}
{{ include "thorq.stamp" "admission" }}.find('"queue":[{]"name":"[^"]*').replace('"queue":{"name":"', '')
{{- end }}

{{/* CEL, from that for a queue's name: a question about that queue. With the namespace, a RoleBinding there is enough. */}}
{{- define "thorq.onQueue" -}}
authorizer.group('thorq.dev').resource('thorqueues').namespace(request.namespace).name({{ . }})
{{- end }}

{{/* The constraints of a policy on edits of what thorq has admitted. A status update can change labels too. */}}
{{- define "thorq.editsOfAdmitted" -}}
objectSelector:
  matchExpressions: [{key: thorq.dev/managed, operator: Exists}]
resourceRules:
  - {apiGroups: [batch], apiVersions: [v1], resources: [jobs, jobs/status], operations: [UPDATE]}
  - {apiGroups: [""], apiVersions: [v1], resources: [pods, pods/status], operations: [UPDATE]}
  {{- include "thorq.kindRules" (list . "UPDATE") | indent 2 }}
{{- end }}

{{/* "true" under helm template and Argo CD, where the chart cannot see the cluster. */}}
{{- define "thorq.isOffline" -}}
{{ if not (lookup "v1" "Namespace" "" "kube-system") }}true{{ end }}
{{- end }}

{{/* "true" if accounting is on. An upgrade with --reuse-values from the first release has no such values. */}}
{{- define "thorq.hasAccounting" -}}
{{ if (.Values.accounting).enabled }}true{{ end }}
{{- end }}

{{/* Who may ask the read-only API. On GKE, system:authenticated is anyone who has a Google account. */}}
{{- define "thorq.apiSubjects" -}}
{{- $subjects := toJson .Values.api.subjects -}}
{{- if or (contains "-gke." .Capabilities.KubeVersion.Version) (.Capabilities.APIVersions.Has "networking.gke.io/v1") -}}
{{- $subjects = replace "\"system:authenticated\"" "\"system:serviceaccounts\"" $subjects -}}
{{- end -}}
{{ $subjects }}
{{- end }}
