package watch

import (
	"context"
	"time"
)

// guard keeps a source to one reading at a time, so that one that hangs costs one goroutine.
// Only the Watcher's loop touches it.
type guard struct {
	// current is nil unless an errand is out.
	current *outing
}

type outing struct {
	began time.Time
	// cleanUp is set once the reading is no longer wanted.
	cleanUp func()
}

func (g *guard) busy() bool { return g.current != nil }

// stuck reports whether a reading has outlasted its deadline, as one does that waits in the kernel.
func (g *guard) stuck(now time.Time, timeout time.Duration) bool {
	return g.busy() && now.Sub(g.current.began) > timeout
}

// send makes the source busy until the errand is finished.
func (g *guard) send(now time.Time, run errand) errand {
	out := &outing{began: now}
	g.current = out
	return func(ctx context.Context) func() {
		finish := run(ctx)
		return func() {
			if g.current != out {
				go out.cleanUp()
				return
			}
			g.current = nil
			finish()
		}
	}
}

// abandon frees the source, and drops the outcome of a reading that is under way. cleanUp is
// called once that has returned, and not on the loop: closing a file can hang as reading it does.
func (g *guard) abandon(cleanUp func()) {
	if g.busy() {
		g.current.cleanUp, g.current = cleanUp, nil
		return
	}
	go cleanUp()
}
