package classify

import (
	"slices"

	"github.com/kvscope/kvscope/internal/model"
)

// reading is the account of a pasted log, for when it shows no fault: what was known, and what was not.
// A running engine's classifier has none, and the methods then do nothing.
type reading struct {
	model.LogReading
	examples [ofAnyLine + 1][]string
}

// errorSort orders errors by how much they tell.
type errorSort int

const (
	ofTransport errorSort = iota
	ofException
	ofAnyLine
)

const maxExamples = 3

func (r *reading) recognised(about string) {
	const most = 16
	if r != nil && about != "" {
		r.Recognised = addNew(r.Recognised, about, most)
	}
}

func (r *reading) unjudged(message string, sort errorSort) {
	if r == nil {
		return
	}
	r.Unjudged++
	if len(r.examples[sort]) < maxExamples {
		r.examples[sort] = addNew(r.examples[sort], tidy(message), maxExamples)
	}
}

func (r *reading) crashed(exception string) {
	if r != nil {
		r.Crashes = addNew(r.Crashes, tidy(exception), maxExamples)
	}
}

// take returns the account so far, and begins a new one.
func (r *reading) take() model.LogReading {
	if r == nil {
		return model.LogReading{}
	}
	taken := r.LogReading
	taken.Examples = slices.Concat(r.examples[:]...)
	taken.Examples = taken.Examples[:min(len(taken.Examples), maxExamples)]
	*r = reading{}
	return taken
}

func addNew(list []string, text string, most int) []string {
	if len(list) == most || slices.Contains(list, text) {
		return list
	}
	return append(list, text)
}
