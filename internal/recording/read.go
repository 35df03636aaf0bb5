package recording

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kvscope/kvscope/collectors/scraper"
	"github.com/kvscope/kvscope/internal/config"
	"github.com/kvscope/kvscope/internal/model"
)

const (
	// maxScrapes is a day of 28 engines at the default interval. A scrape counts once
	// for each engine in it, since each takes about 3 kB of memory.
	maxScrapes                = 500_000
	maxServers, maxRecordings = 10_000, 1000
	// A report of damage has at most this many lines, of this length.
	maxNotes, maxNoteBytes = 100, 600
)

// Collection is all the recordings in some folders and archives, read into memory.
type Collection struct {
	Recordings []*Recording
	Faults
}

// Faults are what could not be read.
type Faults struct {
	// Damage has a line for each part.
	Damage []string
	// Incomplete is set if the damage may hide a finding altogether.
	Incomplete bool
}

// Recording is what was recorded on one node: the servers' folders that lie side by side.
type Recording struct {
	folder   string
	manifest manifest
	// config is the one that it is judged by.
	config  *config.Config
	servers []*server
	node    map[string]jsonFile
	// Faults are set only by Open.
	Faults
}

type server struct {
	folder        string
	identity      model.Identity
	facts         serverFacts
	argv, environ []string
	scrapes       timeline[model.Reading[model.Page]]
	log           timeline[model.LogBatch]
	// These two are by the name of the file.
	ranks     map[string]timeline[model.RankState]
	jsonFiles map[string]jsonFile
	// The first damaged scrape speaks for the rest.
	damaged     int
	firstDamage string
	anyGood     bool
}

// Options say what is looked for in a recording, beyond what its format lists.
type Options struct {
	// Config, if set, replaces the one that each recording was made with.
	Config *config.Config
	// Extra has the type of each source that is kept in a model.Extra, by its name.
	Extra map[string]reflect.Type
}

type reader struct {
	Collection
	Options
	walker
	// These two are by folder.
	recordings map[string]*Recording
	byFolder   map[string]*server
	// These count what has been read, against the limits.
	scrapes, held, logEvents, settingsBytes, jsonBytes int
	// serverFiles counts the files of servers, to tell whether a location had any.
	serverFiles int
}

func newReader(options Options) *reader {
	r := &reader{Options: options, recordings: map[string]*Recording{}, byFolder: map[string]*server{}}
	r.walker = newWalker(r.readFile, r.noteLoss)
	return r
}

// OpenAll reads the recordings at any depth of the locations. What can be read of a damaged one is returned.
func OpenAll(locations []string, options Options) (*Collection, error) {
	r := newReader(options)
	for _, location := range locations {
		if err := r.take(location, func() error { return r.walk(location) }); err != nil {
			return nil, err
		}
	}
	return r.finish(), nil
}

// Open is OpenAll for a location with one recording.
func Open(location string, options Options) (*Recording, error) {
	all, err := OpenAll([]string{location}, options)
	if err != nil {
		return nil, err
	}
	return all.only()
}

func (c *Collection) only() (*Recording, error) {
	if len(c.Recordings) != 1 {
		return nil, fmt.Errorf("there are %d recordings, and not one", len(c.Recordings))
	}
	c.Recordings[0].Faults = c.Faults
	return c.Recordings[0], nil
}

// take fails if walking a location gives no part of a recording: it must not pass for a healthy node.
func (r *reader) take(location string, walk func() error) error {
	files, repeats, notes := r.serverFiles, r.repeats, len(r.Damage)
	err := walk()
	_, refused := errors.AsType[refusal](err)
	empty := r.serverFiles == files && r.repeats == repeats
	switch {
	case refused, empty && err != nil:
		return fmt.Errorf("%s: %w", location, err)
	case empty && len(r.Damage) > notes:
		return fmt.Errorf("%s holds no recording that can be read: %s", location, r.Damage[notes])
	case empty:
		return fmt.Errorf("%s is not a recording: no folder in it has %s/<unix_ms>%s or %s", location, metricsFolder, metricsSuffix, argumentsFile)
	case err != nil:
		r.noteLoss(location, err)
	}
	return nil
}

// noteLoss takes a folder or an archive that could not be read to its end.
func (r *reader) noteLoss(name string, err error) {
	r.noteDamage("%s: %v", path.Base(name), err)
	r.Incomplete = r.Incomplete || !errors.Is(err, errOtherArchive)
}

// finish puts in order what has been read.
func (r *reader) finish() *Collection {
	for _, folder := range slices.Sorted(maps.Keys(r.byFolder)) {
		s := r.byFolder[folder]
		s.orderScrapes()
		s.orderLog()
		if err := s.identify(); err != nil {
			r.noteDamage("%s: some of its settings are unknown: %v", s.name(), err)
		}
		if s.damaged > 0 {
			r.noteDamage("%s: %d of its scrapes cannot be read; the first is %s", s.name(), s.damaged, s.firstDamage)
			r.Incomplete = r.Incomplete || !s.anyGood
		}
		recording := r.recording(path.Dir(folder))
		if len(recording.servers) == 0 {
			r.Recordings = append(r.Recordings, recording)
		}
		recording.servers = append(recording.servers, s)
	}
	return &r.Collection
}

// orderScrapes keeps one for each time. An archive that was appended to can hold a scrape
// twice, and one that came late has the time of a round that was noted as failed.
func (s *server) orderScrapes() {
	type scrape = timed[model.Reading[model.Page]]
	failed := func(s scrape) int {
		if s.value.Failure != nil {
			return 1
		}
		return 0
	}
	slices.SortStableFunc(s.scrapes, func(a, b scrape) int { return cmp.Or(a.at.Compare(b.at), failed(a)-failed(b)) })
	s.scrapes = slices.CompactFunc(s.scrapes, func(a, b scrape) bool { return a.at.Equal(b.at) })
}

