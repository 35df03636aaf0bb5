//go:build cgo

package dcgm

import (
	"strings"
	"time"

	"github.com/NVIDIA/go-dcgm/pkg/dcgm"

	"github.com/kvscope/kvscope/internal/model"
)

// samples are a GPU's latest, by field, without the blank and the stale.
type samples struct {
	numbers map[dcgm.Short]uint64
	times   map[dcgm.Short]time.Time
	texts   map[dcgm.Short]string
}

func (s *session) samplesOf(values []dcgm.FieldValue_v2) samples {
	latest := samples{map[dcgm.Short]uint64{}, map[dcgm.Short]time.Time{}, map[dcgm.Short]string{}}
	for i := range values {
		value := &values[i]
		if n, ok := number(value); ok && s.fresh(value) {
			latest.numbers[value.FieldID], latest.times[value.FieldID] = n, time.UnixMicro(value.TS)
		}
		// Each of the blank strings is like <<<NULL>>>.
		if value.Status == dcgm.DCGM_ST_OK && value.StringValue != nil && !strings.HasPrefix(*value.StringValue, "<<<") {
			latest.texts[value.FieldID] = model.CleanLabel(*value.StringValue)
		}
	}
	return latest
}

// number takes a value by the sentinels of its own type: those of int32 are ordinary byte counts.
func number(value *dcgm.FieldValue_v2) (uint64, bool) {
	if value.Status != dcgm.DCGM_ST_OK || value.FieldType != dcgm.DCGM_FT_INT64 {
		return 0, false
	}
	n := value.Int64()
	return uint64(n), n >= 0 && !dcgm.IsInt64Blank(n)
}

// fresh is needed because a sample that could not be renewed stays the latest, with a good status.
func (s *session) fresh(value *dcgm.FieldValue_v2) bool {
	// A busy host engine may miss an update or two, and a short interval must not make that look like a stop.
	const missedUpdates, slack = 3, 5 * time.Second
	return time.Since(time.UnixMicro(value.TS)) < missedUpdates*s.interval+slack
}

func (s samples) counter(field dcgm.Short) *uint64 {
	if n, ok := s.numbers[field]; ok {
		return &n
	}
	return nil
}

// rate returns a field in bytes a second, if it was sampled after a time.
func (s samples) rate(field dcgm.Short, unit float64, after time.Time) *float64 {
	if !s.times[field].After(after) {
		return nil
	}
	return new(unit * float64(s.numbers[field]))
}

// intOrZero returns a field for which 0 means unknown.
func (s samples) intOrZero(field dcgm.Short) int { return int(s.numbers[field]) }
