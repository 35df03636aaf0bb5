package recording

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"time"

	"github.com/kvscope/kvscope/internal/model"
)

// This file saves and reads the sources that have a line of JSON for each round.

const (
	socketsFile = "sockets.jsonl"
	hostFile    = "host.jsonl"
	traceFile   = "trace.jsonl"
	networkFile = "network.jsonl"
	// These two are in the node's folder.
	gpusFile  = "gpus.jsonl"
	portsFile = "rdma.jsonl"

	// maxTimelineBytes bounds the values of all these files, which take about as much memory.
	maxTimelineBytes = 1 << 30
	// A list's entry may take a few bytes of a line, and hundreds of memory.
	maxMomentCommas  = 250_000
	emptyMomentBytes = 32
)

// moment has neither value nor failure if nothing has changed.
type moment[T any] struct {
	Millis int64 `json:"unix_ms"`
	// Age is how long before that the value was read, if it is late or is not read each round.
	Age     int64          `json:"age_ms,omitempty"`
	Value   *T             `json:"value,omitempty"`
	Failure *model.Failure `json:"failure,omitempty"`
}

// Moment saves a server's sockets, host, traces and network as they stood in a round.
func (w *Writer) Moment(server model.Server, at time.Time) error {
	folder := folderName(server.Name)
	return errors.Join(
		saveMoment(w, filepath.Join(folder, socketsFile), server.Sockets, at),
		saveMoment(w, filepath.Join(folder, hostFile), server.Host, at),
		saveMoment(w, filepath.Join(folder, traceFile), server.Trace, at),
		saveMoment(w, filepath.Join(folder, networkFile), server.Network, at),
	)
}

// Node saves the node's GPUs and RDMA ports as they stood in a round.
func (w *Writer) Node(node model.Node, at time.Time) error {
	return errors.Join(saveMoment(w, filepath.Join(nodeFolder, gpusFile), node.GPUs, at), saveMoment(w, filepath.Join(nodeFolder, portsFile), node.Ports, at))
}

// Node returns the node's GPUs and RDMA ports as they stood at a time.
func (r *Recording) Node(at time.Time) model.Node {
	return model.Node{GPUs: r.gpus.at(at, "GPUs"), Ports: r.ports.at(at, "RDMA ports")}
}

func saveMoment[T any](w *Writer, name string, reading model.Reading[T], at time.Time) error {
	saved := moment[T]{Failure: reading.Down()}
	if reading.Up() {
		saved.Value = &reading.Value
	} else if w.moments[name] == "" {
		return nil
	}
	content, err := json.Marshal(saved)
	if err != nil {
		return err
	}
	if w.moments[name] == string(content) {
		saved = moment[T]{}
	}
	w.moments[name], saved.Millis = string(content), at.UnixMilli()
	if reading.Up() {
		saved.Age = max(0, saved.Millis-reading.Time.UnixMilli())
	}
	line, err := json.Marshal(saved)
	if err != nil {
		return err
	}
	if filepath.Dir(name) != nodeFolder {
		w.readings++
	}
	return w.appendTo(name, append(line, '\n'))
}

// timeline has each moment filled in from those before it.
type timeline[T any] struct {
	moments []moment[T]
	// end is when the last moment grows stale; zero if it does not.
	end time.Time
}

var errDamagedMoment = model.Failf(model.ReasonMalformed, "the recording is damaged at this time")

// readTimeline takes the source as down from a damaged line until its next value.
func readTimeline[T any](r *reader, name string, open func() (io.ReadCloser, error)) (timeline[T], error) {
	var read timeline[T]
	content, err := open()
	if err != nil {
		return read, err
	}
	defer content.Close()

	var last moment[T]
	var damaged int
	var firstDamage string
	lines := bufio.NewScanner(decoded(content))
	lines.Buffer(nil, maxLineBytes)
	for number := 1; lines.Scan() && r.timelineBytes <= maxTimelineBytes; number++ {
		line := bytes.TrimSpace(lines.Bytes())
		if len(line) == 0 {
			continue
		}
		next, err := parseMoment[T](line, last.Millis)
		if err != nil {
			if damaged, last.Failure = damaged+1, errDamagedMoment; damaged == 1 {
				firstDamage = fmt.Sprintf("line %d: %v", number, err)
			}
			continue
		}
		switch last.Millis, last.Age = next.Millis, next.Age; {
		case next.Failure != nil:
			last.Failure = model.Failf(model.Reason(model.CleanLabel(string(next.Failure.Reason))), "%s", next.Failure.Detail)
			r.timelineBytes += len(line)
		case next.Value != nil:
			// In full, a value takes about as much text as memory, whatever its line left out.
			full, _ := json.Marshal(next.Value)
			last, r.timelineBytes = next, r.timelineBytes+len(full)
		}
		read.moments, r.timelineBytes = append(read.moments, last), r.timelineBytes+emptyMomentBytes
	}
	if lines.Err() != nil {
		r.noteDamage("%s: its end cannot be read: %v", name, scanError(lines))
	}
	if damaged > 0 {
		r.noteDamage("%s: skipped %d of its lines, first %s", name, damaged, firstDamage)
	}
	r.Incomplete = r.Incomplete || last.Value == nil && (damaged > 0 || lines.Err() != nil)
	if times := read.times(); len(times) > 1 {
		read.end = times[len(times)-1].Add(patience(times))
	}
	return read, nil
}

func parseMoment[T any](line []byte, earliest int64) (parsed moment[T], err error) {
	if bytes.Count(line, []byte(",")) > maxMomentCommas {
		return parsed, fmt.Errorf("it has too many values: the limit is %d", maxMomentCommas)
	}
	switch err := decodeClean(line, &parsed); {
	case err != nil:
		return parsed, err
	case parsed.Millis < minMillis || parsed.Millis >= maxMillis || parsed.Age < 0 || parsed.Age >= parsed.Millis:
		return parsed, errors.New("unix_ms or age_ms is no time in milliseconds")
	case parsed.Millis < earliest:
		return parsed, errors.New("it is earlier than the line before")
	default:
		return parsed, nil
	}
}

func (t timeline[T]) times() []time.Time {
	times := make([]time.Time, len(t.moments))
	for i, moment := range t.moments {
		times[i] = time.UnixMilli(moment.Millis)
	}
	return times
}

func (t timeline[T]) at(now time.Time, what string) model.Reading[T] {
	after, _ := slices.BinarySearchFunc(t.moments, now.UnixMilli()+1, func(m moment[T], millis int64) int { return cmp.Compare(m.Millis, millis) })
	if after == 0 || t.moments[after-1].Value == nil {
		return model.Reading[T]{Failure: model.Failf(model.ReasonNoProcess, "the recording lacks its %s", what)}
	}
	current := t.moments[after-1]
	if !t.end.IsZero() && now.After(t.end) {
		current.Failure = model.Failf(model.ReasonNoProcess, "the recording of its %s has ended", what)
	}
	return model.Reading[T]{Value: *current.Value, Time: time.UnixMilli(current.Millis - current.Age), Failure: current.Failure}
}
