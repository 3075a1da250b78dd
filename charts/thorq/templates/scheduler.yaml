apiVersion: v1
kind: ConfigMap
{{ include "thorq.metadata" (list . "thorq-scheduler") }}
data:
  config.yaml: |
    {{- include "thorq.schedulerConfig" . | nindent 4 }}
---
apiVersion: apps/v1
kind: Deployment
{{ include "thorq.metadata" (list . "thorq-scheduler") }}
spec:
  replicas: {{ .Values.scheduler.replicas }}
  minReadySeconds: 5
  selector:
    matchLabels: {app.kubernetes.io/name: thorq, app.kubernetes.io/component: scheduler}
  template:
    metadata:
      labels: {app.kubernetes.io/name: thorq, app.kubernetes.io/component: scheduler}
      annotations:
        checksum/config: {{ include "thorq.schedulerConfig" . | sha256sum }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      serviceAccountName: thorq-scheduler
      {{- include "thorq.pod" . | nindent 6 }}
      {{- include "thorq.spread" (list . "scheduler") | nindent 6 }}
      containers:
        - name: extender
          {{- include "thorq.ownContainer" . | nindent 10 }}
          command: [thorq-extender]
          args:
            - --namespace={{ .Release.Namespace }}
            - --lease=thorq-scheduler
            - --port={{ .Values.extender.port }}
            - --api-address={{ include "thorq.listenOn" . }}:{{ .Values.api.port }}
            - --probe-address={{ include "thorq.listenOn" . }}:{{ .Values.extender.probePort }}
            - --log-format={{ .Values.logFormat }}
            - {{ printf "--kinds=%s" (include "thorq.kinds" .) | quote }}
            {{- if include "thorq.hasAccounting" . }}
            - --accounting
            {{- end }}
            - --window={{ .Values.shares.window }}
            - --weights={{ range $name, $weight := .Values.shares.weights }}{{ $name }}={{ $weight }},{{ end }}
          ports:
            - {name: api, containerPort: {{ .Values.api.port }}}
            - {name: probes, containerPort: {{ .Values.extender.probePort }}}
          resources: {{ toJson .Values.extender.resources }}
        - name: scheduler
          {{- $cluster := semver .Capabilities.KubeVersion.Version }}
          {{- /* AKS numbers its long-term versions from 100 on, and those have no image. */}}
          {{- $patch := ge (int $cluster.Patch) 100 | ternary 0 $cluster.Patch }}
          {{- $version := printf "v%d.%d.%d" $cluster.Major $cluster.Minor $patch }}
          image: {{ .Values.scheduler.image.repository }}:{{ .Values.scheduler.image.tag | default $version }}
          {{- include "thorq.container" . | nindent 10 }}
          command: [kube-scheduler]
          args:
            - --config=/etc/thorq/config.yaml
            - "--bind-address={{ .Values.bindAddress }}"
            - --secure-port={{ .Values.scheduler.securePort }}
            - --authentication-skip-lookup
          {{- range list "livenessProbe" "readinessProbe" }}
          {{ . }}:
            httpGet: {path: /healthz, port: {{ $.Values.scheduler.securePort }}, scheme: HTTPS}
          {{- end }}
          volumeMounts:
            - {name: config, mountPath: /etc/thorq, readOnly: true}
          resources: {{ toJson .Values.scheduler.resources }}
      volumes:
        - name: config
          configMap: {name: thorq-scheduler}
