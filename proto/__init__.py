"""What crosses a boundary: requests, results, errors and array packing."""