func (s *server) name() string { return serverName(path.Base(s.folder)) }

func (r *reader) noteDamage(format string, args ...any) {
	if len(r.Damage) < maxNotes {
		r.Damage = append(r.Damage, model.CleanText(fmt.Sprintf(format, args...), maxNoteBytes))
	} else {
		r.Damage = append(r.Damage[:maxNotes], fmt.Sprintf("there is more, beyond the %d parts that are listed", maxNotes))
	}
}

// readFile fails only if the whole recording is refused.
func (r *reader) readFile(name string, content io.Reader) error {
	folder, file := path.Dir(name), path.Base(name)
	inNode := path.Base(folder) == nodeFolder
	valueType := serverFields.valueType(file, r.Extra)
	if inNode {
		valueType = nodeFields.valueType(file, r.Extra)
	}

	var err error
	switch {
	case strings.HasPrefix(file, "."): // macOS adds a hidden twin for each file that it packs
	case inNode && valueType != nil:
		r.recording(path.Dir(folder)).node[file], err = r.readJSONL(content, valueType)
	case inNode:
	case valueType != nil:
		r.server(folder).jsonFiles[file], err = r.readJSONL(content, valueType)
	case path.Base(folder) == metricsFolder && strings.HasSuffix(file, metricsSuffix):
		r.readScrape(r.server(path.Dir(folder)), file, content)
	case stateFileName.MatchString(file):
		err = r.readRank(folder, file, content)
	case logFileName.MatchString(file):
		err = r.readLog(r.server(folder), file, content)
	case file == manifestFile:
		recording := r.recording(folder)
		err = r.readManifest(recording, content)
		if format := recording.manifest.Format; format > formatVersion {
			return refuse("it has format %d, and this kvscope reads up to %d: use a newer kvscope", format, formatVersion)
		}
	case file == failuresFile:
		err = r.readFailedScrapes(r.server(folder), content)
	case file == serverFile:
		r.server(folder).facts, err = r.readFacts(content)
	case file == argumentsFile:
		r.server(folder).argv, err = r.readArguments(content)
	case file == environFile:
		r.server(folder).environ, err = r.readEntries(content)
	}
	if err != nil {
		r.noteDamage("%s/%s: %v", path.Base(folder), file, err)
		// These two hold the role, without which an engine may be owed nothing.
		r.Incomplete = r.Incomplete || file == serverFile || file == argumentsFile
	}
	return r.tooLarge()
}

func (r *reader) tooLarge() error {
	switch {
	case r.scrapes > maxScrapes:
		return refuse("it has more than %d scrapes: replay a part of it", maxScrapes)
	case r.logEvents > maxLogEvents:
		return refuse("its logs have more than %d bursts of failures: replay a part of it", maxLogEvents)
	case r.jsonBytes > maxJSONBytes:
		return refuse("it has more than %d MiB in its .jsonl files: replay a part of it", maxJSONBytes>>20)
	case r.held > maxHeld:
		return refuse("its reqs_to_send files list more than %d entries: replay a part of it", maxHeld)
	case len(r.byFolder) > maxServers, r.settingsBytes > maxSettingsBytes:
		return refuse("it has more than %d engine folders, or %d MiB of settings: replay a part of it", maxServers, maxSettingsBytes>>20)
	case len(r.recordings) > maxRecordings:
		return refuse("it holds more than %d recordings: replay some of them", maxRecordings)
	default:
		return nil
	}
}

func (r *reader) recording(folder string) *Recording {
	if r.recordings[folder] == nil {
		r.recordings[folder] = &Recording{folder: folder, config: cmp.Or(r.Config, &config.Config{}), node: map[string]jsonFile{}}
	}
	return r.recordings[folder]
}

func (r *reader) server(folder string) *server {
	r.serverFiles++
	if r.byFolder[folder] == nil {
		r.recording(path.Dir(folder))
		r.byFolder[folder] = &server{folder: folder, ranks: map[string]timeline[model.RankState]{}, jsonFiles: map[string]jsonFile{}}
	}
	return r.byFolder[folder]
}

func (r *reader) readScrape(s *server, file string, content io.Reader) {
	millis, err := strconv.ParseInt(strings.TrimSuffix(file, metricsSuffix), 10, 64)
	if err != nil || !isUnixMillis(millis) {
		s.noteDamage(file, "its name is not a Unix time in milliseconds")
		return
	}
	scrape := model.Reading[model.Page]{Time: time.UnixMilli(millis)}
	scrape.Value, err = scraper.Parse(decoded(content))
	if err != nil {
		scrape.Failure = model.AsFailure(err, model.ReasonTruncated)
		s.noteDamage(file, scrape.Failure.Detail)
	}
	s.anyGood = s.anyGood || err == nil
	s.scrapes = append(s.scrapes, timed[model.Reading[model.Page]]{scrape.Time, scrape})
	r.scrapes += max(1, len(scrape.Value))
}

func (r *reader) readFailedScrapes(s *server, content io.Reader) error {
	return r.eachLine(content, func(text []byte) error {
		line, _, err := parseJSONLine(text, reflect.TypeFor[struct{}](), time.Time{})
		if err != nil || line.Failure == nil {
			return cmp.Or(err, errors.New("it has no failure"))
		}
		s.scrapes = append(s.scrapes, timed[model.Reading[model.Page]]{time.UnixMilli(line.Millis), model.Reading[model.Page]{Failure: line.failure()}})
		r.scrapes++
		return nil
	})
}

func (s *server) noteDamage(file, why string) {
	s.damaged++
	s.firstDamage = cmp.Or(s.firstDamage, model.CleanLabel(file)+": "+why)
}
