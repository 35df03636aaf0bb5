# A port for each rank, of which only the list of ports tells the number.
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
          RANKS=$(nvidia-smi -L | wc -l)
          exec vllm serve org/alpha --port 8200 -dpm -dp $RANKS -dpl $RANKS \
            --kv-transfer-config '{"kv_connector":"NixlConnector","kv_role":"kv_both"}'
      ports: [{containerPort: 8200}, {containerPort: 8201}, {containerPort: 9256}]
