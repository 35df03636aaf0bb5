apiVersion: v2
name: kvscope
description: Pages you when disaggregated vLLM or SGLang stops transferring KV cache
type: application
version: 0.1.0
appVersion: devel
kubeVersion: ">=1.25.0-0"
keywords: [vllm, nixl, kv-cache, prometheus, gpu]
annotations:
  artifacthub.io/license: Apache-2.0
