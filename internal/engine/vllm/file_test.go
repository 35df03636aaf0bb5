package vllm

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kvscope/kvscope/internal/engine"
)

func TestConfigFile(t *testing.T) {
	const mapping = `
kv-transfer-config:
  kv_connector: NixlConnector
  kv_role: kv_consumer
  kv_connector_extra_config: {kv_lease_duration: 60, bidirectional_kv_xfer: no}
`
	const dotted = `
kv-transfer-config.kv_connector: NixlConnector
kv-transfer-config.kv_role: kv_consumer
kv-transfer-config.kv_connector_extra_config.kv_lease_duration: 60
kv-transfer-config.kv_connector_extra_config.bidirectional_kv_xfer: false
`
	for _, tc := range []struct{ name, args, file string }{
		{"mapping", "m", "port: 8200" + mapping},
		{"JSON text", "m", "port: 8200\nkv_transfer_config: '" + strings.ReplaceAll(consumer, "'", `"`) + "'"},
		{"dotted keys", "m", "port: 8200" + dotted},
		{"model in the file", "-tp 1", "model: /w\nserved-model-name: [m, two]\nport: '8200'" + mapping},
		{"command line wins", "m --port 8200 --kv-transfer-config " + consumer, "model: x\nport: 1\nkv-transfer-config: {kv_role: kv_producer}"},
		{"repeated key", "m", "port: 1\nport: 8200" + mapping},
		{"repeated inner key", "m", "port: 8200" + strings.Replace(mapping, "  kv_role", "  kv_role: kv_producer\n  kv_role", 1)},
		{"merged keys", "m", "port: 8200\n<<: [{port: 1}, {port: 2}]" + strings.Replace(mapping, "kv_role: kv_consumer", "<<: [{kv_role: kv_consumer}, {kv_role: x}]", 1)},
		{"what JSON cannot hold", "m", "port: 8_200" + strings.Replace(mapping, "{", "{1: 2, limit: .inf, ", 1)},
		{"switched off", "m", "port: 8200\nheadless: no\ngrpc: false\nssl-certfile:\nuds: ''" + mapping + "served-model-name: []"},
		{"BOM and CRLF", "m", strings.ReplaceAll("\ufeffport: 8200"+mapping, "\n", "\r\n")},
	} {
		t.Run(tc.name, func(t *testing.T) {
			command := parse("vllm serve "+tc.args+" --config c.yaml", tc.file)
			checkSettings(t, command, consumerSettings)
			if got, failure := command.Listeners, command.NoListener; !cmp.Equal(got, []engine.Listener{{Port: 8200}}) || command.Problem != nil {
				t.Errorf("listeners %v, failure %v, problem %v", got, failure, command.Problem)
			}
		})
	}
}

func TestUnreadSettingsAreUnknown(t *testing.T) {
	for _, tc := range []struct{ args, file, problem string }{
		{"--config gone.yaml", "", "--config file cannot be read"},
		{"--config c.yaml", "- a list", "not a YAML mapping"},
		{"--config=c.yaml", "port: 8200", "write --config FILE"},
		{"--config c.yaml", "a: &a " + strings.Repeat("x", 100<<10) + "\nport: [" + strings.Repeat("*a,", 5000) + "]", "more than 20000 values or 1 MiB"},
		{"--config c.yaml", "kv-transfer-config: {" + strings.Repeat("a,", 20_000) + "}", "more than 20000 values"},
		{"--config c.yaml", "kv-transfer-config: &a {<<: *a}", "more than 64 deep"},
		{"--kv-transfer-config " + strings.Repeat("{'kv_connector_extra_config':{'connectors':[", 33) + strings.Repeat("]}}", 33), "", "more than 32 connectors"},
		{"--kv-transfer-config " + strings.Repeat("[", 100_000), "", "not the JSON that vLLM takes"},
		{"--kv-transfer-config {kv_connector:", "", "not the JSON that vLLM takes"},
	} {
		command := parse("vllm serve m "+tc.args, tc.file)
		if command.Problem == nil || !strings.Contains(command.Problem.Error(), tc.problem) || command.Settings.ConnectorsKnown {
			t.Errorf("%.80s with %.80q: problem %v, settings %+v", tc.args, tc.file, command.Problem, command.Settings)
		}
		checkSettings(t, command, command.Settings)
	}
}
