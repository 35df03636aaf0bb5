package canary

import (
	"bytes"
	"crypto/tls"
	"io"
	"log/slog"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/testenv"
	"github.com/kvscope/kvscope/internal/testenv/nixltest"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func listen(t *testing.T, library string, timeout time.Duration) Target {
	p, socket := prober(library), must(net.Listen("tcp", "127.0.0.1:0"))
	l := &Listener{Setup: p.Setup, Token: p.Token, MaxSize: 1 << 20, Timeout: timeout, Logger: slog.New(slog.DiscardHandler)}
	var serving sync.WaitGroup
	serving.Go(func() { _ = l.Serve(t.Context(), socket) })
	t.Cleanup(serving.Wait)
	return Target{model.ProbeNIXL, socket.Addr().String()}
}

// once gives one connection to a server. wait returns when that has ended.
func once(t *testing.T, server func(net.Conn)) (address string, wait func()) {
	socket := must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { socket.Close() })
	var serving sync.WaitGroup
	serving.Go(func() {
		if conn, err := socket.Accept(); err == nil {
			defer conn.Close()
			server(conn)
		}
	})
	return socket.Addr().String(), serving.Wait
}

func outcomeOf[T any](_ T, err error) model.ProbeOutcome {
	if err == nil {
		return model.ProbeOK
	}
	return asFailure(err, "").Outcome
}

var (
	token   = prober("").Token
	opening = order{Verb: verbOpen, Shape: shape{64, 1}, Wait: ample}
)

func TestAListenerServesItsPeersRounds(t *testing.T) {
	t.Parallel()
	sound := nixltest.Sound(t)
	here, there := nixltest.InFrontOf(t, sound), nixltest.InFrontOf(t, sound)
	target, p := listen(t, there.Path, ample), prober(here.Path)

	here.Write(testenv.State{"flip_write": 1000})
	expect(t, p.Run(t.Context(), target), model.ProbeCorrupt, "at the responder")
	here.Write(nil)
	there.Write(testenv.State{"abort_in_notifications": true})
	expect(t, p.Run(t.Context(), target), model.ProbeCrashed, "at the responder", "SIGABRT")
	there.Write(testenv.State{"hang_at_start": true})
	expect(t, p.Run(untilItHangs(t, there), target), model.ProbeHung, "In starting the responder")
	childrenEnd(t, there)

	// The listener has outlived all that. Nothing on the wire can be read.
	there.Write(nil)
	var sent, answered bytes.Buffer
	tap, wait := once(t, func(peer net.Conn) {
		listener := must(net.Dial("tcp", target.Address))
		var copying sync.WaitGroup
		copying.Go(func() { _, _ = io.Copy(io.MultiWriter(peer, &answered), listener) })
		_, _ = io.Copy(io.MultiWriter(listener, &sent), peer)
		listener.Close()
		copying.Wait()
	})
	expect(t, p.Run(t.Context(), Target{model.ProbeNIXL, tap}), model.ProbeOK, "Responder host memory, "+there.Path)
	wait()
	if all := sent.String() + answered.String(); strings.Contains(all, string(token)) || strings.Contains(all, "metadata") || strings.Contains(all, "Verb") {
		t.Error("the session is in clear")
	}
}

