package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/kvscope/kvscope/alerts"
	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/model"
)

func rulesWhere(keep func(alerts.Rule) bool) []alerts.Rule {
	var rules []alerts.Rule
	o := alerts.Defaults()
	o.TestPage = true
	for _, group := range alerts.Groups(o) {
		rules = append(rules, slices.DeleteFunc(group.Rules, func(rule alerts.Rule) bool { return !keep(rule) })...)
	}
	return rules
}

func link[T ~string](name T) string {
	return fmt.Sprintf("[`%s`](#%s)", name, strings.ToLower(string(name)))
}

func runbooks() string {
	var page strings.Builder
	page.WriteString(`# Runbooks

An alert covers a pool, and its description names the leading cause: look that up under [Causes](#causes).
A finding is one fault on one engine. [alerting.md](alerting.md) says how to load and change the rules, and
[detectors.md](detectors.md) when a finding is raised.

## Alerts

` + "`critical` pages, and `warning`" + ` is for a queue.

| Alert | Severity | After | When |
|---|---|---|---|
`)
	all := rulesWhere(func(rule alerts.Rule) bool { return rule.Alert != "" })
	for _, rule := range all {
		fmt.Fprintf(&page, "| %s | %s | %s | %s |\n", link(rule.Alert), rule.Labels["severity"], rule.For, rule.When)
	}
	for _, rule := range all {
		book := rule.Runbook
		if book.Kind != "" {
			book.Fix = strings.TrimSpace(book.Fix + " Follow the cause that the alert names, under " + link(book.Kind) + ".")
		}
		section(&page, "### "+rule.Alert, book)
	}
	page.WriteString("\n## Causes\n")
	for i, entry := range catalogue.Entries {
		causes(&page, entry, catalogue.Entries[:i])
	}
	return page.String()
}

// causes gives a section to each of a kind's causes that no earlier kind has too.
func causes(page *strings.Builder, entry catalogue.KindEntry, earlier []catalogue.KindEntry) {
	var links []string
	for _, cause := range entry.Causes {
		if cause.Cause != model.Undetermined {
			links = append(links, link(cause.Cause))
		}
	}
	var listed string
	if len(links) > 0 {
		listed = " Its causes: " + strings.Join(links, ", ") + "."
	}
	fmt.Fprintf(page, "\n### %s\n\n%s.%s\n\nWith the cause `undetermined`: %s\n",
		entry.Kind, entry.Meaning, listed, catalogue.SharedRemedy(entry.Kind, model.Undetermined))
	for _, cause := range entry.Causes {
		if cause.Cause == model.Undetermined || slices.ContainsFunc(earlier, func(other catalogue.KindEntry) bool { return other.Cause(cause.Cause).Remedy == cause.Remedy }) {
			continue
		}
		summary, _ := catalogue.Describe(entry.Kind, cause.Cause)
		section(page, "#### "+string(cause.Cause), alerts.Runbook{
			Meaning: strings.TrimSuffix(summary, "."), Harm: cmp.Or(cause.Harm, entry.Harm), Confirm: cmp.Or(cause.Confirm, entry.Confirm), Fix: catalogue.SharedRemedy(entry.Kind, cause.Cause),
		})
	}
}

func section(page *strings.Builder, heading string, book alerts.Runbook) {
	fmt.Fprintf(page, "\n%s\n\n%s.\n\n- **Harm.** %s\n- **Confirm.** %s\n- **Fix.** %s\n", heading, book.Meaning, book.Harm, book.Confirm, book.Fix)
}
