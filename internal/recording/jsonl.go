package recording

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"reflect"
	"slices"
	"time"

	"github.com/kvscope/kvscope/internal/model"
)

// This file writes and reads the .jsonl files, which have a line for each round.

const (
	// maxJSONBytes bounds the values of all these files, which take about as much memory.
	maxJSONBytes = 1 << 30
	// maxCommas bounds the values on one line: a list's entry may take a few bytes of text, and hundreds of memory.
	maxCommas = 250_000
	// entryBytes is the memory that a line takes besides its value.
	entryBytes = 72
)

// jsonLine has neither value nor failure if nothing has changed.
type jsonLine struct {
	Millis int64 `json:"unix_ms"`
	// Age is how long before that the value was read, if it is late or is not read each round.
	Age     int64           `json:"age_ms,omitempty"`
	Value   json.RawMessage `json:"value,omitempty"`
	Failure *model.Failure  `json:"failure,omitempty"`
}

// failure returns the line's, fit to be shown.
func (l jsonLine) failure() *model.Failure {
	return model.Failf(model.Reason(model.CleanLabel(string(l.Failure.Reason))), "%s", l.Failure.Detail)
}

// Readings saves a server's sources as they stood in a round, all but its metrics, state and log.
func (w *Writer) Readings(server model.Server, at time.Time) (err error) {
	for file, reading := range serverFields.readings(&server, server.Extra) {
		if reading.Up() {
			w.readings++
		}
		err = errors.Join(err, w.appendJSON(filepath.Join(folderName(server.Name), file), reading, at))
	}
	return err
}

// Node saves the node's sources as they stood in a round.
func (w *Writer) Node(node model.Node, at time.Time) (err error) {
	for file, reading := range nodeFields.readings(&node, node.Extra) {
		err = errors.Join(err, w.appendJSON(filepath.Join(nodeFolder, file), reading, at))
	}
	return err
}

// lastLine is the latest line of a file in full, whatever was left out of it.
type lastLine struct {
	jsonLine
	readAt time.Time
	// repeat asks for the next line to be written in full, too.
	repeat bool
}

// appendJSON begins a file only once its source has a value.
func (w *Writer) appendJSON(name string, reading model.Reading[any], at time.Time) (err error) {
	last, begun := w.lastLines[name]
	if !begun && !reading.Up() {
		return nil
	}
	line := jsonLine{Millis: at.UnixMilli(), Failure: reading.Down()}
	if reading.Up() {
		line.Age, line.Value = max(0, line.Millis-reading.Time.UnixMilli()), last.Value
	}
	if reading.Up() && (last.Value == nil || !reading.Time.Equal(last.readAt)) {
		line.Value, err = json.Marshal(reading.Value)
		if err != nil {
			return err
		}
	}
	w.lastLines[name] = lastLine{jsonLine: line, readAt: reading.Time}
	if !last.repeat && bytes.Equal(line.Value, last.Value) && reflect.DeepEqual(line.Failure, last.Failure) {
		line.Value, line.Failure = nil, nil
	}
	// The value is put in by hand: json.Marshal would check it again, which takes longer than making it did.
	value := line.Value
	line.Value = nil
	text, err := json.Marshal(line)
	if err != nil {
		return err
	}
	if value != nil {
		text = slices.Concat(text[:len(text)-1], []byte(`,"value":`), value, []byte("}"))
	}
	return w.appendTo(name, append(text, '\n'))
}

// jsonFile has the reading of each round, filled in from the lines before it.
type jsonFile struct {
	rounds timeline[model.Reading[any]]
	// end is when the last one grows stale; zero if it does not.
	end time.Time
}

var errDamaged = model.Failf(model.ReasonMalformed, "the recording is damaged at this time")

// readJSONL takes the source as down from a damaged line until its next value.
func (r *reader) readJSONL(content io.Reader, valueType reflect.Type) (jsonFile, error) {
	var file jsonFile
	var reading model.Reading[any]
	err := r.eachLine(content, func(text []byte) error {
		line, value, err := parseJSONLine(text, valueType, file.rounds.last().at)
		switch {
		case err != nil:
			reading.Failure = errDamaged
			return err
		case line.Failure != nil:
			reading.Failure = line.failure()
			r.jsonBytes += len(text)
		case value != nil:
			reading = model.Reading[any]{Value: value}
			// In full, a value takes about as much text as memory, whatever its line left out.
			full, _ := json.Marshal(value)
			r.jsonBytes += len(full)
		}
		reading.Time = time.UnixMilli(line.Millis - line.Age)
		file.rounds = append(file.rounds, timed[model.Reading[any]]{time.UnixMilli(line.Millis), reading})
		r.jsonBytes += entryBytes
		return nil
	})
	r.Incomplete = r.Incomplete || err != nil && reading.Value == nil
	if len(file.rounds) > 1 {
		file.end = file.rounds.last().at.Add(file.rounds.lifetime())
	}
	return file, err
}

func parseJSONLine(text []byte, valueType reflect.Type, earliest time.Time) (line jsonLine, value any, err error) {
	if bytes.Count(text, []byte(",")) > maxCommas {
		return line, nil, fmt.Errorf("it has too many values: the limit is %d", maxCommas)
	}
	err = decodeClean(text, &line)
	switch {
	case err != nil:
		return line, nil, err
	case !isUnixMillis(line.Millis) || line.Age < 0 || line.Age >= line.Millis:
		return line, nil, errors.New("unix_ms or age_ms is no time in milliseconds")
	case line.Millis < earliest.UnixMilli():
		return line, nil, errors.New("it is earlier than the line before")
	case line.Value == nil:
		return line, nil, nil
	}
	typed := reflect.New(valueType)
	err = json.Unmarshal(line.Value, typed.Interface())
	return line, typed.Elem().Interface(), err
}

func (f jsonFile) at(now time.Time, what string) model.Reading[any] {
	reading := f.rounds.upTo(now).last().value
	if reading.Value == nil {
		return model.Reading[any]{Failure: model.Failf(model.ReasonNoProcess, "the recording lacks its %s", what)}
	}
	if !f.end.IsZero() && now.After(f.end) {
		reading.Failure = model.Failf(model.ReasonNoProcess, "the recording of its %s has ended", what)
	}
	return reading
}
