package scraper

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"io"

	"github.com/kvscope/kvscope/internal/engine"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/proc/bufferpool"
)

// Limits on a reply. One engine's has about 55 kB, of which 13 kB are kept.
const (
	maxPageBytes = 64 << 20
	maxKeptBytes = 16 << 20
	maxLineBytes = 64 << 10
)

var (
	byteOrderMark = []byte("\xef\xbb\xbf")
	lineReaders   bufferpool.Slot[bufio.Reader]
)

// filtered is the part of a reply that is worth parsing, with prefixes removed.
type filtered struct {
	*parser
	lines lineParser
	// vocabulary is that of the first engine with a line in the reply, or nil. The lines of any other are ignored.
	vocabulary *vocabulary
	relayed    bool

	samples    []sample
	startTimes []float64
	bytes      int
	// malformed is about the first such line. A reply that is also too large or cut short says that instead.
	malformed *model.Failure
	// signs are those that the reply has, each with the first name that showed it. Only that name's samples are kept.
	signs map[*engine.Sign]string
	// unused is how the last line of no use began. A histogram has dozens that begin alike.
	unused []byte
}

// filter drops comments and unused families, which are most of a reply.
func (p *parser) filter(body io.Reader) (*filtered, error) {
	limited := &io.LimitedReader{R: body, N: maxPageBytes + 1}
	reader := bufio.NewReaderSize(lineReaders.Take(), maxLineBytes) // which is the kept one, if there is one
	reader.Reset(limited)
	defer func() {
		reader.Reset(nil)
		lineReaders.Keep(reader)
	}()

	kept := &filtered{parser: p, samples: make([]sample, 0, len(p.known)), signs: map[*engine.Sign]string{}}
	for {
		line, err := nextLine(reader)
		if limited.N <= 0 || kept.bytes > maxKeptBytes {
			return nil, model.Failf(model.ReasonTooLarge,
				"the page is over the limit of %d MiB, or of %d MiB in the series that kvscope reads", maxPageBytes>>20, maxKeptBytes>>20)
		}
		line = bytes.TrimSpace(bytes.TrimPrefix(line, byteOrderMark))
		switch {
		case err == nil:
			before := kept.progress()
			kept.keep(line)
			if p.excerpt != nil && kept.progress() != before {
				p.excerpt.Write(line)
				p.excerpt.WriteByte('\n')
			}
		case !errors.Is(err, io.EOF):
			return nil, err
		case len(line) > 0 && line[0] != '#' && kept.vocabulary != nil:
			return nil, model.Failf(model.ReasonTruncated, "the page ends in the middle of a line: it is cut short, or lacks its final newline")
		default:
			return kept, nil
		}
	}
}

// progress changes with each line that bears on the outcome.
type progress struct {
	vocabulary   *vocabulary
	relayed      bool
	bytes, signs int
}

func (f *filtered) progress() progress {
	return progress{f.vocabulary, f.relayed, f.bytes, len(f.signs)}
}

// nextLine returns one line. A line over the limit is skipped, unless it is needed.
func nextLine(reader *bufio.Reader) ([]byte, error) {
	line, err := reader.ReadSlice('\n')
	if !errors.Is(err, bufio.ErrBufferFull) {
		return line, err
	}
	if text, v, _ := cutPrefix(line); v != nil && v.wanted[string(sampleName(text))] {
		return nil, model.Failf(model.ReasonTooLarge, "a line of %s is longer than %d KiB", sampleName(line), maxLineBytes>>10)
	}
	for errors.Is(err, bufio.ErrBufferFull) {
		_, err = reader.ReadSlice('\n')
	}
	return nil, err
}

func (f *filtered) keep(line []byte) {
	if bytes.HasPrefix(line, []byte("#")) || len(f.unused) > 0 && bytes.HasPrefix(line, f.unused) {
		return
	}
	text, v, relayed := cutPrefix(line)
	name := sampleName(text)
	f.vocabulary = cmp.Or(f.vocabulary, v)
	switch {
	case v == nil && string(name) == startTime:
		f.add(text, name, nil)
	case v == nil:
		for _, v := range vocabularies {
			f.noteSign(v, name, true)
		}
	case v == f.vocabulary:
		f.relayed = f.relayed || relayed
		showsSign := f.noteSign(v, name, false)
		if showsSign || v.wanted[string(name)] {
			f.add(text, name, v)
		} else {
			f.unused = append(append(f.unused[:0], sampleName(line)...), '{')
		}
	}
}

// noteSign reports whether name is the one that stands for a sign in this reply.
func (f *filtered) noteSign(v *vocabulary, name []byte, foreign bool) bool {
	for i := range v.Signs {
		sign := &v.Signs[i]
		if sign.Foreign == foreign && bytes.HasPrefix(name, []byte(sign.Prefix)) {
			if f.signs[sign] == "" {
				f.signs[sign] = string(name)
			}
			return f.signs[sign] == string(name)
		}
	}
	return false
}

// add keeps the first of a repeated series, as Prometheus does: a sum would double it. v is nil for the start time.
func (f *filtered) add(line, name []byte, v *vocabulary) {
	key := line[:max(len(name), bytes.LastIndexByte(line, '}')+1)]
	known := f.known[string(key)]
	if known != nil && known.lastScrape == f.scrapes {
		return
	}
	f.bytes += len(line) + 1
	if f.malformed != nil {
		return
	}
	value, plain := plainValue(line[len(key):])
	read := sample{known, value}
	if known == nil || known.vocabulary != v || !plain {
		read, f.malformed = f.lines.parse(line, v)
		if read.series == nil {
			return
		}
		f.known[string(key)] = read.series
	}
	read.lastScrape = f.scrapes
	switch {
	case v == nil:
		f.startTimes = append(f.startTimes, read.value)
	case read.counts:
		f.samples = append(f.samples, read)
	}
}

func sampleName(line []byte) []byte {
	for i, c := range line {
		if c == '{' || c == ' ' || c == '\t' {
			return line[:i]
		}
	}
	return line
}
