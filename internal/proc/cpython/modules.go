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
	return retry(ctx, p, func() Value { return p.tryModule(ctx, name) })
}

func (p *Process) tryModule(ctx context.Context, name string) Value {
	// Both pointers are null before the interpreter starts and after it has finished.
	state := p.memory.word(p.runtime + p.layout.mainInterpreter)
	if state == 0 {
		return Value{}
	}
	dict := p.memory.word(state + p.layout.modules)
	if dict == 0 {
		return Value{}
	}
	last, head := p.modules[name], p.readDictHead(dict)
	if p.memory.failed() || head.stamp == last.missingFrom {
		return Value{}
	}
	if key, value := p.entryAt(head, last.slot); key == last.key && key != 0 && value != 0 {
		return p.decodeModule(ctx, name, key, value)
	}

	modules := p.readDict(dict, maxModules)
	index := slices.Index(modules.keys, last.key)
	if index < 0 {
		index = p.searchModules(ctx, dict, modules, name)
	}
	switch {
	case p.memory.failed():
		return Value{}
	case index < 0:
		p.modules[name] = moduleSearch{missingFrom: modules.stamp}
		return Value{}
	}
	key := modules.keys[index]
	p.modules[name] = moduleSearch{key: key, slot: p.slotOf(head.entries, key)}
	return p.decodeModule(ctx, name, key, modules.values[index])
}

// slotOf is zero if the key is not found, which only costs the next call a search.
func (p *Process) slotOf(e entries, key uint64) uint64 {
	count := min(e.count, maxModules)
	data := p.memory.read(e.start, count*e.size)
	for slot := range count {
		if data.word(e.key(slot)) == key {
			return slot
		}
	}
	return 0
}

// entryAt returns zeros for a slot that the dict does not have.
func (p *Process) entryAt(head dictHead, slot uint64) (key, value uint64) {
	if head.values != 0 || slot >= head.entries.count {
		return 0, 0
	}
	entry := p.memory.read(head.entries.start+head.entries.key(slot), 2*wordSize)
	return entry.word(0), entry.word(wordSize)
}

func (p *Process) decodeModule(ctx context.Context, name string, key, value uint64) Value {
	entry := p.decode(ctx, []uint64{key, value})
	if !p.memory.failed() && entry[0].text != name {
		delete(p.modules, name)
		p.memory.fail(ErrUnstable)
	}
	p.memory.fail(allValid(entry))
	return entry[1]
}

// searchModules returns the index of a name, or -1. Reading the names takes
// longer than an import does, so only the pointers to them are read twice.
func (p *Process) searchModules(ctx context.Context, dict uint64, modules table, name string) int {
	p.requireSame(p.readDict(dict, maxModules).equal(modules))
	names := p.decode(ctx, modules.keys)
	index := slices.IndexFunc(names, func(key Value) bool { return key.text == name })
	if index < 0 {
		p.memory.fail(allValid(names))
	}
	return index
}
