package cpython

import (
	"context"
	"slices"
)

// maxModules is far above the thousands that an engine imports.
const maxModules = 1 << 17

// moduleSearch spares the next search the names of thousands of modules.
type moduleSearch struct {
	// key is the address of the name in sys.modules, if it was found.
	key uint64
	// slot is its place among the entries, deleted ones included.
	slot uint64
	// missingFrom is the state of sys.modules in which it was not.
	missingFrom stamp
}

// Module returns an entry of sys.modules, or an Absent value if it has not been imported.
func (p *Process) Module(ctx context.Context, name string) (Value, error) {
	return retry(ctx, p, func() (Value, error) { return p.tryModule(ctx, name) })
}

func (p *Process) tryModule(ctx context.Context, name string) (Value, error) {
	// Both pointers are null before the interpreter starts and after it has finished.
	state, err := p.memory.word(p.runtime + p.layout.mainInterpreter)
	if err != nil || state == 0 {
		return Value{}, err
	}
	dict, err := p.memory.word(state + p.layout.modules)
	if err != nil || dict == 0 {
		return Value{}, err
	}
	last := p.modules[name]
	head, err := p.readDictHead(dict)
	if err != nil || head.stamp == last.missingFrom {
		return Value{}, err
	}
	if key, value := p.entryAt(head, last.slot); key == last.key && key != 0 && value != 0 {
		return p.decodeModule(ctx, name, key, value)
	}

	modules, err := p.readDict(dict, maxModules)
	if err != nil {
		return Value{}, err
	}
	index := slices.Index(modules.keys, last.key)
	if index < 0 {
		index, err = p.searchModules(ctx, dict, modules, name)
		if err != nil {
			return Value{}, err
		}
	}
	if index < 0 {
		p.modules[name] = moduleSearch{missingFrom: modules.stamp}
		return Value{}, nil
	}

	found := moduleSearch{key: modules.keys[index], slot: p.slotOf(head, modules.keys[index])}
	p.modules[name] = found
	return p.decodeModule(ctx, name, found.key, modules.values[index])
}

// slotOf is zero if the key is not found, which only costs the next call a search.
func (p *Process) slotOf(head dictHead, key uint64) uint64 {
	e := head.entries
	data, err := p.memory.read(e.start, min(e.count, maxModules)*e.size)
	for slot := uint64(0); err == nil && slot < uint64(len(data))/e.size; slot++ {
		if data.word(e.key(slot)) == key {
			return slot
		}
	}
	return 0
}

// entryAt returns zeros for an entry that cannot be read.
func (p *Process) entryAt(head dictHead, slot uint64) (key, value uint64) {
	if head.values != 0 || slot >= head.entries.count {
		return 0, 0
	}
	entry, err := p.memory.read(head.entries.start+head.entries.key(slot), 2*wordSize)
	if err != nil {
		return 0, 0
	}
	return entry.word(0), entry.word(wordSize)
}

func (p *Process) decodeModule(ctx context.Context, name string, key, value uint64) (Value, error) {
	entry, err := p.decode(ctx, []uint64{key, value})
	if err != nil {
		return Value{}, err
	}
	if entry[0].text != name {
		delete(p.modules, name)
		return Value{}, ErrUnstable
	}
	return entry[1], allValid(entry)
}

// searchModules returns the index of a name, or -1. Reading the names takes
// longer than an import does, so only the pointers to them are read twice.
func (p *Process) searchModules(ctx context.Context, dict uint64, modules table, name string) (int, error) {
	again, err := p.readDict(dict, maxModules)
	if err != nil {
		return 0, err
	}
	if !again.equal(modules) {
		return 0, ErrUnstable
	}
	names, err := p.decode(ctx, modules.keys)
	if err != nil {
		return 0, err
	}
	if index := slices.IndexFunc(names, func(key Value) bool { return key.text == name }); index >= 0 {
		return index, nil
	}
	return -1, allValid(names)
}
