package recording

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"path"
	"slices"
	"time"

	"github.com/klauspost/compress/s2"

	"github.com/kvscope/kvscope/internal/config"
	"github.com/kvscope/kvscope/internal/watch"
)

// Tape is a recording in memory, which is cut into segments. Any run of its segments is a recording by itself.
type Tape struct {
	writer *Writer
	// tracks, from and to are of the rounds since the last cut.
	tracks   map[string]*track
	from, to time.Time
	// seen is when each server was last in a round.
	seen map[string]time.Time
}

// track is what a file, or a folder of scrapes, has been given. One round's text is
// much like the last one's, so a track packs to a small part of its size.
type track struct {
	way     way
	content []byte
	// used is set if it has been given anything, even nothing, since the last cut.
	used bool
}

// way is how a track's content is joined with that of earlier segments.
type way int

const (
	replacing way = iota
	appending
	// adding is for a folder. Its content has the name and the text of each file, both after their length.
	adding
)

// Segment is some rounds of a Tape. It is never changed, so recordings may share it.
type Segment struct {
	// From and To are the times of its first and last round.
	From, To time.Time
	// Bytes is the memory that it takes.
	Bytes  int
	tracks map[string]packedTrack
}

type packedTrack struct {
	way    way
	size   int
	packed []byte
}

// trackBytes is about what a packed track takes besides its name and content.
const trackBytes = 128

// NewTape returns an empty Tape of a node.
func NewTape(node string) *Tape {
	t := &Tape{tracks: map[string]*track{}, seen: map[string]time.Time{}}
	t.writer = newWriter(t)
	t.writer.NodeName = node
	return t
}

// Round saves a round, as a Writer does.
func (t *Tape) Round(round watch.Round, cfg *config.Config) error {
	if t.from.IsZero() {
		t.from = round.Time
	}
	t.to = round.Time
	for _, server := range round.Servers {
		t.seen[server.Name] = round.Time
	}
	return t.writer.Round(round, cfg)
}

// Uncut returns how long the rounds since the last cut span, and the bytes of their text.
func (t *Tape) Uncut() (span time.Duration, bytes int) {
	for _, track := range t.tracks {
		bytes += len(track.content)
	}
	return t.to.Sub(t.from), bytes
}

func (t *Tape) track(name string, way way) *track {
	if t.tracks[name] == nil {
		t.tracks[name] = &track{way: way}
	}
	t.tracks[name].used = true
	return t.tracks[name]
}

func (t *Tape) write(name string, content []byte) error {
	track := t.track(name, replacing)
	track.content = append(track.content[:0], content...)
	return nil
}

func (t *Tape) appendTo(name string, lines []byte) error {
	track := t.track(name, appending)
	track.content = append(track.content, lines...)
	return nil
}

func (t *Tape) addTo(folder, file string, content []byte) error {
	track := t.track(folder, adding)
	track.content = appendSized(appendSized(track.content, []byte(file)), content)
	return nil
}

func appendSized(to, text []byte) []byte {
	return append(binary.AppendUvarint(to, uint64(len(text))), text...)
}

func cutSized(from []byte) (text, rest []byte) {
	size, n := binary.Uvarint(from)
	return from[n:][:size], from[n:][size:]
}

// Cut returns the rounds since the last cut, or nil if there are none.
func (t *Tape) Cut() *Segment {
	if t.from.IsZero() {
		return nil
	}
	segment := &Segment{From: t.from, To: t.to, tracks: make(map[string]packedTrack, len(t.tracks))}
	var scratch []byte
	for name, track := range t.tracks {
		size := len(track.content)
		if track.used {
			scratch = s2.Encode(scratch[:cap(scratch)], track.content)
			packed := slices.Clone(scratch)
			segment.tracks[name] = packedTrack{track.way, size, packed}
			segment.Bytes += trackBytes + len(name) + cap(packed)
		}
		// A buffer serves the next segment too, unless it is left over from a burst.
		const mostlyEmpty = 4
		if !track.used || cap(track.content) > mostlyEmpty*size {
			delete(t.tracks, name)
		}
		track.content, track.used = track.content[:0], false
	}
	t.forgetDeparted()
	t.writer.repeatAll()
	t.from, t.to = time.Time{}, time.Time{}
	return segment
}

// forgetDeparted keeps a server for longer than a restart takes, so that the logs of its starts stay apart.
func (t *Tape) forgetDeparted() {
	const kept = time.Hour
	for name, seen := range t.seen {
		if t.to.Sub(seen) > kept {
			delete(t.seen, name)
			t.writer.forget(name)
		}
	}
}

// repeatAll makes the next round say again what it would leave out as unchanged.
func (w *Writer) repeatAll() {
	w.config = nil
	clear(w.written)
	for name := range w.present {
		w.present[name] = origin{}
	}
	for name, log := range w.logs {
		log.begun = false
		w.logs[name] = log
	}
	for name, last := range w.lastLines {
		if last.repeat { // it has had no line since the last time
			delete(w.lastLines, name)
		} else {
			last.repeat = true
			w.lastLines[name] = last
		}
	}
}

func (w *Writer) forget(server string) {
	delete(w.facts, server)
	delete(w.stateAt, server)
	delete(w.logs, server)
}

// Pack writes a run of segments as a .tar.gz with the folder top in it, and notes the findings that it was kept for.
// It unpacks one track at a time, so a large recording takes little more memory than a small one.
func Pack(to io.Writer, top string, segments []*Segment, findings []LiveFinding) error {
	if len(segments) == 0 {
		return errors.New("nothing has been recorded")
	}
	files := map[string][]packedTrack{}
	for _, segment := range segments {
		for name, track := range segment.tracks {
			files[name] = append(files[name], track)
		}
	}
	p, end := newPacker(to, top), segments[len(segments)-1].To

	// Each segment has a manifest. It comes first, since its config says what to look for in the logs.
	var m manifest
	text, err := s2.Decode(nil, files[manifestFile][len(files[manifestFile])-1].packed)
	err = errors.Join(err, json.Unmarshal(text, &m))
	m.Findings = findings
	text, marshalErr := json.Marshal(m)
	err = errors.Join(err, marshalErr, p.add(manifestFile, append(text, '\n'), end))
	delete(files, manifestFile)

	for _, name := range slices.Sorted(maps.Keys(files)) {
		if err != nil {
			return err
		}
		err = p.addTracks(name, files[name], end)
	}
	if err != nil {
		return err
	}
	return p.Close()
}

func (p *packer) addTracks(name string, tracks []packedTrack, changed time.Time) (err error) {
	way := tracks[0].way
	if way == replacing {
		tracks = tracks[len(tracks)-1:]
	}
	if way != adding {
		var size int
		for _, track := range tracks {
			size += track.size
		}
		err = p.begin(name, size, changed)
	}
	var content []byte
	for _, track := range tracks {
		if err == nil {
			content, err = s2.Decode(content[:cap(content)], track.packed)
		}
		if err == nil && way != adding {
			_, err = p.Write(content)
		}
		for rest := content; err == nil && way == adding && len(rest) > 0; {
			var file, text []byte
			file, rest = cutSized(rest)
			text, rest = cutSized(rest)
			err = p.add(path.Join(name, string(file)), text, changed)
		}
	}
	return err
}
