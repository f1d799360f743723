"""An address becomes a local file with its checksum."""
