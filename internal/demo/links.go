package demo

import (
	"context"

	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/simulate"
)

// card stands in for the node's RDMA port, and sockets for an engine's TCP bytes.
type (
	card    struct{ pair *simulate.Live }
	sockets struct {
		pair    *simulate.Live
		prefill bool
	}
)

func (c card) Read(context.Context) ([]model.RDMAPort, *model.Failure) {
	port := model.RDMAPort{Device: "simulated0", Port: 1, Fabric: model.FabricInfiniBand, State: model.RDMAActive, PhysicalState: "linkup", Rate: 50e9}
	c.pair.Do(func(p *simulate.Pair) {
		port.Traffic = model.Traffic{TransmitBytes: new(uint64(p.RDMABytes)), ReceiveBytes: new(uint64(p.RDMABytes))}
	})
	return []model.RDMAPort{port}, nil
}

func (s sockets) Read(context.Context, int, []model.Worker) (model.Network, *model.Failure) {
	process := model.ProcessNetwork{PID: 1, Devices: []string{"simulated0"}}
	s.pair.Do(func(p *simulate.Pair) {
		process.TCP = model.Traffic{TransmitBytes: new(uint64(0)), ReceiveBytes: new(uint64(p.TCPBytes))}
	})
	if tcp := &process.TCP; s.prefill {
		tcp.TransmitBytes, tcp.ReceiveBytes = tcp.ReceiveBytes, tcp.TransmitBytes
	}
	return model.Network{Processes: []model.ProcessNetwork{process}}, nil
}
