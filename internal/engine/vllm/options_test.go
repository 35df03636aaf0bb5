package vllm

import (
	"testing"
	"time"

	"github.com/kvscope/kvscope/internal/model"
)

const consumer = `{'kv_connector':'NixlConnector','kv_role':'kv_consumer','kv_connector_extra_config':{'kv_lease_duration':60}}`

var consumerSettings = plain(func(s *model.Settings) {
	s.Role, s.Connectors, s.Lease = model.RoleDecode, []model.Connector{pull}, time.Minute
})

func TestKVConfigSpellings(t *testing.T) {
	const dotted = "--kv-transfer-config.kv_connector NixlConnector --kv_transfer_config.kv_role=kv_consumer " +
		"--kv-transfer-config.kv_connector_extra_config.kv_lease_duration 60"
	for name, flags := range map[string]string{
		"JSON":                 "--kv-transfer-config " + consumer,
		"after =":              "--kv-transfer-config=" + consumer,
		"underscores":          "--kv_transfer_config " + consumer,
		"abbreviated":          "--kv-transfer " + consumer,
		"last wins":            "--kv-transfer-config " + multi + " --kv-transfer-config " + consumer,
		"dotted":               dotted,
		"dotted replaces JSON": dotted + " --kv-transfer-config " + multi,
		"dotted objects merge": dotted + " --kv-transfer-config.kv_connector_extra_config {'backends':['UCX']}",
		"dotted list":          dotted + " --kv-transfer-config.kv_connector_extra_config.backends+ UCX,GDS",
		"among others":         "--compilation-config.level 3 --kv-transfer-config " + consumer + " --kv-events-config {} -O3",
	} {
		t.Run(name, func(t *testing.T) { checkSettings(t, parse("vllm serve m "+flags, ""), consumerSettings) })
	}
}
