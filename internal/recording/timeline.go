package recording

import (
	"bufio"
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

	// Limits on one line, and on the values of all these files, which take about as much memory.
	maxMomentBytes, maxTimelineBytes = 16 << 20, 1 << 30
)

// moment has neither value nor failure if nothing has changed.
type moment[T any] struct {
	Millis  int64          `json:"unix_ms"`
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
type timeline[T any] []moment[T]

func readTimeline[T any](r *reader, open func() (io.ReadCloser, error)) (timeline[T], error) {
	content, err := open()
	if err != nil {
		return nil, err
	}
	defer content.Close()

	var read timeline[T]
	var last moment[T]
	lines := bufio.NewScanner(decoded(content))
	lines.Buffer(nil, maxMomentBytes)
	for number := 1; lines.Scan() && r.timelineBytes <= maxTimelineBytes; number++ {
		var next moment[T]
		if len(lines.Bytes()) == 0 {
			continue
		}
		if err := json.Unmarshal(lines.Bytes(), &next); err != nil || next.Millis < max(minMillis, last.Millis) || next.Millis >= maxMillis {
			return read, fmt.Errorf("from line %d on, which is damaged or out of order", number)
		}
		switch last.Millis = next.Millis; {
		case next.Failure != nil:
			last.Failure = model.Failf(model.Reason(model.CleanLabel(string(next.Failure.Reason))), "%s", next.Failure.Detail)
		case next.Value != nil:
			last = next
			r.timelineBytes += len(lines.Bytes())
		}
		if read = append(read, last); len(read) > maxPages {
			return read, fmt.Errorf("from line %d on: replay a part of it", number)
		}
	}
	return read, lines.Err()
}

func (t timeline[T]) times() []time.Time {
	times := make([]time.Time, len(t))
	for i, moment := range t {
		times[i] = time.UnixMilli(moment.Millis)
	}
	return times
}

func (t timeline[T]) at(now time.Time, what string) model.Reading[T] {
	after, _ := slices.BinarySearchFunc(t, now.UnixMilli()+1, func(m moment[T], millis int64) int { return int(m.Millis - millis) })
	if after == 0 || t[after-1].Value == nil {
		return model.Reading[T]{Failure: model.Failf(model.ReasonNoProcess, "the recording lacks its %s", what)}
	}
	current := t[after-1]
	return model.Reading[T]{Value: *current.Value, Time: time.UnixMilli(current.Millis), Failure: current.Failure}
}
