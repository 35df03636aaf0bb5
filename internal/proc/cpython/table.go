package cpython

import "slices"

const (
	// maxSlots bounds the entries, live or deleted, that are read in one table.
	maxSlots = 1 << 20
	// maxSharedKeys bounds a class's keys. From 3.11 there are at most 30.
	maxSharedKeys = 1 << 14
	// slotsPerRead lets a reader of the first entries stop early in a large dict.
	slotsPerRead = 4096
)

// table is the pointers in a dict, or in an instance that has none.
type table struct {
	stamp
	// keys and values are those of the first live entries, in order.
	keys, values []uint64
}

// stamp changes when an entry comes or goes, and up to 3.13 when a value is replaced.
type stamp struct {
	used, tag, keysObject, slots uint64
}

func (t table) equal(other table) bool {
	return t.stamp == other.stamp && slices.Equal(t.keys, other.keys) && slices.Equal(t.values, other.values)
}

// entries is the array in a PyDictKeysObject. Each ends with a key and a value.
type entries struct {
	start, count, size uint64
}

// key returns the offset of an entry's key in the array.
func (e entries) key(slot uint64) uint64 { return (slot+1)*e.size - 2*wordSize }

// readEntries finds the array behind the header and the hash index of a PyDictKeysObject:
// https://github.com/python/cpython/blob/v3.14.8/Include/internal/pycore_dict.h.
func (p *Process) readEntries(keysObject uint64) entries {
	const wideHeader, header, generalKeys = 40, 32, 0
	if p.layout.wideKeys {
		keys := p.memory.read(keysObject, wideHeader)
		buckets, count := keys.word(8), keys.word(32) // dk_size, dk_nentries
		if buckets&(buckets-1) != 0 || buckets > 1<<31 || count > buckets {
			p.memory.fail(corrupt("no dict keys at %#x", keysObject))
			return entries{}
		}
		indexBytes := buckets
		if buckets > 0xffff {
			indexBytes *= 4
		} else if buckets > 0xff {
			indexBytes *= 2
		}
		return entries{keysObject + wideHeader + indexBytes, count, 3 * wordSize}
	}

	keys := p.memory.read(keysObject, header)
	logBuckets, logIndexBytes, kind, count := keys[8], keys[9], keys[10], keys.word(24) // dk_log2_size, dk_log2_index_bytes, dk_kind, dk_nentries
	if logBuckets > 31 || logIndexBytes-logBuckets > 3 || kind > 2 || count > 1<<logBuckets {
		p.memory.fail(corrupt("no dict keys at %#x", keysObject))
		return entries{}
	}
	found := entries{keysObject + header + 1<<logIndexBytes, count, 2 * wordSize}
	if kind == generalKeys {
		found.size += wordSize
	}
	return found
}

// dictHead is what says where a dict's entries are.
type dictHead struct {
	stamp
	entries entries
	// values is set where the keys are shared with a class.
	values uint64
}

func (p *Process) readDictHead(address uint64) dictHead {
	dict := p.header(address, Dict, dictSize)
	found := p.readEntries(dict.word(dictKeys))
	return dictHead{
		stamp{dict.word(dictUsed), dict.word(dictTag), dict.word(dictKeys), found.count},
		found, dict.word(dictValues),
	}
}

// readDict reads the pointers of a dict's first live entries, up to limit.
func (p *Process) readDict(address uint64, limit int) table {
	head := p.readDictHead(address)
	var t table
	if head.values != 0 {
		t = p.readSplit(head.entries, head.values)
	} else {
		t = p.readCombined(head.entries, limit)
	}
	t.stamp = head.stamp
	count := min(len(t.keys), limit)
	t.keys, t.values = t.keys[:count], t.values[:count]
	// A writer that is held up inside an insertion, a deletion or a resize shows
	// the same to both passes, but its count is off.
	if uint64(count) != min(t.used, uint64(limit)) || t.used > t.slots {
		p.memory.fail(ErrUnstable)
	}
	return t
}

func (p *Process) readCombined(e entries, limit int) table {
	room := min(e.count, uint64(limit))
	t := table{keys: make([]uint64, 0, room), values: make([]uint64, 0, room)}
	for first := uint64(0); first < e.count && len(t.keys) < limit && !p.memory.failed(); first += slotsPerRead {
		if first >= maxSlots {
			p.memory.fail(corrupt("a dict has over %d deleted entries", maxSlots-len(t.keys)))
			return table{}
		}
		data := p.memory.read(e.start+first*e.size, min(slotsPerRead, e.count-first)*e.size)
		for slot := range uint64(len(data)) / e.size {
			t.add(data.word(e.key(slot)), data.word(e.key(slot)+wordSize))
		}
	}
	return t
}

// readSplit pairs a class's keys with an instance's values, in the class's order.
func (p *Process) readSplit(e entries, values uint64) table {
	if e.count > maxSharedKeys {
		p.memory.fail(corrupt("a class has %d shared keys", e.count))
		return table{}
	}
	keys := p.memory.read(e.start, e.count*e.size)
	if p.layout.instances == inlineValues {
		capacity := p.memory.read(values, 1)[0]
		e.count = min(e.count, uint64(capacity))
	}
	pointers := p.memory.read(values+p.layout.valuesStart, e.count*wordSize)
	var t table
	for i := range e.count {
		t.add(keys.word(e.key(i)), pointers.word(i*wordSize))
	}
	return t
}

func (t *table) add(key, value uint64) {
	if key != 0 && value != 0 {
		t.keys, t.values = append(t.keys, key), append(t.values, value)
	}
}
