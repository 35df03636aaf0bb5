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
	)
	type list = []model.Connector
	offload := model.Connector{Name: "OffloadingConnector", Kind: model.ConnectorCache}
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
