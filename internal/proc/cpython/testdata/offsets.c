// Prints the offsets in this version's headers, under their names in layout.go.
#define Py_BUILD_CORE
#include <Python.h>
#include <stddef.h>
#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>
#if PY_MINOR_VERSION >= 11
#include <internal/pycore_dict.h>
#endif

#define SHOW(name, value) printf(#name " %zu\n", (size_t)(value))

int main(void) {
  SHOW(objectType, offsetof(PyObject, ob_type));
  SHOW(objectSize, offsetof(PyVarObject, ob_size));
  SHOW(floatValue, offsetof(PyFloatObject, ob_fval));
  SHOW(bytesValue, offsetof(PyBytesObject, ob_sval));
  SHOW(listItems, offsetof(PyListObject, ob_item));
  SHOW(setUsed, offsetof(PySetObject, used));
  SHOW(setMask, offsetof(PySetObject, mask));
  SHOW(setTable, offsetof(PySetObject, table));
  SHOW(methodFunction, offsetof(PyMethodObject, im_func));
  SHOW(methodSelf, offsetof(PyMethodObject, im_self));
  SHOW(functionName, offsetof(PyFunctionObject, func_name));
  SHOW(functionClosure, offsetof(PyFunctionObject, func_closure));
  SHOW(cellContent, offsetof(PyCellObject, ob_ref));
  SHOW(strLength, offsetof(PyASCIIObject, length));
  SHOW(strState, offsetof(PyASCIIObject, state));
  SHOW(dictUsed, offsetof(PyDictObject, ma_used));
  SHOW(dictKeys, offsetof(PyDictObject, ma_keys));
  SHOW(dictValues, offsetof(PyDictObject, ma_values));
  SHOW(typeFlags, offsetof(PyTypeObject, tp_flags));
  SHOW(typeDictOffset, offsetof(PyTypeObject, tp_dictoffset));
  SHOW(heapTypeSize, sizeof(PyHeapTypeObject));
  SHOW(sharedKeys, offsetof(PyHeapTypeObject, ht_cached_keys));
  SHOW(asciiSize, sizeof(PyASCIIObject));
  SHOW(compactSize, sizeof(PyCompactUnicodeObject));
  SHOW(mainInterpreter, offsetof(_PyRuntimeState, interpreters.main));
#if PY_MINOR_VERSION >= 12
  SHOW(modules, offsetof(PyInterpreterState, imports.modules));
#else
  SHOW(modules, offsetof(PyInterpreterState, modules));
#endif
#if PY_MINOR_VERSION >= 11
  SHOW(valuesStart, offsetof(PyDictValues, values));
#else
  SHOW(sysDict310, offsetof(PyInterpreterState, sysdict));
#endif
#if PY_MINOR_VERSION >= 13
  SHOW(debugFreeThreaded, offsetof(_Py_DebugOffsets, free_threaded));
  SHOW(debugInterpreters, offsetof(_Py_DebugOffsets, runtime_state.interpreters_head));
  SHOW(debugModules, offsetof(_Py_DebugOffsets, interpreter_state.imports_modules));
#endif
}
