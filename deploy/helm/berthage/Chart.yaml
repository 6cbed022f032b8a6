apiVersion: v2
name: berthage
description: A control plane for AI-agent workers
version: 0.2.0
appVersion: 0.2.0
# ValidatingAdmissionPolicy is what keeps the controller to its own namespaces.
kubeVersion: '>=1.30.0-0'
