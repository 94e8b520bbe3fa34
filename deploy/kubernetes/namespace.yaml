# Apply this first, and then the file for the part that this cluster plays.
apiVersion: v1
kind: Namespace
metadata:
  name: orchestrator
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
---
# Nothing may connect to a pod, except where another policy says so.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: no-ingress
  namespace: orchestrator
spec:
  podSelector: {}
  policyTypes: [Ingress]
