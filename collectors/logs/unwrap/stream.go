package unwrap

import (
	"bytes"
	"encoding/json"
	"time"
)

const (
	// MaxLineBytes is how much of a line is read. It holds any record of Docker's.
	MaxLineBytes = 128 << 10
	// OldTags marks a whole CRI record as old. CRI allows more tags after the first.
	OldTags = "F:old"
)

// Log is what the streams of one log share.
type Log struct {
	Parser *Parser
	// Wants sees each line with its wrappers on, and says whether it is worth parsing. Yield gets the messages of those that are.
	Wants func(text []byte) bool
	Yield func(Line)
	// Now is when the bytes in hand arrived.
	Now time.Time
	// Lines counts the lines read, and LongLines those that were read only in part.
	Lines, LongLines int64

	plain []byte
}

// Stream cuts the bytes of one file into lines, and joins those that a container's runtime has split.
type Stream struct {
	Log *Log
	// Old marks what is being fed now as old.
	Old bool
	// Admits, if set, chooses among the records that a runtime has stamped.
	Admits func(stamp time.Time) bool

	// line is an unfinished line of the file, and pieces has the runtime's unfinished lines of stdout and stderr.
	line   lineBuffer
	pieces [2]lineBuffer
	// midLine is set after a jump: what comes first is the rest of an unread line.
	midLine bool
	// docker is set by the first record that ends as Docker's do.
	docker bool
}

// record is a line of the file, out of its runtime's envelope.
type record struct {
	// stamp is the runtime's time, which few lines need parsed.
	text, stamp          []byte
	stderr, old, partial bool
}

type lineBuffer struct {
	text []byte
	cut  bool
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
			s.readRecord(s.finish(&s.line, data[:end]))
		}
		data = data[end+1:]
	}
}

// End reads the lines that will never be finished.
func (s *Stream) End() {
	if len(s.line.text) > 0 {
		s.readRecord(s.finish(&s.line, nil))
	}
	for i := range s.pieces {
		if b := &s.pieces[i]; len(b.text) > 0 {
			s.readLine(record{text: s.finish(b, nil), stderr: i == 1})
		}
	}
	s.midLine = false
}

// Jump prepares for bytes that do not follow on from the last.
func (s *Stream) Jump() { s.line, s.pieces, s.midLine = lineBuffer{}, [2]lineBuffer{}, true }

// add appends as much as fits, and counts a line that is too long.
func (s *Stream) add(b *lineBuffer, text []byte) {
	if room := MaxLineBytes - len(b.text); len(text) > room {
		if !b.cut {
			s.Log.LongLines++
		}
		text, b.cut = text[:room], true
	}
	b.text = append(b.text, text...)
}

// finish returns the whole line, which is valid until the buffer is used again.
func (s *Stream) finish(b *lineBuffer, rest []byte) []byte {
	if len(b.text) == 0 && len(rest) <= MaxLineBytes {
		return rest
	}
	s.add(b, rest)
	whole := b.text
	*b = lineBuffer{text: whole[:0]}
	return whole
}

func (s *Stream) readRecord(text []byte) {
	r, enveloped := parseCRI(text)
	if bytes.HasPrefix(text, []byte(`{"log":"`)) {
		// Decoding JSON is slow, so a record that is a whole line is first offered as it is.
		end := bytes.Index(text, []byte(`\n","stream":"std`))
		whole := end >= 0 && text[end-1] != '\\' && len(s.pieces[0].text)+len(s.pieces[1].text) == 0
		s.docker = s.docker || whole
		if whole && !s.Log.Wants(text[:end]) {
			s.Log.Lines++
			return
		}
		r, enveloped = s.parseDocker(text)
	}
	pieces := &s.pieces[0]
	if r.stderr {
		pieces = &s.pieces[1]
	}
	switch {
	case !enveloped:
		s.readLine(record{text: text})
	case r.partial:
		s.add(pieces, r.text)
	default:
		r.text = s.finish(pieces, r.text)
		s.readLine(r)
	}
}

func (s *Stream) readLine(r record) {
	log, text := s.Log, r.text
	log.Lines++
	// grep --color puts its codes inside a keyword, so a coloured line is offered without them.
	coloured := bytes.IndexByte(text, escape) >= 0
	if !coloured && !log.Wants(text) {
		return
	}
	log.plain = appendPlain(log.plain[:0], text)
	if coloured && !log.Wants(log.plain) {
		return
	}
	l := Line{Time: log.Now, Stderr: r.stderr, Old: r.old || s.Old}
	if len(r.stamp) > 0 {
		l.set("time", string(r.stamp))
		l.Stamp = l.Time
		if s.Admits != nil && !s.Admits(l.Time) {
			return
		}
	}
	log.Parser.parse(l, string(log.plain), maxWrappers, log.Yield)
}

// parseCRI reads "TIME stdout|stderr P|F TEXT", as Kubernetes stores a container's output.
func parseCRI(text []byte) (r record, ok bool) {
	if len(text) < len("2006-01-02T15:04:05Z stdout F") || text[4] != '-' || text[10] != 'T' {
		return record{}, false
	}
	stamp, rest, _ := bytes.Cut(text, []byte(" "))
	stderr := bytes.HasPrefix(rest, []byte("stderr "))
	if !stderr && !bytes.HasPrefix(rest, []byte("stdout ")) {
		return record{}, false
	}
	tags, rest, _ := bytes.Cut(rest[len("stdout "):], []byte(" "))
	r = record{text: rest, stamp: stamp, stderr: stderr, old: string(tags) == OldTags, partial: string(tags) == "P"}
	if r.partial {
		// A CR here comes from saving the file on Windows, and would split the line.
		r.text = bytes.TrimSuffix(r.text, []byte("\r"))
	}
	return r, r.old || r.partial || string(tags) == "F"
}

// parseDocker reads a record of the json-file driver, which splits lines at 16 KiB.
func (s *Stream) parseDocker(text []byte) (r record, ok bool) {
	const dockerSplit = 16 << 10
	var fields struct{ Log, Stream, Time string }
	err := json.Unmarshal(text, &fields)
	line, whole := bytes.CutSuffix([]byte(fields.Log), []byte("\n"))
	s.docker = s.docker || whole
	// Log shippers use the same keys, and drop the line's end.
	partial := !whole && (s.docker || len(line) >= dockerSplit)
	return record{text: line, stamp: []byte(fields.Time), stderr: fields.Stream == "stderr", partial: partial}, err == nil
}
