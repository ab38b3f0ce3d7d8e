"""IR -> machine code, one back end per architecture."""
