{{- $link := eq .Values.mode "link" -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: virtspace
      app.kubernetes.io/instance: {{ .Release.Name | quote }}
  template:
    metadata:
      labels: *labels
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8080"}
    spec:
      serviceAccountName: {{ .Release.Name }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      # OpenSSH needs a user that the image's passwd has.
      securityContext: {runAsNonRoot: true, runAsUser: 65532, runAsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
      # A container's first process would have to reap what ssh leaves in the background.
      shareProcessNamespace: true
      containers:
        - name: {{ .Values.mode }}
          image: {{ required "set image to where you have pushed the result of `make image`" .Values.image | quote }}
          imagePullPolicy: {{ .Values.imagePullPolicy }}
          args:
            {{- if $link }}
            - link
            - --central-kubeconfig=/etc/virtspace/central/kubeconfig
            - {{ printf "--cluster-id=%v" .Values.link.clusterID | quote }}
            {{- else }}
            - --prefix={{ .Values.controller.prefix }}
            {{- end }}
            {{- range .Values.args }}
            - {{ quote . }}
            {{- end }}
          env: {{ toJson .Values.env }}
          ports:
            - {name: metrics, containerPort: 8080}
            - {name: health, containerPort: 8081}
          startupProbe: {httpGet: {path: /healthz, port: health}, periodSeconds: 2, failureThreshold: 60}
          livenessProbe: {httpGet: {path: /healthz, port: health}}
          readinessProbe: {httpGet: {path: /readyz, port: health}}
          resources: {{ toJson .Values.resources }}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: credentials, mountPath: /tmp}
            - {name: downloads, mountPath: /var/cache}
            {{- if $link }}
            - {name: central, mountPath: /etc/virtspace/central, readOnly: true}
            {{- end }}
            {{- range .Values.volumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - {name: credentials, emptyDir: {medium: Memory}}
        - {name: downloads, emptyDir: {}}
        {{- if $link }}
        - {name: central, secret: {secretName: {{ quote .Values.link.centralSecret }}}}
        {{- end }}
        {{- range .Values.volumes }}
        - {{ toJson . }}
        {{- end }}
