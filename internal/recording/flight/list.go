package flight

import (
	"io"
	"slices"
	"time"

	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/recording"
)

// Incident is one as it stands.
type Incident struct {
	ID string
	// Findings has the most important first, cleared ones too.
	Findings []model.Finding
	// From and To bound its recording, which still grows if Recording is set.
	From, To  time.Time
	Recording bool
}

// Incidents returns those that are kept, the newest first.
func (r *Recorder) Incidents() (list []Incident) {
	r.mu.Lock()
	defer r.mu.Unlock()
	uncut, _ := r.tape.Uncut()
	for _, in := range slices.Backward(r.incidents) {
		listed := Incident{ID: in.id, Findings: slices.Clone(in.findings), From: r.lastRound.Add(-uncut), To: r.lastRound, Recording: in.recording}
		model.SortFindings(listed.Findings)
		if len(in.segments) > 0 {
			listed.From = in.segments[0].From
		}
		if !in.recording {
			listed.To = in.segments[len(in.segments)-1].To
		}
		list = append(list, listed)
	}
	return list
}

// Download is a recording that is ready to be sent. It does not hold up the Recorder.
type Download struct {
	// Name is that of the folder in the archive.
	Name     string
	segments []*recording.Segment
	findings []recording.LiveFinding
}

// Pack writes the .tar.gz.
func (d Download) Pack(to io.Writer) error { return recording.Pack(to, d.Name, d.segments, d.findings) }

// Download returns an incident's recording, up to the last round if it still grows.
func (r *Recorder) Download(id string) (download Download, found bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	i := slices.IndexFunc(r.incidents, func(in *incident) bool { return in.id == id })
	if i < 0 {
		return Download{}, false
	}
	in := r.incidents[i]
	if in.recording {
		r.cut()
	}
	download = Download{Name: id, segments: slices.Clone(in.segments)}
	for _, f := range in.findings {
		download.findings = append(download.findings, recording.LiveFinding{Engine: f.Engine, Kind: f.Kind, Cause: f.Cause, RaisedAt: f.RaisedAt})
	}
	return download, true
}

// Recent returns the lookback. A node that has raised nothing still has its side of a pool's ledger.
func (r *Recorder) Recent() (download Download, found bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.cut()
	return Download{Name: newID(r.lastRound), segments: slices.Clone(r.recent)}, len(r.recent) > 0
}
