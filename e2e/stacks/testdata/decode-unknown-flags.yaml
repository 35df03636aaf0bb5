# The same, where the ConfigMap holds the connector.
apiVersion: v1
kind: Pod
metadata:
  name: pod-0
  namespace: pair
  labels: {llm-d.ai/role: decode, llm-d.ai/model: alpha}
spec:
  containers:
    - name: server
      image: example.test/server:1
      command: [bash, -c]
      args:
        - |
          exec vllm serve org/alpha $FLAGS --port 8200
      envFrom: [{configMapRef: {name: flags}}]
