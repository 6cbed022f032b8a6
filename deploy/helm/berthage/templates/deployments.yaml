{{- $ca := .Values.databaseCa | default dict }}
{{- if and $ca.secretName $ca.configMapName }}
{{- fail "Set only one of databaseCa.secretName and databaseCa.configMapName" }}
{{- end }}
{{- range $role := list "api" "controller" }}
{{- $selector := include "berthage.selector" (dict "root" $ "role" $role) }}
{{- $values := index $.Values $role }}
{{- $settings := include "berthage.settings" $ | fromYaml }}
{{- if eq $role "api" }}
{{- /* A pod that is stopping gets requests until every node has heard of it. */}}
{{- $settings = merge $settings (dict "BERTHAGE_SHUTDOWN_DELAY_MS" "5000") }}
{{- end }}
{{- $pullSecrets := eq $role "controller" | ternary ($.Values.workers.imagePullSecrets | default list) list }}
{{- $pullFiles := list }}
{{- range $pullSecrets }}
{{- $pullFiles = append $pullFiles (printf "/etc/berthage/registries/%s.json" .name) }}
{{- end }}
{{- with $pullFiles }}
{{- $settings = merge $settings (dict "BERTHAGE_KUBERNETES_PULL_SECRET_FILES" (join "," .)) }}
{{- end }}
{{- /* Cluster Autoscaler keeps the node of a pod that has an emptyDir, unless it is told that nothing is lost. */}}
{{- $annotations := merge dict ($values.podAnnotations | default dict) (dict "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes" "tmp") }}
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
      annotations: {{ toJson $annotations }}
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
      {{- range $key := list "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
      {{- with index $values $key }}
      {{ $key }}: {{ toJson . }}
      {{- end }}
      {{- end }}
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
            {{- range $.Values.extraEnvFrom }}
            - {{ toJson . }}
            {{- end }}
          env:
            {{- range $name, $value := $settings }}
            - { name: {{ $name }}, value: {{ $value | quote }} }
            {{- end }}
            {{- range $.Values.extraEnv }}
            - {{ toJson . }}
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
            {{- if or $ca.secretName $ca.configMapName }}
            - { name: database-ca, mountPath: /etc/berthage/database-ca, readOnly: true }
            {{- end }}
            {{- if $pullSecrets }}
            - { name: registries, mountPath: /etc/berthage/registries, readOnly: true }
            {{- end }}
            {{- range $.Values.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - { name: tmp, emptyDir: {} }
        {{- $caItems := list (dict "key" ($ca.key | default "ca.crt") "path" "ca.crt") | toJson }}
        {{- with $ca.secretName }}
        - { name: database-ca, secret: { secretName: {{ quote . }}, items: {{ $caItems }} } }
        {{- end }}
        {{- with $ca.configMapName }}
        - { name: database-ca, configMap: { name: {{ quote . }}, items: {{ $caItems }} } }
        {{- end }}
        {{- if $pullSecrets }}
        - name: registries
          projected:
            sources:
              {{- range $pullSecrets }}
              - secret: { name: {{ quote .name }}, items: [{ key: .dockerconfigjson, path: {{ printf "%s.json" .name | quote }} }] }
              {{- end }}
        {{- end }}
        {{- range $.Values.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
{{- $budget := $values.podDisruptionBudget | default dict }}
{{- if dig "enabled" true $budget }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $.Release.Name }}-{{ $role }}
spec:
  {{- if hasKey $budget "minAvailable" }}
  minAvailable: {{ toJson $budget.minAvailable }}
  {{- else }}
  maxUnavailable: {{ dig "maxUnavailable" 1 $budget | toJson }}
  {{- end }}
  # Otherwise servers that are not ready, as while the database is away, would hold up a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- $selector | nindent 6 }}
{{- end }}
{{- end }}
