"""Tables as batches, by a schema that training learns. A matrix needs no pyarrow."""
