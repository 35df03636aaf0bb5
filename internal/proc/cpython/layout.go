package cpython

// Offsets that all supported versions share, on amd64 and arm64 alike. The
// comments give the names in CPython's headers.
const (
	objectType = 8  // PyObject.ob_type
	objectSize = 16 // PyVarObject.ob_size
	bytesValue = 32 // PyBytesObject.ob_sval
	floatValue = 16 // PyFloatObject.ob_fval
	intDigits  = 24 // PyLongObject.ob_digit
	listItems  = 24 // PyListObject.ob_item
	setUsed    = 24 // PySetObject.used
	setMask    = 32 // PySetObject.mask
	setTable   = 40 // PySetObject.table
	strLength  = 16 // PyASCIIObject.length
	strState   = 32 // PyASCIIObject.state

	dictUsed   = 16 // PyDictObject.ma_used
	dictTag    = 24 // PyDictObject.ma_version_tag, which 3.14 no longer advances
	dictKeys   = 32 // PyDictObject.ma_keys
	dictValues = 40 // PyDictObject.ma_values
	dictSize   = 48

	methodFunction  = 16 // PyMethodObject.im_func
	methodSelf      = 24 // PyMethodObject.im_self
	functionName    = 32 // PyFunctionObject.func_name
	functionClosure = 72 // PyFunctionObject.func_closure
	cellContent     = 16 // PyCellObject.ob_ref

	typeBasicSize  = 32  // PyTypeObject.tp_basicsize
	typeItemSize   = 40  // PyTypeObject.tp_itemsize
	typeFlags      = 168 // PyTypeObject.tp_flags
	typeDictOffset = 288 // PyTypeObject.tp_dictoffset
)

// Bits of tp_flags: https://github.com/python/cpython/blob/v3.14.8/Include/object.h.
const (
	flagInlineValues = 1 << 2
	flagManagedDict  = 1 << 4
	flagHeapType     = 1 << 9
	flagInt          = 1 << 24
	flagList         = 1 << 25
	flagBytes        = 1 << 27
	flagStr          = 1 << 28
	flagDict         = 1 << 29
	flagType         = 1 << 31
)

// instanceStyle is where an instance of a Python class keeps its attributes.
type instanceStyle int

const (
	// dictAtOffset: in a dict that the object points to at tp_dictoffset.
	dictAtOffset instanceStyle = iota
	// twoPointers: in values or in a dict, each with a pointer before the object.
	twoPointers
	// taggedPointer: the same with one pointer, which is odd for values.
	taggedPointer
	// inlineValues: in values after the object while they are valid, and else in a dict.
	inlineValues
)

// layout is what differs between versions. TestLayoutsMatchTheHeaders holds it
// against each version's own headers.
type layout struct {
	// mainInterpreter is _PyRuntimeState.interpreters.main, and modules is
	// sys.modules in PyInterpreterState. From 3.13 the process tells both.
	mainInterpreter, modules uint64
	// debugModules is _Py_DebugOffsets.interpreter_state.imports_modules.
	debugModules uint64

	heapTypeSize uint64 // sizeof(PyHeapTypeObject)
	sharedKeys   uint64 // PyHeapTypeObject.ht_cached_keys
	valuesStart  uint64 // PyDictValues.values
	asciiSize    uint64 // sizeof(PyASCIIObject)
	compactSize  uint64 // sizeof(PyCompactUnicodeObject)

	instances instanceStyle
	// wideKeys is the older PyDictKeysObject, in which every entry has a hash.
	wideKeys bool
	// taggedInts keep their sign and length in lv_tag rather than in ob_size.
	taggedInts bool
}

// layouts are by the minor version of Python 3.
var layouts = map[uint8]layout{
	10: {
		mainInterpreter: 40, modules: 856, heapTypeSize: 888, sharedKeys: 872,
		asciiSize: 48, compactSize: 72, instances: dictAtOffset, wideKeys: true,
	},
	11: {
		mainInterpreter: 48, modules: 888, heapTypeSize: 904, sharedKeys: 872,
		asciiSize: 48, compactSize: 72, instances: twoPointers,
	},
	12: {
		mainInterpreter: 48, modules: 944, heapTypeSize: 920, sharedKeys: 880,
		asciiSize: 40, compactSize: 56, instances: taggedPointer, taggedInts: true,
	},
	13: {
		debugModules: 88, heapTypeSize: 928, sharedKeys: 880, valuesStart: 8,
		asciiSize: 40, compactSize: 56, instances: inlineValues, taggedInts: true,
	},
	14: {
		debugModules: 96, heapTypeSize: 936, sharedKeys: 880, valuesStart: 8,
		asciiSize: 40, compactSize: 56, instances: inlineValues, taggedInts: true,
	},
}

// The start of _Py_DebugOffsets, with which _PyRuntime begins from 3.13:
// https://github.com/python/cpython/blob/v3.14.8/Include/internal/pycore_debug_offsets.h.
const (
	debugCookie       = "xdebugpy"
	debugVersion      = 8
	debugFreeThreaded = 16
	debugInterpreters = 40 // runtime_state.interpreters_head
)

// sysDict310 is PyInterpreterState.sysdict in 3.10.
const sysDict310 = 872
