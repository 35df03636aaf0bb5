package cpython

// typeInfo is the part of a type object that says how to read its instances.
type typeInfo struct {
	flags, basicSize uint64
	dictOffset       int64
}

func (p *Process) kindOf(typeAddress uint64) (Kind, error) {
	switch typeAddress {
	case p.strType:
		return Str, nil
	case p.floatType:
		return Float, nil
	case p.intType:
		return Int, nil
	case p.boolType:
		return Bool, nil
	case p.setType:
		return Set, nil
	}
	info, err := p.typeAt(typeAddress)
	switch {
	case err != nil:
		return Invalid, err
	case info.flags&flagStr != 0:
		return Str, nil
	case info.flags&flagBytes != 0:
		return Bytes, nil
	case info.flags&flagInt != 0:
		return Int, nil
	case info.flags&flagList != 0:
		return List, nil
	case info.flags&flagDict != 0:
		return Dict, nil
	}
	return Other, nil
}

func (p *Process) typeAt(address uint64) (typeInfo, error) {
	if info, ok := p.types[address]; ok {
		return info, nil
	}
	object, err := p.memory.read(address, typeDictOffset+wordSize)
	if err != nil {
		return typeInfo{}, err
	}
	if err := p.checkMetaclass(object.word(objectType)); err != nil {
		return typeInfo{}, err
	}
	info := typeInfo{object.word(typeFlags), object.word(typeBasicSize), int64(object.word(typeDictOffset))}
	p.types[address] = info
	return info, nil
}

// checkMetaclass tells a type from other bytes: the types of its type end at type itself.
func (p *Process) checkMetaclass(address uint64) error {
	const maxMetaclasses = 4
	for range maxMetaclasses {
		if address == p.typeType {
			return nil
		}
		metaclass, err := p.memory.read(address, typeFlags+wordSize)
		if err != nil {
			return err
		}
		if metaclass.word(typeFlags)&flagType == 0 {
			break
		}
		address = metaclass.word(objectType)
	}
	return corrupt("no metaclass at %#x", address)
}

// header returns the first bytes of an object, which must still be of the given kind.
func (p *Process) header(address uint64, want Kind, size uint64) (block, error) {
	object, err := p.memory.read(address, size)
	if err != nil {
		return nil, err
	}
	kind, err := p.kindOf(object.word(objectType))
	if err == nil && (kind != want || object.word(0) == 0) {
		err = corrupt("the object at %#x is not of the expected type", address)
	}
	return object, err
}
