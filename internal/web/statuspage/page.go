// Package statuspage is the status page of one node, with a few minutes of history in memory.
package statuspage

import (
	_ "embed"
	"fmt"
	"hash/fnv"
	"html/template"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/common/version"

	"github.com/kvscope/kvscope/internal/detect"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/recording/flight"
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
	//go:embed chart.js
	chartScript string

	page = document.New(markup, style, chartScript+script, template.FuncMap{"clock": wording.Clock, "splitCode": splitCode, "id": idOf, "count": wording.Count[int], "row": rowID})
)

// idOf gives an element the id by which a refresh finds it again. It holds none of an engine's text.
func idOf(parts ...any) string {
	sum := fnv.New64a()
	for _, part := range parts {
		fmt.Fprintf(sum, "%q", fmt.Sprint(part))
	}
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
	return &Page{options: options, history: history{step: max(options.Interval, time.Second), engines: map[string]*track{}, departures: departures{roles: map[string]model.Role{}}}}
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
	// Incidents has the newest first. MayDownload says whether this client gets their recordings.
	Incidents   []flight.Incident
	MayDownload bool
}

// view is what the template gets.
type view struct {
	Options
	Moment
	Version       string
	RefreshMillis int64
	Verdict       verdict
	// Current are the entries above the engines, and Earlier those below.
	Current, Earlier []entry
	// LastEnded says how long ago a current entry ended, if one has.
	LastEnded string
	Unread    []unreadEngines
	Engines   engineList
	Gaps      []report.Gap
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
	var entries []entry
	if status := now.Status; status != nil {
		entries = entriesOf(now, p.options.Node)
		rows = rowsOf(status, &p.history, entries)
		v.Current, v.Earlier = arrangeEntries(entries, status.Time)
		if i := slices.IndexFunc(v.Current, entry.isOver); i >= 0 {
			v.LastEnded = wording.Duration(status.Time.Sub(v.Current[i].ended))
		}
		v.Engines, v.Unread = arrange(rows), unreadOf(status)
		v.Gaps, v.Absent = report.SourceGaps(status)
		v.Gaps = append(report.DetectorGaps(status), v.Gaps...)
	}
	v.Verdict = verdictOf(now, rows, entries, p.history.departures.awaited)
	return v
}
