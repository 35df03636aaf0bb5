package detect

import (
	"strconv"

	"github.com/kvscope/kvscope/internal/model"
)

// tcpMeter adds up an engine's TCP bytes over processes that come and go.
type tcpMeter struct {
	odometer odometer
	// total has no scope while the bytes cannot be read.
	total, step model.TCPBytes
}

func (m *tcpMeter) read(network model.Reading[model.Network]) {
	m.step = model.TCPBytes{}
	count := func(scope, device string, traffic model.Traffic) {
		sent, _ := m.odometer.carried(device, traffic, true, network.Time)
		if received, known := m.odometer.carried(device, traffic, false, network.Time); known && network.Up() {
			m.step = model.TCPBytes{Scope: scope, Sent: m.step.Sent + sent, Received: m.step.Received + received}
		}
	}
	for _, process := range network.Value.Processes {
		count("workers", strconv.Itoa(process.PID), process.TCP)
	}
	if m.step.Scope == "" {
		count("pod", "pod", network.Value.PodTCP)
	}
	m.total = model.TCPBytes{Scope: m.step.Scope, Sent: m.total.Sent + m.step.Sent, Received: m.total.Received + m.step.Received}
	m.odometer.forget(network.Time)
}
