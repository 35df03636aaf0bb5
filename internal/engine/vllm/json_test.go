package vllm

import (
	"testing"
	"time"
)

// The wanted values are those that vLLM's own parser gives.
func TestWhatVLLMTakesBeyondJSON(t *testing.T) {
	const (
		flag   = "--kv-transfer-config"
		start  = flag + " {'kv_connector':'NixlConnector',"
		dotted = flag + ".kv_connector NixlConnector " + flag
	)
	for _, tc := range []struct {
		args     string
		lease    time.Duration
		permutes bool
	}{
		{start + "'kv_connector_extra_config':{'cpu_bytes_to_use':80G,'kv_lease_duration':1K}}", 1024 * time.Second, false},
		{start + "'kv_connector_extra_config':{'a':NaN,'b':-Infinity,'c':'1k','kv_lease_duration':1.5k}}", 1500 * time.Second, false},
		{dotted + ".kv_connector_extra_config.kv_lease_duration 1k", 1000 * time.Second, false},
		{dotted + ".enable_permute_local_kv False", 0, false},
		{dotted + ".enable_permute_local_kv True", 0, true},
		{start + "'enable_permute_local_kv':'no'}", 0, false},
	} {
		command := parse("vllm serve m "+tc.args, "")
		got := command.Settings
		if len(got.Connectors) != 1 || got.Lease != tc.lease || got.Setup.PermutesLayout != tc.permutes {
			t.Errorf("%s: problem %v, settings %+v", tc.args, command.Problem, got)
		}
		checkSettings(t, command, got)
	}
	if got := parse("vllm serve m --port 8_200", "").Listeners; got[0].Port != 8200 {
		t.Errorf("got %+v", got)
	}
}
