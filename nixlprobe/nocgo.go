//go:build !cgo

package nixlprobe

import (
	"context"
	"time"
)

// Available says whether this build can load NIXL.
const Available = false

// Without cgo there is no way to get one of these.
type (
	Library struct{}
	Agent   struct{}
	Peer    struct{}
)

// Open returns [ErrNoCgo].
func Open(string) (*Library, error) { return nil, ErrNoCgo }

func (*Library) NewAgent(Config) (*Agent, error)      { return nil, ErrNoCgo }
func (*Agent) Close() error                           { return ErrNoCgo }
func (*Agent) ReadAt([]byte, int64) (int, error)      { return 0, ErrNoCgo }
func (*Agent) WriteAt([]byte, int64) (int, error)     { return 0, ErrNoCgo }
func (*Agent) Endpoint() (Endpoint, error)            { return Endpoint{}, ErrNoCgo }
func (*Agent) Notifications() ([]Notification, error) { return nil, ErrNoCgo }
func (*Agent) Connect(Endpoint) (*Peer, error)        { return nil, ErrNoCgo }

func (*Peer) Transfer(context.Context, Operation, []Segment, string) (time.Duration, error) {
	return 0, ErrNoCgo
}
