package watch

import (
	"cmp"
	"context"
	"reflect"
	"time"

	"github.com/kvscope/kvscope/internal/metrics"
	"github.com/kvscope/kvscope/internal/model"
)

// Source is something that kvscope reads: a ServerSource or a NodeSource.
type Source interface{ Describe() Description }

// ServerSource reads a T of each server.
type ServerSource[T any] = SourceOf[Server, T]

// NodeSource reads a T of the node.
type NodeSource[T any] = SourceOf[Node, T]

// About names a source, and says when it is read.
type About struct {
	// Name is the source's label in /metrics, and its name in JSON, in the log and in a recording.
	Name string
	// Help is the text of the flag --[no-]collector.NAME. Without it the source has no such flag.
	Help string
	// Switch, if set, is the name of another source, whose flag turns this one off too.
	Switch string
	// Effect says, for the log, what is lost while the source is down.
	Effect string
	// Every is how long a value is kept before it is read again. Zero means each round, which is also how often a failed read is retried.
	Every time.Duration
	// WithoutProcess is set to read a server even while its process is not in sight.
	WithoutProcess bool
	// OutlivesProcess keeps a server's reader through restarts, and for a few rounds after the server has ended.
	OutlivesProcess bool
	// Start, if set, prepares what all readers share, before the first round. stop is called after the last.
	Start func(*Env) (stop func())
	// Metrics are those that Export gives, for the manual.
	Metrics []*metrics.Metric
}

// SourceOf reads a T of a subject S. It needs only a Name, and Read or Open.
type SourceOf[S Server | Node, T any] struct {
	About
	// Read is for a source that remembers nothing between reads. It is called as a Reader's is.
	Read func(ctx context.Context, env *Env, subject S) (T, *model.Failure)
	// Open is for one that does. A server gets a new reader with each new process. It must not block.
	Open func(*Env) Reader[S, T]
	// Rests, if set, reports whether the source may be left out of some rounds while all is calm. pace.go has the rule.
	Rests func(subject S) bool
	// Export turns a value into samples of Metrics.
	Export func(value T, add metrics.Add)

	// Keep puts the outcome of a read into a field of the model. Without it, the reading goes to the subject's Extra
	// and into recordings as JSON, and Export is called. An outcome with no Time says why nothing was read.
	Keep func(subject *S, got model.Reading[T])
	// Parts, if set, gives the statuses of a source that is made of several, which are shown in place of its own.
	Parts func(got model.Reading[T]) map[string]*model.Failure
}

// Reader reads one subject. Its functions run beside the Watcher's loop, one call at a time, and may block.
type Reader[S, T any] struct {
	// Read is given a copy of what is known of the subject, and must not write through it. It should return when ctx ends.
	Read func(ctx context.Context, subject S) (T, *model.Failure)
	// Close may be nil.
	Close func()
}

// Env is what every reader is told of the run.
type Env struct {
	Options
	// Started is when the Watcher was made.
	Started time.Time
}

func (e *Env) isOff(source About) bool { return e.Off[source.switchName()] }

func (a About) switchName() string { return cmp.Or(a.Switch, a.Name) }

// open hides the type of the reader's value.
//
//nolint:unused // newTask calls it.
func (s SourceOf[S, T]) open(env *Env) Reader[S, any] {
	if s.Open == nil {
		return Reader[S, any]{Read: func(ctx context.Context, subject S) (any, *model.Failure) { return s.Read(ctx, env, subject) }}
	}
	reader := s.Open(env)
	return Reader[S, any]{Close: reader.Close, Read: func(ctx context.Context, subject S) (any, *model.Failure) { return reader.Read(ctx, subject) }}
}

// Description is a source without its types, for the flags, the outputs and the manual.
type Description struct {
	About
	// valueType is nil for a source that keeps its readings in a field of the model.
	valueType reflect.Type
	export    func(any, metrics.Add)
}

// Describe implements Source.
func (s SourceOf[S, T]) Describe() Description {
	d := Description{About: s.About}
	if s.Keep == nil {
		d.valueType = reflect.TypeFor[T]()
	}
	if s.Export != nil {
		d.export = func(value any, add metrics.Add) { s.Export(value.(T), add) }
	}
	return d
}

// Sources are read in their order.
type Sources []Source

// Exports returns how the sources export series of their own.
func (all Sources) Exports() metrics.Exports {
	exports := metrics.Exports{}
	for _, source := range all {
		if d := source.Describe(); d.export != nil {
			exports[d.Name] = d.export
		}
	}
	return exports
}

// ExtraTypes returns the type of each value that is kept in a model.Extra, by the name of its source.
func (all Sources) ExtraTypes() map[string]reflect.Type {
	types := map[string]reflect.Type{}
	for _, source := range all {
		if d := source.Describe(); d.valueType != nil {
			types[d.Name] = d.valueType
		}
	}
	return types
}
