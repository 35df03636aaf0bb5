package canary

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/kvscope/kvscope/nixlprobe"
)

// routes reads the tables that UCX_PROTO_INFO prints. NIXL's API does not tell the transport.
type routes struct {
	rows []route
	// tables has the heading that each thread is under, since their lines mingle.
	tables map[string]table
}

type table struct {
	operation nixlprobe.Operation
	// own tables are for copies within the process, as between host and GPU.
	own bool
}

// route is how UCX moves descriptors of a size, up to that of the next row.
type route struct {
	operation           nixlprobe.Operation
	from                int64
	protocol, transport string
}

// maxRoutes bounds the rows and the threads that are kept. A connection has a few dozen rows.
const maxRoutes = 256

var (
	tableLine = regexp.MustCompile(`^\[[\d.]+\] +(\[[^\]]*\]) +([|+].*)$`)
	sizeRange = regexp.MustCompile(`^(\d+)([KMG]?)(\.\.\w+)?$`)
	lane      = regexp.MustCompile(`\w+/[\w:.@-]+`)
)

// read reports whether the line belongs to a table.
func (r *routes) read(line string) bool {
	match := tableLine.FindStringSubmatch(line)
	if match == nil {
		return false
	}
	if r.tables == nil || len(r.tables) > maxRoutes {
		r.tables = map[string]table{}
	}
	thread, text := match[1], match[2]
	t := r.tables[thread]
	if strings.Contains(text, " cfg#") {
		t = table{own: strings.Contains(text, " self cfg#")}
	}
	cells := strings.Split(strings.Trim(text, "|"), "|")
	switch size := sizeRange.FindStringSubmatch(strings.TrimSpace(cells[0])); {
	case t.own:
	case strings.Contains(text, "remote memory read by"):
		t.operation = nixlprobe.Read
	case strings.Contains(text, "remote memory write by"):
		t.operation = nixlprobe.Write
	case t.operation != "" && size != nil && len(cells) == 3:
		from, _ := strconv.ParseInt(size[1], 10, 64)
		from <<= map[string]int{"K": 10, "M": 20, "G": 30}[size[2]]
		lanes := slices.Compact(slices.Sorted(slices.Values(lane.FindAllString(cells[2], -1))))
		r.rows = append(r.rows[max(0, len(r.rows)+1-maxRoutes):], route{t.operation, from, strings.TrimSpace(cells[1]), strings.Join(lanes, ",")})
	}
	r.tables[thread] = t
	return true
}

// find goes by the latest table: UCX prints another when it reconfigures a connection.
func (r *routes) find(operation nixlprobe.Operation, length int64) route {
	for _, row := range slices.Backward(r.rows) {
		if row.operation == operation && row.from <= length {
			return row
		}
	}
	return route{}
}
