{{- range $role := list "api" "controller" }}
{{- $selector := include "berthage.selector" (dict "root" $ "role" $role) }}
{{- $values := index $.Values $role }}
{{- $settings := include "berthage.settings" $ | fromYaml }}
{{- if eq $role "api" }}
{{- /* A pod that is stopping gets requests until every node has heard of it. */}}
{{- $settings = merge $settings (dict "BERTHAGE_SHUTDOWN_DELAY_MS" "5000") }}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $.Release.Name }}-{{ $role }}
  labels: {{- $selector | nindent 4 }}
spec:
  replicas: {{ $values.replicas }}
  # As long as the startup probe allows.
  progressDeadlineSeconds: 3600
  selector:
    matchLabels: {{- $selector | nindent 6 }}
  template:
    metadata:
      labels: {{- $selector | nindent 8 }}
    spec:
      {{- if eq $role "controller" }}
      serviceAccountName: {{ $.Release.Name }}-controller
      {{- else }}
      automountServiceAccountToken: false
      {{- end }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- $selector | nindent 14 }}
      enableServiceLinks: false
      imagePullSecrets: {{ toJson $.Values.imagePullSecrets }}
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: server
          image: {{ required "Set image to one built from deploy/Dockerfile" $.Values.image | quote }}
          args: [server, --host, 0.0.0.0, --role, {{ $role }}, --data-dir, /tmp/data]
          envFrom:
            - secretRef:
                name: {{ required "Set existingSecret to the Secret that holds DATABASE_URL and the keys" $.Values.existingSecret | quote }}
          env:
            {{- range $name, $value := $settings }}
            - { name: {{ $name }}, value: {{ $value | quote }} }
            {{- end }}
          ports:
            - { name: http, containerPort: 4820 }
          # An hour, since a server listens only after its migrations, which may build an index on millions of runs.
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 1800
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            timeoutSeconds: 5
          resources: {{ toJson $values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: tmp, emptyDir: {} }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $.Release.Name }}-{{ $role }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- $selector | nindent 6 }}
{{- end }}
