"""Label files, with one module for each format. All are read into the form of `base.py`, which both tasks take.

A format's module has:
    NAME                    what messages call it
    recognises(path, root)  whether a file below the folder `root` is in this format, even if it is damaged
    read(files, context)    the `ImageLabels` of the files that it recognised
    write(...)              if predictions are exported in it: a context manager that gives a function to call with
                            every image, so that memory stays flat

`finding.py` lists the formats, and turns what a user names into a `LabelSet`.
"""
