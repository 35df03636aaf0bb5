package recording

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/kvscope/kvscope/collectors/scraper"
	"github.com/kvscope/kvscope/internal/model"
)

const (
	// maxPages is a day of 28 engines at the default interval. A page counts once
	// for each engine on it, since each takes about 3 kB of memory.
	maxPages   = 500_000
	maxServers = 10_000
	// Limits on one file of settings, and on all of them.
	maxSettingBytes, maxSettingsBytes = 1 << 20, 64 << 20
	// maxLineBytes is for the .tsv and .jsonl files.
	maxLineBytes = 16 << 20
	// Times outside the years 2001 to 2286 are not Unix milliseconds.
	minMillis, maxMillis = 1e12, 1e13
)

// Recording is a recording, read into memory.
type Recording struct {
	servers []*server
	gpus    timeline[[]model.GPU]
	ports   timeline[[]model.RDMAPort]
	// Damage has a line for each part that could not be read.
	Damage []string
	// Incomplete is set if the damage may hide a finding altogether.
	Incomplete bool
}

type server struct {
	folder        string
	identity      model.Identity
	facts         serverFacts
	argv, environ []string
	scrapes       []scrape
	// tracks are by file name.
	tracks  map[string]track
	log     []logReading
	sockets timeline[model.Sockets]
	host    timeline[model.Host]
	trace   timeline[[]model.Trace]
	network timeline[model.Network]
	// The first damaged page speaks for the rest.
	damaged     int
	firstDamage string
}

type scrape struct {
	at      time.Time
	page    model.Page
	failure *model.Failure
}

type reader struct {
	Recording
	byFolder                     map[string]*server
	patterns                     []model.LogPattern
	pages, held, logEvents       int
	settingsBytes, timelineBytes int
}

func newReader(patterns ...model.LogPattern) *reader {
	return &reader{byFolder: map[string]*server{}, patterns: patterns}
}

// Open reads the recording at location. What can be read of a damaged one is returned.
// The patterns are the operator's, for its logs.
func Open(location string, patterns ...model.LogPattern) (*Recording, error) {
	r := newReader(patterns...)
	return r.finish(location, walk(location, r.readFile))
}

// finish puts in order what was read before the walk ended with err.
func (r *reader) finish(location string, err error) (*Recording, error) {
	switch _, refused := errors.AsType[refusal](err); {
	case refused, len(r.byFolder) == 0 && err != nil:
		return nil, fmt.Errorf("%s: %w", location, err)
	case len(r.byFolder) == 0:
		return nil, fmt.Errorf("%s is not a recording: no folder in it has %s/<unix_ms>%s or %s", location, metricsFolder, metricsSuffix, argumentsFile)
	case err != nil:
		r.noteDamage("%v", err)
		r.Incomplete = true
	}

	names := map[string]string{}
	for _, folder := range slices.Sorted(maps.Keys(r.byFolder)) {
		s := r.byFolder[folder]
		if other, clash := names[s.name()]; clash {
			return nil, fmt.Errorf("%s holds several recordings (%s and %s): replay one at a time", location, model.CleanLabel(other), model.CleanLabel(folder))
		}
		names[s.name()] = folder
		slices.SortStableFunc(s.scrapes, func(a, b scrape) int { return a.at.Compare(b.at) })
		// An archive that was appended to can hold a page twice.
		s.scrapes = slices.CompactFunc(s.scrapes, func(a, b scrape) bool { return a.at.Equal(b.at) })
		s.dateLog()
		slices.SortStableFunc(s.log, func(a, b logReading) int { return cmp.Or(a.at.Compare(b.at), a.batch.Start-b.batch.Start) })
		if err := s.identify(); err != nil {
			r.noteDamage("%s: some of its settings are unknown: %v", s.name(), err)
		}
		if s.damaged > 0 {
			r.noteDamage("%s: %d of its pages cannot be read; the first is %s", s.name(), s.damaged, s.firstDamage)
			r.Incomplete = r.Incomplete || !slices.ContainsFunc(s.scrapes, func(s scrape) bool { return s.failure == nil })
		}
		r.servers = append(r.servers, s)
	}
	return &r.Recording, nil
}

func (s *server) name() string { return serverName(path.Base(s.folder)) }

func (r *reader) noteDamage(format string, args ...any) {
	const maxNotes, maxNoteBytes = 100, 600
	if len(r.Damage) < maxNotes {
		r.Damage = append(r.Damage, model.CleanText(fmt.Sprintf(format, args...), maxNoteBytes))
	} else {
		r.Damage = append(r.Damage[:maxNotes], fmt.Sprintf("there is more, beyond the %d parts that are listed", maxNotes))
	}
}

