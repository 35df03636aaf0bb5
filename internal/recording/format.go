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
)

type manifest struct {
	Format  int    `json:"format"`
	Kvscope string `json:"kvscope,omitempty"`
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

// folderName escapes what a folder's name cannot hold, or must not start with.
func folderName(server string) string {
	name := strings.NewReplacer("%", "%25", "/", "%2F").Replace(server)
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
