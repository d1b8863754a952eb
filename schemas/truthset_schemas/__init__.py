"""What is evaluated: data objects, annotations, matches, test cases, and their Arrow form.

This package is private. Users import its names from `truthset`.
"""

from truthset_schemas.lazy import provide

# `DataObject` has methods for each of these forms, and each form is built on `DataObject`.
provide("json_form", "truthset_schemas.json_form")
provide("arrow_form", "truthset_schemas.columns.tables")
# A stored column names its classes, and the built-in ones are built on columns.
provide("built_in_types", "truthset_schemas.built_in_types")
provide("define_extras", "truthset_schemas.sample:define_extras")
