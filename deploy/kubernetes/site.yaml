# A site's workers. Set the image, and the claim that holds the site's data. Before applying:
#
#   kubectl -n orchestrator create secret generic invitation --from-file=token
#
# For workers that only compute, remove --data, --share and the data volume.

# The identity and the store, which all replicas share. A Secret would not do for the identity,
# since it is rewritten when its certificate is renewed.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: worker
  namespace: orchestrator
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: { storage: 60Gi }
---
# Makes the key, once. The workers restart until it is there.
apiVersion: batch/v1
kind: Job
metadata:
  name: join
  namespace: orchestrator
spec:
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        fsGroup: 65532
        # Otherwise each start would open the private keys to the group.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: join
          image: registry.example.org/orchestrator:0.2.0
          args: [join, $(TOKEN), --identity=identity]
          env:
            - name: TOKEN
              valueFrom:
                secretKeyRef: { name: invitation, key: token }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: state, mountPath: /var/lib/orchestrator }
      volumes:
        - name: state
          persistentVolumeClaim: { claimName: worker }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: worker
  namespace: orchestrator
spec:
  replicas: 2
  selector:
    matchLabels: { app: worker }
  template:
    metadata:
      labels: { app: worker }
    spec:
      # Longer than --drain.
      terminationGracePeriodSeconds: 120
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        fsGroup: 65532
        # Otherwise each start would open the private keys to the group.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: worker
          image: registry.example.org/orchestrator:0.2.0
          args:
            - worker
            - --identity=identity
            - --store=store
            - --store-limit=50GiB
            - --data=/data
            - --share=features
            - --threads=4
            - --memory=6GiB
            - --drain=100s
            - --log-format=json
          resources:
            requests: { cpu: "4", memory: 8Gi }
            limits: { memory: 8Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: state, mountPath: /var/lib/orchestrator }
            - { name: data, mountPath: /data, readOnly: true }
      volumes:
        - name: state
          persistentVolumeClaim: { claimName: worker }
        - name: data
          persistentVolumeClaim: { claimName: site-data, readOnly: true }
