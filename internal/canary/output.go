package canary

import (
	"bytes"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/nixlprobe"
)

// Bounds on what a result quotes of a child's or a peer's output.
const (
	maxLines     = 12
	maxLineBytes = 500
	// maxReadBytes of a line are read, which holds a row of UCX's tables.
	maxReadBytes = 2000
)

// output keeps what matters of a child's standard output and error, within bounds.
type output struct {
	mu      sync.Mutex
	partial []byte
	lines   []string
	routes  routes
	// signal is what Go's runtime caught. It then dumps registers, and exits with a plain status.
	signal string
}

var fatalSignal = regexp.MustCompile(`^SIG[A-Z]+: .+`)

func (o *output) Write(text []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for part := range bytes.Lines(text) {
		o.partial = append(o.partial, part[:min(len(part), maxReadBytes-len(o.partial))]...)
		if part[len(part)-1] == '\n' {
			o.endLine()
		}
	}
	return len(text), nil
}

func (o *output) endLine() {
	line := strings.TrimSpace(string(o.partial))
	o.partial = o.partial[:0]
	if line == "" || o.signal != "" {
		return
	}
	inTable := o.routes.read(line)
	switch {
	case inTable:
	case fatalSignal.MatchString(line):
		o.signal = line
	default:
		o.lines = append(o.lines[max(0, len(o.lines)+1-maxLines):], line)
	}
}

func (o *output) last() []string {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.endLine()
	return slices.Clone(o.lines)
}

func (o *output) causeOfDeath(status string) string {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.signal != "" {
		status = o.signal
	}
	return "it ended with " + status
}

func (o *output) nameTransports(transfers []model.ProbeTransfer) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for i, t := range transfers {
		r := o.routes.find(nixlprobe.Operation(t.Operation), shape{t.Bytes, t.Descriptors}.length())
		transfers[i].Transport, transfers[i].Protocol = model.CleanLabel(r.transport), model.CleanLabel(r.protocol)
	}
}
