package watch

import (
	"context"
	"log/slog"
	"testing"
	"time"

	"github.com/kvscope/kvscope/internal/discover"
	"github.com/kvscope/kvscope/internal/model"
)

// hangingReader gives one rank. Its Close says so, and then hangs until the test ends.
type hangingReader struct {
	t      *testing.T
	closed chan struct{}
}

func (hangingReader) Read(context.Context, []model.Worker) ([]model.RankState, *model.Failure) {
	return []model.RankState{{}}, nil
}

func (r hangingReader) Close() {
	r.closed <- struct{}{}
	<-r.t.Context().Done()
}

func TestSuccessorWithTheSamePIDHasReadersOfItsOwn(t *testing.T) {
	reader, e, now := hangingReader{t, make(chan struct{}, 2)}, foundTarget("e"), time.Now()
	options := &Options{Logger: slog.New(slog.DiscardHandler), Timeout: time.Second, StateReader: func(string) StateReader { return reader }}
	e.attach(discover.Server{Identity: model.Identity{PID: 7}, Start: 1}, options.Logger)
	late := e.beginState(now, options)
	equal(t, "a second reading waits", e.beginState(now.Add(time.Minute), options) == nil, true)
	equal(t, "reason", e.State.Down().Reason, model.ReasonTimeout)

	e.attach(discover.Server{Identity: model.Identity{PID: 7}, Start: 2}, options.Logger)
	next := e.beginState(now, options)
	if next == nil {
		t.Fatal("the successor waits for a reading of the process before")
	}
	equal(t, "readers closed while in use", len(reader.closed), 0)
	late(t.Context())()
	<-reader.closed
	equal(t, "up from the process before", e.State.Up(), false)
	next(t.Context())()
	equal(t, "up", e.State.Up(), true)

	e.detach(options.Logger) // it returns though Close does not
	<-reader.closed
}
