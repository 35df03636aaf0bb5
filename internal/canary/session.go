package canary

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"time"

	"github.com/kvscope/kvscope/internal/model"
)

// A session is the listener's banner, TLS 1.3, the peer's proof of the token, the listener's,
// and then orders. The listener speaks first so that a peer aimed at the wrong port sends
// nothing: to vLLM's side channel, almost any bytes are a fatal message.
const banner = "kvscope-probe/1\n"

// greetingWait bounds all that comes before the first order, and a side channel's greeting.
const greetingWait = 10 * time.Second

const (
	rolePeer     = "peer"
	roleListener = "listener"
)

// remote is the agent of a listener.
type remote struct{ wire *wire }

// connect returns a connection that fails once ctx or greetingWait ends, until release is called.
func connect(ctx context.Context, address string) (conn net.Conn, release func(), err error) {
	ctx, cancel := context.WithTimeout(ctx, greetingWait)
	conn, err = new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		cancel()
		return nil, nil, asFailure(err, model.ProbeUnreachable)
	}
	stop := interrupt(ctx, conn)
	return conn, func() { stop(); cancel() }, nil
}

func dial(ctx context.Context, address string, token Token) (*remote, error) {
	conn, release, err := connect(ctx, address)
	if err != nil {
		return nil, err
	}
	defer release()
	secure, err := join(conn, token)
	if err != nil {
		conn.Close()
		return nil, asFailure(err, model.ProbeUnreachable)
	}
	return &remote{newWire(secure)}, nil
}

// silent is the failure of a port that does not speak first.
func silent(err error) error {
	return failf(model.ProbeUnreachable, "it took the connection, but did not greet, so nothing was sent: %v", err)
}

func join(conn net.Conn, token Token) (net.Conn, error) {
	// A byte at a time, since a stranger may say less than a banner and then wait.
	got := make([]byte, 1)
	for i := range len(banner) {
		_, err := io.ReadFull(conn, got)
		switch {
		case err != nil:
			return nil, silent(err)
		case i == 0 && got[0] == signature[0]:
			return nil, failf(model.ProbeNotListener, "it greets like ZeroMQ, so it may be an engine's side channel; nothing was sent")
		case got[0] != banner[i]:
			return nil, failf(model.ProbeNotListener, "its greeting is another's; nothing was sent")
		}
	}
	// The certificate is a throwaway. The proofs of the token, which are bound to this session, authenticate both ends.
	secure := tls.Client(conn, &tls.Config{InsecureSkipVerify: true, MinVersion: tls.VersionTLS13})
	if err := secure.Handshake(); err != nil {
		return nil, err
	}
	if err := token.prove(secure, rolePeer); err != nil {
		return nil, err
	}
	proven, err := token.verify(secure, roleListener)
	if err == nil && !proven {
		err = failf(model.ProbeRefused, "the listener has another token")
	}
	return secure, err
}

func admit(ctx context.Context, conn net.Conn, config *tls.Config, token Token) (*wire, error) {
	ctx, cancel := context.WithTimeout(ctx, greetingWait)
	defer cancel()
	defer interrupt(ctx, conn)()
	if _, err := io.WriteString(conn, banner); err != nil {
		return nil, err
	}
	secure := tls.Server(conn, config)
	proven, err := token.verify(secure, rolePeer)
	if err != nil {
		return nil, err
	}
	if !proven {
		// A stranger gets nothing to test guesses against.
		_, _ = secure.Write(make([]byte, sha256.Size))
		return nil, errors.New("wrong token")
	}
	return newWire(secure), token.prove(secure, roleListener)
}

func throwawayTLS() (*tls.Config, error) {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	certificate, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, public, private)
	return &tls.Config{
		Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: private}},
		MinVersion:   tls.VersionTLS13, SessionTicketsDisabled: true,
	}, err
}

func (r *remote) call(ctx context.Context, o order) (reply, error) {
	answer, err := r.wire.ask(ctx, o)
	if err != nil {
		if _, hung := errors.AsType[*failure](err); !hung {
			err = failf(model.ProbeUnreachable, "the connection to the listener broke: %v", err)
		}
		return answer, err
	}
	if answer.Failure == nil {
		return answer, nil
	}
	// The outcome becomes a label's value, so a listener must not invent one.
	if _, known := answer.Failure.Outcome.Failure(); !known {
		answer.Failure.Outcome = model.ProbeRefused
	}
	return answer, answer.Failure
}

func (r *remote) close(context.Context) { _ = r.wire.Close() }
