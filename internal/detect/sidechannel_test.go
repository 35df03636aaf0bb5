package detect_test

import (
	"testing"

	"github.com/kvscope/kvscope/internal/model"
)

const died = " side_channel_listener_died "

func TestListenerDiesAndARestartMendsIt(t *testing.T) {
	n := newNode(t)
	p := n.launch("p", routable+producer)
	n.look(3).want()
	p.listen("10.0.0.7:5600").serve()
	n.look(1).want()

	p.listen()
	n.look(1).want().look(1).want("p" + died + "critical").says("10.0.0.7:5600 closed")

	p.stop()
	p.PID++
	n.look(5).want("p" + died + "critical")
	p.listen("10.0.0.7:5600")
	n.look(1).want()
}

func TestRestartUnderTheSamePID(t *testing.T) {
	start := func(t *testing.T) (*node, *launched) {
		n := newNode(t)
		p := n.launch("p", routable+producer).listen("10.0.0.7:5600").serve()
		return n.look(1), p
	}
	t.Run("a headless node has yet to listen", func(t *testing.T) {
		n, p := start(t)
		p.serving, p.Metrics.Failure, p.Sockets.Value.Cores = false, model.Failf(model.ReasonNoHTTP, "headless"), []int{0}
		p.listen().Sockets.Value.Start++
		n.look(5).want()
	})
	t.Run("its port has been taken", func(t *testing.T) {
		n, p := start(t)
		p.stop()
		p.Sockets.Value.Taken = p.Sockets.Value.Listening
		p.listen().Sockets.Value.Start++
		n.look(3).want("p side_channel_port_in_use warning")
	})
	t.Run("its sockets can no longer be read", func(t *testing.T) {
		n, p := start(t)
		p.listen()
		n.look(2).want("p" + died + "critical")
		p.Sockets.Failure = model.Failf(model.ReasonDenied, "no")
		p.Metrics.Value.Gauges[model.StartTime] += 60
		n.look(1).want()
	})
}

func TestShutdownIsNoDeadListener(t *testing.T) {
	n := newNode(t)
	p := n.launch("p", routable+producer).listen("10.0.0.7:5600").serve()
	n.look(1)
	p.listen()
	n.look(1)
	p.stop()
	n.look(5).want()
}

func TestListenerThatWasDeadBeforeKvscopeLooked(t *testing.T) {
	const port = "VLLM_NIXL_SIDE_CHANNEL_PORT=7000 "
	for _, test := range []struct {
		name, line string
		edit       func(*launched)
		want       []string
	}{
		{"prefill", port + producer, func(*launched) {}, []string{"e" + died + "critical"}},
		{"decode, which nobody dials", port + consumer, func(*launched) {}, []string{"e" + died + "warning"}},
		{"default port, connector in sight", producer, func(e *launched) {
			e.State = model.Reading[[]model.RankState]{Value: []model.RankState{{Rank: "0", Details: &model.ConnectorDetails{CompatHash: "ab"}}}, Time: epoch}
		}, []string{"e" + died + "critical"}},
		{"default port, nothing else to go by", producer, func(*launched) {}, nil},
		{"a launcher that picks its own ports", port + producer, func(e *launched) { e.Settings.Setup.MayChoosePort = true }, nil},
		{"sockets denied", port + producer, func(e *launched) { e.Sockets.Failure = model.Failf(model.ReasonDenied, "no") }, nil},
		{"one data-parallel rank", port + producer + " -dp 2", func(e *launched) {
			e.Metrics.Value.Rank, e.Sockets.Value.Cores = "1", []int{0, 1}
			e.listen("10.0.0.7:7000")
		}, []string{"e" + died + "critical"}},
		{"a rank on another node", port + producer + " -dp 2", func(e *launched) {
			e.Metrics.Value.Rank, e.Sockets.Value.Cores = "1", []int{0}
			e.listen("10.0.0.7:7000")
		}, nil},
	} {
		t.Run(test.name, func(t *testing.T) {
			n := newNode(t)
			test.edit(n.launch("e", routable+test.line).serve())
			n.look(3).want(test.want...)
		})
	}
}
