package recording

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/common/version"

	"github.com/kvscope/kvscope/internal/model"
)

// A recording has request ids, addresses and pods' names, so only its owner may read it.
const folderMode, fileMode = 0o700, 0o600

// Writer saves a recording. Each file appears whole, or grows by lines, so what has
// been written stays readable if kvscope is killed.
type Writer struct {
	folder string
	// archive is where Close packs the folder; empty if it stays a folder.
	archive string
	// facts and written are what the disk holds, by server and by path.
	facts   map[string]serverFacts
	written map[string]string
	stateAt map[string]time.Time
	logs    map[string]logPosition
	// lastLines are those of the .jsonl files, by path.
	lastLines map[string]jsonLine
	readings  int
}

// Create starts a recording in a new or empty folder, or in a new .tar.gz.
func Create(location string) (*Writer, error) {
	w := &Writer{
		folder: location, facts: map[string]serverFacts{}, written: map[string]string{},
		stateAt: map[string]time.Time{}, logs: map[string]logPosition{}, lastLines: map[string]jsonLine{},
	}
	if strings.HasSuffix(location, ".tar.gz") || strings.HasSuffix(location, ".tgz") {
		if _, err := os.Lstat(location); err == nil {
			return nil, fmt.Errorf("%s exists already: give another name", location)
		}
		w.archive, w.folder = location, location+".partial"
	}
	switch entries, err := os.ReadDir(w.folder); {
	case len(entries) > 0:
		return nil, fmt.Errorf("%s is not empty: give another name", w.folder)
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return nil, err
	}
	return w, w.writeJSON(manifestFile, manifest{Format: formatVersion, Kvscope: version.Version})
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
		w.logs[server] = logPosition{file.number, -1} // its successor counts its starts anew
	}
	return w.writeJSON(filepath.Join(folderName(server), serverFile), facts)
}

// Scrape saves one reply of a server's metrics endpoint.
func (w *Writer) Scrape(server string, at time.Time, body []byte) error {
	name := filepath.Join(folderName(server), metricsFolder, strconv.FormatInt(at.UnixMilli(), 10)+metricsSuffix)
	w.readings++
	return w.write(name, []byte(model.WithoutCredentials(string(body))))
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
			file, known = logPosition{number: file.number + 1}, false
		}
		if len(batch.Transcript) == 0 && (known || !log.Up()) {
			continue
		}
		if err := w.appendTo(filepath.Join(folderName(server), logFile(file.number)), batch.Transcript); err != nil {
			return err
		}
		w.logs[server] = logPosition{file.number, batch.Start}
		w.readings++
	}
	return nil
}

// logPosition is the file that a server's log goes to, and the start that it is of.
type logPosition struct{ number, start int }

// Saved returns how many servers, and how many readings of them, have been saved.
func (w *Writer) Saved() (servers, readings int) { return len(w.facts), w.readings }

// Close packs the recording, if it is to be an archive. If that fails, the folder stays.
func (w *Writer) Close() error {
	if w.archive == "" {
		return nil
	}
	if err := pack(w.folder, w.archive); err != nil {
		return fmt.Errorf("packing %s failed, so the recording stays in %s: %w", w.archive, w.folder, err)
	}
	return os.RemoveAll(w.folder)
}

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

func (w *Writer) write(name string, content []byte) error {
	target := filepath.Join(w.folder, name)
	if err := os.MkdirAll(filepath.Dir(target), folderMode); err != nil {
		return err
	}
	partial := filepath.Join(filepath.Dir(target), ".partial")
	if err := os.WriteFile(partial, content, fileMode); err != nil {
		return err
	}
	return os.Rename(partial, target)
}

func (w *Writer) appendTo(name string, lines []byte) error {
	target := filepath.Join(w.folder, name)
	if err := os.MkdirAll(filepath.Dir(target), folderMode); err != nil {
		return err
	}
	file, err := os.OpenFile(target, os.O_WRONLY|os.O_CREATE|os.O_APPEND, fileMode)
	if err != nil {
		return err
	}
	_, err = file.Write(lines)
	return errors.Join(err, file.Close())
}
