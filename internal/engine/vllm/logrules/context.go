package logrules

import (
	"cmp"
	"iter"
	"maps"
	"net"
	"regexp"
	"slices"
	"strings"

	"github.com/kvscope/kvscope/collectors/logs/rule"
	"github.com/kvscope/kvscope/collectors/logs/unwrap"
)

// This file reads the Python dicts in vLLM's messages.

// contextMark begins the dict with which the NIXL connector describes each failure.
// https://github.com/vllm-project/vllm/blob/017e9f4448b700e85ee16023287b025693c72b9e/vllm/distributed/kv_transfer/kv_connector/v1/nixl/base_worker.py#L852
const contextMark = "| Context: {"

// rankedEngineID ends the id of a data-parallel engine.
// https://github.com/vllm-project/vllm/blob/017e9f4448b700e85ee16023287b025693c72b9e/vllm/v1/engine/core.py#L1298
var rankedEngineID = regexp.MustCompile(`_dp(\d{1,4})$`)

func readContext(m *rule.Match, f *rule.Failure, _ *rule.Memory) rule.Verdict {
	f.FailureTypes = []string{m.Group("type")}
	if strings.Contains(f.FailureTypes[0], "handshake") {
		f.Kind = handshake
	}
	_, dict, _ := strings.Cut(m.Line.Message, contextMark)
	context := maps.Collect(dictItems(dict))
	// Decode logs one request under several ids of its own, but prefill's stays the same.
	f.Request = strings.Clone(cmp.Or(context["remote_request_id"], context["request_id"]))
	f.Peer.EngineID = rule.Name(cmp.Or(context["remote_engine_id"], context["dst_engine_id"]))
	// The tag is surer: older versions number the id within the node, and their metrics across nodes.
	f.DataParallelRank = cmp.Or(f.DataParallelRank, rankIn(rankedEngineID, context["engine_id"]))
	f.Peer.Address = rule.Name(context["remote_host"])
	if port := rule.Name(context["remote_port"]); f.Peer.Address != "" && port != "" {
		f.Peer.Address = net.JoinHostPort(f.Peer.Address, port)
	}
	return rule.Failed
}

// contextFields keeps those fields of a failure's context that are read.
func contextFields(rest string) string {
	_, dict, found := strings.Cut(rest, contextMark)
	if !found {
		return ""
	}
	var fields []string
	for key, value := range dictItems(dict) {
		isID := key == "request_id" || key == "remote_request_id"
		isPeer := slices.Contains([]string{"engine_id", "remote_engine_id", "dst_engine_id", "remote_host", "remote_port"}, key)
		if isID && value != "" || isPeer && rule.Name(value) != "" {
			// The value is still escaped as Python left it, which took the other quote if it has an apostrophe.
			quote := "'"
			if inside, _, _ := unwrap.CutQuoted(quote + value + quote); inside != value {
				quote = `"`
			}
			fields = append(fields, "'"+key+"': "+quote+value+quote)
		}
	}
	return " " + contextMark + strings.Join(fields, ", ") + "}"
}

// transferParams are the keys that vLLM's connectors read. A client chooses the values, and any other key.
var transferParams = []string{
	"do_remote_prefill", "do_remote_decode", "remote_block_ids", "remote_engine_id", "remote_request_id",
	"remote_host", "remote_port", "remote_num_tokens", "remote_bootstrap_addr", "tp_size", "pp_size", "transfer_id",
}

// paramKeys keeps which of kv_transfer_params came.
func paramKeys(rest string) string {
	var keys []string
	for key := range dictItems(rest) {
		if slices.Contains(transferParams, key) {
			keys = append(keys, "'"+key+"': "+rule.Omitted)
		}
	}
	return ": {" + strings.Join(keys, ", ") + "}"
}

// dictItems yields the keys of a Python dict literal, with those values that are
// strings or numbers. It steps over strings, so that a request id cannot pose as a key.
func dictItems(text string) iter.Seq2[string, string] {
	return func(yield func(key, value string) bool) {
		for {
			start := strings.IndexAny(text, `'"`)
			if start < 0 {
				return
			}
			key, rest, _ := unwrap.CutQuoted(text[start:])
			var isKey bool
			text, isKey = strings.CutPrefix(rest, ": ")
			if !isKey {
				continue
			}
			value := leadingNumber(text)
			if strings.HasPrefix(text, "'") || strings.HasPrefix(text, `"`) {
				value, text, _ = unwrap.CutQuoted(text)
			}
			if !yield(key, value) {
				return
			}
		}
	}
}

func leadingNumber(text string) string {
	return text[:len(text)-len(strings.TrimLeft(text, "0123456789."))]
}
