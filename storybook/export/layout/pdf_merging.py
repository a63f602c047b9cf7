"""Streams Typst PDFs into one file, preserving their outlines and accessibility tags.

pypdf's PdfWriter is not used because it retains every image until the end and drops the tags.
"""

import io
import itertools
from typing import Any, BinaryIO

from pypdf import PdfReader
from pypdf.generic import IndirectObject, NameObject, NumberObject

from storybook.jobs.context import raise_if_cancelled

_ROOT_KEYS = ("/Pages", "/Outlines", "/StructTreeRoot")


class PdfMerger:
    """Appends PDFs that have flat page and parent trees and a non-empty outline to `stream`.

    Objects are renumbered and written immediately. Only the catalog, the three tree roots and
    the top-level outline items are retained, because later parts extend them.
    """

    def __init__(self, stream: BinaryIO) -> None:
        self.page_count = 0
        self._stream = stream
        self._object_count = 0
        self._offsets: dict[int, int] = {}
        self._retained_objects: dict[int, Any] = {}
        self._root_numbers: dict[str, int] = {}
        self._outline_numbers: list[int] = []
        stream.write(b"%PDF-1.7\n%\x80\x80\x80\x80\n")

    def append(self, pdf: bytes) -> None:
        # Retained objects reference the reader, so its buffer and caches are released explicitly.
        with io.BytesIO(pdf) as buffer, PdfReader(buffer) as reader:
            objects: dict[int, Any] = {n: reader.get_object(n) for n in reader.xref[0]}
            root_numbers = {key: reader.root_object.raw_get(key).idnum for key in _ROOT_KEYS}
            root_numbers |= {key: reader.trailer.raw_get(key).idnum for key in ("/Root", "/Info")}
        is_first_part = not self._root_numbers
        self._root_numbers = self._root_numbers or root_numbers
        new_numbers = {number: number + self._object_count for number in objects}
        new_numbers |= {root_numbers[key]: number for key, number in self._root_numbers.items()}
        self._object_count += max(objects)
        for pdf_object in objects.values():
            _renumber_references(pdf_object, new_numbers)

        roots = {key: objects.pop(number) for key, number in root_numbers.items()}
        objects = {new_numbers[number]: pdf_object for number, pdf_object in objects.items()}
        if is_first_part:
            self._retained_objects = {root_numbers[key]: root for key, root in roots.items()}
        else:
            self._extend_roots(roots, objects)
        self.page_count += len(roots["/Pages"]["/Kids"])
        reference = roots["/Outlines"].get("/First")
        while reference is not None:
            self._outline_numbers.append(reference.idnum)
            item = self._retained_objects[reference.idnum] = objects.pop(reference.idnum)
            reference = item.get("/Next")
        self._write_objects(objects)

    def finish(self) -> None:
        """Write the retained objects, the cross-reference table and the trailer."""
        objects = self._retained_objects
        for first, second in itertools.pairwise(self._outline_numbers):
            objects[first][NameObject("/Next")] = IndirectObject(second, 0, None)
            objects[second][NameObject("/Prev")] = IndirectObject(first, 0, None)
        # The XMP metadata has the page count of the first part. /Info has the title as well.
        objects[self._root_numbers["/Root"]].pop("/Metadata", None)
        self._write_objects(objects)
        xref_offset, size = self._stream.tell(), self._object_count + 1
        self._stream.write(b"xref\n0 %d\n" % size)
        for offset in map(self._offsets.get, range(size)):
            self._stream.write(b"%010d 00000 n \n" % offset if offset else b"0000000000 65535 f \n")
        references = " ".join(f"{key} {self._root_numbers[key]} 0 R" for key in ("/Root", "/Info"))
        trailer = f"trailer\n<</Size {size} {references}>>\nstartxref\n{xref_offset}\n%%EOF\n"
        self._stream.write(trailer.encode())

    def _extend_roots(self, roots: dict[str, Any], objects: dict[int, Any]) -> None:
        """Add the children of a later part's `roots` to the retained roots."""
        pages, outline, tags = (self._retained_objects[self._root_numbers[k]] for k in _ROOT_KEYS)
        part_pages, part_outline, part_tags = (roots[key] for key in _ROOT_KEYS)
        key_offset = tags["/ParentTreeNextKey"]
        for page in (objects[reference.idnum] for reference in part_pages["/Kids"]):
            if "/StructParents" in page:
                _increment_entry(page, "/StructParents", key_offset)
        for key, parents in itertools.batched(part_tags["/ParentTree"]["/Nums"], 2):
            tags["/ParentTree"]["/Nums"].extend([NumberObject(key + key_offset), parents])
        _increment_entry(tags, "/ParentTreeNextKey", part_tags["/ParentTreeNextKey"])
        tags["/K"].extend(part_tags["/K"])
        pages["/Kids"].extend(part_pages["/Kids"])
        _increment_entry(pages, "/Count", part_pages["/Count"])
        _increment_entry(outline, "/Count", part_outline["/Count"])
        outline[NameObject("/Last")] = part_outline.raw_get("/Last")

    def _write_objects(self, objects: dict[int, Any]) -> None:
        for number, pdf_object in objects.items():
            raise_if_cancelled()
            self._offsets[number] = self._stream.tell()
            self._stream.write(b"%d 0 obj\n" % number)
            pdf_object.write_to_stream(self._stream)
            self._stream.write(b"\nendobj\n")


def _renumber_references(value: Any, new_numbers: dict[int, int]) -> None:
    """Apply `new_numbers`, in place, to the indirect references nested in `value`."""
    if isinstance(value, dict | list):
        for key, child in list(value.items() if isinstance(value, dict) else enumerate(value)):
            if isinstance(child, IndirectObject):
                value[key] = IndirectObject(new_numbers[child.idnum], 0, None)
            else:
                _renumber_references(child, new_numbers)


def _increment_entry(dictionary: Any, key: str, amount: int) -> None:
    dictionary[NameObject(key)] = NumberObject(dictionary[key] + amount)
