package recording

import (
	"bytes"
	"encoding/json"
	"errors"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/kvscope/kvscope/internal/config"
	"github.com/kvscope/kvscope/internal/model"
)

// store is where a Writer's files go: a folder, or a Tape.
type store interface {
	// write replaces a file.
	write(name string, content []byte) error
	appendTo(name string, lines []byte) error
	// addTo puts one more file into a folder of similar ones.
	addTo(folder, file string, content []byte) error
}

// Writer saves a recording.
type Writer struct {
	store
	// NodeName names the machine.
	NodeName string
	// finish is called by Close.
	finish func() error

	// facts and written are what the store holds, by server and by path.
	facts   map[string]serverFacts
	written map[string]string
	stateAt map[string]time.Time
	logs    map[string]logPosition
	// lastLines are those of the .jsonl files, by path.
	lastLines map[string]lastLine
	// config and present are those of the last round.
	config   *config.Config
	present  map[string]origin
	readings int
}

func newWriter(to store) *Writer {
	return &Writer{
		store: to, facts: map[string]serverFacts{}, written: map[string]string{},
		stateAt: map[string]time.Time{}, logs: map[string]logPosition{}, lastLines: map[string]lastLine{},
	}
}

// Server saves what is known of a server. argv and environ hold only named settings.
func (w *Writer) Server(identity model.Identity, argv, environ []string) error {
	folder := folderName(identity.Name)
	facts := serverFacts{Role: identity.Role, Pool: identity.Pool, Version: identity.Version, Pod: identity.Pod, Job: identity.Job}
	w.facts[identity.Name] = facts
	err := w.writeJSON(filepath.Join(folder, serverFile), facts)
	if len(argv) == 0 {
		return err
	}
	return errors.Join(err, w.writeLines(filepath.Join(folder, argumentsFile), argv), w.writeLines(filepath.Join(folder, environFile), environ))
}

// Left notes that a server's process has ended.
func (w *Writer) Left(server string, at time.Time) error {
	facts := w.facts[server]
	facts.LeftAt = at.UTC()
	if file, known := w.logs[server]; known {
		w.logs[server] = logPosition{number: file.number, start: -1} // its successor counts its starts anew
	}
	return w.writeJSON(filepath.Join(folderName(server), serverFile), facts)
}

// Scrape saves one reply of a server's metrics endpoint.
func (w *Writer) Scrape(server string, at time.Time, body []byte) error {
	if bytes.Contains(body, []byte("//")) { // few have a URL, and those are spared two copies
		body = []byte(model.WithoutCredentials(string(body)))
	}
	w.readings++
	return w.addTo(filepath.Join(folderName(server), metricsFolder), strconv.FormatInt(at.UnixMilli(), 10)+metricsSuffix, body)
}

// failedScrape saves why a server gave no page in a round.
func (w *Writer) failedScrape(server string, at time.Time, why *model.Failure) error {
	line, err := json.Marshal(jsonLine{Millis: at.UnixMilli(), Failure: why})
	return errors.Join(err, w.appendTo(filepath.Join(folderName(server), failuresFile), append(line, '\n')))
}

// State saves a reading of a server's workers, unless it has been saved already.
func (w *Writer) State(server string, state model.Reading[[]model.RankState]) error {
	if !state.Up() || w.stateAt[server].Equal(state.Time) {
		return nil
	}
	w.stateAt[server] = state.Time
	for _, rank := range state.Value {
		line, err := stateLine(state.Time, rank)
		if name := stateFile(rank); err == nil && stateFileName.MatchString(name) {
			err = w.appendTo(filepath.Join(folderName(server), name), line)
		}
		if err != nil {
			return err
		}
	}
	w.readings++
	return nil
}

// Log saves the recognised lines of a server's log, in a file for each of its starts.
func (w *Writer) Log(server string, log model.Reading[[]model.LogBatch]) error {
	for _, batch := range log.Value {
		file, known := w.logs[server]
		if known && file.start != batch.Start {
			file = logPosition{number: file.number + 1}
		}
		if len(batch.Transcript) == 0 && (file.begun || !log.Up()) {
			continue
		}
		if err := w.appendTo(filepath.Join(folderName(server), logFile(file.number)), batch.Transcript); err != nil {
			return err
		}
		w.logs[server] = logPosition{file.number, batch.Start, true}
		w.readings++
	}
	return nil
}

// logPosition is the file that a server's log goes to, and the start that it is of.
type logPosition struct {
	number, start int
	// begun is set once the file exists. Even an empty one shows that the log was followed.
	begun bool
}

// Saved returns how many servers, and how many readings of them, have been saved.
func (w *Writer) Saved() (servers, readings int) { return len(w.facts), w.readings }

// Close packs the recording, if it is to be an archive. If that fails, the folder stays.
func (w *Writer) Close() error { return w.finish() }

func (w *Writer) writeJSON(name string, value any) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return w.writeLines(name, []string{string(text)})
}

// writeLines leaves the file alone if it has these lines already.
func (w *Writer) writeLines(name string, lines []string) error {
	text := strings.Join(lines, "\n") + "\n"
	if w.written[name] == text {
		return nil
	}
	err := w.write(name, []byte(text))
	if err == nil {
		w.written[name] = text
	}
	return err
}
