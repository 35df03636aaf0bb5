package cost

import (
	"compress/gzip"
	"io"
	"os"
	"strconv"
	"strings"
	"testing"
)

// What the recorded decode had served when its page was saved.
const pageRequests, pageRequestBytes = 124, 181_000

// page is a metrics page of real vLLM.
type page []pageLine

type pageLine struct {
	text string
	// count is zero for a line that does not move, whose text is then whole.
	count float64
}

func readPage(b testing.TB, role string) (p page) {
	file, err := os.Open("testdata/" + role + ".prom.gz")
	must(b, err)
	defer file.Close()
	unpacked, err := gzip.NewReader(file)
	must(b, err)
	text, err := io.ReadAll(unpacked)
	must(b, err)

	var counts bool
	for line := range strings.Lines(string(text)) {
		if strings.HasPrefix(line, "# TYPE") {
			counts = !strings.HasSuffix(line, " gauge\n")
		}
		cut := strings.LastIndexByte(line, ' ') + 1
		if count, _ := strconv.ParseFloat(strings.TrimSpace(line[cut:]), 64); counts && count > 0 && line[0] != '#' {
			p = append(p, pageLine{line[:cut], count})
		} else {
			p = append(p, pageLine{text: line})
		}
	}
	return p
}

// times returns the page as it would be after n times its traffic.
func (p page) times(n int64) (text []byte) {
	for _, line := range p {
		if text = append(text, line.text...); line.count > 0 {
			text = append(strconv.AppendFloat(text, line.count*float64(n), 'g', -1, 64), '\n')
		}
	}
	return text
}
