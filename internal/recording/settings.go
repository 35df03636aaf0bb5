package recording

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/kvscope/kvscope/internal/config"
	"github.com/kvscope/kvscope/internal/engine/engines"
	"github.com/kvscope/kvscope/internal/model"
)

// These bound one file of settings, and all of them.
const maxSettingBytes, maxSettingsBytes = 1 << 20, 64 << 20

var errNotRecorded = errors.New("it is not in the recording")

// identify sets the server's identity. The error says what is wrong with its arguments.
func (s *server) identify() error {
	s.identity = model.Identity{Name: s.name(), Role: s.facts.Role, Pool: s.facts.Pool, Version: s.facts.Version, Pod: s.facts.Pod, Job: s.facts.Job}
	if len(s.argv) == 0 {
		return nil
	}
	command := engines.Parse(s.argv, s.environ, func(string) ([]byte, error) { return nil, errNotRecorded })
	s.identity.Settings = command.Settings
	if errors.Is(command.Problem, errNotRecorded) {
		return nil
	}
	return command.Problem
}

func (r *reader) readManifest(recording *Recording, file io.Reader) error {
	m := &recording.manifest
	err := r.readJSON(file, m)
	m.Node = model.CleanLabel(m.Node)
	for i, f := range m.Findings {
		m.Findings[i] = LiveFinding{model.CleanLabel(f.Engine), model.Kind(model.CleanLabel(string(f.Kind))), model.Cause(model.CleanLabel(string(f.Cause))), f.RaisedAt}
	}
	if err != nil || m.Config == "" || r.Config != nil {
		return err
	}
	recorded, err := config.Parse([]byte(m.Config))
	if err != nil {
		m.Config = ""
		return fmt.Errorf("its config cannot be used, so the defaults are: %w", err)
	}
	recording.config = recorded
	return nil
}

func (r *reader) readFacts(file io.Reader) (serverFacts, error) {
	var facts serverFacts
	err := r.readJSON(file, &facts)
	pod := cmp.Or(facts.Pod, &model.Pod{})
	for _, role := range []*model.Role{&facts.Role, &pod.Role} {
		if err == nil && *role != "" {
			*role, err = model.ParseRole(string(*role))
		}
	}
	if err != nil {
		return serverFacts{}, err
	}
	for _, text := range []*string{&facts.Pool, &facts.Version, &facts.Job, &pod.Namespace, &pod.Name, &pod.Container, &pod.Workload, &pod.Group, &pod.Pool} {
		*text = model.CleanLabel(*text)
	}
	return facts, nil
}

func (r *reader) readArguments(file io.Reader) ([]string, error) {
	lines, err := r.readEntries(file)
	var argv []string
	for len(lines) > 0 {
		n := argumentLines(lines)
		argv, lines = append(argv, strings.Join(lines[:n], " ")), lines[n:]
	}
	// The flag and its value would be lost, and the engine taken to have no connector.
	if i := slices.IndexFunc(argv, holdsSeveralArguments); i >= 0 {
		return nil, fmt.Errorf("its entry %d holds several arguments: write one on each line", i+1)
	}
	return argv, err
}

// argumentLines returns how many lines the first argument takes: manifests
// often spread JSON over several, and the next flag ends it.
func argumentLines(lines []string) int {
	flag, value, _ := strings.Cut(lines[0], "=")
	if !strings.HasPrefix(flag, "-") {
		value = lines[0]
	}
	if !strings.HasPrefix(value, "{") || json.Valid([]byte(value)) {
		return 1
	}
	if next := slices.IndexFunc(lines[1:], func(line string) bool { return strings.HasPrefix(line, "-") }); next >= 0 {
		return 1 + next
	}
	return len(lines)
}

func holdsSeveralArguments(arg string) bool {
	words := strings.Fields(arg)
	return len(words) > 1 && (strings.HasPrefix(arg, "--") && !strings.Contains(words[0], "=") || engines.IsLauncher(words))
}

// readEntries also takes a plain copy of the /proc file, with NULs between entries.
func (r *reader) readEntries(file io.Reader) ([]string, error) {
	content, err := r.readSetting(file)
	if err != nil {
		return nil, err
	}
	separators := "\r\n"
	if bytes.ContainsRune(content, 0) {
		separators = "\x00"
	}
	var lines []string
	for line := range strings.FieldsFuncSeq(string(content), func(r rune) bool { return strings.ContainsRune(separators, r) }) {
		if line := strings.TrimSpace(line); line != "" {
			lines = append(lines, line)
		}
	}
	return lines, nil
}

func (r *reader) readJSON(file io.Reader, into any) error {
	content, err := r.readSetting(file)
	if err != nil {
		return err
	}
	return json.Unmarshal(content, into)
}

func (r *reader) readSetting(file io.Reader) ([]byte, error) {
	content, err := io.ReadAll(io.LimitReader(decoded(file), maxSettingBytes+1))
	r.settingsBytes += len(content)
	if len(content) > maxSettingBytes {
		return nil, fmt.Errorf("it is larger than %d MiB", maxSettingBytes>>20)
	}
	return content, err
}
