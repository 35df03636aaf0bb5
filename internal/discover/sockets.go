package discover

import (
	"errors"
	"io/fs"

	"github.com/kvscope/kvscope/internal/engine"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/proc"
)

// findEndpoint returns the listener's socket, if one of the front end's processes holds it.
// It returns neither endpoint nor failure if nothing listens yet.
func (s *Scanner) findEndpoint(listener engine.Listener, network network, frontEnd []int) (*Endpoint, *model.Failure) {
	launcher, held := s.process(frontEnd[0]), map[uint64]proc.File{}
	err := launcher.AddSockets(held)
	if errors.Is(err, fs.ErrPermission) {
		return nil, model.Failf(model.ReasonDenied,
			"its sockets cannot be listed: run kvscope as the engine's user, or with CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH, or name it with --engine")
	} else if err != nil {
		return nil, nil // it has just ended
	}
	for _, pid := range frontEnd[1:] {
		_ = s.process(pid).AddSockets(held) // an API server may end while the others serve
	}

	if listener.UnixSocket != "" {
		socket, listens := findUnixSocket(launcher, held, listener.UnixSocket)
		if !listens {
			return nil, nil
		}
		file, err := findSocketFile(launcher, listener.UnixSocket)
		if err != nil {
			return nil, model.Failf(model.ReasonUnreachable, "its --uds socket: %v", err)
		}
		return &Endpoint{TLS: listener.TLS, network: network, socket: socket, unix: file}, nil
	}
	for _, row := range s.listenersIn(launcher) {
		if socket, ok := held[row.Inode]; ok && int(row.Address.Port()) == listener.Port {
			return &Endpoint{TLS: listener.TLS, network: network, socket: socket, bound: row.Address}, nil
		}
	}
	return nil, nil
}

// listenersIn reads each network namespace once a scan, however many servers are starting in it.
func (s *Scanner) listenersIn(p proc.Process) []proc.Listener {
	namespace := p.Namespace("net")
	if listening, read := s.listeners[namespace]; read {
		return listening
	}
	listening, err := p.Listeners() // without a table, nothing is known to listen
	if err == nil && namespace != "" {
		s.listeners[namespace] = listening
	}
	return listening
}
