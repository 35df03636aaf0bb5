// Package connector reads the live state of vLLM's NIXL connector from the memory
// of its worker processes, from vLLM 0.11 on. It goes by the names of attributes,
// not of classes, and decodes only those that it names: never a prompt, a key or
// transport metadata. It serves only the kvscope binary.
package connector
