"""Replaces the functions through which CuPy reaches CUDA's runtime and driver.

Python finds them as attributes of two modules. CuPy's compiled modules take them, as they are
imported, from a table of C functions that each of the two exports. So each replacement needs a C
function too, with the signature that the table gives.
"""

import ctypes
import functools
import re
import sys
import tempfile
import threading
from pathlib import Path

from .modules import build

_NEED_NO_GPU = {"check_status", "runtimeGetVersion", "get_build_version", "_getCUDAMajorVersion"}
_INTEGERS = {"int", "unsigned int", "intptr_t", "size_t", "CUdevice"}
_OBJECT = "PyObject *"
_HEADER = """
typedef struct _object PyObject;
typedef __INTPTR_TYPE__ intptr_t;
typedef __SIZE_TYPE__ size_t;
typedef int CUdevice;
extern "C" {
PyObject *PyObject_CallFunction(PyObject*, const char*, ...), *Py_BuildValue(const char*, ...);
long long PyLong_AsLongLong(PyObject*);
int Py_IsInitialized();
void Py_DecRef(PyObject*);
}
static long long as_integer(PyObject* result, int failed) {
    const long long value = result ? PyLong_AsLongLong(result) : failed;
    Py_DecRef(result);
    return value;
}
"""
_lock = threading.RLock()
_kept = []  # what the table points to


def replace_lowest_layer(api):
    assert "cupy" not in sys.modules, "CuPy has already taken the real functions"
    from cupy_backends.cuda.api import driver, runtime

    entries, source = [], _HEADER
    for module in (runtime, driver):
        for name, capsule in module.__pyx_capi__.items():
            signature = repr(capsule).split('"')[1]
            if name not in _NEED_NO_GPU and (text := _c_function(name, signature)):
                entries.append((module, name, signature.encode()))
                source += text
    with tempfile.TemporaryDirectory() as folder:
        build(source, path := Path(folder, "binding.so"))
        library = ctypes.CDLL(path)

    new_capsule = ctypes.PYFUNCTYPE(
        ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p
    )(("PyCapsule_New", ctypes.pythonapi))
    for module, name, signature in entries:
        function = _one_at_a_time(getattr(api, name, functools.partial(_missing, name)))
        ctypes.c_void_p.in_dll(library, f"python_{name}").value = id(function)
        module.__pyx_capi__[name] = new_capsule(library[f"c_{name}"], signature, None)
        setattr(module, name, function)
        _kept.append((function, signature))


def _missing(name, *_):
    raise NotImplementedError(f"the stand-in for CUDA has no `{name}`")


def _one_at_a_time(function):
    def locked(*args):
        with _lock:
            return function(*args)

    return locked


def _c_function(name, signature):
    """The C function that calls `python_<name>`, or None if its types are not simple ones."""
    if not (match := re.fullmatch(r"(.*?) ?\((.*)\)", signature)):
        return None
    # Cython's own parameters come last, and may be ignored.
    result, listed = match[1], re.sub(r"(, )?int __pyx_skip_dispatch.*|^void$", "", match[2])
    result = _OBJECT if result.startswith("struct __pyx_obj") else result
    types = listed.split(", ") if listed else []
    if not {result, *types} <= {_OBJECT, *_INTEGERS}:
        return None
    parameters = ", ".join(f"{kind} a{n}" for n, kind in enumerate(types))
    codes = "".join("O" if kind == _OBJECT else "L" for kind in types)
    values = "".join(f", {'(long long)' * (code == 'L')}a{n}" for n, code in enumerate(codes))
    call = f'PyObject_CallFunction(python_{name}, "({codes})"{values})'
    # Cython looks for an exception if an `int` is -1, or any other integer is 0.
    value = call if result == _OBJECT else f"as_integer({call}, {-(result == 'int')})"
    at_exit = 'Py_BuildValue("")' if result == _OBJECT else "0"
    return f"""
        PyObject* python_{name};
        extern "C" {result} c_{name}({parameters}) {{
            return Py_IsInitialized() ? {value} : {at_exit};
        }}"""
