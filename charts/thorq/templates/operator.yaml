apiVersion: apps/v1
kind: Deployment
{{ include "thorq.metadata" (list . "thorq-operator") }}
spec:
  replicas: {{ .Values.operator.replicas }}
  minReadySeconds: 5
  selector:
    matchLabels: {app.kubernetes.io/name: thorq, app.kubernetes.io/component: operator}
  template:
    metadata:
      labels: {app.kubernetes.io/name: thorq, app.kubernetes.io/component: operator}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      serviceAccountName: thorq-operator
      {{- include "thorq.pod" . | nindent 6 }}
      {{- include "thorq.spread" (list . "operator") | nindent 6 }}
      containers:
        - name: operator
          {{- include "thorq.ownContainer" . | nindent 10 }}
          command: [thorq-operator]
          args:
            - --namespace={{ .Release.Namespace }}
            - --secret={{ include "thorq.secret" . }}
            - --webhook-configuration=thorq
            - --webhook-host={{ .Values.operator.externalHost | default (printf "thorq-webhook.%s.svc" .Release.Namespace) }}
            - --webhook-address={{ include "thorq.listenOn" . }}:{{ .Values.operator.webhookPort }}
            - --probe-address={{ include "thorq.listenOn" . }}:{{ .Values.operator.probePort }}
            - --log-format={{ .Values.logFormat }}
            - --lease=thorq-operator
            - {{ printf "--kinds=%s" (include "thorq.kinds" .) | quote }}
            {{- if not .Values.certificate.certManager.enabled }}
            - --certificate-lifetime={{ .Values.certificate.lifetime }}
            {{- end }}
            {{- if and .Values.defaults.create (include "thorq.isOffline" .) }}
            - --create-defaults={{ .Values.defaults.policy }}
            {{- end }}
            - --profile-expiry={{ .Values.profiles.expireAfter }}
            {{- if include "thorq.hasAccounting" . }}
            - --accounting
            {{- end }}
            {{- if .Values.sampling.enabled }}
            - --sample-every={{ .Values.sampling.interval }}
            {{- end }}
            {{- if .Values.sampling.insecureTLS }}
            - --kubelet-insecure-tls
            {{- end }}
            {{- range .Values.operator.jobControllerUsers }}
            - --job-controller-user={{ . }}
            {{- end }}
            {{- range .Values.operator.cronJobControllerUsers }}
            - --cronjob-controller-user={{ . }}
            {{- end }}
          # A Service goes on sending requests for a moment after a pod has been told to stop.
          lifecycle:
            preStop: {sleep: {seconds: 3}}
          ports:
            - {name: webhook, containerPort: {{ .Values.operator.webhookPort }}}
            - {name: probes, containerPort: {{ .Values.operator.probePort }}}
          resources: {{ toJson .Values.operator.resources }}
---
apiVersion: v1
kind: Service
{{ include "thorq.metadata" (list . "thorq-webhook") }}
spec:
  selector: {app.kubernetes.io/name: thorq, app.kubernetes.io/component: operator}
  ports:
    - {name: https, port: 443, targetPort: webhook}
