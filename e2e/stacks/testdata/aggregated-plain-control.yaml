# Control: every argument is plain.
apiVersion: v1
kind: Pod
metadata:
  name: solo-0
  namespace: solo-plain
  labels: {llm-d.ai/role: decode, llm-d.ai/model: alpha}
spec:
  containers:
    - name: server
      image: example.test/server:1
      command: [vllm, serve, org/alpha, --port, "8000"]
      ports: [{containerPort: 8000}]
      readinessProbe: {httpGet: {path: /health, port: 8000}}
