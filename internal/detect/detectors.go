package detect

import (
	"github.com/kvscope/kvscope/internal/detect/banned"
	"github.com/kvscope/kvscope/internal/detect/causes"
	"github.com/kvscope/kvscope/internal/detect/descriptors"
	"github.com/kvscope/kvscope/internal/detect/detector"
	"github.com/kvscope/kvscope/internal/detect/failed"
	"github.com/kvscope/kvscope/internal/detect/frozen"
	"github.com/kvscope/kvscope/internal/detect/handover"
	"github.com/kvscope/kvscope/internal/detect/hung"
	"github.com/kvscope/kvscope/internal/detect/legs"
	"github.com/kvscope/kvscope/internal/detect/links"
	"github.com/kvscope/kvscope/internal/detect/listener"
	"github.com/kvscope/kvscope/internal/detect/logged"
	"github.com/kvscope/kvscope/internal/detect/lostpeer"
	"github.com/kvscope/kvscope/internal/detect/path"
	"github.com/kvscope/kvscope/internal/detect/senders"
	"github.com/kvscope/kvscope/internal/detect/slow"
	"github.com/kvscope/kvscope/internal/detect/stranded"
	"github.com/kvscope/kvscope/internal/detect/transfers"
	"github.com/kvscope/kvscope/internal/detect/unissued"
	"github.com/kvscope/kvscope/internal/engine"
)

// detectors returns a new engine's. One may ask those before it what they have measured in
// this round, and those after it for the last. Where several see a fault of one kind, the first names its cause.
func detectors(adapter *engine.Adapter) []detector.Detector {
	return []detector.Detector{
		&transfers.Counter{},
		&logged.Detector{},
		&stranded.Detector{},
		&unissued.Detector{},
		&handover.Detector{},
		&frozen.Detector{},
		&senders.Detector{},
		&hung.Detector{},
		&lostpeer.Detector{},
		&failed.Detector{},
		&banned.Detector{},
		&listener.Detector{},
		&legs.Detector{},
		&path.Detector{},
		&links.Detector{},
		&descriptors.Detector{},
		&slow.Detector{},
		adapter.NewChecks(),
		&causes.Detector{},
		&causes.Peers{},
	}
}
