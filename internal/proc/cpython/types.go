package cpython

// typeInfo is the part of a type object that says how to read its instances.
type typeInfo struct {
	flags, basicSize uint64
	dictOffset       int64
}

func (p *Process) kindOf(typeAddress uint64) Kind {
	switch typeAddress {
	case p.strType:
		return Str
	case p.floatType:
		return Float
	case p.intType:
		return Int
	case p.boolType:
		return Bool
	case p.setType:
		return Set
	}
	switch info := p.typeAt(typeAddress); {
	case info.flags&flagStr != 0:
		return Str
	case info.flags&flagBytes != 0:
		return Bytes
	case info.flags&flagInt != 0:
		return Int
	case info.flags&flagList != 0:
		return List
	case info.flags&flagDict != 0:
		return Dict
	}
	return Other
}

func (p *Process) typeAt(address uint64) typeInfo {
	if info, ok := p.types[address]; ok {
		return info
	}
	object := p.memory.read(address, typeDictOffset+wordSize)
	p.checkMetaclass(object.word(objectType))
	if p.memory.failed() {
		return typeInfo{}
	}
	p.types[address] = typeInfo{object.word(typeFlags), object.word(typeBasicSize), int64(object.word(typeDictOffset))}
	return p.types[address]
}

// checkMetaclass tells a type from other bytes: the types of its type end at type itself.
func (p *Process) checkMetaclass(address uint64) {
	const maxMetaclasses = 4 // ABCMeta and its like are one step from type
	for range maxMetaclasses {
		if address == p.typeType {
			return
		}
		metaclass := p.memory.read(address, typeFlags+wordSize)
		if metaclass.word(typeFlags)&flagType == 0 {
			break
		}
		address = metaclass.word(objectType)
	}
	p.memory.fail(corrupt("no metaclass at %#x", address))
}

// header returns the first bytes of an object, which must still be of the given kind.
func (p *Process) header(address uint64, want Kind, size uint64) block {
	object := p.memory.read(address, size)
	if p.kindOf(object.word(objectType)) != want || object.word(0) == 0 {
		p.memory.fail(corrupt("the object at %#x is not of the expected type", address))
		clear(object)
	}
	return object
}
