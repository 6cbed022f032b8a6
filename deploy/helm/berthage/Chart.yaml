apiVersion: v2
name: berthage
description: A control plane for AI-agent workers
version: 0.1.0
appVersion: 0.1.0
# ValidatingAdmissionPolicy is what keeps the controller to its own namespaces.
kubeVersion: '>=1.30.0-0'
