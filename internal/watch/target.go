package watch

import (
	"maps"
	"slices"
	"time"

	"github.com/kvscope/kvscope/internal/discover"
	"github.com/kvscope/kvscope/internal/model"
)

// partingRounds is how long a server is kept after its process has ended.
// The reason for a crash is in the log's last lines, which may be written after it.
const partingRounds = 2

var errEnded = model.Failf(model.ReasonNoProcess, "its process has ended")

// target is one server under watch. Only the Watcher's loop touches it.
type target struct {
	*runner[Server]
	// Server is the runner's subject.
	*Server
	// parted counts the rounds since a found server's process ended.
	parted int
}

// newTarget takes a nil spec for a server that only discovery knows.
func newTarget(env *Env, name string, spec *Spec) *target {
	server := Server{Spec: spec}
	server.Name = name
	if spec != nil {
		server.Role, server.Pool, server.Address = spec.Role, spec.Pool, spec.Address()
	}
	r := newRunner(env, server)
	return &target{runner: r, Server: &r.subject}
}

// attach takes what discovery knows of the target's process.
func (t *target) attach(process discover.Server) {
	logger := t.env.Logger
	if problem := process.PodProblem; problem != nil && (t.Process.PodProblem == nil || problem.Error() != t.Process.PodProblem.Error()) {
		logger.Warn("An annotation of an engine's pod is ignored", "engine", t.Name, "err", problem)
	}
	if process.PID != t.Process.PID || process.Start != t.Process.Start {
		logger.Info("Found an engine", "engine", t.Name, "pid", process.PID)
		if process.Command != nil && process.Command.Problem != nil {
			logger.Warn("Some of an engine's settings are unknown", "engine", t.Name, "err", process.Command.Problem)
		}
		t.forgetProcess()
	}
	if t.Spec == nil && process.Endpoint != t.Process.Endpoint {
		t.Address = process.Address
	}
	t.parted, t.Pod, t.Job = 0, process.Pod, process.Job
	t.Process, t.PID, t.Workers, t.Settings = process, process.PID, process.Workers, process.Settings
}

// forgetProcess drops the readers and the readings of the process before, so that its successor inherits neither.
func (t *target) forgetProcess() {
	before, extraBefore := t.Server.Server, t.extra
	t.Server.Server, t.extra = model.Server{Identity: before.Identity, Log: before.Log}, nil
	for _, task := range t.tasks {
		if !task.OutlivesProcess {
			task.release()
			t.skip(task, errNotRead)
		} else if reading, kept := extraBefore[task.Name]; kept {
			t.keepExtra(task.Name, reading)
		}
	}
	// A named server is whatever answers at its URL, and its last metrics give its engines their names.
	if t.Spec != nil {
		t.Metrics = before.Metrics
	} else {
		t.Version = ""
	}
}

// detach notes that the process has gone. Its settings and last readings stay, so that a
// named engine keeps its pool and its ranks' names until it is back.
func (t *target) detach() {
	if t.PID != 0 {
		t.env.Logger.Info("An engine has left", "engine", t.Name, "pid", t.PID)
		for _, task := range t.tasks {
			if !task.OutlivesProcess {
				task.release()
			}
		}
	}
	t.Process, t.PID, t.Workers = discover.Server{}, 0, nil
}

// part counts a round in which a found server is no longer there, and reports whether it is kept for that round.
func (t *target) part() (kept bool) {
	t.parted++
	t.Process.Failure = errEnded
	followed := slices.ContainsFunc(t.tasks, func(task *task[Server]) bool { return task.OutlivesProcess && task.wasUp })
	return followed && t.parted <= partingRounds
}

// close lets go of all readers.
func (t *target) close() {
	for _, task := range t.tasks {
		task.release()
	}
}

// unproven reports whether the target may be no engine at all.
func (t *target) unproven() bool {
	return t.Spec == nil && t.Process.Tentative && t.Metrics.Time.IsZero()
}

// copyAt returns the server as it stands, for use outside the loop.
func (t *target) copyAt(now time.Time) Server {
	server := *t.Server
	server.Time, server.Extra, server.Costs = now, t.extra, maps.Clone(t.costs)
	return server
}
