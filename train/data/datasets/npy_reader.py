"""A reader for `.npy` files of pickled objects that executes no code from the file.

NumPy's constructors are not called either, because a pickle can use them to forge pointers.
Stub classes record their arguments, and built-in lists are created from those.
"""

import pickle
from pathlib import Path
from typing import Any

import numpy as np

from storybook.errors import StorybookError, format_error


class _DtypeStub:
    def __init__(self, type_code: str, *_: object) -> None:
        self.type_code = type_code

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.type_code = state[1] + self.type_code  # state[1] is the byte order.


class _ArrayStub:
    def __init__(self, *_: object) -> None:
        self.values: Any = None

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        _, shape, dtype, is_fortran, content = state
        if isinstance(content, list):
            flat_array = np.fromiter(map(_unwrap_stubs, content), object, len(content))
            self.values = flat_array.reshape(shape).tolist()
        else:
            flat_array = _decode_buffer(dtype, content)
            self.values = flat_array.reshape(shape, order="F" if is_fortran else "C").tolist()


class _RestrictedUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        stubs = {
            "dtype": _DtypeStub,
            "ndarray": _ArrayStub,
            "_reconstruct": _ArrayStub,
            "scalar": lambda dtype, content: _decode_buffer(dtype, content).item(),
        }
        if module.partition(".")[0] != "numpy" or name not in stubs:
            raise pickle.UnpicklingError(f"the global {module}.{name} is not allowed")
        return stubs[name]


def read_npy(path: Path) -> Any:
    """Return the array as nested lists, or the object inside a 0-dimensional array."""
    with path.open("rb") as stream:
        try:
            read_header = np.lib.format.read_array_header_1_0
            if np.lib.format.read_magic(stream) != (1, 0):
                read_header = np.lib.format.read_array_header_2_0
            if not read_header(stream)[2].hasobject:
                return np.load(path, allow_pickle=False).tolist()
            return _RestrictedUnpickler(stream, encoding="latin1").load().values
        except Exception as error:  # A corrupt pickle can raise any exception type.
            raise StorybookError(f"{path} cannot be read: {format_error(error)}.") from None


def _decode_buffer(dtype: _DtypeStub, content: bytes | str) -> Any:
    # Python 2 byte strings are unpickled as str. `frombuffer` rejects object dtypes.
    buffer = content.encode("latin1") if isinstance(content, str) else content
    return np.frombuffer(buffer, np.dtype(dtype.type_code))


def _unwrap_stubs(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _unwrap_stubs(item) for key, item in value.items()}
    return value.values if isinstance(value, _ArrayStub) else value
