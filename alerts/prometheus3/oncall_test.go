package prometheus3

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/rules"

	"github.com/kvscope/kvscope/internal/model"
)

// notification is one unbroken time for which an alert fired.
type notification struct {
	labels labels.Labels
	// resolved is zero while it fires.
	fired, resolved time.Time
	// firstDescription is the one that was sent at once, and description the latest.
	firstDescription, description string
	lastSeen                      time.Time
}

func (n *notification) name() string { return n.labels.Get(labels.AlertName) }
func (n *notification) pages() bool  { return n.labels.Get("severity") == string(model.Critical) }
func (n *notification) firing() bool { return n.resolved.IsZero() }

func (n *notification) names(cause string) bool {
	return strings.Contains(n.description, "("+cause+")")
}

func (n *notification) String() string {
	text := fmt.Sprintf("%s (%s) at %s", n.name(), n.labels.Get("severity"), n.fired.Sub(epoch))
	if !n.firing() {
		text += fmt.Sprintf(" until %s", n.resolved.Sub(epoch))
	}
	return text
}

// onCall keeps one pool's alerts.
type onCall struct {
	heard []*notification
	// active names the alerts that are pending or firing, as of the last evaluation.
	active []string
}

// hear takes the pool's pending and firing alerts after an evaluation.
func (o *onCall) hear(now time.Time, alerts []*rules.Alert) {
	o.active = o.active[:0]
	for _, alert := range alerts {
		o.active = append(o.active, alert.Labels.Get(labels.AlertName))
		if alert.State != rules.StateFiring {
			continue
		}
		description := alert.Annotations.Get("description")
		i := slices.IndexFunc(o.heard, func(n *notification) bool { return n.firing() && labels.Equal(n.labels, alert.Labels) })
		if i < 0 {
			i = len(o.heard)
			o.heard = append(o.heard, &notification{labels: alert.Labels, fired: now, firstDescription: description})
		}
		o.heard[i].description, o.heard[i].lastSeen = description, now
	}
	for _, n := range o.heard {
		if n.firing() && n.lastSeen.Before(now) {
			n.resolved = now
		}
	}
}

func (o *onCall) paged() bool { return slices.ContainsFunc(o.heard, (*notification).pages) }

func (o *onCall) pages() []*notification {
	return slices.DeleteFunc(slices.Clone(o.heard), func(n *notification) bool { return !n.pages() })
}

// thePage checks that the incident has had one page, which came after it began, still
// fires and names the cause, if one is given. It returns the first page, or nil.
func (s *site) thePage(began time.Time, cause string) *notification {
	s.scraper.Helper()
	pages := s.pages()
	switch {
	case len(pages) == 0:
		s.errorf("nothing paged")
		return nil
	case pages[0].fired.Before(began):
		s.errorf("a page came before the fault:\n%s", pages[0].firstDescription)
	case len(pages) > 1:
		s.errorf("%d pages came for one incident", len(pages))
	case !pages[0].firing():
		s.errorf("the page did not hold")
	case cause != "" && !pages[0].names(cause):
		s.errorf("the page does not name %s:\n%s", cause, pages[0].description)
	}
	return pages[0]
}

func (s *site) wantNoPage() {
	s.scraper.Helper()
	if pages := s.pages(); len(pages) > 0 {
		s.errorf("false page %s:\n%s", pages[0], pages[0].firstDescription)
	}
}
