# The coordinator. Set the image, and --advertise to the name that members will dial.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: coordinator
  namespace: orchestrator
spec:
  # One process holds the store. After a restart it resumes its runs.
  replicas: 1
  serviceName: coordinator
  selector:
    matchLabels: { app: coordinator }
  template:
    metadata:
      labels: { app: coordinator }
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        fsGroup: 65532
        # Otherwise each start would open the private keys to the group.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: coordinator
          image: registry.example.org/orchestrator:0.2.0
          args:
            - coordinator
            - --store=store
            - --store-limit=150GiB
            - --listen=0.0.0.0:7420
            - --advertise=coordinator.example.org:7420
            - --log-format=json
          ports:
            - { name: grpc, containerPort: 7420 }
          # The port speaks only TLS, under the consortium's own authority.
          readinessProbe:
            tcpSocket: { port: grpc }
          resources:
            requests: { cpu: "1", memory: 1Gi }
            limits: { memory: 4Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: state, mountPath: /var/lib/orchestrator }
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 200Gi }
---
# It must pass TCP through: whatever ends TLS on the way would hide the members' certificates.
apiVersion: v1
kind: Service
metadata:
  name: coordinator
  namespace: orchestrator
spec:
  type: LoadBalancer
  selector: { app: coordinator }
  ports:
    - { name: grpc, port: 7420, targetPort: grpc }
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: coordinator
  namespace: orchestrator
spec:
  podSelector:
    matchLabels: { app: coordinator }
  policyTypes: [Ingress]
  ingress:
    - ports:
        - { port: grpc }
