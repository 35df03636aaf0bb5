package scraper

import (
	"bufio"
	"bytes"
	"errors"
	"io"

	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/proc/bufferpool"
)

// Limits on a reply. One engine's page has about 55 kB, of which 13 kB are kept.
const (
	maxPageBytes = 64 << 20
	maxKeptBytes = 16 << 20
	maxLineBytes = 64 << 10
)

var (
	byteOrderMark = []byte("\xef\xbb\xbf")
	lineReaders   bufferpool.Slot[bufio.Reader]
)

// filtered is the part of a page that is worth parsing, with prefixes removed.
type filtered struct {
	*parser
	lines lineParser

	samples []sample
	bytes   int
	// malformed is about the first such line. A page that is also too large or cut short says that instead.
	malformed              *model.Failure
	vllm, relayed, lmcache bool
	// connectorSamples are the names kept only to show that a connector is there.
	connectorSamples map[string]bool
}

// filter drops comments and unused families, which are most of a page.
func (p *parser) filter(body io.Reader) (*filtered, error) {
	limited := &io.LimitedReader{R: body, N: maxPageBytes + 1}
	reader := bufio.NewReaderSize(lineReaders.Take(), maxLineBytes) // which is the kept one, if there is one
	reader.Reset(limited)
	defer func() {
		reader.Reset(nil)
		lineReaders.Keep(reader)
	}()

	page := &filtered{parser: p, samples: make([]sample, 0, len(p.known)), connectorSamples: map[string]bool{}}
	for {
		line, err := nextLine(reader)
		if limited.N <= 0 || page.bytes > maxKeptBytes {
			return nil, model.Failf(model.ReasonTooLarge,
				"the page is over the limit of %d MiB, or of %d MiB in the series that kvscope reads", maxPageBytes>>20, maxKeptBytes>>20)
		}
		line = bytes.TrimSpace(bytes.TrimPrefix(line, byteOrderMark))
		switch {
		case err == nil:
			page.keep(line)
		case !errors.Is(err, io.EOF):
			return nil, err
		case len(line) > 0 && line[0] != '#' && page.vllm:
			return nil, model.Failf(model.ReasonTruncated, "the page ends in the middle of a line: it is cut short, or lacks its final newline")
		default:
			return page, nil
		}
	}
}

// nextLine returns one line. A line over the limit is skipped, unless it is needed.
func nextLine(reader *bufio.Reader) ([]byte, error) {
	line, err := reader.ReadSlice('\n')
	if !errors.Is(err, bufio.ErrBufferFull) {
		return line, err
	}
	if sample, spoken := names.cutPrefix(line); spoken != nil && names.wanted[string(sampleName(sample))] {
		return nil, model.Failf(model.ReasonTooLarge, "a line of %s is longer than %d KiB", sampleName(line), maxLineBytes>>10)
	}
	for errors.Is(err, bufio.ErrBufferFull) {
		_, err = reader.ReadSlice('\n')
	}
	return nil, err
}

func (f *filtered) keep(line []byte) {
	text, spoken := names.cutPrefix(line)
	name := sampleName(text)
	if spoken != nil {
		f.vllm, f.relayed = true, f.relayed || spoken.Relayed
	}
	f.lmcache = f.lmcache || bytes.HasPrefix(line, []byte(lmcacheFamilies))
	if spoken != nil && (names.wanted[string(name)] || f.showsConnector(name)) || string(name) == startTimeFamily {
		f.add(text, name)
	}
}

// add keeps the first of a repeated series, as Prometheus does: a sum would double it.
func (f *filtered) add(line, name []byte) {
	key := line[:max(len(name), bytes.LastIndexByte(line, '}')+1)]
	read := sample{series: f.known[string(key)]}
	if read.series != nil && read.page == f.pages {
		return
	}
	if f.bytes += len(line) + 1; f.malformed != nil {
		return
	}
	var plain bool
	if read.value, plain = plainValue(line[len(key):]); read.series == nil || !plain {
		if read, f.malformed = f.lines.parse(line); read.series == nil {
			return
		}
		f.known[string(key)] = read.series
	}
	read.page, f.samples = f.pages, append(f.samples, read)
}

// showsConnector picks one sample name per connector, so that a connector is
// noticed even when all of its series have been renamed.
func (f *filtered) showsConnector(name []byte) bool {
	if f.connectorSamples[string(name)] {
		return true
	}
	for _, families := range []string{nixlFamilies, offloadFamilies} {
		if bytes.HasPrefix(name, []byte(families)) && !f.connectorSamples[families] {
			f.connectorSamples[families], f.connectorSamples[string(name)] = true, true
			return true
		}
	}
	return false
}

func sampleName(line []byte) []byte {
	for i, c := range line {
		if c == '{' || c == ' ' || c == '\t' {
			return line[:i]
		}
	}
	return line
}
