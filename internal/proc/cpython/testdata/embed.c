// A Python whose interpreter is in libpython.
#include <Python.h>

int main(int argc, char **argv) {
  // Naming these makes the linker move them into the program.
  PyObject *volatile named[] = {Py_None, (PyObject *)&PyFloat_Type};
  return named[0] == named[1] || Py_BytesMain(argc, argv);
}
