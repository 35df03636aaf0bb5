package cpython

import (
	"context"
	"slices"
)

const maxModules = 1 << 17

// moduleSearch spares the next search the names of thousands of modules.
type moduleSearch struct {
	// key is the address of the name in sys.modules, if it was found.
	key uint64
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
	if head, err := p.readDictHead(dict); err != nil || head.stamp == last.missingFrom {
		return Value{}, err
	}

	modules, err := p.readDict(dict, maxModules)
	if err != nil {
		return Value{}, err
	}
	index := slices.Index(modules.keys, last.key)
	if index < 0 {
		if index, err = p.searchModules(ctx, dict, modules, name); err != nil {
			return Value{}, err
		}
	}
	if index < 0 {
		p.modules[name] = moduleSearch{missingFrom: modules.stamp}
		return Value{}, nil
	}

	entry, err := p.decode(ctx, []uint64{modules.keys[index], modules.values[index]})
	if err != nil {
		return Value{}, err
	}
	if entry[0].text != name {
		delete(p.modules, name)
		return Value{}, ErrUnstable
	}
	p.modules[name] = moduleSearch{key: modules.keys[index]}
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
