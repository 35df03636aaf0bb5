package detect

import (
	"strconv"

	"github.com/kvscope/kvscope/internal/model"
)

// tcpMeter adds up an engine's TCP bytes over processes that come and go.
type tcpMeter struct {
	odometer odometer
	// byScope keeps the workers' bytes apart from the pod's, which include them.
	byScope map[string]model.TCPBytes
	// total and step have no scope while the bytes cannot be read.
	total, step model.TCPBytes
}

func (m *tcpMeter) read(network model.Reading[model.Network]) {
	m.total, m.step, m.odometer.repeated = model.TCPBytes{}, model.TCPBytes{}, false
	if !network.Up() {
		return
	}
	count := func(scope, device string, traffic model.Traffic) {
		sent, _ := m.odometer.carried(device, traffic, true, network.Time)
		if received, known := m.odometer.carried(device, traffic, false, network.Time); known {
			m.step = model.TCPBytes{Scope: scope, Sent: m.step.Sent + sent, Received: m.step.Received + received}
		}
	}
	for _, process := range network.Value.Processes {
		count("workers", strconv.Itoa(process.PID), process.TCP)
	}
	if m.step.Scope == "" {
		count("pod", "pod", network.Value.PodTCP)
	}
	m.odometer.forget(network.Time)

	if m.byScope == nil {
		m.byScope = map[string]model.TCPBytes{}
	}
	before := m.byScope[m.step.Scope]
	m.total = model.TCPBytes{Scope: m.step.Scope, Sent: before.Sent + m.step.Sent, Received: before.Received + m.step.Received}
	m.byScope[m.step.Scope] = m.total
}
