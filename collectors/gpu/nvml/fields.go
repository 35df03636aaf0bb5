//go:build cgo

package nvml

import (
	"encoding/binary"
	"math"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
)

// field is a field's id and, for those that are per link, the link.
type field struct{ id, link uint32 }

// values holds the fields that answered.
type values map[field]uint64

// fields reads a batch. refused are the fields that this GPU or driver does not have.
func (d *device) fields(wanted ...field) (answered values, refused map[field]bool) {
	if len(wanted) == 0 {
		return nil, nil
	}
	batch := make([]nvml.FieldValue, len(wanted))
	for i, f := range wanted {
		// An entry that the driver passes over must not read as a successful zero.
		batch[i] = nvml.FieldValue{FieldId: f.id, ScopeId: f.link, NvmlReturn: uint32(nvml.ERROR_UNKNOWN)}
	}
	batch, _ = ask(d, "nvmlDeviceGetFieldValues", func() ([]nvml.FieldValue, nvml.Return) { return batch, d.handle.GetFieldValues(batch) })
	answered, refused = values{}, map[field]bool{}
	for i, entry := range batch {
		result := nvml.Return(entry.NvmlReturn)
		succeeded := d.succeeded(result)
		if value, ok := number(entry); succeeded && ok {
			answered[wanted[i]] = value
		} else if result == nvml.ERROR_NOT_SUPPORTED || result == nvml.ERROR_INVALID_ARGUMENT {
			refused[wanted[i]] = true
		}
	}
	return answered, refused
}

// number reads only the bytes of the value's own type: the rest of the union is not set.
func number(entry nvml.FieldValue) (uint64, bool) {
	wide, narrow := binary.NativeEndian.Uint64(entry.Value[:]), binary.NativeEndian.Uint32(entry.Value[:])
	switch nvml.ValueType(entry.ValueType) {
	case nvml.VALUE_TYPE_UNSIGNED_LONG, nvml.VALUE_TYPE_UNSIGNED_LONG_LONG, nvml.VALUE_TYPE_SIGNED_LONG_LONG:
		// NVML_VALUE_NOT_AVAILABLE is -1, and no count is anywhere near.
		return wide, wide <= math.MaxInt64
	case nvml.VALUE_TYPE_UNSIGNED_INT:
		return uint64(narrow), narrow != math.MaxUint32
	case nvml.VALUE_TYPE_SIGNED_INT:
		return uint64(narrow), narrow <= math.MaxInt32
	case nvml.VALUE_TYPE_UNSIGNED_SHORT:
		return uint64(binary.NativeEndian.Uint16(entry.Value[:])), true
	case nvml.VALUE_TYPE_DOUBLE:
		value := math.Float64frombits(wide)
		return uint64(value), value >= 0 && value < math.MaxInt64
	default:
		return 0, false
	}
}
