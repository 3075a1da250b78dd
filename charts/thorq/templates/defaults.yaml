{{- /* Hooks, because their CRDs are in this release and must be there first.
Manifests that are applied again and again would reset them, so there the operator makes them. */ -}}
{{- if and .Values.defaults.create (not (include "thorq.isOffline" .)) }}
{{- range $kind, $spec := dict "WorkerPool" (dict "policy" .Values.defaults.policy) "ProjectShare" (dict "share" 1) }}
{{- $known := $.Capabilities.APIVersions.Has (printf "thorq.dev/v1alpha1/%s" $kind) }}
{{- if not (and $known (lookup "thorq.dev/v1alpha1" $kind "" "default")) }}
---
apiVersion: thorq.dev/v1alpha1
kind: {{ $kind }}
metadata:
  name: default
  annotations:
    helm.sh/hook: post-install,post-upgrade
spec: {{ toJson $spec }}
{{- end }}
{{- end }}
{{- end }}
