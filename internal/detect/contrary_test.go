package detect_test

import (
	"strings"
	"testing"
	"time"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/simulate"
)

// logs has the engine log these before the next look.
func (n *node) logs(e *launched, events ...model.LogEvent) *node {
	e.Log = model.Reading[[]model.LogBatch]{Time: n.now.Add(interval), Value: []model.LogBatch{{Events: events}}}
	return n
}

func TestListenerThatIsSeenListeningHasNotDied(t *testing.T) {
	n := newNode(t)
	p := n.launch("p", routable+producer).listen("10.0.0.7:5600").serve()
	n.logs(p, listenerDied, portInUse).look(5).want()
	if n.raised > 0 {
		t.Errorf("raised %d findings", n.raised)
	}
	p.listen()
	n.logs(p, listenerDied).look(1)
	if f := n.status.Findings[0]; f.Cause != catalogue.SideChannelListenerDied {
		t.Errorf("once it has closed, got %+v", f)
	}
}

func TestFastPathVetoesWhatTheLogSaysOfSpeed(t *testing.T) {
	slow, emulated := event(model.TransportDegraded, catalogue.LowThroughput, 1), event(model.TransportDegraded, catalogue.EmulatedDataPath, 1)
	staged := emulated
	staged.Circumstances = model.StagesOnHost
	onRDMA, onNVLink := carries{tcp: 0, rdma: 1}, carries{tcp: 0, rdma: 0, nvlink: 1}
	for name, test := range map[string]struct {
		carries carries
		logged  model.LogEvent
		want    []string
	}{
		"slow on RDMA":            {onRDMA, slow, nil},
		"slow on an unknown path": {nil, slow, []string{"d low_throughput warning"}},
		"emulated on NVLink":      {onNVLink, emulated, nil},
		"emulated on RDMA":        {onRDMA, emulated, nil},
		"emulated over RDMA":      {onRDMA, staged, []string{"d emulated_data_path warning"}},
		"a device is missing":     {onRDMA, event(model.Misconfigured, catalogue.UCXDeviceUnavailable, 1), []string{"d ucx_device_unavailable info"}},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFabric(t, test.carries)
			for range 10 {
				f.logs(f.d, test.logged)
				f.run(1)
			}
			f.want(test.want...)
		})
	}
}

func TestSomeDevicesMissingIsARemarkThoughUCXWarns(t *testing.T) {
	for devices, severity := range map[string]string{"eth0,mlx5_9:1": "info", "mlx5_9:1": "warning"} {
		n := newNode(t)
		e := n.launch("e", routable+"UCX_NET_DEVICES="+devices+" "+producer)
		n.logs(e, event(model.Misconfigured, catalogue.UCXDeviceUnavailable, 1)).look(2).want("e ucx_device_unavailable " + severity)
	}
}

func TestRDMAWithoutGPUDirect(t *testing.T) {
	f := newFabric(t, carries{tcp: 0, rdma: 1})
	f.sampled = map[model.Transport]uint64{model.TransportRDMA: 50, model.TransportCUDACopy: 3}
	f.run(6).want()
	f.sampled = map[model.Transport]uint64{model.TransportRDMA: 10, model.TransportCUDACopy: 900}
	f.run(4).want("d emulated_data_path warning").says("GPUDirect RDMA is not in use")
	if remedy := f.status.Findings[0].Remedy; !strings.Contains(remedy, "nvidia_peermem") {
		t.Errorf("got %q", remedy)
	}
	f.sampled = nil
	f.run(30).want("d emulated_data_path warning")
	f.sampled = map[model.Transport]uint64{model.TransportRDMA: 50}
	f.run(4).want()
}

func TestRemedyFitsTheSettings(t *testing.T) {
	n := newNode(t)
	e := n.launch("e", routable+strings.Replace(consumer, "}", `,"kv_connector_extra_config":{"backends":["LIBFABRIC"]}}`, 1))
	n.logs(e, event(model.Misconfigured, catalogue.MemoryRegistrationFailed, 1)).look(1).want("e memory_registration_failed warning")
	if remedy := n.status.Findings[0].Remedy; strings.Contains(remedy, "UCX") || !strings.Contains(remedy, "libfabric") {
		t.Errorf("got %q", remedy)
	}
}

func TestCrashLastsUntilTheEngineServesRequestsAgain(t *testing.T) {
	crash := model.LogEvent{Kind: model.TransferFailed, Cause: catalogue.ConnectorCrashed, Count: 1, KeyLine: "KeyError: …", Frame: "get_finished (worker.py:5)", Where: "at [core.py:99]"}
	r := newLogRig(simulate.Deployment{}, 0)
	for range 3 {
		r.run(time.Minute)
		r.hideDecode = true
		r.logs(crash)
		r.want(t, "decode transfer_failed/connector_crashed warning")
		r.restart()
		r.run(time.Minute)
		r.hideDecode = false
	}
	r.says(t, model.TransferFailed, "KeyError: …", "get_finished (worker.py:5)", "at [core.py:99]")
	r.Workload.Rate = 10
	r.run(time.Minute)
	r.want(t)
	r.wantRaised(t, 1)
}
