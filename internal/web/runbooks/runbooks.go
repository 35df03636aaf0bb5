// Package runbooks has a section for every alert and cause, made from the rules and the catalogue.
// kvscope serves them as a page, and docs/runbooks.md has the same with the same anchors.
package runbooks

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/kvscope/kvscope/alerts"
	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/model"
)

// section is a heading with what is under it. Its texts may have Markdown's `code` and [links](#anchor).
type section struct {
	Level         int
	Title, Anchor string
	Paragraphs    []string
	// Table has its head first.
	Table    [][]string
	Points   []point
	Commands string
}

type point struct{ Name, Text string }

// Anchor returns where a finding's runbook is. A cause without a section of its own leads to its kind's.
func Anchor(kind model.Kind, cause model.Cause) string {
	if cause == model.Undetermined || catalogue.Of(kind).Cause(cause).Cause == "" {
		return string(kind)
	}
	return anchorOf(kind, cause)
}

// anchorOf numbers the sections of a cause whose remedy differs between kinds, as GitHub numbers equal headings.
func anchorOf(kind model.Kind, cause model.Cause) string {
	var remedies []string
	for _, entry := range catalogue.Entries {
		if known := entry.Cause(cause); known.Cause != "" && !slices.Contains(remedies, known.Remedy) {
			remedies = append(remedies, known.Remedy)
		}
	}
	if n := slices.Index(remedies, catalogue.Of(kind).Cause(cause).Remedy); n > 0 {
		return fmt.Sprintf("%s-%d", cause, n)
	}
	return string(cause)
}

func link[T ~string](name T, anchor string) string { return fmt.Sprintf("[`%s`](#%s)", name, anchor) }

func kindLink(kind model.Kind) string { return link(kind, string(kind)) }

// sections takes the node that the commands are for, if that is known.
func sections(node string) []section {
	intro := section{Level: 1, Title: "Runbooks", Anchor: "runbooks", Paragraphs: []string{
		"An alert covers a pool, and its description names the leading cause: look that up under [Causes](#causes). A finding is one fault on one engine.",
		"The commands below need these names, and a node's kvscope at `localhost:" + alerts.LocalPort + "`. The alert ends with the command that brings it there. " +
			"In Kubernetes an engine is called `NAMESPACE/POD`.",
	}, Commands: setUp(node)}
	return slices.Concat([]section{intro}, alertSections(), causeSections())
}

func alertSections() []section {
	all := []section{{
		Level: 2, Title: "Alerts", Anchor: "alerts", Paragraphs: []string{"`critical` pages, and `warning` is for a queue. The figures are the defaults."},
		Table: [][]string{{"Alert", "Severity", "After", "When"}},
	}}
	o := alerts.Defaults()
	o.TestPage = true
	for _, group := range alerts.Groups(o) {
		for _, rule := range group.Rules {
			if rule.Alert == "" {
				continue
			}
			book, anchor := rule.Runbook, strings.ToLower(rule.Alert)
			all[0].Table = append(all[0].Table, []string{link(rule.Alert, anchor), rule.Labels["severity"], rule.For, rule.When})
			commands := commandsOfAlert(rule)
			if book.Kind != "" {
				book.Fix = strings.TrimSpace(book.Fix + " Follow the cause that the alert names, under " + kindLink(book.Kind) + ".")
			}
			all = append(all, sectionOf(3, rule.Alert, anchor, book, commands))
		}
	}
	return all
}

func causeSections() []section {
	var kinds []string
	for _, kind := range model.Kinds {
		kinds = append(kinds, kindLink(kind))
	}
	all := []section{{Level: 2, Title: "Causes", Anchor: "causes"}, {
		Level: 3, Title: string(model.Undetermined), Anchor: string(model.Undetermined),
		Paragraphs: []string{
			"The fault is seen, but not its cause. Often that shows only beside another node's engines: download each node's last minutes, and replay them together.",
			"The first steps are under the finding's kind: " + strings.Join(kinds, ", ") + ".",
		},
		Commands: replayTogether,
	}}
	for _, entry := range catalogue.Entries {
		all = append(all, kindSection(entry))
		for _, cause := range entry.Causes {
			anchor := Anchor(entry.Kind, cause.Cause)
			if slices.ContainsFunc(all, func(s section) bool { return s.Anchor == anchor }) {
				continue // it is the kind's, or an earlier kind has it too
			}
			summary, _ := catalogue.Describe(entry.Kind, cause.Cause)
			remedy := catalogue.SharedRemedy(entry.Kind, cause.Cause)
			book := alerts.Runbook{Meaning: strings.TrimSuffix(summary, "."), Harm: cmp.Or(cause.Harm, entry.Harm), Confirm: cmp.Or(cause.Confirm, entry.Confirm), Fix: remedy, Kind: entry.Kind}
			all = append(all, sectionOf(4, string(cause.Cause), anchor, book, commandsOfFault(book, len(cause.Lines) > 0)))
		}
	}
	return all
}

func kindSection(entry catalogue.KindEntry) section {
	var links []string
	for _, cause := range entry.Causes {
		if cause.Cause != model.Undetermined {
			links = append(links, link(cause.Cause, Anchor(entry.Kind, cause.Cause)))
		}
	}
	meaning, remedy := entry.Meaning+".", catalogue.SharedRemedy(entry.Kind, model.Undetermined)
	if len(links) > 0 {
		meaning += " Its causes: " + strings.Join(links, ", ") + "."
	}
	return section{
		Level: 3, Title: string(entry.Kind), Anchor: string(entry.Kind), Paragraphs: []string{meaning, "With the cause `undetermined`: " + remedy},
		Commands: commandsOfFault(alerts.Runbook{Confirm: entry.Confirm, Fix: remedy, Kind: entry.Kind}, false),
	}
}

func sectionOf(level int, title, anchor string, book alerts.Runbook, commands string) section {
	return section{
		Level: level, Title: title, Anchor: anchor, Paragraphs: []string{book.Meaning + "."}, Commands: commands,
		Points: []point{{"Harm", book.Harm}, {"Confirm", book.Confirm}, {"Fix", book.Fix}},
	}
}
