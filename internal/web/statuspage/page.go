// Package statuspage is the status page of one node, with a few minutes of history in memory.
package statuspage

import (
	_ "embed"
	"fmt"
	"hash/fnv"
	"html/template"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/common/version"

	"github.com/kvscope/kvscope/internal/detect"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/report"
	"github.com/kvscope/kvscope/internal/web/document"
	"github.com/kvscope/kvscope/internal/wording"
)

var (
	//go:embed page.html
	markup string
	//go:embed page.css
	style string
	//go:embed page.js
	script string

	page = document.New(markup, style, script, template.FuncMap{"clock": wording.Clock, "splitCode": splitCode, "id": idOf, "count": wording.Count[int]})
)

// idOf gives an element the id by which a refresh finds it again. It holds none of an engine's text.
func idOf(parts ...any) string {
	sum := fnv.New64a()
	fmt.Fprintf(sum, "%q", parts)
	return fmt.Sprintf("i%x", sum.Sum64())
}

// slowestRefresh keeps a long interval from hiding that kvscope has stopped answering.
const slowestRefresh = 5 * time.Second

// Options are what does not change while kvscope runs.
type Options struct {
	// Node names the machine, and Notice heads the page. Either may be empty.
	Node, Notice string
	// Interval is the time between rounds.
	Interval time.Duration
}

// Page remembers the last minutes, and draws them with the present. It is safe for concurrent use.
type Page struct {
	options Options
	mu      sync.RWMutex
	history history
}

// New returns a page with no history.
func New(options Options) *Page {
	return &Page{options: options, history: history{step: max(options.Interval, time.Second), engines: map[string]*track{}}}
}

// Record takes the outcome of a round.
func (p *Page) Record(status *model.Status, events []detect.Event) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.history.record(status, events)
}

// Moment is how kvscope stands at one request.
type Moment struct {
	// Status is nil before the first round.
	Status             *model.Status
	Stalled, BadConfig bool
}

// view is what the template gets.
type view struct {
	Options
	Moment
	Version       string
	RefreshMillis int64
	Verdict       verdict
	Faults        []fault
	Cleared       []clearedFault
	Engines       engineList
	Gaps          []report.Gap
	// Absent names the hardware that the node seems not to have.
	Absent string
}

// Write sends the page. After an error, nothing has been sent.
func (p *Page) Write(w http.ResponseWriter, r *http.Request, now Moment) error {
	return page.Write(w, r, p.view(now))
}

func (p *Page) view(now Moment) view {
	p.mu.RLock()
	defer p.mu.RUnlock()
	v := view{Options: p.options, Moment: now, Version: version.Version, RefreshMillis: min(p.history.step, slowestRefresh).Milliseconds()}
	var rows []engineRow
	if status := now.Status; status != nil {
		rows = rowsOf(status, &p.history)
		v.Faults, v.Cleared = faultsOf(status), clearedOf(p.history.cleared, status.Time)
		v.Engines = arrange(rows)
		v.Gaps, v.Absent = report.SourceGaps(status)
		v.Gaps = append(report.DetectorGaps(status), v.Gaps...)
	}
	v.Verdict = verdictOf(now, rows)
	return v
}
