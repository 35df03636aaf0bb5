// Package recording writes and reads recordings: a folder, or a .tar.gz of one,
// with a subfolder per server. docs/recordings.md describes the format.
package recording

import (
	"net/url"
	"strings"
	"time"

	"github.com/kvscope/kvscope/internal/model"
)

// formatVersion rises only when older readers would misread a recording.
const formatVersion = 1

const (
	manifestFile  = "recording.json"
	serverFile    = "engine.json"
	argumentsFile = "cmdline"
	environFile   = "environ"
	metricsFolder = "metrics"
	metricsSuffix = ".prom"
	jsonlSuffix   = ".jsonl"
	nodeFolder    = "_node"
	// failuresFile tells of the scrapes that gave no page.
	failuresFile = "failed_scrapes.jsonl"
)

type manifest struct {
	Format  int    `json:"format"`
	Kvscope string `json:"kvscope,omitempty"`
	// Node names the machine.
	Node string `json:"node,omitempty"`
	// Config is the config file that was in force.
	Config string `json:"config,omitempty"`
	// Findings are those for which an incident was kept.
	Findings []LiveFinding `json:"findings,omitempty"`
}

// LiveFinding is what kvscope raised while it recorded.
type LiveFinding struct {
	Engine   string      `json:"engine"`
	Kind     model.Kind  `json:"kind"`
	Cause    model.Cause `json:"cause"`
	RaisedAt time.Time   `json:"raised_at"`
}

// serverFacts are what was known of a server besides its arguments and readings.
type serverFacts struct {
	Role    model.Role `json:"role,omitempty"`
	Pool    string     `json:"pool,omitempty"`
	Version string     `json:"version,omitempty"`
	Pod     *model.Pod `json:"pod,omitempty"`
	Job     string     `json:"slurm_job,omitempty"`
	// LeftAt is when its process ended for good.
	LeftAt time.Time `json:"left_at,omitzero"`
}

var folderEscaper = strings.NewReplacer("%", "%25", "/", "%2F")

// folderName escapes what a folder's name cannot hold, or must not start with.
func folderName(server string) string {
	name := folderEscaper.Replace(server)
	if rest, hidden := strings.CutPrefix(name, "."); hidden {
		return "%2E" + rest
	}
	if rest, reserved := strings.CutPrefix(name, "_"); reserved {
		return "%5F" + rest
	}
	return name
}

func serverName(folder string) string {
	if name, err := url.PathUnescape(folder); err == nil {
		folder = name
	}
	return model.CleanLabel(folder)
}
