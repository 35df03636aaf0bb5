// Package ebpf counts NIXL's transfers by peer, with uprobes on the libraries that an
// engine has loaded. docs/tracing.md describes it. It serves only the kvscope binary.
package ebpf
