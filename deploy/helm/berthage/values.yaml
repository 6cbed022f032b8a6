# Built from deploy/Dockerfile. Required.
image: ''
imagePullSecrets: []

# A Secret with DATABASE_URL, REDIS_URL, BERTHAGE_SECRET_KEY and BERTHAGE_ADMIN_TOKEN. Required.
existingSecret: ''

# Any other setting of docs/reference/server.md, such as BERTHAGE_PUBLIC_URL.
settings: {}

api:
  replicas: 2
  resources:
    requests: { cpu: 500m, memory: 512Mi }
    limits: { memory: 1Gi }

controller:
  # One is active, and the others stand by.
  replicas: 2
  resources:
    requests: { cpu: 250m, memory: 512Mi }
    limits: { memory: 1Gi }

workers:
  # What bundles run on.
  image: node:24-bookworm
  # Each project's namespace starts with this. Default: the release's name.
  namespacePrefix: ''
  # Default: the Service's name.
  apiUrl: ''
  nodeSelector: {}
  tolerations: []
  runtimeClassName: ''
  # NetworkPolicy rules for what workers may reach beside the API, DNS and the internet.
  egress: []
