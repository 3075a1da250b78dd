{{- if include "thorq.hasAccounting" . }}
{{- /* The defaults in values.yaml again, which an upgrade from the first release with --reuse-values does not read. */}}
{{- $defaults := dict "retention" "400d" "volume" (dict "size" "10Gi") "postgres" (dict "key" "url") "planInterval" "30s"
  "replicas" 1 "port" 8084 "probePort" 8085 "resources" (dict "requests" (dict "cpu" "100m" "memory" "128Mi")) }}
{{- $own := mergeOverwrite $defaults .Values.accounting }}
{{- $hasVolume := or (not $own.postgres.secret) $own.volume.keepMounted }}
{{- $selector := "{app.kubernetes.io/name: thorq, app.kubernetes.io/component: accounting}" }}
apiVersion: apps/v1
kind: Deployment
{{ include "thorq.metadata" (list . "thorq-accounting") }}
spec:
  replicas: {{ $own.replicas }}
  # Nothing waits for it, and SQLite's volume can be on one node only.
  strategy: {type: Recreate}
  selector:
    matchLabels: {{ $selector }}
  template:
    metadata:
      labels: {{ $selector }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      serviceAccountName: thorq-accounting
      {{- include "thorq.pod" . | nindent 6 }}
      containers:
        - name: accounting
          {{- include "thorq.ownProgram" . | nindent 10 }}
          command: [thorq-accounting]
          args:
            - serve
            - --namespace={{ .Release.Namespace }}
            - --api-address={{ include "thorq.listenOn" . }}:{{ $own.port }}
            - --probe-address={{ include "thorq.listenOn" . }}:{{ $own.probePort }}
            - --log-format={{ .Values.logFormat }}
            - --retention={{ $own.retention }}
            - --plan-interval={{ $own.planInterval }}
          env:
            - {name: RUST_LOG, value: {{ quote .Values.logLevel }}}
            - name: THORQ_DATABASE
              {{- if $own.postgres.secret }}
              valueFrom:
                secretKeyRef: {name: {{ quote $own.postgres.secret }}, key: {{ quote $own.postgres.key }}}
              {{- else }}
              value: sqlite:/var/lib/thorq/records.db
              {{- end }}
          ports:
            - {name: api, containerPort: {{ $own.port }}}
            - {name: probes, containerPort: {{ $own.probePort }}}
          resources: {{ toJson $own.resources }}
          volumeMounts:
            {{- if $hasVolume }}
            - {name: sqlite, mountPath: /var/lib/thorq}
            {{- end }}
            {{- if $own.postgres.secret }}
            # For the certificates that the URL may name.
            - {name: postgres, mountPath: /etc/thorq/postgres}
            {{- end }}
      volumes:
        {{- if $hasVolume }}
        - {name: sqlite, persistentVolumeClaim: {claimName: thorq-accounting}}
        {{- end }}
        {{- with $own.postgres.secret }}
        - {name: postgres, secret: {secretName: {{ quote . }}}}
        {{- end }}
{{- if $hasVolume }}
---
apiVersion: v1
kind: PersistentVolumeClaim
{{ include "thorq.metadata" (list . "thorq-accounting") }}
  annotations:
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  {{- with $own.volume.storageClassName }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: {storage: {{ quote $own.volume.size }}}
{{- end }}
---
# The thorq command reaches it through the API server's proxy.
apiVersion: v1
kind: Service
{{ include "thorq.metadata" (list . "thorq-accounting") }}
spec:
  {{- if not .Values.api.external }}
  selector: {{ $selector }}
  {{- end }}
  ports:
    - {name: api, port: 80, targetPort: api}
---
# The operator fills it with the key that signs tickets.
apiVersion: v1
kind: Secret
{{ include "thorq.metadata" (list . "thorq-accounting") }}
{{- /* Both kinds are thorq's own business: records/src/mailbox.rs and ticket.rs explain them. */}}
{{- range $kind, $about := dict "RecordBatch" (list "recordbatches" "facts") "RecordTicket" (list "recordtickets" "ticket") }}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
{{ include "thorq.clusterMetadata" (list $ (print (first $about) ".thorq.dev")) }}
  {{- if eq $kind "RecordBatch" }}
  annotations:
    # It may hold records that have yet to be stored.
    helm.sh/resource-policy: keep
  {{- end }}
spec:
  group: thorq.dev
  scope: Cluster
  names: {kind: {{ $kind }}, plural: {{ first $about }}}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          description: Internal to thorq's accounting.
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [{{ last $about }}]
              properties: { {{ last $about }}: {type: string} }
{{- end }}
{{- end }}
