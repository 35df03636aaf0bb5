package classify

import (
	"bytes"
	"encoding/json"
	"time"
)

// maxLineBytes is how much of a line is read. It holds any record of Docker's.
const maxLineBytes = 128 << 10

// record is one whole line of the engine's, out of its container runtime's envelope.
type record struct {
	text []byte
	// stamp is the runtime's time, which few lines need parsed.
	stamp       []byte
	stderr, old bool
}

// Stream cuts the bytes of one file into records, and hands them to its classifier.
type Stream struct {
	classifier *Classifier
	// line is an unfinished line of the file; stdout and stderr are lines that the runtime split.
	line, stdout, stderr lineBuffer
	// midLine is set after a jump: what comes first is the rest of an unread line.
	midLine bool
	// docker is set by the first record that ends as Docker's do.
	docker bool
	// Old marks what is being written now as old; records before NotBefore are dropped.
	Old       bool
	NotBefore time.Time
}

type lineBuffer struct {
	text []byte
	cut  bool
}

// add appends as much as fits, and counts a line that is too long.
func (s *Stream) add(b *lineBuffer, text []byte) {
	if room := maxLineBytes - len(b.text); len(text) > room {
		if !b.cut {
			s.classifier.batch.Skipped.LongLines++
		}
		text, b.cut = text[:room], true
	}
	b.text = append(b.text, text...)
}

// finish returns the whole line, which is valid until the buffer is used again.
func (s *Stream) finish(b *lineBuffer, rest []byte) []byte {
	if len(b.text) == 0 && len(rest) <= maxLineBytes {
		return rest
	}
	s.add(b, rest)
	whole := b.text
	*b = lineBuffer{text: whole[:0]}
	return whole
}

// Feed reads the next bytes, which may end anywhere.
func (s *Stream) Feed(data []byte) {
	for len(data) > 0 {
		if data[0] == 0 && len(s.line.text) == 0 {
			// A file that is truncated under its writer begins with a hole.
			data = bytes.TrimLeft(data, "\x00")
		}
		end := bytes.IndexByte(data, '\n')
		switch {
		case end < 0 && s.midLine:
			return
		case end < 0:
			s.add(&s.line, data)
			return
		case s.midLine:
			s.midLine = false
		default:
			s.unwrap(s.finish(&s.line, data[:end]))
		}
		data = data[end+1:]
	}
}

// End reads the lines that will never be finished.
func (s *Stream) End() {
	if len(s.line.text) > 0 {
		s.unwrap(s.finish(&s.line, nil))
	}
	for _, b := range []*lineBuffer{&s.stdout, &s.stderr} {
		if len(b.text) > 0 {
			s.classifier.read(record{text: s.finish(b, nil), stderr: b == &s.stderr, old: s.Old}, s.NotBefore)
		}
	}
	s.midLine = false
}

// Jump prepares for bytes that do not follow on from the last.
func (s *Stream) Jump() {
	s.line, s.stdout, s.stderr, s.midLine = lineBuffer{}, lineBuffer{}, lineBuffer{}, true
}

func (s *Stream) unwrap(text []byte) {
	r, partial, ok := parseCRI(text)
	if !ok && bytes.HasPrefix(text, []byte(`{"log":"`)) {
		if s.dullDockerRecord(text) {
			return
		}
		r, partial, ok = s.parseDocker(text)
	}
	r.old = r.old || s.Old
	pieces := &s.stdout
	if r.stderr {
		pieces = &s.stderr
	}
	switch {
	case !ok:
		r.text = text
	case partial:
		s.add(pieces, r.text)
		return
	default:
		r.text = s.finish(pieces, r.text)
	}
	s.classifier.read(r, s.NotBefore)
}

// parseCRI reads "TIME stdout|stderr P|F TEXT", as Kubernetes stores a container's output.
func parseCRI(text []byte) (r record, partial, ok bool) {
	if len(text) < len("2006-01-02T15:04:05Z stdout F") || text[4] != '-' || text[10] != 'T' {
		return record{}, false, false
	}
	stamp, rest, _ := bytes.Cut(text, []byte(" "))
	stderr := bytes.HasPrefix(rest, []byte("stderr "))
	if !stderr && !bytes.HasPrefix(rest, []byte("stdout ")) {
		return record{}, false, false
	}
	tags, rest, _ := bytes.Cut(rest[len("stdout "):], []byte(" "))
	r = record{text: rest, stamp: stamp, stderr: stderr}
	switch string(tags) {
	case "P":
		// A CR here comes from saving the file on Windows, and would split the line.
		r.text = bytes.TrimSuffix(r.text, []byte("\r"))
		return r, true, true
	case "F", oldTags:
		r.old = len(tags) > 1
		return r, false, true
	default:
		return record{}, false, false
	}
}

// dullDockerRecord spares the decoding of a whole line that holds no keyword.
func (s *Stream) dullDockerRecord(text []byte) bool {
	end := bytes.Index(text, []byte(`\n","stream":"std`))
	if end < 0 || text[end-1] == '\\' || len(s.stdout.text)+len(s.stderr.text) > 0 {
		return false
	}
	s.docker = true
	if s.classifier.wants(text[:end]) {
		return false
	}
	s.classifier.lines++
	return true
}

// parseDocker reads a record of the json-file driver, which splits lines at 16 KiB.
func (s *Stream) parseDocker(text []byte) (r record, partial, ok bool) {
	const dockerSplit = 16 << 10
	var fields struct{ Log, Stream, Time string }
	if json.Unmarshal(text, &fields) != nil {
		return record{}, false, false
	}
	line, whole := bytes.CutSuffix([]byte(fields.Log), []byte("\n"))
	s.docker = s.docker || whole
	// Log shippers use the same keys, and drop the line's end.
	partial = !whole && (s.docker || len(line) >= dockerSplit)
	return record{text: line, stamp: []byte(fields.Time), stderr: fields.Stream == "stderr"}, partial, true
}
