package recording

import (
	"reflect"
	"strings"
	"time"

	"github.com/kvscope/kvscope/internal/model"
)

// These are the fields of the model that are saved as lines of JSON. A source that
// keeps its reading in a model.Extra needs no row: its file is named after it.
var (
	serverFields = fields[model.Server]{
		"sockets.jsonl": fieldOf("socket table", func(s *model.Server) *model.Reading[model.Sockets] { return &s.Sockets }),
		"host.jsonl":    fieldOf("devices and limits", func(s *model.Server) *model.Reading[model.Host] { return &s.Host }),
		"trace.jsonl":   fieldOf("traces", func(s *model.Server) *model.Reading[[]model.Trace] { return &s.Trace }),
		"network.jsonl": fieldOf("network", func(s *model.Server) *model.Reading[model.Network] { return &s.Network }),
	}
	nodeFields = fields[model.Node]{
		"gpus.jsonl": fieldOf("GPUs", func(n *model.Node) *model.Reading[[]model.GPU] { return &n.GPUs }),
		"rdma.jsonl": fieldOf("RDMA ports", func(n *model.Node) *model.Reading[[]model.RDMAPort] { return &n.Ports }),
	}
)

// fields are by the name of their file.
type fields[S any] map[string]field[S]

type field[S any] struct {
	// what is for messages.
	what      string
	valueType reflect.Type
	get       func(*S) model.Reading[any]
	set       func(*S, model.Reading[any])
}

func fieldOf[S, T any](what string, in func(*S) *model.Reading[T]) field[S] {
	get := func(subject *S) model.Reading[any] {
		reading := in(subject)
		return model.Reading[any]{Value: reading.Value, Time: reading.Time, Failure: reading.Failure}
	}
	set := func(subject *S, reading model.Reading[any]) { *in(subject) = model.Typed[T](reading) }
	return field[S]{what, reflect.TypeFor[T](), get, set}
}

// readings returns all that is saved of a subject, by file.
func (f fields[S]) readings(subject *S, extra model.Extra) map[string]model.Reading[any] {
	readings := map[string]model.Reading[any]{}
	for source, reading := range extra {
		readings[source+jsonlSuffix] = reading
	}
	for file, field := range f {
		readings[file] = field.get(subject)
	}
	return readings
}

// valueType returns nil for a file of no known source.
func (f fields[S]) valueType(file string, extra map[string]reflect.Type) reflect.Type {
	source, isJSONL := strings.CutSuffix(file, jsonlSuffix)
	if field, known := f[file]; known || !isJSONL {
		return field.valueType
	}
	return extra[source]
}

// fill sets the subject's fields as they stood at a time, and returns the readings of the other files.
func (f fields[S]) fill(subject *S, files map[string]jsonFile, now time.Time) model.Extra {
	for name, field := range f {
		field.set(subject, files[name].at(now, field.what))
	}
	extra := model.Extra{}
	for name, file := range files {
		if _, isField := f[name]; !isField {
			extra[strings.TrimSuffix(name, jsonlSuffix)] = file.at(now, name)
		}
	}
	return extra
}
