//go:build cgo

package dcgm

import (
	"encoding/binary"
	"slices"
	"time"

	"github.com/NVIDIA/go-dcgm/pkg/dcgm"
)

// readPIDs returns the processes of DCGM's latest update. Each update adds a sample for each process, and none
// for an idle GPU. So it asks for two intervals and a little more, and keeps the samples close to the newest.
func (s *session) readPIDs(d *device) []int {
	if s.pidField == nil {
		return nil
	}
	values, _, _ := dcgm.GetValuesSince(d.group, *s.pidField, time.Now().Add(-2*s.interval-time.Second))
	var pids []int
	for i := range values {
		value := &values[i]
		age := time.Duration(values[len(values)-1].TS-value.TS) * time.Microsecond
		// The blob is a dcgmRunningProcess_v1: a version, then the PID:
		// https://github.com/NVIDIA/DCGM/blob/72fa3feaa67d716a75323a8f47c34ff3ee73f824/dcgmlib/dcgm_structs.h#L2765
		pid := binary.NativeEndian.Uint32(value.Value[4:])
		if value.Status == dcgm.DCGM_ST_OK && value.FieldType == dcgm.DCGM_FT_BINARY && pid > 0 && age < s.interval/2 {
			pids = append(pids, int(pid))
		}
	}
	slices.Sort(pids)
	return slices.Compact(pids)
}
