package cpython

import "context"

// maxCells is above the variables that any function takes from those around it.
const maxCells = 32

// Function is what a function or a bound method leads to.
type Function struct {
	Name string
	// Captured are the objects that it carries with it: a method's instance, and then the variables of its closure.
	Captured []Value
}

// Function reads a function written in Python, or a bound method of one. Anything else gives the zero Function.
func (p *Process) Function(ctx context.Context, callable Value) (Function, error) {
	if callable.Kind != Other {
		return Function{}, allValid([]Value{callable})
	}
	return retry(ctx, p, func() Function {
		var captured []uint64
		address := callable.address
		if p.typeOf(address) == p.methodType {
			captured, address = append(captured, p.memory.word(address+methodSelf)), p.memory.word(address+methodFunction)
		}
		if p.typeOf(address) != p.functionType {
			return Function{}
		}
		name := p.memory.word(address + functionName)
		captured = append(captured, p.readCells(p.memory.word(address+functionClosure))...)
		values := p.decode(ctx, append(captured, name))
		p.memory.fail(allValid(values))
		return Function{Name: values[len(captured)].text, Captured: values[:len(captured)]}
	})
}

func (p *Process) typeOf(address uint64) uint64 {
	return p.header(address, Other, 2*wordSize).word(objectType)
}

// readCells returns what the cells of a closure hold, leaving out the empty ones.
func (p *Process) readCells(closure uint64) (contents []uint64) {
	if closure == 0 || p.typeOf(closure) != p.tupleType {
		return nil
	}
	// A tuple's items follow its fixed part, which grew in 3.14.
	items := closure + p.typeAt(p.tupleType).basicSize
	for i := range min(p.memory.word(closure+objectSize), maxCells) {
		cell := p.memory.read(p.memory.word(items+i*wordSize), cellContent+wordSize)
		if cell.word(objectType) == p.cellType && cell.word(cellContent) != 0 {
			contents = append(contents, cell.word(cellContent))
		}
	}
	return contents
}
