package detect_test

import (
	"strings"
	"testing"
	"time"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/engine/engines"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/simulate"
)

func TestOtherTrafficDoesNotMisleadThePath(t *testing.T) {
	for _, test := range []struct {
		name    string
		carries carries
		change  func(*fabric)
		want    model.Path
	}{
		{"TCP over InfiniBand", carries{tcp: 1.02, rdma: 1.05}, func(f *fabric) { f.port.Fabric = model.FabricInfiniBand }, tcp},
		{"NVLink between nodes, beside expert parallelism", carries{tcp: 0, rdma: 9, nvlink: 40}, func(f *fabric) {
			f.gpu.Name, f.d.Settings.Setup.MultiNodeNVLink = "NVIDIA GB200", true
		}, model.PathUnknown},
		{"a remote cache beside busy RDMA", carries{tcp: 1, rdma: 9}, func(f *fabric) {
			f.d.Settings.Connectors = append(f.d.Settings.Connectors, model.Connector{Kind: model.ConnectorCache})
		}, model.PathUnknown},
	} {
		t.Run(test.name, func(t *testing.T) {
			f := newFabric(t, test.carries)
			test.change(f)
			f.run(10)
			f.wantPath(test.want)
			if test.want == tcp {
				f.want("d tcp_fallback warning")
			} else {
				f.wantNothingRaised()
			}
		})
	}
}

// readByExporter shows the fabric's GPU as dcgm-exporter would: the mean of its last whole interval, in both directions together.
func readByExporter(f *fabric, replaysPerSecond uint64) {
	var rate float64
	var carried, replays uint64
	refreshed := f.now
	f.beforeLook = func() {
		f.show()
		if elapsed := f.now.Sub(refreshed); elapsed >= model.ExporterRefresh {
			rate, carried, refreshed = float64(f.carried[nvlink]-carried)/elapsed.Seconds(), f.carried[nvlink], f.now
			replays += replaysPerSecond * uint64(elapsed/time.Second)
		}
		f.d.Links.GPUs = []model.GPU{{UUID: "GPU-0", Source: model.SourceDCGMExporter, NVLink: model.Traffic{CombinedRate: new(rate)}, PCIeReplays: new(replays)}}
	}
}

func TestLateRatesNameAPathAndRaiseNothing(t *testing.T) {
	// Until the first refresh, NVLink seems idle and TCP all that is left.
	f := newFabric(t, carries{tcp: 5, rdma: 0, nvlink: 1})
	f.launch("p", routable+producer+" -tp 2")
	readByExporter(f, 5)
	f.run(40)
	f.wantNothingRaised()

	f.carries[tcp] = 0
	f.run(20)
	f.wantPath(nvlink)
	route := f.status.Engines[0].Route
	if _, passedOff := route.Carried[nvlink]; passedOff || !strings.Contains(route.Evidence, "nvlink at most 1.") {
		t.Errorf("got %+v, want only a bound", route)
	}
}

func TestLateRatesRuleNVLinkOutAndShowErrors(t *testing.T) {
	f := newFabric(t, carries{tcp: 5, rdma: 0, nvlink: 0})
	f.launch("p", routable+producer+" -tp 2")
	readByExporter(f, 100)
	f.run(30).want("d tcp_fallback warning", "d pcie_replays warning")
}

func TestIdleGPUMayGiveUpLanes(t *testing.T) {
	f := newFabric(t, carries{nvlink: 0})
	f.run(2)
	f.gpu.PCIeLink.Width = 4
	f.idle(5).want()
	f.run(1).want("d pcie_narrow warning")
}

func TestPrefillThatIsReadNeedsNoRDMAOfItsOwn(t *testing.T) {
	n := newNode(t)
	e := n.launch("e", routable+inPod+producer).listen("10.0.0.7:5600").serve()
	e.Host.Value.RDMA = []model.RDMACard{{Name: "mlx5_0"}}
	n.look(2).want("e rdma_not_in_container warning")
	e.serve().Metrics.Value.Histograms[model.PromptSizes] = model.Histogram{Count: 20, Sum: 2000}
	n.look(2).want("e rdma_not_in_container info")
}

func TestTelemetryOffWarnsOnceNIXLSaysThatItObeys(t *testing.T) {
	for line, want := range map[string]string{consumer: "warning", producer: "info"} {
		n := newNode(t)
		e := n.launch("e", routable+"NIXL_TELEMETRY_ENABLE=n "+line)
		n.look(2).want("e nixl_telemetry_off info")
		e.Log = model.Reading[[]model.LogBatch]{Time: n.now, Value: []model.LogBatch{{Events: []model.LogEvent{event(model.Misconfigured, catalogue.TelemetryOff, 1)}}}}
		n.look(2).want("e nixl_telemetry_off " + want)
	}
}

func TestDecodeWithoutAConnectorIsNotBlamedOnTheRouter(t *testing.T) {
	r := newRig(1, simulate.Deployment{}, steady).withSettings(true)
	r.decode.Settings = engines.Parse(strings.Fields("python3 -m dynamo.vllm --disaggregation-mode decode"), nil, nil).Settings
	r.edit = func(m *model.Metrics) { m.NIXL = false }
	r.SetFault(simulate.ParamsNotForwarded, 1)
	r.run(2 * time.Minute)
	if stopped := r.active(model.TransferStopped); stopped.Cause != model.Undetermined || !strings.Contains(stopped.Remedy, "--kv-transfer-config") {
		t.Errorf("got %+v", stopped)
	}
	if got := r.active(model.Misconfigured).Cause; got != catalogue.ConnectorMissing {
		t.Errorf("got %q", got)
	}
}

func TestAnEngineWithoutAConnectorIsADecodeOnlyWhileARouterSendsItParameters(t *testing.T) {
	r := newLogRig(simulate.Deployment{}, 2)
	r.showPrefill, r.decode.Settings = true, engines.Parse(strings.Fields("vllm serve qwen"), nil, nil).Settings
	r.edit = func(m *model.Metrics) { m.NIXL = false }
	r.SetFault(simulate.ParamsNotForwarded, 1)
	ignores := func(requests int) {
		r.logs(model.LogEvent{Kind: model.Misconfigured, Cause: catalogue.ConnectorMissing, Count: requests})
	}
	wantRole := func(role model.Role) {
		t.Helper()
		if got := r.status.Engines[0].Role; got != role {
			t.Fatalf("at %s the role is %s, want %s", r.Now().Sub(epoch), got, role)
		}
	}

	ignores(2)
	r.run(3 * time.Minute)
	wantRole(model.RoleAggregated)

	for range 12 {
		ignores(10)
	}
	wantRole(model.RoleDecode)
	if stopped := r.active(model.TransferStopped); stopped == nil || stopped.Severity != model.Critical {
		t.Fatalf("the findings are %+v", r.status.Findings)
	}

	r.run(3 * time.Minute)
	wantRole(model.RoleAggregated)
}

func TestNIXLCallsOfAnotherConnectorAreNotOwedKV(t *testing.T) {
	w := newWire(t, true)
	w.d.Settings = engines.Parse(strings.Fields("vllm serve qwen "+strings.Replace(consumer, "NixlConnector", "LMCacheConnectorV1", 1)), nil, nil).Settings
	w.beforeLook = func() { w.d.Metrics.Value.NIXL = false }
	w.run(5)
	if got := w.status.Engines[0]; got.Intake.Owed || !strings.Contains(got.Verdict(model.TransferStopped).Missing, "LMCacheConnectorV1") {
		t.Errorf("owed: %t, with %+v", got.Intake.Owed, got.Verdict(model.TransferStopped))
	}
}
