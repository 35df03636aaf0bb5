package runbooks

import (
	_ "embed"
	"html/template"
	"net/http"
	"regexp"
	"strings"

	"github.com/kvscope/kvscope/internal/web/document"
)

var (
	//go:embed page.html
	markup string
	//go:embed page.css
	style string

	page = document.New(markup, style, "", template.FuncMap{"parts": parts})
)

// Write sends the runbooks, with commands for a node. After an error, nothing has been sent.
func Write(w http.ResponseWriter, r *http.Request, node string) error {
	return page.Write(w, r, sections(node))
}

// part is a run of text that looks alike.
type part struct {
	Text, Anchor string
	Code         bool
}

var markdownLink = regexp.MustCompile(`\[([^\]]+)\]\(([^)]+)\)`)

// parts reads a section's Markdown. A link to another page of the manual stays plain text, since kvscope does not serve it.
func parts(text string) (all []part) {
	add := func(text, anchor string) {
		for i, run := range strings.Split(text, "`") {
			if run != "" {
				all = append(all, part{run, anchor, i%2 == 1})
			}
		}
	}
	var done int
	for _, at := range markdownLink.FindAllStringSubmatchIndex(text, -1) {
		add(text[done:at[0]], "")
		anchor, isHere := strings.CutPrefix(text[at[4]:at[5]], "#")
		if !isHere {
			anchor = ""
		}
		add(text[at[2]:at[3]], anchor)
		done = at[1]
	}
	add(text[done:], "")
	return all
}