func (r *reader) readFile(name string, open func() (io.ReadCloser, error)) error {
	folder, file := path.Dir(name), path.Base(name)
	isPage := path.Base(folder) == metricsFolder && strings.HasSuffix(file, metricsSuffix)
	if isPage {
		folder = path.Dir(folder)
	}
	// macOS adds a hidden twin for each file that it packs.
	if strings.HasPrefix(file, ".") {
		return nil
	}

	var err error
	switch shown := path.Base(folder) + "/" + file; {
	case path.Base(folder) == nodeFolder && file == gpusFile:
		r.gpus, err = readTimeline[[]model.GPU](r, shown, open)
	case path.Base(folder) == nodeFolder && file == portsFile:
		r.ports, err = readTimeline[[]model.RDMAPort](r, shown, open)
	case path.Base(folder) == nodeFolder:
	case isPage:
		r.readPage(r.server(folder), file, open)
	case stateFileName.MatchString(file):
		read, err := r.readTrack(file, open)
		if len(read) > 0 {
			slices.SortStableFunc(read, func(a, b stateReading) int { return a.at.Compare(b.at) })
			r.server(folder).tracks[file] = read
		}
		if err != nil {
			r.noteDamage("%s/%s: %v", path.Base(folder), file, err)
			r.Incomplete = r.Incomplete || len(read) == 0
		}
	case logFileName.MatchString(file):
		var read []logReading
		read, err = r.readLog(file, open)
		r.server(folder).log = append(r.server(folder).log, read...)
	case file == socketsFile:
		r.server(folder).sockets, err = readTimeline[model.Sockets](r, shown, open)
	case file == hostFile:
		r.server(folder).host, err = readTimeline[model.Host](r, shown, open)
	case file == traceFile:
		r.server(folder).trace, err = readTimeline[[]model.Trace](r, shown, open)
	case file == networkFile:
		r.server(folder).network, err = readTimeline[model.Network](r, shown, open)
	case file == manifestFile:
		var m manifest
		if err = r.readJSON(open, &m); err == nil && m.Format > formatVersion {
			return refuse("it has format %d, and this kvscope reads up to %d: use a newer kvscope", m.Format, formatVersion)
		}
	case file == serverFile:
		r.server(folder).facts, err = r.readFacts(open)
	case file == argumentsFile:
		r.server(folder).argv, err = r.readArguments(open)
	case file == environFile:
		r.server(folder).environ, err = r.readLines(open)
	}
	if err != nil {
		r.noteDamage("%s/%s is left out: %v", path.Base(folder), file, err)
		// These two hold the role, without which an engine may be owed nothing.
		r.Incomplete = r.Incomplete || file == serverFile || file == argumentsFile
	}
	switch {
	case r.pages > maxPages:
		return refuse("it has more than %d pages: replay a part of it", maxPages)
	case r.logEvents > maxLogEvents:
		return refuse("its logs have more than %d bursts of failures: replay a part of it", maxLogEvents)
	case r.timelineBytes > maxTimelineBytes:
		return refuse("it has more than %d MiB in its .jsonl files: replay a part of it", maxTimelineBytes>>20)
	case r.held > maxHeld:
		return refuse("its reqs_to_send files list more than %d entries: replay a part of it", maxHeld)
	case len(r.byFolder) > maxServers, r.settingsBytes > maxSettingsBytes:
		return refuse("it has more than %d engine folders, or %d MiB of settings: replay a part of it", maxServers, maxSettingsBytes>>20)
	default:
		return nil
	}
}

func (r *reader) server(folder string) *server {
	r.byFolder[folder] = cmp.Or(r.byFolder[folder], &server{folder: folder, tracks: map[string]track{}})
	return r.byFolder[folder]
}

func (r *reader) readPage(s *server, file string, open func() (io.ReadCloser, error)) {
	millis, err := strconv.ParseInt(strings.TrimSuffix(file, metricsSuffix), 10, 64)
	if err != nil || millis < minMillis || millis >= maxMillis {
		s.noteDamage(file, "its name is not a Unix time in milliseconds")
		return
	}

	read := scrape{at: time.UnixMilli(millis)}
	content, err := open()
	if err == nil {
		defer content.Close()
		read.page, err = scraper.Parse(decoded(content))
	}
	if err != nil {
		read.failure = model.AsFailure(err, model.ReasonTruncated)
		s.noteDamage(file, read.failure.Detail)
	}
	r.pages += max(1, len(read.page))
	s.scrapes = append(s.scrapes, read)
}

func (s *server) noteDamage(file, why string) {
	s.damaged++
	s.firstDamage = cmp.Or(s.firstDamage, model.CleanLabel(file)+": "+why)
}

func scanError(lines *bufio.Scanner) error {
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("a line is longer than %d MiB", maxLineBytes>>20)
	}
	return lines.Err()
}

// decoded takes text as editors and Windows shells save it, with a byte order mark.
func decoded(text io.Reader) io.Reader {
	return transform.NewReader(text, unicode.BOMOverride(transform.Nop))
}