func TestListenerRefusesWhatItMustNotDo(t *testing.T) {
	t.Parallel()
	library := nixltest.NIXL(t)
	address := listen(t, library.Path, ample).Address
	if got := outcomeOf(dial(t.Context(), address, Token("another token altogether"))); got != model.ProbeRefused {
		t.Errorf("a wrong token: %s", got)
	}
	stranger := must(net.Dial("tcp", address))
	defer stranger.Close()
	must(io.WriteString(stranger, `{"Verb":"open"}`+"\n"))
	if said, _ := io.ReadAll(stranger); bytes.Contains(said, []byte("Endpoint")) || len(library.Calls("register")) > 0 {
		t.Errorf("a stranger started an agent, and got %q", said)
	}

	for name, test := range map[string]struct {
		orders []order
		want   model.ProbeOutcome
	}{
		"too large":       {[]order{{Verb: verbOpen, Shape: shape{1<<20 + 1, 1}}}, model.ProbeRefused},
		"no descriptors":  {[]order{{Verb: verbOpen, Shape: shape{1, 0}}}, model.ProbeRefused},
		"not opened":      {[]order{{Verb: verbFill, Shape: shape{1, 1}}}, model.ProbeRefused},
		"opened twice":    {[]order{opening, opening}, model.ProbeRefused},
		"to connect":      {[]order{opening, {Verb: verbConnect, Shape: shape{1, 1}}}, model.ProbeRefused},
		"a negative size": {[]order{opening, {Verb: verbFill, Shape: shape{-1, 1}}}, model.ProbeRefused},
		"past its buffer": {[]order{opening, {Verb: verbCheck, Shape: shape{65, 1}}}, model.ProbeTransferError},
		"endless message": {[]order{opening, {Verb: verbPing, Seed: strings.Repeat("x", maxMessage)}}, model.ProbeUnreachable},
	} {
		listener := must(dial(t.Context(), address, token))
		var got model.ProbeOutcome
		for _, o := range test.orders {
			got = outcomeOf(listener.call(t.Context(), o))
		}
		listener.close(t.Context())
		if got != test.want {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}

	first := must(dial(t.Context(), address, token))
	defer first.close(t.Context())
	must(first.call(t.Context(), opening))
	// It dials only now, since a listener does not wait long for the first order.
	second := must(dial(t.Context(), address, token))
	defer second.close(t.Context())
	if got := outcomeOf(second.call(t.Context(), order{Verb: verbOpen, Shape: shape{1, 1}})); got != model.ProbeBusy {
		t.Errorf("a second round at once: %s", got)
	}
}

func TestListenerHasADeadlineOfItsOwn(t *testing.T) {
	t.Parallel()
	library := nixltest.NIXL(t)
	library.Write(testenv.State{"hang_at_start": true})
	expect(t, prober(nixltest.Sound(t)).Run(t.Context(), listen(t, library.Path, 300*time.Millisecond)), model.ProbeHung, "the listener's 300ms ran out")
}

func TestPeerTrustsNoListenerWithoutTheToken(t *testing.T) {
	t.Parallel()
	address, _ := once(t, func(conn net.Conn) {
		_, _ = io.WriteString(conn, banner)
		echo := tls.Server(conn, must(throwawayTLS()))
		_, _ = io.Copy(echo, echo)
	})
	if got := outcomeOf(dial(t.Context(), address, token)); got != model.ProbeRefused {
		t.Errorf("its own proof, sent back: %s", got)
	}
}

func TestListenersWordsStayText(t *testing.T) {
	t.Parallel()
	address, _ := once(t, func(conn net.Conn) {
		peer := must(admit(t.Context(), conn, must(throwawayTLS()), token))
		_ = peer.receive(new(order))
		_ = peer.send(reply{Failure: &failure{"ok", "\x1b[2J", []string{"\x1b[2J"}}})
	})
	r := prober(nixltest.Sound(t)).Run(t.Context(), Target{model.ProbeNIXL, address})
	expect(t, r, model.ProbeRefused)
	if strings.Contains(Text(r), "\x1b") {
		t.Errorf("got %q", Text(r))
	}
}

func TestStrangersAreSentNothing(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		says              string
		peer, sideChannel model.ProbeOutcome
		// mayGet is what a greeting sends before it finds out.
		mayGet int
	}{
		{"", model.ProbeUnreachable, model.ProbeUnreachable, 0},
		{"SSH-2.0\r\n", model.ProbeNotListener, model.ProbeNotSideChannel, 0},
		{"kvscope-probe/2\n", model.ProbeNotListener, model.ProbeNotSideChannel, 0},
		{signature + "\x01", model.ProbeNotListener, model.ProbeNotSideChannel, 11},
		{string(greeting) + "\x04\x19\x05READY\x0bSocket-Type\x00\x00\x00\x03PUB", model.ProbeNotListener, model.ProbeNotSideChannel, 64},
	} {
		meet := func(want model.ProbeOutcome, mayGet int, visit func(address string) model.ProbeOutcome) {
			var heard []byte
			address, wait := once(t, func(conn net.Conn) {
				_, _ = io.WriteString(conn, test.says)
				_ = conn.(*net.TCPConn).CloseWrite()
				heard, _ = io.ReadAll(conn)
			})
			got := visit(address)
			wait()
			if got != want || !bytes.HasPrefix(greeting[:mayGet], heard) {
				t.Errorf("%q: got %s, want %s; it was sent %q", test.says, got, want, heard)
			}
		}
		meet(test.peer, 0, func(address string) model.ProbeOutcome { return outcomeOf(dial(t.Context(), address, token)) })
		meet(test.sideChannel, test.mayGet, func(address string) model.ProbeOutcome { return outcomeOf(greet(t.Context(), address)) })
	}
}
