package logs

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"
	"time"

	"github.com/kvscope/kvscope/collectors/logs/builtin"
	"github.com/kvscope/kvscope/collectors/logs/classify"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/proc"
	"github.com/kvscope/kvscope/internal/proc/bufferpool"
)

const (
	// A writer may go on with a file that has been rotated, so that is kept open until it has been still for this long.
	replacedPatience = time.Minute
	// maxTails bounds the open files: stdout and stderr, each with a few rotated ones.
	maxTails = 8
	// readBytes is large enough that system calls cost little beside classifying.
	readBytes = 128 << 10
)

// readBuffers are shared, as few logs are read at the same moment.
var readBuffers bufferpool.Slot[[readBytes]byte]

// Options say where a Follower looks. All are optional.
type Options struct {
	// Path is the operator's log=: a file, or a container's or a pod's folder of logs.
	// Without it, the log is found through the process.
	Path string
	// Where the node's /proc, /var/log/pods, /var/log/containers and /var/lib/docker/containers are.
	ProcPath, PodsPath, ContainersPath, DockerPath string
	// Since is when kvscope started; by default, now. Nothing that a later process wrote is old.
	Since time.Time
	// Now, if set, stands in for time.Now.
	Now func() time.Time
	// Transcribe asks for the recognised lines in each batch.
	Transcribe bool
}

// Follower follows one engine's output through rotations and restarts. It is not safe for concurrent use.
type Follower struct {
	options    Options
	limits     limits
	classifier *classify.Classifier

	engine proc.Process
	// owner is the process whose start is being read; zero if none has been named for it.
	owner      int
	ownerStart uint64
	// located is set once places is right for the engine.
	located bool
	places  []place
	tails   []*tail
	// restarting is set while the files of the start before are read to their end.
	restarting bool
	// polled is set after the first Poll.
	polled bool
	// appearedLater is set if the file in Path was not there at the first Poll, so that none of it is old.
	appearedLater bool
}

// NewFollower returns a Follower that has opened nothing yet.
func NewFollower(options Options) *Follower {
	options.ProcPath = cmp.Or(options.ProcPath, "/proc")
	options.PodsPath = cmp.Or(options.PodsPath, "/var/log/pods")
	options.ContainersPath = cmp.Or(options.ContainersPath, "/var/log/containers")
	options.DockerPath = cmp.Or(options.DockerPath, "/var/lib/docker/containers")
	if options.Now == nil {
		options.Now = time.Now
	}
	if options.Since.IsZero() {
		options.Since = options.Now()
	}
	return &Follower{
		options: options, limits: defaultLimits, classifier: classify.New(builtin.Rules(), options.Transcribe),
		engine: proc.Process{Mount: options.ProcPath},
	}
}

// SetPatterns replaces the operator's patterns. It costs little when they have not changed.
func (f *Follower) SetPatterns(patterns []model.LogPattern) error {
	return f.classifier.SetPatterns(patterns)
}

// SetProcess names the engine's launcher: zero if it has gone or cannot be seen. Another PID is a
// restart, and so is another start, which tells a process from a later one with its PID.
func (f *Follower) SetProcess(pid int, start uint64) {
	if pid == f.engine.PID && (pid == 0 || start == f.ownerStart) {
		return
	}
	f.engine.PID = pid
	// Once the process has gone its number may become another's.
	f.places = slices.DeleteFunc(f.places, func(p place) bool { _, ofProcess := p.(descriptor); return ofProcess })
	if pid == 0 {
		return
	}
	f.restarting = f.restarting || f.owner != 0 && (f.owner != pid || f.ownerStart != start)
	f.owner, f.ownerStart = pid, start
	f.located = f.located && f.options.Path != ""
}

// Poll reads a bounded amount of what is new. The batch is valid even with a
// Failure, which says why some or all of the output cannot be read.
func (f *Follower) Poll(ctx context.Context, now time.Time) (model.LogBatch, *model.Failure) {
	f.classifier.SetTime(now)
	problem := f.locate()
	problem = cmp.Or(problem, f.reopen(now))
	if !f.polled {
		f.polled = true
		f.appearedLater = f.options.Path != "" && problem != nil && explainMissing(problem, "").Reason == model.ReasonNotFound
	}

	buffer := readBuffers.Take()
	defer readBuffers.Keep(buffer)
	caughtUp := true
	for _, t := range f.tails {
		if f.restarting && !t.replaced {
			continue
		}
		done, err := t.read(ctx, buffer[:], f.limits, now)
		problem = cmp.Or(problem, err)
		caughtUp = caughtUp && (done || err != nil && ctx.Err() == nil)
		// The file that took its place may go on with its last line.
		if !done && err == nil && t.replaced {
			break
		}
	}

	batch := f.conclude(caughtUp, now)
	if clockWasSet(f.options.Since, f.options.Now()) {
		classify.Redate(batch.Transcript, now)
	}
	switch {
	case problem == nil:
		return batch, nil
	case ctx.Err() != nil && errors.Is(problem, ctx.Err()):
		return batch, model.Failf(model.ReasonTimeout, "reading its log: %v", problem)
	default:
		return batch, explainMissing(problem, "it was moved or removed")
	}
}

