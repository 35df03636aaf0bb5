package web

import (
	"fmt"
	"log/slog"
	"net/http"
	"strings"

	"github.com/kvscope/kvscope/internal/recording/flight"
	"github.com/kvscope/kvscope/internal/report"
)

const archiveSuffix = ".tar.gz"

// incidentRoutes serves what the flight recorder has kept.
type incidentRoutes struct {
	recorder *flight.Recorder
	access   Access
	logger   *slog.Logger
	// sending has a token for each download under way.
	sending chan struct{}
}

// mostDownloads run at once, and others wait. Each takes a megabyte or two, and time from the rounds.
const mostDownloads = 4

func newIncidentRoutes(recorder *flight.Recorder, access Access, logger *slog.Logger) incidentRoutes {
	return incidentRoutes{recorder, access, logger, make(chan struct{}, mostDownloads)}
}

func (h incidentRoutes) register(mux *http.ServeMux) {
	mux.Handle("GET /api/v1/incidents", h.access.shared(h.list))
	mux.HandleFunc("GET /api/v1/incidents/{file}", h.incident)
	mux.HandleFunc("GET /api/v1/recent"+archiveSuffix, h.recent)
}

// visible returns the incidents as this client may see them.
func (h incidentRoutes) visible(r *http.Request) []flight.Incident {
	incidents := h.recorder.Incidents()
	if len(incidents) > 0 && !h.access.trusts(r) {
		for i := range incidents {
			incidents[i].Findings = withheld(incidents[i].Findings)
		}
	}
	return incidents
}

func (h incidentRoutes) list(w http.ResponseWriter, r *http.Request) {
	var incidents []report.Incident
	for _, in := range h.visible(r) {
		incidents = append(incidents, report.Incident{ID: in.ID, Findings: in.Findings, Recording: "/api/v1/incidents/" + in.ID + archiveSuffix, From: in.From, To: in.To})
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store") // what it holds depends on who asks
	_ = report.IncidentsJSON(w, incidents)      // it fails only when the client has gone
}

func (h incidentRoutes) incident(w http.ResponseWriter, r *http.Request) {
	id, isArchive := strings.CutSuffix(r.PathValue("file"), archiveSuffix)
	if h.refuses(w, r) {
		return
	}
	download, found := h.recorder.Download(id)
	if !found || !isArchive {
		http.Error(w, fmt.Sprintf("There is no such recording. /api/v1/incidents lists those that are kept: up to %d, until kvscope restarts.", flight.MostIncidents), http.StatusNotFound)
		return
	}
	h.send(w, r, download)
}

func (h incidentRoutes) recent(w http.ResponseWriter, r *http.Request) {
	if h.refuses(w, r) {
		return
	}
	download, found := h.recorder.Recent()
	if !found {
		http.Error(w, "kvscope has not read its engines yet.", http.StatusServiceUnavailable)
		return
	}
	h.send(w, r, download)
}

func (h incidentRoutes) refuses(w http.ResponseWriter, r *http.Request) bool {
	refused := !h.access.trusts(r)
	if refused {
		http.Error(w, "A recording has request ids and log lines. "+howToBeTrusted, http.StatusForbidden)
	}
	return refused
}

func (h incidentRoutes) send(w http.ResponseWriter, r *http.Request, download flight.Download) {
	select {
	case h.sending <- struct{}{}:
		defer func() { <-h.sending }()
	case <-r.Context().Done():
		return
	}
	w.Header().Set("Content-Type", "application/gzip")
	w.Header().Set("Content-Disposition", `attachment; filename="kvscope-`+download.Name+archiveSuffix+`"`)
	w.Header().Set("Cache-Control", "no-store")
	if err := download.Pack(w); err != nil {
		h.logger.Debug("A recording was not sent whole", "err", err)
		panic(http.ErrAbortHandler) // so that the client does not take a part for the whole
	}
}
