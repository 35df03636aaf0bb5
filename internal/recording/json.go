package recording

import (
	"bytes"
	"encoding/json"
	"regexp"

	"github.com/kvscope/kvscope/internal/model"
)

var jsonString = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)

// decodeClean cleans every text on the way. kvscope writes them clean, but a recording may come from anyone.
func decodeClean(text []byte, into any) error {
	if bytes.ContainsFunc(text, func(r rune) bool { return r == '\\' || r > '~' }) {
		text = jsonString.ReplaceAllFunc(text, func(quoted []byte) []byte {
			var plain string
			if json.Unmarshal(quoted, &plain) != nil {
				return quoted
			}
			clean, _ := json.Marshal(model.CleanText(plain, maxLineBytes))
			return clean
		})
	}
	return json.Unmarshal(text, into)
}
