package checks_test

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kvscope/kvscope/internal/detect"
	"github.com/kvscope/kvscope/internal/engine/sglang"
	"github.com/kvscope/kvscope/internal/model"
)

var now = time.Unix(1_800_000_000, 0)

// server is an engine that is still loading, in a container with an RDMA card.
type server struct{ model.Engine }

func started(role, arguments string, environ ...string) server {
	argv := strings.Fields("sglang serve m --host 0.0.0.0 --disaggregation-mode " + role + " " + arguments)
	if !strings.Contains(arguments, "--no-enable-metrics") {
		argv = append(argv, "--enable-metrics")
	}
	return server{model.Engine{
		Identity: model.Identity{Name: role, Pool: "m", Settings: sglang.Adapter.Parse(argv, append(environ, "HOME=/"), nil).Settings},
		Policy:   model.Policy{Thresholds: model.DefaultThresholds()},
		Host:     model.Reading[model.Host]{Time: now, Value: model.Host{Network: role, Isolated: true, RDMA: []model.RDMACard{{Name: "mlx5_0"}}, Verbs: new(1)}},
	}}
}

func (s server) on(change func(*model.Host)) server {
	change(&s.Host.Value)
	return s
}

func (s server) running(pageSize int, dtype string) server {
	details := &model.ConnectorDetails{Kind: model.ConnectorWritten, BlockSize: pageSize, CacheDType: dtype}
	s.State = model.Reading[[]model.RankState]{Time: now, Value: []model.RankState{{Rank: "0", Details: details, Queues: &model.Queues{Role: s.Settings.Role}}}}
	return s
}

func (s server) listening(address string) server {
	s.Sockets = model.Reading[model.Sockets]{Time: now, Value: model.Sockets{Listening: []netip.AddrPort{netip.MustParseAddrPort(address)}}}
	return s
}

func TestMistakesShowBeforeAnyTraffic(t *testing.T) {
	bare := func(h *model.Host) { h.Isolated = false }
	shared := func(h *model.Host) { h.Network = "shared" }
	noDevice := func(h *model.Host) { h.Verbs = new(0) }
	noRDMA := func(h *model.Host) { h.Verbs, h.RDMA = new(0), nil }
	prefill, decode := started("prefill", ""), started("decode", "")
	loopback := started("prefill", "--host 127.0.0.1")
	const differs = "decode warning topology_differs"

	for name, test := range map[string]struct {
		servers []server
		want    string
	}{
		"a sound pair":                {[]server{prefill, decode}, ""},
		"an engine that serves alone": {[]server{started("null", "--no-enable-metrics --host localhost").on(noRDMA)}, ""},
		"no metrics":                  {[]server{started("decode", "--no-enable-metrics")}, "decode info metrics_off"},
		"the fake backend":            {[]server{started("decode", "--disaggregation-transfer-backend fake")}, "decode warning fake_backend"},

		"loopback in a container":              {[]server{loopback}, "prefill warning bootstrap_on_loopback"},
		"loopback on the node":                 {[]server{loopback.on(bare)}, "prefill info bootstrap_on_loopback"},
		"loopback beside its decode":           {[]server{loopback.on(shared), decode.on(shared)}, ""},
		"loopback that the socket belies":      {[]server{loopback.listening("0.0.0.0:8998")}, ""},
		"loopback on decode, behind a sidecar": {[]server{started("decode", "--host 127.0.0.1")}, ""},

		"TCP forced beside RDMA":     {[]server{started("prefill", "", "MC_FORCE_TCP=0")}, "prefill warning mooncake_on_tcp"},
		"TCP chosen without RDMA":    {[]server{started("prefill", "--disaggregation-transfer-backend mooncake_tcp").on(noRDMA)}, ""},
		"no RDMA on the node":        {[]server{prefill.on(noRDMA)}, "prefill info mooncake_on_tcp"},
		"cards that are not there":   {[]server{started("prefill", "--disaggregation-ib-device mlx5_0").on(noRDMA)}, "prefill warning mooncake_on_tcp"},
		"RDMA outside its container": {[]server{prefill.on(noDevice)}, "prefill warning rdma_not_in_container"},

		"page sizes that are given":      {[]server{started("prefill", "--page-size 16"), started("decode", "--page-size 64")}, differs},
		"a page size left to the engine": {[]server{started("prefill", "--page-size 16"), decode}, ""},
		"page sizes that it runs with":   {[]server{prefill.running(1, "auto"), decode.running(64, "auto")}, differs},
		"a page size that it overrules":  {[]server{started("prefill", "--page-size 16").running(64, "auto"), started("decode", "--page-size 16")}, ""},
		"a dtype left to the model":      {[]server{started("prefill", "--kv-cache-dtype fp8_e4m3"), decode}, ""},
		"dtypes that it runs with":       {[]server{prefill.running(1, "fp8_e4m3"), decode.running(1, "auto")}, differs},
		"two transports":                 {[]server{started("prefill", "--disaggregation-transfer-backend nixl"), decode}, differs},
	} {
		snapshot := model.Snapshot{Time: now}
		for _, s := range test.servers {
			snapshot.Engines = append(snapshot.Engines, s.Engine)
		}
		status, _ := detect.New().Next(snapshot)
		var got []string
		for _, f := range status.Findings {
			got = append(got, fmt.Sprint(f.Engine, " ", f.Severity, " ", f.Cause))
		}
		if !slices.Equal(got, slices.DeleteFunc([]string{test.want}, func(s string) bool { return s == "" })) {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}