// conclude closes the files that are done with, and returns the batch.
func (f *Follower) conclude(caughtUp bool, now time.Time) model.LogBatch {
	switch {
	case caughtUp && f.restarting:
		f.restarting = false
		f.drop(func(t *tail) bool { return t.replaced })
		return f.classifier.Restart()
	case caughtUp && f.gone():
		for _, t := range f.tails {
			t.stream.End()
		}
		return f.classifier.End()
	default:
		f.drop(func(t *tail) bool { return t.replaced && now.Sub(t.grew) >= replacedPatience })
		return f.classifier.Flush(now)
	}
}

func (f *Follower) gone() bool { return f.owner != 0 && f.engine.PID == 0 }

// Close closes the files. What has not been polled is lost.
func (f *Follower) Close() {
	f.drop(func(*tail) bool { return true })
}

func (f *Follower) drop(chosen func(*tail) bool) {
	var dropped []*tail
	f.tails = slices.DeleteFunc(f.tails, func(t *tail) bool {
		if chosen(t) {
			dropped = append(dropped, t)
		}
		return chosen(t)
	})
	for _, t := range dropped {
		if !slices.ContainsFunc(f.tails, func(kept *tail) bool { return kept.stream == t.stream }) {
			t.stream.End()
		}
		t.file.Close()
	}
}

// locate finds the places of the engine's output, unless they are known.
func (f *Follower) locate() error {
	var found []place
	var err error
	switch {
	case f.located || f.options.Path == "" && f.engine.PID == 0 && len(f.tails) > 0:
		return nil
	case f.options.Path != "":
		var named place
		named, err = f.options.locateNamed(f.engine, !f.polled)
		if err != nil {
			return err
		}
		found = []place{named}
	case f.engine.PID == 0:
		return model.Failf(model.ReasonNoLog, "its process is not visible: pass pid= or log=FILE")
	default:
		found, err = f.options.locateOutputs(f.engine)
	}
	// A container's folder knows which start was read last.
	for i, p := range found {
		if at := slices.IndexFunc(f.places, func(known place) bool { return sameFolder(known, p) }); at >= 0 {
			found[i] = f.places[at]
		}
	}
	f.places, f.located = found, err == nil
	return err
}

func sameFolder(a, b place) bool {
	first, isFolder := a.(*containerFolder)
	second, alsoFolder := b.(*containerFolder)
	return isFolder && alsoFolder && first.path == second.path
}

// reopen finds out which files are at the places now, and begins to follow the new ones.
func (f *Follower) reopen(now time.Time) (problem error) {
	var current []*tail
	for _, p := range f.places {
		t, err := f.tailAt(p, now)
		if err == nil {
			current = append(current, t)
			continue
		}
		// A file is missing for a moment while it is rotated, and a descriptor once its process ends.
		at := slices.IndexFunc(f.tails, func(t *tail) bool { return t.isAt(p) })
		if at >= 0 {
			current = append(current, f.tails[at])
		}
		if at < 0 || !errors.Is(err, os.ErrNotExist) || now.Sub(f.tails[at].grew) >= replacedPatience && !f.gone() {
			problem = cmp.Or(problem, err)
			f.located = f.located && f.options.Path != ""
		}
	}
	if f.engine.PID != 0 || len(current) > 0 {
		for _, t := range f.tails {
			t.replaced = !slices.Contains(current, t)
		}
	}
	if len(f.tails) > maxTails {
		oldest := f.tails[0]
		f.drop(func(t *tail) bool { return t == oldest })
		f.classifier.Skipped().Evicted++
	}
	return problem
}

// tailAt returns the tail of the file that is at a place now, which it makes if the file is new.
func (f *Follower) tailAt(p place, now time.Time) (*tail, error) {
	// Reopening takes a dozen system calls, which one stat spares a descriptor that has not moved.
	if d, isDescriptor := p.(descriptor); isDescriptor {
		info, _ := os.Stat(d.Path())
		if t := f.tailOf(info); t != nil && !t.replaced {
			t.foundAt(p)
			return t, nil
		}
	}
	o, err := p.open()
	if err != nil {
		return nil, err
	}
	info, err := o.file.Stat()
	if err != nil {
		o.file.Close()
		return nil, err
	}
	if t := f.tailOf(info); t != nil {
		o.file.Close()
		t.foundAt(p)
		return t, nil
	}

	t := &tail{places: [2]place{p}, file: o.file, info: info, stream: f.classifier.NewStream(), skipped: f.classifier.Skipped(), grew: now}
	before := slices.IndexFunc(f.tails, func(t *tail) bool { return t.isAt(p) })
	switch {
	case o.restarted:
		if !f.restarting {
			f.restarting, f.owner = true, 0
		}
	case before >= 0:
		t.stream = f.tails[before].stream
	case !f.appearedLater:
		f.markOld(t, o)
	}
	f.tails = append(f.tails, t)
	return t, nil
}

func (f *Follower) tailOf(info fs.FileInfo) *tail {
	for _, t := range f.tails {
		if os.SameFile(t.info, info) {
			return t
		}
	}
	return nil
}
