/* Runs some Python, shuts it down, and then holds as many MiB as its argument says. */
#include <Python.h>

static void* volatile sink;

int main(int count, char** arguments) {
  const size_t bytes = (size_t)atoi(arguments[count - 1]) << 20;
  Py_Initialize();
  PyRun_SimpleString("import json");
  Py_Finalize();
  sink = memset(malloc(bytes + 1), 1, bytes);
  return 0;
}
