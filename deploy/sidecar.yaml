# Stopbank in front of an application in the same pod. Needs Kubernetes 1.30 or later.
# Untested on a cluster; only the configuration in the ConfigMap is checked by the tests.
#
# Replace both images, then:
#   kubectl create secret generic stopbank-admin --from-literal=token="$(openssl rand -hex 16)"
#   kubectl apply -f deploy/sidecar.yaml
apiVersion: v1
kind: ConfigMap
metadata: {name: stopbank}
data:
  stopbank.yaml: |
    listen: ":8080"
    workers: 1
    admin: {address: ":9901", token: "${STOPBANK_TOKEN}"}
    drain: {delay: 5s, grace: 20s}
    upstreams:
      app:
        endpoints: [127.0.0.1:8000]
    routes:
      - {path: /, upstream: app}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: app}
spec:
  replicas: 2
  selector:
    matchLabels: {app: app}
  template:
    metadata:
      labels: {app: app}
    spec:
      terminationGracePeriodSeconds: 40
      containers:
        - name: app
          image: registry.example/app:1
          readinessProbe:
            tcpSocket: {port: 8000}
          lifecycle:
            # The application must outlast the gateway's drain: its delay plus its grace.
            preStop:
              sleep: {seconds: 25}
        # Not a native sidecar, which would be told to drain only after the application had gone.
        - name: stopbank
          image: registry.example/stopbank:0.2.0
          env:
            - name: STOPBANK_TOKEN
              valueFrom:
                secretKeyRef: {name: stopbank-admin, key: token}
          ports:
            - {name: http, containerPort: 8080}
            - {name: admin, containerPort: 9901}
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
          resources:
            requests: {cpu: 100m, memory: 64Mi}
            limits: {memory: 512Mi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: stopbank, mountPath: /etc/stopbank, readOnly: true}
      volumes:
        - name: stopbank
          configMap: {name: stopbank}
---
apiVersion: v1
kind: Service
metadata: {name: app}
spec:
  selector: {app: app}
  ports:
    - {name: http, port: 80, targetPort: http}
