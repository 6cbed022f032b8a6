# Built from deploy/Dockerfile. Required.
image: ''
imagePullSecrets: []

# A Secret with DATABASE_URL, REDIS_URL, BERTHAGE_SECRET_KEY and BERTHAGE_ADMIN_TOKEN. Required.
existingSecret: ''

# Any other setting of docs/reference/server.md, such as BERTHAGE_PUBLIC_URL.
settings: {}

# The certificate of the database's own CA, from a Secret or a ConfigMap. It is mounted as /etc/berthage/database-ca/ca.crt.
databaseCa:
  secretName: ''
  configMapName: ''
  key: ca.crt

# These four are for the pods of both roles, as Kubernetes writes them.
extraEnv: []
extraEnvFrom: []
extraVolumes: []
extraVolumeMounts: []

ingress:
  # With a host there is an Ingress, and BERTHAGE_PUBLIC_URL follows from it.
  host: ''
  className: ''
  # Without this Secret, TLS is left to the ingress controller's own certificate or a load balancer.
  tlsSecretName: ''
  annotations:
    # ingress-nginx would refuse a deploy of over 1 MiB. The server has limits of its own.
    nginx.ingress.kubernetes.io/proxy-body-size: '0'
    nginx.ingress.kubernetes.io/proxy-request-buffering: 'off'
    nginx.ingress.kubernetes.io/proxy-read-timeout: '300'

api:
  replicas: 2
  resources:
    requests: { cpu: 500m, memory: 512Mi }
    limits: { memory: 1Gi }
  # Or minAvailable, or enabled: false.
  podDisruptionBudget: { enabled: true, maxUnavailable: 1 }
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ''

# It takes the same keys as api.
controller:
  # One is active, and the others stand by.
  replicas: 2
  resources:
    requests: { cpu: 250m, memory: 512Mi }
    limits: { memory: 1Gi }

workers:
  # What bundles run on.
  image: node:24-bookworm
  # Secrets of this namespace, as [{ name: … }], to pull workers' images with. Any tenant can run an image that they can read.
  imagePullSecrets: []
  # Each project's namespace starts with this. Default: the release's name.
  namespacePrefix: ''
  # Default: the Service's name.
  apiUrl: ''
  nodeSelector: {}
  tolerations: []
  runtimeClassName: ''
  # NetworkPolicy rules for what workers may reach beside the API, DNS and the internet.
  egress: []
