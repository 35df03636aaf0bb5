package runbooks

import (
	"fmt"
	"strings"
)

// Markdown returns docs/runbooks.md.
func Markdown() string {
	var blocks []string
	for _, s := range sections("") {
		blocks = append(append(blocks, strings.Repeat("#", s.Level)+" "+s.Title), s.Paragraphs...)
		var list []string
		for i, row := range s.Table {
			list = append(list, "| "+strings.Join(row, " | ")+" |")
			if i == 0 {
				list = append(list, strings.Repeat("|---", len(row))+"|")
			}
		}
		for _, p := range s.Points {
			list = append(list, fmt.Sprintf("- **%s.** %s", p.Name, p.Text))
		}
		if len(list) > 0 {
			blocks = append(blocks, lines(list...))
		}
		if s.Commands != "" {
			blocks = append(blocks, lines("```sh", s.Commands, "```"))
		}
	}
	return strings.Join(blocks, "\n\n") + "\n"
}
