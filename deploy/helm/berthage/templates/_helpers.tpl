{{- define "berthage.selector" -}}
app.kubernetes.io/name: berthage
app.kubernetes.io/instance: {{ .root.Release.Name | quote }}
app.kubernetes.io/component: {{ .role }}
{{- end }}

{{- define "berthage.namespacePrefix" -}}
{{ .Values.workers.namespacePrefix | default .Release.Name }}
{{- end }}

{{/* For what has no namespace, and so must differ between releases of one name. */}}
{{- define "berthage.clusterName" -}}
{{ .Release.Namespace }}-{{ .Release.Name }}-controller
{{- end }}

{{- define "berthage.settings" -}}
{{- $workers := .Values.workers }}
{{- $api := dict
  "namespaceSelector" (dict "matchLabels" (dict "kubernetes.io/metadata.name" .Release.Namespace))
  "podSelector" (dict "matchLabels" (include "berthage.selector" (dict "root" . "role" "api") | fromYaml)) }}
BERTHAGE_RUNTIME: kubernetes
BERTHAGE_WORKER_IMAGE: {{ $workers.image | quote }}
BERTHAGE_WORKER_API_URL: {{ $workers.apiUrl | default (printf "http://%s.%s.svc:4820" .Release.Name .Release.Namespace) | quote }}
BERTHAGE_KUBERNETES_NAMESPACE_PREFIX: {{ include "berthage.namespacePrefix" . | quote }}
BERTHAGE_KUBERNETES_NODE_SELECTOR: {{ $workers.nodeSelector | default dict | toJson | quote }}
BERTHAGE_KUBERNETES_TOLERATIONS: {{ $workers.tolerations | default list | toJson | quote }}
BERTHAGE_KUBERNETES_RUNTIME_CLASS: {{ $workers.runtimeClassName | quote }}
BERTHAGE_KUBERNETES_EGRESS: {{ append ($workers.egress | default list) (dict "to" (list $api) "ports" (list (dict "port" 4820))) | toJson | quote }}
{{- with (.Values.ingress).host }}
BERTHAGE_PUBLIC_URL: {{ printf "https://%s" . | quote }}
{{- end }}
{{- range $name, $value := .Values.settings }}
{{- /* toJson, since Helm would write a large number with an exponent. */}}
{{- if not (kindIs "invalid" $value) }}
{{ $name }}: {{ kindIs "string" $value | ternary $value (toJson $value) | quote }}
{{- end }}
{{- end }}
{{- end }}
