# A script that starts a server for each rank.
apiVersion: v1
kind: Pod
metadata:
  name: pod-0
  namespace: wide
  labels: {llm-d.ai/role: decode, llm-d.ai/model: alpha}
spec:
  containers:
    - name: server
      image: example.test/server:1
      command: [bash, -c]
      args:
        - |
          for rank in 0 1; do
            vllm serve org/alpha --port $((8200 + rank)) -dp 2 -dpn $rank \
              --kv-transfer-config '{"kv_connector":"NixlConnector","kv_role":"kv_both"}' &
          done
          wait
      ports: [{containerPort: 8200}, {containerPort: 8201}]
      readinessProbe: {httpGet: {path: /health, port: 8200}}
