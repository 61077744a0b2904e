"""From records to documents, and from documents to each output format."""
