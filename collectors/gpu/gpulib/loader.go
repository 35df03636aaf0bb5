package gpulib

import (
	"context"
	"time"

	"github.com/kvscope/kvscope/internal/model"
)

const (
	// retryRounds is how many readings pass between attempts to load.
	retryRounds = 6
	// retryPatience keeps an attempt that will probably fail again from holding up a reading.
	retryPatience = 100 * time.Millisecond
	// closePatience keeps a library that hangs as it unloads from holding up the end of kvscope.
	closePatience = 2 * time.Second
)

// Loader keeps a library loaded, and tries again now and then while it is not.
// It is not safe for concurrent use.
type Loader struct {
	// Name is the library's, for messages.
	Name string
	// Interval is the time between readings.
	Interval time.Duration
	// Load and Unload may hang. Unload follows each Load that succeeded.
	Load   func() *model.Failure
	Unload func()

	attempt    Call[*model.Failure]
	failure    *model.Failure
	next       time.Time
	up, loaded bool
}

// Ensure returns nil if the library may be called.
func (l *Loader) Ensure(ctx context.Context) *model.Failure {
	if l.up {
		return nil
	}
	if l.attempt.running == nil {
		if time.Now().Before(l.next) {
			return l.failure
		}
		l.attempt.start(l.reload)
	}
	if l.failure == nil {
		l.failure = model.Failf(model.ReasonTimeout, "%s has not finished starting", l.Name)
	} else {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, retryPatience)
		defer cancel()
	}
	failure, done := l.attempt.wait(ctx)
	if done {
		l.up, l.failure, l.next = failure == nil, failure, time.Now().Add(retryRounds*l.Interval)
	}
	return l.failure
}

// Loading reports whether Load may still be running. It is for use before Close.
func (l *Loader) Loading() bool { return l.attempt.Busy() }

// Lost makes a later Ensure load the library anew. No call into it may be running.
func (l *Loader) Lost(why *model.Failure) { l.up, l.failure = false, why }

// Close unloads the library, unless that hangs. A later Ensure loads it at once. No call into it may be running.
func (l *Loader) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), closePatience)
	defer cancel()
	l.up, l.failure, l.next = false, nil, time.Time{}
	_, _ = l.attempt.Do(ctx, func() *model.Failure {
		l.unload()
		return nil
	})
}

func (l *Loader) reload() *model.Failure {
	l.unload()
	failure := l.Load()
	l.loaded = failure == nil
	return failure
}

func (l *Loader) unload() {
	if l.loaded {
		l.loaded = false
		l.Unload()
	}
}
