{{- $selector := include "berthage.selector" (dict "root" . "role" "api") -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
spec:
  selector: {{- $selector | nindent 4 }}
  ports:
    - { name: http, port: 4820, targetPort: http }
