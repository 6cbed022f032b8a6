{{- $name := include "berthage.clusterName" . -}}
{{- $prefix := printf "%s-prj-" (include "berthage.namespacePrefix" .) -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .Release.Name }}-controller
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
rules:
  - { apiGroups: [''], resources: [namespaces], verbs: [create, patch, list, delete] }
  - { apiGroups: [''], resources: [pods], verbs: [create, patch, list, watch, delete] }
  - { apiGroups: [''], resources: [pods/resize], verbs: [patch] }
  - { apiGroups: [''], resources: [pods/log], verbs: [get] }
  - { apiGroups: [''], resources: [pods/exec], verbs: [get, create] }
  - { apiGroups: [''], resources: [secrets], verbs: [create] }
  {{- if .Values.workers.imagePullSecrets }}
  - { apiGroups: [''], resources: [secrets], resourceNames: [berthage-registries], verbs: [patch] }
  {{- end }}
  {{- with .Values.workers.runtimeClassName }}
  - { apiGroups: [node.k8s.io], resources: [runtimeclasses], resourceNames: [{{ quote . }}], verbs: [get] }
  {{- end }}
  - { apiGroups: [''], resources: [resourcequotas], resourceNames: [berthage], verbs: [create, patch] }
  - { apiGroups: [networking.k8s.io], resources: [networkpolicies], resourceNames: [berthage], verbs: [create, patch] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }} }
subjects:
  - { kind: ServiceAccount, name: {{ .Release.Name }}-controller, namespace: {{ .Release.Namespace | quote }} }
---
# RBAC cannot name namespaces that do not exist yet, so this keeps every write and exec to the projects' own.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: ['', networking.k8s.io]
        apiVersions: ['*']
        operations: ['*']
        resources: [namespaces, pods, pods/exec, pods/resize, secrets, resourcequotas, networkpolicies]
  matchConditions:
    - name: by-the-controller
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:{{ .Release.Name }}-controller'
  validations:
    - expression: >-
        (request.resource.resource == 'namespaces' ? request.name : request.namespace).startsWith('{{ $prefix }}')
      message: Berthage may act only in namespaces that start with {{ $prefix }}
    - expression: >-
        request.resource.resource != 'namespaces' || request.operation == 'DELETE' ||
        object.metadata.?labels[?'pod-security.kubernetes.io/enforce'] == optional.of('restricted')
      message: Berthage's namespaces must enforce the restricted Pod Security Standard
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
