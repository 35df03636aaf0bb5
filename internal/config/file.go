package config

import (
	"bytes"
	"fmt"
	"sync"

	"github.com/kvscope/kvscope/internal/config/userfile"
)

// File is a config file that can be reloaded. It is safe for concurrent use.
type File struct {
	path string

	mu      sync.Mutex
	content []byte
	config  *Config
	err     error
	// wasEmpty is set if the last reading had no bytes.
	wasEmpty bool
}

// Open loads the file at path. With no path, the File sets nothing.
func Open(path string) (*File, error) {
	file := &File{path: path, config: &Config{}}
	if _, err := file.Reload(); err != nil {
		return nil, err
	}
	return file, nil
}

// Reload reads the file again, and reports whether the outcome differs from
// the last one. After an error the last good config stays in force.
func (f *File) Reload() (changed bool, err error) {
	if f.path == "" {
		return false, nil
	}
	content, err := userfile.Read(f.path)

	f.mu.Lock()
	defer f.mu.Unlock()
	// A file that is saved in place is empty for a moment. It must be so twice to drop the settings in force.
	emptyBefore := f.wasEmpty
	f.wasEmpty = err == nil && len(content) == 0
	if f.wasEmpty && !emptyBefore && len(f.content) > 0 {
		return false, f.err
	}
	if err == nil && f.err == nil && bytes.Equal(content, f.content) {
		return false, nil
	}
	var config *Config
	if err == nil {
		config, err = Parse(content)
	}
	if err != nil {
		err = fmt.Errorf("config file %s: %w", f.path, err)
		changed, f.err = f.err == nil || f.err.Error() != err.Error(), err
		return changed, err
	}
	f.content, f.config, f.err = content, config, nil
	return true, nil
}

// Current returns the config in force.
func (f *File) Current() *Config {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.config
}

// Loaded reports whether the last reload succeeded.
func (f *File) Loaded() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.err == nil
}
