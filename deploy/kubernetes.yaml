# For the Dask Kubernetes operator. Set the image and the bucket, make the secret, then apply:
#   kubectl create secret generic cohort-s3 \
#     --from-literal=AWS_ACCESS_KEY_ID=... --from-literal=AWS_SECRET_ACCESS_KEY=...
#   kubectl apply -f deploy/kubernetes.yaml
apiVersion: kubernetes.dask.org/v1
kind: DaskJob
metadata:
  name: cohort
spec:
  job:
    spec:
      # The operator deletes the cluster when this pod ends, well or badly. One that restarted would never end.
      # After a failure, read its log, delete the job and apply this again: the run goes on from where it was.
      restartPolicy: Never
      containers:
        - name: job
          image: &image registry.example/cohort:0.3.0
          args: [sh, -c, 'exec cohort run s3://bucket/scans -o s3://bucket/out --scheduler "$DASK_SCHEDULER_ADDRESS"']
          envFrom: &credentials
            - secretRef:
                name: cohort-s3
  cluster:
    spec:
      worker:
        replicas: 32
        spec:
          containers:
            - name: worker
              image: *image
              args: [dask, worker, --name, $(DASK_WORKER_NAME), --nthreads, "1", --no-dashboard, --memory-limit, "0"]
              envFrom: *credentials
              env:  # Dask's default hands freed memory back at once, and each visit then faults it in again.
                - {name: MALLOC_TRIM_THRESHOLD_, value: "536870912"}
                - {name: MALLOC_MMAP_MAX_, value: "0"}
                - {name: MALLOC_ARENA_MAX, value: "1"}
              resources:
                requests: {cpu: "1", memory: 1536Mi}
                limits: {memory: 4Gi}
      scheduler:
        spec:
          containers:
            - name: scheduler
              image: *image
              args: [dask, scheduler, --no-dashboard]
              ports:
                - {name: tcp-comm, containerPort: 8786, protocol: TCP}
              readinessProbe:
                tcpSocket: {port: tcp-comm}
        service:
          type: ClusterIP
          selector:
            dask.org/cluster-name: cohort
            dask.org/component: scheduler
          ports:
            - {name: tcp-comm, port: 8786, targetPort: tcp-comm, protocol: TCP}
---
# A Dask scheduler runs whatever it is sent, so only this namespace's pods and the operator may reach it.
# Give the job a namespace of its own.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: cohort
spec:
  podSelector:
    matchLabels:
      dask.org/cluster-name: cohort
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector: {}
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: dask-operator
