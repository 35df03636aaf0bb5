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
	"github.com/kvscope/kvscope/internal/model"
)

const (
	// maxScrapes is a day of 28 engines at the default interval. A scrape counts once
	// for each engine in it, since each takes about 3 kB of memory.
	maxScrapes = 500_000
	maxServers = 10_000
	// A report of damage has at most this many lines, of this length.
	maxNotes, maxNoteBytes = 100, 600
)

// Recording is a recording, read into memory.
type Recording struct {
	servers []*server
	node    map[string]jsonFile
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
	// Patterns are the operator's, for its logs.
	Patterns []model.LogPattern
	// Extra has the type of each source that is kept in a model.Extra, by its name.
	Extra map[string]reflect.Type
}

type reader struct {
	Recording
	Options
	byFolder map[string]*server
	// These count what has been read, against the limits.
	scrapes, held, logEvents, settingsBytes, jsonBytes int
}

func newReader(options Options) *reader {
	return &reader{Recording: Recording{node: map[string]jsonFile{}}, Options: options, byFolder: map[string]*server{}}
}

// Open reads the recording at location. What can be read of a damaged one is returned.
func Open(location string, options Options) (*Recording, error) {
	r := newReader(options)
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
		s.scrapes.sort()
		// An archive that was appended to can hold a scrape twice.
		s.scrapes = slices.CompactFunc(s.scrapes, func(a, b timed[model.Reading[model.Page]]) bool { return a.at.Equal(b.at) })
		s.orderLog()
		if err := s.identify(); err != nil {
			r.noteDamage("%s: some of its settings are unknown: %v", s.name(), err)
		}
		if s.damaged > 0 {
			r.noteDamage("%s: %d of its scrapes cannot be read; the first is %s", s.name(), s.damaged, s.firstDamage)
			r.Incomplete = r.Incomplete || !s.anyGood
		}
		r.servers = append(r.servers, s)
	}
	return &r.Recording, nil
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
		r.node[file], err = r.readJSONL(content, valueType)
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
		var m manifest
		err = r.readJSON(content, &m)
		if err == nil && m.Format > formatVersion {
			return refuse("it has format %d, and this kvscope reads up to %d: use a newer kvscope", m.Format, formatVersion)
		}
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
	default:
		return nil
	}
}

func (r *reader) server(folder string) *server {
	if r.byFolder[folder] == nil {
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

func (s *server) noteDamage(file, why string) {
	s.damaged++
	s.firstDamage = cmp.Or(s.firstDamage, model.CleanLabel(file)+": "+why)
}
