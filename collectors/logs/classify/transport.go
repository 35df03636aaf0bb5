package classify

import (
	"regexp"
	"strings"
	"time"

	"github.com/kvscope/kvscope/internal/model"
)

// This file reads the transports' own lines. vLLM learns only that NIXL failed, and NIXL only that
// its backend did: the reason is in what the lowest of them logged just before.

// How far from a failure an error may be, and how far apart two of one run.
const (
	nearTime            = 10 * time.Second
	nearLines, runLines = 500, 20
)

// errorRun is a run of the transports' errors. Of each layer it has the first, since the later ones follow from that.
type errorRun struct {
	// first has UCX's, libfabric's and NIXL's.
	first    [3]*transportError
	lastLine int64
	heard    time.Time
	// quoted is set once a failure has taken it, so that the next error begins another.
	quoted bool
}

type transportError struct {
	line
	// kept is set once it is in the transcript.
	kept bool
}

var failureWord = regexp.MustCompile(`(?i)fail|error|fatal|unable|cannot|timed? ?out`)

// isTransportError also takes warnings that tell of one: libfabric has no higher level, and UCX lowers what NIXL handles.
func isTransportError(l line) bool {
	return l.voice() == transport && (l.level == levelError || l.level == levelWarning && failureWord.MatchString(l.message))
}

func layerOf(site string) int {
	switch {
	case strings.HasPrefix(site, ucxSite):
		return 0
	case site == "libfabric":
		return 1
	default:
		return 2
	}
}

// noteTransportError remembers an error for the failure that will follow. known is set if a rule puts it in the transcript.
func (c *Classifier) noteTransportError(l line, known bool) {
	// NCCL uses libfabric too, so only NIXL's own files show NIXL's backend.
	if strings.HasPrefix(l.source.site, "libfabric_") {
		c.batch.Facts.Circumstances |= model.UsesLibfabric
	}
	run, found := c.errorRuns.get(l.source.origin)
	if !found || run.quoted || c.lines > run.lastLine+runLines || c.now.Sub(run.heard) > nearTime {
		run = &errorRun{}
		c.errorRuns.put(l.source.origin, run)
	}
	run.lastLine, run.heard = c.lines, c.now
	if first := &run.first[layerOf(l.source.site)]; *first == nil || (*first).level < l.level {
		l.shown = strings.Clone(l.message[:min(len(l.message), maxQuoteBytes)])
		l.message, l.status = "", ""
		*first = &transportError{l, known}
	}
}

// nearestErrors returns the transports' errors that are near enough to belong to a failure that is read now.
func (c *Classifier) nearestErrors(origin string) []string {
	run, found := c.errorRuns.get(origin)
	if !found || c.lines > run.lastLine+nearLines || c.now.Sub(run.heard) > nearTime {
		return nil
	}
	return c.take(run)
}

// take returns a run's lines, and puts them in the transcript.
func (c *Classifier) take(run *errorRun) (lines []string) {
	run.quoted = true
	for _, e := range run.first {
		if e == nil {
			continue
		}
		if !e.kept {
			c.keep(e.line)
			e.kept = true
		}
		lines = append(lines, e.shown)
	}
	return lines
}

var (
	// UCX also chooses a protocol from host memory for every peer, which is emulated on healthy NVLink and carries no KV.
	gpuToGPU = regexp.MustCompile(`remote memory (?:read|write) .*(?:into|from) (?:cuda|rocm|ze-device)\S*(?: memory)? (?:from|to) (?:cuda|rocm|ze-device)`)
	rdmaLane = regexp.MustCompile(`\b(?:rc|dc|ud)_(?:mlx5|verbs)\b`)
	ipcLane  = regexp.MustCompile(`\b(?:cuda|rocm)_ipc\b`)
)

// readTableRow reports whether the row is about KV. One whose title was left out is taken to be: it was pasted for a reason.
func (c *Classifier) readTableRow(l line, m *match) bool {
	title, titled := c.titles.get(l.source)
	if titled && !gpuToGPU.MatchString(title) {
		return false
	}
	lane := m.group("lane")
	if m.group("method") == "zero-copy" {
		fast := titled && (rdmaLane.MatchString(lane) || ipcLane.MatchString(lane))
		c.batch.Facts.ZeroCopy = c.batch.Facts.ZeroCopy || fast
		return fast
	}
	f := failureOf(l, m)
	if titled {
		f.lines = []evidence{{text: title}, f.lines[0]}
	}
	if rdmaLane.MatchString(lane) {
		f.event.Circumstances |= model.StagesOnHost
	}
	c.merge(f, c.now)
	return true
}

// readLanes reports whether TCP is all that UCX has for a peer. rma_am alone says only that no lane does plain RMA: zero-copy has lanes of its own.
func (c *Classifier) readLanes(l line, m *match) bool {
	if rdmaLane.MatchString(l.message) || ipcLane.MatchString(l.message) || strings.Contains(l.message, " self cfg") {
		return false
	}
	c.merge(failureOf(l, m), c.now)
	return true
}
