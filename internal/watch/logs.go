package watch

import (
	"context"
	"time"

	"github.com/kvscope/kvscope/collectors/logs"
	"github.com/kvscope/kvscope/internal/model"
)

// LogOptions say where logs are looked for, and what in them.
type LogOptions struct {
	Off bool
	// VarLogPath and DockerPath are the node's /var/log and /var/lib/docker.
	VarLogPath, DockerPath string
	// Patterns, if set, returns the operator's, which may change.
	Patterns func() []model.LogPattern
}

var errLogNotRead = model.Failf(model.ReasonStarting, "its log has not been read yet")

// logSource is a target's follower.
type logSource struct {
	guard
	follower *logs.Follower
	// wasRead is set once the log has been found.
	wasRead bool
}

func (s *logSource) release() {
	if s.follower != nil {
		s.abandon(s.follower.Close)
	}
	*s = logSource{}
}

// beginLog returns nil if no reading is due.
func (t *target) beginLog(now, since time.Time, options *Options) errand {
	fail := func(failure *model.Failure) {
		t.logFailure(options.Logger, "Cannot read an engine's log, so failures come without their cause", t.Log.Failure, failure)
		t.Log.Failure = failure
	}
	source := &t.log
	switch {
	case options.Logs.Off:
		t.Log.Failure = errTurnedOff(model.SourceLogs)
		return nil
	case source.stuck(now, options.Timeout):
		fail(model.Failf(model.ReasonTimeout, "reading its log does not end: its filesystem may hang"))
		return nil
	case source.busy():
		return nil
	case source.follower == nil:
		source.follower = logs.NewFollower(t.followerOptions(since, options))
	}

	follower, pid, start := source.follower, t.process.PID, t.process.Start
	var patterns []model.LogPattern
	if options.Logs.Patterns != nil {
		patterns = options.Logs.Patterns()
	}
	return source.send(now, func(ctx context.Context) func() {
		follower.SetProcess(pid, start)
		_ = follower.SetPatterns(patterns) // the config file has checked them
		batch, failure := follower.Poll(ctx, now)
		return func() {
			source.wasRead = source.wasRead || failure == nil
			if failure != nil {
				fail(failure)
			} else if !t.Log.Up() {
				options.Logger.Info("Following an engine's log", "engine", t.Name)
			}
			t.Log = model.Reading[[]model.LogBatch]{Value: append(t.Log.Value, batch), Time: now, Failure: failure}
		}
	})
}

func (t *target) followerOptions(since time.Time, options *Options) logs.Options {
	follow := logs.Options{ProcPath: options.ProcPath, Since: since, Now: options.Now, Transcribe: options.KeepPages}
	if t.spec != nil {
		follow.Path = t.spec.Log
	}
	if root := options.Logs.VarLogPath; root != "" {
		follow.PodsPath, follow.ContainersPath = root+"/pods", root+"/containers"
	}
	if root := options.Logs.DockerPath; root != "" {
		follow.DockerPath = root + "/containers"
	}
	return follow
}
