//go:build cgo

package dcgm

import (
	"crypto/rand"
	"errors"
	"slices"
	"time"

	"github.com/NVIDIA/go-dcgm/pkg/dcgm"
)

// keepFor is generous, since the host engine keeps one history for all its clients.
const keepFor = 10 * time.Minute

// uniqueName names a group. Names are shared with the host engine's other clients.
func uniqueName() string { return "kvscope-" + rand.Text() }

// watch has the host engine sample the fields.
func watch(group dcgm.GroupHandle, interval time.Duration, fields ...dcgm.Short) (dcgm.FieldHandle, error) {
	if len(fields) == 0 {
		return dcgm.FieldHandle{}, errors.New("it takes none of the fields")
	}
	handle, err := dcgm.FieldGroupCreate(uniqueName(), fields)
	if err != nil {
		return handle, err
	}
	return handle, dcgm.WatchFieldsWithGroupEx(handle, group, interval.Microseconds(), max(keepFor, 3*interval).Seconds(), 0)
}

// knows reports whether the host engine has all the fields. It refuses a group with one that it has not.
func knows(fields ...dcgm.Short) bool {
	handle, err := dcgm.FieldGroupCreate(uniqueName(), fields)
	return err == nil && dcgm.FieldGroupDestroy(handle) == nil
}

func known(fields []dcgm.Short) []dcgm.Short {
	if knows(fields...) {
		return fields
	}
	return slices.DeleteFunc(fields, func(field dcgm.Short) bool { return !knows(field) })
}

func groupOf(ids ...uint) (dcgm.GroupHandle, error) {
	group, err := dcgm.CreateGroup(uniqueName())
	for _, id := range ids {
		if err == nil {
			err = dcgm.AddEntityToGroup(group, dcgm.FE_GPU, id)
		}
	}
	return group, err
}
