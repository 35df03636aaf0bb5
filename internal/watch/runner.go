package watch

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/kvscope/kvscope/internal/model"
)

// stuckGrace is how long after its deadline a read may take to return before it counts as stuck.
const stuckGrace = time.Second

var (
	errNotRead = model.Failf(model.ReasonStarting, "it has not been read yet")
	errNotSeen = model.Failf(model.ReasonNoProcess, "its process is not seen on this node: if it runs here, share the host's PID namespace, or give pid= with --engine")
	errStuck   = model.Failf(model.ReasonTimeout, "reading it does not end: a process, a driver or a filesystem may be stuck in the kernel")
)

// runner reads all the sources of one subject: the node, or one server. Only the Watcher's loop touches it.
type runner[S any] struct {
	env     *Env
	subject S
	tasks   []*task[S]

	// These are by source. A status is nil while its source is up.
	statuses map[string]*model.Failure
	costs    map[string]model.Cost
	extra    model.Extra
	// logged are the statuses as the log last told them.
	logged map[string]*model.Failure
}

// task is one source of one subject.
type task[S any] struct {
	About
	// open and keep are the source's, with the type of its value hidden.
	open func(*Env) Reader[S, any]
	keep func(got model.Reading[any])
	// mayRest is the source's Rests.
	mayRest func(S) bool

	// reader is nil until the first read, and after a release.
	reader *openReader[S]
	// due is when the next read may begin.
	due time.Time
	// wasUp is set once a read has succeeded.
	wasUp bool
}

type openReader[S any] struct {
	Reader[S, any]
	// began is zero unless a read is under way. It goes by the machine's clock, as the deadline does.
	began time.Time
	// reading lets Close wait for that read.
	reading sync.WaitGroup
}

// sourceOf is a Source whose subject is S.
type sourceOf[S any] interface{ newTask(*runner[S]) *task[S] }

func newRunner[S any](env *Env, subject S) *runner[S] {
	r := &runner[S]{env: env, subject: subject, statuses: map[string]*model.Failure{}, costs: map[string]model.Cost{}}
	for _, source := range env.Sources {
		if ours, ok := source.(sourceOf[S]); ok {
			t := ours.newTask(r)
			r.skip(t, errNotRead)
			r.tasks = append(r.tasks, t)
		}
	}
	return r
}

//nolint:unused // newRunner calls it through sourceOf, and the linter does not follow a generic interface.
func (s SourceOf[S, T]) newTask(r *runner[S]) *task[S] {
	keep := func(got model.Reading[any]) {
		typed := model.Typed[T](got)
		if s.Keep != nil {
			s.Keep(&r.subject, typed)
		} else {
			r.keepExtra(s.Name, got)
		}
		if s.Parts != nil {
			maps.Copy(r.statuses, s.Parts(typed))
		} else {
			r.statuses[s.Name] = got.Failure
		}
	}
	mayRest := func(subject S) bool { return s.Rests != nil && s.Rests(subject) }
	return &task[S]{About: s.About, open: s.open, keep: keep, mayRest: mayRest}
}

// keepExtra makes a new map, since rounds and readers still hold the old one.
func (r *runner[S]) keepExtra(name string, got model.Reading[any]) {
	reading := r.extra[name]
	reading.Update(got)
	extra := model.Extra{}
	maps.Copy(extra, r.extra)
	extra[name] = reading
	r.extra = extra
}

// read does the slow part of reading a source, on a goroutine of its own.
// The Watcher's loop then calls finish, so that only that loop touches a runner.
type read func(context.Context) (finish func())

// begin returns nil if no read of the source is due. subject is a copy, and inSight says whether its process is.
func (r *runner[S]) begin(t *task[S], subject S, inSight bool, now time.Time) read {
	switch {
	case r.env.isOff(t.About):
		r.skip(t, model.Failf(model.ReasonDisabled, "the %s collector is turned off", t.switchName()))
		return nil
	case !inSight && !t.WithoutProcess:
		r.skip(t, errNotSeen)
		return nil
	case now.Before(t.due):
		return nil
	case t.reader == nil:
		t.reader = &openReader[S]{Reader: t.open(r.env)}
	case !t.reader.began.IsZero():
		// A read that waits in the kernel ignores its deadline. Asking again would cost a thread each round.
		if taken := time.Since(t.reader.began); taken > r.env.Timeout+stuckGrace {
			t.keep(model.Reading[any]{Failure: errStuck})
			r.costs[t.Name] = model.Cost{Duration: taken}
		}
		return nil
	}

	reader := t.reader
	reader.began = time.Now()
	reader.reading.Add(1)
	return func(ctx context.Context) func() {
		defer reader.reading.Done()
		began := time.Now()
		value, failure := reader.Read(ctx, subject)
		cost := model.Cost{Duration: time.Since(began), Success: failure == nil}
		return func() {
			if t.reader != reader {
				return // the outcome is of a process that has gone
			}
			reader.began, r.costs[t.Name] = time.Time{}, cost
			if failure == nil {
				t.wasUp, t.due = true, now.Add(t.Every)
			}
			t.keep(model.Reading[any]{Value: value, Time: now, Failure: failure})
		}
	}
}

// skip says why a source is not read.
func (r *runner[S]) skip(t *task[S], why *model.Failure) {
	t.keep(model.Reading[any]{Failure: why})
	delete(r.costs, t.Name)
}

// release lets go of the reader, and drops the outcome of a read that is under way. The reader is closed once that
// read has returned, and not on the loop: closing a file can hang as reading it does. closed says when.
func (t *task[S]) release() (closed <-chan struct{}) {
	reader, done := t.reader, make(chan struct{})
	t.reader, t.due = nil, time.Time{}
	go func() {
		defer close(done)
		if reader != nil && reader.Close != nil {
			reader.reading.Wait()
			reader.Close()
		}
	}()
	return done
}

// logChanges logs each source that has come up, or is down for a new reason.
func (r *runner[S]) logChanges(logger *slog.Logger, owner ...any) {
	for _, name := range slices.Sorted(maps.Keys(r.statuses)) {
		last, known := r.logged[name]
		if !known {
			last = errNotRead
		}
		failure := r.statuses[name]
		// An engine that is only named by its URL has no process here, and that is no news.
		if reasonOf(failure) == reasonOf(last) || reasonOf(failure) == model.ReasonDisabled || failure == errNotSeen || failure == errNotRead {
			continue
		}
		logger := logger.With("source", name).With(owner...)
		if failure == nil {
			logger.Info("Reading a source")
			continue
		}
		if i := slices.IndexFunc(r.tasks, func(t *task[S]) bool { return t.Name == name && t.Effect != "" }); i >= 0 {
			logger = logger.With("effect", r.tasks[i].Effect)
		}
		level := slog.LevelWarn
		if slices.Contains(model.ExpectedReasons, failure.Reason) {
			level = slog.LevelInfo
		}
		logger.Log(context.Background(), level, "Cannot read a source", "reason", failure.Reason, "err", failure)
	}
	r.logged = maps.Clone(r.statuses)
}

func reasonOf(failure *model.Failure) model.Reason {
	if failure == nil {
		return ""
	}
	return failure.Reason
}
