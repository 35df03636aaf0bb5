package launch

import (
	"encoding/json"
	"strings"
	"testing"
)

func FuzzStandardJSON(f *testing.F) {
	f.Add(`a "80G" \ NaN`, uint16(80))
	f.Fuzz(func(t *testing.T, text string, size uint16) {
		var got struct {
			Text string
			Size int64
		}
		loose := `{"Text":` + jsonText(text) + `,"Size":` + jsonText(size) + `G}`
		if err := json.Unmarshal([]byte(standardJSON(loose)), &got); err != nil || got.Text != string([]rune(text)) || got.Size != int64(size)<<30 {
			t.Errorf("%s gave %+v, %v", loose, got, err)
		}
		if json.Valid([]byte(text)) != json.Valid([]byte(standardJSON(text))) && !strings.ContainsAny(text, "kKmMgGtTN") {
			t.Errorf("%q became %q", text, standardJSON(text))
		}
	})
}
