package vllm

import (
	"testing"
	"time"

	"github.com/kvscope/kvscope/internal/model"
)

const multi = `{'kv_connector':'MultiConnector','kv_role':'kv_both','kv_connector_extra_config':{'connectors':[` +
	`{'kv_connector':'OffloadingConnector','kv_role':'kv_consumer'},` +
	`{'kv_connector':'NixlConnector','kv_role':'kv_producer','kv_connector_extra_config':{'kv_lease_duration':'45'}}]}}`

var pull = model.Connector{Name: "NixlConnector", Kind: model.ConnectorPull}

func TestConnectors(t *testing.T) {
	const (
		serve  = "vllm serve m --kv-transfer-config "
		extra  = serve + "{'kv_connector':'NixlConnector','kv_connector_extra_config':"
		dynamo = "python -m dynamo.vllm --model m "

		mooncake = "{'kv_connector':'MooncakeConnector','kv_role':'kv_producer'}"
	)
	type list = []model.Connector
	offload := model.Connector{Name: "OffloadingConnector", Kind: model.ConnectorCache}
	written := model.Connector{Name: "MooncakeConnector", Kind: model.ConnectorWritten, Transport: "Mooncake", Holds: true}
	nixl := model.Connector{Name: "nixl", Kind: model.ConnectorPull}

	for _, tc := range []struct {
		name, line             string
		role                   model.Role
		connectors             list
		lease                  time.Duration
		bidirectional, unknown bool
	}{
		{name: "kv_both declares nothing", line: serve + "{'kv_connector':'NixlConnector','kv_role':'kv_both'}", connectors: list{pull}},
		{name: "push", line: serve + "{'kv_connector':'NixlPushConnector','kv_role':'kv_producer'}",
			role: model.RolePrefill, connectors: list{{Name: "NixlPushConnector", Kind: model.ConnectorPush}}},
		{name: "unknown connector", line: serve + "{'kv_connector':'Acme','kv_role':'kv_consumer'}",
			role: model.RoleDecode, connectors: list{{Name: "Acme", Kind: model.ConnectorUnknown}}},
		{name: "a cache declares nothing", line: serve + "{'kv_connector':'OffloadingConnector','kv_role':'kv_consumer'}", connectors: list{offload}},

		{name: "Mooncake", line: serve + mooncake, role: model.RolePrefill, connectors: list{written}, lease: 480 * time.Second},
		{name: "Mooncake with a shorter hold", line: "VLLM_MOONCAKE_ABORT_REQUEST_TIMEOUT=30 " + serve + mooncake, role: model.RolePrefill, connectors: list{written}, lease: 30 * time.Second},

		{name: "MultiConnector", line: serve + multi, role: model.RolePrefill, connectors: list{offload, pull}, lease: 45 * time.Second},
		{name: "MultiConnector with the role on top", role: model.RoleDecode, connectors: list{pull},
			line: serve + "{'kv_connector':'MultiConnector','kv_role':'kv_consumer','kv_connector_extra_config':{'connectors':[{'kv_connector':'NixlConnector'}]}}"},
		{name: "MultiConnector of caches", connectors: list{offload},
			line: serve + "{'kv_connector':'MultiConnector','kv_role':'kv_consumer','kv_connector_extra_config':{'connectors':[{'kv_connector':'OffloadingConnector'}]}}"},

		{name: "bidirectional", line: extra + "{'bidirectional_kv_xfer':true}}", connectors: list{pull}, bidirectional: true},
		{name: "not bidirectional", line: extra + "{'bidirectional_kv_xfer':0}}", connectors: list{pull}},
		{name: "any text is true to Python", line: extra + "{'bidirectional_kv_xfer':'False'}}", connectors: list{pull}, bidirectional: true},
		{name: "negative lease", line: extra + "{'kv_lease_duration':-1}}", connectors: list{pull}},
		{name: "endless lease", line: extra + "{'kv_lease_duration':1e30}}", connectors: list{pull}, lease: maxLease},

		{name: "Dynamo's mode beats kv_role", line: dynamo + "--disaggregation-mode decode --kv-transfer-config " + multi,
			role: model.RoleDecode, connectors: list{offload, pull}, lease: 45 * time.Second},
		{name: "older Dynamo", line: dynamo + "--connector kvbm nixl --is-prefill-worker",
			role: model.RolePrefill, connectors: list{{Name: "kvbm", Kind: model.ConnectorCache}, nixl}},
		{name: "Dynamo may add NIXL unasked", line: dynamo + "--is-decode-worker", role: model.RoleDecode, unknown: true},
		{name: "Dynamo with none", line: dynamo + "--connector none"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			checkSettings(t, parse(tc.line, ""), plain(func(s *model.Settings) {
				s.Role, s.Connectors, s.ConnectorsKnown = tc.role, tc.connectors, !tc.unknown
				s.Lease, s.Bidirectional = tc.lease, tc.bidirectional
			}))
		})
	}
}

func TestLMCacheIsToldFromItsPDModeByItsOwnSettings(t *testing.T) {
	const serve = "vllm serve m --kv-transfer-config {'kv_connector':'LMCacheConnectorV1','kv_role':'kv_both'}"
	const byFile = "LMCACHE_CONFIG_FILE=c.yaml " + serve
	for _, tc := range []struct {
		name, line, file string
		kind             model.ConnectorKind
		role             model.Role
	}{
		{"no settings", serve, "", model.ConnectorCache, ""},
		{"a cache's file", byFile, "local_cpu: True\nenable_pd: False\n", model.ConnectorCache, ""},
		{"a file that is no YAML", byFile, "{", model.ConnectorCache, ""},
		{"a sender's file", byFile, "enable_pd: True\npd_role: \"sender\"\n", model.ConnectorWritten, model.RolePrefill},
		{"a file from Windows", byFile, "\ufeffenable_pd: yes\r\npd_role: receiver\r\n", model.ConnectorWritten, model.RoleDecode},
		{"variables", "LMCACHE_ENABLE_PD=True LMCACHE_PD_ROLE=receiver " + serve, "", model.ConnectorWritten, model.RoleDecode},
	} {
		command := parse(tc.line, tc.file)
		if got := command.Settings; got.Connectors[0].Kind != tc.kind || got.Role != tc.role {
			t.Errorf("%s: got %s on %q, want %s on %q", tc.name, got.Connectors[0].Kind, got.Role, tc.kind, tc.role)
		}
		checkSettings(t, command, command.Settings) // what is published parses to the same
	}
}
