//go:build cgo

package dcgm

import (
	"maps"
	"time"

	"github.com/NVIDIA/go-dcgm/pkg/dcgm"

	"github.com/kvscope/kvscope/collectors/gpu/gpulib"
)

// xidLog counts a GPU's XIDs. DCGM's field is the last one's code, so each sample is one error.
type xidLog struct {
	since  time.Time
	counts map[int]uint64
}

func (s *session) readXIDs(d *device, uuid string) map[int]uint64 {
	if s.xidField == nil {
		return nil
	}
	log := s.xids[uuid]
	if log == nil {
		log = &xidLog{since: s.began, counts: map[int]uint64{}}
		s.xids[uuid] = log
	}
	if values, next, err := dcgm.GetValuesSince(d.group, *s.xidField, log.since); err == nil {
		log.since = next
		for i := range values {
			if code, ok := number(&values[i]); ok && code > 0 && code <= gpulib.MaxXID {
				log.counts[int(code)]++
			}
		}
	}
	return maps.Clone(log.counts)
}
