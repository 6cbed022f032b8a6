{{- with (.Values.ingress).host }}
{{- $ingress := $.Values.ingress }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ $.Release.Name }}
  annotations: {{ $ingress.annotations | default dict | toJson }}
spec:
  {{- with $ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- if $ingress.tlsSecretName }}
  tls:
    - { hosts: [{{ quote . }}], secretName: {{ quote $ingress.tlsSecretName }} }
  {{- end }}
  rules:
    - host: {{ quote . }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: { name: {{ $.Release.Name }}, port: { name: http } }
{{- end }}
